"""Where a series belongs at this time: a blend of four forecasts, each weighted by how right it has been.

The candidates are a level, a trend, the median of the last seven days, and the median of this weekday in the last
three weeks. Each earlier day is first moved by an offset that follows how far the series has been from it. So growth
and lasting shifts do not spoil a season, and a day with an outage is outvoted.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, clamp, greater, lesser

from .forecaster import (
    BY_DAY,
    BY_LEVEL,
    BY_TREND,
    BY_WEEK,
    CANDIDATES,
    CONSTANT,
    EARLIER_DAYS,
    FAR,
    LAST_WEEK,
    LINE,
    REFERENCES,
    SLOT,
    SLOTS_A_DAY,
    SLOTS_AN_HOUR,
    USUAL,
    Forecaster,
    ForecastJob,
    clip,
    median,
)
from .history import earlier, mean_at

LEVEL_SECONDS, LEVEL_RECORDS = 28800.0, 30.0  # an offset's horizon is the longer of the two
TREND_GAIN = 0.3  # of the level's gain squared, which is near critical damping
COMPARED_SLOTS = 1500.0
FIRST_DAY_ERRORS = 100.0  # those made with no season to go by weigh only as much as this many
LONGEST_ASTRAY = 18.0  # slots


@compiled
def _reference(f: Forecaster, reference: int, slot: int) -> float:
    return mean_at(f, earlier(f, slot, reference)) if reference < EARLIER_DAYS else 0.0


@compiled
def _vote(job: ForecastJob, f: Forecaster, slot: int, first: int, stop: int, simpler: float) -> tuple[float, bool]:
    """The median of some earlier days, and whether there is but one. A simpler forecast breaks the tie of two."""
    count = 0
    for day in range(first, stop):
        job.scratch[count] = forecast = _reference(f, day, slot) + f.offset[day]
        count += not math.isnan(forecast)
    job.scratch[count] = simpler
    return median(job.scratch, count + (count in (0, 2))), count == 1


@compiled
def _mix(job: ForecastJob, candidate: Array, by_day: float, by_week: float) -> float:
    level, weight = candidate[BY_LEVEL], job.weight
    seasons = weight[BY_DAY] * (by_day - level) + weight[BY_WEEK] * (by_week - level)
    return float(level + weight[BY_TREND] * (candidate[BY_TREND] - level) + seasons)


@compiled
def _blend(job: ForecastJob, f: Forecaster, slots_ahead: int, candidate: Array) -> tuple[float, float]:
    """Return the baseline and its fallback. A season that has been seen only once may have been an outage."""
    slot, level = f.slot + slots_ahead, f.offset[CONSTANT]
    by_day, is_one_day = _vote(job, f, slot, 0, LAST_WEEK + 1, level)
    by_week, is_one_week = _vote(job, f, slot, LAST_WEEK, EARLIER_DAYS, by_day)
    candidate[BY_LEVEL], candidate[BY_TREND] = level, f.offset[LINE] + slots_ahead * f.trend
    candidate[BY_DAY], candidate[BY_WEEK] = by_day, by_week
    sure = level if is_one_day else by_day
    fallback = _mix(job, candidate, sure, sure) if is_one_day or is_one_week else math.nan
    return f.origin + _mix(job, candidate, by_day, by_week), f.origin + fallback


@compiled
def _weigh(job: ForecastJob, error: Array) -> None:
    least, total = HUGE, 0.0
    for kind in range(CANDIDATES):
        least = lesser(least, error[kind])
    for kind in range(CANDIDATES):
        job.weight[kind] = (least / error[kind]) ** 3 if error[kind] > least else 1.0
        total += job.weight[kind]
    for kind in range(CANDIDATES):
        job.weight[kind] /= total


@compiled
def forecast_slot(job: ForecastJob, f: Forecaster) -> None:
    """Set the baseline for the slot that begins."""
    _weigh(job, f.candidate_error)
    before = f.baseline
    f.baseline, f.fallback = _blend(job, f, 0, f.candidate)
    f.slope = 0.0
    if f.step < SLOT:
        # The lesser of the slopes on either side, so that a step stays a step.
        rise, next_rise = f.baseline - before, _blend(job, f, 1, job.trial)[0] - f.baseline
        if rise * next_rise > 0:
            f.slope = clip(rise, abs(next_rise))


@compiled
def expectation(f: Forecaster, value: float) -> tuple[float, float]:
    """Return where a value belongs now, and how much of that is the slope's. Anywhere up to the fallback will do."""
    tilt = f.slope * (f.local_time * (1 / SLOT) - f.slot - 0.5)
    expected = f.baseline + tilt if f.is_signed else greater(f.baseline + tilt, 0.0)
    if math.isnan(f.fallback):
        return expected, tilt
    return clamp(value, lesser(expected, f.fallback), greater(expected, f.fallback)), 0.0


