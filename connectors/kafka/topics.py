"""Whether the topics are there and fit for their use, before joining and from then on. Creates the daemon's own."""

import logging
import shlex
import time
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from stream_ocsvm.config import suggestion

from ..http.backoff import Backoff
from ..text.wording import counted
from . import workarounds
from .clients import Admin, TopicFacts
from .failures import DaemonError, TopicsChanged
from .messages import listed
from .schedule import Retention
from .settings import PRODUCER, KafkaSettings

log = logging.getLogger(__name__)

SMALLEST_LIMIT = 16_384  # room for a trimmed alert with the longest key
USUAL_REPLICAS = 3

COMPACTED = {"cleanup.policy": "compact"}
# Only closed segments are compacted. No key is written twice, so a reader that misses a tombstone comes to no harm.
PROMPTLY_COMPACTED = COMPACTED | {"segment.bytes": "134217728", "segment.ms": "600000", "delete.retention.ms": "60000"}

CHECK_EVERY_SECONDS = 3.0


@dataclass(frozen=True)
class Topics:
    facts: dict[str, TopicFacts]  # of each topic that the daemon uses
    message_limit: int  # the lowest among the producer and the topics it writes
    retention: dict[str, Retention]  # of each input topic

    @property
    def room(self) -> int:
        """Bytes for a message's key, value and headers. Framing, and compressing what is dense already, add some."""
        return self.message_limit - self.message_limit // 50 - 512


def partitions_of(names: tuple[str, ...], facts: dict[str, TopicFacts]) -> set[TopicPartition]:
    return {TopicPartition(name, number) for name in names for number in range(facts[name].partitions)}


def survey(settings: KafkaSettings, admin: Admin, *, may_create: bool = False, is_trial: bool = False) -> Topics:
    """A trial only asks whether creating would be allowed."""
    outputs = {name: topic for name in ("alert_topic", "dead_letter_topic") if (topic := getattr(settings, name))}
    facts = admin.topics([*settings.topics, *outputs.values(), settings.state_topic])
    for setting, topic in [*(("topics", topic) for topic in settings.topics), *outputs.items()]:
        if topic not in facts:
            hint = suggestion(topic, admin.client.list_topics())
            raise DaemonError(
                f"There is no topic {topic!r}, named in kafka.{setting}.{hint} Correct the name, or create it."
            )
    if settings.state_topic not in facts:
        if not may_create:
            raise DaemonError(
                f"There is no state topic {settings.state_topic!r}. Check kafka.state_topic. If it was deleted, "
                'restore it, or learn afresh by running once with kafka.unusable_state = "discard".'
            )
        facts |= _create_state_topic(settings, admin, len(partitions_of(settings.topics, facts)), is_trial)

    configs = {topic: admin.config(topic) for topic in (*outputs.values(), settings.state_topic) if topic in facts}
    limit = _message_limit(settings, configs)
    if settings.state_topic in facts:
        _require_compaction(settings, configs[settings.state_topic].get("cleanup.policy"))
        _warn_of_few_replicas(settings, admin, facts[settings.state_topic].replicas)
    retention = {topic: Retention.of(admin.config(topic)) for topic in settings.topics}
    return Topics(facts | _control_topic(settings, admin, is_trial), limit, retention)


def _message_limit(settings: KafkaSettings, configs: dict[str, dict[str, str]]) -> int:
    limits = {"kafka.producer.max_request_size": PRODUCER.value("max_request_size", settings.producer)}
    for topic, config in configs.items():
        if "max.message.bytes" in config:
            limits[f"max.message.bytes of the topic {topic!r}"] = int(config["max.message.bytes"])
    lowest = min(limits, key=limits.__getitem__)
    if limits[lowest] < SMALLEST_LIMIT:
        raise DaemonError(f"{lowest} is {limits[lowest]}, too small for an alert. Raise it to {SMALLEST_LIMIT}.")
    return limits[lowest]


def _command(settings: KafkaSettings, tool: str, *arguments: object) -> str:
    login = ["--command-config", "client.properties"] if settings.security_protocol not in (None, "PLAINTEXT") else []
    return shlex.join([tool, "--bootstrap-server", settings.bootstrap_servers[0], *login, *map(str, arguments)])


def _replicas(settings: KafkaSettings, admin: Admin) -> int:
    return settings.state_replicas or min(USUAL_REPLICAS, admin.broker_count())


def _create(
    settings: KafkaSettings, admin: Admin, topic: str, partitions: int, configs: dict[str, str], is_trial: bool
) -> dict[str, TopicFacts]:
    wanted = {"num_partitions": partitions, "replication_factor": _replicas(settings, admin), "configs": configs}
    try:
        admin.client.create_topics({topic: wanted}, validate_only=is_trial)
        role = "state" if topic == settings.state_topic else "control"
        log.info("%s the %s topic %r.", "The daemon will create" if is_trial else "Created", role, topic)
    except errors.TopicAlreadyExistsError:
        pass  # another daemon was quicker
    if is_trial:
        return {}
    return admin.wait_for_topic(topic)


