"""Turns readings into the values that are watched, and finds those that need a forecast."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array

from .roster import COUNT, GAUGE, KIND, MEAN, READING, START, TIME, VALUE, Roster, ScrapeJob, open_job, open_roster


@compiled
def _watched(now: Array, before: Array) -> float:
    """A first reading or a reset has no rate. Without times a scrape counts as a second."""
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
        if not r.constant_count[slot]:
            if job.is_frozen:
                return
            r.constant[slot], r.constant_times[slot][0] = value, job.readings[index][TIME]
        if value == r.constant[slot]:
            job.bands[index][1] = job.bands[index][2] = job.bands[index][3] = value
            if not job.is_frozen:
                r.constant_count[slot] += 1
                r.constant_times[slot][1] = job.readings[index][TIME]
            return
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
            job.forecaster[index], job.is_first_change[index] = -1, 0
            for part in range(4):
                job.bands[index][part] = math.nan
            if now[TIME] != r.reading[slot][TIME]:
                value = _watched(now, r.reading[slot])
                for part in range(READING):
                    r.reading[slot][part] = now[part]
            if math.isfinite(value):
                job.bands[index][0] = value
                _route(job, index, r, slot, value)
        first = job.ends[scrape]