@compiled
def sure_level(f: Forecaster) -> float:
    return f.baseline if math.isnan(f.fallback) else f.fallback


@compiled
def _compare_candidates(f: Forecaster, mean: float, unit: float) -> None:
    """What even the best candidate missed is an anomaly, and counts against none of them."""
    candidate, error, best = f.candidate, f.candidate_error, HUGE
    for kind in range(CANDIDATES):
        best = lesser(best, abs(mean - candidate[kind]))
    if best > FAR * unit:
        return
    anomaly = greater(best - USUAL * unit, 0.0)
    f.compared = lesser(f.compared + 1.0, COMPARED_SLOTS)
    for kind in range(CANDIDATES):
        miss = lesser(abs(mean - candidate[kind]) - anomaly, 2 * FAR * unit)
        error[kind] += (miss * miss - error[kind]) / f.compared


@compiled
def learn_slot(f: Forecaster, mean: float, unit: float, is_held: bool) -> None:
    """Move each reference's offset towards the mean, less `origin`, of the slot that is over."""
    _compare_candidates(f, mean, unit)
    if is_held:
        return
    offset, astray, slots = f.offset, f.astray, greater(f.step / SLOT, 1.0)
    f.slots_seen += 1
    gain = greater(lesser(slots * SLOT / LEVEL_SECONDS, f.slot_count / LEVEL_RECORDS), 1.0 / f.slots_seen)
    for reference in range(REFERENCES):
        gap = mean - _reference(f, reference, f.slot)
        error = gap - offset[reference]
        if math.isnan(gap):
            continue
        if math.isnan(error):
            offset[reference] = 0.0
            if reference in (0, LAST_WEEK):
                f.compared = lesser(f.compared, 1.0 * SLOTS_AN_HOUR)  # a season has come in, so all start level
            if reference == 0:
                f.errors_seen = lesser(f.errors_seen, FIRST_DAY_ERRORS)
            continue
        # A day that shifted is far off from then on, while the series itself is as expected.
        astray[reference] = astray[reference] + slots if abs(error) > FAR * unit else 0.0
        if astray[reference] >= greater(LONGEST_ASTRAY, 4 * slots):
            offset[reference], astray[reference] = gap, 0.0
            continue
        offset[reference] += gain * clip(error, USUAL * unit)
        if reference == LINE:
            f.trend += TREND_GAIN * gain * gain * clip(error, USUAL * unit) / slots


@compiled
def move_baseline(f: Forecaster, level: float, shift: float) -> None:
    """Make every forecast agree that the series belongs at `level` now, which is `shift` from where it did."""
    for reference in range(REFERENCES):
        gap = level - f.origin - _reference(f, reference, f.slot)
        f.offset[reference] = f.offset[reference] + shift if math.isnan(gap) else gap
        f.astray[reference] = 0.0
    for kind in range(CANDIDATES):
        f.candidate[kind] = level - f.origin
    f.baseline, f.fallback, f.slope = level, math.nan, 0.0
    f.compared = lesser(f.compared, 1.0 * SLOTS_A_DAY)
