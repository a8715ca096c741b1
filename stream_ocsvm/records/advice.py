"""Tells the user when the settings seem not to fit the records, and what to set instead."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import ne
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config.parameters import suggestion
from stream_ocsvm.config.views import SURPRISE
from stream_ocsvm.engine.runtime.structs import Array

from .keys import as_name, series_name
from .names import any_covers, covers, flatten, listed
from .samples import Sample
from .schema import CATEGORY, TEXT, Schema
from .table import Key, Table, stacked
from .times import TimeReader

log = logging.getLogger(__name__)

OF_SERIES = ("fields", "ignore", "counters", "tolerance", "direction")  # these may also name a sample's series

# For fields that only count upward
ROWS_NEEDED = 50
MOST_STANDSTILLS = 20  # among those rows
MOST_WARNINGS = 20

# For the choice of fields and key
LOOKS = (100, 3000)  # rows; the second is for streams of many series
FEWEST_ROWS = 12
TURNS = 3  # that each series must have had
EXPLAINED = 0.9  # of a field's variance, by a name that should be the key
MOST_CANDIDATES = 16
MOST_CELLS = 1 << 19
CLASHES_BY_CHANCE = 10  # so many rows would share a time and a name, if the name were not their series'
STRETCH = 5  # rows that are looked at on each side of where one series may end and the next begin


class NameProblem(NamedTuple):
    """A field that the settings rely on but no record has had so far."""

    message: str
    has_suggestion: bool  # a similar name is there, so this is very likely a typo
    setting: str  # the one that names it, or "model" for a field of the starting model


def name_problems(schema: Schema) -> list[NameProblem]:
    return [*_unmet_names(schema), *_absent_features(schema), *_absent_time(schema)]


def _may_mean_something_else(schema: Schema, setting: str, name: str, hint: str) -> bool:
    settings = schema.settings
    if schema.has_samples:
        return setting in OF_SERIES
    if settings.window and setting in ("tolerance", "direction"):  # a window's figure, such as latency.p95
        fields = [*schema.features, *schema.named(CATEGORY)]
        return covers(name, "count") or any(covers(field, name) or covers(name, f"{field}.*") for field in fields)
    return setting == "counters" and bool(settings.key) and len(schema.features) == 1 and not hint  # a key


def _unmet_names(schema: Schema) -> Iterator[NameProblem]:
    settings, seen = schema.settings, [*schema.roles, *sorted(schema.blank_names)]
    is_one_key = settings.key and any(covers(settings.key, name) for name in seen)  # a name may have a comma
    named = [(setting, name) for setting in (*OF_SERIES, "categories") for name in getattr(settings, setting)]
    named += [("key", name) for name in ([settings.key] if is_one_key else settings.key_fields())]
    named += [("time", settings.time)] if settings.time else []
    unclaimed = [name for name in seen if not any(covers(pattern, name) for _, pattern in named)]
    for setting, name in named:
        if not any(covers(name, other) for other in seen):
            hint = suggestion(name, unclaimed)
            if not _may_mean_something_else(schema, setting, name, hint):
                remedy = hint or f" The records have {listed(seen)}."
                yield NameProblem(f"No record has the field {name!r}, named in {setting}.{remedy}", bool(hint), setting)


def _absent_features(schema: Schema) -> Iterator[NameProblem]:
    met = set(schema.roles.values())
    absent = [schema.features[column] for column in schema.columns.live() if column not in met]
    if absent and schema.roles and not schema.has_samples:
        message = f"No record has {listed(absent)}, which the starting model watches. It counts as missing."
        yield NameProblem(message, False, "model")


def _absent_time(schema: Schema) -> Iterator[NameProblem]:
    settings = schema.settings
    if (timed := settings.timed()) and not settings.time and not schema.time_field:
        if settings.can_do_without_time():
            effect = "records count as a minute apart" if SURPRISE in settings.views else f"{timed[0]} is idle"
            message = f"No time field was found, so {effect}. If there is one, name it with `time`."
            yield NameProblem(message, False, "views")
        else:
            yield NameProblem(f"No time field was found, and {timed[0]} needs one. Name it with `time`.", False, "time")


@dataclass(slots=True)
class _Run:
    """The first rows of a stream or key."""

    rows: int = 0
    suspects: dict[int, tuple[float, int]] = field(default_factory=dict)  # by column: its last value, and its rises

    def see(self, row: list[float]) -> bool:
        """Return whether the run is over, leaving as suspects the columns that only count upward."""
        if not self.rows:
            self.suspects = {column: (value, 0) for column, value in enumerate(row) if math.isfinite(value)}
        self.rows += 1
        for column, (last, rises) in list(self.suspects.items()):
            self.suspects[column] = (row[column], rises + 1) if row[column] > last else (last, rises)
            if row[column] < last or self.rows - self.suspects[column][1] > MOST_STANDSTILLS:
                del self.suspects[column]
        return self.rows >= ROWS_NEEDED or not self.suspects


class CountingCheck:
    """Warns of fields that only count upward, since every new value of one is a novelty.

    It looks at the stream's first rows, for a row id, and at each key's, for that key's own counters.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._stream: _Run | None = _Run()
        self._runs: dict[Key, _Run] = {}
        self._done: set[Key] = set()
        self._of_stream: set[str] = set()  # fields already warned of for all keys
        self._series: set[str] = set()  # and series
        self._warnings = 0

    def see(self, table: Table) -> None:
        if self._stream and not self._schema.has_samples:
            for row in table.rows[:ROWS_NEEDED].tolist():
                if self._stream.see(row):
                    self._of_stream.update(self._warn(self._stream, None))
                    self._stream = None
                    break
        if table.keys and not self._done.issuperset(table.keys):
            self._see_keys(table, table.keys)

    def _see_keys(self, table: Table, keys: list[Key]) -> None:
        done, runs, most = self._done, self._runs, self._schema.settings.max_keys
        series: dict[str, None] = {}
        for row, key in enumerate(keys):
            if key not in done and (key in runs or len(runs) + len(done) < most):
                run = runs.get(key) or runs.setdefault(key, _Run())
                if run.see(table.rows[row].tolist()):
                    done.add(key)
                    if not self._is_series(runs[key]):
                        self._warn(runs.pop(key), key)
                    elif self._counters(runs.pop(key)) and key:
                        series[series_name(key)] = None
        if new := [name for name in series if name not in self._series]:  # an exporter has dozens, in one batch
            self._series.update(new)
            log.warning(
                "The series %s only count%s upward, so will always look new. To watch rates, use `counters=%.500s`.",
                listed(new, 3), "s" * (len(new) == 1), ",".join(new),
            )  # fmt: skip

    def _is_series(self, run: _Run) -> bool:
        """Whether the run is of a sample that has one value, which goes by the name of its series."""
        schema = self._schema
        return schema.has_samples and not schema.settings.key and list(run.suspects) == [schema.column_of("value")]

    def _counters(self, run: _Run) -> list[str]:
        names = [self._schema.features[column] for column in run.suspects]
        return [name for name in names if not any_covers(self._schema.settings.counters, name)]

    def _warn(self, run: _Run, key: Key) -> list[str]:
        names = self._counters(run)
        for name in names:
            if name not in self._of_stream and self._warnings < MOST_WARNINGS:
                self._warnings += 1
                last = " No more such warnings follow." if self._warnings == MOST_WARNINGS else ""
                log.warning("%s%s", self._message(name, key), last)
        return names

    def _message(self, name: str, key: Key) -> str:
        opening = f"The field {name!r:.80} only counts upward"
        if key is None:
            return (
                f"{opening}, so it will always look new. Leave it out with `ignore={name:.80}`, "
                "watch its rate with `counters`, or name it with `time` if it is the time."
            )
        if len(self._schema.features) == 1:
            remedy = "Watch its rate by naming the key in `counters`, or the field if it is a counter for every key."
        else:
            remedy = f"Watch its rate with `counters={name:.80}`, or leave it out with `ignore={name:.80}`."
        return f"{opening} for the key {key!r:.200}, so it will always look new. {remedy}"


