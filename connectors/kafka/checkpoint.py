"""The commit order, on which every guarantee rests, and the two ways to deliver output and commit its offset."""

import sys
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from kafka import errors
from kafka.structs import MemberState, TopicPartition

from . import workarounds
from .clients import Sender, in_background
from .failures import DaemonError
from .messages import Message, name_of
from .partition import Partition
from .schedule import replays_to_answer_for
from .settings import KafkaSettings
from .topics import Topics


def checkpoint(partitions: Sequence[Partition], delivery: "Delivery", is_last: bool = False) -> None:
    """Make progress durable. Each step begins only when the broker has acknowledged the one before.

    1. The steps that no record tells of. Alerts and dead letters. Then their offsets, naming the old snapshot.
    2. If a snapshot is due: the models that changed, then the manifest. A large one is written in the background,
       and a later checkpoint goes on from here.
    3. The latest offset again, now naming the new snapshot.
    4. Tombstones for all that the new snapshot does not use.
    5. The same offset again, now saying that a new owner need not read what has been swept.

    A crash before 3 leaves the old snapshot named and whole, and a zombie never gets past 3, so never to 4.
    Where no replay would lead, as across a gap in the input, 1 is skipped. Pages follow their commit.
    After any error the caller must drop these partitions and take them over anew.
    """
    _commit([partition for partition in partitions if partition.progress.is_replayable], delivery)
    replays = replays_to_answer_for([partition.unstored.seconds for partition in partitions])
    for partition, replay_seconds in zip(partitions, replays, strict=True):
        if partition.renew_snapshot(is_last, replay_seconds):
            _commit([partition], delivery)
            partition.writer.sweep(partition.steps.parts)
            _commit([partition], delivery)
        if not partition.progress.is_replaying:
            partition.pages.send()


def _commit(partitions: Sequence[Partition], delivery: "Delivery") -> None:
    for partition in partitions:
        partition.steps.write(partition.progress.position)
    moved = [partition for partition in partitions if not partition.matches(partition.next_commit())]
    if moved:
        delivery.commit(moved)
    for partition in moved:
        partition.committed, partition.output = partition.next_commit(), []


class Delivery(Protocol):
    def fence(self, source: TopicPartition) -> None:
        """Shut out earlier owners, before the committed offset is read."""

    def commit(self, partitions: Sequence[Partition]) -> None:
        """Deliver each partition's output and commit its `next_commit`, never the second without the first."""

    def release(self, source: TopicPartition) -> None: ...


def _print(messages: Sequence[Message]) -> None:
    try:
        sys.stdout.buffer.writelines(b"%s\n" % message.value for message in messages)
        sys.stdout.buffer.flush()
    except OSError as error:
        raise DaemonError(
            f"Cannot write alerts to stdout: {error.strerror}. Their offsets are not committed; "
            "restart with a reader attached, or set kafka.alert_topic."
        ) from None


class AtLeastOnce:
    def __init__(self, settings: KafkaSettings, consumer: Any, sender: Sender) -> None:
        self._patience, self._consumer, self._sender = settings.patience, consumer, sender

    def fence(self, source: TopicPartition) -> None:
        """The group has done it: the broker refuses a commit from an earlier generation."""

    def commit(self, partitions: Sequence[Partition]) -> None:
        messages = [message for partition in partitions for message in partition.output]
        _print([message for message in messages if message.topic is None])
        self._sender.send(message for message in messages if message.topic is not None)
        offsets = {partition.source: partition.next_commit() for partition in partitions}
        self._consumer.commit(offsets, timeout_ms=self._patience * 1000)

    def release(self, source: TopicPartition) -> None:
        pass


class ExactlyOnce:
    def __init__(self, settings: KafkaSettings, consumer: Any, topics: Topics) -> None:
        self._settings, self._consumer, self._topics = settings, consumer, topics
        self._senders: dict[TopicPartition, Sender] = {}

    def fence(self, source: TopicPartition) -> None:
        """Take the partition's transactional id, which also settles a transaction that its last holder left open."""
        self._membership()
        self.release(source)
        self._senders[source] = Sender(
            self._settings, self._topics.room, f"{self._settings.group_id}:{name_of(source)}"
        )
        self._wait([in_background(self._senders[source].producer.init_transactions)])

    def _membership(self) -> Any:
        """An expelled consumer has no generation, and the broker checks none that it is not given."""
        group = self._consumer.group_metadata()
        if group.state != MemberState.STABLE:
            raise errors.CommitFailedError("this daemon is no longer in the group")
        return group

    def commit(self, partitions: Sequence[Partition]) -> None:
        group = self._membership()
        self._wait([in_background(partial(self._transact, partition, group)) for partition in partitions])

    def _wait(self, running: list[Future[None]]) -> None:
        try:
            # Wait for them all: a transaction still under way must not outlive the partition that it reads.
            failures = [transaction.exception(3 * self._settings.patience) for transaction in running]
        except TimeoutError:
            raise errors.KafkaTimeoutError("a transaction did not finish") from None
        for failure in filter(None, failures):
            raise failure

    def _transact(self, partition: Partition, group: Any) -> None:
        sender, offsets = self._senders[partition.source], {partition.source: partition.next_commit()}
        try:
            sender.producer.begin_transaction()
            sender.send(partition.output)
            sender.producer.send_offsets_to_transaction(offsets, group)
            sender.producer.commit_transaction()
        except errors.KafkaError as error:
            cause = workarounds.transaction_error(sender.producer, error)
            with suppress(errors.KafkaError):  # if this fails too, the next owner aborts it
                sender.producer.abort_transaction()
            raise cause from None

    def release(self, source: TopicPartition) -> None:
        if sender := self._senders.pop(source, None):
            sender.close()
