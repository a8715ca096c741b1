"""Reads samples so that a host or a service is the key, and each number that they hold is a series of that key."""

import logging
import math
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.series.roster import COUNT, COUNTER, GAUGE, KIND, MEAN, READING, START, TIME, UNTYPED, VALUE
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from .keys import as_name, fields_key, fields_labels, series_key, series_labels
from .names import MAX_NAMES, any_covers, flatten, folded, matches
from .numbers import as_number
from .rates import is_counter
from .reader import RecordReader
from .samples import HISTOGRAM, Sample, SampleColumns, Series
from .schema import KEY_PART, TIME_NAMES
from .schema import TIME as TIME_ROLE
from .series import NameCheck
from .table import Key, Table
from .tabulation import MAX_KEY_LENGTH

log = logging.getLogger(__name__)

# The first of these groups of labels that a series has any of makes its key.
KEY_LABELS: tuple[tuple[str, ...], ...] = (
    ("job", "instance"),
    ("service.namespace", "service.name", "host.name", "k8s.node.name"),
    ("host",),
)
REMEMBERED_SERIES = 1 << 18
MANY_ALONE = 50  # series that name no host


class Number(NamedTuple):
    """Where one number of a sample goes."""

    key: Key
    series: str  # its metric, and the labels that are not the key's
    kind: int


@dataclass(slots=True)
class SampleTable(Table):
    """A row for each number of a sample, which holds the parts of its reading."""

    series: list[str] = field(default_factory=list)

    def take(self, rows: Array) -> Table:
        taken = Table.take(self, rows)
        assert isinstance(taken, SampleTable)
        taken.series = [self.series[row] for row in rows.tolist()]
        return taken


def metric_and_labels(series: str) -> tuple[str, dict[str, str]]:
    labels = series_labels(series)
    return labels.pop("__name__" if "__name__" in labels else "name", series), labels


def names_of(metric: str) -> tuple[str, ...]:
    """What a setting may call a metric: as it is, or by its field."""
    own = metric.rpartition(".")[2]
    return (metric, "value") if own == metric else (metric, own, f"fields.{own}")


def _kind(name: str, counters: Collection[str] | None) -> int:
    return UNTYPED if counters is None else COUNTER if name in counters else GAUGE


class _Cache(dict[Any, Any]):
    def __init__(self, find: Callable[[Any], Any]) -> None:
        self._find = find

    def __missing__(self, wanted: Any) -> Any:
        self[wanted] = found = self._find(wanted)
        return found


