"""Reads the JSON with which Prometheus answers /api/v1/query_range and /api/v1/query."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_ocsvm import InputError
from stream_ocsvm.records import SampleColumns, Series

from ..batch import Record
from .counters import is_counter
from .selection import Selection

log = logging.getLogger(__name__)

Array = NDArray[Any]
Labels = tuple[tuple[str, str], ...]

REMEMBERED_SERIES = 1 << 17

_NO_POINTS = msgspec.Raw(b"[]")
_COUNTERS = {"counter": ("value",), "unknown": None}  # by type
_ENVELOPE = {"status", "errorType", "error", "warnings", "infos"}
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#.*""")


class _Histogram(msgspec.Struct):
    count: str | float
    sum: str | float


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    values: msgspec.Raw = _NO_POINTS
    value: msgspec.Raw = msgspec.Raw()
    histograms: list[tuple[float, _Histogram]] = []  # native ones
    histogram: tuple[float, _Histogram] | None = None


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: msgspec.Raw


class Answer(msgspec.Struct, rename="camel"):
    status: str = ""
    data: _Data | None = None
    error_type: str = ""
    error: str = ""
    warnings: list[str] = []
    infos: list[str] = []
    is_partial: bool = False  # VictoriaMetrics says so; the others give a warning

    @property
    def may_lack_data(self) -> bool:
        """The query engine marks its own warnings. Any other is about a store that did not answer."""
        return self.is_partial or any(not warning.startswith("PromQL ") for warning in self.warnings)


class Points(NamedTuple):
    """Samples of any number of series. Each array has an entry for each sample."""

    series: Array
    times: Array
    values: Array  # of a histogram, its count
    sums: Array  # NaN but for histograms

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        """In time order, as they would have come live."""
        if not parts:
            return cls(np.empty(0, object), *np.empty((3, 0)))
        points = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return points.taken(np.argsort(points.times, kind="stable"))

    def taken(self, chosen: Array | slice) -> "Points":
        return Points(*(column[chosen] for column in self))

    def samples(self) -> SampleColumns:
        times = self.times if (self.times % 1).any() else self.times.astype(np.int64)
        sums = None if np.isnan(self.sums).all() else self.sums
        return SampleColumns(self.series.tolist(), self.values, times.tolist(), sums)


class _Column(NamedTuple):
    series: Series
    times: Array
    values: Array
    sums: Array | None = None


@lru_cache(REMEMBERED_SERIES)
def _series(name: str, labels: Labels, kind: str = "gauge", is_histogram: bool = False) -> Series:
    return Series(name, dict(labels), _COUNTERS.get(kind, ()), is_histogram)


def _pairs(pairs: bytes) -> tuple[Array, Array]:
    """The times and values of [[1, "2"], ...]. As one flat list of numbers they are decoded several times as fast."""
    text = pairs.translate(None, b'[]"')
    if b"N" in text or b"I" in text:
        text = re.sub(rb"NaN|[+-]?Inf", b"null", text)
    numbers = np.array(msgspec.json.decode(b"[%b]" % text, type=list[float | None]), float)
    if len(numbers) != 2 * (pairs.count(b"[") - 1):
        raise ValueError("a point is not a time and a value")
    return numbers[::2], numbers[1::2]


def _results(data: _Data) -> list[_Result]:
    if data.result_type == "string":
        raise InputError("it is an answer from Prometheus that holds text; query a number")
    if data.result_type == "scalar":
        return [_Result(value=data.result)]
    return msgspec.json.decode(data.result, type=list[_Result] | None) or []


