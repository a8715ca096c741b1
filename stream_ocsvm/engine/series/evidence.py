"""Makes a key's one decision for each scrape, from the weights of its series' moves.

The evidence is the heaviest weight, plus half of the next, and so on. It alerts past a threshold, and the series that
gave it are blamed. They keep the fault going for as long as they stay odd, but give no evidence of another. Nor do
moves that began long ago add up, or a few series that are always odd would keep a key on the brink.
"""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .moves import FULL_VALUES, ONSET, hear, size_of, weigh
from .roster import (
    BLAMED,
    BLAMED_BEFORE,
    BLAMELESS,
    EXPECTED,
    GOES_ON,
    GONE,
    HEAVIEST,
    LATEST,
    SUPERSEDED,
    UNITS,
    Roster,
    ScrapeJob,
    open_job,
    open_roster,
)

DAY = 86400.0
NEW, HELD, WHOLE = range(3)  # the sums of a scrape: of the blameless, of the blamed, and with nothing lessened
NOISE_GROWTH = 0.36  # the largest surprise that chance gives among n series grows with log n
# Of the threshold: the weight for which a series is blamed, what keeps a fault going, and what replaces it.
BLAME, HOLDING, SUPERSEDING = 1 / 3, 0.25, 1.15
CAUTION_STEP, MOST_CAUTION = 0.2, 0.8
SAME_FAULT, SAME_FAULT_SCRAPES = 900.0, 60  # within both, further series belong to the fault that is under way
EARLIER, OLDER = 0.01, 0.4  # of their weight, in the reasons: series of an earlier fault, and older moves beside news
STALE, MISSED_SCRAPES = 300.0, 3  # a series has gone after both. The seconds are those of Prometheus.

CRITICAL = 3.0  # the excess from which an incident is
LARGE, LARGE_WEIGHT = 2 / 3, 1.4  # a rise to three times as much or a fall to a third, this far past the threshold
BROAD = 2.5  # an excess that no one series is likely to reach
LASTING_SECONDS, LASTING_VALUES = 300.0, 20  # either will do
JUST_UNDER = 1 - 1e-6


@compiled
def _keep_heaviest(heaviest: Array, weight: float) -> None:
    for place in range(HEAVIEST):
        heaviest[place], weight = greater(heaviest[place], weight), lesser(heaviest[place], weight)


@compiled
def _take_sum(heaviest: Array) -> float:
    total = 0.0
    for place in range(HEAVIEST - 1, -1, -1):
        total, heaviest[place] = 0.5 * total + heaviest[place], 0.0
    return total


@compiled
def _is_over(job: ScrapeJob, seconds: float, scrapes: int) -> bool:
    return seconds >= job.close_seconds or scrapes >= job.close_scrapes


@compiled
def _stay_quiet(job: ScrapeJob, scrape: int, r: Roster) -> None:
    r.quiet, r.quiet_scrapes = r.quiet + job.interval, r.quiet_scrapes + 1
    if r.is_gone or r.clock - r.heard_at[r.leader] >= greater(STALE, MISSED_SCRAPES * r.gap[r.leader]):
        job.ending[scrape] = GONE
    if job.ending[scrape] == GONE or _is_over(job, r.quiet, r.quiet_scrapes):
        r.has_fault = 0
        for slot in range(r.room):
            r.blame[slot] = BLAMELESS


@compiled
def _begin_fault(job: ScrapeJob, scrape: int, r: Roster) -> None:
    if r.has_fault:
        job.ending[scrape] = SUPERSEDED
        for slot in range(r.room):
            r.blame[slot] = BLAMED_BEFORE if r.blame[slot] else BLAMELESS
    r.has_fault = 1


@compiled
def _has_lasted(r: Roster, slot: int) -> bool:
    is_long = r.clock - r.moved_at[slot] >= LASTING_SECONDS
    return bool(r.run[slot] >= (FULL_VALUES if is_long else LASTING_VALUES))


@compiled
def _is_spreading(r: Roster) -> bool:
    return bool(r.has_fault and r.clock - r.spread_at <= SAME_FAULT and r.since_spread <= SAME_FAULT_SCRAPES)


@compiled
def _blame(job: ScrapeJob, scrape: int, r: Roster, first: int) -> bool:
    """Return whether a blamed series has just begun a move that would page by itself."""
    has_news, is_spreading = False, _is_spreading(r)
    for index in range(first, job.ends[scrape]):
        slot, part = job.slots[index], job.weight[index] / job.threshold
        is_fresh = r.run[slot] <= ONSET
        if is_spreading and not r.blame[slot] and part > (BLAME if is_fresh else 1.0):
            r.blame[slot] = BLAMED
        has_news |= r.blame[slot] == BLAMED and is_fresh and part > 1
    return has_news


