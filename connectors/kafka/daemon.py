"""`stream-ocsvm kafka` as a process: its start, its --check, its way through outages, and its log."""

import gc
import logging
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

import orjson
from kafka import errors
from kafka.structs import TopicPartition

from stream_ocsvm import SettingsError, StreamOcsvmError, compile_engine

from ..http.backoff import Backoff
from ..http.metrics import Health
from ..http.server import serving
from ..pipeline.settings import Settings
from ..pipeline.stopping import Stop, on_signals
from ..sinks.pager import Pager
from ..text.messages import LOGGERS, printable, with_flags
from ..text.wording import counted
from . import workarounds
from .clients import Admin, Sender
from .configuration import Configuration
from .failures import TopicsChanged, first_contact, stop_if_lasting
from .layout import Pointer
from .member import Member
from .metrics import DaemonMetrics
from .settings import KafkaSettings
from .topics import Topics, partitions_of, survey

log = logging.getLogger(__name__)

_LAST_WORDS = "Stopped without a last snapshot. Nothing is lost: the next owner goes on from the last commit."

RECOVERED_AFTER_SECONDS = 300


def run(settings: Settings, check: bool = False) -> int:
    """Return the exit status: 2 for settings that need changing, 1 for any other failure."""
    kafka = KafkaSettings.checked(settings.kafka)
    workarounds.install()
    with _logging(kafka.log_format, kafka.log_level, kafka.secrets()):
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
    with on_signals(kafka.shutdown_timeout, _LAST_WORDS) as stop, pager, ExitStack() as cleanup:
        daemon = Daemon(configuration, pager, stop)
        if address := configuration.http_address():
            cleanup.enter_context(
                serving(*address, daemon.health, daemon.metrics, "kafka.http_host or kafka.http_port")
            )
        with first_contact(kafka.bootstrap_servers), closing(Admin(kafka)) as admin:
            topics = survey(kafka, admin, may_create=True)
            _require_something_to_freeze(configuration, admin, topics)
        compile_engine()  # now, so that it does not hold up a group that we have joined
        gc.freeze()  # or each full collection would walk all of Numba
        daemon.run(topics)


def _require_something_to_freeze(configuration: Configuration, admin: Admin, topics: Topics) -> None:
    if configuration.settings.frozen and configuration.seed is None:
        commits = admin.last_commits(sorted(partitions_of(configuration.kafka.topics, topics.facts)))
        pointers = [Pointer.in_commit(commit) for commit in commits.values() if commit.offset >= 0]
        if all(pointer and not pointer.snapshot for pointer in pointers):
            raise SettingsError(
                "--frozen learns nothing, and this group has no stored models, so nothing could alert. "
                "Give a --model that fit has made, or let the group learn first."
            )


def _check(configuration: Configuration, pager: Pager) -> None:
    """Join no group and write nothing, so that it is safe beside running daemons."""
    kafka = configuration.kafka
    with first_contact(kafka.bootstrap_servers), closing(Admin(kafka)) as admin:
        topics = survey(kafka, admin, may_create=True, is_trial=True)
        _require_something_to_freeze(configuration, admin, topics)
        admin.last_commit(TopicPartition(kafka.topics[0], 0))
        transactional_id = f"{kafka.group_id}:check" if kafka.delivery == "exactly-once" else None
        with closing(Sender(kafka, topics.room, transactional_id)) as sender:
            if transactional_id:
                sender.producer.init_transactions()
    log.info(
        "The settings are valid and Kafka is reachable: %s in %s, alerts to %s, %s, messages to %d bytes.",
        counted(len(partitions_of(kafka.topics, topics.facts)), "partition"), ", ".join(kafka.topics),
        " and ".join([kafka.alert_topic or "stdout", *pager.receivers]), kafka.delivery, topics.message_limit,
    )  # fmt: skip


class Daemon:
    """Keeps a membership of the group going, through outages, until it is asked to stop."""

    def __init__(self, configuration: Configuration, pager: Pager, stop: Stop) -> None:
        self.health, self.metrics = Health(), DaemonMetrics(pager)
        self._configuration, self._pager, self._stop = configuration, pager, stop

    def run(self, topics: Topics | None) -> None:
        """An outage is treated as a crash: drop every client and model, then go on from the last commit.

        So nothing piles up meanwhile, and a commit that timed out cannot land late, under a generation since ended.
        """
        backoff = Backoff()
        while not self._stop.is_asked():
            started = time.monotonic()
            try:
                self._serve(topics)
                break
            except TopicsChanged as change:
                log.warning("%s Looking the topics over again.", change)
                topics = None
                continue
            except errors.KafkaError as error:
                stop_if_lasting(error)
                topics, cause = None, str(error)  # the error itself would keep the models alive
            if time.monotonic() - started > RECOVERED_AFTER_SECONDS:
                backoff.reset()
            self._back_off(cause, backoff.next_wait())
        log.info("Stopped.")

    def _serve(self, topics: Topics | None) -> None:
        kafka = self._configuration.kafka
        with ExitStack() as cleanup:
            admin = cleanup.enter_context(closing(Admin(kafka)))
            topics = topics or survey(kafka, admin)
            member = Member(self._configuration, admin, topics, self._pager, self.metrics, cleanup)
            log.info("Joining the group %r for %s, %s.", kafka.group_id, ", ".join(kafka.topics), kafka.delivery)
            while not self._stop.is_asked():
                member.step()
                self.health.report(member.obstacles() + self.metrics.obstacles() + self._pager.obstacles())
            log.info("Stopping on %s.", self._stop.by and self._stop.by.name)
            self.health.report(["Stopping"])
            member.finish()

    def _back_off(self, cause: str, seconds: float) -> None:
        gc.collect()
        self.metrics.outages.inc()
        self.health.report(["Kafka is unavailable"])
        plan = "Leaving without a last snapshot" if self._stop.is_asked() else f"Trying again in {seconds:.1f} s"
        log.warning("Kafka is unavailable (%s). %s; nothing after the last commit is lost.", cause, plan)
        self._stop.wait(seconds)


class _LogLines(logging.Formatter):
    """One line for each message, as text or JSON, with secrets struck out."""

    def __init__(self, is_json: bool, secrets: Collection[str]) -> None:
        super().__init__()
        self._is_json, self._secrets = is_json, sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info:
            message += f"\n{self.formatException(record.exc_info)}"
        for secret in self._secrets:
            message = message.replace(secret, "***")
        message, level = printable(with_flags(message)), record.levelname.lower()
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._is_json:
            return orjson.dumps({"time": time, "level": level, "logger": record.name, "message": message}).decode()
        return f"{time} {level}: {message}"


@contextmanager
def _logging(log_format: str, level: str, secrets: Collection[str]) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogLines(log_format == "json", secrets))
    wanted: dict[str | None, tuple[logging.Handler, str]] = dict.fromkeys(LOGGERS, (handler, level.upper()))
    # The client logs each retry as an error, and at its own debug level whole requests, credentials and all.
    wanted["kafka"] = (handler, "INFO") if level == "debug" else (logging.NullHandler(), "WARNING")
    before = [(logger, logger.handlers, logger.level) for logger in map(logging.getLogger, wanted)]
    for name, (own_handler, own_level) in wanted.items():
        logging.getLogger(name).handlers = [own_handler]
        logging.getLogger(name).setLevel(own_level)
    try:
        yield
    finally:
        for logger, handlers, old_level in before:
            logger.handlers = handlers
            logger.setLevel(old_level)
