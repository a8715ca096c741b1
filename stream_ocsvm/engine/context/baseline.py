"""Where a field belongs at this time: a blend of four forecasts, each weighted by how right it has been.

The candidates are a level, a trend, the median of the last seven days, and the median of this weekday in the last
three weeks. Each earlier day is first moved by an offset that follows how far the field has been from it. So growth
and lasting shifts do not spoil a season, and a day with an outage is outvoted.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, greater, lesser

from .forecaster import (
    BY_DAY,
    BY_LEVEL,
    BY_TREND,
    BY_WEEK,
    CANDIDATES,
    CONSTANT,
    DAYS_AGO,
    EARLIER_DAYS,
    FAR,
    HOUR,
    LAST_WEEK,
    LINE,
    REFERENCES,
    SLOT,
    SLOTS,
    SLOTS_A_DAY,
    USUAL,
    Forecaster,
    ForecastJob,
)
from .ranks import clip, median

LEVEL_SECONDS, LEVEL_RECORDS = 12 * HOUR, 30.0  # an offset's horizon is the longer of the two
TREND_GAIN = 0.3  # of the level's gain squared, which is near critical damping
COMPARED_SLOTS = 1500.0
LONGEST_ASTRAY = 18.0  # slots


@compiled
def _reference(f: Forecaster, field: int, reference: int, slot: int) -> float:
    if reference >= EARLIER_DAYS:
        return 0.0
    return float(f.means[field][(slot - SLOTS_A_DAY * DAYS_AGO[reference]) % SLOTS])


@compiled
def _vote(job: ForecastJob, f: Forecaster, field: int, slot: int, first: int, stop: int, simpler: float) -> float:
    """The median of some earlier days. A simpler forecast stands in for none, and breaks the tie of two."""
    count = 0
    for day in range(first, stop):
        job.scratch[count] = forecast = _reference(f, field, day, slot) + f.offset[field][day]
        count += not math.isnan(forecast)
    if count in (0, 2):
        job.scratch[count] = simpler
        count += 1
    return median(job.scratch, count)


@compiled
def _blend(job: ForecastJob, f: Forecaster, field: int, slots_ahead: int, candidate: Array) -> float:
    slot = f.slot[field] + slots_ahead
    candidate[BY_LEVEL] = f.offset[field][CONSTANT]
    candidate[BY_TREND] = f.offset[field][LINE] + slots_ahead * f.trend[field]
    candidate[BY_DAY] = _vote(job, f, field, slot, 0, LAST_WEEK + 1, candidate[BY_LEVEL])
    candidate[BY_WEEK] = _vote(job, f, field, slot, LAST_WEEK, EARLIER_DAYS, candidate[BY_DAY])
    blend = candidate[BY_LEVEL]
    for kind in range(BY_TREND, CANDIDATES):
        blend += job.weight[kind] * (candidate[kind] - candidate[BY_LEVEL])
    return float(blend)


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
def _leeway(job: ForecastJob, f: Forecaster, field: int) -> float:
    """A season that has been seen only once may have been an outage, so the forecast without it is as good."""
    candidate, slot = f.candidate[field], f.slot[field]
    if math.isnan(_reference(f, field, 1, slot)) and math.isnan(_reference(f, field, 2, slot)):
        return float((job.weight[BY_DAY] + job.weight[BY_WEEK]) * (candidate[BY_LEVEL] - candidate[BY_DAY]))
    if math.isnan(_reference(f, field, LAST_WEEK + 1, slot)) and math.isnan(_reference(f, field, LAST_WEEK + 2, slot)):
        return float(job.weight[BY_WEEK] * (candidate[BY_DAY] - candidate[BY_WEEK]))
    return 0.0


@compiled
def forecast_slot(job: ForecastJob, f: Forecaster, field: int) -> None:
    """Set the baseline for the slot that begins."""
    _weigh(job, f.candidate_error[field])
    baseline = _blend(job, f, field, 0, f.candidate[field])
    rise = baseline + f.origin[field] - f.baseline[field]
    f.baseline[field], f.baseline_slope[field] = baseline + f.origin[field], 0.0
    f.leeway[field] = _leeway(job, f, field)
    if f.step[field] < SLOT:
        # The lesser of the slopes on either side, so that a step stays a step.
        next_rise = _blend(job, f, field, 1, job.trial) - baseline
        if rise * next_rise > 0:
            f.baseline_slope[field] = clip(rise, abs(next_rise))


@compiled
def _compare_candidates(f: Forecaster, field: int, mean: float, unit: float) -> None:
    """What even the best candidate missed by far is an anomaly, and counts against none of them."""
    candidate, error, best = f.candidate[field], f.candidate_error[field], HUGE
    for kind in range(CANDIDATES):
        best = lesser(best, abs(mean - candidate[kind]))
    anomaly = greater(best - USUAL * unit, 0.0)
    f.compared[field] = lesser(f.compared[field] + 1.0, COMPARED_SLOTS)
    for kind in range(CANDIDATES):
        miss = lesser(abs(mean - candidate[kind]) - anomaly, 2 * FAR * unit)
        error[kind] += (miss * miss - error[kind]) / f.compared[field]


@compiled
def learn_slot(f: Forecaster, field: int, mean: float, unit: float, is_held: bool) -> None:
    """Move each reference's offset towards the mean, less `origin`, of the slot that is over."""
    _compare_candidates(f, field, mean, unit)
    offset, astray, slots = f.offset[field], f.astray[field], greater(f.step[field] / SLOT, 1.0)
    f.slots_seen[field] += 1
    gain = lesser(slots * SLOT / LEVEL_SECONDS, f.slot_count[field] / LEVEL_RECORDS)
    gain = greater(gain, 1.0 / f.slots_seen[field])
    for reference in range(REFERENCES):
        gap = mean - _reference(f, field, reference, f.slot[field])
        error = gap - offset[reference]
        if math.isnan(gap) or is_held:
            continue
        if math.isnan(error):
            offset[reference] = 0.0
            if reference in (0, LAST_WEEK):
                f.compared[field] = lesser(f.compared[field], 6.0)  # a season has come in, so all start level
            continue
        # A day that shifted is far off from then on, while the field itself is as expected.
        astray[reference] = astray[reference] + slots if abs(error) > FAR * unit else 0.0
        if astray[reference] >= greater(LONGEST_ASTRAY, 4 * slots):
            offset[reference], astray[reference] = gap, 0.0
            continue
        offset[reference] += gain * clip(error, USUAL * unit)
        if reference == LINE:
            f.trend[field] += TREND_GAIN * gain * gain * clip(error, USUAL * unit) / slots


@compiled
def move_baseline(f: Forecaster, field: int, level: float) -> None:
    """Make every forecast agree that the field belongs at `level` now."""
    offset, shift = f.offset[field], level - f.baseline[field]
    for reference in range(REFERENCES):
        gap = level - f.origin[field] - _reference(f, field, reference, f.slot[field])
        offset[reference] = offset[reference] + shift if math.isnan(gap) else gap
        f.astray[field][reference] = 0.0
    for kind in range(CANDIDATES):
        f.candidate[field][kind] = level - f.origin[field]
    f.baseline[field], f.leeway[field] = level, 0.0
    f.compared[field] = lesser(f.compared[field], 1.0 * SLOTS_A_DAY)
