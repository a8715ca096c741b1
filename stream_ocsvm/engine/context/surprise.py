"""One value's way through the forecaster: forecast it, measure the errors in their units, then learn it."""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.vectors import clamp, greater, lesser

from .baseline import expectation, forecast_slot, learn_slot
from .excursions import adopt, doubt_seasons, follow_excursion, settle
from .forecaster import (
    BY_LEVEL,
    DEAD,
    DEPARTURE,
    EARLIER_DAYS,
    FAR,
    FIRST_VALUES,
    JUMP,
    LINE,
    MISSED_JOB,
    MOVEMENT,
    QUICK,
    SLOT,
    SLOTS,
    SLOTS_A_BLOCK,
    SLOTS_AN_HOUR,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
    agreed,
    clip,
    median,
)
from .history import await_job, check_job, make_way, place_of, recall_timely_reach, record_slot
from .lulls import NOTHING, follow_lull
from .noise import (
    FINEST,
    LONGEST_BURST,
    OTHER_STEP,
    TINY,
    UNSEEN_JUMP,
    follow_burst,
    learn_anew,
    learn_errors,
    learn_hour,
    learn_period,
    learn_plateau,
    measure_noise,
    recall_hour,
    unit_of,
    unseen,
)

SHORTEST_STEP, LONGEST_TIME = 1e-3, 1e15
GAP = 4.0  # steps
LARGEST_VALUE = 1e30  # the history is float32
TEACHING = 3.0  # records: an excursion teaches no noise after these

MOVEMENT_CHANGES = 20.0  # the horizon of the movement
USUAL_RECORDS, USUAL_SECONDS = 300.0, 21600.0  # that of the usual movement is the longer of the two
STUCK = 2.0  # times as long as a value usually repeats

MOST_UNITS, MISSED_UNITS, DEAD_UNITS = 1e6, 15.0, 8.0
MOST_MOVEMENT = 27.0  # squared units: enough to alert, and no more
KNEE = 100.0  # squared units: a surprise grows by their logarithm from here, so no one series drowns the others
SUDDEN = 0.7  # a surprise is smoothed, but keeps at least this share of a sudden one

open_job, open_forecaster = opener(ForecastJob), opener(Forecaster)


# Time


@compiled
def _tick(job: ForecastJob, index: int, f: Forecaster) -> None:
    """Move the clocks. A sample that is late or has no time counts as made at the latest time."""
    time = job.times[index]
    f.clock += advance_clock(f, time)
    if math.isnan(f.latest_time):
        f.local_time = job.times[index] = f.clock = f.clock + job.pace
    elif time == f.latest_time:
        f.local_time = clip(time + job.offsets[index], LONGEST_TIME)


@compiled
def _note_arrival(job: ForecastJob, f: Forecaster) -> float:
    """Return the seconds since the last value. Noise that was learned at quite another step is learned anew."""
    interval, f.heard_at = f.clock - f.heard_at, f.clock
    f.seen += 1
    if f.seen == 1:
        f.step = job.pace
    elif interval > 0:
        step = interval if f.seen == 2 else f.step + 0.1 * (lesser(interval, GAP * f.step) - f.step)
        f.step = greater(step, SHORTEST_STEP)
        if not job.is_frozen and f.seen > FIRST_VALUES:
            f.odd_steps = 0 if 1 / OTHER_STEP < interval / f.noise_step < OTHER_STEP else f.odd_steps + 1
            f.noise_step *= 1.02 if interval > f.noise_step else 1 / 1.02
            if f.odd_steps >= FIRST_VALUES:
                f.step = greater(interval, SHORTEST_STEP)
                learn_anew(f, 1.0)
    return float(interval)


