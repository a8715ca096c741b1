"""How wrong a forecast usually is. An error is judged in units of the largest of these:

- its noise: the root mean square for this hour of the day and this level, and what a repeated value hides;
- that noise, times what short bursts at any time have taught;
- a third of what it reached near this time on earlier days, or of what an operator has accepted.

Nothing is taught by its size alone. An error counts for a few units at most, so only what keeps coming is learned.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .baseline import sure_level
from .forecaster import (
    DAY,
    DEPARTURE,
    FAR,
    JUMP,
    MOVEMENT,
    SLOT,
    SLOTS_A_DAY,
    SLOTS_AN_HOUR,
    TRACKS,
    USUAL,
    Forecaster,
    ForecastJob,
)
from .history import forget_peaks

ERRORS_AVERAGED = 5000.0  # but those of a day at least, and of two weeks at most
DAYS_AVERAGED = 14.0
RECENCY = 2.5  # a young mean favours its latest errors, since the forecasts improve
CLIP = 5.0  # times the noise: an error counts for no more
YOUTH = 5.0  # errors: a noise from this many is doubled
HOURS_ALIKE = 2.25  # an hour whose variance is within this factor of the others' has theirs
LEVEL_WEIGHT = 0.0  # of the variance, the part that grows with the level, as a count's does
FINE = 0.01
STRAINED = 2.0
STRAIN_DAYS = 2.0
EARLY = 0.0
FINEST_SHARE = 0.5
LIMIT_FINEST = 1.0
MOST_ALIKE = 1e9
RANK = 3.0
PERIOD = 6.0
ABS = 2.0
BRIEF = 2.0
JUMP_IN_DEP = 1.0
LONGEST_BURST = 8.0
MOVEMENT_NOISE = 0.17  # at least: that of Gaussian noise
BURST_GROWTH, BURST_DAYS, BURST_UNITS = 4.0, 14.0, 4.0
TIMELY = 1.5  # times the reach at this time of day: an error up to that is no burst
HABIT = 6.0  # changes
GRAIN_SHARE = 0.7
COARSEST = 0.05  # of its level: the noise of a series that has hardly changed
FINEST, TINY = 1e-9, 1e-30
OTHER_STEP = 3.0  # times shorter or longer


@compiled
def _unmeasured(f: Forecaster, coarsest: float) -> float:
    """The noise that repeats hide. It is the size of the changes that a series keeps making, or else a guess."""
    level = abs(sure_level(f))
    guess = coarsest * level / (1.0 + (f.changes * (1 / HABIT)) ** 2)
    grain = GRAIN_SHARE * f.grain
    grain = grain if f.steps >= HABIT else lesser(grain, EARLY * level)
    grain = greater(grain, FINEST_SHARE * f.finest * (f.changes >= 2 * HABIT))
    return float((1.0 - f.change_rate) * greater(grain, guess) + FINEST * level + TINY)


@compiled
def measure_noise(job: ForecastJob, f: Forecaster, interval: float) -> None:
    """Set each track's noise. It is larger while it rests on few errors, or on those of a much longer step."""
    least, share, noise = _unmeasured(f, FINE), f.hour_share[f.slot // SLOTS_AN_HOUR % 24], job.noise
    scale = f.level_share * (f.noise_step / interval if 0 < OTHER_STEP * interval < f.noise_step else 1.0)
    # Departures within a slot are much alike, so they are worth no more than a few.
    youth = 1.0 + YOUTH / f.errors_seen
    slow_youth = greater(youth, 1.0 + YOUTH * SLOT / (SLOT + YOUTH * (f.clock - f.noise_since)))
    for track in range(TRACKS):
        alike = greater(share[track] * (1 / HOURS_ALIKE), lesser(share[track] * HOURS_ALIKE, 1.0))
        noise[track] = f.variance[track] * alike
        job.scale[track] = math.sqrt(lesser(alike, MOST_ALIKE) * (scale if track != MOVEMENT else 1.0))
    noise[JUMP] = math.sqrt(noise[JUMP] * scale * youth * youth + least * least)
    least = _unmeasured(f, COARSEST)
    noise[DEPARTURE] = greater(math.sqrt(noise[DEPARTURE] * scale * slow_youth * slow_youth + least * least), f.doubt)
    noise[MOVEMENT] = greater(math.sqrt(noise[MOVEMENT]) * youth, MOVEMENT_NOISE)


@compiled
def _scale(job: ForecastJob, track: int) -> float:
    return 1.0 if ABS == 1 else job.scale[track] if ABS == 2 else job.noise[track]


@compiled
def _is_brief(f: Forecaster, track: int) -> bool:
    return track != DEPARTURE or f.far_run <= lesser(BRIEF * (f.longest_burst + 1.0), LONGEST_BURST)


@compiled
def known_reach(f: Forecaster, track: int, is_up: bool) -> float:
    """The largest error that is on schedule now, or has been accepted."""
    reach = f.accepted[2 * track + is_up]
    if track == JUMP:
        return float(greater(reach, f.timely_jump))
    if track == DEPARTURE:
        reach = greater(reach, f.timely_departure)
        if _is_brief(f, track):
            reach = greater(reach, greater(JUMP_IN_DEP * f.timely_jump, f.accepted[2 * JUMP + is_up]))
    return float(reach)


@compiled
def unit_of(job: ForecastJob, f: Forecaster, track: int, is_up: bool) -> float:
    bursts = f.burst_reach[2 * track + is_up] * (1 / BURST_UNITS) * _is_brief(f, track)
    bursts *= _scale(job, track)
    return float(greater(greater(job.noise[track], bursts), known_reach(f, track, is_up) * (1 / USUAL)))


@compiled
def follow_run(job: ForecastJob, f: Forecaster, departure: float) -> None:
    if abs(departure) > RUN_UNITS * job.noise[DEPARTURE]:
        f.far_run = lesser(f.far_run + 1.0, LONGEST_BURST + 1)
    elif f.far_run:
        if f.far_run <= LONGEST_BURST and not job.is_frozen:
            f.longest_burst = greater(f.longest_burst, f.far_run)
        f.far_run = 0.0


RUN_UNITS = 4.0


@compiled
def learn_errors(job: ForecastJob, f: Forecaster, has_changed: bool) -> float:
    """Take in the errors of the sample at hand. Return its weight in the running means."""
    a_day = DAY / lesser(f.step, DAY / 24)
    horizon = greater(a_day, lesser(ERRORS_AVERAGED, DAYS_AVERAGED * a_day))
    f.errors_seen = lesser(f.errors_seen + 1.0, RECENCY * horizon)
    gain, levelled = RECENCY / (f.errors_seen + RECENCY), 1.0 / f.level_share
    if f.strain > STRAINED:
        gain = lesser(gain, f.step * RECENCY / (STRAIN_DAYS * DAY))
    for track in range(TRACKS):
        error, noise = job.error[track], job.noise[track]
        square = lesser(
            abs(error), CLIP * greater(noise, LIMIT_FINEST * f.finest * (track != MOVEMENT and f.far_run == 2))
        ) ** 2 * (1.0 if track == MOVEMENT else levelled)
        f.variance[track] += gain * (square - f.variance[track])
        f.hour_sum[track] += square
        if abs(error) > greater(BURST_UNITS * noise, TIMELY * known_reach(f, track, error > 0)):
            side = 2 * track + (error > 0)
            most = BURST_GROWTH * greater(
                BURST_UNITS * greater(noise, f.finest * (track != MOVEMENT)) / _scale(job, track), f.burst_reach[side]
            )
            f.burst_peak[side] = greater(f.burst_peak[side], lesser(abs(error) / _scale(job, track), most))
    f.hour_count += 1
    f.change_rate += gain * (has_changed - f.change_rate)
    return float(gain)


@compiled
def learn_change(f: Forecaster, change: float) -> None:
    """A change that keeps coming is the grain of a gauge or a count. One that came twice may have been an outage."""
    f.steps += 1
    change = lesser(change, CLIP * f.grain) if f.grain else change
    f.grain += (change - f.grain) / lesser(f.steps, 2 * HABIT)


@compiled
def learn_hour(f: Forecaster, slots: int, has_bursts: bool) -> None:
    """Take in the hour that is over, `slots` before the next. Any sooner, and an anomaly would widen its own unit."""
    count, hour = f.hour_count, f.slot // SLOTS_AN_HOUR % 24
    errors, share = greater(count, HABIT), f.hour_share[hour]
    seen = f.hour_errors_seen[hour] = lesser(f.hour_errors_seen[hour] + count, DAYS_AVERAGED * errors)
    for track in range(TRACKS):
        if count and f.variance[track] > TINY * TINY:
            found = lesser(f.hour_sum[track] / count / f.variance[track], CLIP * CLIP * greater(share[track], 1.0))
            share[track] += (found - share[track]) * RECENCY * count / (seen + RECENCY * errors)
        f.hour_sum[track] = 0.0
    f.hour_count = 0.0

    days = lesser(greater(slots / SLOTS_A_DAY, 1 / 24), 1.0)  # a pause is no sign that anything has become rare
    weekly, fading = 0.5 ** (days / 7), 0.5 ** (days / BURST_DAYS)
    f.changes *= weekly
    f.steps *= weekly
    f.longest_lull *= weekly
    f.doubt *= weekly**3
    f.longest_burst *= weekly
    is_due = (f.slot + slots) // (SLOTS_AN_HOUR * int(PERIOD)) != f.slot // (SLOTS_AN_HOUR * int(PERIOD))
    for side in range(2 * TRACKS):
        top, peak = f.top[side], 0.0
        if has_bursts and is_due:
            peak, f.burst_peak[side] = f.burst_peak[side], 0.0
        for place in range(4):
            kept = top[place] * fading
            top[place], peak = greater(kept, peak), lesser(kept, peak)
        f.burst_reach[side] = top[int(RANK) - 1]


@compiled
def follow_level(f: Forecaster) -> None:
    """Scale the variance for the baseline of the slot that begins."""
    ratio = lesser(abs(sure_level(f)) / (f.size + TINY), CLIP * CLIP)
    f.level_share = 1.0 + LEVEL_WEIGHT * (ratio - 1.0)


@compiled
def learn_anew(f: Forecaster, errors: float) -> None:
    """Let the noise so far weigh as much as this many errors. What is known of hours and schedules stays."""
    forget_peaks(f, FAR * math.sqrt(f.variance[JUMP]))
    f.errors_seen, f.noise_step = lesser(f.errors_seen, errors), f.step
    f.noise_since = greater(f.noise_since, f.clock - errors * f.step)
