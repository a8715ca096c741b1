"""How wrong a forecast usually is. An error is judged in units of the largest of these:

- its noise: the root mean square for this hour of the day, with what the series has had no chance to show;
- a quarter of what bursts at any time keep reaching, for as long as it could be such a burst;
- a third of what it reached near this time on earlier days, or of what an operator has accepted.

Nothing is taught by its size alone. An error counts for a few units at most, so only what keeps coming is learned.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .baseline import sure_level
from .forecaster import (
    BURST_LENGTH,
    DAY,
    DEPARTURE,
    FAR,
    HABITS,
    JUMP,
    LULL_LENGTH,
    MOVEMENT,
    SLOT,
    SLOTS_A_DAY,
    SLOTS_AN_HOUR,
    TIMES,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
)
from .history import forget_peaks

FINEST, TINY = 1e-9, 1e-30

# The root mean square.
ERRORS_AVERAGED, DAYS_AVERAGED = 2000.0, 28.0  # the fewer, but a day at least
RECENCY, HOUR_RECENCY = 1.5, 2.5  # a young mean favours its latest errors, since the forecasts improve
CLIP = 5.0  # times the noise: an error counts for no more
YOUTH = 5.0  # errors: a noise from this many is doubled
STRAINED, STRAINED_DAYS = 1.2, 2.0  # units, from which errors teach only slowly, or a ramp would widen its own unit
HOURS_ALIKE = 2.25  # an hour whose variance is within this factor of the others' has theirs
FEWEST_IN_HOUR = 6.0  # errors: an hour with fewer weighs less
MOVEMENT_NOISE = 0.14  # at least: that of Gaussian noise
RELEARNED_MOVES = 10.0
OTHER_STEP = 3.0  # times shorter or longer

# What a series has had no chance to show.
UNSEEN_JUMP, UNSEEN_DEPARTURE = 0.01, 0.04  # of its level
UNPROVEN = 200.0  # values: a gauge that has stood still for only so many gets twice that
BUSY_HOURS = 6.0  # in which it changed: these halve that
GRAIN_STEPS = 8.0  # there and back, which show that a gauge moves by such steps
GRAIN_SHARE, GRAIN_GAIN = 0.7, 0.25

# Habits.
PERIOD = 21600.0  # seconds
HABIT_DAYS = 10.0  # a half-life
BURST_UNITS = 4.0
BURST_GROWTH = 2.5  # a burst counts as at most this many times the usual one, or the one before it
LONGEST_BURST = 8.0  # records
LASTING = 2.0  # times the noise: the most that bursts widen the unit of a departure that outlasts them
TIMELY = 1.5  # times the reach at this time of day: an error up to that is no burst


@compiled
def habit(f: Forecaster, kind: int) -> float:
    return float(f.habits[kind][TIMES - 1])


@compiled
def unseen(f: Forecaster, share: float) -> float:
    """The noise that errors do not show: a share of the level until the series has often moved, and a gauge's steps."""
    level = greater(abs(sure_level(f)), lesser(f.finest, 1.0) * (f.plateau == 0))  # a count of 0 may rise by 1
    grain = GRAIN_SHARE * f.grain * (1.0 - f.change_rate) * (f.steps >= GRAIN_STEPS)
    grain = greater(grain, 0.5 * f.finest * (f.busy_hours > 2 * BUSY_HOURS))  # rounding
    share *= 1.0 + (1.0 - f.change_rate) * UNPROVEN / f.seen
    return float(greater(grain, level * (share * f.inexperience + FINEST)) + TINY)