@compiled
def _start(job: ForecastJob, f: Forecaster, slot: int) -> None:
    """Begin from the medians of the first values, so that a glitch among them does no harm."""
    for index in range(FIRST_VALUES - 1):
        job.scratch[index] = abs(f.first_values[index + 1] - f.first_values[index])
        f.change_rate += (job.scratch[index] > 0) / (FIRST_VALUES - 1)
    f.movement = f.usual_movement = median(job.scratch, FIRST_VALUES - 1)
    f.origin = f.plateau = f.quick_level = f.baseline = median(f.first_values, FIRST_VALUES)
    f.size, f.inexperience, f.fallback, f.plateau_before = abs(f.origin), 1.0, math.nan, math.nan
    f.slot = f.learned_slot = slot
    f.first_slot = slot - slot % SLOTS_A_BLOCK
    f.errors_seen, f.noise_since, f.noise_step = 1.0, f.clock, f.step
    for day in range(EARLIER_DAYS):
        f.offset[day] = math.nan
    for track in range(TRACKS):
        f.variance[track] = 0.0 if track == MOVEMENT else f.movement * f.movement
        for hour in range(24):
            f.hour_share[hour][track] = 1.0
    recall_hour(f)


@compiled
def _close_slot(job: ForecastJob, f: Forecaster, slot: int) -> None:
    """Learn the slot under way, now that a value has come in another."""
    mean = math.nan
    if f.slot_count:
        mean = f.slot_sum / f.slot_count
        measure_noise(job, f, f.step)
        unit = greater(unit_of(job, f, DEPARTURE, mean + f.origin > f.baseline), job.noise[JUMP])
        learn_slot(f, mean, unit, f.strain > FAR)
        record_slot(f, mean)
        if slot // SLOTS_AN_HOUR != f.slot // SLOTS_AN_HOUR:
            learn_hour(f, slot - f.slot)
        learn_period(f)
    make_way(f, slot, mean)


@compiled
def _turn_slot(job: ForecastJob, f: Forecaster, slot: int) -> None:
    closed = f.slot
    if not job.is_frozen:
        _close_slot(job, f, slot)
    f.slot, f.slot_sum, f.slot_count, f.slot_jump, f.slot_peak = slot, 0.0, 0.0, 0.0, 0.0
    if abs(slot - closed) < SLOTS:
        f.offset[LINE] += (slot - closed) * f.trend
    if slot // SLOTS_A_BLOCK != closed // SLOTS_A_BLOCK:
        recall_timely_reach(job, f)
        recall_hour(f)
    forecast_slot(job, f)
    if job.is_frozen:
        return
    check_job(f)
    if f.clock >= f.shift_expires and f.candidate_error[BY_LEVEL]:
        await_job(f, 4 * greater(f.usual_movement * f.change_rate, unseen(f, 0.0)))
    elif f.shift and f.clock < f.shift_expires:
        doubt_seasons(f)


# The errors


@compiled
def _jump(job: ForecastJob, f: Forecaster, value: float) -> tuple[float, bool]:
    """Return the value's distance from the last few, and whether it has come back from a jump, which is no jump."""
    level, is_back = f.quick_level, False
    # The lag behind a ramp is no job, so only what came with this very value counts. A job's end counts too.
    sudden = clip(value - level, abs(value - f.previous))
    f.slot_jump = sudden if abs(sudden) > abs(f.slot_jump) else f.slot_jump
    if f.clock < f.jump_expires:
        distance = abs(value - f.level_before_jump)
        if distance < abs(value - level) and distance < FAR * unit_of(job, f, JUMP, value > level):
            level, f.jump_expires, is_back = f.level_before_jump, -math.inf, True
    is_home = f.excursion_records > LONGEST_BURST and abs(f.departure) < USUAL * job.noise[DEPARTURE]
    if is_home and abs(value - level) > FAR * job.noise[JUMP]:  # however long it was away
        level, is_back = value, True
    error = value - level
    if abs(error) > FAR * job.noise[JUMP] and f.clock >= f.jump_expires:
        f.level_before_jump = level
        f.jump_expires = f.clock + greater(job.patience_seconds, job.patience_records * f.step)
    # A glitch is not followed, or it would take dozens of values to forget.
    f.quick_level = level + QUICK * clip(error, FAR * job.noise[JUMP] + 2 * abs(f.previous - level) * (not is_back))
    return error, is_back


