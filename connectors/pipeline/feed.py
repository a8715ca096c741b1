"""Gives batches to a monitor, and keeps account of what came of them. Shared by watch, backtest and Kafka."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.config import Emit

from ..formats.batch import Batch
from ..formats.inputs import Input
from ..text.wording import counted
from .checks import LINES, BadRecord, BadRecords, NameCheck, Origin, SeedCheck
from .notices import NoiseEstimate, WarmUp

log = logging.getLogger(__name__)


class Feed:
    """For each batch: `judge` it, pass its results on, and then `report` its bad records.

    `fate` tells in the log what becomes of a record that cannot be used.
    """

    def __init__(
        self, monitor: Monitor, emit: Emit, is_strict: bool, origin: Origin = LINES, fate: str = "Skipped"
    ) -> None:
        self.monitor = monitor
        self.names = NameCheck(monitor, origin)
        self.bad_records = BadRecords(is_strict, origin, fate)
        self.records = self.alerts = 0
        self._emit, self._origin = emit, origin
        self._seed_check = SeedCheck(monitor, origin)
        self._warm_up = WarmUp(monitor, origin)
        self._noise = NoiseEstimate(monitor, origin)
        self._started = self._heard_at = time.monotonic()
        self._latest_place = 0

    def judge(
        self,
        batch: Batch,
        is_table: bool = False,
        *,
        keys: Sequence[str | None] | None = None,
        identify: Callable[[int], str] | None = None,
        **options: Any,
    ) -> tuple[Batch, Outcome]:
        """Return the part of the batch that was taken, which is all of it unless a bad record ends a strict run.

        `is_table` says that the first record has every field there will be. The rest goes to `Monitor.process`.
        A field name that must be a mistake raises `SettingsError`.
        """
        is_strict = self.bad_records.is_strict
        if is_strict and batch.bad:
            batch = _ending_at(batch, *batch.bad[0])
            keys = keys and keys[: len(batch.records)]
        outcome = self._process(batch, keys=keys, identify=identify, strict=is_strict, **options)
        self.names.see(len(batch.records), outcome, is_table)
        self._seed_check.see(batch.records, outcome)
        if is_strict and outcome.rejected:
            index, cause = outcome.rejected[0]
            batch = _ending_at(batch, batch.lines[index], cause)
            self.records += index
        else:
            self.records += len(batch.records) - len(outcome.rejected)
        return batch, self._counted(outcome, batch.lines)

    def advance(self, at_least: float = 0.0) -> Outcome:
        """For each turn of a live stream that brought no record: let the wall clock close windows and scrapes."""
        now = time.monotonic()
        seconds, self._heard_at = max(now - self._heard_at, at_least), now
        return self._counted(self.monitor.advance(seconds, self._emit, self._origin.source(self._latest_place)))

    def flush(self, bands: bool = False) -> Outcome:
        """Close the open windows and scrapes, at the end of a poll, or of an input that nothing will resume."""
        return self._counted(self.monitor.flush(self._emit, self._origin.source(self._latest_place), bands=bands))

    def _counted(self, outcome: Outcome, places: Sequence[int] = ()) -> Outcome:
        if len(outcome.score):
            self.alerts += outcome.alerts
            self._warm_up.follow(outcome, places)
            self._noise.follow(outcome)
        return outcome

    def replay(
        self, batch: Batch, *, keys: Sequence[str | None] | None = None, identify: Callable[[int], str] | None = None
    ) -> Outcome:
        """Judge again what an earlier run has answered for. Nothing is counted, reported or refused."""
        return self._process(batch, keys=keys, identify=identify)

    def _process(self, batch: Batch, **options: Any) -> Outcome:
        places, source = batch.lines, self._origin.source
        outcome = self.monitor.process(batch.records, self._emit, source=lambda index: source(places[index]), **options)
        if batch.records:
            self._heard_at, self._latest_place = time.monotonic(), places[-1]
        return outcome

    def bad_records_in(self, batch: Batch, outcome: Outcome) -> list[BadRecord]:
        """In order, from what `judge` returned. In a strict run that is at most the one which ends it."""
        found = [BadRecord(place, cause) for place, cause in batch.bad]
        if not self.bad_records.is_strict:
            found += [BadRecord(batch.lines[index], cause) for index, cause in outcome.rejected]
            found += [BadRecord(batch.lines[index], cause, is_skipped=False) for index, cause in outcome.flawed]
        return sorted(found)

    def report(self, batch: Batch, outcome: Outcome) -> None:
        """Count and log the bad records. In a strict run this raises, so it comes after the results are out."""
        for bad in self.bad_records_in(batch, outcome):
            self.bad_records.note(bad)

    def is_worth_storing(self) -> bool:
        """False while the input may be the wrong one, or the settings are yet to meet a record."""
        if not self.records and (self.bad_records.skipped or not (self.monitor.count or self.monitor.open_incidents())):
            return False
        return self.names.may_be_stored()

    def finish(self, source: Input, may_be_empty: bool = False) -> None:
        """Raise if the run, now over, was of no use."""
        if self.names.records:
            self.names.settle(has_all_fields=source.has_ended)
        self._seed_check.finish()
        is_wrongly_empty = source.has_ended and not (may_be_empty or source.may_be_empty)
        if not self.records and (self.bad_records.skipped or is_wrongly_empty):
            raise self.bad_records.nothing_usable(source.name)

    def summarise(self, *more: str) -> None:
        monitor, seconds = self.monitor, time.monotonic() - self._started
        parts = [counted(self.alerts, "alert"), *self.bad_records.summary(), *more]
        if monitor.keys not in ([], [None]):
            evicted = f" ({monitor.evictions:,} evicted)" if monitor.evictions else ""
            parts.append(counted(len(monitor.keys), "key") + evicted)
        if still_open := len(monitor.open_incidents()):
            parts.append(f"{counted(still_open, 'incident')} still open")
        log.info("%s in %.1f s: %s.", counted(self.records, "record"), seconds, ", ".join(parts))
        if self.records:
            self._warm_up.warn_if_unfinished()


def _ending_at(batch: Batch, place: int, cause: str) -> Batch:
    taken = batch.between(-1, place - 1)
    taken.bad = [(place, cause)]
    return taken
