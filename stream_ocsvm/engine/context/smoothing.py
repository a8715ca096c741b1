"""Running means of a field: plain, quick to recover, and net of drift.

Each keeps its state in a stretch of `cells` that starts at `at`. `keep` is the share of the past
that survives this record, and `is_still` says that the field has repeated its last value.

A mean only nears a field that stands still, and never gets there. Such a field has a tiny scale, so
the remainder would alert for dozens of horizons. The last two means therefore land on it exactly.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import greater, lesser

# The cells of a running mean, of a recovering mean and of a settled mean.
MEAN, WEIGHT, MEAN_CELLS = range(3)
QUICK, CALM, WOBBLE, AGE = range(MEAN_CELLS, 5 * MEAN_CELLS, MEAN_CELLS)
RECOVERING_CELLS = AGE + 1
FAST, SLOW, NOISE, WANDER, BASELINE = range(0, 5 * MEAN_CELLS, MEAN_CELLS)
STILL, SETTLED_CELLS = BASELINE + 1, BASELINE + 2

SLOWER = 8.0  # the slow mean's horizon, in fast ones
STEADY, DRIFTING = 0.6, 1.5  # wander over noise
OUTLIER = 3.0
CHARACTER_KEEP = 1 - 1 / 5000  # whether a field drifts is a lasting trait
QUICKER, CALMER = 8, 16.0  # than the mean itself: the two that tell where the field is, and where it belongs
FAR_OUT, BACK = 10.0, 3.0  # wobbles from the calm level
STILL_HORIZONS = 4.0  # a coarse sensor repeats itself for a horizon or two without standing still
ENOUGH_WEIGHT = 24  # a mean is given once it spans its horizon or weighs this many records


@compiled
def smooth(cells: Array, at: int, value: float, keep: float) -> float:
    """Update an exponentially weighted mean. Its weight is kept too, so it is unbiased from the start."""
    cells[at + WEIGHT] = weight = cells[at + WEIGHT] * keep + 1.0
    cells[at + MEAN] += (value - cells[at + MEAN]) / weight
    return cells[at + MEAN]


@compiled
def _clipped(size: float, usual: float, is_young: bool) -> float:
    return size if is_young or usual == 0 else math.copysign(lesser(abs(size), OUTLIER * usual), size)


@compiled
def _typical(cells: Array, at: int, size: float, keep: float, is_young: bool) -> float:
    return smooth(cells, at, _clipped(size, cells[at + MEAN], is_young), keep)


@compiled
def recovering_mean(cells: Array, at: int, value: float, keep: float, is_still: bool) -> float:
    """A running mean that returns from far out as soon as the field has. NaN until it is old enough.

    Left to itself it would alert for several horizons after an outage, and be taken for a new normal.
    """
    mean, calm, wobble = smooth(cells, at, value, keep), cells[at + CALM + MEAN], cells[at + WOBBLE + MEAN]
    quick = smooth(cells, at + QUICK, value, keep**QUICKER)
    cells[at + AGE] += 1.0 - keep
    is_young = cells[at + AGE] < 2
    away = abs(mean - calm)
    near = BACK * wobble + 0.01 * away
    if not is_young and away > FAR_OUT * wobble and abs(quick - calm) <= near:
        cells[at + MEAN] = mean = value if is_still and abs(value - calm) <= near else calm
    lasting = 1.0 - (1.0 - keep) / CALMER
    calm = smooth(cells, at + CALM, calm + _clipped(mean - calm, wobble, is_young), lasting)
    _typical(cells, at + WOBBLE, abs(mean - calm), lasting, is_young)
    return mean if cells[at + AGE] > 0.99 or cells[at + WEIGHT] >= ENOUGH_WEIGHT else math.nan


@compiled
def settled_mean(cells: Array, at: int, value: float, keep: float, seen: int, is_still: bool) -> float:
    """The mean less a baseline, which follows the field as closely as the field is wont to drift.

    A steady field's mean wanders little compared with its noise. Its baseline stays put, so a fault
    shows for as long as it lasts. A drifting field's baseline follows it, so only a sudden move shows.
    """
    jump = abs(value - cells[at + FAST + MEAN]) if seen else 0.0
    cells[at + STILL] = cells[at + STILL] + 1.0 - keep if is_still else 0.0
    if cells[at + STILL] >= STILL_HORIZONS:
        cells[at + FAST + MEAN] = cells[at + SLOW + MEAN] = value
    fast = smooth(cells, at + FAST, value, keep)
    slow = smooth(cells, at + SLOW, value, 1.0 - (1.0 - keep) / SLOWER)
    horizon = cells[at + FAST + WEIGHT]
    is_young = seen < SLOWER * horizon
    noise = _typical(cells, at + NOISE, jump, CHARACTER_KEEP, is_young)
    wander = _typical(cells, at + WANDER, abs(fast - slow), CHARACTER_KEEP, is_young)
    drift = lesser((wander / noise - STEADY) / (DRIFTING - STEADY), 1.0) if noise > 0 else 0.0
    pull = greater(drift / horizon, 1.0 / (seen + 1) if is_young else 0.0)
    cells[at + BASELINE] += pull * (fast - cells[at + BASELINE])
    return fast - cells[at + BASELINE] if seen >= 2 * horizon else math.nan
