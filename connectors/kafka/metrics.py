"""Prometheus metrics. Labels name a topic and a partition, never a key: keys are unbounded."""

import time

from kafka.structs import TopicPartition
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from .partition import Partition

_COUNTERS = {
    "records": "Messages consumed and committed, usable or not.",
    "alerts": "Records that alerted.",
    "bad_records": "Messages that could not be used.",
    "flawed_records": "Records judged with a value that had to count as missing.",
    "replayed_records": "Messages replayed silently after a takeover.",
    "evictions": "Keys dropped because of max_keys.",
    "snapshots": "Snapshots committed.",
}
_GAUGES = {
    "lag": "Offsets between the end of the partition and the next one to judge.",
    "keys": "Keys with a model.",
    "support_vectors": "Support vectors over all keys and views.",
    "snapshot_age_seconds": "Time since the last snapshot. It grows while a partition is idle.",
}
_PREFIX, _LABELS = "stream_ocsvm_", TopicPartition._fields


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._counters = {
            name: Counter(_PREFIX + name, text, _LABELS, registry=registry) for name, text in _COUNTERS.items()
        }
        self._gauges = {name: Gauge(_PREFIX + name, text, _LABELS, registry=registry) for name, text in _GAUGES.items()}
        self.outages = Counter(f"{_PREFIX}outages", "Times the daemon backed off and reconnected.", registry=registry)
        self.batch_seconds = Histogram(
            f"{_PREFIX}batch_seconds",
            "Time from the end of a poll until its records are judged and their alerts committed.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
            registry=registry,
        )

    def count(self, partition: Partition) -> None:
        for name, counter in self._counters.items():
            counter.labels(*partition.source).inc(partition.counts.pop(name, 0))

    def gauge(self, partition: Partition, end: int | None) -> None:
        source, monitor = partition.source, partition.monitor
        if end is not None:
            self._gauges["lag"].labels(*source).set(max(0, end - partition.position))
        self._gauges["keys"].labels(*source).set(len(monitor.keys))
        self._gauges["support_vectors"].labels(*source).set(monitor.support_vectors())
        self._gauges["snapshot_age_seconds"].labels(*source).set_function(lambda: time.time() - partition.snapshot_time)

    def forget(self, source: TopicPartition) -> None:
        for gauge in self._gauges.values():
            gauge.labels(*source)  # older releases of the library refuse to remove what is not there
            gauge.remove(*source)
