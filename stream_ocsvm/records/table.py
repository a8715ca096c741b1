"""Rows of numbers with their keys and times: what reading gives and the models take."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError

from .keys import Key as Key
from .keys import series_labels
from .times import ParsedTimes, TimeReader

Problem = tuple[int, str]  # a record's index in its batch, and the cause

READ_BATCH = 4096  # records of a history that are held at a time
NO_RECORD = -1  # in `Table.used`: the wall clock or the end of the input closed this window


@dataclass(slots=True)
class Table:
    """A row for each usable record of a batch, or for each window that the batch closed."""

    used: Array  # the index in the batch of each row's record, or of the record that closed its window
    rows: Array
    keys: list[Key] | None
    times: Sequence[Any]  # as the records gave them
    seconds: Array | None  # None if the records have no time, and no setting needs one
    rejected: list[Problem]
    flawed: list[Problem]  # used, but with a value that had to count as missing
    offsets: Array | None = None  # seconds by which each row's local time is ahead of UTC; None if all are 0
    consumed: int = 0  # records read, usable or not
    freed: Sequence[int] = ()  # columns whose fields have gone, to be forgotten before these rows are judged
    records: list[dict[str, Any]] | None = None  # each window's figures by name
    ids: list[str] | None = None  # tells each window from all others of the stream
    categories: dict[str, list[str | None]] | None = None  # each row's value, by field
    clock: TimeReader | None = None  # reads the times, where `seconds` is None
    key_labels: Mapping[Key, dict[str, str]] | None = None  # of the keys that are made of several fields
    key_field: str | None = None  # the one that the other keys come from
    has_series_keys: bool = False  # each key spells a series, with its labels

    def seconds_at(self, row: int) -> float:
        """A row's time, or NaN if it has none that can be read."""
        if self.seconds is not None:
            return float(self.seconds.item(row))
        with suppress(InputError):
            return (self.clock or TimeReader()).peek(self.times[row])
        return math.nan

    def labels(self, key: Key) -> dict[str, str]:
        """The fields and values that make up one of these rows' keys."""
        if self.key_labels and key in self.key_labels:
            return self.key_labels[key]
        if self.has_series_keys and key is not None:
            return series_labels(key)
        return {self.key_field: key} if self.key_field and key is not None else {}

    @classmethod
    def empty(cls, width: int = 0) -> "Table":
        return cls(np.empty(0, np.intp), np.empty((0, width)), None, [], None, [], [])

    def take(self, rows: Array) -> "Table":
        """Return a table of these rows, without what concerns the whole batch."""
        by_row = ("used", "rows", "keys", "times", "seconds", "offsets", "records", "ids")
        categories = self.categories and {name: taken(values, rows) for name, values in self.categories.items()}
        own = {name: taken(getattr(self, name), rows) for name in by_row}
        return replace(self, **own, categories=categories, rejected=[], flawed=[], consumed=0, freed=())

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Return consecutive tables as one."""
        if len(tables) == 1:
            return tables[0]
        filled = [table for table in tables if len(table.used)] or [cls.empty(tables[-1].rows.shape[1])]

        def lists(name: str) -> Any:
            parts = [getattr(table, name) for table in filled]
            wholes = (part or [None] * len(table.used) for part, table in zip(parts, filled, strict=True))
            return list(chain.from_iterable(wholes)) if any(part is not None for part in parts) else None

        return cls(
            np.concatenate([table.used for table in filled]),
            stacked([table.rows for table in filled], max(table.rows.shape[1] for table in tables)),
            lists("keys"),
            lists("times") or [],
            _concatenated([(table.seconds, len(table.used)) for table in filled], np.nan),
            [problem for table in tables for problem in table.rejected],
            [problem for table in tables for problem in table.flawed],
            _concatenated([(table.offsets, len(table.used)) for table in filled], 0.0),
            sum(table.consumed for table in tables),
            [column for table in tables for column in table.freed],
            lists("records"),
            lists("ids"),
            clock=tables[-1].clock,
            key_labels={key: labels for table in tables for key, labels in (table.key_labels or {}).items()},
            key_field=tables[-1].key_field,
            has_series_keys=tables[-1].has_series_keys,
        )


def taken(column: Any, rows: Array) -> Any:
    """Return these rows of a column, in the form that it has."""
    if column is None or isinstance(column, np.ndarray):
        return None if column is None else column[rows]
    return column.take(rows) if isinstance(column, ParsedTimes) else list(map(column.__getitem__, rows.tolist()))


@dataclass
class History:
    """All the rows of a stream that is taken to be normal."""

    rows: Array
    keys: list[Key] | None
    seconds: Array | None
    offsets: Array | None


class HistoryBuilder:
    """Collects the tables of a whole history, in little more memory than its numbers take."""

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
        seconds, offsets = _concatenated(self._seconds, np.nan), _concatenated(self._offsets, 0.0)
        return History(stacked(self._rows, width), self._keys or None, seconds, offsets)


def _concatenated(parts: Sequence[tuple[Array | None, int]], default: float) -> Array | None:
    """Join arrays, each given with its length, of which some may be missing."""
    if all(part is None for part, _ in parts):
        return None
    return np.concatenate([np.full(count, default) if part is None else part for part, count in parts])


def stacked(parts: list[Array], width: int) -> Array:
    """Put rows under one another, emptying `parts` on the way. Earlier ones lack the fields that came later."""
    rows = np.empty((sum(map(len, parts)), width))
    stop = len(rows)
    while parts:
        part = parts.pop()
        own = rows[stop - len(part) : stop]
        own[:, : part.shape[1]], own[:, part.shape[1] :] = part, np.nan
        stop -= len(part)
    return rows
