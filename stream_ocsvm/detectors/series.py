"""Judges a key's scrapes: each series has a forecaster, and the key has one decision.

The rule is in engine/series: moves.py weighs each series, and evidence.py decides.
"""

import logging
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import PACE, MonitorSettings
from stream_ocsvm.engine.context.forecaster import FIRST_VALUES, MOVEMENT
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.series import evidence, readings
from stream_ocsvm.engine.series.roster import (
    BRIEF,
    COUNTER,
    GONE,
    HABITUAL,
    KIND,
    READING,
    SMALL,
    SUPERSEDED,
    TIME,
    TOLERATED,
    YOUNG,
    ScrapeJob,
)
from stream_ocsvm.features import forecasts
from stream_ocsvm.features.forecasts import Forecaster, ForecastMaker, Forecasts
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.gathering.scrapes import MOST_SERIES, Scrape, Scrapes
from stream_ocsvm.records import History, Key, covers, setting_for
from stream_ocsvm.records.keys import series_name
from stream_ocsvm.records.scrapes import metric_and_labels, names_of

from .contract import Bands, Detector, Expectation, Findings, Reason, SeriesBands
from .forecast import surprise_reason
from .series_kin import Kinship
from .series_state import KeySeries
from .series_units import comparable_unit, speller

log = logging.getLogger(__name__)

MOST_REASONS = 5
MOST_EVIDENCE = 32  # series of one alert
SWEEP_EVERY, SETTLE_EVERY = 256, 8  # scrapes between looks for series that have gone, and for heirs whose trial is over
SHORTEST_WAIT = 26 * 3600.0  # seconds for which a series that has gone is kept, unless it lived for longer
NOTHING = 1e-25  # a forecaster keeps its noise a little above 0
THRESHOLD, FAULTS_A_DAY = 2.6, 1.44  # at the preset's alert rate
FAULT_SECONDS = 480.0  # makes a share of the time into a number of faults
OUTCOMES = {GONE: "gone", SUPERSEDED: "superseded"}
HINDRANCES = {HABITUAL: "usual", TOLERATED: "tolerance", SMALL: "small", BRIEF: "brief", YOUNG: "warmup"}


def _faults_a_day(alert_rate: float | str | None) -> float:
    if isinstance(alert_rate, str):
        return evidence.DAY * durations.per_second(alert_rate)
    return evidence.DAY * alert_rate / FAULT_SECONDS if alert_rate else FAULTS_A_DAY