class ChoiceCheck:
    """Looks at the first records for signs that the wrong fields are watched, or under the wrong key."""

    def __init__(self, schema: Schema, clock: TimeReader) -> None:
        self._schema, self._clock = schema, clock
        self._looks = list(LOOKS) if schema.needs_numbers else []
        self._seen: list[tuple[Any, Key, Any, Array]] = []  # each row's record, key, time and numbers
        self._seam = _SeamFinder(schema) if schema.needs_numbers else None
        self._has_warned_of_key = self._has_warned_of_change = self._has_checked_order = False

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
        if self._seam and not self._schema.has_samples:
            name = self._seam.see(table, records)
            if name and not self._has_warned_of_key:
                self._has_warned_of_key = True
                self._warn_of_series(name)
            self._seam = None if self._seam.is_over else self._seam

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
            self._has_warned_of_change = self._check_change(rows, keys)
        if not self._has_warned_of_key:
            self._has_warned_of_key = self._check_key(rows, records, keys, times)
        if not self._has_checked_order:
            self._has_checked_order = True
            self._check_order([time for key, time in zip(keys, times, strict=True) if key == keys[0]])
        may_be_many = any(keys) or self._schema.named(TEXT) or (any(times) and len(set(map(str, times))) < len(times))
        if not (self._looks and may_be_many) or rows.shape[1] * self._looks[0] > MOST_CELLS:
            self._looks, self._seen = [], []

    def _check_order(self, times: Sequence[Any]) -> None:
        steps = np.diff(self._clock.peek_many(times))
        if (steps < 0).sum() >= max(FEWEST_ROWS - 1, 20 * (steps > 0).sum()):
            log.warning(
                "The newest record comes first, but records are judged in the order in which they come. "
                "Sort them by time, oldest first."
            )

    def _check_change(self, rows: Array, keys: Sequence[Key]) -> bool:
        if len(keys) < 2 * TURNS * len(set(keys)) or not np.isfinite(rows).any():
            return False
        firsts: dict[Key, Array] = {}
        for key, row in zip(keys, rows, strict=True):
            first = firsts[key] = np.where(np.isfinite(known := firsts.get(key, row)), known, row)
            if (np.isfinite(row) & (row != first)).any():
                return False
        schema = self._schema
        watched = listed(schema.features[column] for column in schema.columns.live())
        left_out = f" Left out as not numeric: {listed(names)}." if (names := schema.named(TEXT)) else ""
        log.warning(
            "Nothing that is watched (%s) has changed in the first %d records.%s "
            "Choose numbers with `fields` or names with `categories`, or count the records with `window`.",
            watched, len(keys), left_out,
        )  # fmt: skip
        return True

    def _check_key(self, rows: Array, records: Sequence[Any], keys: Sequence[Key], times: Sequence[Any]) -> bool:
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
                takes_turns = sum(map(ne, values, values[1:])) >= len(values) / 4
                if name not in schema.features and is_one_model and takes_turns and _sets_the_level(values, rows):
                    return name
        return None


