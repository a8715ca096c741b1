"""One membership of the consumer group: poll, judge, deliver, commit."""

import gc
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.structs import TopicPartition

from .assignment import Assignment
from .checkpoint import checkpoint
from .delivery import AtLeastOnce, Delivery, ExactlyOnce
from .failures import FENCED, DaemonError
from .job import Job
from .metrics import Metrics
from .partition import Partition, label
from .recovery import Recovery
from .sender import Sender
from .state_topic import StateTopic
from .topics import Topics

log = logging.getLogger(__name__)

POLL_MS = 500  # much shorter polls can keep a join from finishing
UPKEEP_SECONDS = 1.0
LEAVE_MS = 3000


class Member:
    def __init__(self, job: Job, topics: Topics, metrics: Metrics, cleanup: ExitStack) -> None:
        self._kafka, self._metrics = job.kafka, metrics
        # "none" makes the client raise where it would otherwise skip records in silence.
        options = job.kafka.consumer_options() | {"auto_offset_reset": "none"}
        self._consumer = KafkaConsumer(**options, partition_assignment_strategy=[StickyPartitionAssignor])
        cleanup.callback(self._leave)
        sender = Sender(job.kafka, topics)
        cleanup.callback(sender.close)
        self._delivery: Delivery = (
            ExactlyOnce(job.kafka, self._consumer, topics)
            if job.kafka.delivery == "exactly-once"
            else AtLeastOnce(job.kafka, self._consumer, sender)
        )
        self._recovery = Recovery(job, self._consumer, StateTopic(job.kafka, topics, sender))
        self._assignment = Assignment(self._consumer, self._forget)
        cleanup.callback(self._assignment.clear)
        self._upkeep_at, self._has_dropped_models = 0.0, False
        self._consumer.subscribe(list(job.kafka.topics), listener=self._assignment)

    def step(self) -> None:
        if self._has_dropped_models:
            self._has_dropped_models = False
            gc.collect()  # a monitor holds cycles, and the collector counts objects, not their megabytes
        is_loading = self._take_over_one()
        batches = self._poll(0 if is_loading else POLL_MS)
        started, active = time.monotonic(), self._assignment.active
        for source, messages in batches.items():
            active[source].take(messages)
        # Output goes at once. Offsets with none can wait, since judging those records again repeats nothing.
        urgent = [each for each in active.values() if each.outbox or each.refusal or each.snapshot is None]
        self._checkpoint(urgent, self._kafka.snapshot_every)
        if batches:
            self._metrics.batch_seconds.observe(time.monotonic() - started)
        for partition in urgent:
            if partition.refusal:
                raise DaemonError(
                    f"{label(partition.source)} offset {partition.position}: {partition.refusal}. "
                    "Stopped because of --strict; run without it to set such messages aside."
                )
        if time.monotonic() >= self._upkeep_at:
            self._upkeep()

    def finish(self) -> None:
        self._checkpoint(list(self._assignment.active.values()), snapshot_interval=0)

    def obstacles(self) -> list[str]:
        """Why this member is not ready, if it is not."""
        if self._assignment.joining_since is not None:
            return ["Joining the group"]
        found = [f"Loading the state of {label(source)}" for source in self._assignment.waiting]
        for source, partition in self._assignment.active.items():
            if partition.position < partition.silent_until:
                found.append(f"Replaying {label(source)}")
            if partition.bad_messages.complaint:
                found.append(partition.bad_messages.complaint)
        return found

    def _take_over_one(self) -> bool:
        """One at a time, with a poll after each, so that many partitions do not add up to the poll interval."""
        source = next((each for each, due in self._assignment.waiting.items() if due <= time.monotonic()), None)
        if source is None:
            return False
        with self._unless_fenced([source]):
            partition = self._assignment.parked.pop(source, None)
            if partition is None or not partition.matches(self._recovery.committed(source)):
                self._delivery.fence(source)
                partition = self._recovery.take_over(source)
            self._assignment.activate(partition)
            self._checkpoint([partition], self._kafka.snapshot_every)
        return True

    def _poll(self, timeout_ms: int) -> dict[TopicPartition, list[Any]]:
        try:
            return self._consumer.poll(timeout_ms)
        except errors.OffsetOutOfRangeError as error:
            self._bridge_gaps(dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            self._bridge_gaps(error.divergent_offsets)
        return {}

    def _bridge_gaps(self, divergences: dict[TopicPartition, Any]) -> None:
        for source in divergences.keys() & self._assignment.active.keys():
            partition, divergence = self._assignment.active[source], divergences[source]
            self._recovery.bridge_gap(partition, divergence and divergence.offset)
            self._consumer.seek(source, partition.position)

    def _checkpoint(self, partitions: Sequence[Partition], snapshot_interval: float) -> None:
        with self._unless_fenced([partition.source for partition in partitions]):
            checkpoint(partitions, self._delivery, snapshot_interval)
            for partition in partitions:
                self._metrics.count(partition)

    def _upkeep(self) -> None:
        partitions = list(self._assignment.active.values())
        for partition in partitions:
            # Transaction markers take up offsets, so the client may be past the last record that it gave us.
            position = self._consumer.position(partition.source, timeout_ms=POLL_MS)
            partition.position = max(partition.position, position or 0)
            self._metrics.gauge(partition, self._consumer.highwater(partition.source))
        if all(partition.matches(partition.next_commit()) for partition in partitions):
            self._require_contact()
        self._checkpoint(partitions, self._kafka.snapshot_every)
        self._upkeep_at = time.monotonic() + UPKEEP_SECONDS

    def _require_contact(self) -> None:
        """To `poll`, an outage looks like a quiet topic or a slow rebalance."""
        since, patience = self._assignment.joining_since, self._kafka.patience
        if since is None:
            self._recovery.committed(TopicPartition(self._kafka.topics[0], 0))
        elif time.monotonic() - since > patience + self._kafka.consumer_seconds("max_poll_interval_ms"):
            raise errors.KafkaTimeoutError("the group did not finish rebalancing")
        elif time.monotonic() - since > patience:
            # Not asked of the coordinator, whose connection is taken up by the join.
            self._consumer.end_offsets([TopicPartition(self._kafka.topics[0], 0)], patience * 1000)

    @contextmanager
    def _unless_fenced(self, sources: Sequence[TopicPartition]) -> Iterator[None]:
        try:
            yield
        except FENCED as error:
            log.warning(
                "Fenced off from %s (%s). Whoever owns it now goes on from the last commit.",
                ", ".join(map(label, sources)), type(error).__name__,
            )  # fmt: skip
            # A zombie must hear that it is one before it tries again, or it would fence the true owner.
            delay = 2 * self._kafka.consumer_seconds("heartbeat_interval_ms")
            for source in sources:
                self._assignment.start_over(source, delay)

    def _forget(self, source: TopicPartition) -> None:
        self._has_dropped_models = True
        self._delivery.release(source)
        self._metrics.forget(source)

    def _leave(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=LEAVE_MS)