class AnswerReader:
    """The series of a query that has a `name` take that name, but for metrics that it finds without naming them.

    Only those are subject to the selection.
    """

    def __init__(self, selection: Selection, name: str = "", expression: str = "") -> None:
        self._selection, self._name = selection, name
        self._spelt_out = {"", *re.findall(r"[\w:]+", _STRING_OR_COMMENT.sub(" ", expression))}
        self.names = {name}  # of all its series so far

    def read(self, data: _Data) -> Points:
        """Raise `ValueError` if the answer is malformed."""
        results: dict[tuple[str, Labels], _Result] = {}
        for result in _results(data):
            labels = tuple(sorted(label for label in result.metric.items() if not label[0].startswith("__")))
            results[result.metric.get("__name__", ""), labels] = result
        columns = [column for metric, labels in results for column in self._columns(metric, labels, results)]
        if not columns:
            return Points.joined([])
        self.names.update(column.series.name for column in columns)
        sizes = [len(column.times) for column in columns]
        series, times, values, sums = zip(*columns, strict=True)
        points = Points(
            np.repeat(np.array(series, object), sizes),
            np.concatenate(times),
            np.concatenate(values),
            np.concatenate(
                [np.full(size, np.nan) if own is None else own for own, size in zip(sums, sizes, strict=True)]
            ),
        )
        if not np.isfinite(points.times).all():
            raise ValueError("a time is not a number")
        if not (is_number := np.isfinite(points.values)).all():
            self._selection.skip("values that are NaN or infinite", points.series[is_number.argmin()].name)
            points = points.taken(is_number)
        return Points.joined([points])

    def _columns(self, metric: str, labels: Labels, results: dict[tuple[str, Labels], _Result]) -> Iterator[_Column]:
        """A function such as rate() drops the metric's name, and what it gives is watched as it is."""
        result = results[metric, labels]
        is_asked_for = metric in self._spelt_out
        name = self._name if is_asked_for else metric
        family, _, suffix = metric.rpartition("_")
        is_half = not is_asked_for and {(f"{family}_count", labels), (f"{family}_sum", labels)} <= results.keys()
        if is_half and suffix in ("count", "sum"):
            if suffix == "count" and self._selection.wants(family, metric, f"{family}_sum"):
                yield _classic_histogram(family, labels, result, results[f"{family}_sum", labels])
        elif not (name == self._name != "" or self._selection.wants(name)):
            return
        elif not is_asked_for and "quantile" in result.metric:
            self._selection.skip("the quantiles of summaries (their rate and mean are watched)", name)
        elif not is_asked_for and suffix == "bucket" and "le" in result.metric:
            self._selection.skip("the buckets of histograms (their rate and mean are watched)", name)
        else:
            declared = result.metric.get("__type__", "counter" if is_counter(metric) else "unknown")
            yield _Column(_series(name, labels, declared if metric else "gauge"), *_floats(result))
            yield from _native_histogram(name, labels, result, is_cumulative=bool(metric))


def _floats(result: _Result) -> tuple[Array, Array]:
    return _pairs(b"[%b]" % bytes(result.value) if len(result.value) else bytes(result.values))


def _classic_histogram(name: str, labels: Labels, count: _Result, total: _Result) -> _Column:
    (count_times, counts), (sum_times, sums) = _floats(count), _floats(total)
    times, in_counts, in_sums = np.intersect1d(count_times, sum_times, return_indices=True)
    return _Column(_series(name, labels, is_histogram=True), times, counts[in_counts], sums[in_sums])


def _native_histogram(name: str, labels: Labels, result: _Result, is_cumulative: bool) -> Iterator[_Column]:
    if not (points := [result.histogram] if result.histogram else result.histograms):
        return
    times, counts, sums = np.array([(time, float(each.count), float(each.sum)) for time, each in points]).T
    if is_cumulative:
        yield _Column(_series(name, labels, is_histogram=True), times, counts, sums)
        return
    prefix, has_mean = name and f"{name}_", counts > 0
    yield _Column(_series(f"{prefix}rate", labels), times, counts)
    yield _Column(_series(f"{prefix}mean", labels), times[has_mean], sums[has_mean] / counts[has_mean])


def is_answer(document: Record) -> bool:
    data = document.get("data")
    is_error = {"status", "errorType", "error"} <= document.keys() <= _ENVELOPE
    return is_error or (isinstance(data, dict) and "resultType" in data)


def records(document: Record, selection: Selection) -> Sequence[Record]:
    """Of an answer that was saved in a file."""
    answer = msgspec.json.decode(msgspec.json.encode(document), type=Answer)
    if answer.error or not answer.data:
        raise InputError(f"it is an error from Prometheus, {answer.error!r:.200}; correct the query")
    if not document["data"]["result"]:
        raise InputError("it is an answer from Prometheus with no series; check the query and its time range")
    for warning in answer.warnings[:3]:
        log.warning("The answer from Prometheus has a warning: %.300s", warning)
    return AnswerReader(selection).read(answer.data).samples()
