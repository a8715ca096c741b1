"""Causal features of a field's recent past. Each depends only on its record and earlier ones."""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .memory import CHANGE, DAILY, DEVIATION, LAG, SETTLED, SPREAD, VALUE, WEEKLY, Context, ContextJob
from .seasons import FIRST_SLOT, SLOT_CELLS, seasonal_residual
from .smoothing import RECOVERING_CELLS, SETTLED_CELLS, recovering_mean, settled_mean

DAILY_SLOTS, DAILY_SLOT_SECONDS = 48, 1800.0
WEEKLY_SLOTS, WEEKLY_SLOT_SECONDS = 168, 3600.0
GLITCH = 1000.0  # times the largest value so far
FIRST_GLITCH, LARGEST_GLITCH = 1e24, 1e290

open_job, open_context = opener(ContextJob), opener(Context)


def cells_needed(kind: int, horizon: float) -> int:
    if kind in (DAILY, WEEKLY):
        return RECOVERING_CELLS + FIRST_SLOT + SLOT_CELLS * (DAILY_SLOTS if kind == DAILY else WEEKLY_SLOTS)
    return {VALUE: 0, CHANGE: int(horizon), LAG: int(horizon), SETTLED: SETTLED_CELLS}.get(kind, RECOVERING_CELLS)


@compiled
def _rate(c: Context, field: int, reading: float, interval: float) -> float:
    """A counter's rise per second, or per record in a stream with no times. A reset has none."""
    is_timed = not math.isnan(c.latest_time)
    if is_timed and interval <= 0 and not math.isnan(c.reading[field]):
        return math.nan  # the next record in time covers this one's rise
    rise = reading - c.reading[field]
    c.reading[field] = reading
    return rise / (interval if is_timed else 1.0) if rise >= 0 else math.nan


@compiled
def _tamed(c: Context, field: int, value: float) -> float:
    """Clip a wild value, which would otherwise take a running mean hundreds of horizons to forget."""
    limit = lesser(GLITCH * c.largest[field], LARGEST_GLITCH) if c.largest[field] > 0 else FIRST_GLITCH
    value = greater(-limit, lesser(value, limit))
    c.largest[field] = greater(c.largest[field], abs(value))
    return value


@compiled
def _aspect(job: ContextJob, aspect: int, c: Context, field: int, value: float, time: float, interval: float) -> float:
    kind, horizon, at = job.kind[aspect], job.horizon[aspect], job.first_cell[aspect]
    cells, seen = c.cells[field], c.seen[field]
    if kind in (CHANGE, LAG):
        at += seen % int(horizon)
        earlier = cells[at] if seen >= horizon else math.nan
        cells[at] = value
        return value - earlier if kind == CHANGE else earlier

    # However long a gap in time, it counts as one horizon at most.
    keep = math.exp(-lesser(interval / horizon, 1.0)) if job.is_timed[aspect] else 1.0 - 1.0 / greater(horizon, 1.0)
    is_still = value == c.previous[field]
    if kind == SETTLED:
        return settled_mean(cells, at, value, keep, seen, is_still)
    if kind == SPREAD:
        value = abs(value - c.previous[field]) if seen else math.nan
    elif kind in (DAILY, WEEKLY):
        slots, seconds = (DAILY_SLOTS, DAILY_SLOT_SECONDS) if kind == DAILY else (WEEKLY_SLOTS, WEEKLY_SLOT_SECONDS)
        if not math.isfinite(time):
            return math.nan
        value = seasonal_residual(cells, at + RECOVERING_CELLS, value, time // seconds, slots, time < c.latest_time)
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
        c, row, features = open_context(job.contexts[index], 0.0), job.rows[index], job.features[index]
        c.clock += advance_clock(c, job.times[index])
        for field in range(job.width):
            value, interval = row[field], c.clock - c.heard_at[field]
            if math.isfinite(value):
                c.heard_at[field] = c.clock
                if job.is_counter[field]:
                    row[field] = value = _rate(c, field, value, interval)
            is_known = math.isfinite(value)
            tamed = _tamed(c, field, value) if is_known else math.nan
            for aspect in range(job.aspects):
                feature = value
                if is_known and job.kind[aspect] != VALUE:
                    feature = _aspect(job, aspect, c, field, tamed, job.times[index], interval)
                features[field * job.aspects + aspect] = feature
            if is_known:
                c.previous[field] = tamed
                c.seen[field] += 1
