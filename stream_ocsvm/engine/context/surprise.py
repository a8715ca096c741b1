"""One value's way through the forecaster: forecast it, measure the errors in their units, then learn it."""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .excursions import adopt, follow_excursion
from .forecaster import (
    DEPARTURE,
    FAR,
    FIRST_RECORDS,
    JUMP,
    MISSED_JOB,
    MOVEMENT,
    SLOT,
    SLOTS,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
)
from .history import start, turn_slot
from .movement import LEAST_MOVEMENT_UNIT, is_creeping, learn_movement, movement_error
from .ranks import clip
from .units import learn_error, learn_resolution, least_unit, noise, note_peak, unit_of

SHORTEST_STEP, LONGEST_TIME = 1e-3, 1e15
GAP = 4.0  # steps
LARGEST_VALUE = 1e30  # the history is float32
QUICK_GAIN = 0.3
KNEE = 100.0  # squared units: a surprise grows by their logarithm from here, so no one field drowns the others
MOST_UNITS, MISSED_UNITS = 1e6, 15.0
MOST_MOVEMENT = 27.0  # squared units: enough to alert, and no more, since a flatline's logarithm falls without end
SMOOTHING, SUDDEN = 0.3, 0.7  # a surprise is smoothed, but keeps at least this share of a sudden one

open_job, open_forecaster = opener(ForecastJob), opener(Forecaster)


@compiled
def _tick(job: ForecastJob, index: int, f: Forecaster) -> None:
    """Move the key's clocks. A record that is late or has no time counts as made at the latest time."""
    time = job.times[index]
    f.clock += advance_clock(f, time)
    if math.isnan(f.latest_time):
        f.local_time = job.times[index] = f.clock = f.clock + job.pace
    elif time == f.latest_time:
        f.local_time = clip(time + job.offsets[index], LONGEST_TIME)


@compiled
def _note_arrival(job: ForecastJob, f: Forecaster, field: int) -> float:
    """Return the seconds since the field's last value."""
    interval, step = f.clock - f.heard_at[field], f.step[field]
    f.heard_at[field] = f.clock
    f.seen[field] += 1
    if f.seen[field] == 1:
        f.step[field] = job.pace
    elif interval > 0:
        step = interval if f.seen[field] == 2 else step + 0.1 * (lesser(interval, GAP * step) - step)
        f.step[field] = greater(step, SHORTEST_STEP)
    return float(interval)


@compiled
def _jump(job: ForecastJob, f: Forecaster, field: int, value: float, least: float) -> tuple[float, float]:
    """Return the value's distance from the last few, and the noise of that. Coming back from a jump is no jump."""
    track, level = TRACKS * field + JUMP, f.quick_level[field]
    usual = noise(f, track, f.slot[field], f.errors_seen[track], least)
    if f.clock < f.jump_expires[field]:
        distance = abs(value - f.level_before_jump[field])
        if distance < abs(value - level) and distance < FAR * unit_of(f, track, value > level, usual):
            note_peak(f, track, f.slot[field], abs(value - level))  # a job's end is as much on schedule as its start
            level, f.jump_expires[field] = f.level_before_jump[field], -math.inf
    error = value - level
    if abs(error) > FAR * usual and f.clock >= f.jump_expires[field]:
        f.level_before_jump[field] = level
        f.jump_expires[field] = f.clock + greater(job.patience_seconds, job.patience_records * f.step[field])
    f.quick_level[field] = level + QUICK_GAIN * error
    # The lag behind a ramp is no job, so only what came with this very record counts.
    sudden, slot = clip(error, abs(value - f.previous[field])), f.slot[field] % SLOTS
    if abs(sudden) > abs(f.jumps[field][slot]):
        f.jumps[field][slot] = sudden
    return error, usual


@compiled
def _departure(f: Forecaster, field: int, value: float, least: float) -> tuple[float, float]:
    """Return the value's distance from the baseline, and the noise of that."""
    track, slot = TRACKS * field + DEPARTURE, f.slot[field]
    levelled = value - f.baseline_slope[field] * (f.local_time / SLOT - slot - 0.5)
    f.slot_sum[field] += levelled
    f.slot_count[field] += 1
    error, leeway = levelled - f.baseline[field], f.leeway[field]
    error -= greater(lesser(leeway, 0.0), lesser(error, greater(leeway, 0.0)))
    # Errors within a slot are much alike, so they are worth no more than a few.
    usual = noise(f, track, slot, lesser(f.errors_seen[track], 5 * f.slots_seen[field] + 1.0), least)
    return error, greater(usual, f.doubt[field])


@compiled
def _settle(f: Forecaster, field: int, value: float, least: float) -> None:
    """Adopt an excursion that an operator has accepted, or undo a shift that turns out to have been an outage."""
    if not f.is_accepted[field] and f.clock >= f.shift_expires[field]:
        return
    track, shift, departure = TRACKS * field + JUMP, f.shift[field], value - f.baseline[field]
    usual_range = USUAL * noise(f, track, f.slot[field], f.errors_seen[track], least)
    if f.is_accepted[field]:
        f.is_accepted[field] = 0.0
        if abs(value - f.excursion_level[field]) < abs(departure) + usual_range:  # or else it has just recovered
            adopt(f, field, f.excursion_level[field], f.excursion_movement[field])
        return
    is_back = abs(departure + shift) < 0.25 * abs(shift)
    if is_back and abs(value - f.quick_level[field]) > greater(usual_range, 0.5 * abs(shift)):
        adopt(f, field, value, f.lasting_movement[field])
        f.shift_expires[field] = -math.inf


