"""One record's way through a model: score, decide, explain, then hold back or learn."""

import math

from . import state, tasks
from .calibration import (
    full_generation,
    is_disturbed,
    is_far,
    observe,
    watch_for_run,
    watch_for_streak,
    watch_for_surge,
)
from .explanation import apply_tolerance, explain
from .holding import hold, recognise
from .members import combined_score, decision_value, excess, locate, member, place_points
from .refresh import place_thresholds, rescale, reset_unit, rewhiten, schedule_refresh
from .runtime.clock import advance_clock
from .runtime.compiler import compiled
from .runtime.lowering import opener
from .runtime.structs import Array
from .runtime.vectors import HUGE, greater, lesser
from .scaling import offer
from .shape import learn_moments, note_extremes
from .state import BULK, DECISION, EXCESS, INTERVAL, SCORE, Job, Member, ModelState
from .svm.kernels import build_gram
from .svm.solver import recompute_gradient, solve
from .svm.summary import learn_query

HEAVIEST_UNIT = 1e6
RECENT_RECORDS = 10_000  # over which the pace and the realised alert rate are averaged
SETTLING = 1024  # records before a model is anchored, since a warm-up is too short to stand for the stream for good
OVERLAP_MEMORY = 500  # high records

# What becomes of a record. A lone anomaly cannot move a scale, so it is still sampled:
# a feature that is mostly constant has nothing else to show.
LEARNED, HELD_ALONE, HELD = range(3)

open_job, open_model = opener(Job), opener(ModelState)


@compiled
def _write_verdict(job: Job, index: int, m: ModelState) -> None:
    highest = -HUGE
    for number in range(m.members):
        highest = greater(highest, excess(m, number))
    job.results[DECISION][index] = decision = decision_value(m)
    job.results[SCORE][index] = combined_score(m, decision)
    job.results[EXCESS][index] = highest


@compiled
def _judge(job: Job, index: int, m: ModelState, task: int) -> bool:
    """Score a row, write its verdict and explain it if that is wanted. False if the model cannot place it."""
    row = job.rows[index]
    job.results[SCORE][index] = job.results[DECISION][index] = 0.0
    job.results[EXCESS][index] = math.nan
    if not m.is_warm and task != tasks.FIT:
        return False
    for number in range(m.members):
        job.member_scores[number][index] = 0.0
        if not locate(m, number, row):
            return False
        job.member_scores[number][index] = member(m, number).score
    if m.is_warm:
        _write_verdict(job, index, m)
    return True


@compiled
def _explain(job: Job, index: int, m: ModelState) -> None:
    explainer = explain(m, job.rows[index], job.expected[index], job.share[index])
    if (job.slack_rows or m.holding.has_accepted) and job.results[DECISION][index] < 0:
        apply_tolerance(m, job, index, explainer)
        _write_verdict(job, index, m)
        for number in range(m.members):  # the record is learned or held as it really was
            locate(m, number, job.rows[index])


@compiled
def _tick(m: ModelState, time: float) -> float:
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
def _half_lives(m: ModelState, interval: float) -> float:
    """However long a gap in time, it forgets no more than one half-life does."""
    return lesser(interval / m.half_life, 1.0) if m.half_life_timed else 1.0 / m.half_life


@compiled
def _calibrate(m: ModelState, is_calm: bool) -> None:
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
def _is_stray(own: Member) -> bool:
    """Whether a record is gross, and has less support than it would give itself. Learned, it would hide the next."""
    is_gross = own.machine.is_radial != 0 and own.score > own.calibration.lasting_score
    return is_gross and own.score > math.log(own.machine.total_weight)


@compiled
def _admit(m: ModelState, row: Array, interval: float) -> int:
    """Hold back a record that is far past a threshold, and every alert while the stream is disturbed."""
    is_over = is_stray = disturbed = False
    last_far, watched = -1, m.members if m.holding.adapt_records > 0 else 0
    for number in range(watched):
        own = member(m, number)
        is_over |= own.score > own.calibration.threshold
        is_stray |= _is_stray(own)
        last_far = number if is_far(own.calibration, own.score) else last_far
        watch_for_run(own.calibration, own.score)
        disturbed |= is_disturbed(own.calibration)
    is_alert = decision_value(m) < 0
    if watched and m.is_calibrated:
        watch_for_surge(member(m, BULK).calibration, m.bulk.score)
    for number in range(watched):
        watch_for_streak(member(m, number).calibration, member(m, number).score)
    is_held = is_alert and is_over and (last_far >= BULK or disturbed)
    if is_held and recognise(m.holding, m.scales, row, m.clock.age):
        is_held = disturbed or last_far > BULK  # the others have tamed the background, so they see something else
    _calibrate(m, not is_held and not disturbed)
    if not is_held:
        m.holding.in_a_row = m.holding.accepted_run = 0
        if not m.is_anchored:
            m.unit *= math.pow(2.0, _half_lives(m, interval)) if m.half_life_timed else m.growth
        return HELD_ALONE if is_stray else LEARNED
    if hold(m.holding, m.scales, row, m.clock.records, interval):
        m.request = state.REVIEW
    return HELD if disturbed or m.holding.in_a_row > 1 else HELD_ALONE


