"""Warns when the first records suggest that the wrong fields are watched, or under the wrong key."""

import logging
from collections import Counter
from collections.abc import Sequence
from operator import ne
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

from .gathering import flatten
from .keys import as_name
from .names import listed
from .samples import Sample
from .schema import TEXT, Schema
from .table import Key, Table, stacked

log = logging.getLogger(__name__)

LOOKS = (100, 3000)  # rows; the second is for streams of many series
FEWEST_ROWS = 12
TURNS = 3  # that each series must have had
EXPLAINED = 0.9  # of a field's variance, by a name that should be the key
MOST_CANDIDATES = 16
MOST_CELLS = 1 << 19


def _is_one_of_each(values: Sequence[Any], places: Sequence[Any]) -> bool:
    """Whether times repeat, and at nearly every time each of these values comes exactly once."""
    distinct, sizes = len(set(values)), Counter(places)
    is_unique = len(set(zip(values, places, strict=True))) == len(values)
    return is_unique and len(sizes) >= TURNS and len(values) >= 0.75 * distinct * len(sizes)


def _sets_the_level(values: Sequence[Any], rows: Array) -> bool:
    """Whether these values take turns, and each has its own level of some field."""
    if sum(map(ne, values, values[1:])) < len(values) / 4:
        return False
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    groups = np.array([numbers[value] for value in values])
    for column in rows.T[:MOST_CANDIDATES]:
        if (np.abs(column) < 1e100).all():
            means = np.bincount(groups, column) / np.bincount(groups)
            if 0 < (column - means[groups]).var() < (1 - EXPLAINED) * column.var():
                return True
    return False


class Doubts:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._looks = list(LOOKS) if schema.needs_numbers else []
        self._seen: list[tuple[Any, Key, Any, Array]] = []  # each row's record, key, time and numbers
        self._first: tuple[Any, Any] | None = None  # the first record and its time, once the looks are over
        self._has_warned_of_key = self._has_warned_of_change = False

    def see(self, table: Table, records: Sequence[Any]) -> None:
        start = 0
        while self._looks and start < len(table.used):
            part = slice(start, start := start + self._looks[0] - len(self._seen))
            used = table.used[part].tolist()
            keys = table.keys[part] if table.keys else [None] * len(used)
            rows = table.rows[part, None].copy()
            self._seen += zip(map(records.__getitem__, used), keys, table.times[part], rows, strict=True)
            if len(self._seen) == self._looks[0]:
                self._look()
        if self._first and self._first[1] in table.times[start:]:
            self._doubt_return(self._first[0], records[table.used.item(table.times.index(self._first[1], start))])

    def end(self) -> None:
        """The stream has ended, perhaps before it was long enough for a look."""
        if self._looks and len(self._seen) >= FEWEST_ROWS:
            self._looks = [len(self._seen)]
            self._look()

    def _look(self) -> None:
        self._looks.pop(0)
        records, keys, times, parts = zip(*self._seen, strict=True)
        rows = stacked(list(parts), len(self._schema.features))
        if not self._has_warned_of_change:
            self._has_warned_of_change = self._doubt_change(rows, keys)
        if not self._has_warned_of_key:
            self._has_warned_of_key = self._doubt_key(rows, records, keys, times)
        may_be_many = any(keys) or self._schema.named(TEXT) or (any(times) and len(set(map(str, times))) < len(times))
        if not (self._looks and may_be_many) or rows.shape[1] * self._looks[0] > MOST_CELLS:
            self._looks, self._seen = [], []
            is_one_series = not any(keys) and not self._has_warned_of_key and len(set(map(str, times))) == len(times)
            self._first = (records[0], times[0]) if is_one_series and type(times[0]) in (str, int, float) else None

    def _doubt_return(self, first: Any, again: Any) -> None:
        """The first time has come again, as when a file has one series after another."""
        self._first, before, now = None, flatten(first), flatten(again)
        if name := next((name for name in self._schema.named(TEXT) if before.get(name) != now.get(name)), None):
            self._warn_of_series(name)

    def _doubt_change(self, rows: Array, keys: Sequence[Key]) -> bool:
        if len(keys) < 2 * TURNS * len(set(keys)) or not np.isfinite(rows).any():
            return False
        firsts: dict[Key, Array] = {}
        for key, row in zip(keys, rows, strict=True):
            first = firsts[key] = np.where(np.isfinite(known := firsts.get(key, row)), known, row)
            if (np.isfinite(row) & (row != first)).any():
                return False
        schema = self._schema
        watched = listed(schema.features[column] for column in schema.live_columns())
        left_out = f" Left out as not numeric: {listed(names)}." if (names := schema.named(TEXT)) else ""
        log.warning(
            "Nothing that is watched (%s) has changed in the first %d records.%s "
            "Choose numbers with `fields` or names with `categories`, or count the records with `window`.",
            watched, len(keys), left_out,
        )  # fmt: skip
        return True

    def _doubt_key(self, rows: Array, records: Sequence[Any], keys: Sequence[Key], times: Sequence[Any]) -> bool:
        key = self._schema.settings.key
        if key and not any(keys):
            log.warning(
                "None of the first %d records has a value for the key %.80r, so all share one model. "
                "Name another field with `key`.",
                len(keys), key,
            )  # fmt: skip
            return True
        places = list(zip(keys, map(str, times), strict=True))
        repeats = None not in times and len(set(places)) < len(places)
        if name := self._series_field(rows, records, keys, places if repeats else None):
            self._warn_of_series(name)
        return bool(name)

    def _warn_of_series(self, name: str) -> None:
        key = self._schema.settings.key
        fault, remedy = (f"the key {key!r:.80} pools them", f"{key},{name}") if key else ("they have no key", name)
        log.warning(
            "The records look like several series, told apart by %.80r, but %s. "
            "Give each its own model with `key=%.200s`.",
            name, fault, remedy,
        )  # fmt: skip

    def _series_field(
        self, rows: Array, records: Sequence[Any], keys: Sequence[Key], places: list[Any] | None
    ) -> str | None:
        schema = self._schema
        is_one_model, texts = len(set(keys)) == 1, schema.named(TEXT)[:MOST_CANDIDATES]
        if not places and not (is_one_model and texts):
            return None
        flat = [(record.labels if isinstance(record, Sample) else {}) | flatten(record) for record in records]
        labels = list(records[0].labels) if isinstance(records[0], Sample) else []
        for name in (*labels, *texts, *(schema.features[:MOST_CANDIDATES] if places else ())):
            values = [as_name(record.get(name)) for record in flat]
            if 2 <= len(set(values)) <= len(values) / TURNS:
                if places and _is_one_of_each(values, places):
                    return name
                if name not in schema.features and is_one_model and _sets_the_level(values, rows):
                    return name
        return None
