"""Decides whether a scored record is learned or held back, and keeps the model's clock."""

import math

from . import state
from .geometry.sampling import offer
from .members import member
from .runtime.clock import advance_clock
from .runtime.compiler import compiled
from .runtime.structs import Array
from .runtime.vectors import HUGE, lesser
from .state import BULK, Model
from .threshold.calibration import is_far, observe
from .threshold.disturbance import is_disturbed, watch_for_run, watch_for_surge
from .threshold.holding import hold, recognise
from .verdict import decision_value

RECENT_RECORDS = 10_000  # over which the pace and the realised alert rate are averaged
OVERLAP_MEMORY = 500  # high records

# What becomes of a record. A lone anomaly cannot move a scale, so it is still sampled:
# a feature that is mostly constant has nothing else to show.
LEARNED, HELD_ALONE, HELD = range(3)


@compiled
def tick(m: Model, time: float) -> float:
    """Count a record, and return the seconds since the one before."""
    clock = m.clock
    interval = advance_clock(clock, time)
    if clock.intervals >= RECENT_RECORDS:
        clock.intervals *= 0.5
        clock.elapsed *= 0.5
        clock.alerts *= 0.5
    clock.records += 1
    clock.intervals += 1
    clock.elapsed += lesser(interval, m.longest_gap)
    clock.age += _half_lives(m, interval)
    return interval


@compiled
def _half_lives(m: Model, interval: float) -> float:
    """However long a gap in time, it forgets no more than one half-life does."""
    return lesser(interval / m.half_life, 1.0) if m.half_life_timed else 1.0 / m.half_life


@compiled
def _calibrate(m: Model, is_calm: bool) -> None:
    """A score counts one record late, so that the first of a burst cannot lift the threshold over the next burst."""
    high = 0
    for number in range(m.members):
        own = member(m, number)
        calibration = own.calibration
        if is_calm and not math.isnan(calibration.waiting):
            observe(calibration, calibration.waiting)
        calibration.waiting = own.score if is_calm else math.nan
        high += own.score > calibration.tail_floor
    if is_calm and high and m.members > 1:
        ensemble = m.ensemble
        ensemble.high_records = lesser(ensemble.high_records + 1, OVERLAP_MEMORY)
        ensemble.overlap += (high - ensemble.overlap) / ensemble.high_records


@compiled
def admit(m: Model, row: Array, interval: float) -> int:
    """Hold back a record that is far past a threshold, and every alert while the stream is disturbed."""
    is_over = disturbed = False
    last_far = -1
    for number in range(m.members if m.holding.adapt_after > 0 else 0):
        own = member(m, number)
        is_over |= own.score > own.calibration.threshold
        last_far = number if is_far(own.calibration, own.score) else last_far
        watch_for_run(own.calibration, own.score)
        disturbed |= is_disturbed(own.calibration)
    is_alert = decision_value(m) < 0
    if m.holding.adapt_after > 0 and m.is_calibrated:
        watch_for_surge(member(m, BULK).calibration, m.bulk.score)
    is_held = is_alert and is_over and (last_far >= BULK or disturbed)
    if is_held and recognise(m.holding, m.scales, row, m.clock.age):
        is_held = disturbed or last_far > BULK  # the others have tamed the background, so they see something else
    _calibrate(m, not is_held and not disturbed)
    if not is_held:
        m.holding.in_a_row = 0
        m.unit *= math.pow(2.0, _half_lives(m, interval)) if m.half_life_timed else m.growth
        return LEARNED
    if hold(m.holding, m.scales, row, m.clock.records, interval) and m.holding.adapt_after < HUGE:
        m.request = state.REVIEW
    return HELD if disturbed or m.holding.in_a_row > 1 else HELD_ALONE


@compiled
def sample(m: Model, row: Array) -> None:
    """Offer a row to the sample for the next scales, which during warm-up keeps every row."""
    known = 0
    for feature in range(m.features):
        known += math.isfinite(row[feature])
    if not known:
        return
    offer(m.scales, row)
    if not m.is_warm and m.scales.sampled >= m.warmup:
        m.request = state.WARM_START
    elif not m.is_warm and m.scales.sampled >= m.sample_room:
        m.request = state.MORE_SAMPLE
