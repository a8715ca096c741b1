"""Which partitions are ours. The client calls the listener's methods while `poll` waits, and they must not block."""

import logging
import time
from collections.abc import Callable, Collection
from typing import Any

from kafka import ConsumerRebalanceListener
from kafka.structs import TopicPartition

from .partition import Partition, label

log = logging.getLogger(__name__)


def listed(sources: Collection[TopicPartition]) -> str:
    return ", ".join(map(label, sorted(sources))) or "no partitions"


class Ownership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, on_forgotten: Callable[[TopicPartition], None]) -> None:
        self.joining_since: float | None = time.monotonic()
        self.is_newly_assigned = False
        self.active: dict[TopicPartition, Partition] = {}
        self.waiting: dict[TopicPartition, float] = {}  # assigned and paused, with the time to take each over
        self.parked: dict[TopicPartition, Partition] = {}  # revoked, and kept in case they come straight back
        self._consumer, self._on_forgotten = consumer, on_forgotten

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        log.info("Assigned %s.", listed(assigned))
        self.joining_since, self.is_newly_assigned = None, True
        for source in self.parked.keys() - set(assigned):
            self._forget(source)
        for source in assigned:
            self._hold(source, 0)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """There is nothing to flush: the next owner judges again whatever is not committed."""
        self.joining_since = time.monotonic()
        self.parked |= self.active
        self.active = {}
        for source in self.waiting.keys() - self.parked.keys():
            self._forget(source)
        self.waiting = {}

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        log.warning(
            "Lost %s: the group has gone on without this daemon. Rejoining. If a stall was the cause, "
            "raise kafka.consumer.max_poll_interval_ms or session_timeout_ms.",
            listed(lost),
        )
        self.joining_since = time.monotonic()
        self.clear()

    def activate(self, partition: Partition) -> None:
        del self.waiting[partition.source]
        self.parked.pop(partition.source, None)
        self.active[partition.source] = partition
        self._consumer.seek(partition.source, partition.progress.position)
        self._consumer.resume(partition.source)

    def pause(self, partition: Partition) -> None:
        """Give back what was fetched beyond its position, and fetch no more."""
        self._consumer.seek(partition.source, partition.progress.position)
        self._consumer.pause(partition.source)

    def drop(self, source: TopicPartition) -> None:
        """Let go of its models until the next rebalance."""
        self._consumer.pause(source)
        self._forget(source)

    def start_over(self, source: TopicPartition, delay: float) -> None:
        """Drop a partition's models, which may be ahead of its commit, and load them again if it stays ours."""
        self._forget(source)
        self._hold(source, delay)

    def clear(self) -> None:
        for source in {*self.active, *self.parked, *self.waiting}:
            self._forget(source)

    def _hold(self, source: TopicPartition, delay: float) -> None:
        self._consumer.pause(source)
        self._consumer.seek(source, 0)  # a partition with no position makes poll raise, even when paused
        self.waiting[source] = time.monotonic() + delay

    def _forget(self, source: TopicPartition) -> None:
        for partitions in (self.active, self.parked):
            if partition := partitions.pop(source, None):
                partition.pages.close()
        self.waiting.pop(source, None)
        self._on_forgotten(source)
