"""How much a field changes from record to record, which shows a flatline and a change of variance."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .forecaster import HOUR, USUAL, Forecaster
from .ranks import clip
from .units import ERRORS_AVERAGED

RECORDS = 24.0
LEAST_MOVEMENT_UNIT = 0.15  # the logarithm's standard deviation for Gaussian noise
USUAL_RECORDS, USUAL_SECONDS = 300.0, 6 * HOUR
STILLNESS = 0.02  # of the lasting movement: a field that moves less stands still
CREEP, CREEPING_STEPS = 0.3, 3  # of the lasting movement, and how many such steps in a row


@compiled
def _stillness(f: Forecaster, field: int, least: float) -> float:
    """The movement below which a field stands still."""
    return float(STILLNESS * f.lasting_movement[field] + least)


@compiled
def is_creeping(f: Forecaster, field: int, rise: float) -> bool:
    """Whether a noisy field is moving one way in tiny steps. A gap was filled in so, which says nothing of noise."""
    creep = f.creep[field]
    if abs(rise) > CREEP * f.lasting_movement[field] or rise * creep < 0:
        creep = 0.0
    elif rise:
        creep += math.copysign(1.0, rise)
    f.creep[field] = creep
    return bool(abs(creep) >= CREEPING_STEPS)


@compiled
def movement_error(f: Forecaster, field: int, change: float, least: float) -> float:
    """Take in a change, and return by what logarithm the recent movement is above the usual."""
    seen, lasting = f.seen[field], greater(f.lasting_movement[field], least)
    f.lasting_movement[field] += (lesser(change, 10 * lasting) - f.lasting_movement[field]) / lesser(
        seen, ERRORS_AVERAGED
    )
    change = lesser(change, USUAL * greater(f.movement[field], lasting))
    f.movement[field] += (change - f.movement[field]) / lesser(seen, RECORDS)
    # A field that came to a stop, and starts again within a day, has recovered.
    is_recovering = f.clock < f.shift_expires[field] and f.usual_movement[field] < f.movement[field] < lasting
    if seen <= 2 * RECORDS or is_recovering:
        f.usual_movement[field] = f.movement[field]
    still = _stillness(f, field, least)
    return math.log((f.movement[field] + still) / (f.usual_movement[field] + still))


@compiled
def learn_movement(f: Forecaster, field: int, error: float, unit: float, seen: float, least: float) -> None:
    """Move the usual movement by a share of the logarithm of its error."""
    horizon = lesser(seen, greater(USUAL_RECORDS, USUAL_SECONDS / f.step[field]))
    usual = f.usual_movement[field]
    usual += (usual + _stillness(f, field, least)) * clip(error, USUAL * unit) / horizon
    f.usual_movement[field] = greater(usual, 0.0)
