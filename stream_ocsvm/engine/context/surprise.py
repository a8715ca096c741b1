"""One value's way through the forecaster: forecast it, measure the errors in their units, then learn it."""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.vectors import clamp, greater, lesser

from .baseline import expectation, forecast_slot, learn_slot, move_baseline, sure_level
from .forecaster import (
    DAY,
    DEPARTURE,
    EARLIER_DAYS,
    FAR,
    FIRST_VALUES,
    JUMP,
    LINE,
    MISSED_JOB,
    MOVEMENT,
    SLOT,
    SLOTS,
    SLOTS_A_BLOCK,
    SLOTS_AN_HOUR,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
    clip,
    median,
)
from .history import await_job, make_way, missed_job, place_of, recall_timely_reach, record_slot
from .noise import (
    FINEST,
    LONGEST_BURST,
    OTHER_STEP,
    TINY,
    follow_level,
    follow_run,
    learn_anew,
    learn_change,
    learn_errors,
    learn_hour,
    measure_noise,
    unit_of,
)

SHORTEST_STEP, LONGEST_TIME = 1e-3, 1e15
GAP = 4.0  # steps
LARGEST_VALUE = 1e30  # the history is float32
QUICK = 0.3  # the gain of the means that span a few values
MOVEMENT_CHANGES = 20.0  # the horizon of the movement
NOTHING = 0.02  # of what is expected
PLAIN_UNITS = 15.0  # of what is plainly wrong whatever the noise: a dead series, or a missed job
TEACHING = 3.0
RELEARNED_ERRORS = 300.0
KNEE = 100.0  # squared units: a surprise grows by their logarithm from here, so no one series drowns the others
MOST_UNITS = 1e6
MOST_MOVEMENT = 27.0  # squared units: enough to alert, and no more
DEAD_UNITS = 8.0
LULL = 12.0
TURNS = 1.0
JUMP_WEIGHT = 0.5
DEPARTURE_WEIGHT = 0.5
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
    f.size, f.level_share, f.fallback = abs(f.origin), 1.0, math.nan
    f.slot = f.learned_slot = slot
    f.first_slot = slot - slot % SLOTS_A_BLOCK
    f.errors_seen, f.noise_since, f.noise_step = 1.0, f.clock, f.step
    for day in range(EARLIER_DAYS):
        f.offset[day] = math.nan
    for track in range(TRACKS):
        f.variance[track] = 0.0 if track == MOVEMENT else f.movement * f.movement
        for hour in range(24):
            f.hour_share[hour][track] = 1.0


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
            learn_hour(f, slot - f.slot, f.excursion_records == 0)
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
    forecast_slot(job, f)
    follow_level(f)
    if job.is_frozen:
        return
    size = missed_job(f)
    if abs(size) > 2 * f.accepted[2 * DEPARTURE + (size < 0)] and size:
        f.missed_size, f.missed_records = size, 3
    if f.clock >= f.shift_expires:
        await_job(f, 4 * greater(f.usual_movement, (1.0 - f.change_rate) * 0.5 * f.grain))
    elif f.shift:
        # The shift may have been by a factor, in which case the season's swing has changed as well.
        share = abs(f.shift) / greater(abs(f.level_at_shift - f.shift), 0.5 * abs(f.shift))
        f.doubt = greater(f.doubt, share * abs(sure_level(f) - f.level_at_shift) / USUAL)


# Excursions


@compiled
def _adopt(f: Forecaster, level: float, movement: float) -> None:
    """Expect the series at this level from now on, moving this much a record."""
    f.shift, f.shift_expires, f.level_at_shift = level - expectation(f, level)[0], f.clock + DAY, level
    move_baseline(f, level, f.shift)
    learn_anew(f, RELEARNED_ERRORS)
    f.movement_before_shift, f.movement, f.usual_movement = f.usual_movement, movement, movement
    f.size = greater(f.size + f.shift, abs(level))
    follow_level(f)
    for track in (JUMP, DEPARTURE):
        f.variance[track] = greater(f.variance[track], movement * movement)
        for is_up in range(2):
            if f.accepted[2 * track + is_up]:  # what was accepted stays where it was
                f.accepted[2 * track + is_up] += -f.shift if is_up else f.shift
    f.quick_level, f.jump_expires = level, -math.inf
    f.departure = f.far_run = f.lull = f.surprise = f.job_size = 0.0
    f.strain = f.excursion_records = f.excursion_seconds = 0.0
    f.is_dead = 0


