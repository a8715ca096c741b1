"""Tells a dead series from one that has nothing to count for a while.

A count with a mean of λ is zero with a chance of exp(-λ), and its variance is in step with its mean. So the length of a
lull is the sum of the λ that it has missed, which is minus the logarithm of its chance. That shows the stop of a small
count, of which no one value is far off. A series that lately had many zeros is given that chance of more.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .forecaster import DEPARTURE, JUMP, LAST_WEEK, LULL_LENGTH, SLOT, SLOTS_A_BLOCK, Forecaster
from .history import earlier, mean_at
from .noise import TINY, UNSEEN_JUMP, habit, unseen

NOTHING = 0.02  # of the level
DEAD_LULL = 16.0  # and twice the length that lulls keep reaching
FEWEST, RECENT = 60, 100.0  # values: before a series can die, and over which its share of zeros is taken
RAREST = 0.002  # the least chance of finding nothing, so that no lone zero is a death
SLOWEST_GAUGE = 0.01  # the share of its values that are new measurements


@compiled
def _had_nothing(f: Forecaster, day: int) -> bool:
    """Whether an earlier day had nothing near this time."""
    then, near = earlier(f, f.slot, day), SLOTS_A_BLOCK + int(lesser(f.step / SLOT, 6.0))
    found = False
    for slot in range(then - near, then + near + 1):
        found |= abs(f.origin + mean_at(f, slot)) <= NOTHING * f.level_before_lull
    return found


@compiled
def _is_excused(f: Forecaster) -> bool:
    """Whether it is closed at this time, as it was on the last two days or a week ago, or a stop was accepted."""
    if f.accepted[2 * DEPARTURE] >= f.level_before_lull or _had_nothing(f, LAST_WEEK):
        return True
    return _had_nothing(f, 0) and (_had_nothing(f, 1) or math.isnan(mean_at(f, earlier(f, f.slot, 1))))


@compiled
def end_lull(f: Forecaster) -> None:
    f.lull, f.lull_seconds, f.is_dead = 0.0, 0.0, 0


@compiled
def follow_lull(f: Forecaster, value: float, expected: float, seconds: float) -> None:
    """A series is dead once it has found nothing for much longer than it ever does, and until it finds something."""
    if not f.lull_seconds:
        # Not above what is expected, or the return from a burst would be a fall to nothing.
        f.level_before_lull = lesser(f.quick_level, greater(expected, f.size)) * (f.seen > FEWEST)
        f.share_before_lull = f.nothing_share
    is_nothing = abs(value) < NOTHING * f.level_before_lull
    if not f.is_dead:
        f.nothing_share += ((is_nothing or value == 0) - f.nothing_share) / RECENT
    if not is_nothing:
        if f.lull_seconds:
            longest = 2 * (DEAD_LULL + habit(f, LULL_LENGTH))
            f.period_peak[LULL_LENGTH] = greater(f.period_peak[LULL_LENGTH], lesser(f.lull, longest))
            f.excursion_seconds *= not f.is_dead
            end_lull(f)
        return
    f.lull_seconds += seconds + TINY
    if f.is_dead or not _is_excused(f):
        dispersion = (f.variance[JUMP] + unseen(f, UNSEEN_JUMP) ** 2) / (f.size + TINY)
        mean = greater(f.change_rate, SLOWEST_GAUGE) * f.level_before_lull / dispersion
        f.lull += lesser(mean, -math.log(greater(f.share_before_lull, RAREST)))
        f.is_dead |= f.lull > DEAD_LULL + 2 * habit(f, LULL_LENGTH)
