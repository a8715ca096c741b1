"""Gives each field a column, and takes it back when the field has gone for good."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import MAX_FEATURES
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError

from .times import plain

CROWDED_OUT_AFTER = MAX_FEATURES // 2  # records; with every column taken, a field unseen for this long may go
MOST_CROWDED_OUT = MAX_FEATURES // 4

Sighting = tuple[int, Any]  # a record's number, and its time as it gave it


class ColumnAllocator:
    """`names` is by column, and is changed in place. A free column keeps the name of its last field."""

    def __init__(self, names: Iterable[str] = (), free: Iterable[int] = ()) -> None:
        self.names: list[str] = []
        self.reset(names, free)

    def reset(self, names: Iterable[str], free: Iterable[int]) -> None:
        self.names[:], self.free = names, list(free)
        self._columns = {self.names[column]: column for column in self.live()}

    @property
    def room(self) -> int:
        """How many more fields can have a column."""
        return MAX_FEATURES - len(self.names) + len(self.free)

    def live(self) -> list[int]:
        free = set(self.free)
        return [column for column in range(len(self.names)) if column not in free]

    def column_of(self, name: str) -> int | None:
        return self._columns.get(name)

    def take(self, name: str) -> int:
        """Give a new field the column that it once had, or else any free one, or else one more."""
        free = [column for column in self.free if self.names[column] == name] or self.free
        column = free[0] if free else len(self.names)
        self.free = [other for other in self.free if other != column]
        self.names[column : column + 1] = [name]
        self._columns[name] = column
        return column

    def release(self, columns: Iterable[int]) -> None:
        self.reset(self.names, sorted({*columns, *self.free}))


class LastSeen:
    """The last record that had a number in each column."""

    def __init__(self, saved: Iterable[Sequence[Any]] = ()) -> None:
        self._last: dict[int, Sighting] = {column: (number, time) for column, number, time in saved}
        self._last_full: tuple[int, Any, int] = 0, None, 0  # a sighting of so many columns at once

    def see_full(self, number: int, time: Any, width: int) -> None:
        self._last_full = number, time, width

    def see(self, rows: Array, numbers: Array, times: Sequence[Any]) -> None:
        if not rows.size:
            return
        if np.isfinite(rows[-1]).all():
            self.see_full(numbers.item(-1), times[-1], rows.shape[1])
            return
        is_there = np.isfinite(rows)
        columns = np.flatnonzero(is_there.any(axis=0))
        last_rows = len(rows) - 1 - is_there[::-1, columns].argmax(axis=0)
        for column, row in zip(columns.tolist(), last_rows.tolist(), strict=True):
            self._last[column] = numbers.item(row), times[row]

    def _sightings(self) -> dict[int, Sighting]:
        number, time, width = self._last_full
        later = {column: sighting for column, sighting in self._last.items() if sighting[0] > number}
        return dict.fromkeys(range(width), (number, time)) | later

    def gone(
        self, columns: Sequence[int], after: float | str | None, is_crowded: bool, read_time: Callable[[Any], float]
    ) -> list[int]:
        """Return those of these columns that are unseen for `after` or, if room is needed, for longest."""
        sightings = self._sightings()
        last = {column: sightings.get(column, (0, None)) for column in columns}
        by_age = sorted(columns, key=lambda column: last[column][0])
        if not by_age:
            return []
        span, is_timed = durations.amount(after or math.inf)

        def place(column: int) -> float:
            with suppress(InputError):
                return read_time(last[column][1]) if is_timed else last[column][0]
            return math.nan

        now, newest = place(by_age[-1]), last[by_age[-1]][0]
        gone = [column for column in by_age if now - place(column) >= span]
        if is_crowded and not gone:
            return [column for column in by_age[:MOST_CROWDED_OUT] if newest - last[column][0] >= CROWDED_OUT_AFTER]
        return gone

    def export(self) -> list[tuple[int, int, Any]]:
        return [(column, number, plain(time)) for column, (number, time) in sorted(self._sightings().items())]
