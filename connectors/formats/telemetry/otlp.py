"""Reads OpenTelemetry's metrics as OTLP JSON, which the Collector's file and Kafka exporters write."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from stream_ocsvm.records import Sample, Series

from ..batch import Record
from .selection import Selection

_DELTA = (1, "AGGREGATION_TEMPORALITY_DELTA")
_NO_RECORDED_VALUE = 1  # a bit of a point's flags
_SCOPE = "otel.scope"  # starts the labels of the library that made a metric. Its version is left out.
_SCALARS = ("stringValue", "intValue", "doubleValue", "boolValue")
# These tell no series apart, and as labels they would start every series anew at an upgrade.
_DESCRIPTIONS = ("telemetry.", "os.description", "os.version", "process.runtime.", "process.command")


class _Attribute(Struct):
    key: str
    value: dict[str, Any] = {}


class _Point(Struct, rename="camel"):
    attributes: list[_Attribute] = []
    start_time_unix_nano: int = 0
    time_unix_nano: int = 0
    as_double: float | None = None
    as_int: float | None = None
    count: float = 0.0
    sum: float | None = None
    flags: int = 0


class _Points(Struct, rename="camel"):
    data_points: list[_Point] = []
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(Struct, rename="camel"):
    name: str
    gauge: _Points | None = None
    sum: _Points | None = None
    histogram: _Points | None = None
    exponential_histogram: _Points | None = None
    summary: _Points | None = None


class _Origin(Struct):
    """A resource or a scope."""

    name: str = ""
    attributes: list[_Attribute] = []


class _ScopeMetrics(Struct):
    scope: _Origin | None = None
    metrics: list[_Metric] = []


class _ResourceMetrics(Struct, rename="camel"):
    resource: _Origin | None = None
    scope_metrics: list[_ScopeMetrics] = []


class _Export(Struct, rename="camel"):
    resource_metrics: list[_ResourceMetrics]


def is_export(document: Record) -> bool:
    return "resourceMetrics" in document


def _labels(attributes: list[_Attribute]) -> dict[str, str]:
    return {
        attribute.key: str(value).lower() if isinstance(value, bool) else str(value)
        for attribute in attributes
        for kind, value in attribute.value.items()
        if kind in _SCALARS and not attribute.key.startswith(_DESCRIPTIONS)
    }


def _per_second(amount: float, point: _Point) -> float:
    """A delta's rate. Without a start time it can only be left as it is."""
    seconds = (point.time_unix_nano - point.start_time_unix_nano) / 1e9
    return amount / seconds if point.start_time_unix_nano and seconds > 0 else amount


def _sample(metric: _Metric, points: _Points, point: _Point, labels: dict[str, str]) -> Sample | None:
    time = {"timestamp": point.time_unix_nano} if point.time_unix_nano else {}
    start = point.start_time_unix_nano or None
    is_delta = points.aggregation_temporality in _DELTA
    if metric.gauge or metric.sum:
        value = point.as_int if point.as_double is None else point.as_double
        if value is None or not math.isfinite(value):
            return None
        counters = ("value",) if points.is_monotonic and not is_delta else ()
        value = _per_second(value, point) if is_delta else value
        return Sample({**time, "value": value}, metric.name, labels, counters, start=start if counters else None)
    if is_delta:
        mean = point.sum / point.count if point.sum is not None and point.count else None
        return Sample({**time, "rate": _per_second(point.count, point), "mean": mean}, metric.name, labels)
    total = 0.0 if point.sum is None and not point.count else point.sum  # JSON may leave a zero out
    return Sample({**time, "count": point.count, "sum": total}, metric.name, labels, is_histogram=True, start=start)


def _samples(
    metric: _Metric, resource: dict[str, str], scope: dict[str, str], is_shared: bool, selection: Selection
) -> Iterator[Record]:
    """`is_shared` says that another scope has a metric of the same name."""
    distribution = metric.histogram or metric.exponential_histogram or metric.summary
    if distribution:
        selection.skip("buckets and quantiles (the rate and mean are watched)", metric.name)
    points = metric.gauge or metric.sum or distribution or _Points()
    for point in points.data_points:
        labels = resource | _labels(point.attributes)
        sample = _sample(metric, points, point, labels | scope)
        if sample is None or point.flags & _NO_RECORDED_VALUE:
            selection.skip("points with no finite value", metric.name)
            continue
        if scope and not is_shared:
            sample.former = Series(metric.name, labels, sample.counters, sample.is_histogram)
        yield sample


def _scope_labels(scope: _Origin | None) -> dict[str, str]:
    labels = _labels(scope.attributes) | {"name": scope.name} if scope else {}
    return {f"{_SCOPE}.{name}": value for name, value in labels.items() if value}


def records(document: Record, selection: Selection) -> list[Record]:
    metrics: list[tuple[_Metric, dict[str, str], dict[str, str]]] = []
    for group in msgspec.convert(document, _Export, strict=False).resource_metrics:
        resource = _labels(group.resource.attributes) if group.resource else {}
        for scoped in group.scope_metrics:
            scope = _scope_labels(scoped.scope)
            metrics += [(metric, resource, scope) for metric in scoped.metrics if selection.wants(metric.name)]
    places = {(metric.name, tuple(resource.items()), tuple(scope.items())) for metric, resource, scope in metrics}
    scopes = Counter(place[:2] for place in places)
    found: list[Record] = []
    for metric, resource, scope in metrics:
        found += _samples(metric, resource, scope, scopes[metric.name, tuple(resource.items())] > 1, selection)
    return sorted(found, key=lambda sample: sample.get("timestamp", 0))
