"""The daemon's connections besides the group's consumer. Each call returns its result, or raises in bounded time."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.structs import OffsetAndMetadata, TopicPartition

from . import workarounds
from .failures import stop_if_lasting
from .messages import Message, Received
from .settings import PRODUCER, KafkaSettings

RETRY_SECONDS = 0.2

Answer = TypeVar("Answer")

MOST_UNACKNOWLEDGED_BYTES = 8 << 20  # the client's own buffer has no bound


class TopicFacts(NamedTuple):
    partitions: int
    replicas: int  # the fewest of any partition
    id: str | None  # tells it from an earlier topic of that name; brokers before 2.8 have none


class Admin:
    """Asks the cluster about its topics and our group."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        with workarounds.overhearing_errors() as overheard:
            try:
                self.client = KafkaAdminClient(**settings.admin_options())
            except errors.KafkaError as error:
                # The deadline may have cut the last attempt short, so the first tells most.
                causes = [*overheard, error]
                for cause in causes:
                    stop_if_lasting(cause)
                raise errors.KafkaConnectionError(causes[0]) from None

    def close(self) -> None:
        self.client.close()

    def _ask(self, question: Callable[..., Answer], *arguments: Any) -> Answer:
        """The client asks one broker once, but the loss of one broker is no outage."""
        deadline = time.monotonic() + self._settings.patience
        while True:
            try:
                return question(*arguments)
            except (errors.RetriableError, errors.UnknownBrokerIdError):
                if time.monotonic() >= deadline:
                    raise
            time.sleep(RETRY_SECONDS)

    def topics(self, names: Sequence[str]) -> dict[str, TopicFacts]:
        """Those of the topics that exist."""
        found = {}
        for topic in self._ask(self.client.describe_topics, list(names)):
            error = errors.for_code(topic["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error(topic["name"])
            if partitions := topic["partitions"]:
                replicas = min(len(partition["replica_nodes"]) for partition in partitions)
                identity = topic.get("topic_id")
                found[topic["name"]] = TopicFacts(len(partitions), replicas, identity and str(identity))
        return found

    def wait_for_topic(self, name: str) -> dict[str, TopicFacts]:
        """A new topic takes a moment to reach each broker."""

        def find() -> dict[str, TopicFacts]:
            if found := self.topics([name]):
                return found
            raise errors.UnknownTopicOrPartitionError(name)

        return self._ask(find)

    def broker_count(self) -> int:
        return workarounds.broker_count(self.client)

    def config(self, topic: str) -> dict[str, str]:
        """Empty if the broker will not say."""
        names = ["cleanup.policy", "max.message.bytes", "retention.ms", "retention.bytes"]
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, names)
        refusals = [errors.UnsupportedVersionError, errors.AuthorizationError]
        if "api_version" in self._settings.consumer:
            # A pinned version is not negotiated, and a broker hangs up on a request that it does not know.
            refusals.append(errors.KafkaConnectionError)
        with suppress(*refusals):
            entries = self.client.describe_configs([resource], config_filter="all")["topic"][topic]
            return {name: entry["value"] for name, entry in entries.items()}
        return {}

    def last_commit(self, source: TopicPartition) -> OffsetAndMetadata | None:
        """Unlike a consumer, this does not wait for a transaction that a killed owner has left open."""
        return self.last_commits([source]).get(source)

    def last_commits(self, sources: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        return self._ask(self._about_group, self.client.list_group_offsets, sources)

    def _about_group(self, question: Callable[[Any], Any], details: Any = None) -> Any:
        workarounds.forget_coordinators(self.client)
        return question({self._settings.group_id: details})[self._settings.group_id]

    def _group(self) -> dict[str, Any]:
        def describe() -> dict[str, Any]:
            group = self._about_group(self.client.describe_groups)
            if "Coordinator" in (group["error"] or ""):  # it is moving, or loading
                raise errors.CoordinatorNotAvailableError(group["error"])
            return group

        return self._ask(describe)

    def has_members(self) -> bool:
        return bool(self._group()["members"])

    def assigned(self) -> set[TopicPartition] | None:
        """The partitions that the group has shared out, or None while it is rebalancing or if it will not say."""
        try:
            group = self._group()
        except errors.UnsupportedVersionError:
            return None
        if group["group_state"] != "Stable":
            return None
        shares = filter(None, (member["member_assignment"] for member in group["members"]))
        topics = (topic for share in shares for topic in share["assigned_partitions"])
        return {TopicPartition(topic["topic"], number) for topic in topics for number in topic["partitions"]}


class TopicReader:
    """Reads one of the daemon's own topics, outside the group. Its methods take and give partitions by number."""

    def __init__(self, settings: KafkaSettings, topic: str, patience: float, **options: int) -> None:
        self._topic, self._patience = topic, patience
        self._consumer = KafkaConsumer(**settings.reader_options() | {"fetch_max_wait_ms": 10} | options)

    def ends(self, numbers: Iterable[int]) -> dict[int, int]:
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        ends = self._consumer.end_offsets(partitions, self._patience * 1000)
        return {partition.partition: end for partition, end in ends.items()}

    def between(self, starts: dict[int, int], ends: dict[int, int]) -> Iterator[Received]:
        """From each start, or from the earliest offset if that is gone, up to each end at least."""
        unread = {TopicPartition(self._topic, number): end for number, end in ends.items() if end > starts[number]}
        if not unread:
            return
        self._consumer.assign(list(unread))
        for partition in unread:
            self._consumer.seek(partition, starts[partition.partition])
        reached, deadline = None, 0.0
        while True:
            positions = {each: self._consumer.position(each, self._patience * 1000) or 0 for each in unread}
            if all(positions[each] >= end for each, end in unread.items()):
                return
            if positions != reached:
                reached, deadline = positions, time.monotonic() + self._patience
            elif time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"no progress in reading the topic {self._topic!r}")
            for messages in self._consumer.poll(200).values():
                yield from messages

    def close(self) -> None:
        self._consumer.close()


class Sender:
    """A producer whose sends count only once the broker has acknowledged them."""

    def __init__(self, settings: KafkaSettings, room: int, transactional_id: str | None = None) -> None:
        options = settings.producer_options()
        self.room, self._patience = room, settings.patience
        options.setdefault("max_block_ms", int(self._patience * 1000))
        # The client refuses a delivery timeout below the request timeout, which it may have from the consumer.
        needed = 2 * PRODUCER.value("request_timeout_ms", options)
        options.setdefault("delivery_timeout_ms", max(PRODUCER.value("delivery_timeout_ms", options), needed))
        # The broker's limit applies to a whole batch.
        options["batch_size"] = min(PRODUCER.value("batch_size", options), room)
        self.producer = KafkaProducer(**options, transactional_id=transactional_id)

    def send(self, messages: Iterable[Message]) -> list[int]:
        """Return their offsets when all are acknowledged, or raise."""
        offsets: list[int] = []
        futures, size = [], 0
        for message in messages:
            headers = list(message.headers)
            futures.append(self.producer.send(message.topic, message.value, message.key, headers, message.partition))
            size += message.size
            if size > MOST_UNACKNOWLEDGED_BYTES:
                offsets += self._await(futures)
                futures, size = [], 0
        return offsets + self._await(futures) if futures else offsets

    def _await(self, futures: list[Any]) -> list[int]:
        self.producer.flush(self._patience)
        return [future.get(self._patience).offset for future in futures]  # flush() does not raise for a failed send

    def close(self) -> None:
        """In the background, because the client cannot close until what it still holds is sent or has expired."""
        in_background(self.producer.close)


def in_background(work: Callable[[], object]) -> Future[None]:
    """Some calls of the client have no time-out, and an executor's stuck thread would keep us from exiting."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="kafka call", daemon=True).start()
    return outcome
