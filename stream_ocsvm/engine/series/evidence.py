"""Makes a key's one decision for each scrape, from the surprises of its series.

A series outside its usual range has a weight: the logarithm of its surprise, so that no one series drowns the others.
The weights of the heaviest few add up to the evidence, which alerts past a threshold. Only moves that have just begun
can start a fault. The series that are blamed for it then keep it going for as long as they stay odd.
"""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .roster import (
    BLAMED,
    BLAMED_BEFORE,
    BLAMELESS,
    GOES_ON,
    GONE,
    SUPERSEDED,
    Roster,
    ScrapeJob,
    open_job,
    open_roster,
)

DAY = 86400.0
USUAL = 3.0  # units: the half-width of the usual range

# The weight of one series.
WEIGHTLESS = 4.0  # a surprise, in squared units
TOO_SMALL, PLAIN = 0.02, 0.1  # of its size: a move counts for nothing up to the one, and in full from the other
LONGEST_LULL = 3  # usual values, after which a move is over
HABIT_HALF_LIFE, HABIT_GAIN, HABIT_SHARE = DAY, 0.5, 0.5
BRIEF_SECONDS, BRIEF_VALUES = 50.0, 3  # a move counts once it has lasted either
LIVELINESS_GAIN = 0.02
ONSET = 10  # values for which a move is new, and over which its weight grows
LASTING_GAIN = 0.5
HEIR_RISE, HEIR_FALL, HEIR_VALUES = (
    0.5,
    0.8,
    5,
)  # a new replica counts at twice its kin's level or a fifth, if that lasts

# The evidence of a scrape.
HEAVIEST = 8
LEAST_THRESHOLD, THRESHOLD_GROWTH, MOST_THRESHOLD = 1.4, 0.6, 3.6  # it grows with the logarithm of the series' number
HOLDING = 0.6  # of the threshold: what keeps a fault going
CAUTION_STEP = 0.02
SAME_FAULT = 900.0  # seconds within which further series belong to the fault that is under way
STALE = 300.0  # seconds, as in Prometheus

# Severity.
CRITICAL = 3.0  # the excess from which an incident is
LARGE = 2 / 3  # of its size, so a rise to three times as much or a fall to a third
LASTING_SECONDS, LASTING_SCRAPES = 300.0, 20  # either will do
JUST_UNDER = 1 - 1e-6


@compiled
def _size(job: ScrapeJob, index: int) -> float:
    """Return a move as a share of the value or of the value expected, whichever is larger."""
    band = job.bands[index]
    return float(abs(job.error[index]) / greater(greater(abs(band[0]), abs(band[1])), 1e-300))


@compiled
def _importance(job: ScrapeJob, index: int, r: Roster, slot: int) -> float:
    """More or less movement is neither a rise nor a fall, so a direction excuses it."""
    error, harmless = job.error[index], r.harmless_sign[slot]
    if harmless and (job.is_movement[index] or error * harmless >= 0):
        return 0.0
    if r.trial[slot] and (job.is_movement[index] or _size(job, index) < (HEIR_RISE if error > 0 else HEIR_FALL)):
        return 0.0
    if math.isnan(r.tolerance[slot]):
        return float(lesser(greater(_size(job, index) - TOO_SMALL, 0.0) / (PLAIN - TOO_SMALL), 1.0))
    return 1.0 if abs(error) > r.tolerance[slot] + r.tolerated_share[slot] * abs(job.bands[index][1]) else 0.0


@compiled
def _habit(r: Roster, slot: int) -> float:
    return float(r.habit[slot] * math.exp(math.log(0.5) * (r.clock - r.habit_at[slot]) / HABIT_HALF_LIFE))


@compiled
def _end_move(job: ScrapeJob, r: Roster, slot: int) -> None:
    """Only now does it become a habit. Any sooner, and a fault would lessen its own weight."""
    if not job.is_frozen:
        habit = _habit(r, slot)
        r.habit[slot], r.habit_at[slot] = habit + HABIT_GAIN * greater(r.peak[slot] - habit, 0.0), r.clock
    r.run[slot], r.peak[slot] = 0, 0.0


