"""`stream-ocsvm kafka`, and its --check."""

import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from kafka import KafkaConsumer, errors
from kafka.structs import TopicPartition

from stream_ocsvm import SettingsError, StreamOcsvmError

from ..pipeline.settings import Settings
from ..text.wording import counted
from .daemon import Daemon
from .failures import DaemonError, stop_if_lasting
from .health import serving
from .job import Job
from .logs import daemon_log
from .sender import Sender
from .settings import KafkaSettings
from .shutdown import stop_on_signals
from .topics import survey

log = logging.getLogger(__name__)


def run(settings: Settings, check: bool = False) -> int:
    """Return the exit status: 2 for settings that need changing, 1 for any other failure."""
    kafka = KafkaSettings.checked(settings.kafka)
    with daemon_log(kafka.log_format, kafka.log_level, kafka.secrets()):
        try:
            (_check if check else _serve)(Job.checked(settings, kafka))
        except StreamOcsvmError as error:
            log.error("%s", error)
            return 2 if isinstance(error, SettingsError) else 1
        except Exception:
            log.exception("Stopped by an unexpected error. The next owner goes on from the last commit.")
            return 1
    return 0


@contextmanager
def _first_contact(kafka: KafkaSettings) -> Iterator[None]:
    """A cluster that has never answered is more likely a wrong address than an outage."""
    try:
        yield
    except errors.KafkaError as error:
        stop_if_lasting(error)
        raise DaemonError(
            f"Cannot reach Kafka at {', '.join(kafka.bootstrap_servers)} ({error}). Check kafka.bootstrap_servers, "
            "kafka.security_protocol and the certificates, and that the brokers' advertised addresses are reachable."
        ) from None


def _serve(job: Job) -> None:
    daemon = Daemon(job, stop_on_signals(job.kafka.shutdown_timeout))
    with ExitStack() as cleanup:
        if job.kafka.http_port is not None:
            cleanup.enter_context(
                serving(job.kafka.http_host, job.kafka.http_port, daemon.health, daemon.metrics.registry)
            )
        with _first_contact(job.kafka):
            topics = survey(job.kafka)
        job.load_engine()
        gc.freeze()  # or each full collection would walk all of Numba
        daemon.run(topics)


def _check(job: Job) -> None:
    """Join no group and write nothing, so that it is safe beside running daemons."""
    kafka = job.kafka
    with _first_contact(kafka):
        topics = survey(kafka, is_trial=True)
        with closing(KafkaConsumer(**kafka.consumer_options())) as consumer:
            consumer.committed(TopicPartition(kafka.topics[0], 0), timeout_ms=kafka.patience * 1000)
        transactional_id = f"{kafka.group_id}:check" if kafka.delivery == "exactly-once" else None
        with closing(Sender(kafka, topics, transactional_id)) as sender:
            if transactional_id:
                sender.producer.init_transactions()
    log.info(
        "The settings are valid and Kafka is reachable: %s in %s, alerts to %s, %s, messages to %d bytes.",
        counted(topics.input_partitions, "partition"), ", ".join(kafka.topics), kafka.alert_topic or "stdout",
        kafka.delivery, topics.message_limit,
    )  # fmt: skip