@compiled
def _write_range(
    job: ForecastJob, index: int, f: Forecaster, field: int, track: int, expected: float, usual: float
) -> None:
    low = expected - USUAL * unit_of(f, TRACKS * field + track, False, usual)
    job.high[index][field] = expected + USUAL * unit_of(f, TRACKS * field + track, True, usual)
    job.low[index][field] = greater(low, 0.0) if f.lowest[field] >= 0 and expected >= 0 else low
    job.expected[index][field] = expected


@compiled
def _write_missed_range(job: ForecastJob, index: int, field: int, value: float, size: float) -> None:
    """A job counts as run if its jump is within half of the usual one."""
    job.expected[index][field] = expected = value + size
    job.low[index][field], job.high[index][field] = expected - 0.5 * abs(size), expected + 0.5 * abs(size)


@compiled
def _judge_movement(job: ForecastJob, index: int, f: Forecaster, field: int, change: float, least: float) -> float:
    """Return the error of the field's movement, in units."""
    track, error = TRACKS * field + MOVEMENT, movement_error(f, field, change, least)
    usual = greater(noise(f, track, f.slot[field], f.errors_seen[track], 0.0), LEAST_MOVEMENT_UNIT)
    unit = unit_of(f, track, error > 0, usual)
    if abs(error) > USUAL * unit:
        job.movement[index][field] = f.movement[field]
        job.usual_movement[index][field] = f.usual_movement[field]
        job.movement_factor[index][field] = math.exp(USUAL * unit)
    if learn_error(f, field, track, error, unit, usual):
        learn_movement(f, field, error, unit, f.errors_seen[track], least)
    return float(error / unit)


@compiled
def _judge(job: ForecastJob, index: int, f: Forecaster, field: int, value: float, interval: float) -> None:
    rise, least, track = value - f.previous[field], least_unit(f, field), TRACKS * field
    _settle(f, field, value, least)
    is_after_gap = interval > GAP * f.step[field]
    if is_after_gap:
        f.quick_level[field] = value

    jump_error, jump_noise = _jump(job, f, field, value, least)
    jump_unit = unit_of(f, track + JUMP, jump_error > 0, jump_noise)
    error, usual = _departure(f, field, value, least)
    unit = unit_of(f, track + DEPARTURE, error > 0, usual)
    jump, departure = jump_error / jump_unit, error / unit
    oddity, oddness = DEPARTURE, departure
    if abs(jump) > FAR > abs(departure):
        oddity, oddness = JUMP, jump
        _write_range(job, index, f, field, JUMP, value - jump_error, jump_noise)
    else:
        _write_range(job, index, f, field, DEPARTURE, value - error, usual)
    learn_error(f, field, track + JUMP, jump_error, jump_unit, jump_noise)
    learn_error(f, field, track + DEPARTURE, error, unit, usual)
    square = 0.5 * (clip(jump, MOST_UNITS) ** 2 + clip(departure, MOST_UNITS) ** 2)

    # The noise of an outage is left out, or it would go on alerting after the recovery.
    movement, is_outage = 0.0, f.far_run[track + DEPARTURE] > 1 or greater(abs(departure), abs(jump)) > 2 * FAR
    if not (is_creeping(f, field, rise) or is_after_gap or is_outage):
        movement = _judge_movement(job, index, f, field, abs(rise), least)
        # A logarithm strays further down than up, so a rise counts double.
        square += lesser(greater(movement * movement - USUAL**2, 0.0) * (1 + (movement > 0)), MOST_MOVEMENT)
        if abs(movement) > greater(abs(oddness), USUAL):
            oddity, oddness = MOVEMENT, movement

    if f.missed_records[field] > 0:
        f.missed_records[field] -= 1
        if abs(oddness) < FAR:
            oddity, oddness = MISSED_JOB, math.copysign(MISSED_UNITS, -f.missed_size[field])
            square = 0.5 * oddness * oddness
            _write_missed_range(job, index, field, value, f.missed_size[field])

    surprise = KNEE * math.log(1.0 + square / KNEE)
    f.surprise[field] += SMOOTHING * (surprise - f.surprise[field])
    job.surprise[index][field] = greater(f.surprise[field], SUDDEN * surprise)
    job.oddity[index][field], job.oddness[index][field] = oddity, oddness
    if follow_excursion(job, f, field, value, abs(rise), interval, greater(abs(departure), abs(movement))):
        job.has_adopted[index] = 1


def run(address: int) -> None:
    """Judge and then learn each row, in order. A missing value has no surprise, and changes nothing."""
    job = open_job(address, 0.0)
    for index in range(job.count):
        f = open_forecaster(job.forecasters[index], 0.0)
        _tick(job, index, f)
        slot = int(f.local_time // SLOT)
        job.has_adopted[index] = 0
        for field in range(job.width):
            job.surprise[index][field] = job.oddness[index][field] = math.nan
            job.expected[index][field] = job.low[index][field] = job.high[index][field] = math.nan
            if not math.isfinite(job.rows[index][field]):
                continue
            value, interval = clip(job.rows[index][field], LARGEST_VALUE), _note_arrival(job, f, field)
            if f.seen[field] > FIRST_RECORDS:
                if slot != f.slot[field] and f.slot_count[field] > 0:
                    turn_slot(job, f, field, slot, value)
                f.slot[field] = slot
                _judge(job, index, f, field, value, interval)
            else:
                f.first_values[field][int(f.seen[field]) - 1] = value
                if f.seen[field] == FIRST_RECORDS:
                    start(job, f, field, slot)
            if f.seen[field] > 1:
                learn_resolution(f, field, abs(value - f.previous[field]))
            f.previous[field] = value
            f.lowest[field] = lesser(f.lowest[field], value)
