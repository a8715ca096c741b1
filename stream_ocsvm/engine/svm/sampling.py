"""Reservoir samples of rows, drawn by the model's own generator so that a replay draws the same."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, greater, lesser

from .state import Model

_MULTIPLIER, _INCREMENT, _BITS = 0x5DEECE66D, 11, 48  # the linear congruential generator of drand48
_STATES = 1 << _BITS


@compiled
def offer(m: Model, row: Array, reservoir: Array, room: int, offered: int, horizon: int) -> None:
    """Offer a row to a reservoir that has been offered `offered` and stands for about `horizon` rows."""
    slot = offered
    if offered >= room:
        m.random_state = (m.random_state * _MULTIPLIER + _INCREMENT) & (_STATES - 1)
        slot = int(m.random_state / _STATES * (horizon + 1))
    if slot < room:
        for feature in range(m.features):
            value = row[feature]
            reservoir[slot][feature] = greater(-HUGE, lesser(value, HUGE)) if math.isfinite(value) else math.nan
