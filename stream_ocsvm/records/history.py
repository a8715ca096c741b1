"""Collects the tables of a whole history, in little more memory than its numbers take."""

from dataclasses import dataclass

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

from .table import Key, Table, concatenated, stacked


@dataclass
class History:
    """All the rows of a stream that is taken to be normal."""

    rows: Array
    keys: list[Key] | None
    seconds: Array | None
    offsets: Array | None


class HistoryBuilder:
    def __init__(self) -> None:
        self._rows: list[Array] = []
        self._keys: list[Key] = []
        self._one_of_each: dict[Key, Key] = {}  # so that rows share their key's text
        self._seconds: list[tuple[Array | None, int]] = []
        self._offsets: list[tuple[Array | None, int]] = []
        self._count = 0

    def add(self, table: Table) -> None:
        for earlier in self._rows if table.freed else ():
            earlier[:, [column for column in table.freed if column < earlier.shape[1]]] = np.nan
        if table.keys or self._keys:
            self._keys += [None] * (self._count - len(self._keys))
            keys = table.keys or [None] * len(table.used)
            self._keys += map(self._one_of_each.setdefault, keys, keys)
        self._rows.append(table.rows)
        self._seconds.append((table.seconds, len(table.used)))
        self._offsets.append((table.offsets, len(table.used)))
        self._count += len(table.used)

    def finish(self, width: int) -> History:
        seconds, offsets = concatenated(self._seconds, np.nan), concatenated(self._offsets, 0.0)
        return History(stacked(self._rows, width), self._keys or None, seconds, offsets)
