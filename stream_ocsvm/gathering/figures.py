"""Makes a row of each closed window: its count, each field's mean and 95th percentile, and each category's shares."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config.parameters import MAX_FEATURES
from stream_ocsvm.records import Key, Table, TimeReader

from .tallies import Distribution

COUNT, MEAN, HIGH = "count", "mean", "p95"
HIGH_LEVEL = 0.95
SHARE_COLUMNS = 16  # for the values of each category that come first

_EPOCH = datetime(1970, 1, 1)


class Window(NamedTuple):
    """One key's closed window."""

    key: Key
    number: int
    closer: int  # the index of the record that closed it
    size: int  # its records
    is_whole: bool  # False if the key's records began or the stream ended in it, so that its count means little
    numbers: dict[str, Distribution]
    names: dict[str, dict[str, int]]
    offset: float  # of local time
    era: int  # how often time has been set back


@lru_cache(maxsize=4096)
def figure_name(field: str, part: str) -> str:
    """As a nested field's, so that a setting which names the field covers its figures."""
    return f"{field}.{part}"


@lru_cache(maxsize=1024)
def _spelt(seconds: float, offset: float) -> str | float:
    try:
        local = _EPOCH + timedelta(seconds=seconds + offset)
    except OverflowError:
        return seconds
    return local.replace(tzinfo=timezone(timedelta(seconds=offset))).isoformat().replace("+00:00", "Z")


@lru_cache(maxsize=16_384)
def _digest(key: Key) -> str:
    return "" if key is None else f"-{hashlib.blake2b(key.encode(), digest_size=8).hexdigest()}"


class Figures:
    def __init__(self, width: float, clock: TimeReader | None, fields: Iterable[str], saved: Mapping[str, Any]) -> None:
        """`clock` is given if it knows a zone, whose offsets then hold rather than the records' own."""
        self.fields = list(fields)  # by column; a free one keeps the name of its last figure
        self.free: list[int] = list(saved.get("free", ()))
        self.shares: dict[str, list[str]] = {name: list(values) for name, values in saved.get("shares", {}).items()}
        self._width, self._clock = width, clock
        self._columns = {name: column for column, name in enumerate(self.fields) if column not in self.free}

    def export(self) -> dict[str, Any]:
        return {"free": self.free, "shares": self.shares}

    def column_of(self, name: str) -> int | None:
        return self._columns.get(name)

    def share_of(self, figure: str) -> tuple[str, str] | None:
        """Return the category and the value, if a figure is a share."""
        pairs = ((name, value) for name, values in self.shares.items() for value in values)
        return next((pair for pair in pairs if figure_name(*pair) == figure), None)

    def field_of(self, figure: str) -> str | None:
        """Return the field of the records that a figure comes from."""
        return None if figure == COUNT else (self.share_of(figure) or figure.rpartition("."))[0]

    def release(self, fields: Iterable[str]) -> list[int]:
        """Free the columns of these fields' figures, and return them."""
        names = [figure_name(field, part) for field in fields for part in self.shares.pop(field, (MEAN, HIGH))]
        freed = [self._columns.pop(name) for name in names if name in self._columns]
        self.free = sorted([*self.free, *freed])
        return freed

    def table(self, windows: Sequence[Window]) -> Table:
        records = list(map(self._record, windows))
        names = [None if column in self.free else name for column, name in enumerate(self.fields)]
        cells = [[record.get(name, math.nan) for name in names] for record in records]
        rows = np.array(cells, float).reshape(len(windows), len(names))
        if partial := [row for row, window in enumerate(windows) if not window.is_whole]:
            rows[partial, self._columns[COUNT]] = np.nan
        seconds = [window.number * self._width for window in windows]
        offsets = list(map(self._clock.offset_at, seconds)) if self._clock else [window.offset for window in windows]
        keys = [window.key for window in windows]
        return Table(
            np.array([window.closer for window in windows], np.intp),
            rows,
            keys if any(key is not None for key in keys) else None,
            list(map(_spelt, seconds, offsets)),
            np.array(seconds),
            [],
            [],
            np.array(offsets) if any(offsets) else None,
            records=records,
            ids=[f"w{window.era}.{window.number}{_digest(window.key)}" for window in windows],
        )

    def _record(self, window: Window) -> dict[Any, Any]:
        record: dict[str, float] = {COUNT: window.size}
        for field, values in window.numbers.items():
            record[figure_name(field, MEAN)] = values.mean
            record[figure_name(field, HIGH)] = values.quantile(HIGH_LEVEL)
        for field, counts in window.names.items():
            known = self.shares.setdefault(field, [])
            if len(known) < SHARE_COLUMNS and not counts.keys() <= set(known):
                new = sorted((value for value in counts if value not in known), key=counts.__getitem__, reverse=True)
                known += new[: SHARE_COLUMNS - len(known)]
            for value in known:
                record[figure_name(field, value)] = counts.get(value, 0) / window.size
        if not record.keys() <= self._columns.keys():
            self._give_columns(record)
        return record

    def _give_columns(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._columns and (self.free or len(self.fields) < MAX_FEATURES):
                own = [column for column in self.free if self.fields[column] == name] or self.free
                column = own[0] if own else len(self.fields)
                self.free = [other for other in self.free if other != column]
                self.fields[column : column + 1] = [name]
                self._columns[name] = column