@compiled
def _settle(job: ForecastJob, f: Forecaster, value: float) -> None:
    """Adopt an excursion that an operator has accepted, or undo a shift that turns out to have been an outage."""
    departure, usual_range = value - expectation(f, value)[0], USUAL * job.noise[JUMP]
    if f.is_accepted:
        f.is_accepted = 0
        if abs(value - f.excursion_level) < abs(departure) + usual_range:  # or else it has just recovered
            _adopt(f, f.excursion_level, f.excursion_movement)
        return
    before = value - departure - f.shift
    near = lesser(0.25 * abs(f.shift), 0.5 * abs(before) + USUAL * f.movement_before_shift + UNDO * abs(f.shift))
    is_sudden = abs(value - f.quick_level) > greater(usual_range, 0.5 * abs(f.shift))
    if abs(value - before) <= near and (is_sudden or abs(departure) > UNDO_FAR * job.noise[DEPARTURE]):
        _adopt(f, value, f.movement_before_shift)
        f.shift_expires = -math.inf


@compiled
def _follow_excursion(job: ForecastJob, f: Forecaster, value: float, interval: float, oddness: float) -> bool:
    """Take in how many units a value is from where it belongs. Return whether its excursion has lasted long enough."""
    f.strain += QUICK * (lesser(oddness, 2 * FAR) - f.strain)
    records, seconds = f.excursion_records, lesser(interval, GAP * f.step)
    if not (f.strain > USUAL if records >= 2 else oddness > FAR or f.strain > 0.8 * FAR):
        # A usual value undoes several surprising ones.
        f.excursion_records = greater(records - GAP, 0.0)
        f.excursion_seconds = greater(f.excursion_seconds - GAP * seconds, 0.0) if records else 0.0
        return False
    f.excursion_records, f.excursion_seconds = records + 1.0, f.excursion_seconds + seconds
    if records:
        # Only what two values agree on counts, so that no glitch is adopted.
        f.excursion_level += greater(1.0 / records, QUICK) * _agreed(
            value - f.excursion_level, f.previous - f.excursion_level
        )
        change = abs(value - f.previous)
        change = lesser(change, 10 * f.excursion_movement) if records > 2 and f.excursion_movement else change
        f.excursion_movement += greater(1.0 / records, 0.1) * (change - f.excursion_movement)
    else:
        f.excursion_level, f.excursion_movement = value, f.movement
    if f.far_run > LONGEST_BURST:
        for side in range(2 * TRACKS):
            f.burst_peak[side] = 0.0
    patience = greater(job.patience_seconds, DAY if f.is_dead else 0.0)
    return records + 1.0 >= job.patience_records and f.excursion_seconds >= patience


# The four errors


@compiled
def _agreed(error: float, before: float) -> float:
    return clip(error, abs(before)) if error * before > 0 else 0.0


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
    error = value - level
    if abs(error) > FAR * job.noise[JUMP] and f.clock >= f.jump_expires:
        f.level_before_jump = level
        f.jump_expires = f.clock + greater(job.patience_seconds, job.patience_records * f.step)
    # A glitch is not followed, or it would take dozens of values to forget.
    f.quick_level = level + QUICK * clip(error, FAR * job.noise[JUMP] + 2 * abs(f.previous - level) * (not is_back))
    return error, is_back