@compiled
def _judge_movement(job: ForecastJob, index: int, f: Forecaster, change: float, is_turn: bool) -> None:
    """Its error is about the logarithm of the recent movement over the usual, but 2 at most.

    Noise shows where a series turns, so a steady climb says nothing of it. Nor does a repeat, until it is overdue.
    """
    scale, usual = f.hour_scale[JUMP] + FINEST, f.usual_movement
    weight = is_turn if change else f.change_rate * (f.repeats * f.change_rate >= STUCK)
    f.moves += weight
    most = USUAL * greater(greater(f.movement, usual), 0.5 * job.noise[JUMP] / scale)
    f.movement += weight * (lesser(change / scale, most) - f.movement) / lesser(f.moves + 1.0, MOVEMENT_CHANGES)
    if f.moves <= 2 * MOVEMENT_CHANGES and not job.is_frozen:
        usual = f.usual_movement = f.movement
    elif f.clock < f.shift_expires:  # a series that came to a stop may start again
        usual = clamp(f.movement, lesser(usual, f.movement_before_shift), greater(usual, f.movement_before_shift))
    hidden = unseen(f, UNSEEN_JUMP) / scale
    job.error[MOVEMENT] = 2 * (f.movement - usual) / (f.movement + usual + hidden)
    levelled = usual * abs(f.baseline) / (f.size + TINY) / scale  # noise may be in step with the level
    usual = clamp(f.movement, lesser(usual, levelled), greater(usual, levelled))
    job.movement[index], job.usual_movement[index] = f.movement * scale, usual * scale
    error = 2 * (f.movement - usual) / (f.movement + usual + hidden)
    job.units[MOVEMENT] = error / unit_of(job, f, MOVEMENT, error > 0)


# The verdict


@compiled
def _write_range(job: ForecastJob, index: int, f: Forecaster, track: int, expected: float) -> None:
    low = expected - USUAL * unit_of(job, f, track, False)
    job.high[index] = expected + USUAL * unit_of(job, f, track, True)
    job.low[index] = low if f.is_signed or expected < 0 else greater(low, 0.0)
    job.expected[index] = expected


@compiled
def _report(job: ForecastJob, index: int, f: Forecaster, value: float, expected: float) -> None:
    """Write the surprise, and what is oddest about the value with the range that it has left."""
    jump, departure, movement = job.units[JUMP], job.units[DEPARTURE], job.units[MOVEMENT]
    square = 0.5 * (jump * jump + departure * departure)
    # A logarithm strays further down than up, so a rise counts double.
    square += lesser(greater(movement * movement - USUAL**2, 0.0) * (1 + (movement > 0)), MOST_MOVEMENT)

    oddity = DEPARTURE
    if abs(departure) < FAR < abs(jump):
        oddity, expected = JUMP, value - job.error[JUMP]
    _write_range(job, index, f, oddity, expected)
    if abs(movement) > greater(abs(job.units[oddity]), USUAL):
        oddity = MOVEMENT
    oddness = job.units[oddity]

    if f.is_dead:
        oddity, oddness = DEAD, departure
        job.low[index] = greater(job.low[index], NOTHING * f.level_before_lull)
        job.expected[index] = greater(job.expected[index], job.low[index])
        job.high[index] = greater(job.high[index], job.low[index])
    if f.missed_records > 0:
        f.missed_records -= 1
        if abs(oddness) < FAR:
            oddity, oddness = MISSED_JOB, math.copysign(MISSED_UNITS, -f.missed_size)
            square, job.expected[index] = 0.5 * oddness * oddness, value + f.missed_size
            # A job counts as run if its jump is within half of the usual one.
            job.low[index] = job.expected[index] - 0.5 * abs(f.missed_size)
            job.high[index] = job.expected[index] + 0.5 * abs(f.missed_size)

    surprise = KNEE * math.log(1.0 + square * (1 / KNEE))
    f.surprise += QUICK * (surprise - f.surprise)
    job.surprise[index] = greater(f.surprise, SUDDEN * surprise)
    job.oddity[index], job.oddness[index] = oddity, oddness


