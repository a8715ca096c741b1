"""Reads the text format of Prometheus and OpenMetrics into columns of samples.

The same series come in every scrape, so the text before a line's value is parsed once, and after that looked up.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_ocsvm import InputError
from stream_ocsvm.records import SampleColumns, Series

from ..batch import BadLine, Batch
from ..source import damage
from .counters import is_counter
from .selection import Selection

Time = str | float | None

LONGEST_SERIES = 8192  # characters
MOST_TYPES = 1 << 17
MOST_WAITING = 1 << 18  # samples behind a count that has no sum yet
# A series is forgotten if it has not come while twice so many others, or so many lines, did.
GENERATION_SERIES, GENERATION_LINES = 1 << 18, 1 << 21

_TYPE = re.compile(
    r'#\s*TYPE\s+("[^"]+"|\S+)\s+(counter|gauge|histogram|summary|untyped|unknown|info|stateset|gaugehistogram)'
)
_NUMBER = r"[-+]?(?:[\d.]++(?:e[-+]?\d++)?|inf(?:inity)?|nan)"
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_SAMPLE = re.compile(
    rf"""(?P<series> [a-z_:][\w:]*+ (?!\s*\{{) | [\w:]*+ \s*+ \{{ (?: [^"}}]++ | {_QUOTED} )*+ \}} )
    \s*+ (?P<value>{_NUMBER}) (?: \s++ (?P<time>{_NUMBER}) )? (?P<exemplar> \s++\#.* )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# The metric's name may stand in quotes among the labels.
_LABEL = re.compile(rf'\s*+(?:({_QUOTED}|[^\s=,"]++)\s*+=\s*+)?({_QUOTED})\s*+(?:,\s*+|$)')
_ESCAPE = re.compile(r'\\([\\"n])')
_NOT_A_SAMPLE = 'it is not a Prometheus sample; write it as name{label="text"} 1.5'
_UNTYPED, _DISTRIBUTIONS = ("untyped", "unknown"), ("histogram", "summary")


def looks_like_prometheus(lines: list[str]) -> bool:
    """A bare name and a number could be a table's row, so it takes a label or a declared type."""
    lines = [line.strip() for line in lines]
    rows = [line for line in lines if line and not line.startswith("#")]
    samples = list(filter(_SAMPLE.fullmatch, rows))
    is_marked = any(map(_TYPE.fullmatch, lines)) or any("{" in sample for sample in samples)
    return is_marked and len(samples) * 2 >= len(rows)


def has_samples(lines: list[str]) -> bool:
    return any(_SAMPLE.fullmatch(line.strip()) for line in lines)


class _Declared(NamedTuple):
    """What the TYPE lines so far say about a name such as rpc_count."""

    own: str | None
    family: str | None  # the type of rpc
    total: str | None  # and of rpc_total


class _Types(dict[str, _Declared]):
    def __init__(self) -> None:
        self._types: dict[str, str] = {}

    def declare(self, name: str, kind: str) -> None:
        known = self._types.get(name)
        if kind != known and kind not in _UNTYPED and (known or len(self._types) < MOST_TYPES):
            self._types[name] = kind
            self.clear()

    def __missing__(self, name: str) -> _Declared:
        family, types = name.rpartition("_")[0], self._types
        if len(self) >= MOST_TYPES:
            self.clear()
        declared = self[name] = _Declared(types.get(name), types.get(family), types.get(f"{family}_total"))
        return declared


class _Entry(NamedTuple):
    """What becomes of the lines that start with one name and set of labels."""

    name: str
    declared: _Declared  # with other types it has to be worked out again
    series: Series | None = None  # None if they are skipped
    histogram: Series | None = None  # of which they are the count or the sum, if the other half comes too
    reveals_histogram: bool = False  # they are buckets, of a family with no type


class PrometheusReader:
    """Reads a stream of scrapes with `read`, or whole pages with `read_page`.

    A sample gets each of `labels` that it does not have itself, and `time` if it has none.
    """

    def __init__(
        self, selection: Selection, lines_before: int = 0, time: Time = None, labels: Mapping[str, str] | None = None
    ) -> None:
        self._selection, self._end, self._time, self._labels = selection, lines_before, time, dict(labels or {})
        self._types = _Types()
        self._entries: dict[str, _Entry] = {}
        self._older_entries: dict[str, _Entry] = {}
        self._lines_in_generation = 0
        self._samples = _Samples(selection)

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        bad = self._add(lines, is_page=False)
        yield self._samples.take(bad, self._end, is_last)

    def read_page(self, lines: list[str], time: Time = None) -> Batch:
        """Read a reply or a message, whatever came before it."""
        self._types, self._end, self._time = _Types(), 0, time
        bad = self._add(lines, is_page=True)
        return self._samples.take(bad, self._end, is_last=True)

    def _add(self, lines: list[str], is_page: bool) -> list[BadLine]:
        self._forget_the_gone(len(lines))
        bad: list[BadLine] = []
        entries, types, samples, own_time = self._entries, self._types, self._samples, self._time
        add_row, halves = samples.rows.append, samples.halves
        for number, line in enumerate(lines, self._end + 1):
            if not line or line[0] == "#":
                self._read_comment(line)
                continue
            try:
                text, _, last = line.rpartition(" ")
                if text in entries:
                    entry, value, time = entries[text], float(last), own_time
                else:
                    text, _, middle = text.rpartition(" ")
                    entry, value, time = entries[text], float(middle), _time(last)
                is_known = entry.declared == types[entry.name]
            except (KeyError, ValueError):
                is_known = False
            if not is_known:
                try:
                    if not (parsed := self._parse(line.strip())):
                        continue
                except InputError as error:
                    bad.append((number, str(error)))
                    continue
                entry, value, time = parsed
            name, _, series, histogram, reveals_histogram = entry
            if halves and not is_page:
                samples.stop_waiting_if_past(name, time)
            if histogram:
                samples.add_half(number, entry, value, time)
            elif series:
                add_row((number, series, value, time))
            elif reveals_histogram:
                types.declare(name.removesuffix("_bucket"), "histogram")
        self._end += len(lines)
        return bad

    def _forget_the_gone(self, new_lines: int) -> None:
        self._lines_in_generation += new_lines
        if len(self._entries) > GENERATION_SERIES or self._lines_in_generation > GENERATION_LINES:
            self._older_entries, self._entries, self._lines_in_generation = self._entries, {}, 0

    def _read_comment(self, line: str) -> None:
        if declared := _TYPE.fullmatch(line := line.rstrip()):
            self._types.declare(declared[1].strip('"'), declared[2])
        elif line == "# EOF":
            self._samples.halves.clear()

    def _parse(self, line: str) -> tuple[_Entry, float, Time] | None:
        """Read a line of any form. None if it is a comment."""
        line = line.removeprefix("\ufeff")
        if not line or line[0] == "#":
            self._read_comment(line)
            return None
        if (cause := damage(line)) or not (sample := _SAMPLE.fullmatch(line)):
            raise InputError(cause or _NOT_A_SAMPLE)
        try:
            value, time = float(sample["value"]), self._time if sample["time"] is None else _time(sample["time"])
        except ValueError:
            raise InputError(_NOT_A_SAMPLE) from None
        text = sample["series"]
        entry = self._entries.get(text) or self._older_entries.pop(text, None)
        if entry is None or entry.declared != self._types[entry.name]:
            entry = self._entry(*_name_and_labels(text))
        self._entries[text] = entry
        return entry, value, time

    def _entry(self, name: str, labels: dict[str, str]) -> _Entry:
        declared, (family, _, suffix) = self._types[name], name.rpartition("_")
        own, of_family = declared.own, declared.family
        labels.pop("__unit__", None)
        if (labelled := labels.pop("__type__", "untyped")) not in _UNTYPED:
            is_part = labelled in _DISTRIBUTIONS and suffix in ("count", "sum", "bucket")
            own, of_family = (own, labelled) if is_part else (labelled, of_family)
        is_half = own is None and suffix in ("count", "sum")
        if not (self._selection.wants(family, name) if is_half else self._selection.wants(name)):
            return _Entry(name, declared)
        if kind := _kind_to_skip(suffix, labels, _Declared(own, of_family, declared.total)):
            self._selection.skip(kind, name)
            return _Entry(name, declared, reveals_histogram=suffix == "bucket" and not declared.family)
        labels = self._labels | labels
        was_counter = own == "counter" if own else suffix == "total" or (is_half and of_family in _DISTRIBUTIONS)
        if was_counter or own or not is_counter(name):
            series = Series(name, labels, ("value",) if was_counter else () if own else None)
        else:
            series = Series(name, labels, ("value",), former=Series(name, labels))
        return _Entry(name, declared, series, Series(family, labels, is_histogram=True) if is_half else None)


class _Samples:
    """The samples since the last batch. It joins the count and the sum of each histogram or summary.

    Each of these halves is a series of its own until the other comes, and stays so if none does, as node_procs_count.
    The samples after a half wait with it, so that a later run can resume at one line.
    """

    def __init__(self, selection: Selection) -> None:
        self.rows: list[tuple[int, Series, float, Time]] = []  # each starts with its line
        self.halves: dict[str, tuple[int, _Entry]] = {}  # by their histogram's key: the row and the entry
        self._sums: dict[int, float] = {}  # by row
        self._waits_from = 0  # a row
        self._latest_half: tuple[str, Time] = "", None  # its family and time
        self._selection = selection

    def add_half(self, line: int, entry: _Entry, value: float, time: Time) -> None:
        assert entry.series and entry.histogram
        if waiting := self.halves.pop(entry.histogram.key, None):
            row, other = waiting
            first_line, _, other_value, other_time = self.rows[row]
            if other.name != entry.name and other_time == time:
                is_count = entry.name.endswith("_count")
                count, self._sums[row] = (value, other_value) if is_count else (other_value, value)
                self.rows[row] = first_line, (other.histogram if is_count else None) or entry.histogram, count, time
                return
            self.halves.clear()
        if not self.halves:
            self._waits_from = len(self.rows)
        self.halves[entry.histogram.key], self._latest_half = (len(self.rows), entry), (entry.histogram.name, time)
        self.rows.append((line, entry.series, value, time))

    def stop_waiting_if_past(self, name: str, time: Time) -> None:
        """A stream does not say where a scrape ends. The other half comes with its family, or else with its time."""
        family, then = self._latest_half
        is_past = not name.startswith(family) and (time is None or time != then)
        if is_past or len(self.rows) - self._waits_from > MOST_WAITING:
            self.halves.clear()

    def take(self, bad: list[BadLine], end: int, is_last: bool) -> Batch:
        if is_last:
            self.halves.clear()
        count = self._waits_from if self.halves else len(self.rows)
        if self.halves:
            end = self.rows[count][0] - 1
        if not count:
            return Batch([], [], bad, end)
        lines, series, numbers, times = map(list, zip(*self.rows[:count], strict=True))
        values, sums = np.array(numbers, float), None
        if ready := {row: total for row, total in self._sums.items() if row < count}:
            sums = np.full(count, np.nan)
            sums[list(ready)] = list(ready.values())
        self._drop_rows(count)
        if not (is_number := np.isfinite(values)).all():
            self._selection.skip("values that are NaN or infinite", series[is_number.argmin()].name)
            kept = np.flatnonzero(is_number)
            lines, series, times = (list(map(column.__getitem__, kept.tolist())) for column in (lines, series, times))
            values, sums = values[kept], None if sums is None else sums[kept]
        return Batch(SampleColumns(series, values, times, sums), lines, bad, end)

    def _drop_rows(self, count: int) -> None:
        del self.rows[:count]
        self._sums = {row - count: total for row, total in self._sums.items() if row >= count}
        self.halves = {key: (row - count, entry) for key, (row, entry) in self.halves.items()}
        self._waits_from = 0


@lru_cache(1024)
def _time(written: str) -> float:
    return int(written) if written.isdigit() else float(written)


def _unquoted(word: str) -> str:
    if not word.startswith('"'):
        return word
    return _ESCAPE.sub(lambda escape: "\n" if escape[1] == "n" else escape[1], word[1:-1])


def _name_and_labels(text: str) -> tuple[str, dict[str, str]]:
    """To Prometheus an empty label is no label."""
    if len(text) > LONGEST_SERIES:
        raise InputError(f"its name and labels are longer than {LONGEST_SERIES:,} characters; drop a label")
    name, _, inside = text.removesuffix("}").partition("{")
    labels, inside, at = {"__name__": name.strip()} if name else {}, inside.strip(), 0
    while at < len(inside):
        if not (pair := _LABEL.match(inside, at)) or (label := _unquoted(pair[1] or "__name__")) in labels:
            raise InputError(_NOT_A_SAMPLE)
        labels[label], at = _unquoted(pair[2]), pair.end()
    if not (name := labels.pop("__name__", "")):
        raise InputError(_NOT_A_SAMPLE)
    return name, {label: value for label, value in sorted(labels.items()) if value}


def _kind_to_skip(suffix: str, labels: Mapping[str, str], declared: _Declared) -> str | None:
    if declared.own == "summary" or (declared.own is None and "quantile" in labels):
        return "the quantiles of summaries (their rate and mean are watched)"
    if declared.own is None and suffix == "bucket" and "le" in labels:
        return "the buckets of histograms (their rate and mean are watched)"
    if suffix == "created" and (declared.family or declared.total):
        return "creation times"
    return "info metrics" if "info" in (declared.own, declared.family) else None
