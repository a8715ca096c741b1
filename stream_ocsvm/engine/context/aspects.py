"""Causal features of a field's recent past. Each depends only on its record and earlier ones."""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .memory import CHANGE, DAILY, DEVIATION, LAG, SETTLED, SPREAD, VALUE, WEEKLY, AspectJob, Past
from .seasons import FIRST_SLOT, SLOT_CELLS, seasonal_residual
from .smoothing import RECOVERING_CELLS, SETTLED_CELLS, recovering_mean, settled_mean

DAILY_SLOTS, DAILY_SLOT_SECONDS = 48, 1800.0
WEEKLY_SLOTS, WEEKLY_SLOT_SECONDS = 168, 3600.0
GLITCH = 1000.0  # times the largest value so far
FIRST_GLITCH, LARGEST_GLITCH = 1e24, 1e290

open_job, open_past = opener(AspectJob), opener(Past)


def cells_needed(kind: int, horizon: float) -> int:
    if kind in (DAILY, WEEKLY):
        return RECOVERING_CELLS + FIRST_SLOT + SLOT_CELLS * (DAILY_SLOTS if kind == DAILY else WEEKLY_SLOTS)
    return {VALUE: 0, CHANGE: int(horizon), LAG: int(horizon), SETTLED: SETTLED_CELLS}.get(kind, RECOVERING_CELLS)


@compiled
def _rate(past: Past, field: int, reading: float, interval: float) -> float:
    """A counter's rise per second, or per record in a stream with no times. A reset has none."""
    is_timed = not math.isnan(past.latest_time)
    if is_timed and interval <= 0 and not math.isnan(past.reading[field]):
        return math.nan  # the next record in time covers this one's rise
    rise = reading - past.reading[field]
    past.reading[field] = reading
    return rise / (interval if is_timed else 1.0) if rise >= 0 else math.nan


@compiled
def _tamed(past: Past, field: int, value: float) -> float:
    """Clip a wild value, which would otherwise take a running mean hundreds of horizons to forget."""
    limit = lesser(GLITCH * past.largest[field], LARGEST_GLITCH) if past.largest[field] > 0 else FIRST_GLITCH
    value = greater(-limit, lesser(value, limit))
    past.largest[field] = greater(past.largest[field], abs(value))
    return value


@compiled
def _aspect(job: AspectJob, aspect: int, past: Past, field: int, value: float, row: int, interval: float) -> float:
    kind, horizon, at = job.kind[aspect], job.horizon[aspect], job.first_cell[aspect]
    cells, seen = past.cells[field], past.seen[field]
    if kind in (CHANGE, LAG):
        at += seen % int(horizon)
        earlier = cells[at] if seen >= horizon else math.nan
        cells[at] = value
        return value - earlier if kind == CHANGE else earlier

    # However long a gap in time, it counts as one horizon at most.
    keep = math.exp(-lesser(interval / horizon, 1.0)) if job.is_timed[aspect] else 1.0 - 1.0 / greater(horizon, 1.0)
    is_still = value == past.previous[field]
    if kind == SETTLED:
        return settled_mean(cells, at, value, keep, seen, is_still)
    if kind == SPREAD:
        value = abs(value - past.previous[field]) if seen else math.nan
    elif kind in (DAILY, WEEKLY):
        slots, seconds = (DAILY_SLOTS, DAILY_SLOT_SECONDS) if kind == DAILY else (WEEKLY_SLOTS, WEEKLY_SLOT_SECONDS)
        time = job.times[row]
        if not math.isfinite(time):
            return math.nan
        period = (time + job.offsets[row]) // seconds
        value = seasonal_residual(cells, at + RECOVERING_CELLS, value, period, slots, time < past.latest_time)
    if math.isnan(value):
        return math.nan
    before, mean = cells[at], recovering_mean(cells, at, value, keep, is_still)
    if kind == DEVIATION:
        return value - before if seen and not math.isnan(mean) else math.nan
    return mean


def run(address: int) -> None:
    """Give each row its aspects, in order. A missing value has none, and changes nothing."""
    job = open_job(address, 0.0)
    for index in range(job.count):
        past, row, features = open_past(job.pasts[index], 0.0), job.rows[index], job.features[index]
        past.clock += advance_clock(past, job.times[index])
        for field in range(job.width):
            value, interval = row[field], past.clock - past.heard_at[field]
            if math.isfinite(value):
                past.heard_at[field] = past.clock
                if job.is_counter[field]:
                    row[field] = value = _rate(past, field, value, interval)
            is_known = math.isfinite(value)
            tamed = _tamed(past, field, value) if is_known else math.nan
            for aspect in range(job.aspects):
                feature = value
                if is_known and job.kind[aspect] != VALUE:
                    feature = _aspect(job, aspect, past, field, tamed, index, interval)
                features[field * job.aspects + aspect] = feature
            if is_known:
                past.previous[field] = tamed
                past.seen[field] += 1
