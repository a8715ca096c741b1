"""Keeps a membership of the group going, through outages, until it is asked to stop."""

import gc
import logging
import time
from contextlib import ExitStack, closing

from kafka import errors

from ..http.health import Health
from ..pipeline.stopping import Stop
from ..sinks.pager import Pager
from .admin import Admin
from .backoff import Backoff
from .configuration import Configuration
from .failures import TopicsChanged, stop_if_lasting
from .member import Member
from .metrics import DaemonMetrics
from .topics import Topics, survey

log = logging.getLogger(__name__)

RECOVERED_AFTER_SECONDS = 300


class Daemon:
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
                self.health.report(member.obstacles() + self._pager.obstacles())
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
