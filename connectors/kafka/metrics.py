"""The daemon's metrics: those that `watch` has too, by topic and partition, and some of its own."""

import time

from kafka.structs import TopicPartition
from prometheus_client import Counter, Gauge

from ..http.metrics import PREFIX, Metrics, Place
from ..sinks.pager import Pager
from .partition import Partition

LONGEST_LAG_SECONDS = 60  # beyond it, a partition's figures are history and stay out of /series

_COUNTERS = {"replayed_records": "Messages replayed silently after a takeover."}
_GAUGES = {
    "lag": "Offsets between the end of the partition and the next one to judge.",
    "keys_never_warm": "1 while nearly every key is seen only a few times and none warms up.",
    "split_keys": "1 while a key of this partition also comes on another.",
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
        self._goals: dict[Place, tuple[int, float]] = {}  # an end that each partition had, and when it is due there

    def count_committed(self, partition: Partition) -> None:
        self.count(partition.counts, partition.source)
        partition.counts.clear()

    def publish_partition(self, partition: Partition, end: int | None) -> None:
        source, monitor = partition.source, partition.monitor
        self.publish(monitor, partition.progress.snapshot_time, source, end is None or self._is_behind(partition, end))
        self.gauge("keys_never_warm", source).set(partition.churn.check(monitor))
        self.gauge("split_keys", source).set(partition.split_keys.is_found)
        if end is not None:
            self.gauge("lag", source).set(max(0, end - partition.progress.position))

    def _is_behind(self, partition: Partition, end: int) -> bool:
        now, (goal, due) = time.monotonic(), self._goals.setdefault(partition.source, (end, 0.0))
        if partition.progress.position < goal:
            return now > due
        self._goals[partition.source] = end, now + LONGEST_LAG_SECONDS
        return False

    def forget(self, place: Place) -> None:
        super().forget(place)
        self._goals.pop(place, None)
