"""The commit order, on which every guarantee rests, and the two ways to deliver output and commit its offset."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from kafka import errors
from kafka.structs import MemberState, TopicPartition

from . import workarounds
from .clients import Sender
from .failures import DaemonError
from .messages import Message, name_of
from .partition import Partition
from .settings import KafkaSettings
from .topics import Topics


def checkpoint(partitions: Sequence[Partition], delivery: "Delivery", snapshot_interval: float) -> None:
    """Make progress durable. Each step begins only when the broker has acknowledged the one before.

    1. Alerts and dead letters, then their offsets, which still name the old snapshot.
    2. If a snapshot is due: the models that changed, then the manifest.
    3. The same offset again, now naming the new snapshot.
    4. Tombstones for all that the new snapshot does not use.
    5. The same offset again, now saying that a new owner need not read what has been swept.

    A crash before 3 leaves the old snapshot named and whole, and a zombie never gets past 3, so never to 4.
    What no replay would do again, such as a command, skips 1: its lines go with 3. Pages follow their commit.
    After any error the caller must drop these partitions and take them over anew.
    """
    _commit([partition for partition in partitions if partition.progress.is_replayable], delivery)
    for partition in partitions:
        if partition.is_snapshot_due(snapshot_interval):
            partition.write_snapshot()
            _commit([partition], delivery)
            partition.writer.sweep()
            _commit([partition], delivery)
        if not partition.progress.is_replaying:
            partition.pages.send()


def _commit(partitions: Sequence[Partition], delivery: "Delivery") -> None:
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
        self._wait([_in_background(self._senders[source].producer.init_transactions)])

    def _membership(self) -> Any:
        """An expelled consumer has no generation, and the broker checks none that it is not given."""
        group = self._consumer.group_metadata()
        if group.state != MemberState.STABLE:
            raise errors.CommitFailedError("this daemon is no longer in the group")
        return group

    def commit(self, partitions: Sequence[Partition]) -> None:
        group = self._membership()
        self._wait([_in_background(partial(self._transact, partition, group)) for partition in partitions])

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


def _in_background(work: Callable[[], None]) -> Future[None]:
    """The client's transaction calls have no timeout, and an executor's stuck thread would keep us from exiting."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="transaction", daemon=True).start()
    return outcome
