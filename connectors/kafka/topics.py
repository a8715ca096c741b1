"""Looks the cluster over before joining: is it there, are the topics, and how large may a message be?"""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from stream_ocsvm.config.parameters import suggestion

from .client_options import PRODUCER
from .failures import DaemonError, stop_if_lasting
from .logs import overhearing_client
from .settings import KafkaSettings

log = logging.getLogger(__name__)

SMALLEST_LIMIT = 16_384  # room for a trimmed alert with the longest key

# Only closed segments are compacted, and a new owner reads all that has not been.
STATE_TOPIC_CONFIG = {"cleanup.policy": "compact", "segment.bytes": "134217728", "segment.ms": "600000"}


@dataclass(frozen=True)
class Topics:
    input_partitions: int
    state_partitions: int
    message_limit: int  # the lowest among the producer and the topics it writes

    @property
    def room(self) -> int:
        """Bytes for a message's key, value and headers. Framing, and compressing what is dense already, add some."""
        return self.message_limit - self.message_limit // 50 - 512


def _connect(settings: KafkaSettings) -> Any:
    with overhearing_client() as client:
        try:
            return KafkaAdminClient(**settings.admin_options())
        except errors.KafkaError as error:
            stop_if_lasting(error)
            stop_if_lasting(client.error)
            raise errors.KafkaConnectionError(client.error or error) from None


def _partition_count(admin: Any, topic: str) -> int:
    """Zero if there is no such topic."""
    (description,) = admin.describe_topics([topic])
    error = errors.for_code(description["error_code"])
    if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
        raise error(topic)
    return len(description["partitions"])


def _require(admin: Any, topic: str, setting: str) -> int:
    if count := _partition_count(admin, topic):
        return count
    hint = suggestion(topic, admin.list_topics())
    raise DaemonError(f"There is no topic {topic!r}, named in kafka.{setting}.{hint} Correct the name, or create it.")


def _config(admin: Any, settings: KafkaSettings, topic: str) -> dict[str, str]:
    """Empty if the broker will not say."""
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, ["cleanup.policy", "max.message.bytes"])
    refusals = [errors.UnsupportedVersionError, errors.AuthorizationError]
    if "api_version" in settings.consumer:
        # A pinned version is not negotiated, and a broker hangs up on a request that it does not know.
        refusals.append(errors.KafkaConnectionError)
    with suppress(*refusals):
        entries = admin.describe_configs([resource], config_filter="all")["topic"][topic]
        return {name: entry["value"] for name, entry in entries.items()}
    return {}


def _create_state_topic(admin: Any, settings: KafkaSettings, partitions: int, is_trial: bool) -> None:
    topic = settings.state_topic
    try:
        wanted = {topic: {"num_partitions": partitions, "configs": STATE_TOPIC_CONFIG}}
        admin.create_topics(wanted, validate_only=is_trial)
        log.info("%s the state topic %r.", "The daemon will create" if is_trial else "Created", topic)
    except errors.TopicAlreadyExistsError:
        pass  # another daemon was quicker
    except errors.RetriableError:
        raise
    except errors.KafkaError as error:
        configs = " ".join(f"--config {name}={value}" for name, value in STATE_TOPIC_CONFIG.items())
        raise DaemonError(
            f"Cannot create the state topic {topic!r} ({type(error).__name__}). Have it created with: kafka-topics.sh "
            f"--bootstrap-server {settings.bootstrap_servers[0]} --create --topic {topic} --partitions {partitions} "
            f"{configs}"
        ) from None


def _require_compaction(topic: str, policy: str | None) -> None:
    if policy is None:
        log.warning("Cannot read the settings of the state topic %r. Make sure of cleanup.policy=compact.", topic)
    elif policy != "compact":
        raise DaemonError(
            f"The state topic {topic!r} has cleanup.policy={policy}, so retention would delete learned models. "
            f"Change it with: kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy=compact"
        )


def survey(settings: KafkaSettings, is_trial: bool = False) -> Topics:
    """Create the state topic if it is missing. A trial only asks whether that would be allowed."""
    with closing(_connect(settings)) as admin:
        inputs = sum(_require(admin, topic, "topics") for topic in settings.topics)
        configs = {}
        for setting in ("alert_topic", "dead_letter_topic"):
            if topic := getattr(settings, setting):
                _require(admin, topic, setting)
                configs[topic] = _config(admin, settings, topic)

        state_partitions = _partition_count(admin, settings.state_topic)
        if not state_partitions:
            _create_state_topic(admin, settings, inputs, is_trial)
            if not is_trial:
                admin.wait_for_topics([settings.state_topic], timeout_ms=settings.patience * 1000)
                state_partitions = _partition_count(admin, settings.state_topic)
        if state_partitions:
            configs[settings.state_topic] = _config(admin, settings, settings.state_topic)
            _require_compaction(settings.state_topic, configs[settings.state_topic].get("cleanup.policy"))

    limits = {"kafka.producer.max_request_size": PRODUCER.value("max_request_size", settings.producer)}
    for topic, config in configs.items():
        if "max.message.bytes" in config:
            limits[f"max.message.bytes of the topic {topic!r}"] = int(config["max.message.bytes"])
    lowest = min(limits, key=limits.__getitem__)
    if limits[lowest] < SMALLEST_LIMIT:
        raise DaemonError(f"{lowest} is {limits[lowest]}, too small for an alert. Raise it to {SMALLEST_LIMIT}.")
    return Topics(inputs, state_partitions or inputs, limits[lowest])
