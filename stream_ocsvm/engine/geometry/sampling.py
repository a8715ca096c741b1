"""Reservoir samples of rows, drawn by the model's own generator so that a replay draws the same."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, clamp

from .state import Scales

_MULTIPLIER, _INCREMENT, _BITS = 0x5DEECE66D, 11, 48  # the linear congruential generator of drand48
_STATES = 1 << _BITS


@compiled
def draw(s: Scales, count: int) -> int:
    """A whole number from 0 to `count` - 1."""
    s.random_state = (s.random_state * _MULTIPLIER + _INCREMENT) & (_STATES - 1)
    return int(s.random_state / _STATES * count)


@compiled
def store(row: Array, slot: Array, features: int) -> None:
    for feature in range(features):
        slot[feature] = clamp(row[feature], -HUGE, HUGE) if math.isfinite(row[feature]) else math.nan


@compiled
def offer(s: Scales, row: Array) -> None:
    """Offer a row to the sample from which the next scales come."""
    slot = s.sampled if s.sampled < s.sample_room else draw(s, s.sampled + 1)
    if slot < s.sample_room:
        store(row, s.sample[slot], s.features)
    s.sampled += 1
