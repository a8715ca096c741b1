"""How far a partition has got, and from where a new owner would get there again."""

import time
from dataclasses import dataclass, field

from .layout import VERSION, Pointer, Receipt, SnapshotName


@dataclass
class Progress:
    position: int  # the next offset for the monitor
    silent_until: int  # records before this offset have had their alerts delivered

    snapshot: SnapshotName | None = None
    replay_from: int = 0  # the snapshot's offset or, with none, that of the monitor's first record
    snapshot_time: float = field(default_factory=time.time)
    is_replayable: bool = True  # whether a replay from there leads here; if not, a snapshot is due at once

    paged_until: int | None = None
    receipt: Receipt | None = None

    @property
    def is_replaying(self) -> bool:
        return self.position < self.silent_until

    @property
    def replay_stop(self) -> int:
        """The next offset at which a replay has something to note."""
        return self.paged_until if self.paged_until and self.position < self.paged_until else self.silent_until

    def jump_to(self, offset: int) -> None:
        """Go on from another offset with the models as they are."""
        self.silent_until = offset if offset <= self.position else self.silent_until
        self.position, self.is_replayable, self.paged_until = offset, False, None

    def restart_from(self, snapshot: SnapshotName | None) -> None:
        """Let replays start here: with this snapshot, or else with a new monitor."""
        self.snapshot, self.replay_from, self.snapshot_time = snapshot, self.position, time.time()
        self.is_replayable = True
        if self.paged_until is not None and self.paged_until <= self.position:
            self.paged_until = None  # the snapshot may hold pages that have not arrived

    def pointer(self, state_partition: int, state_offset: int) -> Pointer:
        offset, replay_from = max(self.position, self.silent_until), None if self.snapshot else self.replay_from
        return Pointer(
            self.snapshot, state_partition, offset, VERSION, state_offset, replay_from, self.paged_until, self.receipt
        )