@compiled
def _sample(m: ModelState, row: Array) -> None:
    """Offer a row to the sample for the next scales, which during warm-up keeps every row."""
    known = 0
    for feature in range(m.features):
        known += math.isfinite(row[feature])
    if not known:
        return
    offer(m.scales, row)
    # As in a fit, a row with no value is one of the rows. Views begin with such rows.
    if not m.is_warm and m.clock.records >= m.warmup and 2 * m.scales.sampled >= m.warmup:
        m.request = state.WARM_START
    elif not m.is_warm and m.scales.sampled >= m.sample_room:
        m.request = state.MORE_SAMPLE


@compiled
def _anchor(m: ModelState) -> None:
    """Stop learning. The threshold may still rise to keep the rate, but what is far now will always alert."""
    m.is_anchored = m.bulk.calibration.usual_threshold < HUGE
    for number in range(m.members * m.is_anchored):
        calibration = member(m, number).calibration
        calibration.least_threshold, calibration.least_far_score = calibration.usual_threshold, calibration.far_score


@compiled
def _take_note(job: Job, index: int, m: ModelState, is_placed: bool) -> bool:
    """Sample a streamed row. Return whether it is to be learned."""
    row, is_alert = job.rows[index], job.results[DECISION][index] < 0
    if m.anchors and not m.is_anchored and m.clock.records > m.settling_from + SETTLING:
        _anchor(m)
    fate = _admit(m, row, job.results[INTERVAL][index]) if is_placed else LEARNED
    if fate != HELD:
        _sample(m, row)
    may_teach = is_placed and fate != HELD and not m.is_anchored
    if may_teach and not is_alert and m.members > 1:
        note_extremes(m.ensemble.shape, m.bulk.machine.values)
    return may_teach and fate == LEARNED


@compiled
def _learn(m: ModelState, row: Array, weight: float) -> None:
    for number in range(m.members):
        machine = member(m, number).machine
        learn_query(machine, weight)
        if machine.size == machine.capacity < machine.budget and not m.request:
            m.request = state.MORE_POINTS
    if m.members > 1:
        learn_moments(m.ensemble.shape, row, m.unit)
    m.is_warm = True


@compiled
def _calibrate_afresh(job: Job, m: ModelState) -> None:
    for number in range(m.members):
        calibration = member(m, number).calibration
        calibration.young_count = calibration.old_count = calibration.seen = calibration.stride = 0
        calibration.generation, calibration.tail_floor = full_generation(calibration.rate), HUGE
        calibration.waiting = math.nan
        for index in range(job.count):
            observe(calibration, job.member_scores[number][index])
        calibration.run = calibration.surge = calibration.streak = 0
        calibration.recent = calibration.typical_score


@compiled
def _maintain(job: Job, m: ModelState, task: int) -> None:
    """Do one of Python's steps, or after a row of any other task the refresh that is due."""
    is_streaming = tasks.LEARN <= task <= tasks.MONITOR_ALL
    rebuilds = is_streaming or task == tasks.FIT or task == tasks.REBUILD
    if rebuilds:
        reset_unit(m)
    if is_streaming or task == tasks.RESCALE:
        rescale(m)
    if rebuilds or task == tasks.RESCALE:
        rewhiten(m)
    for number in range(m.members if rebuilds or task == tasks.RESTORE else 0):
        machine = member(m, number).machine
        place_points(m, number)
        build_gram(machine)
        if rebuilds:
            recompute_gradient(machine)
            solve(machine)
    if task == tasks.CALIBRATE:
        _calibrate_afresh(job, m)
    if is_streaming or task == tasks.RECONSIDER:
        place_thresholds(m)
    if rebuilds:
        schedule_refresh(m)


def run(address: int, task: int, start: int, real: float) -> float:
    """Work through a job from the row `start`, and return its last score. `real` only carries the precision.

    If a model has a request for Python, stop and return NaN. No row is given to such a model, so a
    request that Python was interrupted in serving is made again.
    """
    job = open_job(address, real)
    if task > tasks.FIT:
        _maintain(job, open_model(job.models[0], real), task)
        return 0.0
    for index in range(start, job.count):
        m = open_model(job.models[index], real)
        job.cursor = job.asking = index
        if not m.request and m.features < job.width:
            m.request = state.MORE_FEATURES
        if m.request:
            return math.nan

        is_placed = _judge(job, index, m, task)
        is_alert = job.results[DECISION][index] < 0
        if is_placed and (
            task in tasks.EXPLAINING_ALL or (is_alert and (task in tasks.EXPLAINING_ALERTS or m.holding.has_accepted))
        ):
            _explain(job, index, m)
        if tasks.FROZEN <= task <= tasks.MONITOR_ALL:
            job.results[INTERVAL][index] = _tick(m, job.times[index])
            m.clock.alerts += job.results[DECISION][index] < 0
        if task < tasks.LEARN:
            continue

        if task == tasks.FIT:
            m.scales.sampled += is_placed
        if is_placed if task == tasks.FIT else _take_note(job, index, m, is_placed):
            _learn(m, job.rows[index], m.unit * job.weight)
        if m.is_warm and (m.scales.sampled >= m.refresh_period or m.unit > HEAVIEST_UNIT):
            _maintain(job, m, task)
        if m.request:
            job.cursor = index + 1
            return math.nan
    return job.results[SCORE][max(job.count - 1, 0)]
