"""A record's way through the monitor: read → admit its key → gather → detectors → policy → incidents."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.config.views import SURPRISE
from stream_ocsvm.detectors import DETECTORS
from stream_ocsvm.detectors.contract import Expectation, Findings, of_rate
from stream_ocsvm.detectors.tolerance import Tolerance
from stream_ocsvm.detectors.views import Views, ViewsState
from stream_ocsvm.errors import InputError, SettingsMismatch
from stream_ocsvm.gathering.clock import KeyClock
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.gathering.scrapes import Scrapes
from stream_ocsvm.gathering.windows import Windows
from stream_ocsvm.model.model import Model
from stream_ocsvm.records import History, HistoryBuilder, Key, RecordReader, Sample, Table, epoch_seconds
from stream_ocsvm.records.rates import Readings
from stream_ocsvm.records.scrapes import ScrapeReader

from . import policy
from .incidents import Alert, Event
from .keys import Admitted, Create, Departure, KeyState, KeyStore, Notice, Pause, Progress
from .lines import Batch, Lines, fingerprint
from .outcome import ModelWarning, Outcome, OutcomeBuilder
from .tracker import Rules, Tracker

log = logging.getLogger(__name__)

ROWS_PER_HEALTH_CHECK = 128  # keys are checked in turn, so that the cost does not grow with their number
MOST_WARNINGS_LOGGED = 5  # of each kind; after that only the count is, at each power of ten
DOWN = ("target_down", "")

OnProblem = Callable[[int, str, bool], None]


class Pipeline:
    """Holds all that a monitor knows. `fields` are those of stored or borrowed models, and `saved` is a `header`.

    With `by_scrape` the records are samples, and a row is a scrape of a key's series.
    """

    def __init__(
        self,
        settings: MonitorSettings,
        fields: Iterable[str] = (),
        saved: Mapping[str, Any] | None = None,
        by_scrape: bool = False,
    ) -> None:
        saved = saved or {}
        if by_scrape and settings.per_series:
            raise SettingsMismatch(
                "The stored models are of hosts or targets, which cannot change to a key for each series. "
                "Leave out `per_series`, or start from new state."
            )
        self.settings, self.by_scrape = settings, by_scrape
        self.count: int = saved.get("count", 0)  # records given, usable or not
        self.identity: str = saved.get("identity", "")
        self.lend: Callable[[Key], list[Any] | None] = lambda _: None  # what a new key starts from
        self.wall_clock: Callable[[], float] = time.time
        self.forgotten: set[int] = set()  # columns that a lender's models must forget too
        self.reader = (ScrapeReader if by_scrape else RecordReader)(
            settings, saved.get("record_fields", () if settings.window else fields), saved.get("reader")
        )
        self.gatherer = (Scrapes if by_scrape else Windows if settings.window else Gatherer[None])(
            settings, self.reader, fields, saved.get("gatherer", {})
        )
        self.detectors = [
            kind(settings, self.gatherer) for kind in DETECTORS if kind.is_wanted(settings, self.gatherer)
        ]
        self.rules = Rules(settings, self.gatherer.seconds_of)
        self.store = self._new_store(self.new_key, msgspec.convert(saved.get("progress", {}), Progress))
        self.targets = {name: Tracker.restore(name, {"target": name}, own) for name, own in saved.get("targets", ())}
        self._target_rules, self._tolerance = Rules(settings, epoch_seconds), Tolerance(settings)
        self._is_midway = False  # still True after a call that was interrupted
        self._unchecked: list[Key] = []
        self._rows_unchecked, self._warnings = 0, Counter[str]()

    @property
    def is_blank(self) -> bool:
        """Whether it has yet to learn what kind of records it gets."""
        schema = self.reader.schema
        return not (len(self.store) or schema.roles or schema.features or schema.has_samples)

    def _new_store(self, create: Create, progress: Progress) -> KeyStore:
        return KeyStore(self.settings, self.reader.clock.peek, create, progress)

    def untrained(self, key: Key) -> list[Any]:
        return [detector.start(key) for detector in self.detectors]

    def new_key(self, key: Key, labels: dict[str, str], learned: list[Any] | None = None) -> KeyState:
        if learned is None and (learned := self.lend(key)) and self.forgotten:
            for detector, state in zip(self.detectors, learned, strict=True):
                detector.forget(state, sorted(self.forgotten))
        return KeyState(key, Tracker(key, labels), learned or self.untrained(key), self.gatherer.start(key))

    def borrow(self, key: Key, seed: "Pipeline") -> list[Any] | None:
        """Return a copy of what a seed has learned of this key, or else of records without one."""
        if (start := seed.store.get(key) or seed.store.get(None)) is None:
            return None
        lent = {detector.name: learned for detector, learned in zip(seed.detectors, start.learned, strict=True)}
        return [
            detector.borrow(lent[detector.name], start.key == key) if detector.name in lent else detector.start(key)
            for detector in self.detectors
        ]

    def adopt_model(self, model: Model) -> None:
        """Make an estimator's model that of the records without a key."""
        lent = ViewsState([model])
        learned = [one.borrow(lent, True) if isinstance(one, Views) else one.start(None) for one in self.detectors]
        self.store.adopt([self.new_key(None, {}, learned)])

    def process(self, batch: Batch, keys: Sequence[Key] | None, strict: bool, outcome: OutcomeBuilder) -> Outcome:
        """Judge and then learn each record."""
        if self._is_midway:
            self.store.adopt(list(self.store))
        self._is_midway = True
        for table in self.reader.read(batch.records, keys, strict):
            if not self.identity and table.consumed:
                self.identity = fingerprint(batch.records[0])
            self.count += table.consumed
            outcome.read.append(table)
            if table.freed:
                self.forget(self.gatherer.release(table.freed))
            rated = self.reader.rated and {table.used.item(row): names for row, names in self.reader.rated.items()}
            for step in self._admit(self.store, table, batch):
                if isinstance(step, Notice):
                    outcome.add_incident(*step)
                else:
                    self._judge(step, batch, outcome, rated)
        self._is_midway = False
        return outcome.finish(len(self.gatherer.fields))

    def _admit(self, store: KeyStore, table: Table, batch: Batch) -> Iterator[Rows | Notice]:
        counts = {table.used.item(row): own for row, own in self.reader.rates.counts.items()}
        for step in store.admit(table, batch) if len(table.used) else ():
            if isinstance(step, Admitted):
                if step.states:
                    self.reader.rates.fill(step.records.table, counts)
                    yield from self.gatherer.add(step.records, [state.gathered for state in step.states])
            elif isinstance(step, Departure):
                lines = self.let_go(step.state, step.outcome, is_kept=step.outcome == "expired")
                yield from (Notice(step.record, line) for line in lines)
            else:
                yield step

    def let_go(self, state: KeyState, outcome: str, is_kept: bool) -> list[Event]:
        """Stop waiting for a key, and return the lines of the incidents that close."""
        self.gatherer.reset(state.key, state.gathered)
        self.reader.rates.readings.pop(state.key, None)
        if not is_kept:
            self.gatherer.drop(state.key)
        for detector, learned in zip(self.detectors, state.learned, strict=True) if outcome == "expired" else ():
            detector.retire(learned)
        return state.tracker.close_all(self.rules, outcome)

    def judge_gathered(self, lots: Iterable[Rows], batch: Batch, outcome: OutcomeBuilder) -> Outcome:
        """Judge rows that no record has completed."""
        for rows in lots:
            self._judge(rows, batch, outcome, {})
        return outcome.finish(len(self.gatherer.fields))

    def _judge(self, rows: Rows, batch: Batch, outcome: OutcomeBuilder, rated: Mapping[int, Any]) -> None:
        states = _states(self.store, rows)
        if any(state.pause for state in states):
            rows = self._unpaused(rows, states)
            if not (states := _states(self.store, rows)):
                return
        shows_bands = outcome.emit == "all" and SURPRISE in self.settings.views  # only a forecast has one for each row
        by_detector, wants_bands = {}, outcome.wants_bands or shows_bands
        for number, detector in enumerate(self.detectors):
            if found := detector.judge(rows, [state.learned[number] for state in states], wants_bands):
                by_detector[detector.name] = found
        if rows.table.records is None and (rated or self.reader.schema.has_samples):
            for found in by_detector.values():
                self._as_series(found, rows.table, batch, rated)
        verdicts = policy.decide(by_detector) if by_detector else Findings.unscored(len(rows))
        for state, row in zip(states, rows.last(), strict=True):
            state.excess = verdicts.excess.item(row)
        self._check_health(len(rows))
        trackers, records, incidents = [state.tracker for state in states], {}, []
        is_of_note = verdicts.because or verdicts.conditions or outcome.emit == "all"
        if is_of_note or any(tracker.is_following for tracker in trackers):
            lines = Lines(batch, self.identity, rows, trackers, verdicts, self.rules)
            records = lines.of_records(with_quiet=outcome.emit == "all")
            if shows_bands:
                lines.add_bands(records, self.gatherer.fields)
            incidents = lines.of_incidents(records)
        outcome.add(rows.table, verdicts, records, incidents)

    def _as_series(self, found: Findings, table: Table, batch: Batch, rated: Mapping[int, Any]) -> None:
        """Where a key is one series, a setting may name the series and not its field."""
        for row, reasons in list(found.because.items()):
            index = table.used.item(row)
            for reason in reasons:
                if reason["feature"] in rated.get(index, ()):
                    reason["aspect"] = of_rate(reason["aspect"])
            if isinstance(record := batch.records[index], Sample) and all(
                self._tolerance.excuses(record.name, reason["value"], reason["expected"]) for reason in reasons
            ):
                found.withdraw(row, "tolerance")

    def pause(self, state: KeyState, seconds: float) -> list[Event]:
        now, own_time = self.store.progress.clock.now, math.nan
        with suppress(InputError):
            own_time = self.reader.clock.peek(state.last_heard[0])
        has_time = math.isfinite(own_time)
        start = own_time + state.unheard_for(self.store.progress) if has_time else self.wall_clock()
        state.pause = Pause(start + seconds, not has_time, now + seconds) if seconds else None
        return state.tracker.close_anomaly(self.rules, "paused") if seconds else []

    def _unpaused(self, rows: Rows, states: Sequence[KeyState]) -> Rows:
        """A pause ends at the key's first row that is past it."""
        is_kept, table = np.ones(len(rows), bool), rows.table
        paused = [owner for owner, state in enumerate(states) if state.pause]
        for owner, own in zip(paused, rows.of_each(paused), strict=True):
            state = states[owner]
            for row in own.tolist():
                assert state.pause is not None
                now = self.wall_clock() if state.pause.is_by_wall_clock else math.nan
                with suppress(InputError):
                    now = now if state.pause.is_by_wall_clock else self.gatherer.seconds_of(table.times[row])
                if now >= state.pause.until:
                    state.pause = None
                    break
                is_kept[row] = False
        return rows.take(np.flatnonzero(is_kept))

    def fit(self, batches: Iterable[Sequence[Any]], on_problem: OnProblem) -> None:
        """Replace every key with those of a history, each warm-started on its rows."""
        before = self.store.progress
        progress = Progress(before.records, before.evictions, before.expirations, before.refused)
        store, history = (
            self._new_store(lambda key, labels: self.new_key(key, labels, self.untrained(key)), progress),
            HistoryBuilder(),
        )
        list(self.gatherer.flush())
        self.reader.rates.readings.clear()
        for rows in self._history(store, batches, on_problem, history):
            history.add(rows.table)
            states = _states(store, rows)
            for number, detector in enumerate(self.detectors):
                detector.study(rows, [state.learned[number] for state in states])
        whole = history.finish(len(self.gatherer.fields))
        if not len(whole.rows):
            raise InputError("There is no usable record to fit on. Check that the records have numeric fields.")
        for key, own in _by_key(whole):
            if state := store.get(key):
                for detector, learned in zip(self.detectors, state.learned, strict=True):
                    detector.fit(learned, own)
        # The stream to come may begin at any time, and no key is late for it.
        store.progress = Progress(progress.records, progress.evictions, before.expirations, progress.refused)
        for state in store:
            state.tracker, state.clock = Tracker(state.key, state.tracker.labels), KeyClock()
            state.heard_at, state.is_idle = 0.0, False
        fitted = self._new_store(self.new_key, store.progress)
        fitted.adopt(store)
        fitted.changed.update(state.key for state in fitted)
        self.store = fitted

    def _history(
        self, store: KeyStore, batches: Iterable[Sequence[Any]], on_problem: OnProblem, history: HistoryBuilder
    ) -> Iterator[Rows]:
        count = 0
        for batch in batches:
            for table in self.reader.read(batch):
                rejected = dict(table.rejected)
                for index, cause in sorted(table.rejected + table.flawed):
                    on_problem(count + index, cause, index in rejected)
                if table.freed:
                    (nothing := Table.empty()).freed, table.freed = self.gatherer.release(table.freed), ()
                    history.add(nothing)
                steps = self._admit(store, table, Batch(batch, lambda _: {}, str))
                yield from (step for step in steps if isinstance(step, Rows))
            count += len(batch)
        self.reader.end()
        yield from self.gatherer.flush()

    def accept(self, state: KeyState) -> list[Event]:
        """If conditions are all that is open, it is they that are meant."""
        tracker = state.tracker
        anomaly = tracker.anomaly or (None if tracker.incidents else tracker.latest)
        evidence = anomaly.take_evidence() if anomaly else []
        for detector, learned in zip(self.detectors, state.learned, strict=True):
            if anomaly:
                detector.accept(learned, [own[detector.name] for own in evidence if detector.name in own])
            for subject, incident in tracker.conditions.items():
                if incident:
                    detector.accept_condition(learned, *subject)
        return tracker.close_all(self.rules, "accepted")

    def reset(self, state: KeyState) -> list[Event]:
        """The key stays, untrained. If it went, it would come back with a seed's models."""
        lines = self.let_go(state, "reset", is_kept=True)
        state.learned, state.was_warm, state.warned = self.untrained(state.key), False, ()
        state.tracker.forget()
        return lines

    def drop(self, state: KeyState, keeps_models: bool) -> list[Event]:
        (self.store.make_idle if keeps_models else self.store.remove)(state)
        return self.let_go(state, "dropped", is_kept=keeps_models)

    def target_down(self, target: str, reason: str, when: str) -> list[Event]:
        if self._is_paused(target, epoch_seconds(when)):
            return []
        told = {"feature": "up", "aspect": "value", "value": 0.0, "expected": 1.0, "share": 1.0}
        sign = Alert(0, when, {"target": target}, 0.0, [told | {"text": f"scrapes fail: {reason}"}])
        tracker = self.targets.setdefault(target, Tracker(target, {"target": target}))
        return tracker.begin(DOWN, f"{fingerprint(target)}-{when}.down", sign)

    def _is_paused(self, target: str, now: float) -> bool:
        """Whether the key that is scraped from a target is."""
        paused = (state for state in self.store if state.pause and now < state.pause.until)
        return any(f"//{state.tracker.labels.get('instance')}/" in f"{target}/" for state in paused)

    def target_up(self, target: str, when: str) -> list[Event]:
        tracker = self.targets.pop(target, None)
        return tracker.end(self._target_rules, DOWN, when, {"target": target}) if tracker else []

    def close_target(self, target: Key, outcome: str) -> list[Event]:
        return self.targets[target].close_all(self._target_rules, outcome) if target in self.targets else []

    def open_incidents(self) -> list[Event]:
        of_keys = (incident for state in self.store for incident in state.tracker.incidents)
        of_targets = (incident for tracker in self.targets.values() for incident in tracker.incidents)
        return [
            *(incident.closed(self.rules.read_time, "open") for incident in of_keys),
            *(incident.closed(epoch_seconds, "open") for incident in of_targets),
        ]

    def is_warm(self, state: KeyState) -> bool:
        pairs = zip(self.detectors, state.learned, strict=True)
        state.was_warm = state.was_warm or any(detector.is_warm(learned) for detector, learned in pairs)
        return state.was_warm

    def expectations(self, state: KeyState) -> list[Expectation]:
        """Of each field, those of the first detector that has any. An idle key has none."""
        if state.is_idle:
            return []
        pairs = zip(self.detectors, state.learned, strict=True)
        return next(filter(None, (detector.expectations(learned) for detector, learned in pairs)), [])

    def models(self, state: KeyState) -> Iterator[tuple[str, Model, list[str]]]:
        for detector, learned in zip(self.detectors, state.learned, strict=True):
            yield from detector.models(learned)

    def support_vectors(self, state: KeyState) -> int:
        return sum(one.support_vectors(learned) for one, learned in zip(self.detectors, state.learned, strict=True))

    def periods(self, state: KeyState) -> dict[str, float | None]:
        pairs = zip(self.detectors, state.learned, strict=True)
        return next(filter(None, (detector.periods(learned) for detector, learned in pairs)), {})

    def warnings(self, state: KeyState) -> Iterator[ModelWarning]:
        for detector, learned in zip(self.detectors, state.learned, strict=True):
            yield from (ModelWarning(state.key, *warning) for warning in detector.warnings(learned))

    def _check_health(self, rows: int) -> None:
        due, self._rows_unchecked = divmod(self._rows_unchecked + rows, ROWS_PER_HEALTH_CHECK)
        for _ in range(due and min(due, len(self.store))):
            self._unchecked = self._unchecked or [state.key for state in self.store]
            if state := self.store.get(self._unchecked.pop()):
                for warning in self.warnings(state):
                    if warning.kind not in state.warned:
                        state.warned += (warning.kind,)
                        self._log(warning)

    def _log(self, warning: ModelWarning) -> None:
        self._warnings[warning.kind] += 1
        if (count := self._warnings[warning.kind]) <= MOST_WARNINGS_LOGGED or str(count).rstrip("0") == "1":
            key = "" if warning.key is None else f" of the key {warning.key!r:.80}"
            view = f" for the view {warning.view!r}" if len(self.settings.views) > 1 else ""
            tally = f" This has been so for {count:,} keys; inspect lists them." * (count >= MOST_WARNINGS_LOGGED)
            log.warning("Check the model%s%s. %s%s", key, view, warning.message, tally)

    @property
    def watched(self) -> list[str]:
        """The rows' fields, less those that have gone or are ignored."""
        free = set(self.gatherer.free_columns)
        return [name for column, name in enumerate(self.gatherer.fields) if column not in free]

    def ignored_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.gatherer.fields) if self.gatherer.rules_out(name)]

    def forget(self, columns: Sequence[int]) -> None:
        """Make every key, and every key to come, forget the fields in these columns."""
        self.forgotten.update(columns)
        for state in self.store if columns else ():
            self.store.changed.add(state.key)
            for detector, learned in zip(self.detectors, state.learned, strict=True):
                detector.forget(learned, columns)

    def read_like(self, seed: "Pipeline") -> None:
        """Read records as a seed does, so that the rows fit its models."""
        self.reader.start_from(seed.reader)
        self.gatherer.start_from(seed.gatherer)
        self.forgotten = {*self.ignored_columns(), *self.gatherer.free_columns}

    def header(self) -> dict[str, Any]:
        """All but the keys' own state."""
        return {
            "count": self.count,
            "identity": self.identity,
            "by_scrape": self.by_scrape,
            "features": self.gatherer.fields,
            "record_fields": self.reader.schema.features,
            "reader": self.reader.export(),
            "gatherer": self.gatherer.export(),
            "progress": self.store.progress,
            "targets": [(name, tracker.export()) for name, tracker in self.targets.items()],
        }

    def export_key(self, state: KeyState) -> dict[str, Any]:
        pairs = zip(self.detectors, state.learned, strict=True)
        return {
            "key": state.key,
            "labels": state.tracker.labels,
            "learned": {detector.name: detector.export(learned) for detector, learned in pairs},
            "gathered": state.gathered,
            "readings": self.reader.rates.readings.get(state.key),
            "tracker": state.tracker.export(),
            **{name: getattr(state, name) for name in KeyState.STORED},
        }

    def restore_key(self, saved: dict[str, Any]) -> KeyState:
        """A detector that the key had not when it was saved starts from nothing."""
        key, stored = saved["key"], saved["learned"]
        if saved["readings"]:
            self.reader.rates.readings[key] = msgspec.convert(saved["readings"], Readings)
        return KeyState(
            key,
            Tracker.restore(key, saved["labels"] or self.reader.labels(key), saved["tracker"]),
            [one.restore(stored[one.name]) if one.name in stored else one.start(key) for one in self.detectors],
            self.gatherer.start(key, saved["gathered"]),
            **{name: msgspec.convert(saved[name], kind) for name, kind in KeyState.STORED.items()},
        )


def _states(store: KeyStore, rows: Rows) -> list[KeyState]:
    store.changed.update(rows.keys)
    return [state for state in map(store.get, rows.keys) if state]


def _by_key(history: History) -> Iterator[tuple[Key, History]]:
    if history.keys is None:
        yield None, history
        return
    table = Table.empty()
    table.keys = history.keys
    rows = Rows.of(table)
    for key, own in zip(rows.keys, rows.of_each(range(len(rows.keys))), strict=True):
        seconds, offsets = (None if column is None else column[own] for column in (history.seconds, history.offsets))
        yield key, History(history.rows[own], None, seconds, offsets)
