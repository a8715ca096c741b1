"""Gives batches to a monitor, and keeps account of what came of them. Shared by watch and backtest."""

import logging
import time

from stream_ocsvm import Monitor
from stream_ocsvm.config.settings import Emit
from stream_ocsvm.monitoring.monitor import Outcome

from ..formats.batch import Batch
from ..formats.source import Source
from ..text.wording import counted
from .bad_lines import BadLines
from .field_names import NameCheck

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, monitor: Monitor, emit: Emit, is_strict: bool) -> None:
        self.monitor = monitor
        self.names = NameCheck(monitor)
        self.bad_lines = BadLines(is_strict)
        self.records = self.alerts = 0
        self._emit = emit
        self._is_warming = False
        self._started = time.perf_counter()

    def judge(self, batch: Batch, is_table: bool) -> tuple[Batch, Outcome]:
        """Return the part of the batch that was taken, which is all of it unless a bad line ends a strict run."""
        is_strict = self.bad_lines.is_strict
        if is_strict and batch.bad:
            batch = self._cut(batch, *batch.bad[0])
        lines = batch.lines
        outcome = self.monitor.process(
            batch.records, self._emit, source=lambda index: {"line": lines[index]}, strict=is_strict
        )
        self.names.see(outcome.table, is_table)
        if is_strict and outcome.rejected:
            index, cause = outcome.rejected[0]
            batch = self._cut(batch, lines[index], cause)
        self._follow_warm_up(outcome, batch)
        self.records += len(outcome.score)
        self.alerts += outcome.alerts
        return batch, outcome

    @staticmethod
    def _cut(batch: Batch, line: int, cause: str) -> Batch:
        taken = batch.between(0, line - 1)
        taken.bad = [(line, cause)]
        return taken

    def report_bad_lines(self, batch: Batch, outcome: Outcome) -> None:
        """In a strict run this raises, so it comes after the verdicts on earlier lines are out."""
        problems = [(line, cause, True) for line, cause in batch.bad]
        if not self.bad_lines.is_strict:
            problems += [(batch.lines[index], cause, True) for index, cause in outcome.rejected]
            problems += [(batch.lines[index], cause, False) for index, cause in outcome.flawed]
        for problem in sorted(problems):
            self.bad_lines.note(*problem)

    def _follow_warm_up(self, outcome: Outcome, batch: Batch) -> None:
        settings = self.monitor.settings
        # A model that is warming up abstains, with a decision of 0.
        if not self.records and len(outcome.decision) and outcome.decision[0] == 0:
            self._is_warming = True
            whose = "each key's" if settings.key else "the"
            log.info("Warming up: no alerts during %s first %s.", whose, counted(settings.warmup, "record"))
        if self._is_warming and len(judged := outcome.decision.nonzero()[0]):
            self._is_warming = False
            who = "The first key is warm" if settings.key else "Warm-up is over"
            log.info("%s: judging from line %d on.", who, batch.lines[outcome.table.used[judged[0]]])

    def finish(self, source: Source, may_be_empty: bool = False) -> None:
        """Raise if the run, now over, was of no use."""
        if self.names.records:
            self.names.settle(has_all_fields=source.has_ended)
        if not self.records and (self.bad_lines.skipped or (source.has_ended and not may_be_empty)):
            raise self.bad_lines.nothing_usable(source.name)

    def summarise(self) -> None:
        monitor, seconds = self.monitor, time.perf_counter() - self._started
        keys = monitor.keys
        parts = [counted(self.alerts, "alert"), *self.bad_lines.summary()]
        if monitor.settings.key:
            parts.append(counted(len(keys), "key") + (f" ({monitor.evictions:,} evicted)" if monitor.evictions else ""))
        if still_open := len(monitor.open_incidents()):
            parts.append(f"{counted(still_open, 'incident')} still open")
        log.info("%s in %.1f s: %s.", counted(self.records, "record"), seconds, ", ".join(parts))
        cold = sum(not monitor.is_warm(key) for key in keys)
        if cold and self.records:
            whose = f" for {cold:,} of {counted(len(keys), 'key')}" if monitor.settings.key else ""
            log.warning(
                "The input ended during warm-up%s, so nothing there could alert. Warm-up takes %s: send more, "
                "lower --warmup, or start from a model that fit has made.",
                whose, counted(monitor.settings.warmup, "record"),
            )  # fmt: skip
