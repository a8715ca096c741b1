"""Polls the input, and hands each partition its messages."""

import logging
import time
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from ..registry import RegistryUnavailable
from .backoff import Backoff
from .offsets import Offsets
from .ownership import Ownership
from .partition import Partition
from .received import Received
from .topic_watch import TopicWatch

log = logging.getLogger(__name__)

POLL_MS = 500
JOINING_POLL_MS = 100  # a poll does not end when the join does, but much shorter ones can keep it from finishing


class Consumption:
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
            progress, divergence = self._ownership.active[source].progress, divergences[source]
            self._offsets.bridge_gap(source, progress, divergence and divergence.offset)
            self._consumer.seek(source, progress.position)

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
