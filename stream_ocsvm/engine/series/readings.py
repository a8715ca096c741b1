"""Turns readings into the values that are watched, and finds those that need a forecast."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array

from .roster import (
    COUNT,
    COUNTER,
    GAUGE,
    KIND,
    MEAN,
    READING,
    START,
    TIME,
    UNTYPED,
    VALUE,
    Roster,
    ScrapeJob,
    open_job,
    open_roster,
)

CONSTANT, REPEATS, SINCE, UNTIL = range(4)
COUNTER_RISES = 20  # in a row, in whole numbers, show an untyped series to be a counter


@compiled
def _settle_kind(job: ScrapeJob, index: int, r: Roster, slot: int) -> None:
    """A counter falls only at a reset, so a slighter fall shows a gauge after all. A series in doubt stays UNTYPED."""
    now, before, rises = job.readings[index], r.reading[slot][VALUE], r.rises[slot]
    if rises >= COUNTER_RISES:
        if 0.5 * before < now[VALUE] < before and not now[TIME] < r.reading[slot][TIME] and not job.is_frozen:
            r.rises[slot], r.forecaster[slot], r.constant[slot][REPEATS], job.is_afresh[index] = -1, -1, 0, 1
    elif rises >= 0:
        is_count = now[VALUE] >= 0 and now[VALUE] % 1 == 0 and not now[VALUE] <= before
        r.rises[slot] = rises + 1 if is_count else -1
    now[KIND] = GAUGE if r.rises[slot] < 0 else COUNTER if r.rises[slot] >= COUNTER_RISES else UNTYPED


@compiled
def _watched(now: Array, before: Array) -> float:
    """A first reading or a reset has no rate. Without times a scrape counts as a second."""
    if now[KIND] == UNTYPED:
        return math.nan
    if now[KIND] == GAUGE:
        return float(now[VALUE])
    rise, seconds = now[VALUE] - before[VALUE], now[TIME] - before[TIME]
    if seconds < 0 or abs(now[START] - before[START]) > 0:
        return math.nan
    if now[KIND] == MEAN:
        return rise / (now[COUNT] - before[COUNT]) if now[COUNT] > before[COUNT] else math.nan
    return math.nan if rise < 0 else rise / seconds if seconds > 0 else rise


@compiled
def _route(job: ScrapeJob, index: int, r: Roster, slot: int, value: float) -> None:
    """Count a value that has never changed, or else send it to the series' forecaster."""
    if r.forecaster[slot] < 0:
        constant, time = r.constant[slot], job.readings[index][TIME]
        if not constant[REPEATS]:
            if job.is_frozen:
                return
            constant[CONSTANT], constant[SINCE] = value, time
        if value == constant[CONSTANT]:
            job.bands[index][1] = job.bands[index][2] = job.bands[index][3] = value
            if not job.is_frozen:
                constant[REPEATS], constant[UNTIL] = constant[REPEATS] + 1, time
            return
        for part in range(4):
            job.constant[index][part] = constant[part]
        r.forecaster[slot], job.is_first_change[index] = r.forecasters, 1
        r.forecasters += 1
    job.forecaster[index] = r.forecaster[slot]


def run(address: int) -> None:
    """A reading that comes again with the same time is passed over."""
    job, first = open_job(address, 0.0), 0
    for scrape in range(job.count):
        r = open_roster(job.rosters[scrape], 0.0)
        for index in range(first, job.ends[scrape]):
            slot, now, value = job.slots[index], job.readings[index], math.nan
            job.forecaster[index], job.is_first_change[index], job.is_afresh[index] = -1, 0, 0
            for part in range(4):
                job.bands[index][part] = math.nan
            if now[TIME] != r.reading[slot][TIME]:
                if now[KIND] == UNTYPED:
                    _settle_kind(job, index, r, slot)
                value = _watched(now, r.reading[slot])
                for part in range(READING):
                    r.reading[slot][part] = now[part]
            if math.isfinite(value):
                job.bands[index][0] = value
                _route(job, index, r, slot, value)
        first = job.ends[scrape]