class ScrapeReader(RecordReader):
    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), saved: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(settings, (), saved)
        self.schema.has_samples = True
        self._key_labels = tuple(settings.key_fields())
        self._has_one_label = len(self._key_labels) == 1 and "*" not in self._key_labels[0]
        self._names, self._has_spoken, self._alone = NameCheck(settings), False, 0
        self._forget()

    def _forget(self) -> None:
        """The same series come in every scrape, so what becomes of each is worked out once."""
        self._of_series, self._of_field = _Cache(self._numbers_of), _Cache(lambda wanted: self._number(*wanted))
        self._is_time = _Cache(self._names_the_time)
        self._labels: dict[Key, dict[str, str]] = {}

    def labels(self, key: Key) -> dict[str, str]:
        if key is None or key in self._labels:
            return self._labels.get(key, {})
        return {self._key_labels[0]: key} if self._has_one_label else fields_labels(key) or series_labels(key)

    def read(self, records: Sequence[Any], keys: Sequence[Key] | None = None, strict: bool = False) -> Iterable[Table]:
        if len(self._of_series) + len(self._of_field) > REMEMBERED_SERIES:
            self._forget()
        placed = self.clock.export()
        table = self._tabulate_samples(records, keys)
        if strict and (problems := table.rejected + table.flawed):
            self.clock.restore(placed)
            table = self._tabulate_samples(records[: min(problems)[0]], keys)
            table.rejected = [min(problems)]
        self.start, self.count = self.count, self.count + table.consumed
        self._names.see(len(table.used))
        if len(table.used) and not self._has_spoken:
            self._has_spoken = True
            log.info(
                "Watching the series of each %s, counters as rates.", "key" if self._key_labels else "host or target"
            )
        return (table,)

    def _tabulate_samples(self, records: Sequence[Any], keys: Sequence[Key] | None) -> SampleTable:
        rejected: dict[int, str] = {}
        flawed: dict[int, str] = {}
        found = self._by_column(records) if isinstance(records, SampleColumns) else None
        used, numbers, rows, times = found or self._one_by_one(records, keys, rejected, flawed)
        seconds, offsets = np.full(len(times), np.nan), None
        if len(times) and (times[0] is not None or times.count(None) < len(times)):
            seconds, offsets = self.clock.read_many(times, rejected)
            self.schema.roles[self._settings.time or TIME_NAMES[0]] = TIME_ROLE
        rows[:, KIND], rows[:, TIME] = np.fromiter(map(itemgetter(2), numbers), float, len(numbers)), seconds[used]
        if not np.array_equal(used, np.arange(len(times))):
            times = [times[index] for index in used.tolist()]
        own_keys, series = list(map(itemgetter(0), numbers)), list(map(itemgetter(1), numbers))
        table: Any = SampleTable(used, rows, own_keys, times, seconds[used], [], [], series=series)
        table.offsets, table.key_labels = None if offsets is None else offsets[used], self._labels
        is_usable = np.isfinite(rows[:, VALUE]) & ~np.isin(used, list(rejected))
        table = table if is_usable.all() else table.take(np.flatnonzero(is_usable))
        table.rejected, table.consumed = sorted(rejected.items()), len(records)
        table.flawed = [flaw for flaw in sorted(flawed.items()) if flaw[0] not in rejected]
        return table

    def _by_column(self, samples: SampleColumns) -> tuple[Array, list[Number], Array, list[Any]] | None:
        """Return nothing if a series has a problem."""
        try:
            of_each = list(map(self._of_series.__getitem__, samples.series))
        except InputError:
            return None
        used = np.repeat(np.arange(len(samples)), np.fromiter(map(len, of_each), np.intp, len(samples)))
        numbers, rows = list(chain.from_iterable(of_each)), np.full((len(used), READING), np.nan)
        rows[:, VALUE] = samples.values[used]
        if samples.sums is not None:
            is_mean = np.fromiter(map(itemgetter(2), numbers), float, len(numbers)) == MEAN
            rows[is_mean, COUNT], rows[is_mean, VALUE] = rows[is_mean, VALUE], samples.sums[used[is_mean]]
        return used, numbers, rows, samples.times

    def _one_by_one(
        self, records: Sequence[Any], keys: Sequence[Key] | None, rejected: dict[int, str], flawed: dict[int, str]
    ) -> tuple[Array, list[Number], Array, list[Any]]:
        used, numbers, readings, times = [], [], [], []
        for index, record in enumerate(records):
            time, found = None, list[tuple[Any, ...]]()
            try:
                time, found = self._open(record, keys[index] if keys else None, index, flawed)
            except InputError as error:
                rejected[index] = str(error)
            times.append(time)
            for number, *reading in found:
                used.append(index)
                numbers.append(number)
                readings += reading
        rows = np.full((len(used), READING), np.nan)
        rows[:, [VALUE, COUNT, START]] = np.array(readings, float).reshape(-1, 3)
        return np.array(used, np.intp), numbers, rows, times

    def _open(self, record: Any, key: Key, index: int, flawed: dict[int, str]) -> tuple[Any, list[tuple[Any, ...]]]:
        """Return a record's time, and each of its numbers with its value, count and start."""
        if not isinstance(record, Mapping):
            raise InputError(f"it is a {type(record).__name__}, not a sample; give a mapping of names to numbers")
        if not isinstance(record, Sample):  # a plain record among samples is a series with no name
            record = Sample(record, "", {"host": key} if key else {})
        fields, series = flatten({name: record[name] for name in record if name != "tags"}), record.key
        times = [name for name in fields if self._is_time[name]]
        time = fields["timestamp" if "timestamp" in times else times[0]] if times else None
        if own := [name for name in fields if any_covers(self._key_labels, name)] if self._key_labels else ():
            named = {name: as_name(fields[name]) or "" for name in own}
            series = series_key(record.name, tuple((named | metric_and_labels(series)[1]).items()))
        found, start = [], record.start
        for name, cell in fields.items():
            if name in times or name in own or (name == "name" and cell == record.name):
                continue
            is_part = record.is_histogram and name in HISTOGRAM
            kind = (MEAN if name == "sum" else COUNTER) if is_part else _kind(name, record.counters)
            value = as_number(cell)
            if value is None and (is_part or name == "value"):
                flawed[index] = f"its {name} is {reprlib.repr(cell):.40}, which is not a number; correct it"
            if value is not None and (number := self._of_field[series, HISTOGRAM[name] if is_part else name, kind]):
                found.append((number, value, as_number(fields.get("count")) if kind == MEAN else math.nan, start))
        return time, found

    def _names_the_time(self, name: str) -> bool:
        return matches(self._settings.time, name) if self._settings.time else folded(name) in TIME_NAMES

    def _numbers_of(self, series: Series) -> tuple[Number, ...]:
        kinds = {"rate": COUNTER, "mean": MEAN} if series.is_histogram else {"value": _kind("value", series.counters)}
        return tuple(filter(None, (self._number(series.key, name, kind) for name, kind in kinds.items())))

    def _number(self, series: str, own: str, kind: int) -> Number | None:
        """Return what becomes of one field of a series, or nothing if the settings leave it out."""
        settings, (name, labels) = self._settings, metric_and_labels(series)
        metric = name if own == "value" and name else ".".join(filter(None, (name, own.removeprefix("fields."))))
        names = (name, own, metric, own.removeprefix("fields."))
        self._names.note(f"{series} {own}", names)
        if any(any_covers(settings.ignore, one) for one in names):
            return None
        if settings.fields and not any(any_covers(settings.fields, one) for one in names):
            return None
        if not can_hold(series + own):
            raise InputError(f"its name {series!r:.80} is not valid Unicode; correct it")
        if kind != MEAN and any(is_counter(settings.counters, names, guess) != guess for guess in (False, True)):
            kind = COUNTER if is_counter(settings.counters, names, kind == COUNTER) else GAUGE
        key, shared = self._key_of(series, labels)
        rest = tuple(label for label in labels.items() if label[0] not in shared)
        return Number(key, sys.intern(series_key(metric, rest)), kind)

    def _note_alone(self, series: str) -> None:
        self._alone += 1
        if self._alone == MANY_ALONE:
            log.warning(
                "Many series, such as %.80s, have no label `instance`, `job` or `host`, so each pages by itself. "
                "To group them, add such a label, or name another in `key`.",
                series,
            )

    def _key_of(self, series: str, labels: dict[str, str]) -> tuple[Key, dict[str, str]]:
        """Return a series' key, and the labels that make it."""
        wanted = self._key_labels
        if wanted:
            shared = {name: value for name, value in series_labels(series).items() if any_covers(wanted, name)}
            key = next(iter(shared.values()), None) if self._has_one_label else fields_key(shared)
            # These tell whether the settings name a label that no series has, and what they may mean.
            self.schema.roles |= dict.fromkeys(shared, KEY_PART)
            self.schema.blank_names.update(labels if len(self.schema.blank_names) < MAX_NAMES else ())
        else:
            group = next((group for group in KEY_LABELS if labels.keys() & group), ())
            if "instance" in group and "job" not in labels:  # Telegraf's instance may be a mere disk of its host
                group = (*group, "host")
            shared = {name: labels[name] for name in group if name in labels} or series_labels(series)
            key = fields_key(shared) if group else series
            if not group and key not in self._labels:
                self._note_alone(series)
        if key and len(key) > MAX_KEY_LENGTH:
            raise InputError(f"its key is longer than {MAX_KEY_LENGTH} characters; choose another `key`")
        key = key and sys.intern(key)
        return key, self._labels.setdefault(key, shared)
