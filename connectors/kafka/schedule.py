"""When a partition's next snapshot is worth its cost.

The input topic is the log from which a new owner replays. So a large state can wait long, while the topic keeps that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from stream_ocsvm.snapshots import is_snapshot_due

LEAST_SECONDS = 60
IDLE_BYTES_A_SECOND = 2000  # what snapshots may cost however few the records are
SHARE_OF_RETENTION = 0.25  # that a replay may need; the rest is left for an outage
UNKNOWN_RETENTION = 4 * 3600  # seconds, where the broker will not say


class Retention(NamedTuple):
    """How much of an input partition can be read again."""

    seconds: float = math.inf
    size: float = math.inf

    @classmethod
    def of(cls, config: Mapping[str, str]) -> Self:
        if not config:
            return cls(UNKNOWN_RETENTION)
        if "compact" in config.get("cleanup.policy", ""):
            return cls(0.0)
        milliseconds, size = (int(config.get(name) or -1) for name in ("retention.ms", "retention.bytes"))
        return cls(math.inf if milliseconds < 0 else milliseconds / 1000, math.inf if size < 0 else size)


@dataclass
class Unstored:
    """The input since the last snapshot."""

    records: int = 0
    size: int = 0
    seconds: float = 0.0  # that judging it took

    def is_worth_a_snapshot(self, snapshot_size: int, age: float, retention: Retention) -> bool:
        return age >= LEAST_SECONDS and (
            is_snapshot_due(snapshot_size, self.records, self.seconds)
            or age >= min(snapshot_size / IDLE_BYTES_A_SECOND, retention.seconds * SHARE_OF_RETENTION)
            or self.size >= retention.size * SHARE_OF_RETENTION
        )


def replays_to_answer_for(seconds: Sequence[float]) -> list[float]:
    """One heir may have to replay all of a daemon's partitions. So the slowest of them answers for the sum."""
    slowest = max(range(len(seconds)), key=seconds.__getitem__, default=None)
    return [sum(seconds) if place == slowest else own for place, own in enumerate(seconds)]
