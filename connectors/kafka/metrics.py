"""The daemon's metrics: those that `watch` has too, by topic and partition, and some of its own."""

from kafka.structs import TopicPartition
from prometheus_client import Counter, Gauge

from ..http.metrics import PREFIX, Metrics
from ..sinks.pager import Pager
from .partition import Partition

_COUNTERS = {"replayed_records": "Messages replayed silently after a takeover."}
_GAUGES = {
    "lag": "Offsets between the end of the partition and the next one to judge.",
    "keys_never_warm": "1 while nearly every key is seen only a few times and none warms up.",
}


class DaemonMetrics(Metrics):
    def __init__(self, pager: Pager) -> None:
        super().__init__(pager, TopicPartition._fields, _COUNTERS, _GAUGES)
        self.outages = Counter(
            f"{PREFIX}outages", "Times the daemon backed off and reconnected.", registry=self.registry
        )
        self.registry_unavailable = Gauge(
            f"{PREFIX}registry_unavailable", "1 while messages wait for the Schema Registry.", registry=self.registry
        )

    def count_committed(self, partition: Partition) -> None:
        self.count(partition.counts, partition.source)
        partition.counts.clear()

    def publish_partition(self, partition: Partition, end: int | None) -> None:
        source, monitor = partition.source, partition.monitor
        self.publish(monitor, partition.progress.snapshot_time, source)
        self.gauge("keys_never_warm", source).set(partition.churn.check(monitor))
        if end is not None:
            self.gauge("lag", source).set(max(0, end - partition.progress.position))
