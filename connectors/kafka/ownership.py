"""Which partitions are ours, and the polling of their messages."""

import logging
import time
from collections.abc import Callable, Collection
from typing import Any

from kafka import ConsumerRebalanceListener, errors
from kafka.structs import TopicPartition

from ..http.backoff import Backoff
from ..registry import RegistryUnavailable
from .messages import Received, listed
from .partition import Partition
from .recovery import Offsets
from .topics import TopicWatch

log = logging.getLogger(__name__)

POLL_MS = 500
JOINING_POLL_MS = 100  # a poll does not end when the join does, but much shorter ones can keep it from finishing


class Ownership(ConsumerRebalanceListener):  # type: ignore[misc]
    """The client calls the `on_` methods while `poll` waits, and they must not block."""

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
                partition.close()
        self.waiting.pop(source, None)
        self._on_forgotten(source)


class Poller:
    """Polls the input, and hands each partition its messages."""

    def __init__(self, consumer: Any, ownership: Ownership, offsets: Offsets, watch: TopicWatch) -> None:
        self._consumer, self._ownership, self._offsets, self._watch = consumer, ownership, offsets, watch
        self.awaiting_registry: set[TopicPartition] = set()
        self._backoff, self._retry_at = Backoff(), 0.0

    def poll(self, timeout_ms: int) -> dict[TopicPartition, list[Received]]:
        self.awaiting_registry &= self._ownership.active.keys()
        if self.awaiting_registry and time.monotonic() >= self._retry_at:
            self._consumer.resume(*self.awaiting_registry)
        try:
            return self._consumer.poll(timeout_ms)
        except errors.OffsetOutOfRangeError as error:
            self._bridge_gaps(dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            self._bridge_gaps(error.divergent_offsets)
        return {}

    def _bridge_gaps(self, divergences: dict[TopicPartition, Any]) -> None:
        self._watch.require_same_topics()
        for source in divergences.keys() & self._ownership.active.keys():
            partition, divergence = self._ownership.active[source], divergences[source]
            self._offsets.bridge_gap(partition, divergence and divergence.offset)
            self._consumer.seek(source, partition.progress.position)

    def hand_out(self, batches: dict[TopicPartition, list[Received]]) -> None:
        """Messages whose schema cannot be had wait. Setting them aside would lose them, and make a replay differ."""
        has_failed = False  # each attempt may take seconds, and we must be back in time to poll
        for source, messages in batches.items():
            partition = self._ownership.active[source]
            has_failed = has_failed or not self._is_taken(partition, messages)
            if has_failed:
                self._ownership.pause(partition)
                self.awaiting_registry.add(source)
            elif partition.progress.position <= messages[-1].offset:
                self._consumer.seek(source, partition.progress.position)

    def _is_taken(self, partition: Partition, messages: list[Received]) -> bool:
        try:
            partition.take(messages)
        except RegistryUnavailable as error:
            seconds = self._backoff.next_wait()
            self._retry_at = time.monotonic() + seconds
            log.warning("%s Trying again in %.1f s; the messages wait.", error, seconds)
            return False
        if partition.source in self.awaiting_registry:
            self.awaiting_registry.remove(partition.source)
            if not self.awaiting_registry:
                self._backoff.reset()
        return True

    def follow_client(self, partition: Partition) -> int | None:
        """Return the end of the partition, as the last fetch saw it."""
        # Transaction markers take up offsets, so the client may be past the last record that it gave us.
        partition.move_on_to(self._consumer.position(partition.source, timeout_ms=POLL_MS) or 0)
        return self._consumer.highwater(partition.source)

    def caught_up(self, partitions: list[Partition]) -> list[Partition]:
        """Those with no unread message. The brokers are asked, since an outage must not pass for silence."""
        ends = self._offsets.ends([partition.source for partition in partitions])
        return [partition for partition in partitions if partition.progress.position >= ends[partition.source]]
