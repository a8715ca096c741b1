"""Questions to the cluster about its topics and our group."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.structs import OffsetAndMetadata, TopicPartition

from . import workarounds
from .failures import stop_if_lasting
from .settings import KafkaSettings

RETRY_SECONDS = 0.2

Answer = TypeVar("Answer")


class TopicFacts(NamedTuple):
    partitions: int
    replicas: int  # the fewest of any partition
    id: str | None  # tells it from an earlier topic of that name; brokers before 2.8 have none


class Admin:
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
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, ["cleanup.policy", "max.message.bytes"])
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
        return self._ask(self._about_group, self.client.list_group_offsets, [source]).get(source)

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
