"""Starts a field's history, and moves it on from one slot of local time to the next."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater

from .baseline import forecast_slot, learn_slot
from .forecaster import (
    BLOCKS,
    CONSTANT,
    DEPARTURE,
    FAR,
    FIRST_RECORDS,
    JUMP,
    LINE,
    MOVEMENT,
    QUARTERS,
    REFERENCES,
    SLOT,
    SLOTS,
    SLOTS_A_BLOCK,
    SLOTS_A_DAY,
    SLOTS_A_QUARTER,
    SLOTS_AN_HOUR,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
)
from .ranks import median
from .schedule import await_job, check_job
from .units import learn_hour, least_unit, noise, recall_daily_reach, recall_timely_reach, unit_of

FADING = 0.5 ** (SLOTS_A_QUARTER / (7 * SLOTS_A_DAY))  # a half-life of a week, applied each quarter of a day


@compiled
def start(job: ForecastJob, f: Forecaster, field: int, slot: int) -> None:
    """Begin from the medians of a field's first values, so that a glitch among them does no harm."""
    values = f.first_values[field]
    for index in range(FIRST_RECORDS - 1):
        job.scratch[index] = abs(values[index + 1] - values[index])
    f.movement[field] = f.lasting_movement[field] = movement = median(job.scratch, FIRST_RECORDS - 1)
    f.origin[field] = f.quick_level[field] = f.baseline[field] = median(values, FIRST_RECORDS)
    f.slot[field] = slot
    for earlier in range(SLOTS):
        f.means[field][earlier] = math.nan
    for reference in range(REFERENCES):
        f.offset[field][reference] = 0.0 if reference in (CONSTANT, LINE) else math.nan
    for track in range(TRACKS * field, TRACKS * (field + 1)):
        f.errors_seen[track] = 1.0
        f.square_error[track] = 0.0 if track % TRACKS == MOVEMENT else movement * movement
        for hour in range(24):
            f.hour_share[track][hour] = 1.0


@compiled
def _clear(f: Forecaster, field: int, slot: int) -> None:
    """Drop the oldest history to make room for a slot."""
    f.means[field][slot % SLOTS], f.jumps[field][slot % SLOTS] = math.nan, 0.0
    for track in range(TRACKS * field, TRACKS * (field + 1) if slot % SLOTS_A_BLOCK == 0 else 0):
        f.block_peaks[track][slot // SLOTS_A_BLOCK % BLOCKS] = 0.0
        if slot % SLOTS_A_QUARTER == 0:
            down = 2 * (slot // SLOTS_A_QUARTER % QUARTERS)
            f.quarter_peaks[track][down] = f.quarter_peaks[track][down + 1] = 0.0


@compiled
def turn_slot(job: ForecastJob, f: Forecaster, field: int, slot: int, value: float) -> None:
    """Close the slot under way, and open the one in which `value` came."""
    closed, least, first_track = f.slot[field], least_unit(f, field), TRACKS * field
    mean = f.slot_sum[field] / f.slot_count[field] - f.origin[field]
    jump_noise = noise(f, first_track + JUMP, closed, f.errors_seen[first_track + JUMP], least)
    track = first_track + DEPARTURE
    unit = greater(noise(f, track, closed, f.errors_seen[track], least), jump_noise)
    unit = unit_of(f, track, mean + f.origin[field] > f.baseline[field], unit)
    learn_slot(f, field, mean, unit, f.strain[field] > FAR)
    f.means[field][closed % SLOTS] = mean
    f.slot[field], f.slot_sum[field], f.slot_count[field] = slot, 0.0, 0.0

    # A leap past the whole history is more likely a wrong date than a gap, and so drops nothing.
    passed = slot - closed if abs(slot - closed) < SLOTS else 0
    f.offset[field][LINE] += passed * f.trend[field]
    is_sampling = passed * SLOT <= 2 * f.step[field] + SLOT
    for later in range(1, passed + 1):
        _clear(f, field, closed + later)
        if is_sampling and later < passed:
            f.means[field][(closed + later) % SLOTS] = mean + (value - f.origin[field] - mean) * later / passed

    if slot // SLOTS_A_BLOCK != closed // SLOTS_A_BLOCK:
        for track in range(first_track, first_track + TRACKS):
            recall_timely_reach(job, f, field, track)
    if slot // SLOTS_AN_HOUR != closed // SLOTS_AN_HOUR:
        for track in range(first_track, first_track + TRACKS):
            learn_hour(f, track, closed)
    if slot // SLOTS_A_QUARTER != closed // SLOTS_A_QUARTER:
        f.small_changes[field] *= FADING
        f.doubt[field] *= FADING**3
        for track in range(first_track, first_track + TRACKS):
            recall_daily_reach(job, f, track)
    forecast_slot(job, f, field)
    if f.clock < f.shift_expires[field]:
        # The shift may have been by a factor, in which case the season's swing has changed as well.
        swing = abs(f.baseline[field] - f.level_at_shift[field])
        f.doubt[field] = greater(f.doubt[field], f.shift_share[field] * swing / USUAL)
    check_job(f, field)
    if f.clock >= f.shift_expires[field]:
        await_job(f, field, greater(f.lasting_movement[field], least))
