"""One input partition in our hands: its monitor, how far it has got, and what it has yet to deliver."""

import logging
import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.monitoring import Event

from ..control.commands import Command, Reply, apply
from ..formats.batch import Batch
from ..pipeline.checks import BadRecord, Origin
from ..pipeline.feed import Feed
from ..sinks.outbox import Outbox
from .configuration import Configuration
from .input_checks import KeyChurn, UnreadableMessages
from .layout import VERSION, Manifest, Pointer, Receipt, SnapshotName
from .messages import Message, Received, alert_message, dead_letter, name_of
from .state_topic import SnapshotWriter

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.9  # a little under the time between two turns of upkeep
LONGEST_IDLE_STEP = 3.0  # after a longer stall, the brokers may have been closed to producers too

LOT_BYTES = 2 << 20  # of messages that are decoded and judged together

_OFFSET = attrgetter("offset")


@dataclass
class Progress:
    """How far a partition has got, and from where a new owner would get there again."""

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


@dataclass(eq=False)
class Partition:
    source: TopicPartition
    topic_id: str | None
    configuration: Configuration
    monitor: Monitor
    has_own_keys: bool
    pages: Outbox
    writer: SnapshotWriter
    room: int
    progress: Progress
    committed: OffsetAndMetadata | None

    output: list[Message] = field(default_factory=list)  # goes out with the next commit
    counts: Counter[str] = field(default_factory=Counter)  # for the metrics, since the last commit
    refusal: BadRecord | None = None  # with `strict`, why we stop at this position

    def __post_init__(self) -> None:
        settings, dead_letters = self.configuration.settings, self.configuration.kafka.dead_letter_topic
        fate = f"Set aside in {dead_letters!r}" if dead_letters else "Skipped"
        self._origin = Origin.of_partition(*self.source)
        self._feed = Feed(self.monitor, settings.emit, settings.strict, self._origin, fate)
        # Stored models have passed the check. Odd records after a takeover must not block what would have gone on.
        self._feed.names.is_settled = self._has_names_to_recheck = self.progress.snapshot is not None
        self.unreadable, self.churn = UnreadableMessages(name_of(self.source)), KeyChurn(name_of(self.source))
        self._clock_read_at = time.monotonic()  # at the last messages, or when windows were last advanced
        self._skip_delivered_pages(-1)

    def take(self, messages: Sequence[Received]) -> None:
        """Judge them, or else replay a first part of them. `progress.position` then tells where to go on."""
        is_replay = self.progress.is_replaying
        for lot in _lots(messages):
            (self._replay if is_replay else self._take_new)(lot)
            if self.refusal or is_replay != self.progress.is_replaying or self.progress.position <= lot[-1].offset:
                break
        self._clock_read_at = time.monotonic()

    def _decode(self, messages: Sequence[Received]) -> tuple[Batch, dict[str, Any]]:
        """Return the records, and what tells the monitor their keys and ids."""
        decoder = self.configuration.decoder
        batch = decoder.batch(messages, self.has_own_keys)
        name, offsets = name_of(self.source), batch.lines

        def identify(index: int) -> str:
            place_in_message = index - bisect_left(offsets, offsets[index])
            return f"{name}:{offsets[index]}" + (f":{place_in_message}" if place_in_message else "")

        keys = decoder.keys(messages, batch) if self.configuration.kafka.use_message_key else None
        return batch, {"keys": keys, "identify": identify}

    def _replay(self, messages: Sequence[Received]) -> None:
        end = self.progress.replay_stop
        if replayed := messages[: bisect_left(messages, end, key=_OFFSET)]:
            batch, options = self._decode(replayed)
            self.pages.take(self._feed.replay(batch, **options).incidents)
            self.counts["replayed_records"] += len(replayed)
        self.move_on_to(min(messages[-1].offset + 1, end))

    def move_on_to(self, offset: int) -> None:
        """No record before this offset is left to take."""
        before = self.progress.position
        self.progress.position = max(before, offset)
        self._skip_delivered_pages(before)

    def _skip_delivered_pages(self, position_before: int) -> None:
        paged_until = self.progress.paged_until
        if paged_until is not None and position_before < paged_until <= self.progress.position:
            self.pages.mark_delivered()

    def _take_new(self, messages: Sequence[Received]) -> None:
        evictions = self.monitor.evictions
        batch, options = self._decode(messages)
        taken, outcome = self._feed.judge(batch, **options)
        self._recheck_names(outcome)
        bad = self._feed.bad_records_in(taken, outcome)
        causes = {each.place: each.cause for each in reversed(bad) if each.is_skipped}
        if self.configuration.settings.strict and bad:
            self.refusal, self.progress.position = bad[0], bad[0].place
            self._pass_on(*_lines_before(self.progress.position, batch, outcome))
            return
        self.progress.position = messages[-1].offset + 1
        self._pass_on(outcome.events, outcome.incidents)
        self.pages.follow_pace(outcome)
        self._feed.report(taken, outcome)
        if causes and (topic := self.configuration.kafka.dead_letter_topic):
            letters = (message for message in messages if message.offset in causes)
            self.output += [dead_letter(each, causes[each.offset], topic, self.room) for each in letters]
        self.unreadable.see(messages, causes)
        self.counts.update(
            records=len(messages),
            alerts=outcome.alerts,
            bad_records=len(causes),
            flawed_records=sum(not each.is_skipped for each in bad),
            evictions=self.monitor.evictions - evictions,
        )

    def _recheck_names(self, outcome: Outcome) -> None:
        if self._has_names_to_recheck and outcome.table.consumed:
            self._has_names_to_recheck = False
            for problem in self.monitor.name_problems():
                log.warning("%s", self._origin.about(problem.message))

    def _pass_on(self, events: list[Event], incidents: list[Event]) -> None:
        topic = self.configuration.kafka.alert_topic
        self.output += [alert_message(event, topic, self.room) for event in events]
        self.pages.take(incidents)

    @property
    def may_have_idle_windows(self) -> bool:
        is_quiet = time.monotonic() - self._clock_read_at >= IDLE_SECONDS and not self.progress.is_replaying
        return is_quiet and self.monitor.settings.window is not None and self.progress.snapshot is not None

    def close_idle_windows(self) -> None:
        """Let the wall clock stand in for records that have not come. Only a snapshot can repeat that."""
        before, self._clock_read_at = self._clock_read_at, time.monotonic()
        source = self._origin.source(self.progress.position - 1)
        seconds = min(self._clock_read_at - before, LONGEST_IDLE_STEP)
        outcome = self.monitor.advance(seconds, self.configuration.settings.emit, source)
        if len(outcome.score) or outcome.incidents:
            self._pass_on(outcome.events, outcome.incidents)
            self.counts["alerts"] += outcome.alerts
            self.progress.is_replayable = False

    def obey(self, command: Command) -> Reply:
        """The partition's own name stands for the model of its records without a key."""
        if command.key == name_of(self.source) and command.key not in self.monitor.keys:
            command = Command(command.action, None, command.id)
        reply = apply(command, self.monitor)
        self.progress.receipt = Receipt(command.id, not reply.is_refused)
        if not reply.is_refused:
            log.info("%s", self._origin.about(reply.message))
            emits_incidents = self.configuration.settings.emit in ("incidents", "updates")
            self._pass_on(reply.lines if emits_incidents else [], reply.lines)
            self.progress.is_replayable = False
        return reply

    def note_delivered_pages(self) -> None:
        self.pages.follow_pace()
        if not (self.pages.pending or self.progress.is_replaying or self.refusal):
            self.progress.paged_until = self.progress.position

    def is_commit_urgent(self, may_gather_output: bool) -> bool:
        """An offset with no output can wait, since judging those records again repeats nothing."""
        return bool(self.refusal or (self.output and not may_gather_output)) or self.is_snapshot_due(math.inf)

    def is_snapshot_due(self, interval: float) -> bool:
        progress = self.progress
        if self.refusal is not None:
            return False  # the monitor may have seen a part of the refused message
        if not progress.is_replayable:
            return True
        if progress.position == progress.replay_from:
            return False
        if progress.snapshot is None:  # a misspelt name, once stored, could not be put right
            names = self._feed.names
            return not self.monitor.count or (names.records > 0 and names.may_be_stored())
        return time.time() - progress.snapshot_time >= interval

    def write_snapshot(self) -> None:
        if self.progress.snapshot is None and not self.monitor.count:
            self.progress.restart_from(None)  # a new monitor is as good, and binds no setting
            return
        self.pages.store()
        manifest = Manifest(
            offset=self.progress.position,
            written_at=time.time(),
            uses_message_key=self.configuration.kafka.use_message_key,
            header=self.monitor.dump_header(),
            models=[],
            topic_id=self.topic_id,
            has_own_keys=self.has_own_keys,
            receipt=self.progress.receipt,
        )
        self.progress.restart_from(self.writer.write(self.monitor, manifest))
        self.counts["snapshots"] += 1

    def next_commit(self) -> OffsetAndMetadata:
        return self.progress.pointer(self.writer.place, self.writer.first_offset).as_commit()

    def matches(self, commit: OffsetAndMetadata | None) -> bool:
        """Whether `commit` is the last one that we made or found."""
        return commit is not None and self.committed is not None and commit[:2] == self.committed[:2]


def _lots(messages: Sequence[Received]) -> Iterator[Sequence[Received]]:
    """A poll is bounded in packed bytes only, and its records would take far more memory than its text."""
    ends = list(accumulate(len(message.value or b"") for message in messages))
    start = 0
    while start < len(messages):
        stop = bisect_left(ends, ends[start] + LOT_BYTES)
        yield messages[start:stop]
        start = stop


def _lines_before(offset: int, batch: Batch, outcome: Outcome) -> tuple[list[Event], list[Event]]:
    """The events and the incident lines that messages before this offset caused."""
    first_left_out = bisect_left(batch.lines, offset)
    return (
        [line for line, cause in zip(outcome.events, outcome.causes, strict=True) if cause < first_left_out],
        [
            line
            for line, cause in zip(outcome.incidents, outcome.incident_causes, strict=True)
            if cause < first_left_out
        ],
    )
