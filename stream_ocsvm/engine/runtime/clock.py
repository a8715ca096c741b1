"""Turns the times that records claim into a clock that only moves forward."""

import math
from typing import Protocol

from .compiler import compiled

LONGEST_LATE_RUN = 32


class Clocked(Protocol):
    latest_time: float  # NaN before the first record
    late_run: int


def advance(clock: Clocked, time: float) -> float:
    """Return the seconds that a record moves the clock on: none if its time is missing, repeated or late.

    A long run of late records sets the clock back, or one date far in the future would stop it for good.
    """
    if not math.isfinite(time):
        return 0.0
    interval = time - clock.latest_time
    clock.late_run = clock.late_run + 1 if interval < 0 else 0
    if clock.late_run == 0 or clock.late_run >= LONGEST_LATE_RUN:
        clock.latest_time, clock.late_run = time, 0
    return interval if interval > 0 else 0.0


advance_clock = compiled(advance)
