"""How wrong a forecast usually is. An error is judged in units of the largest of these:

- its root mean square, for that hour of the day if the hours differ clearly, and with rounding added in;
- a third of what it reached near this time on several earlier days, as a scheduled job makes it;
- a quarter of what short bursts at other times reached several times in the last week.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .forecaster import (
    BLOCKS,
    DAY,
    DAYS_AGO,
    EARLIER_DAYS,
    FAR,
    HOUR,
    LAST_WEEK,
    MOVEMENT,
    QUARTERS,
    SLOT,
    SLOTS_A_BLOCK,
    SLOTS_A_DAY,
    SLOTS_A_QUARTER,
    SLOTS_AN_HOUR,
    TRACKS,
    USUAL,
    WEEK,
    Forecaster,
    ForecastJob,
)
from .ranks import keep_highest, median

ERRORS_AVERAGED = 5000.0  # but those of a day at least, and of two weeks at most
RECENCY = 2.5  # a young mean favours its latest errors, since the forecasts improve
CLIP = 4.0  # units: an error counts for no more in the mean square
LONGEST_FAR_RUN = 3.0  # records: a run of far errors teaches nothing after these
OUTAGE_RUN = 8.0  # records: a run this long is no burst
YOUTH = 5.0  # errors: a unit from this many is doubled
HOURS_ALIKE = 1.5  # an hour within this factor of the others has their unit
HOUR_DAYS, FEWEST_IN_HOUR = 14.0, 6.0  # an hour's share weighs this many days of at least this many errors
DAILY_UNITS, DAILY_RANK = 4.0, 4
TIMELY = 1.5  # times the reach at this time of day: an error up to that is on schedule
HABITUAL_CHANGES = 8.0
COARSEST = 0.01  # of a field's level: its unit while it has hardly changed
FINEST, TINY = 1e-9, 1e-30


@compiled
def least_unit(f: Forecaster, field: int) -> float:
    """A change that a gauge or a count keeps making is its resolution. One that it made twice may be an outage."""
    level, half = abs(f.baseline[field]), 0.5 * f.resolution[field]
    if half == 0 or f.small_changes[field] < HABITUAL_CHANGES:
        half = lesser(half, COARSEST * level) if half else COARSEST * level
    return float(greater(half, FINEST * level + TINY))


@compiled
def learn_resolution(f: Forecaster, field: int, change: float) -> None:
    known = f.resolution[field]
    if change > FINEST * abs(f.baseline[field]):
        f.small_changes[field] += change <= 2 * known
        f.resolution[field] = lesser(change, known) if known else change


@compiled
def noise(f: Forecaster, track: int, slot: int, seen: float, least: float) -> float:
    """The root mean square error, made larger while it rests on few errors, with `least` for rounding added in."""
    share = f.hour_share[track][slot // SLOTS_AN_HOUR % 24]
    share = greater(share / HOURS_ALIKE**2, lesser(share * HOURS_ALIKE**2, 1.0))
    return math.sqrt(f.square_error[track] * share * (1.0 + YOUTH / seen) ** 2 + least * least)


@compiled
def unit_of(f: Forecaster, track: int, is_up: bool, least: float) -> float:
    side = int(is_up)
    reach = greater(f.timely_reach[track] * (1 / USUAL), f.daily_reach[track][side] * (1 / DAILY_UNITS))
    return float(greater(least, reach))


@compiled
def note_peak(f: Forecaster, track: int, slot: int, size: float) -> None:
    block = slot // SLOTS_A_BLOCK % BLOCKS
    f.block_peaks[track][block] = greater(f.block_peaks[track][block], size)


@compiled
def _note_burst(f: Forecaster, track: int, slot: int, error: float) -> None:
    """Note the peak of a burst at no usual time, once it is over. Outages do not count, however often they come."""
    peak = f.burst_peak[track]
    if f.far_run[track] >= OUTAGE_RUN:
        peak = math.nan
    elif abs(error) > abs(peak) and abs(error) > TIMELY * f.timely_reach[track]:
        peak = error
    f.burst_peak[track] = peak if f.far_run[track] else 0.0
    if not f.far_run[track] and abs(peak) > 0:
        quarter = 2 * (slot // SLOTS_A_QUARTER % QUARTERS) + (peak > 0)
        f.quarter_peaks[track][quarter] = greater(f.quarter_peaks[track][quarter], abs(peak))


@compiled
def learn_error(f: Forecaster, field: int, track: int, error: float, unit: float, usual: float) -> bool:
    """Take in an error that was judged in `unit`, and say whether it is part of the noise, which was `usual`."""
    size, slot, run = abs(error), f.slot[field], f.far_run[track]
    note_peak(f, track, slot, size)
    # A field that has hardly changed has no noise to clip by, and would never learn any.
    limit = usual if run or track % TRACKS == MOVEMENT else greater(usual, f.resolution[field])
    f.far_run[track] = run = lesser(run + 1.0, OUTAGE_RUN) if size > FAR * unit else greater(run - 1.0, 0.0)
    _note_burst(f, track, slot, error)
    if run > LONGEST_FAR_RUN:
        return False
    square, an_hour = lesser(size, CLIP * limit) ** 2, greater(HOUR / f.step[field], 1.0)
    horizon = greater(an_hour * (DAY / HOUR), lesser(ERRORS_AVERAGED, an_hour * (2 * WEEK / HOUR)))
    f.errors_seen[track] = seen = lesser(f.errors_seen[track] + 1.0, RECENCY * horizon)
    f.square_error[track] += (square - f.square_error[track]) * RECENCY / (seen + RECENCY)
    f.hour_sum[track] += square
    f.hour_count[track] += 1
    return True


@compiled
def learn_hour(f: Forecaster, track: int, slot: int) -> None:
    """Take in the errors of the hour that is over. Any sooner, and an anomaly would widen its own unit."""
    count, hour, share = f.hour_count[track], slot // SLOTS_AN_HOUR % 24, f.hour_share[track]
    if count and f.square_error[track] > TINY * TINY:
        errors = greater(count, FEWEST_IN_HOUR)
        seen = f.hour_errors_seen[track][hour] = lesser(f.hour_errors_seen[track][hour] + count, HOUR_DAYS * errors)
        found = lesser(f.hour_sum[track] / count / f.square_error[track], CLIP * CLIP * greater(share[hour], 1.0))
        share[hour] += (found - share[hour]) * RECENCY * count / (seen + RECENCY * errors)
    f.hour_sum[track] = f.hour_count[track] = 0.0


@compiled
def recall_timely_reach(job: ForecastJob, f: Forecaster, field: int, track: int) -> None:
    """Find the error reached near this time on three earlier days, or on this weekday in two earlier weeks."""
    peaks, now = f.block_peaks[track], f.slot[field] // SLOTS_A_BLOCK
    near = 1 if f.step[field] < 1.5 * SLOTS_A_BLOCK * SLOT else 2  # so that a job may start a record early or late
    first = second = third = 0.0
    for day in range(EARLIER_DAYS):
        then, peak = now - DAYS_AGO[day] * (SLOTS_A_DAY // SLOTS_A_BLOCK), 0.0
        for block in range(then - near, then + near + 1):
            peak = greater(peak, peaks[block % BLOCKS])
        third, second = greater(third, lesser(second, peak)), greater(second, lesser(first, peak))
        first = greater(first, peak)
        job.scratch[max(day - LAST_WEEK, 0)] = peak
    f.timely_reach[track] = greater(third, median(job.scratch, EARLIER_DAYS - LAST_WEEK))


@compiled
def recall_daily_reach(job: ForecastJob, f: Forecaster, track: int) -> None:
    """Find what bursts reached in four quarters of a day in the last week."""
    for side in range(2):
        for place in range(DAILY_RANK):
            job.scratch[place] = 0.0
        for quarter in range(QUARTERS):
            keep_highest(job.scratch, DAILY_RANK, 1.0 * f.quarter_peaks[track][2 * quarter + side])
        f.daily_reach[track][side] = job.scratch[DAILY_RANK - 1]
