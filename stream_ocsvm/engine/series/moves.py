"""Follows each series out of its usual range and back, and weighs the move.

A move's weight starts as the logarithm of its surprise, so that no one series drowns the others. It is lessened if the
move is small or brief, and if the series or its key has lately moved much. Those last two fade while a move lasts, so
a noisy past can delay a page but never prevent it.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import clamp, greater, lesser

from .roster import (
    BLAMELESS,
    BRIEF,
    EXPECTED,
    HABITUAL,
    LATEST,
    SMALL,
    TOLERATED,
    YOUNG,
    Roster,
    ScrapeJob,
)

HOUR = 3600.0
USUAL = 3.0  # units: the half-width of the usual range
LONGEST_LULL = 3  # usual values, after which a move is over
ONSET = 10  # values for which a move is new
YOUTH = 40.0  # values: a series that has seen so many has half its weight
STILL_TRUST = 0.9  # and one that mostly stands still has this much
# A rise from nothing has no noise to be measured against. Its surprise is at most the larger of these.
UNMEASURED, UNMEASURED_NOISES = 100.0, 40.0

# A move's size is its share of the value or of the value expected, whichever is larger.
TOO_SMALL, PLAIN = 0.02, 0.2  # it counts for nothing up to the one, and is plain from the other
LARGER = 0.2  # of the weight, the part that goes on growing with the size
NEGLIGIBLE = (0.0, 0.1, 16.0 * 2**20)  # by unit: a tenth of the time, or 16 MiB,
OF_LARGEST = 0.1  # if it is also no more than this share of the key's largest series in that unit

FULL_VALUES, FULL_SECONDS = 3, 45.0  # a move has its full weight once it has lasted either
STILL_SECONDS = HOUR / 2  # in place of the latter, for a series that mostly stands still
LIVELINESS_GAIN = 0.02

HABIT_GAIN, HABIT_SHARE, HABIT_HALF_LIFE = 0.5, 0.6, 7 * HOUR

# A new replica may differ somewhat from its kin. It counts at twice their level or a fifth of it, if that lasts.
HEIR_RISE, HEIR_FALL, HEIR_VALUES = 0.5, 0.8, 5


@compiled
def size_of(job: ScrapeJob, index: int) -> float:
    band = job.bands[index]
    return float(lesser(abs(job.error[index]) / greater(greater(abs(band[LATEST]), abs(band[EXPECTED])), 1e-300), 1.0))


@compiled
def _is_still(r: Roster, slot: int) -> bool:
    """Whether most of its values are repeats. Such a series has bursts, which its noise does not tell of."""
    return bool(r.liveliness[slot] < 0.5)


@compiled
def _is_tolerated(job: ScrapeJob, index: int, r: Roster, slot: int) -> bool:
    """More or less movement is neither a rise nor a fall, so a direction excuses it."""
    error, harmless = job.error[index], r.harmless_sign[slot]
    if harmless and (job.is_movement[index] or error * harmless >= 0):
        return True
    return bool(abs(error) <= r.tolerance[slot] + r.tolerated_share[slot] * abs(job.bands[index][EXPECTED]))


@compiled
def _importance(job: ScrapeJob, index: int, r: Roster, slot: int) -> float:
    """From 0 to 1. Where the settings give a tolerance, whatever passes it matters."""
    error, size, unit = job.error[index], size_of(job, index), r.unit[slot]
    if r.trial[slot] and (job.is_movement[index] or size < (HEIR_RISE if error > 0 else HEIR_FALL)):
        return 0.0
    if not math.isnan(r.tolerance[slot]):
        return 1.0
    if abs(error) < lesser(NEGLIGIBLE[unit], OF_LARGEST * job.largest[unit]):
        return 0.0
    return float(clamp((size - TOO_SMALL) / (PLAIN - TOO_SMALL), 0.0, 1.0) * (1.0 - LARGER * (1.0 - size)))


@compiled
def _maturity(r: Roster, slot: int) -> float:
    """From 0 to 1, as a move lasts."""
    values, seconds = r.run[slot], r.clock - r.moved_at[slot]
    if r.trial[slot]:
        return 1.0 if values >= HEIR_VALUES else 0.0
    if _is_still(r, slot):
        return 1.0 if values >= FULL_VALUES or seconds >= STILL_SECONDS else 0.0
    return float(lesser(greater(values / FULL_VALUES, seconds / FULL_SECONDS), 1.0))


@compiled
def _habit(r: Roster, slot: int) -> float:
    return float(r.habit[slot] * math.exp(math.log(0.5) * (r.clock - r.habit_at[slot]) / HABIT_HALF_LIFE))


@compiled
def _calm_down(job: ScrapeJob, r: Roster, slot: int) -> None:
    """A move becomes a habit only when it is over. Any sooner, and a fault would lessen its own weight."""
    r.calm[slot] += 1
    if r.run[slot] and r.calm[slot] >= LONGEST_LULL:
        if not job.is_frozen:
            habit = _habit(r, slot)
            r.habit[slot], r.habit_at[slot] = habit + HABIT_GAIN * greater(r.peak[slot] - habit, 0.0), r.clock
        r.run[slot] = 0


@compiled
def hear(job: ScrapeJob, index: int, r: Roster, slot: int) -> None:
    """Note a sample, which may have no value to be watched."""
    band = job.bands[index]
    r.gap[slot], r.heard_at[slot] = r.clock - r.heard_at[slot], r.clock
    if job.is_afresh[index]:
        r.seen[slot], r.run[slot], r.habit[slot], r.blame[slot] = 0, 0, 0.0, BLAMELESS
    if math.isnan(band[LATEST]):
        return
    if not job.is_frozen:
        r.seen[slot] += 1
        r.trial[slot] -= r.trial[slot] > 1
        r.has_fallen[slot] |= band[LATEST] < r.latest[slot][LATEST]
        gain = greater(LIVELINESS_GAIN, 1.0 / r.seen[slot])
        r.liveliness[slot] += gain * ((band[LATEST] != r.latest[slot][LATEST]) - r.liveliness[slot])
    for part in range(4):
        r.latest[slot][part] = band[part]


@compiled
def weigh(job: ScrapeJob, index: int, r: Roster, slot: int, noise: float) -> tuple[float, float, int]:
    """Return a value's weight, what that would be if nothing lessened it, and what lessened it most.

    `noise` is the surprise that has no weight.
    """
    surprise, band = job.surprise[index], job.bands[index]
    if not (job.forecaster[index] >= 0 and abs(job.oddness[index]) > USUAL and surprise > noise):
        r.outside[slot] = 0
        _calm_down(job, r, slot)
        return 0.0, 0.0, HABITUAL
    if abs(band[EXPECTED]) <= 1e-6 * abs(band[LATEST]) and _is_still(r, slot):
        surprise = lesser(surprise, greater(UNMEASURED, UNMEASURED_NOISES * noise))
    r.outside[slot] += 1
    trust = (STILL_TRUST if _is_still(r, slot) else 1.0) / (1.0 + YOUTH / max(r.seen[slot], 1))
    whole, is_tolerated = trust * math.log(surprise / noise), _is_tolerated(job, index, r, slot)
    importance = 0.0 if is_tolerated else _importance(job, index, r, slot)
    if importance == 0:
        _calm_down(job, r, slot)
        return 0.0, whole, TOLERATED if is_tolerated else SMALL

    if not r.run[slot]:
        r.moved_at[slot], r.peak[slot] = r.clock - lesser(r.gap[slot], greater(job.interval, FULL_SECONDS)), 0.0
    weight = whole * importance
    r.run[slot], r.calm[slot], r.peak[slot] = r.run[slot] + 1, 0, greater(r.peak[slot], weight)
    if r.seen[slot] <= job.warmup:
        return 0.0, whole, YOUNG
    newness, maturity = greater(1.0 - (r.run[slot] - 1) / ONSET, 0.0), _maturity(r, slot)
    weight -= HABIT_SHARE * _habit(r, slot) * newness
    weight = greater(weight, 0.0) * math.exp(-r.caution * newness)
    novelty = weight / (whole * importance)
    least = lesser(importance, lesser(maturity, novelty))
    return weight * maturity, whole, BRIEF if least == maturity < 1 else HABITUAL if least == novelty else SMALL
