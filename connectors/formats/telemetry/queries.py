"""Reads the JSON with which Prometheus answers /api/v1/query_range and /api/v1/query."""

import heapq
from collections.abc import Iterator
from itertools import repeat
from typing import Any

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


def _columns(result: _Result) -> Iterator[tuple[Series, list[tuple[float, float]]]]:
    name = result.metric.pop("__name__", "")  # functions such as rate() drop it
    points: list[Any] = [result.value] if result.value else result.values
    yield Series.of(name, result.metric), [(time, float(value)) for time, value in points]
    for part in ("count", "sum") if result.histograms else ():
        yield Series.of(f"{name}_{part}", result.metric), [(at, getattr(one, part)) for at, one in result.histograms]


def _in_time_order(columns: list[tuple[Series, list[tuple[float, float]]]], selection: Selection) -> Iterator[Record]:
    families = Families(selection)
    columns.sort(key=lambda column: column[0])
    merged = heapq.merge(*(zip(points, repeat(series)) for series, points in columns), key=lambda each: each[0][0])
    for (time, value), series in merged:
        families.add(0, series, value, time)
        yield from (record for _, record in families.take())
    families.end_family()
    yield from (record for _, record in families.take())


def records(document: Record, selection: Selection) -> Iterator[Record]:
    """An answer lists one series after another. Its records come in time order, as they would have live."""
    if "data" not in document:
        raise InputError(f"it is an error from Prometheus, {document['error']!r:.200}; correct the query")
    results = msgspec.convert(document["data"].get("result"), list[_Result], strict=False)
    if not results:
        raise InputError("it is an answer from Prometheus with no series; check the query and its time range")
    return _in_time_order([column for result in results for column in _columns(result)], selection)
