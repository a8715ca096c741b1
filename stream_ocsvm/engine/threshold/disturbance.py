"""Two CUSUM tests (Page, 1954) of whether high scores come too often to be chance.

While either says so, every alert is held back and the calibration stands still.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import clamp, lesser

from .calibration import tail_share
from .state import Calibration

RUNNING = 9.0  # the log of the odds that half the records alert, and not a share `rate`
SURGING = 14.0  # leaps into the top third of the tail, net of near misses
NEAR_MISS = 2.0  # a leap is half as common as one, so a surge needs four times its due


@compiled
def watch_for_run(c: Calibration, score: float) -> None:
    """At the default rate two alerts close together make a run. A stream that wanders needs many more."""
    if score > c.threshold:
        c.run = lesser(c.run + lesser(-math.log(2 * c.rate), 0.75 * RUNNING) / c.correlation_time, 2 * RUNNING)
    elif c.run > 0:
        c.run = max(c.run + math.log(0.5), 0.0)


@compiled
def watch_for_surge(c: Calibration, score: float) -> None:
    """Lower the threshold while scores in the top third of the tail far outnumber the rest of it.

    Most of them are then anomalies, though none alone may be rare enough to alert. Only a score that
    leaps there counts, since a normal stream that wanders into its tail also stays there a while.
    """
    is_high = score > c.surge_floor
    if score > c.surge_score and not c.was_high:
        c.surge = lesser(c.surge + 1.0, 3 * SURGING)
    elif c.surge > 0:
        is_near_miss = is_high and score <= c.surge_score
        c.surge = clamp(c.surge - NEAR_MISS * is_near_miss - 0.1 * tail_share(c.rate), 0.0, c.surge)
    c.was_high = is_high
    follow_surge(c)


@compiled
def follow_surge(c: Calibration) -> None:
    c.threshold = lesser(c.surge_score, c.usual_threshold) if c.surge >= SURGING else c.usual_threshold


@compiled
def is_disturbed(c: Calibration) -> bool:
    return c.run >= RUNNING or c.surge >= SURGING
