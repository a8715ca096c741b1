"""One membership of the consumer group: take over, poll, judge, deliver, commit."""

import gc
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from kafka import KafkaConsumer, errors
from kafka.structs import TopicPartition

from ..sinks.pager import Pager
from . import workarounds
from .checkpoint import AtLeastOnce, Delivery, ExactlyOnce, checkpoint
from .clients import Admin, Sender
from .commands import Commands
from .configuration import Configuration
from .failures import FENCED, DaemonError
from .layout import Pointer
from .messages import listed, name_of
from .metrics import DaemonMetrics
from .ownership import JOINING_POLL_MS, POLL_MS, Ownership, Poller
from .partition import Partition
from .recovery import Recovery
from .topics import Topics, TopicWatch

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 1.0
LEAVE_MS = 3000
# A poll this large means a backlog. Output then waits a little, since a commit for each batch would slow catching up.
BACKLOG_MESSAGES, GATHER_SECONDS = 5000, 0.5


class Member:
    def __init__(
        self,
        configuration: Configuration,
        admin: Admin,
        topics: Topics,
        pager: Pager,
        metrics: DaemonMetrics,
        cleanup: ExitStack,
    ) -> None:
        kafka = self._kafka = configuration.kafka
        self._admin, self._pager, self._metrics = admin, pager, metrics
        self._drain_seconds = min(configuration.settings.drain_timeout, kafka.shutdown_timeout / 3)
        # "none" makes the client raise where it would otherwise skip records in silence.
        options = kafka.consumer_options() | {"auto_offset_reset": "none"}
        self._consumer = KafkaConsumer(**options, partition_assignment_strategy=[workarounds.RebalancingAssignor])
        cleanup.callback(self._leave)
        sender = Sender(kafka, topics.room)
        cleanup.callback(sender.close)
        self._delivery: Delivery = (
            ExactlyOnce(kafka, self._consumer, topics)
            if kafka.delivery == "exactly-once"
            else AtLeastOnce(kafka, self._consumer, sender)
        )
        self._commands = Commands(kafka, topics)
        cleanup.callback(self._commands.close)
        self._recovery = Recovery(configuration, topics, self._consumer, sender, pager)
        cleanup.callback(self._recovery.close)
        self._ownership = Ownership(self._consumer, self._forget)
        cleanup.callback(self._ownership.clear)
        self._watch = TopicWatch(kafka, admin, topics)
        self._poller = Poller(self._consumer, self._ownership, self._recovery.offsets, self._watch)
        self._upkeep_at = self._delivered_at = 0.0
        self._has_dropped_models = False
        self._consumer.subscribe(list(kafka.topics), listener=self._ownership)
        workarounds.await_metadata(self._consumer, kafka.topics, kafka.patience)

    def step(self) -> None:
        batches = self._poller.poll(self._prepare_poll())
        started = time.monotonic()
        self._poller.hand_out(batches)
        is_behind = sum(map(len, batches.values())) >= BACKLOG_MESSAGES
        may_gather = is_behind and started < self._delivered_at + GATHER_SECONDS
        urgent = [each for each in self._ownership.active.values() if each.is_commit_urgent(may_gather)]
        self._checkpoint(urgent)
        if urgent:
            self._delivered_at = time.monotonic()
        if batches:
            self._metrics.batch_seconds.observe(time.monotonic() - started)
        for partition in urgent:
            if refusal := partition.refusal:
                raise DaemonError(
                    f"{name_of(partition.source)} offset {refusal.place}: {refusal.cause}. "
                    "Stopped because of --strict; run without it to set such messages aside."
                )
        if time.monotonic() >= self._upkeep_at:
            self._upkeep()

    def step_without_judging(self) -> None:
        """Only load, replay and obey, and let go of each partition that has nothing more to do."""
        active = self._ownership.active
        batches = self._poller.poll(self._prepare_poll())
        self._poller.hand_out({each: batches[each] for each in batches if active[each].progress.is_replaying})
        for partition in list(active.values()):
            if partition.progress.is_replaying:
                self._poller.follow_client(partition)
            elif self._commands.is_due(partition) or partition.pages.pending:
                self._ownership.pause(partition)
            else:
                self._ownership.drop(partition.source)

    def finish(self) -> None:
        self._checkpoint(list(self._ownership.active.values()), is_last=True)
        if undelivered := self._pager.drain(self._drain_seconds):
            log.warning("%d pages have not arrived. The next owner sends them.", undelivered)
        self._commit_progress()

    def obstacles(self) -> list[str]:
        """Why this member is not ready, if it is not."""
        if self._ownership.joining_since is not None:
            return ["Joining the group"]
        found = [f"Loading the state of {name_of(source)}" for source in self._ownership.waiting]
        found += [f"No daemon has been assigned {name_of(source)}" for source in self._watch.unassigned]
        if self._poller.awaiting_registry:
            found.append("Waiting for the Schema Registry")
        for source, partition in self._ownership.active.items():
            if partition.progress.is_replaying:
                found.append(f"Replaying {name_of(source)}")
            if partition.unreadable.complaint:
                found.append(partition.unreadable.complaint)
        return found

    def _prepare_poll(self) -> int:
        """Return how many milliseconds the poll may wait."""
        if self._has_dropped_models:
            self._has_dropped_models = False
            gc.collect()  # a monitor holds cycles, and the collector counts objects, not their megabytes
        if self._ownership.is_newly_assigned:
            self._ownership.is_newly_assigned = False
            self._recovery.state_topic.close()
            self._watch.require_same_topics()
            self._watch.require_all_assigned(self._consumer)
            self._commands.catch_up()
        is_loading = self._take_over_one()
        self._commands.obey(self._ownership.active.values(), self._checkpoint)
        if self._ownership.joining_since is not None:
            return JOINING_POLL_MS
        return 0 if is_loading else POLL_MS

    def _take_over_one(self) -> bool:
        """One at a time, with a poll after each, so that many partitions do not add up to the poll interval."""
        source = next((each for each, due in self._ownership.waiting.items() if due <= time.monotonic()), None)
        if source is None:
            self._recovery.state_topic.close()
            return False
        try:
            parked = self._ownership.parked.get(source)
            if parked and not parked.matches(self._admin.last_commit(source)):
                self._ownership.start_over(source, 0)
            partition = self._ownership.parked.get(source)
            if partition is None:
                self._delivery.fence(source)
                partition = self._recovery.take_over(source)
        except FENCED as error:
            self._give_up([source], error)
        else:
            self._ownership.activate(partition)
            self._checkpoint([partition])
        return True

    def _checkpoint(self, partitions: Sequence[Partition], is_last: bool = False) -> bool:
        """Return whether they are still ours."""
        try:
            checkpoint(partitions, self._delivery, is_last)
        except FENCED as error:
            self._give_up([partition.source for partition in partitions], error)
            return False
        for partition in partitions:
            self._metrics.count_committed(partition)
        return True

    def _give_up(self, sources: Sequence[TopicPartition], error: Exception) -> None:
        if isinstance(error, errors.InvalidProducerIdMappingError):
            log.info("The broker has forgotten an idle transactional id. Loading %s again.", listed(sources))
        else:
            log.warning(
                "Fenced off from %s (%s). Whoever owns it now goes on from the last commit.",
                listed(sources), type(error).__name__,
            )  # fmt: skip
        # A zombie must hear that it is one before it tries again, or it would fence the true owner.
        delay = 2 * self._kafka.consumer_seconds("heartbeat_interval_ms")
        for source in sources:
            self._ownership.start_over(source, delay)

    def _upkeep(self) -> None:
        self._require_contact()
        for partition in self._ownership.active.values():
            partition.move_clock()
            self._metrics.publish_partition(partition, self._poller.follow_client(partition))
        self._metrics.registry_unavailable.set(bool(self._poller.awaiting_registry))
        self._commit_progress()
        quiet = [each for each in self._ownership.active.values() if each.may_be_idle]
        if idle := self._poller.caught_up(quiet):
            for partition in idle:
                partition.pass_idle_time()
            self._checkpoint(idle)
        self._upkeep_at = time.monotonic() + UPKEEP_SECONDS

    def _commit_progress(self) -> None:
        partitions = list(self._ownership.active.values())
        for partition in partitions if self._pager.receivers else ():
            partition.note_delivered_pages()
        self._checkpoint(partitions)

    def _require_contact(self) -> None:
        since, patience = self._ownership.joining_since, self._kafka.patience
        if since is None:
            if self._watch.is_due:
                self._watch.require_same_topics()
                self._watch.require_all_assigned(self._consumer)
                self._look_for_split_keys()
            self._commands.catch_up()
        elif time.monotonic() - since > patience + self._kafka.consumer_seconds("max_poll_interval_ms"):
            raise errors.KafkaTimeoutError("the group did not finish rebalancing")
        elif time.monotonic() - since > patience:  # no sooner, since a join that ends between polls starts again
            self._watch.require_same_topics()

    def _look_for_split_keys(self) -> None:
        everyones = self._watch.partitions
        keyed = [each for each in self._ownership.active.values() if each.split_keys.has_keys]
        if keyed and len(everyones) > len(self._kafka.topics):
            pointers = {
                source: Pointer.in_commit(commit) for source, commit in self._admin.last_commits(everyones).items()
            }
            for partition in keyed:
                partition.split_keys.check({source: each.key_hashes for source, each in pointers.items() if each})

    def _forget(self, source: TopicPartition) -> None:
        self._has_dropped_models = True
        self._delivery.release(source)
        self._metrics.forget(source)

    def _leave(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=LEAVE_MS)
