"""One record's way through a model: score, decide, explain, then hold back or learn."""

import math

from . import state, tasks
from .admission import HELD, LEARNED, admit, sample, tick
from .explanation import explain
from .forgiveness import forgive
from .geometry.taming import note_extremes
from .geometry.whitening import learn_moments
from .members import locate, member, place_points
from .refresh import place_thresholds, rescale, reset_unit, rewhiten, schedule_refresh
from .runtime.compiler import compiled
from .runtime.lowering import opener
from .runtime.structs import Array
from .runtime.vectors import HUGE, greater
from .state import DECISION, EXCESS, INTERVAL, SCORE, Job, Model
from .svm.kernels import build_gram
from .svm.solver import recompute_gradient, solve
from .svm.summary import learn_query
from .threshold.calibration import full_generation, observe
from .verdict import combined_score, decision_value, excess

HEAVIEST_UNIT = 1e6

open_job, open_model = opener(Job), opener(Model)


@compiled
def _write_verdict(job: Job, index: int, m: Model) -> None:
    highest = -HUGE
    for number in range(m.members):
        highest = greater(highest, excess(m, number))
    job.results[SCORE][index] = combined_score(m)
    job.results[DECISION][index] = decision_value(m)
    job.results[EXCESS][index] = highest


@compiled
def _judge(job: Job, index: int, m: Model, task: int) -> bool:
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
def _explain(job: Job, index: int, m: Model) -> None:
    explainer = explain(m, job.rows[index], job.expected[index], job.share[index])
    if job.slack_rows and job.results[DECISION][index] < 0:
        forgive(m, job, index, explainer)
        _write_verdict(job, index, m)
        for number in range(m.members):  # the record is learned or held as it really was
            locate(m, number, job.rows[index])


@compiled
def _take_note(job: Job, index: int, m: Model, is_placed: bool) -> bool:
    """Count a streamed row and sample it. Return whether it is to be learned."""
    row, is_alert = job.rows[index], job.results[DECISION][index] < 0
    job.results[INTERVAL][index] = interval = tick(m, job.times[index])
    m.clock.alerts += is_alert
    fate = admit(m, row, interval) if is_placed else LEARNED
    if fate != HELD:
        sample(m, row)
    if is_placed and fate == LEARNED and not is_alert and m.members > 1:
        note_extremes(m.ensemble.shape, m.bulk.machine.values)
    return is_placed and fate == LEARNED


@compiled
def _learn(m: Model, row: Array, weight: float) -> None:
    for number in range(m.members):
        machine = member(m, number).machine
        learn_query(machine, weight)
        if machine.size == machine.capacity < machine.budget and not m.request:
            m.request = state.MORE_POINTS
    if m.members > 1:
        learn_moments(m.ensemble.shape, row, m.unit)
    m.is_warm = True


@compiled
def _calibrate_afresh(job: Job, m: Model) -> None:
    for number in range(m.members):
        calibration = member(m, number).calibration
        calibration.young_count = calibration.old_count = calibration.seen = calibration.stride = 0
        calibration.generation, calibration.tail_floor = full_generation(calibration.rate), HUGE
        calibration.waiting = math.nan
        for index in range(job.count):
            observe(calibration, job.member_scores[number][index])
        calibration.run = calibration.surge = 0.0
        calibration.recent = calibration.typical_score


@compiled
def _maintain(job: Job, m: Model, task: int) -> None:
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
        if is_placed and (task == tasks.EXPLAIN or task == tasks.MONITOR_ALL or (is_alert and task == tasks.MONITOR)):
            _explain(job, index, m)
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
