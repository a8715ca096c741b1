"""An excursion is a stretch of surprising values. Once it has lasted, or an operator accepts it, it is adopted."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .baseline import expectation, move_baseline, sure_level
from .forecaster import BY_LEVEL, DAY, DEPARTURE, FAR, JUMP, QUICK, USUAL, Forecaster, ForecastJob, agreed
from .lulls import NOTHING, end_lull
from .noise import FINEST, learn_anew

RECOVERY = 4.0  # a usual value undoes this many surprising ones
RELEARNED_ERRORS = 300.0  # after a shift the old errors weigh as much as this many new ones


@compiled
def adopt(f: Forecaster, level: float, movement: float) -> None:
    """Expect the series at this level from now on, moving this much a record."""
    f.shift, f.shift_expires, f.level_at_shift = level - expectation(f, level)[0], f.clock + DAY, level
    move_baseline(f, level, f.shift)
    if f.is_dead:
        f.candidate_error[BY_LEVEL] = 0.0  # nothing has no seasons
    learn_anew(f, RELEARNED_ERRORS)
    f.movement_before_shift = f.usual_movement
    f.movement = f.usual_movement = movement / (f.hour_scale[JUMP] + FINEST)
    f.size = abs(level)
    for track in (JUMP, DEPARTURE):
        f.variance[track] = greater(f.variance[track], movement * movement)
        for is_up in range(2):
            if f.accepted[2 * track + is_up]:  # what was accepted stays where it was
                f.accepted[2 * track + is_up] += -f.shift if is_up else f.shift
    f.quick_level, f.jump_expires = level, -math.inf
    f.departure = f.far_run = f.surprise = f.job_size = 0.0
    f.strain = f.excursion_records = f.excursion_seconds = 0.0
    end_lull(f)


@compiled
def doubt_seasons(f: Forecaster) -> None:
    """A shift may have been by a factor, in which case the season's swing has changed as well."""
    share = abs(f.shift) / greater(abs(f.level_at_shift - f.shift), 0.5 * abs(f.shift))
    f.doubt = greater(f.doubt, share * abs(sure_level(f) - f.level_at_shift) / USUAL)


@compiled
def settle(job: ForecastJob, f: Forecaster, value: float) -> None:
    """Adopt an excursion that an operator has accepted, or undo a shift that turns out to have been an outage."""
    departure, usual_range = value - expectation(f, value)[0], USUAL * job.noise[JUMP]
    if f.is_accepted:
        f.is_accepted = 0
        if abs(value - f.excursion_level) < abs(departure) + usual_range:  # or else it has just recovered
            adopt(f, f.excursion_level, f.excursion_movement)
        return
    before = value - departure - f.shift
    near = lesser(0.25 * abs(f.shift), 0.5 * abs(before) + USUAL * f.movement_before_shift + NOTHING * abs(f.shift))
    is_sudden = abs(value - f.quick_level) > greater(usual_range, 0.5 * abs(f.shift))
    if abs(value - before) <= near and (is_sudden or abs(departure) > USUAL * job.noise[DEPARTURE]):
        adopt(f, value, f.movement_before_shift)
        f.shift_expires = -math.inf


@compiled
def follow_excursion(job: ForecastJob, f: Forecaster, value: float, seconds: float, oddness: float) -> bool:
    """Take in how many units a value is from where it belongs. Return whether its excursion has lasted long enough."""
    f.strain += QUICK * (lesser(oddness, 2 * FAR) - f.strain)
    records = f.excursion_records
    if not (f.strain > USUAL if records >= 2 else oddness > FAR or f.strain > 0.8 * FAR):
        f.excursion_records = greater(records - RECOVERY, 0.0)
        f.excursion_seconds = greater(f.excursion_seconds - RECOVERY * seconds, 0.0) if records else 0.0
        return False
    f.excursion_records, f.excursion_seconds = records + 1.0, f.excursion_seconds + seconds
    if records:
        level, change = f.excursion_level, abs(value - f.previous)
        f.excursion_level += greater(1.0 / records, QUICK) * agreed(value - level, f.previous - level)
        change = lesser(change, 2 * FAR * f.excursion_movement) if records > 2 and f.excursion_movement else change
        f.excursion_movement += greater(1.0 / records, 0.1) * (change - f.excursion_movement)
    else:
        f.excursion_level, f.excursion_movement = value, f.movement * f.hour_scale[JUMP]
    if f.is_dead:
        return records + 1.0 >= job.patience_records and f.lull_seconds >= greater(job.patience_seconds, DAY)
    return records + 1.0 >= job.patience_records and f.excursion_seconds >= job.patience_seconds
