"""`stream-ocsvm kafka`, and its --check."""

import gc
import logging
from contextlib import ExitStack, closing

from kafka.structs import TopicPartition

from stream_ocsvm import SettingsError, StreamOcsvmError, compile_engine

from ..http.server import serving
from ..pipeline import stopping
from ..pipeline.settings import Settings
from ..sinks.pager import Pager
from ..text.wording import counted
from . import workarounds
from .admin import Admin
from .configuration import Configuration
from .daemon import Daemon
from .failures import first_contact
from .logs import daemon_log
from .sender import Sender
from .settings import KafkaSettings
from .topics import partitions_of, survey

log = logging.getLogger(__name__)

_LAST_WORDS = "Stopped without a last snapshot. Nothing is lost: the next owner goes on from the last commit."


def run(settings: Settings, check: bool = False) -> int:
    """Return the exit status: 2 for settings that need changing, 1 for any other failure."""
    kafka = KafkaSettings.checked(settings.kafka)
    workarounds.install()
    with daemon_log(kafka.log_format, kafka.log_level, kafka.secrets()):
        try:
            (_check if check else _serve)(Configuration.checked(settings, kafka), Pager(settings))
        except StreamOcsvmError as error:
            log.error("%s", error)
            return 2 if isinstance(error, SettingsError) else 1
        except Exception:
            log.exception("Stopped by an unexpected error. The next owner goes on from the last commit.")
            return 1
    return 0


def _serve(configuration: Configuration, pager: Pager) -> None:
    kafka = configuration.kafka
    with stopping.on_signals(kafka.shutdown_timeout, _LAST_WORDS) as stop, pager, ExitStack() as cleanup:
        daemon = Daemon(configuration, pager, stop)
        if address := configuration.http_address():
            cleanup.enter_context(
                serving(*address, daemon.health, daemon.metrics, "kafka.http_host or kafka.http_port")
            )
        with first_contact(kafka.bootstrap_servers), closing(Admin(kafka)) as admin:
            topics = survey(kafka, admin, may_create=True)
        compile_engine()  # now, so that it does not hold up a group that we have joined
        gc.freeze()  # or each full collection would walk all of Numba
        daemon.run(topics)


def _check(configuration: Configuration, pager: Pager) -> None:
    """Join no group and write nothing, so that it is safe beside running daemons."""
    kafka = configuration.kafka
    with first_contact(kafka.bootstrap_servers), closing(Admin(kafka)) as admin:
        topics = survey(kafka, admin, may_create=True, is_trial=True)
        admin.last_commit(TopicPartition(kafka.topics[0], 0))
        transactional_id = f"{kafka.group_id}:check" if kafka.delivery == "exactly-once" else None
        with closing(Sender(kafka, topics, transactional_id)) as sender:
            if transactional_id:
                sender.producer.init_transactions()
    log.info(
        "The settings are valid and Kafka is reachable: %s in %s, alerts to %s, %s, messages to %d bytes.",
        counted(len(partitions_of(kafka.topics, topics.facts)), "partition"), ", ".join(kafka.topics),
        " and ".join([kafka.alert_topic or "stdout", *pager.receivers]), kafka.delivery, topics.message_limit,
    )  # fmt: skip