class SeriesDetector(Detector[KeySeries]):
    name = "series"

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        super().__init__(settings, gatherer)
        self._warmup = settings.warmup + FIRST_VALUES
        self._kinship = Kinship(gatherer.reader.labels, self._warmup)
        self._allowance = lru_cache(maxsize=4096)(self._read_allowance)
        self._makers = [ForecastMaker(settings.adapt_after, is_frozen) for is_frozen in (False, True)]
        self._close_after = durations.limits(settings.close_after or None)
        self._faults_a_day = _faults_a_day(settings.alert_rate)
        self._threshold = THRESHOLD * min(max((FAULTS_A_DAY / self._faults_a_day) ** 0.1, 0.75), 1.5)
        self._has_warned = False

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return isinstance(gatherer, Scrapes)

    def start(self, key: Key) -> KeySeries:
        return KeySeries(key)

    def judge(self, rows: Rows, states: Sequence[KeySeries], wants_bands: bool) -> Findings:
        found = Findings.unscored(len(rows))
        found.series_bands = [] if wants_bands else None
        self._run(rows, states, self.settings.frozen, found)
        return found

    def study(self, rows: Rows, states: Sequence[KeySeries]) -> None:
        self._run(rows, states, False, None)

    def fit(self, state: KeySeries, history: History) -> None:
        """The stream to come may begin at any time, so no counter goes on from its last reading."""
        state.end_fault()
        state.roster.reading[:] = state.roster.latest_time = math.nan

    # A batch of scrapes

    def _run(self, rows: Rows, states: Sequence[KeySeries], is_frozen: bool, found: Findings | None) -> None:
        """Judge many scrapes at a time, stopping only where a key's series change."""
        scrapes, owned = list(rows.gathered), [states[owner] for owner in rows.owners.tolist()]
        start, waiting, slots = 0, set[KeySeries](), list[int]()

        def judge_waiting(stop: int) -> None:
            nonlocal start
            self._judge(rows, start, owned[start:stop], scrapes[start:stop], slots, is_frozen, found)
            start = stop
            waiting.clear()
            slots.clear()

        for row, (state, scrape) in enumerate(zip(owned, scrapes, strict=True)):
            own = list(map(state.slots.get, scrape))
            is_due = state.scrapes and not state.scrapes % (SETTLE_EVERY if state.has_heirs else SWEEP_EVERY)
            if None in own or is_due:
                new = sorted(scrape.keys() - state.slots.keys()) if None in own else []
                siblings = self._kinship.sibling_keys(state, new) if new else []
                if state in waiting or siblings:
                    judge_waiting(row)
                if is_due and not is_frozen:
                    self._tidy(state, scrape)
                if not self._admit(state, new, siblings, scrape):
                    scrape = scrapes[row] = {name: scrape[name] for name in scrape if name in state.slots}
                own = list(map(state.slots.get, scrape))
            slots.extend(own)
            waiting.add(state)
            state.scrapes += 1
            if state.scrapes == self._warmup + 1:
                self._kinship.enrol(state)
            if not scrape and not is_frozen:
                judge_waiting(row + 1)
                self._leave(state)
        judge_waiting(len(scrapes))

    def _judge(
        self,
        rows: Rows,
        start: int,
        states: list[KeySeries],
        scrapes: list[Scrape],
        slots: list[int],
        is_frozen: bool,
        found: Findings | None,
    ) -> None:
        """Judge the rows from `start` on, given the state and the scrape of each, and the slot of each sample."""
        if not states:
            return
        own, table, job = slice(start, start + len(states)), rows.table, self._job(len(slots), len(states), is_frozen)
        sizes = np.fromiter(map(len, scrapes), np.intp, len(scrapes))
        job.rosters[:], job.ends[:], job.slots[:] = [state.roster.address for state in states], sizes.cumsum(), slots
        job.times[:] = math.nan if table.seconds is None else table.seconds[own]
        job.readings = np.frombuffer(b"".join(chain.from_iterable(map(dict.values, scrapes)))).reshape(-1, READING)
        entry_point(readings.run, "void(int64)")(job.address)
        varying = np.flatnonzero(job.forecaster >= 0)
        of_scrape = np.repeat(np.arange(len(states)), sizes)[varying]
        offsets = None if table.offsets is None else table.offsets[own][of_scrape]
        made = self._forecast(job, states, varying, of_scrape, offsets, is_frozen)
        entry_point(evidence.run, "void(int64)")(job.address)
        if found is not None:
            self._report(job, start, scrapes, made, varying, found)

    def _job(self, samples: int, scrapes: int, is_frozen: bool) -> ScrapeJob:
        job = ScrapeJob(room=samples, scrape_room=scrapes)
        job.count, job.is_frozen, job.warmup, job.pace = scrapes, is_frozen, self._warmup, PACE
        job.close_scrapes, job.close_seconds = self._close_after
        job.threshold, job.faults_a_day = self._threshold, self._faults_a_day
        return job

    def _forecast(
        self,
        job: ScrapeJob,
        states: list[KeySeries],
        varying: Array,
        of_scrape: Array,
        offsets: Array | None,
        is_frozen: bool,
    ) -> Forecasts:
        """Enter in the job what the forecasters make of the samples that vary."""
        firsts = np.flatnonzero(job.is_first_change[varying])
        for scrape, (value, count, *times) in zip(
            of_scrape[firsts], job.constant[varying[firsts]].tolist(), strict=True
        ):
            forecaster = forecasts.after_constant(value, int(count), *times) if count > 1 else forecasts.blank()
            states[scrape].forecasters.append(forecaster)
        forecasters, first_of = list[Forecaster](), {}
        for state in dict.fromkeys(states):
            first_of[state] = len(forecasters)
            forecasters += state.forecasters
        owners = np.fromiter(map(first_of.__getitem__, states), np.intp)[of_scrape] + job.forecaster[varying]
        values, seconds = job.bands[varying, 0], job.readings[varying, TIME]
        made = self._makers[is_frozen].apply(forecasters, owners, values, seconds, offsets)
        for part, column in enumerate((made.expected, made.low, made.high), 1):
            job.bands[varying, part] = np.where(abs(column) < NOTHING, 0.0, column)
        job.surprise[varying], job.oddness[varying] = made.surprise, made.oddness
        job.is_movement[varying] = is_movement = made.oddity == MOVEMENT
        job.error[varying] = np.where(is_movement, made.movement - made.usual_movement, made.values - made.expected)
        job.has_adopted[varying] = made.has_adopted
        return made

    def _report(
        self, job: ScrapeJob, start: int, scrapes: list[Scrape], made: Forecasts, varying: Array, found: Findings
    ) -> None:
        own, is_judged, ends = slice(start, start + len(scrapes)), ~np.isnan(job.excess), job.ends.tolist()
        found.score[own], found.excess[own] = job.score * is_judged, job.excess
        found.decision[own] = np.where(is_judged, job.threshold - job.score, 0.0)
        found.adapted.update((start + np.flatnonzero(job.has_adapted)).tolist())
        found.ended.update((start + at, OUTCOMES[job.ending.item(at)]) for at in np.flatnonzero(job.ending).tolist())
        for at in np.flatnonzero((job.whole_excess > 1) & (job.excess < 1)).tolist():
            found.withheld[start + at] = job.whole_excess.item(at), HINDRANCES[job.hindrance.item(at)]
        for at in np.flatnonzero(found.decision[own] < 0).tolist():
            names, first = list(scrapes[at]), ends[at] - len(scrapes[at])
            weights = job.weight[first : ends[at]]
            moved = np.flatnonzero(weights)
            # The name settles a tie, so that the order of a scrape's samples does not.
            ranked = sorted(zip((-weights[moved]).tolist(), map(names.__getitem__, moved), first + moved, strict=True))
            total, places = -sum(entry[0] for entry in ranked), varying.searchsorted([entry[2] for entry in ranked])
            found.because[start + at] = reasons = [
                _reason(made, place, name, job.readings[index]) | {"share": -weight / total}
                for (weight, name, index), place in zip(ranked[:MOST_REASONS], places.tolist(), strict=False)
            ]
            reasons[0]["moved"] = len(ranked)
            pairs = islice(zip(ranked, places.tolist(), strict=True), MOST_EVIDENCE)
            found.evidence[start + at] = {name: made.evidence(place) for (_, name, _), place in pairs}
        if found.series_bands is not None:
            bands, is_rate = job.bands.T.copy(), job.readings[:, KIND] == COUNTER
            found.series_bands += [
                SeriesBands(list(scrape), Bands(*bands[:, end - len(scrape) : end]), is_rate[end - len(scrape) : end])
                for scrape, end in zip(scrapes, ends, strict=True)
            ]

    # Series that come and go

    def _admit(self, state: KeySeries, new: list[str], siblings: list[KeySeries], scrape: Scrape) -> bool:
        """Give slots to new series, and return whether there was room for all."""
        if len(state.slots) + len(new) > MOST_SERIES:
            state.keep(state.is_heard(slice(len(state.slots))), scrape)
        admitted = new[: MOST_SERIES - len(state.slots)]
        if admitted:
            slots = state.add(admitted)
            self._allow(state, admitted, slots)
            self._kinship.bequeath(state, admitted, slots.start, siblings)
        if len(admitted) < len(new) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The key %.80r has %s series, so new ones are left out. Choose fewer, or more labels for `key`.",
                state.key, f"{MOST_SERIES:,}",
            )  # fmt: skip
        return len(admitted) == len(new)

    def _tidy(self, state: KeySeries, scrape: Scrape) -> None:
        """End the trials that are over, and forget the series that have gone for good."""
        roster = state.roster
        for slot in np.flatnonzero(roster.trial == 1).tolist():
            roster.trial[slot] = 0
            if (forecaster := state.forecaster_of(slot)) and not roster.blame[slot]:
                forecasts.accept(forecaster, ())  # an heir's level is its own
        state.has_heirs = bool(roster.trial.any())
        if not state.scrapes % SWEEP_EVERY:
            scrapes, seconds = durations.limits(self.settings.expire_after or None)
            longest, own = min(seconds, scrapes * max(roster.clock / state.scrapes, 1e-3)), slice(len(state.slots))
            wait = np.minimum(np.maximum(roster.heard_at - roster.born_at, SHORTEST_WAIT), longest)
            is_kept, unheard = (roster.clock - roster.heard_at <= wait)[own], np.flatnonzero(~state.is_heard(own))
            if len(unheard):
                is_kept[self._kinship.replaced(state, unheard.tolist(), ())] = False
            state.keep(is_kept, scrape)

    def _leave(self, state: KeySeries) -> None:
        """Pods come and go by the thousand, so one that has gone keeps only what its siblings cannot teach."""
        if siblings := self._kinship.sibling_keys(state, state.slots):
            of_pod = [slot for name, slot in state.slots.items() if self._kinship.names_pod(state, name)]
            state.keep(~np.isin(np.arange(len(state.slots)), self._kinship.replaced(state, of_pod, siblings)))

    def retire(self, state: KeySeries) -> None:
        """A host may come back, but a pod does not."""
        if not self.settings.frozen:
            state.keep(np.array([not self._kinship.names_pod(state, name) for name in state.slots], bool))

    def _allow(self, state: KeySeries, names: Sequence[str], slots: slice) -> None:
        roster = state.roster
        allowed = np.array([self._allowance(series_name(name)) for name in names]).reshape(-1, 4).T
        roster.unit[slots], roster.tolerance[slots], roster.tolerated_share[slots], roster.harmless_sign[slots] = (
            allowed
        )

    def _read_allowance(self, metric: str) -> tuple[int, float, float, float]:
        def setting(by_pattern: dict[str, Any]) -> Any:
            name = max(names_of(metric), key=lambda name: _closeness(name, by_pattern))
            return setting_for(name, by_pattern, None)

        unit, tolerance = comparable_unit(metric), setting(self.settings.tolerance)
        sign = {"up": -1.0, "down": 1.0}.get(setting(self.settings.direction), 0.0)
        if isinstance(tolerance, str):
            return unit, 0.0, float(tolerance.removesuffix("%")) / 100, sign
        return unit, math.nan if tolerance is None else tolerance, 0.0, sign

    # The rest of the contract

    def is_warm(self, state: KeySeries) -> bool:
        return bool(state.roster.is_warm)

    def accept(self, state: KeySeries, evidence: Sequence[Any]) -> None:
        by_slot: dict[int, list[Any]] = {slot: [] for slot in np.flatnonzero(state.roster.blame).tolist()}
        for name, own in chain.from_iterable(map(dict.items, evidence)):
            if name in state.slots:
                by_slot.setdefault(state.slots[name], []).append(own)
        for slot, own in by_slot.items():
            if forecaster := state.forecaster_of(slot):
                forecasts.accept(forecaster, own)
        state.end_fault()

    def export(self, state: KeySeries) -> Any:
        return state.export()

    def restore(self, saved: Any) -> KeySeries:
        state = KeySeries.restore(saved)
        self._allow(state, list(state.slots), slice(len(state.slots)))
        return self._kinship.enrol(state)

    def borrow(self, state: KeySeries, is_same_key: bool) -> KeySeries:
        copy = self.restore(state.export())
        copy.end_fault()
        return copy

    def expectations(self, state: KeySeries) -> list[Expectation]:
        """Those of the series that are still heard."""
        roster, is_heard = state.roster, state.is_heard(slice(len(state.slots)))
        return [
            Expectation(*metric_and_labels(name), *latest)
            for name, latest, heard in zip(state.slots, roster.latest.tolist(), is_heard.tolist(), strict=False)
            if heard
        ]


def _closeness(name: str, patterns: dict[str, Any]) -> int:
    """The length of the longest pattern that covers a name, not counting wildcards."""
    return max((len(pattern.replace("*", "")) for pattern in patterns if covers(pattern, name)), default=-1)


def _reason(made: Forecasts, place: int, series: str, reading: Array) -> Reason:
    metric, labels = metric_and_labels(series)
    is_rate = reading.item(KIND) == COUNTER
    spell = speller(metric, "" if not is_rate else " a scrape" if math.isnan(reading[TIME]) else "/s")
    told = surprise_reason(made, place, series, is_rate, spell)
    told |= {part: 0.0 for part in Bands._fields[1:] if abs(told[part]) < NOTHING}
    value, expected, low, high = (spell(told[part]) for part in Bands._fields)
    if "text" not in told and value != expected:  # or else it takes more digits than these
        told["text"] = f"{series} is {value}, expected {expected}" + f" (usually {low} to {high})" * (low != high)
    return {"feature": series, **told, "metric": metric, "labels": labels} | ({"rate": True} if is_rate else {})
