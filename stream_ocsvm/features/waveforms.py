"""Keeps a field as a signal, finds its period, and names the views of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.views import CYCLE, MAX_PERIOD
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.waveforms import judging
from stream_ocsvm.engine.waveforms.signal import BINS, FIGURES, INTERVALS, SEGMENT, Signal
from stream_ocsvm.engine.waveforms.views import OF_CURVE, OF_SIZE, OF_SPECTRUM, View

NEVER = 2**62  # as a count of samples
BRIDGED_GAP = 2.0  # samples, at least
ROOM = 16_384  # samples, of which a period that is to be found takes a third at most
FIRST_SEARCH, SEARCH_GROWTH = 256, 1.5  # the period is looked for each time the signal has grown by so much
PATIENCE = 4096  # samples, after which a signal is taken to have no period
NO_PERIOD = 0.0
SHORTEST_SPAN, PLAIN_SPAN = 16, 64.0  # of a stretch, and of one without a period

DYNAMIC_RANGE, TINY = 1e-4, 1e-200  # a spectrum's floor: a share of its strongest bin, and for silence

SAME_PERIOD = 0.1  # two estimates differ by less
CLEAR, VERY_CLEAR = 0.5, 0.8  # see `Repetition`
NEARLY = 0.7  # of the strongest repetition, which may well be at a multiple of the period
FAR_STRONGER = 2.0
SMOOTHING = 64  # parts of a signal, over one of which it is smoothed in a second attempt

COUNTERS_ARE_NO_WAVEFORMS = (
    "counters cannot go with a cycle or a spectrum. Give each counter's rate as a field instead."
)


class Stretch(NamedTuple):
    kind: int
    share: float  # of the span
    features: int
    hops: int = 48  # verdicts in a span
    budget: float = 1.0  # as a share of the setting
    unit: float = 2.0  # in the signal's deviations. A curve that is much larger is compared by its shape alone.


SIZE = "size"
STRETCHES = {
    CYCLE: Stretch(OF_CURVE, 1.0, 32),
    "quarter": Stretch(OF_CURVE, 0.25, 16),  # for detail
    "shape": Stretch(OF_CURVE, 1.0, 32, unit=0.1),  # for signals whose cycles vary in size
    # For sharp peaks and chatter, which a curve averages away. It is long enough to hold a slow cycle's peak.
    SIZE: Stretch(OF_SIZE, 1.5, len(FIGURES), hops=12, budget=0.25),
}


class Repetition(NamedTuple):
    """How much more a signal is like itself after a lag than at shorter lags, on average.

    `strength` measures that against the signal's variance. `clarity` measures it against the differences
    at those shorter lags, as YIN does (de Cheveigné and Kawahara, 2002), so that slow drift does not blur it.
    """

    difference: Array
    strength: Array
    clarity: Array

    @classmethod
    def of(cls, values: Array) -> "Repetition":
        count, lags = len(values), np.arange(1, len(values) // 3 + 2)
        transform = np.fft.rfft(values, 1 << (count + len(lags)).bit_length())
        products = np.fft.irfft(transform.real**2 + transform.imag**2)[lags]
        squares = np.cumsum(values**2)
        with np.errstate(invalid="ignore", divide="ignore"):
            difference = 1 - 2 * products / (squares[count - 1 - lags] + squares[-1] - squares[lags - 1])
            usual = np.cumsum(difference) / lags
            return cls(*np.pad([difference, usual - difference, 1 - difference / usual], ((0, 0), (1, 0))))

    def period(self, clear: float) -> float:
        difference, strength, inner = self.difference, self.strength, self.difference[1:-1]
        peaks = (
            np.flatnonzero((inner < difference[:-2]) & (inner <= difference[2:]) & (self.clarity[1:-1] >= clear)) + 1
        )
        if not len(peaks):
            return NO_PERIOD
        first = peaks[strength[peaks] >= NEARLY * strength[peaks].max()][0]
        near = peaks[(peaks >= first) & (peaks < 1.3 * first)]  # noise puts several peaks on one hill
        lag = near[difference[near].argmin()]
        before, top, after = difference[lag - 1 : lag + 2]
        return float(lag + 0.5 * (before - after) / (before - 2 * top + after))

    def strength_near(self, period: float) -> float:
        return float(
            self.strength[abs(np.arange(len(self.strength)) - period) <= SAME_PERIOD * period + 1].max(initial=0)
        )


def find_period(values: Array, rival: float = NO_PERIOD) -> float:
    """Return the period of values that hold three cycles or more. A `rival` yields only to a far stronger one."""
    is_known = np.isfinite(values)
    known = np.sort(values[is_known])
    if not len(known) or known[0] == known[-1]:
        return rival
    low, high = known[[len(known) // 200, -1 - len(known) // 200]]  # so that a glitch does not outweigh all else
    values = np.where(is_known, values.clip(low, high) if low < high else values, known[len(known) // 2])
    values, ramp = (values - values.mean()) / (known[-1] - known[0]), np.arange(len(values)) - (len(values) - 1) / 2
    values -= ramp * (ramp @ values) / (ramp @ ramp)
    for width in (1, len(values) // SMOOTHING):  # sharp peaks that jitter line up only once they are smoothed
        sums = np.append(0.0, np.cumsum(values))
        repetition = Repetition.of(sums[max(width, 1) :] - sums[: -max(width, 1)])
        if period := repetition.period(VERY_CLEAR if rival else CLEAR):
            is_stronger = repetition.strength_near(period) > FAR_STRONGER * repetition.strength_near(rival)
            return period if not rival or is_stronger or abs(period / rival - 1) < SAME_PERIOD else rival
    return rival


def cycles_in_span(period: float) -> int:
    """A stretch is a cycle, or several short ones."""
    return math.ceil(SHORTEST_SPAN / period) if period else 1


def new_signal(room: int = ROOM) -> Signal:
    signal = Signal(room=room)
    signal.latest_time, signal.bridged_gap, signal.ring[:] = math.nan, BRIDGED_GAP, math.nan
    signal.odd_at = signal.struck_at = -NEVER
    return signal


def samples(signal: Signal, first: int, end: int = NEVER) -> Array:
    """Return those from `first` on that the ring still holds."""
    held = np.arange(max(first, signal.count - signal.room, 0), min(end, signal.count))
    return signal.ring[held & (signal.room - 1)]


def overwrite(signal: Signal, values: Array) -> None:
    """Make these the latest samples."""
    signal.ring[np.arange(signal.count - len(values), signal.count) & (signal.room - 1)] = values


def with_room_for(signal: Signal, period: float) -> Signal:
    if (room := 1 << math.ceil(math.log2(8 * period))) <= signal.room:
        return signal
    larger = signal.resized(room=room)
    larger.ring[:] = math.nan
    overwrite(larger, samples(signal, 0))
    return larger


def restore_signal(saved: dict[str, Any]) -> Signal:
    signal = Signal.restore(saved)
    if signal.room < ROOM or signal.room.bit_count() != 1 or min(signal.count, signal.ticks, signal.missing) < 0:
        raise ValueError("a signal's counts contradict each other")
    return signal


def read_clock(signal: Signal) -> None:
    """Set the signal's step if its records come regularly. A coarse or jittery clock says nothing of lost records."""
    if signal.ticks >= INTERVALS:
        intervals = np.sort(signal.intervals)
        middle = intervals[INTERVALS // 2]
        signal.step = intervals[intervals < 1.5 * middle].mean() if intervals[0] > 0.6 * middle else 0.0
    signal.pace = signal.step or signal.elapsed / max(signal.ticks, 1)


def in_samples(length: float | str | None, signal: Signal) -> float:
    """A number of records or a duration. None never ends, nor does a duration in a stream without times."""
    if isinstance(length, str):
        return durations.seconds(length) / signal.pace if signal.pace else math.inf
    return math.inf if length is None else length


def new_view(name: str, budget: int = 2) -> View:
    view = View("f4", features=STRETCHES[name].features if name in STRETCHES else BINS, capacity=budget)
    view.kind = STRETCHES[name].kind if name in STRETCHES else OF_SPECTRUM
    view.unit = view.low[:] = view.high[:] = view.usual[:] = 1.0
    view.excess, view.odd_at, view.learns_until = math.nan, -NEVER, NEVER
    view.common.gamma = view.rare.gamma = 1.0
    return view


class Engine:
    """Runs the compiled code, for one thread at a time."""

    def __init__(self) -> None:
        self.job = job = judging.WaveformJob()
        self.values, self.times, self.excess, self._views = job.values, job.times, job.excess, job.views
        window = np.hanning(SEGMENT + 1)[:-1]
        job.analyser.window = window * 2 / window.sum()
        job.analyser.turn = 2 * np.cos(2 * np.pi * np.arange(1, BINS + 1) / SEGMENT)

    def run(self, task: int, signal: Signal, views: Sequence[View]) -> None:
        job = self.job
        job.task, job.signal, job.view_count = task, signal.address, len(views)
        self._views[: len(views)] = [view.address for view in views]
        entry_point(judging.run, "void(int64)")(job.address)

    def append(self, signal: Signal, value: float, time: float) -> None:
        self.job.row, self.job.rows, self.values[0], self.times[0] = 0, 1, value, time
        self.run(judging.JUDGE, signal, ())

    def look(self, signal: Signal, view: View, end: int) -> float:
        """Leave what ends here in the view's `sight`. Return its score, or NaN if a gap hides it."""
        self.job.end = end
        self.run(judging.LOOK, signal, [view])
        return self.job.result

    def segments(self) -> Array:
        """The powers of the segments of the spectrum that was looked at last, in rising order for each bin."""
        return np.sort(self.job.analyser.powers, axis=0)


class Recording(NamedTuple):
    """A field's signal as `TimeContext` keeps it. It is never changed, and the period stays once it is known."""

    signal: Signal
    period: float | None = None
    search_at: int = FIRST_SEARCH

    def after(self, value: float, time: float, given: float | str | None, engine: Engine) -> "Recording":
        signal, period, search_at = self.signal.resized(), self.period, self.search_at
        engine.append(signal, value, time)
        if signal.ticks % INTERVALS == 0:
            read_clock(signal)
        if period is None and 2 <= (length := in_samples(given, signal)) <= MAX_PERIOD:
            return Recording(with_room_for(signal, length), length)
        if period is None and signal.count >= search_at:
            period = find_period(samples(signal, 0)) or (NO_PERIOD if signal.count >= PATIENCE else None)
            search_at = min(round(signal.count * SEARCH_GROWTH), PATIENCE)
        return Recording(signal, period, search_at)

    def features(self, name: str, view: View, engine: Engine) -> list[float]:
        """A cycle's values less their mean, or the logarithms of a spectrum's powers. None are known early on."""
        if name == CYCLE:
            if self.period is None:
                return []
            view.span = self.period * cycles_in_span(self.period) or PLAIN_SPAN
        if self.signal.missing or math.isnan(engine.look(self.signal, view, self.signal.count)):
            return []
        sight = view.sight
        return (sight if name == CYCLE else np.log(sight + DYNAMIC_RANGE * sight.max() + TINY)).tolist()

    def export(self) -> list[Any]:
        return [self.signal.export(), self.period, self.search_at]

    @classmethod
    def restore(cls, saved: list[Any]) -> "Recording":
        return cls(restore_signal(saved[0]), *saved[1:])
