"""Places the threshold so that a share `rate` of normal records score above it.

A generalised Pareto distribution is fitted to the highest recent scores by probability-weighted
moments (Hosking and Wallis, 1987). Every score was taken before its record was learned.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import HUGE, greater, lesser
from stream_ocsvm.engine.svm.solver import square_radius
from stream_ocsvm.engine.svm.state import RBF, TAIL_ROOM, Model

GENERATION_TAIL = TAIL_ROOM // 2  # a generation ends when its tail holds this many scores
FEWEST_SCORES = 8
FEWEST_IN_TAIL = 24
PRIOR_SHAPE, PRIOR_STRENGTH = 0.1, 20.0
LOWEST_RATE, HIGHEST_TIMED_RATE = 1e-12, 0.1
FAR_RARITY = 20.0  # a score this many times rarer than an alert is held back at once
LOG_SCORE_NOISE = 1e-4
SOLVER_JITTER, SCALE_JITTER = 3.0, 2.0  # in tolerances, and in standard errors of γ
JITTER_ALERTS = 4.0  # jitter may multiply the alerts by this at most
TYPICAL_OF = 2000  # scores
BODY_MARGIN = 0.75  # of the way from a typical score to the tail
SURGING = 14.0  # high scores, net of near misses


@compiled
def tail_share(rate: float) -> float:
    """The share of scores that the fit uses: 2% at a rate of 0.001, and always well above the rate."""
    return greater(greater(0.63 * math.sqrt(rate), 2.0 * rate), 0.002)


@compiled
def observe(m: Model, score: float) -> None:
    tail, slot = m.young_tail, min(m.young_count, TAIL_ROOM - 1)
    if m.young_count < TAIL_ROOM or score > tail[slot]:
        while slot > 0 and tail[slot - 1] < score:
            tail[slot] = tail[slot - 1]
            slot -= 1
        tail[slot] = score
    m.young_count += 1
    m.typical_score += (lesser(score, m.tail_floor) - m.typical_score) / min(m.young_count + m.old_count, TYPICAL_OF)
    if m.young_count >= m.generation:
        for i in range(TAIL_ROOM):
            m.old_tail[i] = tail[i]
        m.old_count, m.young_count = m.young_count, 0


@compiled
def _merge_tails(m: Model, count: int) -> None:
    young = old = 0
    for rank in range(count):
        if old >= m.old_count or (young < m.young_count and m.young_tail[young] >= m.old_tail[old]):
            m.tail[rank] = m.young_tail[young]
            young += 1
        else:
            m.tail[rank] = m.old_tail[old]
            old += 1


@compiled
def _fit_pareto(m: Model, count: int) -> tuple[float, float]:
    """Return the shape and scale of the excesses over `tail_floor`."""
    mean = weighted = 0.0
    for rank in range(count):
        excess = (m.tail[rank] - m.tail_floor) / count
        mean += excess
        weighted += excess * (rank + 0.35) / count
    shape = 2.0 - mean / (mean - 2.0 * weighted) if mean > 2.0 * weighted else -1.0
    shape = (count * greater(shape, -1.0) + PRIOR_STRENGTH * PRIOR_SHAPE) / (count + PRIOR_STRENGTH)
    shape = lesser(shape, 0.7)
    return shape, mean * (1.0 - shape)


@compiled
def _pareto_excess(shape: float, scale: float, rarity: float) -> float:
    """The excess that one in `rarity` of the tail exceeds."""
    return scale * (math.expm1(shape * math.log(rarity)) / shape if shape != 0 else math.log(rarity))


@compiled
def _above_jitter(m: Model, score: float) -> float:
    """How high a score may go with no change in the stream, as the dual is solved and γ estimated again.

    On a bounded or few-valued stream that is more than the whole tail. Normal records would cross the
    threshold together and be held, and a model that learns nothing would never come back.
    """
    if m.kernel > RBF and not m.is_ball:
        return score  # a plane has no plateau
    varying = 0
    for feature in range(m.features):
        varying += m.deviation[feature] > 0
    solver_error, scale_error = SOLVER_JITTER * m.tol, SCALE_JITTER / math.sqrt(m.total_weight * max(varying, 1))
    if m.kernel > RBF:
        return score + (solver_error + scale_error) * (score + square_radius(m))
    return score + solver_error + scale_error * score


@compiled
def choose_threshold(m: Model) -> None:
    m.threshold = lesser(m.surge_score, m.usual_threshold) if m.surge >= SURGING else m.usual_threshold


@compiled
def place_threshold(m: Model) -> None:
    m.rate = m.placed_for = m.alert_rate
    if m.rate_timed:
        m.rate = lesser(m.alert_rate * m.elapsed / greater(m.intervals, 1.0), HIGHEST_TIMED_RATE)
    m.rate = greater(m.rate, LOWEST_RATE)
    share = tail_share(m.rate)
    m.generation = int(GENERATION_TAIL / share)
    scores = m.young_count + m.old_count
    if scores < FEWEST_SCORES:
        m.threshold = m.usual_threshold = m.surge_score = m.surge_floor = m.tail_floor = m.far_score = HUGE
        return
    count = min(max(int(share * scores), min(FEWEST_IN_TAIL, scores // 2)), min(TAIL_ROOM, scores) - 1)
    _merge_tails(m, count + 1)
    m.tail_floor = m.tail[count]
    shape, scale = _fit_pareto(m, count)
    # Aim lower while the scores in hand are too few to hold an alert.
    alerts = m.rate * scores
    rarity = count / alerts * (1.0 + 1.0 / greater(alerts, 0.1))
    threshold = m.tail_floor + _pareto_excess(shape, scale, rarity)
    # Scores that come in clumps fit no Pareto curve, so their own ranks bound it on both sides.
    if alerts >= 4:
        threshold = lesser(threshold, m.tail[min(int(0.5 * alerts), count)])
    threshold = greater(threshold, m.tail[min(int(1.5 * alerts), count)])
    threshold = greater(threshold, _above_jitter(m, m.tail[min(int(JITTER_ALERTS * alerts), count)]))
    noise = LOG_SCORE_NOISE if m.kernel <= RBF else 1e-9 * abs(m.level) / m.mass
    m.usual_threshold = threshold = threshold + noise
    # A short tail is so narrow that a slight drift would leap over it.
    clear_of_body = m.tail_floor + BODY_MARGIN * greater(m.tail_floor - m.typical_score, 0.0)
    far_in_tail = m.tail_floor + _pareto_excess(shape, scale, FAR_RARITY * rarity)
    m.far_score = greater(greater(far_in_tail, clear_of_body), 1.5 * threshold - 0.5 * m.tail_floor)
    if m.surge < 2:  # otherwise the tail may already hold the start of a surge
        m.surge_floor = m.tail_floor
        m.surge_score = (
            greater(_above_jitter(m, m.tail[count // 3]), clear_of_body) + noise
            if count >= 2 * FEWEST_IN_TAIL
            else HUGE
        )
    choose_threshold(m)
