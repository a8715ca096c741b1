"""Reads the JSON with which Prometheus answers /api/v1/query_range and /api/v1/query."""

import heapq
from array import array
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from stream_ocsvm import InputError

from ..batch import Record
from .families import Families, Series
from .selection import Selection

_Point = tuple[int | float, str | float]


class _Histogram(msgspec.Struct):
    count: float
    sum: float


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[_Point] = []
    value: _Point | None = None
    histograms: list[tuple[int | float, _Histogram]] = []  # native ones


def is_answer(document: Record) -> bool:
    data = document.get("data")
    return (isinstance(data, dict) and "resultType" in data) or {"status", "errorType", "error"} == document.keys()


class _Column(NamedTuple):
    series: Series
    times: list[float]
    values: Sequence[float]


def _columns(entry: Any) -> Iterator[_Column]:
    result = msgspec.convert(entry, _Result, strict=False)
    name = result.metric.pop("__name__", "")  # functions such as rate() drop it
    points = [result.value] if result.value else result.values
    values = array("d", (float(value) for _, value in points))
    yield _Column(Series.of(name, result.metric), [time for time, _ in points], values)
    if native := result.histograms:
        times = [time for time, _ in native]
        yield _Column(Series.of(f"{name}_count", result.metric), times, [each.count for _, each in native])
        yield _Column(Series.of(f"{name}_sum", result.metric), times, [each.sum for _, each in native])


def _in_time_order(columns: list[_Column], selection: Selection) -> Iterator[Record]:
    families = Families(selection)
    # Samples of one time come in the order of their names, which puts a count next to its sum.
    for time, series, value in heapq.merge(*(zip(one.times, repeat(one.series), one.values) for one in columns)):
        families.add(0, series, value, time)
        yield from (record for _, record in families.take())
    families.end_family()
    yield from (record for _, record in families.take())


def records(document: Record, selection: Selection) -> Iterator[Record]:
    """An answer lists one series after another. Its records come in time order, as they would have live."""
    if "data" not in document:
        raise InputError(f"it is an error from Prometheus, {document['error']!r:.200}; correct the query")
    results = msgspec.convert(document["data"].get("result"), list[Any])
    if not results:
        raise InputError("it is an answer from Prometheus with no series; check the query and its time range")
    return _in_time_order([column for result in results for column in _columns(result)], selection)
