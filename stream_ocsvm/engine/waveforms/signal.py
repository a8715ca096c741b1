"""One field's recent samples, and the ways to see them as a point: by their curve, their size and their spectrum.

Samples are numbered from the first. A point is a function of the samples before its `end`, so it can be
worked out again for as long as the ring holds them.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number
from stream_ocsvm.engine.runtime.vectors import clamp, greater, lesser

LARGEST = 1e100  # so that no sum of squares overflows
INTERVALS = 128
LONGEST_GAP = 256  # samples that stand for a gap of any length
COARSEST_CLOCK = 60.0  # seconds. A clock may stand still for many records and then jump by so much.
USUAL_GAPS = 32  # over which their length is averaged

SWING, DEVIATION, ROUGHNESS, JOLT = FIGURES = range(4)  # of a stretch's size

SEGMENT, SEGMENTS = 256, 9  # a spectrum is the median of so many, each overlapping the last by half
BINS = SEGMENT // 2  # bin k is at (k + 1) / SEGMENT cycles a sample
SPECTRUM_SPAN = (SEGMENTS + 1) * SEGMENT // 2


class Signal(Struct):
    room: int = integer()  # a power of two
    count: int = integer()
    missing: int = integer()  # samples since the last known one
    usual_gap: float = number()
    bridged_gap: float = number()  # the longest that is interpolated, unless longer ones are usual
    odd_at: int = integer()  # the last sample at which a stretch alerted
    struck_at: int = integer()  # and did so strongly
    struck_since: int = integer()  # the first of those, in a run that no spectrum's span divides

    # The records' clock. With a `step`, it is regular enough to show where records were lost.
    step: float = number()
    pace: float = number()  # seconds from one sample to the next, or 0 if that is unknown
    latest_time: float = number()
    elapsed: float = number()
    ticks: int = integer()
    intervals: Array = array("f8", INTERVALS)

    ring: Array = array("f8", "room")


class Analyser(Struct):
    """Tables and work space for a spectrum."""

    window: Array = array("f8", SEGMENT)
    turn: Array = array("f8", BINS)  # 2 cos ω
    last: Array = array("f8", BINS)
    before_last: Array = array("f8", BINS)
    powers: Array = array("f8", SEGMENTS, BINS)


@compiled
def _sample(s: Signal, at: int) -> float:
    return s.ring[at & (s.room - 1)]


@compiled
def _put(s: Signal, value: float) -> None:
    s.ring[s.count & (s.room - 1)] = value
    s.count += 1


@compiled
def _tick(s: Signal, time: float) -> None:
    interval, s.latest_time = time - s.latest_time, time
    if math.isnan(interval):
        return
    is_pause = s.elapsed > 0 and interval > greater(COARSEST_CLOCK, LONGEST_GAP * s.elapsed / s.ticks)
    if interval >= 0 and not is_pause:
        s.intervals[s.ticks % INTERVALS] = interval
        s.elapsed += interval
        s.ticks += 1
    if s.step > 0:
        lost = interval / s.step - 0.5 if interval >= 0 else LONGEST_GAP
        s.missing += int(clamp(lost, 0.0, LONGEST_GAP))


@compiled
def append(s: Signal, value: float, time: float) -> None:
    """Add a record. A gap keeps its length, so that the phase is kept."""
    _tick(s, time)
    if not math.isfinite(value):
        s.missing += 1
        return
    value, gap = clamp(value, -LARGEST, LARGEST), min(s.missing, LONGEST_GAP) if s.count else 0
    if gap:
        is_bridged = gap <= greater(s.bridged_gap, 2 * s.usual_gap) and gap < LONGEST_GAP
        before = _sample(s, s.count - 1) if is_bridged else math.nan
        for n in range(gap):
            _put(s, before + (value - before) * (n + 1) / (gap + 1))
        s.usual_gap += (lesser(1.0 * gap, 2 * s.usual_gap + 2) - s.usual_gap) / USUAL_GAPS
    s.missing = 0
    _put(s, value)


@compiled
def stretch(s: Signal, end: int, span: float, point: Array, size: int) -> float:
    """Average the last `span` samples down to `size` values, less their mean. Return that, or NaN for a gap."""
    first = end - math.ceil(span)
    if first < max(s.count - s.room, 0):
        return math.nan
    origin, width, mean = _sample(s, first), span / size, 0.0
    at, left = first, 1.0 - (math.ceil(span) - span)  # of the sample at hand
    for cell in range(size):
        total, wanted = 0.0, width
        while wanted > left and at < end - 1:
            total += left * (_sample(s, at) - origin)
            at, left, wanted = at + 1, 1.0, wanted - left
        left -= wanted
        point[cell] = (total + wanted * (_sample(s, at) - origin)) / width
        mean += point[cell] / size
    for cell in range(size):
        point[cell] -= mean
    return origin + mean


@compiled
def figures(s: Signal, end: int, span: int, point: Array) -> float:
    """Measure the last `span` samples, whatever their phase. Return their mean, or NaN for a gap.

    A sample's bend is its distance from the line through its neighbours. Roughness is the bends' root mean square,
    and the jolt is the largest.
    """
    first = end - span
    if first < max(s.count - s.room, 0):
        return math.nan
    origin = _sample(s, first)
    before, last = 0.0, _sample(s, first + 1) - origin
    low, high, total, square, bends, jolt = lesser(last, 0.0), greater(last, 0.0), last, last**2, 0.0, 0.0
    for at in range(first + 2, end):
        value = _sample(s, at) - origin
        bend = (last - (before + value) / 2) ** 2
        low, high, jolt = lesser(low, value), greater(high, value), greater(jolt, bend)
        total, square, bends, before, last = total + value, square + value**2, bends + bend, last, value
    point[SWING], point[DEVIATION] = high - low, math.sqrt(greater(square / span - (total / span) ** 2, 0.0))
    point[ROUGHNESS], point[JOLT] = math.sqrt(bends / (span - 2)), math.sqrt(jolt)
    return origin + total / span


@compiled
def _periodogram(s: Signal, a: Analyser, end: int, power: Array) -> bool:
    """Goertzel's recurrence, which vectorises over the bins. The window makes a sine's power its amplitude squared."""
    mean = 0.0
    for n in range(SEGMENT):
        mean += _sample(s, end - SEGMENT + n) / SEGMENT
    if math.isnan(mean):
        return False
    last, before_last, turn = a.last, a.before_last, a.turn
    for k in range(BINS):
        last[k] = before_last[k] = 0.0
    for n in range(SEGMENT):
        value = a.window[n] * (_sample(s, end - SEGMENT + n) - mean)
        for k in range(BINS):
            last[k], before_last[k] = value + turn[k] * last[k] - before_last[k], last[k]
    for k in range(BINS):
        power[k] = greater(last[k] ** 2 + before_last[k] ** 2 - turn[k] * last[k] * before_last[k], 0.0)
    return True


@compiled
def spectrum(s: Signal, a: Analyser, end: int, power: Array) -> bool:
    """The median power of the last segments that have no gap. One odd cycle hardly moves a median."""
    found, earliest = 0, max(s.count - s.room, end - 4 * SPECTRUM_SPAN, 0)
    while found < SEGMENTS and end - SEGMENT >= earliest:
        found += _periodogram(s, a, end, a.powers[found])
        end -= SEGMENT // 2
    if found < SEGMENTS:
        return False
    for placed in range(SEGMENTS // 2 + 1):  # a selection sort of all bins at once, as far as the middle
        for other in range(placed + 1, SEGMENTS):
            low, high = a.powers[placed], a.powers[other]
            for k in range(BINS):
                low[k], high[k] = lesser(low[k], high[k]), greater(low[k], high[k])
    for k in range(BINS):
        power[k] = a.powers[SEGMENTS // 2][k]
    return True