@compiled
def _alert(job: ScrapeJob, scrape: int, r: Roster, first: int, is_new: bool) -> None:
    """Leave weight only to the blamed. Those of an earlier fault are named last, and older moves make way for news."""
    is_start = is_new and not _is_spreading(r)
    if is_start:
        _begin_fault(job, scrape, r)
    if is_new:
        r.spread_at, r.since_spread = r.clock, 0
    threshold, has_news, most, is_large = job.threshold, _blame(job, scrape, r, first), 0.0, False
    for index in range(first, job.ends[scrape]):
        slot, weight = job.slots[index], job.weight[index]
        weight *= 1.0 if r.blame[slot] == BLAMED else EARLIER if r.blame[slot] else 0.0
        job.weight[index] = weight = weight * (OLDER if has_news and r.run[slot] > ONSET else 1.0)
        if weight == 0:
            continue
        if weight > most or (weight == most and slot < r.leader):
            most, r.leader = weight, slot
        _keep_heaviest(job.heaviest[NEW], weight)
        if _has_lasted(r, slot):
            _keep_heaviest(job.heaviest[HELD], weight)
            is_large |= size_of(job, index) >= LARGE and weight > LARGE_WEIGHT * threshold
    job.score[scrape] = greater(_take_sum(job.heaviest[NEW]), threshold / JUST_UNDER)
    excess, is_broad = job.score[scrape] / threshold, _take_sum(job.heaviest[HELD]) >= BROAD * threshold
    job.excess[scrape] = greater(excess, CRITICAL) if is_large or is_broad else lesser(excess, CRITICAL * JUST_UNDER)
    r.quiet, r.quiet_scrapes = 0.0, 0
    if is_start and not job.is_frozen:
        r.caution = lesser(r.caution + CAUTION_STEP, MOST_CAUTION)


@compiled
def _survey(job: ScrapeJob, scrape: int, r: Roster, first: int) -> tuple[int, bool]:
    """Hear every sample. Return how many series vary, and whether any can be judged."""
    varying, is_judged = 0, False
    for unit in range(UNITS):
        job.largest[unit] = 0.0
    for index in range(first, job.ends[scrape]):
        slot, expected = job.slots[index], abs(job.bands[index][EXPECTED])
        hear(job, index, r, slot)
        if not math.isnan(expected):
            varying, is_judged = varying + (job.forecaster[index] >= 0), is_judged or r.seen[slot] > job.warmup
            job.largest[r.unit[slot]] = greater(job.largest[r.unit[slot]], expected)
    return varying, is_judged


@compiled
def _judge(job: ScrapeJob, scrape: int, r: Roster, first: int) -> None:
    varying, is_judged = _survey(job, scrape, r, first)
    noise, threshold = 1.0 + NOISE_GROWTH * math.log(max(varying, 1)), job.threshold
    old = most_whole = 0.0
    for index in range(first, job.ends[scrape]):
        slot, job.weight[index] = job.slots[index], 0.0
        if math.isnan(job.bands[index][LATEST]):
            continue
        weight, whole, hindrance = weigh(job, index, r, slot, noise)
        job.weight[index] = weight
        if r.blame[slot]:
            _keep_heaviest(job.heaviest[HELD], weight)
            if job.forecaster[index] >= 0 and job.has_adopted[index] and r.blame[slot] == BLAMED:
                job.has_adapted[scrape] = 1
            if _is_over(job, r.calm[slot] * r.gap[slot], r.calm[slot]):
                r.blame[slot] = BLAMELESS
        elif r.run[slot] > ONSET:
            old = greater(old, weight)
        elif whole > 0:
            _keep_heaviest(job.heaviest[NEW], weight)
            if r.outside[slot] <= ONSET:
                _keep_heaviest(job.heaviest[WHOLE], whole)
                if whole > most_whole:
                    most_whole, job.hindrance[scrape] = whole, hindrance
    doubt = SUPERSEDING if r.has_fault and not _is_spreading(r) else 1.0
    new, held = greater(_take_sum(job.heaviest[NEW]), old) / doubt, _take_sum(job.heaviest[HELD])
    job.whole_excess[scrape] = _take_sum(job.heaviest[WHOLE]) / threshold
    r.is_warm, r.is_gone = r.is_warm | is_judged, first == job.ends[scrape]
    if new > threshold or held > HOLDING * threshold:
        _alert(job, scrape, r, first, new > threshold)
        return
    job.score[scrape] = lesser(greater(new, held / HOLDING), threshold * JUST_UNDER)
    job.excess[scrape] = job.score[scrape] / threshold if is_judged else math.nan
    if r.has_fault:
        _stay_quiet(job, scrape, r)


def run(address: int) -> None:
    job, first = open_job(address, 0.0), 0
    for scrape in range(job.count):
        r = open_roster(job.rosters[scrape], 0.0)
        is_first, interval = math.isnan(r.latest_time), advance_clock(r, job.times[scrape])
        job.interval = job.pace if is_first else interval
        r.clock, r.since_spread = r.clock + job.interval, r.since_spread + 1
        if not job.is_frozen:
            r.caution = greater(r.caution - CAUTION_STEP * job.faults_a_day * job.interval / DAY, 0.0)
        job.ending[scrape], job.has_adapted[scrape] = GOES_ON, 0
        _judge(job, scrape, r, first)
        first = job.ends[scrape]
