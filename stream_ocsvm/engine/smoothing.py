"""Running means of a field: plain, net of drift, and by time of day or week.

Each keeps its state in a stretch of `cells` that starts at `at`. `keep` is the share of the past
that survives this record.
"""

import math

from .compiler import compiled
from .structs import Array
from .vectors import greater, lesser

# The cells of a running mean, of a settled mean and of a seasonal profile.
MEAN, WEIGHT, MEAN_CELLS = range(3)
FAST, SLOW, NOISE, WANDER, BASELINE, SETTLED_CELLS = range(0, 6 * MEAN_CELLS, MEAN_CELLS)
PERIOD, CURRENT, PROFILE = 0, 1, 1 + MEAN_CELLS

SLOWER = 8.0  # the slow mean's horizon, in fast ones
STEADY, DRIFTING = 0.6, 1.5  # wander over noise
OUTLIER = 3.0
CHARACTER_KEEP = 1 - 1 / 5000  # whether a field drifts is a lasting trait
SEASON_KEEP = 1 - 1 / 4


@compiled
def smooth(cells: Array, at: int, value: float, keep: float) -> float:
    """Update an exponentially weighted mean. Its weight is kept too, so it is unbiased from the start."""
    cells[at + WEIGHT] = weight = cells[at + WEIGHT] * keep + 1.0
    cells[at + MEAN] += (value - cells[at + MEAN]) / weight
    return cells[at + MEAN]


@compiled
def _typical(cells: Array, at: int, size: float, is_young: bool) -> float:
    usual = cells[at + MEAN]
    return smooth(cells, at, size if is_young or usual == 0 else lesser(size, OUTLIER * usual), CHARACTER_KEEP)


@compiled
def settled_mean(cells: Array, at: int, value: float, keep: float, seen: int) -> float:
    """The mean less a baseline, which follows the field as closely as the field is wont to drift.

    A steady field's mean wanders little compared with its noise. Its baseline stays put, so a fault
    shows for as long as it lasts. A drifting field's baseline follows it, so only a sudden move shows.
    """
    jump = abs(value - cells[at + FAST + MEAN]) if seen else 0.0
    fast = smooth(cells, at + FAST, value, keep)
    slow = smooth(cells, at + SLOW, value, 1.0 - (1.0 - keep) / SLOWER)
    horizon = cells[at + FAST + WEIGHT]
    is_young = seen < SLOWER * horizon
    noise = _typical(cells, at + NOISE, jump, is_young)
    wander = _typical(cells, at + WANDER, abs(fast - slow), is_young)
    drift = lesser((wander / noise - STEADY) / (DRIFTING - STEADY), 1.0) if noise > 0 else 0.0
    pull = greater(drift / horizon, 1.0 / (seen + 1) if is_young else 0.0)
    cells[at + BASELINE] += pull * (fast - cells[at + BASELINE])
    return fast - cells[at + BASELINE] if seen >= 2 * horizon else math.nan


@compiled
def seasonal_residual(cells: Array, at: int, value: float, period: float, slots: int, is_late: bool) -> float:
    """The value less what its slot of the day or week held in earlier seasons. `period` numbers the slots.

    A slot's mean joins the profile only once the slot is over, so an anomaly cannot excuse itself.
    """
    if period != cells[at + PERIOD] and not is_late:
        if cells[at + CURRENT + WEIGHT] > 0:
            smooth(cells, at + _slot(cells[at + PERIOD], slots), cells[at + CURRENT + MEAN], SEASON_KEEP)
        cells[at + PERIOD], cells[at + CURRENT + WEIGHT] = period, 0.0
    if period == cells[at + PERIOD]:
        smooth(cells, at + CURRENT, value, 1.0)
    slot = at + _slot(period, slots)
    return value - cells[slot + MEAN] if cells[slot + WEIGHT] > 0 else math.nan


@compiled
def _slot(period: float, slots: int) -> int:
    return PROFILE + MEAN_CELLS * ((int(period) if abs(period) < 1e15 else 0) % slots)
