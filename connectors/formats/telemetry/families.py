"""Prometheus's data model: what a sample's type or name says about how to watch it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from stream_ocsvm.records import Sample

from ..batch import Record
from .selection import Selection

Time = str | float | None

MOST_TYPES = 1 << 16
MOST_WAITING = 1 << 16  # samples behind a count that has no sum yet
_DISTRIBUTIONS = ("histogram", "summary")
_OTHER_HALF = {"count": "sum", "sum": "count"}


class Series(NamedTuple):
    name: str
    labels: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, name: str, labels: Mapping[str, str]) -> "Series":
        """To Prometheus an empty label is no label."""
        return cls(name, tuple(sorted(label for label in labels.items() if label[1])))


class _Half(NamedTuple):
    """A count without its sum so far, or the reverse."""

    line: int
    value: float
    time: Time


def _fields(time: Time, **numbers: float) -> Record:
    return {**numbers} if time is None else {"timestamp": time, **numbers}


class Families:
    """Turns samples into records, joining the count and the sum of each histogram or summary.

    Queries and /federate declare no types, so there a name's suffix has to tell.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._types: dict[str, str] = {}
        self._family = ""  # of the halves
        self._halves: dict[Series, _Half] = {}
        self._ready: list[tuple[int, Record]] = []
        self._waiting: list[tuple[int, Record]] = []  # while there are halves, so that a run can resume at one line
        self.waits_from: int | None = None  # the first line whose record is not ready

    def declare(self, name: str, kind: str) -> None:
        if kind not in ("untyped", "unknown") and (name in self._types or len(self._types) < MOST_TYPES):
            self._types[name] = kind

    def add(self, line: int, series: Series, value: float, time: Time) -> None:
        name = series.name
        if self._halves and (not name.startswith(self._family) or len(self._waiting) > MOST_WAITING):
            self.end_family()
        family, _, suffix = name.rpartition("_")
        is_half = suffix in _OTHER_HALF and name not in self._types
        if not (self._selection.wants(family, name) if is_half else self._selection.wants(name)):
            return
        if kind := self._kind_to_skip(series, family, suffix):
            self._selection.skip(kind, name)
        elif is_half:
            self._add_half(series, family, suffix, _Half(line, value, time))
        else:
            is_counter = self._types.get(name, "counter" if suffix == "total" else "gauge") == "counter"
            self._add_single(line, series, value, time, is_counter)

    def _kind_to_skip(self, series: Series, family: str, suffix: str) -> str | None:
        own_type, family_type = self._types.get(series.name), self._types.get(family)
        if own_type == "summary" or (own_type is None and "quantile" in dict(series.labels)):
            return "the quantiles of summaries (their rate and mean are watched)"
        if own_type is None and suffix == "bucket" and "le" in dict(series.labels):
            self.declare(family, family_type or "histogram")
            return "the buckets of histograms (their rate and mean are watched)"
        if suffix == "created" and (family_type or f"{family}_total" in self._types):
            return "creation times"
        return "info metrics" if "info" in (own_type, family_type) else None

    def _add_single(self, line: int, series: Series, value: float, time: Time, is_counter: bool) -> None:
        if math.isfinite(value):
            counters = ("value",) if is_counter else ()
            sample = Sample(_fields(time, value=value), series.name, dict(series.labels), counters)
            (self._waiting if self._halves else self._ready).append((line, sample))
        else:
            self._selection.skip("values that are NaN or infinite", series.name)

    def _add_half(self, series: Series, family: str, part: str, half: _Half) -> None:
        other_series = Series(f"{family}_{_OTHER_HALF[part]}", series.labels)
        other = self._halves.get(other_series)
        if other and other.time == half.time:
            del self._halves[other_series]
            fields = _fields(half.time, **{part: half.value, _OTHER_HALF[part]: other.value})
            self._waiting.append((half.line, Sample(fields, family, dict(series.labels), is_histogram=True)))
            if not self._halves:
                self.end_family()
            return
        if other or series in self._halves:
            self.end_family()
        if not self._halves:
            self._family, self.waits_from = family, half.line
        self._halves[series] = half

    def end_family(self) -> None:
        """Stop waiting: a half that is still alone is a series of its own, as node_procs_count would be."""
        halves, self._halves, self.waits_from = self._halves, {}, None
        for series, half in halves.items():
            is_counter = self._types.get(series.name.rpartition("_")[0]) in _DISTRIBUTIONS
            self._add_single(half.line, series, half.value, half.time, is_counter)
        self._ready += self._waiting
        self._waiting = []

    def take(self) -> list[tuple[int, Record]]:
        """Return the records that are ready, each with its line."""
        ready, self._ready = self._ready, []
        return ready
