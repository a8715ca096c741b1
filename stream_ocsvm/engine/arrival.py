"""One record's way through a model: score, decide, explain, hold back or learn."""

import math

from .runtime.clock import advance_clock
from .runtime.compiler import compiled
from .runtime.lowering import opener
from .runtime.structs import Array
from .runtime.vectors import lesser
from .svm import state
from .svm.explanation import explain, forgiven_score
from .svm.kernels import build_gram
from .svm.sampling import offer
from .svm.scaling import rescale
from .svm.scoring import decision_value, locate, query_score
from .svm.solver import recompute_gradient, solve
from .svm.state import Job, Model
from .svm.summary import learn_query, settle
from .threshold.calibration import observe, place_threshold
from .threshold.holding import SUSPICIOUS, calibrate_on, follow_episode, may_leave_trace, should_hold, watch_for_surge

SHORTEST_REFRESH, LONGEST_REFRESH = 64, 1024
REFRESH_PER_POINT = 8  # a rebuild costs a kernel row for each point, so this bounds its share of the time
HEAVIEST_UNIT = 1e6
INTERVALS_AVERAGED = 10_000

open_job, open_model = opener(Job), opener(Model)


@compiled
def _tick(m: Model, time: float) -> float:
    """Count a record, and return the seconds since the one before."""
    interval = advance_clock(m, time)
    if m.intervals >= INTERVALS_AVERAGED:
        m.intervals *= 0.5
        m.elapsed *= 0.5
    m.intervals += 1
    m.elapsed += interval
    m.records += 1
    return interval


@compiled
def _sample(m: Model, row: Array, is_held: bool) -> None:
    """Offer a row to the sample for the next scale, which during warm-up keeps every row."""
    known = 0
    for feature in range(m.features):
        known += math.isfinite(row[feature])
    # A lone anomaly cannot move a scale, and a feature that is mostly constant has nothing else to show.
    if known == 0 or (is_held and m.suspicion >= SUSPICIOUS):
        return
    offer(m, row, m.sample, m.sample_room, m.sampled, m.sampled)
    m.sampled += 1
    if m.size == 0 and m.sampled >= m.warmup:
        m.request = state.WARM_START
    elif m.size == 0 and m.sampled >= m.sample_room:
        m.request = state.MORE_SAMPLE


@compiled
def _rebuild(m: Model) -> None:
    build_gram(m)
    recompute_gradient(m)
    solve(m)
    # A young model changes fast, so it is refreshed each time it grows by a quarter.
    scores = m.young_count + m.old_count
    age = lesser(m.total_weight, scores) if scores else m.total_weight
    longest = max(LONGEST_REFRESH, REFRESH_PER_POINT * m.size)
    m.refresh_period = min(max(int(age / 4), SHORTEST_REFRESH, m.size // 4), longest)
    m.sampled = 0


@compiled
def _write_verdict(job: Job, index: int, m: Model, task: int) -> float:
    """Write the located row's verdict, and return its score before any slack."""
    row, expected, share = job.rows[index], job.expected[index], job.share[index]
    score = reported = query_score(m)
    is_alert = decision_value(m, score) < 0
    if task == state.EXPLAIN or (is_alert and task == state.MONITOR):
        explain(m, row, expected, share)
        if job.is_forgiving:
            reported = lesser(score, forgiven_score(m, job, index))
    job.score[index] = reported
    job.decision[index] = decision_value(m, reported)
    job.excess[index] = (reported - m.typical_score) / max(m.threshold - m.typical_score, 1e-9)
    return score


@compiled
def _admit(m: Model, row: Array, score: float, interval: float) -> bool:
    """Take note of a scored record, and say whether the summary should learn it."""
    is_held = should_hold(m, score, decision_value(m, score))
    is_learned = not is_held or may_leave_trace(m, score)
    calibrate_on(m, score, is_held)
    follow_episode(m, row, is_held, interval)
    if m.adapt_after > 0 and m.is_calibrated:
        watch_for_surge(m, score)
    if is_learned:
        # However long a gap in time, it forgets no more than one half-life does.
        m.unit *= math.pow(2.0, lesser(interval / m.half_life, 1.0)) if m.half_life_timed else m.growth
    return is_learned


@compiled
def _do_chore(job: Job, m: Model, task: int) -> None:
    """One step of a warm start or a reload."""
    if task == state.RESCALE:
        rescale(m)
    elif task == state.REBUILD:
        settle(m)
        _rebuild(m)
    elif task == state.RESTORE:
        build_gram(m)
    else:
        if task == state.CALIBRATE:
            m.young_count = m.old_count = 0
            place_threshold(m)
            for index in range(job.count):
                observe(m, job.score[index])
        place_threshold(m)


def run(address: int, task: int, real: float) -> float:
    """Work through a job and return its last score. `real` only carries the models' precision.

    If a model has a request for Python, stop with the cursor on that row and return NaN.
    The steps are called from here, not through one another: Numba optimises a function again for
    every level of calls above it.
    """
    job = open_job(address, real)
    if task >= state.RESCALE:
        _do_chore(job, open_model(job.models[0], real), task)
        return 0.0
    is_streaming = task == state.LEARN or task == state.MONITOR
    for index in range(job.cursor, job.count):
        job.cursor = index
        m, row = open_model(job.models[index], real), job.rows[index]
        if m.features < job.width:
            m.request = state.MORE_FEATURES
            return math.nan

        job.score[index] = job.decision[index] = 0.0
        job.excess[index] = math.nan
        is_located = (m.size > 0 or task == state.FIT) and locate(m, row)
        score = _write_verdict(job, index, m, task) if is_located and m.size else 0.0

        is_learned = is_located and task == state.FIT
        if is_streaming:
            job.interval[index] = interval = _tick(m, job.times[index])
            is_learned = is_located and _admit(m, row, score, interval)
            _sample(m, row, is_located and not is_learned)
        elif is_learned:
            m.sampled += 1
        if is_learned:
            learn_query(m)

        if m.size and (m.sampled >= m.refresh_period or m.unit > HEAVIEST_UNIT):
            settle(m)
            if is_streaming:
                rescale(m)
                place_threshold(m)
            _rebuild(m)
        if m.request:
            return math.nan
    job.cursor = 0
    return job.score[job.count - 1]
