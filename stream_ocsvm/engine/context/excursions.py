"""Decides when a stretch of surprising values has become the new normal, and adopts it."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .baseline import move_baseline
from .forecaster import DAY, FAR, MOVEMENT, TRACKS, USUAL, Forecaster, ForecastJob

GAIN = 0.3
RECOVERY = 4.0  # a usual value undoes this many surprising ones
RELEARNED_ERRORS = 100.0  # after a shift the old errors weigh as much as this many new ones


@compiled
def adopt(f: Forecaster, field: int, level: float, movement: float) -> None:
    """Expect the field at this level from now on, moving this much a record."""
    f.shift[field], f.shift_expires[field] = level - f.baseline[field], f.clock + DAY
    size = abs(f.shift[field])
    f.shift_share[field] = size / greater(abs(f.baseline[field]), 0.5 * size) if size else 0.0
    f.level_at_shift[field] = level
    move_baseline(f, field, level)
    f.movement[field] = f.usual_movement[field] = movement
    for track in range(TRACKS * field, TRACKS * (field + 1)):
        f.far_run[track] = 0.0
        if track % TRACKS != MOVEMENT:
            f.square_error[track] = greater(f.square_error[track], movement * movement)
        f.errors_seen[track] = lesser(f.errors_seen[track], RELEARNED_ERRORS)
    f.job_size[field] = 0.0
    f.quick_level[field], f.jump_expires[field] = level, -math.inf
    f.surprise[field] = f.strain[field] = f.excursion_records[field] = f.excursion_seconds[field] = 0.0


@compiled
def follow_excursion(
    job: ForecastJob, f: Forecaster, field: int, value: float, change: float, interval: float, oddness: float
) -> bool:
    """Take in how many units a value is from where it belongs. Return whether its excursion was adopted."""
    f.strain[field] += GAIN * (lesser(oddness, 2 * FAR) - f.strain[field])
    records, seconds = f.excursion_records[field], lesser(interval, 4 * f.step[field])
    is_away = f.strain[field] > USUAL if records >= 2 else oddness > FAR or f.strain[field] > 0.8 * FAR
    if not is_away:
        f.excursion_records[field] = greater(records - RECOVERY, 0.0)
        f.excursion_seconds[field] = greater(f.excursion_seconds[field] - RECOVERY * seconds, 0.0) if records else 0.0
        return False
    f.excursion_records[field], f.excursion_seconds[field] = records + 1.0, f.excursion_seconds[field] + seconds
    f.excursion_level[field] += greater(1.0 / (records + 1.0), GAIN) * (value - f.excursion_level[field])
    # The step that began the excursion is no part of its noise.
    movement = f.excursion_movement[field]
    movement = movement + greater(1.0 / records, 0.1) * (change - movement) if records else f.movement[field]
    f.excursion_movement[field] = movement
    if records + 1.0 < job.patience_records or f.excursion_seconds[field] < job.patience_seconds:
        return False
    adopt(f, field, f.excursion_level[field], movement)
    return True