def _create_state_topic(
    settings: KafkaSettings, admin: Admin, partitions: int, is_trial: bool
) -> dict[str, TopicFacts]:
    topic = settings.state_topic
    try:
        try:
            return _create(settings, admin, topic, partitions, PROMPTLY_COMPACTED, is_trial)
        except (errors.InvalidConfigurationError, errors.PolicyViolationError):  # a hosted cluster may fix segments
            return _create(settings, admin, topic, partitions, COMPACTED, is_trial)
    except errors.RetriableError:
        raise
    except errors.InvalidReplicationFactorError:
        raise DaemonError(
            f"Cannot give the state topic {topic!r} {counted(_replicas(settings, admin), 'replica')} on "
            f"{counted(admin.broker_count(), 'broker')}. Change kafka.state_replicas."
        ) from None
    except errors.KafkaError as error:
        configs = [word for name, value in PROMPTLY_COMPACTED.items() for word in ("--config", f"{name}={value}")]
        shape = "--partitions", partitions, "--replication-factor", _replicas(settings, admin)
        command = _command(settings, "kafka-topics.sh", "--create", "--topic", topic, *shape, *configs)
        raise DaemonError(
            f"Cannot create the state topic {topic!r} ({type(error).__name__}). Have it created with: {command}"
        ) from None


def _control_topic(settings: KafkaSettings, admin: Admin, is_trial: bool) -> dict[str, TopicFacts]:
    """Empty if we may not have one. The daemon then works as well, but takes no commands."""
    topic = settings.control_topic
    try:
        return admin.topics([topic]) or _create(settings, admin, topic, 1, {"cleanup.policy": "delete"}, is_trial)
    except errors.RetriableError:
        raise
    except errors.KafkaError as error:
        warn_of_no_control(settings, error)
        return {}


def warn_of_no_control(settings: KafkaSettings, error: Exception) -> None:
    log.warning(
        "`stream-ocsvm control` is off, since the topic %r cannot be used (%s). To turn it on, create that topic "
        "with one partition, allow Read and Write on it, and restart.",
        settings.control_topic, type(error).__name__,
    )  # fmt: skip


def _require_compaction(settings: KafkaSettings, policy: str | None) -> None:
    topic = settings.state_topic
    if policy is None:
        log.warning("Cannot read the settings of the state topic %r. Make sure of cleanup.policy=compact.", topic)
    elif policy != "compact":
        change = "--alter", "--topic", topic, "--add-config", "cleanup.policy=compact"
        raise DaemonError(
            f"The state topic {topic!r} has cleanup.policy={policy}, so retention would delete learned models. "
            f"Change it with: {_command(settings, 'kafka-configs.sh', *change)}"
        )


def _warn_of_few_replicas(settings: KafkaSettings, admin: Admin, replicas: int) -> None:
    if replicas < (settings.state_replicas or max(2, _replicas(settings, admin))):
        log.warning(
            "The state topic %r has only %s. If its brokers stop, so does the daemon, and a lost disk may lose the "
            "models. Add replicas with kafka-reassign-partitions.sh, or accept this with kafka.state_replicas = %d.",
            settings.state_topic, counted(replicas, "replica"), replicas,
        )  # fmt: skip


class TopicWatch:
    """Looks again while the daemon runs. To `poll`, an outage or a deleted topic looks like a quiet one."""

    def __init__(self, settings: KafkaSettings, admin: Admin, topics: Topics) -> None:
        self.unassigned: set[TopicPartition] = set()
        self._settings, self._admin, self._facts = settings, admin, topics.facts
        self._checked_at = self._may_ask_at = 0.0
        self._backoff = Backoff()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._checked_at + CHECK_EVERY_SECONDS

    @property
    def partitions(self) -> list[TopicPartition]:
        """All of the input's, whoever owns them."""
        return sorted(partitions_of(self._settings.topics, self._facts))

    def require_same_topics(self) -> None:
        """Raise `TopicsChanged` if one has gone. A cluster that does not answer raises the client's errors."""
        try:
            facts = self._admin.topics(list(self._facts))
        except errors.TopicAuthorizationFailedError as error:
            raise TopicsChanged(f"Access to the topic {error.args[0]!r} has been withdrawn.") from None
        for name, before in self._facts.items():
            if name not in facts or facts[name].id != before.id:
                raise TopicsChanged(f"The topic {name!r} has been deleted.")
        self._facts, self._checked_at = facts, time.monotonic()

    def require_all_assigned(self, consumer: Any) -> None:
        """Start a rebalance if a partition has no owner."""
        assigned = self._admin.assigned()
        self.unassigned = set() if assigned is None else set(self.partitions) - assigned
        if self.unassigned and time.monotonic() >= self._may_ask_at:
            self._may_ask_at = time.monotonic() + self._backoff.next_wait()
            log.info("No daemon has been assigned %s. Asking for a rebalance.", listed(self.unassigned))
            workarounds.rebalance(consumer)
        elif assigned is not None and not self.unassigned:
            self._backoff.reset()