@compiled
def measure_noise(job: ForecastJob, f: Forecaster, interval: float) -> None:
    """Set each track's noise. It is larger while it rests on few errors, or on those of a much longer step."""
    noise, hour_scale = job.noise, f.hour_scale
    coarser = f.noise_step / interval if 0 < OTHER_STEP * interval < f.noise_step else 1.0
    youth = 1.0 + YOUTH / f.errors_seen
    # Departures within a slot are much alike, so they are worth no more than a few.
    slow_youth = greater(youth, 1.0 + YOUTH * SLOT / (SLOT + YOUTH * (f.clock - f.noise_since)))
    jump = f.variance[JUMP] * coarser * (hour_scale[JUMP] * youth) ** 2
    noise[JUMP] = math.sqrt(jump + unseen(f, UNSEEN_JUMP * (1.0 - f.change_rate)) ** 2)
    departure = f.variance[DEPARTURE] * coarser * (hour_scale[DEPARTURE] * slow_youth) ** 2
    noise[DEPARTURE] = greater(math.sqrt(departure + unseen(f, UNSEEN_DEPARTURE) ** 2), f.doubt)
    noise[MOVEMENT] = greater(math.sqrt(f.variance[MOVEMENT]) * hour_scale[MOVEMENT] * youth, MOVEMENT_NOISE)