@compiled
def _judge(job: ForecastJob, index: int, f: Forecaster, value: float, interval: float) -> None:
    measure_noise(job, f, interval)
    if f.is_accepted or f.clock < f.shift_expires:
        settle(job, f, value)
    is_after_gap, change = interval > GAP * f.step, abs(value - f.previous)
    if is_after_gap:
        f.quick_level = value
    is_turn = (value - f.previous) * f.rise <= 0
    f.rise = value - f.previous
    has_changed = change > FINEST * abs(value)

    error, units = job.error, job.units
    expected, tilt = expectation(f, value)
    departure = value - expected
    lasting, f.departure = agreed(departure, f.departure), departure
    # An accepted fault that comes again may be noisy, and must teach nothing, or its end would be a surprise.
    is_known = FAR * job.noise[DEPARTURE] < abs(departure) < f.accepted[2 * DEPARTURE + (departure > 0)]
    seconds = lesser(interval, GAP * f.step)
    follow_lull(f, value, expected, seconds)
    error[JUMP], is_back = (0.0, False) if is_known else _jump(job, f, value)
    error[DEPARTURE] = departure
    follow_burst(job, f, departure)
    for track in (JUMP, DEPARTURE):
        units[track] = clip(error[track] / unit_of(job, f, track, error[track] > 0), MOST_UNITS)
    if f.is_dead:
        units[DEPARTURE] = lesser(units[DEPARTURE], -DEAD_UNITS)

    # The noise of an outage is left out, or it would go on alerting after the recovery.
    error[MOVEMENT] = units[MOVEMENT] = 0.0
    is_away = is_known or is_back or abs(units[DEPARTURE]) > FAR or abs(units[JUMP]) > 2 * FAR
    if not (is_away or is_after_gap) and 1 / OTHER_STEP < f.step / f.noise_step < OTHER_STEP:
        _judge_movement(job, index, f, change * has_changed, is_turn)
    _report(job, index, f, value, expected)

    oddness = greater(abs(units[DEPARTURE]), abs(units[MOVEMENT]))
    is_due = follow_excursion(job, f, value, seconds, oddness)
    is_held = f.excursion_records > TEACHING
    f.repeats = 0 if has_changed else f.repeats + 1
    if job.is_frozen or is_known:
        return
    is_real = f.far_run > LONGEST_BURST or f.far_run * f.step >= 2 * SLOT  # or else it may be a few glitches
    f.slot_sum += expected - tilt - f.origin + clip(departure, FAR * job.noise[DEPARTURE] + 2 * abs(lasting) * is_real)
    f.slot_count += 1
    f.slot_peak = greater(f.slot_peak, abs(lasting))
    if has_changed:
        f.finest, f.is_hour_busy = lesser(f.finest, change) if f.finest else change, 1
    if f.repeats == 1 and value != f.plateau and not f.lull:
        learn_plateau(job, f, value)
    if not is_held:
        gain = learn_errors(job, f, has_changed)
        f.size += gain * (abs(expected) - f.size)
        gain = greater(gain, lesser(1 / USUAL_RECORDS, f.step / USUAL_SECONDS) * f.change_rate)
        most = job.noise[MOVEMENT] * f.usual_movement + unseen(f, 0.0)
        f.usual_movement += gain * clip(f.movement - f.usual_movement, most)
    if is_due:
        adopt(f, f.excursion_level, f.excursion_movement)
        job.has_adopted[index] = 1


def run(address: int) -> None:
    """Judge and then learn each sample from the cursor on. Stop after one whose history needs room.

    A missing value has no surprise, and changes nothing.
    """
    job = open_job(address, 0.0)
    for index in range(job.cursor, job.count):
        f = open_forecaster(job.addresses[job.owners[index]], 0.0)
        _tick(job, index, f)
        job.has_adopted[index], job.oddity[index] = 0, DEPARTURE
        job.surprise[index] = job.oddness[index] = job.expected[index] = job.low[index] = job.high[index] = math.nan
        if not math.isfinite(job.values[index]) or (job.is_frozen and f.seen < FIRST_VALUES):
            continue
        value, interval = clip(job.values[index], LARGEST_VALUE), _note_arrival(job, f)
        slot = math.floor(f.local_time / SLOT)
        is_turning = f.seen > FIRST_VALUES and slot != f.slot
        if is_turning:
            _turn_slot(job, f, slot)
        if f.seen > FIRST_VALUES:
            _judge(job, index, f, value, interval)
        else:
            f.first_values[f.seen - 1] = value
            if f.seen == FIRST_VALUES:
                _start(job, f, slot)
        f.is_signed |= value < 0 and f.previous < 0
        f.previous = value
        if (is_turning or f.seen == FIRST_VALUES) and place_of(f, f.learned_slot) >= f.slots:
            job.cursor = index
            return
    job.cursor = job.count