@compiled
def _movement(job: ForecastJob, f: Forecaster, change: float, is_turn: bool) -> tuple[float, float]:
    """Return about the logarithm of the recent movement over the usual, but 2 at most, and the usual."""
    rate = greater(f.change_rate, 1 / (f.errors_seen + 1.0))
    most = USUAL * greater(greater(f.movement, f.usual_movement) / rate, 0.5 * job.noise[JUMP])
    f.movement += (
        is_turn * (lesser(change, most) - f.movement) * greater(rate / MOVEMENT_CHANGES, 1.0 / (f.errors_seen + YOUNG))
    )
    usual = f.usual_movement
    if f.errors_seen * rate <= 2 * MOVEMENT_CHANGES:
        usual = f.usual_movement = f.movement
    elif f.clock < f.shift_expires:  # a series that came to a stop may start again
        usual = clamp(f.movement, lesser(usual, f.movement_before_shift), greater(usual, f.movement_before_shift))
    hidden = STILL * (1.0 - rate) * job.noise[JUMP] + FINEST * abs(f.baseline) + TINY
    return 2 * (f.movement - usual) / (f.movement + usual + hidden), usual


YOUNG = 8.0
STILL = 1.0
USUAL_RECORDS, USUAL_SECONDS = 300.0, 21600.0
LULL_NOISE = 0.5


@compiled
def _follow_lull(job: ForecastJob, f: Forecaster, value: float, expected: float) -> None:
    """A series is dead once it has found nothing for much longer than it ever does, and until it finds something."""
    if f.is_dead and value <= f.nothing:
        return
    noise, hour = lesser(job.noise[JUMP], job.noise[DEPARTURE]), f.slot // SLOTS_AN_HOUR % 24
    is_nothing = not f.is_signed and value <= NOTHING * greater(expected, 0.0)
    if not job.is_frozen:
        f.hour_lulls[hour] += (is_nothing - f.hour_lulls[hour]) * lesser(f.step * (24 / DAY), 1.0) / LULL_DAYS
    is_excused = f.hour_lulls[hour] > LULL_SHARE or f.accepted[2 * DEPARTURE] > 0.5 * expected
    is_excused |= f.timely_departure > greater(0.5 * expected, FAR * job.noise[DEPARTURE])
    if not is_nothing or is_excused or expected <= LULL_NOISE * noise:
        if f.lull and not (job.is_frozen or (f.is_dead and f.excursion_records > LONGEST_BURST)):
            f.longest_lull = greater(f.longest_lull, lesser(f.lull, 2 * (f.longest_lull + LULL)))
        if f.is_dead:
            f.excursion_seconds = 0.0
        f.lull, f.is_dead = 0.0, 0
        return
    f.lull += greater(f.change_rate, TINY) * lesser(expected / noise, FAR) ** 2
    f.is_dead = f.lull > 2 * (f.longest_lull + LULL) * BY_RUN or f.excursion_records >= LONGEST_BURST
    f.nothing = NOTHING * expected


UNDO = 0.02
LULL_DAYS = 7.0
LULL_SHARE = 0.3
BY_RUN = 1.0
UNDO_FAR = 3.0
SMOOTH = 0.3
MOV_OUT = 5.0
SHARE_MAX = 2.0
RAW = 0.0
RAW_KNEE = 9.0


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
    square = JUMP_WEIGHT * jump * jump + DEPARTURE_WEIGHT * departure * departure
    raw = 0.5 * ((job.error[JUMP] / job.noise[JUMP]) ** 2 + (job.error[DEPARTURE] / job.noise[DEPARTURE]) ** 2)
    raw = lesser(raw, 1e9)
    square += RAW * raw / (raw + RAW_KNEE)
    # A logarithm strays further down than up, so a rise counts double.
    square += lesser(greater(movement * movement - USUAL**2, 0.0) * (1 + (movement > 0)), MOST_MOVEMENT)

    oddity = DEPARTURE
    if abs(departure) < FAR < abs(jump):
        oddity, expected = JUMP, value - job.error[JUMP]
    _write_range(job, index, f, oddity, expected)
    if abs(movement) > greater(abs(job.units[oddity]), USUAL):
        oddity = MOVEMENT
    oddness = job.units[oddity]

    if f.missed_records > 0:
        f.missed_records -= 1
        if abs(oddness) < FAR:
            oddity, oddness = MISSED_JOB, math.copysign(PLAIN_UNITS, -f.missed_size)
            square, job.expected[index] = 0.5 * oddness * oddness, value + f.missed_size
            # A job counts as run if its jump is within half of the usual one.
            job.low[index] = job.expected[index] - 0.5 * abs(f.missed_size)
            job.high[index] = job.expected[index] + 0.5 * abs(f.missed_size)

    surprise = KNEE * math.log(1.0 + square * (1 / KNEE))
    f.surprise += SMOOTH * (surprise - f.surprise)
    job.surprise[index] = greater(f.surprise, SUDDEN * surprise)
    job.oddity[index], job.oddness[index] = oddity, oddness