@compiled
def recall_hour(f: Forecaster) -> None:
    share = f.hour_share[f.slot // SLOTS_AN_HOUR % 24]
    for track in range(TRACKS):
        f.hour_scale[track] = math.sqrt(greater(share[track] / HOURS_ALIKE, lesser(share[track] * HOURS_ALIKE, 1.0)))


@compiled
def _is_brief(f: Forecaster, track: int) -> bool:
    return track != DEPARTURE or f.far_run <= lesser(2 * (habit(f, BURST_LENGTH) + 1.0), LONGEST_BURST)


@compiled
def _known_reach(f: Forecaster, track: int, is_up: bool) -> float:
    """The largest error that is on schedule now, or has been accepted. A brief departure is as good as a jump."""
    if track == MOVEMENT:
        return float(f.accepted[2 * MOVEMENT + is_up])
    reach = greater(f.timely_jump, f.accepted[2 * JUMP + is_up]) * _is_brief(f, track)
    if track == DEPARTURE:
        reach = greater(reach, greater(f.timely_departure, f.accepted[2 * DEPARTURE + is_up]))
    return float(reach)


@compiled
def unit_of(job: ForecastJob, f: Forecaster, track: int, is_up: bool) -> float:
    bursts = habit(f, 2 * track + is_up) * f.hour_scale[track] * (1 / BURST_UNITS)
    if not _is_brief(f, track):
        bursts = lesser(bursts, LASTING * job.noise[track])
    return float(greater(greater(job.noise[track], bursts), _known_reach(f, track, is_up) * (1 / USUAL)))


@compiled
def follow_burst(job: ForecastJob, f: Forecaster, departure: float) -> None:
    """Count the far departures in a row. An outage is no burst, however often it comes."""
    if abs(departure) > BURST_UNITS * job.noise[DEPARTURE]:
        f.far_run = lesser(f.far_run + 1.0, LONGEST_BURST + 1)
    elif f.far_run:
        f.period_peak[BURST_LENGTH] = greater(f.period_peak[BURST_LENGTH], f.far_run)
        for kind in range(LULL_LENGTH if f.far_run > LONGEST_BURST else 0):
            f.period_peak[kind] = 0.0
        f.far_run = 0.0


@compiled
def learn_errors(job: ForecastJob, f: Forecaster, has_changed: bool) -> float:
    """Take in the errors of the sample at hand. Return its weight in the running means."""
    a_day = DAY / lesser(f.step, DAY / 24)
    horizon = greater(a_day, lesser(ERRORS_AVERAGED, DAYS_AVERAGED * a_day))
    f.errors_seen = lesser(f.errors_seen + 1.0, RECENCY * horizon)
    gain = RECENCY / (f.errors_seen + RECENCY)
    if f.strain > STRAINED and f.clock >= f.shift_expires:
        gain = lesser(gain, f.step * RECENCY / (STRAINED_DAYS * DAY))
    for track in range(TRACKS):
        size, is_up, noise = abs(job.error[track]), job.error[track] > 0, job.noise[track]
        square = lesser(size, CLIP * noise) ** 2
        # As at an average hour, so that a noisy one widens no other.
        f.variance[track] += gain * (square / (f.hour_scale[track] ** 2 + FINEST) - f.variance[track])
        f.hour_sum[track] += square
        is_far = size > BURST_UNITS * noise
        if is_far and size > TIMELY * greater(_known_reach(f, track, is_up), f.budding_jump * (track != MOVEMENT)):
            side, scale = 2 * track + is_up, f.hour_scale[track] + FINEST
            usual = greater(BURST_UNITS * noise, f.finest * (track != MOVEMENT and f.plateau == 0)) / scale
            size = lesser(
                size / scale,
                BURST_GROWTH * greater(greater(usual, habit(f, side)), f.period_peak[side]),
            )
            f.period_peak[side] = greater(f.period_peak[side], size)
    f.hour_count += 1
    f.change_rate += gain * (has_changed - f.change_rate)
    return float(gain)


@compiled
def learn_plateau(job: ForecastJob, f: Forecaster, value: float) -> None:
    """Take in a new value that has repeated. The steps between such values are a gauge's grain.

    Two steps onward show a gauge that is measured now and then. A step there and back may be an outage.
    """
    size, is_back = abs(value - f.plateau), value == f.plateau_before
    f.steps = lesser(f.steps + (1.0 if is_back or math.isnan(f.plateau_before) else GRAIN_STEPS), 2 * GRAIN_STEPS)
    f.grain = (
        f.grain + GRAIN_GAIN * (lesser(size, CLIP * f.grain) - f.grain)
        if f.grain
        else lesser(size, CLIP * job.noise[DEPARTURE])
    )
    f.plateau, f.plateau_before = value, math.nan if is_back else f.plateau


@compiled
def learn_hour(f: Forecaster, slots: int) -> None:
    """Take in the hour that is over, `slots` before the next. Any sooner, and an anomaly would widen its own unit."""
    count, hour = f.hour_count, f.slot // SLOTS_AN_HOUR % 24
    errors, share = greater(count, FEWEST_IN_HOUR), f.hour_share[hour]
    seen = f.hour_errors_seen[hour] = lesser(f.hour_errors_seen[hour] + count, DAYS_AVERAGED * errors)
    for track in range(TRACKS):
        if count and f.variance[track] > TINY * TINY:
            found = lesser(f.hour_sum[track] / count / f.variance[track], CLIP * CLIP * greater(share[track], 1.0))
            share[track] += (found - share[track]) * HOUR_RECENCY * count / (seen + HOUR_RECENCY * errors)
        f.hour_sum[track] = 0.0

    days = lesser(greater(slots / SLOTS_A_DAY, 1 / 24), 1.0)  # a pause is no sign that anything has become rare
    fading = 0.5 ** (days / HABIT_DAYS)
    f.busy_hours = f.busy_hours * fading * fading + f.is_hour_busy
    f.inexperience = 1.0 / (1.0 + (f.busy_hours / BUSY_HOURS) ** 2)
    f.hour_count, f.is_hour_busy = 0.0, 0
    f.steps *= fading * fading
    f.doubt *= (fading * fading) ** 3
    for kind in range(HABITS):
        for place in range(TIMES):
            f.habits[kind][place] *= fading


@compiled
def learn_period(f: Forecaster) -> None:
    """Once a period is over, rank its peaks among those of earlier ones. So one bad stretch counts only once."""
    if f.far_run or f.clock - f.period_began < PERIOD:
        return
    f.period_began = f.clock
    for kind in range(HABITS):
        highest, peak = f.habits[kind], f.period_peak[kind]
        for place in range(TIMES):
            highest[place], peak = greater(highest[place], peak), lesser(highest[place], peak)
        f.period_peak[kind] = 0.0


@compiled
def learn_anew(f: Forecaster, errors: float) -> None:
    """Let the noise so far weigh as much as this many errors. What is known of hours and schedules stays."""
    forget_peaks(f, FAR * math.sqrt(f.variance[JUMP]))
    f.errors_seen, f.noise_step = lesser(f.errors_seen, errors), f.step
    f.moves = lesser(f.moves, lesser(errors, RELEARNED_MOVES))
    f.noise_since = greater(f.noise_since, f.clock - errors * f.step)
