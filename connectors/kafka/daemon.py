"""Keeps a membership of the group going, through outages, until it is asked to stop."""

import gc
import logging
import random
import threading
import time
from contextlib import ExitStack

from kafka import errors

from .failures import stop_if_lasting
from .health import Health
from .job import Job
from .member import Member
from .metrics import Metrics
from .topics import Topics, survey

log = logging.getLogger(__name__)

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.5, 30.0


class Daemon:
    def __init__(self, job: Job, stop: threading.Event) -> None:
        self.health, self.metrics = Health(), Metrics()
        self._job, self._stop = job, stop

    def run(self, topics: Topics | None) -> None:
        """An outage is treated as a crash: drop every client and model, then go on from the last commit.

        So nothing piles up meanwhile, and a commit that timed out cannot land late, under a generation since ended.
        """
        backoff = FIRST_BACKOFF_SECONDS
        while not self._stop.is_set():
            started = time.monotonic()
            try:
                self._serve(topics or survey(self._job.kafka))
                break
            except errors.KafkaError as error:
                stop_if_lasting(error)
                topics, cause = None, str(error)  # the error itself would keep the models alive
            if time.monotonic() - started > 10 * LONGEST_BACKOFF_SECONDS:
                backoff = FIRST_BACKOFF_SECONDS
            self._back_off(cause, backoff * random.uniform(0.8, 1.2))
            backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)
        log.info("Stopped.")

    def _serve(self, topics: Topics) -> None:
        kafka = self._job.kafka
        with ExitStack() as cleanup:
            member = Member(self._job, topics, self.metrics, cleanup)
            log.info("Joining the group %r for %s, %s.", kafka.group_id, ", ".join(kafka.topics), kafka.delivery)
            while not self._stop.is_set():
                member.step()
                self.health.report(member.obstacles())
            self.health.report(["Stopping"])
            member.finish()

    def _back_off(self, cause: str, seconds: float) -> None:
        gc.collect()
        self.metrics.outages.inc()
        self.health.report(["Kafka is unavailable"])
        plan = "Leaving without a last snapshot" if self._stop.is_set() else f"Trying again in {seconds:.1f} s"
        log.warning("Kafka is unavailable (%s). %s; nothing after the last commit is lost.", cause, plan)
        self._stop.wait(seconds)
