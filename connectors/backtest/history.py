"""What a replay keeps of each usable record."""

from dataclasses import dataclass

import numpy as np

from stream_ocsvm import InputError
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.monitoring.monitor import Outcome
from stream_ocsvm.records.batches import Key, Table
from stream_ocsvm.records.times import epoch_seconds

from ..formats.batch import Batch


@dataclass
class History:
    """Every array has an entry for each record."""

    lines: Array
    seconds: Array  # NaN where the time is unknown
    owners: Array  # indices into `keys`
    keys: list[Key]
    values: Array  # a column for each field
    score: Array
    decision: Array
    labels: Array | None

    @property
    def alerts(self) -> Array:
        return self.decision < 0

    @property
    def is_judged(self) -> Array:
        """False during warm-up."""
        return (self.decision != 0) | (self.score != 0)


class Recorder:
    def __init__(self, time_format: str | None, keeps_values: bool) -> None:
        self._time_format, self._keeps_values = time_format, keeps_values
        self._can_read_times = True
        self._owners: dict[Key, int] = {}
        self._parts: list[tuple[Array, ...]] = []
        self._values: list[Array] = []
        self._labels: list[Array] = []

    def _seconds(self, table: Table) -> Array:
        if table.seconds is not None:
            return table.seconds
        if self._can_read_times and table.times.count(None) < len(table.times):
            try:
                return np.array([epoch_seconds(time, self._time_format) for time in table.times])
            except InputError:  # no verdict depends on the time, and the report can go by line instead
                self._can_read_times = False
        return np.full(len(table.used), np.nan)

    def add(self, batch: Batch, outcome: Outcome, labels: Array | None) -> None:
        table = outcome.table
        if not len(table.used):
            return
        owners = [self._owners.setdefault(key, len(self._owners)) for key in table.keys or [None]]
        lines = np.asarray(batch.lines)[table.used]
        self._parts.append(
            (lines, self._seconds(table), np.broadcast_to(owners, len(lines)), outcome.score, outcome.decision)
        )
        self._values.append(table.rows if self._keeps_values else np.empty((len(lines), 0)))
        if labels is not None:
            self._labels.append(labels[table.used])

    def history(self) -> History:
        lines, seconds, owners, score, decision = map(np.concatenate, zip(*self._parts, strict=True))
        values = np.full((len(lines), self._values[-1].shape[1]), np.nan)
        start = 0
        for part in self._values:  # fields that came later are missing before
            values[start : start + len(part), : part.shape[1]] = part
            start += len(part)
        labels = np.concatenate(self._labels) if self._labels else None
        return History(lines, seconds, owners, list(self._owners), values, score, decision, labels)