class _Glimpse(NamedTuple):
    fields: dict[str, Any]
    seconds: float
    numbers: Array


class _SeamFinder:
    """Finds the field that changes where one whole series ends and the next begins.

    There the time turns back or, with no times, the level moves. It looks at ever fewer of the first key's rows.
    """

    def __init__(self, schema: Schema) -> None:
        self.is_over = False
        self._schema = schema
        self._rows = self._next_row = 0
        self._key: Key = None
        self._glimpses: list[_Glimpse] = []
        self._constant: list[str] = []  # the fields that kept their first value until a stretch ago

    def see(self, table: Table, records: Sequence[Any]) -> str | None:
        first, self._rows = self._rows, self._rows + len(table.used)
        while self._next_row < self._rows and not self.is_over:
            row, self._next_row = self._next_row - first, self._next_row + 1 + self._next_row // 64
            key, fields = table.keys[row] if table.keys else None, flatten(records[table.used.item(row)])
            if not self._glimpses:
                self._key, self._constant = key, self._candidates(fields)
            if key == self._key:
                own = {name: as_name(fields.get(name)) for name in self._constant}
                self._glimpses.append(_Glimpse(own, table.seconds_at(row), table.rows[row, :MOST_CANDIDATES].copy()))
                name = self._seam()
                self.is_over = bool(name) or not self._constant
                if name:
                    return name
        return None

    def _candidates(self, fields: dict[str, Any]) -> list[str]:
        schema = self._schema
        names = [name for name in (*schema.named(TEXT), *schema.features) if name in fields]
        return names[: 2 * MOST_CANDIDATES]

    def _seam(self) -> str | None:
        before, after = self._glimpses[:-STRETCH], self._glimpses[-STRETCH:]
        if not before:
            return None
        changed = [name for name in self._constant if after[0].fields[name] != before[0].fields[name]]
        self._constant = [name for name in self._constant if name not in changed]
        names = [name for name in changed if len({glimpse.fields[name] for glimpse in after}) == 1]
        if not names or len(before) < STRETCH:
            return None
        seconds = np.array([glimpse.seconds for glimpse in self._glimpses])
        if np.isnan(seconds).all():
            sides = [index >= len(before) for index in range(len(seconds))]
            rows = stacked([glimpse.numbers[None] for glimpse in self._glimpses], len(after[-1].numbers))
            is_seam = names[0] not in self._schema.features and _sets_the_level(sides, rows)
        else:
            direction = np.sign(seconds[len(before) - 1] - seconds[0])
            steps = direction * np.diff(seconds)
            is_seam = steps[len(before) - 1] < 0 and bool((np.delete(steps, len(before) - 1) >= 0).all())
        return names[0] if is_seam else None


def _is_one_of_each(values: Sequence[Any], places: Sequence[Any]) -> bool:
    """Whether times repeat, and no value comes twice at one time, though by chance many would."""
    distinct, sizes = len(set(values)), Counter(places)
    if len(sizes) < TURNS or len(set(zip(values, places, strict=True))) < len(values):
        return False
    pairs = sum(size * (size - 1) / 2 for size in sizes.values())
    return len(values) >= 0.75 * distinct * len(sizes) or pairs / distinct >= CLASHES_BY_CHANCE


def _sets_the_level(values: Sequence[Any], rows: Array) -> bool:
    """Whether each of these values has its own level of some field."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    groups = np.array([numbers[value] for value in values])
    for column in rows.T[:MOST_CANDIDATES]:
        if (np.abs(column) < 1e100).all():
            means = np.bincount(groups, column) / np.bincount(groups)
            if 0 < (column - means[groups]).var() < (1 - EXPLAINED) * column.var():
                return True
    return False