@compiled
def _judge(job: ForecastJob, index: int, f: Forecaster, value: float, interval: float) -> None:
    measure_noise(job, f, interval)
    if f.is_accepted or f.clock < f.shift_expires:
        _settle(job, f, value)
    is_after_gap, change = interval > GAP * f.step, abs(value - f.previous)
    if is_after_gap:
        f.quick_level = value
    is_turn, f.rise = (value - f.previous) * f.rise <= 0 or not TURNS, value - f.previous
    has_changed = change > FINEST * abs(value)

    error, units = job.error, job.units
    expected, tilt = expectation(f, value)
    departure = value - expected
    agreed, f.departure = _agreed(departure, f.departure), departure
    error[JUMP], is_back = _jump(job, f, value)
    error[DEPARTURE] = departure
    follow_run(job, f, departure)
    for track in (JUMP, DEPARTURE):
        units[track] = clip(error[track] / unit_of(job, f, track, error[track] > 0), MOST_UNITS)
    was_dead = f.is_dead
    _follow_lull(job, f, value, expected)
    if f.is_dead:
        units[DEPARTURE] = lesser(units[DEPARTURE], -DEAD_UNITS)

    # The noise of an outage is left out, or it would go on alerting after the recovery.
    error[MOVEMENT] = units[MOVEMENT] = 0.0
    if not (is_after_gap or is_back or abs(units[DEPARTURE]) > MOV_OUT or abs(units[JUMP]) > 2 * FAR):
        error[MOVEMENT], job.usual_movement[index] = _movement(job, f, change, is_turn)
        units[MOVEMENT] = error[MOVEMENT] / unit_of(job, f, MOVEMENT, error[MOVEMENT] > 0)
        job.movement[index] = f.movement
    _report(job, index, f, value, expected)

    oddness = greater(abs(units[DEPARTURE]), abs(units[MOVEMENT]))
    is_due = _follow_excursion(job, f, value, interval, oddness)
    is_held = f.excursion_records > TEACHING
    f.repeats = 0 if has_changed else f.repeats + 1
    if job.is_frozen:
        return
    f.slot_sum += expected - tilt - f.origin + clip(departure, FAR * job.noise[DEPARTURE] + 2 * abs(agreed))
    f.slot_count += 1
    f.slot_peak = greater(f.slot_peak, abs(agreed))
    if has_changed and not (is_back or was_dead or f.lull or abs(units[JUMP]) > FAR):
        f.changes += 1
    if has_changed:
        f.finest = lesser(f.finest, change) if f.finest else change
    if f.repeats == 1 and value != f.plateau and not f.lull:
        learn_change(f, abs(value - f.plateau))
        f.plateau = value
    if not is_held:
        gain = learn_errors(job, f, has_changed)
        f.size += gain * (abs(sure_level(f)) + job.noise[DEPARTURE] - f.size)
        gain = greater(gain, lesser(1 / USUAL_RECORDS, f.step / USUAL_SECONDS) * f.change_rate)
        f.usual_movement += gain * (f.movement - f.usual_movement)
    if is_due:
        _adopt(f, f.excursion_level, f.excursion_movement)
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
