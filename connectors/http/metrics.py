"""The published copy of how the process is doing. The main loop writes it, and the HTTP thread reads nothing else.

No label of /metrics names a key, since keys are unbounded.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .series import PublishedSeries

if TYPE_CHECKING:
    from stream_ocsvm import Monitor
    from stream_ocsvm.monitoring import Event

PREFIX = "stream_ocsvm_"
UNREADY_AFTER_SECONDS = 10
DEAD_AFTER_SECONDS = 600  # longer than any wait for a broker, so that an outage is no reason to restart
REFUSAL_LASTS_SECONDS = 300  # longer than most keys take to come again

_COUNTERS = {
    "records": "Records or messages taken in, usable or not.",
    "alerts": "Records that alerted.",
    "bad_records": "Lines or messages that could not be used.",
    "flawed_records": "Records judged with a value that had to count as missing.",
    "evictions": "Keys dropped because of max_keys.",
    "snapshots": "Snapshots saved.",
}
_GAUGES = {
    "keys": "Keys with a model.",
    "warm_keys": "Keys that are being judged.",
    "warming_keys": "Keys that are still warming up.",
    "open_incidents": "Incidents that are open.",
    "support_vectors": "Support vectors over all keys and views.",
    "snapshot_age_seconds": "Time since the last snapshot. It grows while the input is idle.",
}
_LEFT_OUT = {
    "refused_records": "Records left out, because max_keys left no room for their key.",
    "late_records": "Records left out, because their window had closed.",
}
_DELIVERIES = {
    "delivered": (CounterMetricFamily, "pages_delivered", "Pages that arrived. An open alert counts at each sending."),
    "failures": (CounterMetricFamily, "page_failures", "Attempts at delivery that failed, and will be repeated."),
    "refused": (CounterMetricFamily, "pages_refused", "Pages that a receiver refused for good."),
    "dropped": (CounterMetricFamily, "pages_dropped", "Pages that were pushed out of a full queue."),
    "pending": (GaugeMetricFamily, "pages_pending", "Pages that have yet to arrive."),
}

Place = Sequence[Any]  # a monitor's value for each of the labels


class Health:
    """Liveness and readiness."""

    def __init__(self) -> None:
        self.report(["Starting"])

    def report(self, obstacles: list[str]) -> None:
        """Called on each turn of the main loop, with whatever stands in the way of readiness."""
        self._obstacles, self._reported_at = obstacles, time.monotonic()

    def _stall(self, limit: float) -> list[str]:
        seconds = time.monotonic() - self._reported_at
        return [f"No progress for {seconds:.0f} s"] if seconds > limit else []

    def against_liveness(self) -> list[str]:
        return self._stall(DEAD_AFTER_SECONDS)

    def against_readiness(self) -> list[str]:
        return self._obstacles + self._stall(UNREADY_AFTER_SECONDS)


class Pager(Protocol):
    def deliveries(self) -> Mapping[str, Mapping[str, int]]: ...


class _Deliveries(Collector):
    def __init__(self, pager: Pager) -> None:
        self._pager = pager

    def collect(self) -> Iterator[Metric]:
        deliveries = self._pager.deliveries()
        for field, (kind, name, text) in _DELIVERIES.items():
            family = kind(PREFIX + name, text, labels=["receiver"])
            for receiver, counts in deliveries.items():
                family.add_metric([receiver], counts[field])
            yield family


class _LeftOut(Collector):
    """Each monitor counts these itself."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.totals: dict[Place, tuple[int, int]] = {}  # never changed under a reader
        self._labels = labels

    def collect(self) -> Iterator[Metric]:
        for number, (name, text) in enumerate(_LEFT_OUT.items()):
            family = CounterMetricFamily(PREFIX + name, text, labels=self._labels)
            for place, totals in self.totals.items():
                family.add_metric(list(map(str, place)), totals[number])
            yield family


class Metrics:
    """`labels` tell several monitors apart. `counters` and `gauges` are a command's own, with their help texts."""

    def __init__(
        self,
        pager: Pager,
        labels: Sequence[str] = (),
        counters: Mapping[str, str] | None = None,
        gauges: Mapping[str, str] | None = None,
    ) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.series, self._labels, self._left_out = PublishedSeries(), labels, _LeftOut(labels)
        registry.register(_Deliveries(pager))
        registry.register(self._left_out)
        self._counters = {
            name: Counter(PREFIX + name, text, labels, registry=registry)
            for name, text in {**_COUNTERS, **(counters or {})}.items()
        }
        self._gauges = {
            name: Gauge(PREFIX + name, text, labels, registry=registry)
            for name, text in {**_GAUGES, **(gauges or {})}.items()
        }
        self.batch_seconds = Histogram(
            f"{PREFIX}batch_seconds",
            "Time from the arrival of a batch until its records are judged and their alerts written.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
            registry=registry,
        )
        self._incidents: dict[Place, list[Event]] = {}
        self._refused_at: dict[Place, float] = {}

    def count(self, amounts: Mapping[str, int], place: Place = ()) -> None:
        """Add to the counters, by name."""
        for name, counter in self._counters.items():
            (counter.labels(*place) if place else counter).inc(amounts.get(name, 0))

    def gauge(self, name: str, place: Place = ()) -> Gauge:
        return self._gauges[name].labels(*place) if place else self._gauges[name]

    def publish(self, monitor: "Monitor", snapshot_time: float, place: Place = (), is_past: bool = False) -> None:
        """With `is_past` the monitor is reading history, whose figures must not pass for those of the present."""
        status = monitor.status()
        if is_past:
            self.series.forget(place)
        else:
            labels = dict(zip(self._labels, map(str, place), strict=True))
            self.series.publish(monitor, status.open_incidents, place, labels)
        refused_before = self._left_out.totals.get(place, (0, 0))[0]
        if monitor.refused > refused_before and len(monitor.keys) >= monitor.settings.max_keys:
            self._refused_at[place] = time.monotonic()
        self._left_out.totals = self._left_out.totals | {place: (monitor.refused, monitor.late_records)}
        self._incidents = self._incidents | {place: status.open_incidents}  # never changed under a reader
        self.gauge("keys", place).set(status.warm_keys + status.warming_keys)
        self.gauge("warm_keys", place).set(status.warm_keys)
        self.gauge("warming_keys", place).set(status.warming_keys)
        self.gauge("open_incidents", place).set(len(status.open_incidents))
        self.gauge("support_vectors", place).set(monitor.support_vectors())
        self.gauge("snapshot_age_seconds", place).set_function(lambda: time.time() - snapshot_time)

    def forget(self, place: Place) -> None:
        """The monitor has gone to another process."""
        self._incidents = {other: lines for other, lines in self._incidents.items() if other != place}
        self._left_out.totals = {other: totals for other, totals in self._left_out.totals.items() if other != place}
        self._refused_at.pop(place, None)
        self.series.forget(place)
        for gauge in self._gauges.values():
            gauge.labels(*place)  # older releases of the library refuse to remove what is not there
            gauge.remove(*place)

    def obstacles(self) -> list[str]:
        """For the readiness probe."""
        is_refusing = any(time.monotonic() - when < REFUSAL_LASTS_SECONDS for when in self._refused_at.values())
        return ["Some keys are not watched, since max_keys leaves no room for them"] * is_refusing

    def incidents(self) -> list["Event"]:
        return [line for lines in self._incidents.values() for line in lines]