@compiled
def _is_brief(r: Roster, slot: int) -> bool:
    """A series that mostly stands still may have bursts, which its first day has not shown."""
    if r.trial[slot]:
        return bool(r.run[slot] < HEIR_VALUES)
    is_unproven = r.liveliness[slot] < 0.5 and r.clock - r.born_at[slot] < DAY
    return bool(r.run[slot] < BRIEF_VALUES and (is_unproven or r.clock - r.moved_at[slot] < BRIEF_SECONDS))


@compiled
def _weigh(job: ScrapeJob, index: int, r: Roster, slot: int, interval: float) -> float:
    """Follow the series' move, and return its weight."""
    weight = 0.0
    if job.forecaster[index] >= 0 and abs(job.oddness[index]) > USUAL and job.surprise[index] > WEIGHTLESS:
        weight = math.log(job.surprise[index] / WEIGHTLESS) * _importance(job, index, r, slot)
    if weight == 0:
        r.calm[slot] += 1
        if r.run[slot] and r.calm[slot] >= LONGEST_LULL:
            _end_move(job, r, slot)
        return 0.0
    if not r.run[slot]:
        r.moved_at[slot] = r.clock - interval
    r.run[slot], r.calm[slot], r.peak[slot] = r.run[slot] + 1, 0, greater(r.peak[slot], weight)
    if r.seen[slot] <= job.warmup or _is_brief(r, slot):
        return 0.0
    lasting = 1.0 + LASTING_GAIN * min(r.run[slot] - 1, ONSET // 2) / (ONSET // 2)
    return float(greater(weight - HABIT_SHARE * _habit(r, slot), 0.0) * lasting)


@compiled
def _hear(job: ScrapeJob, index: int, r: Roster, slot: int) -> None:
    r.gap[slot], r.heard_at[slot] = r.clock - r.heard_at[slot], r.clock
    if math.isnan(job.bands[index][0]):
        return
    if not job.is_frozen:
        r.seen[slot] += 1
        r.trial[slot] -= r.trial[slot] > 1
        r.has_fallen[slot] |= job.bands[index][0] < r.latest[slot][0]
        gain = greater(LIVELINESS_GAIN, 1.0 / r.seen[slot])
        r.liveliness[slot] += gain * ((job.bands[index][0] != r.latest[slot][0]) - r.liveliness[slot])
    for part in range(4):
        r.latest[slot][part] = job.bands[index][part]


@compiled
def _keep_heaviest(heaviest: Array, weight: float) -> None:
    for place in range(HEAVIEST):
        heaviest[place], weight = greater(heaviest[place], weight), lesser(heaviest[place], weight)


@compiled
def _take_sum(heaviest: Array) -> float:
    total = 0.0
    for place in range(HEAVIEST):
        total, heaviest[place] = total + heaviest[place], 0.0
    return total


@compiled
def _end_fault(r: Roster) -> None:
    r.has_fault = r.lasted_scrapes = 0
    for slot in range(r.room):
        r.blame[slot] = BLAMELESS


@compiled
def _supersede(r: Roster) -> None:
    r.lasted_scrapes = 0
    for slot in range(r.room):
        r.blame[slot] = BLAMED_BEFORE if r.blame[slot] else BLAMELESS


@compiled
def _stay_quiet(job: ScrapeJob, scrape: int, r: Roster, is_empty: bool, interval: float) -> None:
    r.quiet, r.quiet_scrapes = r.quiet + interval, r.quiet_scrapes + 1
    if r.quiet_scrapes >= LONGEST_LULL:
        r.lasted_scrapes = 0
    if r.has_fault:
        if is_empty or r.clock - r.heard_at[r.leader] >= greater(STALE, 3 * r.gap[r.leader]):
            job.ending[scrape] = GONE
        if job.ending[scrape] == GONE or r.quiet >= job.close_seconds or r.quiet_scrapes >= job.close_scrapes:
            _end_fault(r)


@compiled
def _blame(job: ScrapeJob, scrape: int, r: Roster, first: int, takes_new: bool) -> float:
    """Blame the series of an alert, and return the weight of the heaviest large move among them.

    Those of an earlier fault keep a little weight, so that they are named last.
    """
    most = large = 0.0
    for index in range(first, job.ends[scrape]):
        slot = job.slots[index]
        if job.weight[index] > 0:
            if takes_new and r.run[slot] <= ONSET:
                r.blame[slot] = BLAMED
            job.weight[index] *= 1.0 if r.blame[slot] == BLAMED else 0.01 if r.blame[slot] else 0.0
            if job.weight[index] > most:
                most, r.leader = job.weight[index], slot
            if _size(job, index) >= LARGE:
                large = greater(large, job.weight[index])
            _keep_heaviest(job.heaviest[0], job.weight[index])
    return large


@compiled
def _alert(job: ScrapeJob, scrape: int, r: Roster, first: int, new: float, interval: float) -> None:
    """`new` is the evidence of the series that are not yet blamed."""
    threshold = job.threshold[scrape]
    if new > threshold or not r.has_fault:
        if r.has_fault and r.clock - r.spread_at > SAME_FAULT:
            job.ending[scrape] = SUPERSEDED
            _supersede(r)
        r.spread_at = r.clock
        r.caution += 0.0 if job.is_frozen else CAUTION_STEP
    large = _blame(job, scrape, r, first, r.clock - r.spread_at <= SAME_FAULT)
    r.lasted = r.lasted + interval if r.lasted_scrapes else 0.0
    r.has_fault, r.quiet, r.quiet_scrapes, r.lasted_scrapes = 1, 0.0, 0, r.lasted_scrapes + 1
    job.score[scrape] = greater(_take_sum(job.heaviest[0]), threshold / JUST_UNDER)
    excess = job.score[scrape] / threshold
    if (r.lasted >= LASTING_SECONDS and r.lasted_scrapes >= BRIEF_VALUES) or r.lasted_scrapes >= LASTING_SCRAPES:
        job.excess[scrape] = greater(excess, CRITICAL) if large > threshold else excess
    else:
        job.excess[scrape] = lesser(excess, CRITICAL * JUST_UNDER)


@compiled
def _judge(job: ScrapeJob, scrape: int, r: Roster, first: int, interval: float) -> None:
    varying, is_judged = 0, False
    for index in range(first, job.ends[scrape]):
        slot = job.slots[index]
        _hear(job, index, r, slot)
        job.weight[index] = 0.0
        if not math.isnan(job.bands[index][0]):
            varying, is_judged = varying + (job.forecaster[index] >= 0), is_judged or r.seen[slot] > job.warmup
            job.weight[index] = weight = _weigh(job, index, r, slot, lesser(r.gap[slot], STALE))
            if weight > 0 and (r.blame[slot] or r.run[slot] <= ONSET):
                _keep_heaviest(job.heaviest[int(r.blame[slot] != BLAMELESS)], weight)
            if job.forecaster[index] >= 0 and job.has_adopted[index] and r.blame[slot] == BLAMED:
                job.has_adapted[scrape] = 1
    new, held = _take_sum(job.heaviest[0]), _take_sum(job.heaviest[1])
    threshold = lesser(LEAST_THRESHOLD + THRESHOLD_GROWTH * math.log(max(varying, 1)), MOST_THRESHOLD)
    job.threshold[scrape] = threshold = threshold * math.exp(r.caution)
    r.is_warm |= is_judged
    if new > threshold or held > HOLDING * threshold:
        _alert(job, scrape, r, first, new, interval)
        return
    job.score[scrape] = lesser(greater(new, held / HOLDING), threshold * JUST_UNDER)
    job.excess[scrape] = job.score[scrape] / threshold if is_judged else math.nan
    _stay_quiet(job, scrape, r, first == job.ends[scrape], interval)


def run(address: int) -> None:
    job, first = open_job(address, 0.0), 0
    for scrape in range(job.count):
        r = open_roster(job.rosters[scrape], 0.0)
        interval = advance_clock(r, job.times[scrape])
        interval = job.pace if math.isnan(r.latest_time) else interval
        r.clock += interval
        job.ending[scrape], job.has_adapted[scrape] = GOES_ON, 0
        _judge(job, scrape, r, first, interval)
        if not job.is_frozen:
            r.caution = greater(r.caution - CAUTION_STEP * (job.alerts_a_scrape + job.alerts_a_second * interval), 0.0)
        first = job.ends[scrape]
