"""What is learned of one field's waveform, from its warm-up through changes of speed to a new normal.

Compiled code judges and learns each record. Every few cycles it stops for a review, which is counted in
samples and so does not depend on batches.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, Self

import msgspec
import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import CYCLE, MAX_PERIOD, SPECTRUM
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.svm.state import RBF
from stream_ocsvm.engine.waveforms import judging
from stream_ocsvm.engine.waveforms.signal import BINS, LONGEST_GAP, SEGMENT, SEGMENTS, SPECTRUM_SPAN, Signal
from stream_ocsvm.engine.waveforms.views import SHARPNESS, View
from stream_ocsvm.features import waveforms
from stream_ocsvm.features.waveforms import (
    NEVER,
    NO_PERIOD,
    SAME_PERIOD,
    SIZE,
    STRETCHES,
    Engine,
    find_period,
    in_samples,
    samples,
)

FINEST = 0.01  # of the signal's deviation, the least difference that counts
SIZE_FINEST, SIZE_THRESHOLD = 0.02, 0.2  # as logarithms
LEAST_RATIO, SIZE_RATIO = 1.9, 2.5  # of a threshold to the usual peak. Distances vary more where features are few.
GLITCH = 5.0  # in usual swings from the middle
ODD_BLOCK = 2.0  # times the peak of any but the oddest blocks
WORSE = 1.05  # times the excess, at which an alert gets reasons of its own
WAKING = 5.0  # times its deviation so far, at which a young signal is that of a machine that has started

# In blocks, which are whole cycles.
SHORTEST_BLOCK = 64  # samples
SETTLING = 4  # before a machine's scores say anything of the threshold
WARM_UP, SHORTEST_FIT = 12, 8
YOUTH = 64  # cycles, in which a model has yet to meet the rarer of the normal shapes
LASTING = 16  # an episode is then a new state, and no longer a few odd cycles

SPEED_STEP = 0.04  # the least change of speed that is followed, and the most that a spectrum's mask allows for
SPEED_JUMP = 0.08  # a change of speed that alerts, and is at least so large, has to be learned
# A new period is looked for in so many cycles, and must then differ by so much. The fewer, the more jitter shows.
SPEED_SEARCHES = ((16, SPEED_STEP), (6, 0.1), (48, 0.5))

BASELINE, BASELINE_CYCLES = 4096, 40
SPECTRUM_YOUTH = 16_384  # samples, after which a spectrum learns no more, so that slow wear alerts
SPECTRUM_BUDGET, SPECTRUM_FINEST, SPECTRUM_THRESHOLD = 32, 0.2, 0.7
# The mask, in usual powers. A median of few segments falls further than it rises.
RISE, FALL = 3.0, 20.0
PAST_WEAKEST, OTHER_SPEED = 2.0, 2.0  # further margins


class News(Enum):
    ALERT = auto()
    PERIOD = auto()  # is known, or is known to be none
    SPEED = auto()
    NEW_NORMAL = auto()


class Course(msgspec.Struct):
    """Where a field is in its life. Times and lengths are counts of samples."""

    period: float = NO_PERIOD
    cycles: int = 1  # in a span. A change of speed keeps this, so that the stretches look as before.
    told: float = NO_PERIOD  # the period that was last announced
    baseline_period: float = NO_PERIOD  # at which the usual spectrum was taken
    is_given: bool = False
    is_started: bool = False
    first: int = 0  # what came before has no bearing on the period
    due: int = waveforms.FIRST_SEARCH
    search_at: int = 0
    baseline_at: int = NEVER
    odd_since: int = -NEVER  # the first and last alert of the latest episode
    odd_at: int = -NEVER
    kept: bytes = b""  # its samples, once it is over
    kept_end: int = 0
    reasons: list[dict[str, Any]] = []  # those that were last worked out, and how long and how far they hold
    reasons_until: int = 0
    reasons_below: float = 0.0


class WaveformModel:
    def __init__(self, settings: MonitorSettings, engine: Engine, given: float | str | None) -> None:
        self._settings, self._engine, self.given = settings, engine, given
        self.signal, self.course = waveforms.new_signal(), Course()
        self.views: dict[str, View] = {}
        self._is_fitting = False

    @property
    def is_warm(self) -> bool:
        return any(view.threshold > 0 for view in self.views.values())

    @property
    def _span(self) -> float:
        return self.course.period * self.course.cycles or waveforms.PLAIN_SPAN

    @property
    def _block(self) -> int:
        return round(self._span * math.ceil(SHORTEST_BLOCK / self._span))

    @property
    def _baseline(self) -> int:
        """The samples that make a spectrum's mask. Long cycles fall among its segments in many ways."""
        return min(max(BASELINE, BASELINE_CYCLES * self._block), waveforms.ROOM)

    @property
    def _stretches(self) -> list[View]:
        return [view for name, view in self.views.items() if name != SPECTRUM]

    # Judging

    def judge(self, values: Array, times: Array | None, excess: Array) -> Iterator[tuple[int, News]]:
        """Write each record's excess. Pause at each that alerts or changes something, with the views as they are."""
        engine, job = self._engine, self._engine.job
        for start in range(0, len(values), judging.ROWS):
            count, row = min(judging.ROWS, len(values) - start), 0
            engine.values[:count] = values[start : start + count]
            engine.times[:count] = math.nan if times is None else times[start : start + count]
            while row < count:
                self._run(self.signal, self.views.values(), row, count)
                excess[start + row : start + job.row] = engine.excess[row : job.row]
                row = job.row
                if excess[start + row - 1] > 1:
                    self._note_alert()
                    yield start + row - 1, News.ALERT
                if self.signal.count >= self.course.due and not self.signal.missing and (news := self._review()):
                    yield start + row - 1, news

    def _run(self, signal: Signal, views: Iterable[View], row: int = 0, rows: int = 0) -> None:
        job, adapt_after = self._engine.job, self._settings.adapt_after
        learns = {None: judging.WHILE_YOUNG, 0: judging.EVERYTHING}.get(adapt_after, judging.WHAT_IS_NORMAL)  # type: ignore[arg-type]
        job.learns = judging.WHAT_IS_TRUSTED if self._settings.frozen else learns
        job.row, job.rows, job.due = row, rows, self.course.due
        self._engine.run(judging.JUDGE, signal, list(views))

    @property
    def _is_troubled(self) -> bool:
        """Whether the latest episode goes on, which it does for as long as its incident would."""
        pause = in_samples(self._settings.close_after, self.signal)
        return self.signal.count - self.course.odd_at <= max(3 * self._span, min(pause, self.signal.room // 4))

    def _note_alert(self) -> None:
        course, count = self.course, self.signal.count
        if not self._is_troubled:
            course.odd_since, course.kept = count, b""
        course.odd_at, course.due = count, min(course.due, count + self._block)

    def reasons(self, excess: float, work_out: Callable[[Self], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """Of the alert at hand. They cost far more than a verdict, so they serve a while unless it gets worse."""
        course, count = self.course, self.signal.count
        if count >= course.reasons_until or excess >= course.reasons_below:
            course.reasons, course.reasons_below = work_out(self), WORSE * excess
            course.reasons_until = count + self._block // 2
        return course.reasons

    def _review(self) -> News | None:
        course, signal, is_troubled = self.course, self.signal, self._is_troubled
        waveforms.read_clock(signal)
        course.due = signal.count + max(self._block, SEGMENT // 2) * (1 if is_troubled else 4)
        if course.odd_at > 0 and not course.kept and not is_troubled:
            course.kept, course.kept_end = self._episode().tobytes(), signal.count
        if self._settings.frozen and not self._is_fitting:
            return None
        if is_troubled and self._has_woken():
            self._start_over(course.odd_since)
            return News.NEW_NORMAL
        # A period that comes with alerts may be the fault's.
        news = self._search() if signal.count >= course.search_at and not is_troubled else None
        if not course.is_started:
            course.due = course.search_at
            return None
        if signal.count >= course.baseline_at:
            self._take_baseline()
        if self._is_fitting:
            self._discount_odd_blocks()
        records, seconds = self._settings.adapt_limits()
        if is_troubled and (
            (lasted := course.odd_at - course.odd_since) >= records > 0 or lasted * signal.pace >= seconds
        ):
            self.accept()
            return News.NEW_NORMAL
        return news or self._follow_speed(is_troubled)

    # The warm-up

    def _search(self, is_last_chance: bool = False) -> News | None:
        """Look for the period, and start once enough cycles have come. A young signal may show a longer one yet."""
        course, signal = self.course, self.signal
        values, age = samples(signal, course.first), signal.count - course.first
        if not course.is_started and not np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf):
            course.first, course.search_at = max(signal.count - 1, 0), signal.count + waveforms.FIRST_SEARCH
            return None
        if 2 <= (period := in_samples(self.given, signal)) <= MAX_PERIOD:
            course.is_given, course.search_at, self.signal = True, NEVER, waveforms.with_room_for(signal, period)
        else:
            period = find_period(values, course.period) if course.is_started else find_period(values) or course.period
            course.search_at = course.first + round(age * waveforms.SEARCH_GROWTH) if age < signal.room else NEVER
        if course.is_started and abs(period - course.period) <= SAME_PERIOD * period:
            if course.is_given:
                self._set_period(period)
            return None
        course.period, course.cycles = period, waveforms.cycles_in_span(period)
        course.is_started, course.baseline_at, self.views = False, NEVER, {}
        needed = min(WARM_UP * self._block if period else waveforms.PATIENCE, self.signal.room)
        needed = SHORTEST_FIT * self._block if is_last_chance else max(needed, self._settings.warmup)
        if age < needed:
            course.search_at = min(course.search_at, course.first + needed)
            return None
        self._start()
        return News.PERIOD

    def _start(self) -> None:
        """Make the views, and have them learn the samples so far."""
        signal, course = self.signal, self.course
        values = self._without_glitches(samples(signal, course.first))
        waveforms.overwrite(signal, values)
        first, deviation = signal.count - len(values), float(np.nanstd(values)) or 1.0
        for name, stretch in STRETCHES.items() if CYCLE in self._settings.views else ():
            budget = max(int(self._settings.budget * stretch.budget), 2)
            self.views[name] = view = self._configured(waveforms.new_view(name, budget))
            view.young_until = first + max(round(YOUTH * self._span), waveforms.PATIENCE)
            if name == SIZE:
                view.usual = _size_units(values, deviation)
                view.finest, view.least_threshold, view.least_ratio = SIZE_FINEST, SIZE_THRESHOLD, SIZE_RATIO
            else:
                view.unit = max(stretch.unit * deviation * math.sqrt(stretch.features), waveforms.TINY**0.5)
                view.finest = view.least_threshold = FINEST / max(stretch.unit, 1.0)
        self._set_period(course.period)
        self._trust(self._stretches, first, first + SETTLING * self._block, signal.count)
        self._run(signal, self._stretches)
        self._discount_odd_blocks()
        course.is_started, course.told = True, course.period
        if SPECTRUM in self._settings.views:
            course.baseline_at = first + self._baseline

    def _discount_odd_blocks(self) -> None:
        """An odd cycle among trusted ones is learned, but must not put the threshold out of other faults' reach."""
        for view in self._stretches:
            if count := len(peaks := view.peaks[: view.blocks]):
                np.minimum(peaks, ODD_BLOCK * np.sort(peaks)[-1 - min(3 + count // 8, count // 2)], out=peaks)
                self._engine.run(judging.RECONSIDER, self.signal, [view])

    def _has_woken(self) -> bool:
        """Whether all that a young signal has shown so far was the noise of a machine at rest."""
        course, signal = self.course, self.signal
        if course.period or course.search_at == NEVER or self._settings.adapt_after is None:
            return False
        before, since = samples(signal, course.first, course.odd_since - self._block), samples(signal, course.odd_since)
        if len(since) < waveforms.FIRST_SEARCH or not np.isfinite(before).any():
            return False
        return bool(np.nanstd(since) > WAKING * np.nanstd(before) and find_period(since))

    def _start_over(self, first: int) -> None:
        """Warm up again, on the samples from `first` on."""
        self.course, self.views = Course(first=first, due=0), {}

    def _without_glitches(self, values: Array) -> Array:
        """Blank the odd wild reading, which would raise the threshold out of reach."""
        block, known = self._block, values[np.isfinite(values)]
        if len(known) < 3 * block:
            return values
        swing = np.quantile(np.ptp(known[: len(known) // block * block].reshape(-1, block), axis=1), 0.25)
        low, middle, high = np.quantile(known, [0.01, 0.5, 0.99])
        return np.where(abs(values - middle) > GLITCH * max(swing, high - low), np.nan, values) if swing else values

    def _configured(self, view: View) -> View:
        for machine in (view.common, view.rare):
            machine.kernel, machine.is_radial, machine.bound_per_weight = RBF, True, 1e200
            machine.budget, machine.tol = machine.capacity, self._settings.tol
        view.least_ratio = view.least_ratio or LEAST_RATIO
        return view

    def _set_period(self, period: float) -> None:
        self.course.period = period
        span = self._span
        self.signal.bridged_gap = max(span / STRETCHES[CYCLE].features, waveforms.BRIDGED_GAP)
        for name, view in self.views.items():
            if name in STRETCHES:
                view.span, view.hop = span * STRETCHES[name].share, max(int(span / STRETCHES[name].hops), 1)
                view.lag, view.block_size = math.ceil(max(view.span, span / 2)), self._block
                self._set_rates(view)

    def _set_rates(self, view: View) -> None:
        rate, signal = self._settings.alert_rate, self.signal
        assert rate is not None
        view.rate = durations.per_second(rate) * (signal.pace or 1) if isinstance(rate, str) else rate
        view.fading = 0.5 ** (view.block_size / in_samples(self._settings.half_life, signal))

    def _trust(self, views: Iterable[View], first: int, calibrates_from: int, until: int) -> None:
        """Have views learn all of these samples, going back for those that have passed."""
        for view in views:
            view.next_end, view.block_end, view.excess = first + 1, first + view.block_size, math.nan
            view.peak = view.pending_peak = view.total = view.scores = 0
            view.calibrates_from, view.trusted_until = calibrates_from, NEVER if self._is_fitting else until

    def fit(self, values: Array, times: Array | None) -> None:
        """Learn a whole history that is known to be good."""
        self._is_fitting, step = True, waveforms.ROOM
        for start in range(0, len(values), step):
            piece = values[start : start + step]
            for part in np.split(np.arange(len(piece)), [waveforms.PATIENCE] if start == 0 else []):
                own = self._without_glitches(piece[part]) if self.course.is_started else piece[part]
                list(self.judge(own, None if times is None else times[start + part], np.empty(len(part))))
        signal, course = self.signal, self.course
        waveforms.read_clock(signal)
        if not course.is_started:
            self._search(is_last_chance=True)
        if signal.count >= course.baseline_at - self._baseline + BASELINE // 2:
            self._take_baseline()
        self._run(self.signal, self.views.values())
        for view in self.views.values():
            view.trusted_until = view.young_until = signal.count
        self._is_fitting = False
        if course.is_started:
            course.search_at = NEVER
        self.interrupt()

    def interrupt(self) -> None:
        """Say that the next record does not follow on from the last, so that no stretch spans the two."""
        self.signal.missing, self.signal.latest_time = LONGEST_GAP, math.nan

    # The spectrum

    def _widen_mask(self, view: View, signal: Signal, first: int) -> bool:
        """Let in the spectra from `first` on, and what a small change of speed would make of them."""
        ends = range(signal.count, min(first + SPECTRUM_SPAN, signal.count) - 1, -SEGMENT)
        ranked = [self._engine.segments() for end in ends if not math.isnan(self._engine.look(signal, view, end))]
        if not ranked:
            return False
        weak, spectra, strong = np.array(ranked).swapaxes(0, 1)[[1, SEGMENTS // 2, -2]]
        usual = np.median(spectra, axis=0)
        if not view.threshold:
            self.course.baseline_period = self.course.period
            view.common.gamma = view.rare.gamma = SHARPNESS / SPECTRUM_FINEST**2
            view.usual, view.low[:], view.high[:] = usual, np.inf, 0.0
            view.unit = waveforms.DYNAMIC_RANGE * usual.max() + waveforms.TINY
        # Where some segments hold a pulse and others none, a median may be of either kind.
        low = np.minimum((usual + view.unit) / FALL, (weak.min(axis=0) + view.unit) / PAST_WEAKEST)
        _let_in(view, low, np.maximum((usual + view.unit) * RISE, strong.max(axis=0)))
        return True

    def _take_baseline(self) -> None:
        signal, course = self.signal, self.course
        first = max(course.baseline_at - self._baseline, signal.count - signal.room)
        view = self.views.get(SPECTRUM) or self._configured(waveforms.new_view(SPECTRUM, SPECTRUM_BUDGET))
        if not self._widen_mask(view, signal, first):
            return
        view.span, view.lag = SPECTRUM_SPAN, 0
        view.hop, view.block_size = SEGMENT // 2, max(2 * SEGMENT, self._block)
        view.finest, view.least_threshold = SPECTRUM_FINEST, SPECTRUM_THRESHOLD
        view.threshold = max(view.threshold, SPECTRUM_THRESHOLD)
        view.learns_until = first + max(SPECTRUM_YOUTH, YOUTH * self._block)
        self._set_rates(view)
        self._trust([view], first + SPECTRUM_SPAN, first + 2 * SPECTRUM_SPAN, signal.count)
        self._run(signal, [view])  # with no lag, or a short history would teach it nothing
        self.views[SPECTRUM], course.baseline_at, view.lag = view, NEVER, SPECTRUM_SPAN

    # Changes

    def _follow_speed(self, is_troubled: bool) -> News | None:
        """Take another period if the cycles are the known ones at that length."""
        course, signal = self.course, self.signal
        for cycles, least in SPEED_SEARCHES[: None if is_troubled else 1] if course.period else ():
            first = signal.count - max(round(cycles * course.period), waveforms.FIRST_SEARCH)
            period = NO_PERIOD if course.is_given else find_period(samples(signal, first))
            if period and (change := abs(period / course.period - 1)) >= least and self._fits(period):
                self._set_period(period)
                if is_troubled and change >= SPEED_JUMP:
                    self._learn_speed()
                elif SPECTRUM in self.views:
                    self._stretch_mask(self.views[SPECTRUM])
                if abs(period / course.told - 1) < (SPEED_JUMP if is_troubled else SAME_PERIOD):
                    return None
                course.told = period
                return News.SPEED
        return None

    def _learn_speed(self) -> None:
        """Sharp edges now fall elsewhere among the features, and every tone has moved."""
        course, count, block = self.course, self.signal.count, self._block
        self._trust(
            self._stretches, count - round(3 * self._span), count + SETTLING * block, count + SHORTEST_FIT * block
        )
        for view in self._stretches:
            view.young_until = max(view.young_until, count + LASTING * block)
        self.views.pop(SPECTRUM, None)
        course.baseline_at = count + self._baseline if SPECTRUM in self._settings.views else NEVER
        course.search_at = NEVER

    def _stretch_mask(self, view: View) -> None:
        """Let in the usual tones at the present speed. Resonances stay where they are, so nothing is let go."""
        usual, speed = view.usual + view.unit, self.course.baseline_period / self.course.period
        _let_in(view, usual / FALL / OTHER_SPEED, usual * RISE * OTHER_SPEED, speed)

    def _fits(self, period: float) -> bool:
        """Whether the last cycles look normal at this period, and more so than at the present one."""
        signal, span = self.signal, period * self.course.cycles
        if not waveforms.SHORTEST_SPAN / 4 <= span <= signal.room / 3:
            return False
        if (view := self.views.get(CYCLE)) is None:
            return True
        ends = np.linspace(signal.count - 2 * span, signal.count, 32).astype(int).tolist()
        present = []
        for end in ends:
            is_hidden = math.isnan(self._engine.look(signal, view, end))
            present.append(math.nan if is_hidden else view.common_distance)
        view.span = span
        try:
            other = np.mean([self._engine.look(signal, view, end) for end in ends])
        finally:
            view.span = self._span
        return bool(other < np.mean(present) and other <= view.threshold)

    def _episode(self) -> Array:
        """The samples of the latest episode, with the stretches and spectra that lead up to it."""
        return samples(self.signal, self.course.odd_since - max(2 * math.ceil(self._span), SPECTRUM_SPAN))

    def accept(self) -> None:
        """Make the latest episode normal, beside what was normal before."""
        course, signal, block = self.course, self.signal, self._block
        if course.odd_at < 0 or not course.is_started:
            return
        values, end = (np.frombuffer(course.kept), course.kept_end) if course.kept else (self._episode(), signal.count)
        since = max(course.odd_since, end - len(values))
        goes_on, is_lasting = signal.count - course.odd_at <= 2 * self._span, course.odd_at - since >= SETTLING * block
        course.odd_since, odd_at, course.odd_at, course.kept = -NEVER, course.odd_at, -NEVER, b""
        if goes_on and is_lasting and not course.is_given and (period := find_period(samples(signal, since))):
            if not course.period:  # it has begun to repeat, and what was learned is of no use for that
                self._start_over(since)
                return
            if abs(period / course.period - 1) > SAME_PERIOD:
                course.cycles, course.told = waveforms.cycles_in_span(period), period
                self._set_period(period)
        past = waveforms.new_signal(signal.room)
        past.count = end
        waveforms.overwrite(past, values)

        # Only a new state may move the threshold, and only by its second half, when its shapes are known.
        calibrates_from = (since + odd_at) // 2 if odd_at - since >= LASTING * block else NEVER
        self._trust(self._stretches, since - math.ceil(self._span), calibrates_from, end)
        self._run(past, self._stretches)
        grace = (WARM_UP if is_lasting else 2) * self._block if goes_on else 0
        self._trust(self._stretches, signal.count, signal.count + grace // 2, signal.count + grace)

        if (view := self.views.get(SPECTRUM)) and (is_lasting or view.odd_at >= since - view.hop):
            self._widen_mask(view, past, since - SPECTRUM_SPAN)
            if goes_on:
                course.baseline_at = signal.count + self._baseline
                self._trust([view], signal.count, NEVER, course.baseline_at + 4 * max(block, SEGMENT))
            view.excess = math.nan

    # Storing

    def export(self) -> dict[str, Any]:
        return {
            "course": msgspec.structs.asdict(self.course),
            "signal": self.signal.export(),
            "views": {name: view.export() for name, view in self.views.items()},
            "given": self.given,
            "rates": [self._settings.alert_rate, self._settings.half_life],
        }

    def restore(self, saved: dict[str, Any]) -> Self:
        self.course, self.signal = msgspec.convert(saved["course"], Course), waveforms.restore_signal(saved["signal"])
        if not 0 <= self.course.period <= self.signal.room:
            raise ValueError("a period is longer than its signal")
        for name in [*STRETCHES, SPECTRUM]:
            if name in saved["views"]:
                self.views[name] = view = self._configured(View.restore(saved["views"][name], "f4"))
                self._check(name, view)
                gaps = view.common.gap.copy(), view.rare.gap.copy()  # lower bounds, which placing would make exact
                self._engine.run(judging.RESTORE, self.signal, [view])
                view.common.gap, view.rare.gap = gaps
                if saved["rates"] != [self._settings.alert_rate, self._settings.half_life]:
                    self._set_rates(view)
                    self._engine.run(judging.RECONSIDER, self.signal, [view])
        if saved["given"] != self.given:
            self.course.is_given = False
            if self.given:
                self.course.search_at = self.course.due = 0
        return self

    def _check(self, name: str, view: View) -> None:
        """Compiled code does not check indices, so every number that becomes one is checked here."""
        signal, blank = self.signal, waveforms.new_view(name)
        is_sound = (view.features, view.kind) == (blank.features, blank.kind)
        is_sound &= 2 <= view.capacity <= max(self._settings.budget, SPECTRUM_BUDGET)
        is_sound &= (
            view.hop > 0 and min(view.blocks, view.verdicts) >= 0 and 1 <= view.span <= signal.room and view.rate > 0
        )
        is_sound &= view.next_end > signal.count - 2 * signal.room and view.block_size > 0
        for machine in (view.common, view.rare):
            is_sound &= 0 <= machine.pivot < max(machine.size, 1) and 0 <= machine.size <= machine.capacity
        if not is_sound:
            raise ValueError(f"the view {name!r} contradicts itself")


def _let_in(view: View, low: Array, high: Array, speed: float = 1.0) -> None:
    """Widen a spectrum's mask to these limits, as they would be at about that many times the speed."""
    bins = np.arange(1, BINS + 1)
    is_near = abs(bins[:, None] - speed * bins) <= max(speed, 1) + SPEED_STEP * bins[:, None]
    view.low = np.minimum(view.low, np.where(is_near, low, np.inf).min(axis=1))
    view.high = np.maximum(view.high, np.where(is_near, high, 0.0).max(axis=1))


def _size_units(values: Array, deviation: float) -> Array:
    """A figure that is well below its unit counts as nothing. So does a step of a coarse reading."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    step, bends = steps.min() if len(steps) else 0.0, np.nan_to_num(np.diff(values, 2)) / 2
    spread, roughness = deviation / 8 + step / 2, math.sqrt(np.mean(bends**2)) / 2 + FINEST * deviation + step / 2
    return np.array([4 * spread, spread, roughness, 4 * roughness])
