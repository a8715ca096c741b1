"""What a field usually is at a time of day or week: each slot's median over the latest seasons.

A mean would take in an outage, and raise a false incident at the same time next day.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array

from .smoothing import MEAN, MEAN_CELLS, WEIGHT, smooth

SEASONS = 5

# The cells of a profile, and of each of its slots.
PERIOD, CURRENT, FIRST_SLOT = 0, 1, 1 + MEAN_CELLS
COUNT, MEDIAN, NEWEST, SLOT_CELLS = 0, 1, 2, 2 + SEASONS


@compiled
def _slot(period: float, slots: int) -> int:
    return FIRST_SLOT + SLOT_CELLS * ((int(period) if abs(period) < 1e15 else 0) % slots)


@compiled
def _remember(cells: Array, slot: int, level: float) -> None:
    first = slot + NEWEST
    for cell in range(first + SEASONS - 1, first, -1):
        cells[cell] = cells[cell - 1]
    cells[first] = level
    count = max(1, min(int(cells[slot + COUNT]) + 1, SEASONS))
    cells[slot + COUNT], cells[slot + MEDIAN] = count, 0.0
    for cell in range(first, first + count):
        rank = 0
        for other in range(first, first + count):
            rank += cells[other] < cells[cell] or (cells[other] == cells[cell] and other < cell)
        cells[slot + MEDIAN] += 0.5 * cells[cell] * ((rank == count // 2) + (rank == (count - 1) // 2))


@compiled
def seasonal_residual(cells: Array, at: int, value: float, period: float, slots: int, is_late: bool) -> float:
    """The value less what is usual for its slot. `period` numbers the slots since the epoch.

    A slot's mean joins the profile only once the slot is over, so an anomaly cannot excuse itself.
    """
    if period != cells[at + PERIOD] and not is_late:
        if cells[at + CURRENT + WEIGHT] > 0:
            _remember(cells, at + _slot(cells[at + PERIOD], slots), cells[at + CURRENT + MEAN])
        cells[at + PERIOD], cells[at + CURRENT + WEIGHT] = period, 0.0
    if period == cells[at + PERIOD]:
        smooth(cells, at + CURRENT, value, 1.0)
    slot = at + _slot(period, slots)
    return value - cells[slot + MEDIAN] if cells[slot + COUNT] > 0 else math.nan
