"""Places the threshold so that a share `rate` of normal records score above it.

A generalised Pareto distribution is fitted to the highest recent scores by probability-weighted
moments (Hosking and Wallis, 1987). Every score was taken before its record was learned. The fewer
independent scores there are, the higher the threshold is set above what the fit says.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import HUGE, clamp, greater, lesser

from .state import TAIL_ROOM, Calibration

FEWEST_SCORES, FEWEST_IN_TAIL = 8, 24
LEAST_TAIL_SHARE = 0.002
MOST_SCORES = int(TAIL_ROOM / LEAST_TAIL_SHARE)  # that a calibration stands on
FIRST_GENERATION, GENERATION_GROWTH = 1024, 4  # a young model's scores soon go out of date
BODY_MEMORY, BODY_CLIP = 2000, 3.0  # in scores, and in spreads above the typical one
LEAST_SPREAD = 1e-3
PRIOR_SHAPE, PRIOR_STRENGTH = 0.1, 20.0
FAR_RARITY = 20.0  # a far score is this many times rarer than an alert
BODY_MARGIN = 0.75  # and clear of the tail's floor by this much of the body's width
LONGEST_CORRELATION, FEWEST_INDEPENDENT = 200.0, 20.0  # in records; an older model may find a longer one
CLUSTER_SHARE = 0.05  # of the correlation time: the length of a run of alerts that comes by chance
CAUTION = 10.0  # with this many independent scores the threshold is doubled, and with more by the square less


@compiled
def tail_share(rate: float) -> float:
    """The share of scores that the fit uses: 2% at a rate of 0.001, and always well above the rate."""
    return greater(greater(0.63 * math.sqrt(rate), 2.0 * rate), LEAST_TAIL_SHARE)


@compiled
def full_generation(rate: float) -> int:
    """Two generations fill the tail's room."""
    return int(TAIL_ROOM / 2 / tail_share(rate))


@compiled
def _chance_run(c: Calibration) -> float:
    """The length of a run of alerts that comes by chance."""
    return greater(CLUSTER_SHARE * lesser(c.correlation_time, LONGEST_CORRELATION), 1.0)


@compiled
def observe(c: Calibration, score: float) -> None:
    c.seen += 1
    c.sheltered = max(c.sheltered - 1, 0)
    clipped, share = lesser(score, c.tail_floor), 1.0 / min(c.seen, BODY_MEMORY)
    clipped = lesser(clipped, c.typical_score + BODY_CLIP * c.spread + LEAST_SPREAD)
    c.typical_score += share * (clipped - c.typical_score)
    c.spread += share * (abs(clipped - c.typical_score) - c.spread)
    c.jump += share * ((abs(clipped - c.previous) if c.seen > 1 else 0.0) - c.jump)
    c.previous = clipped
    c.recent += (score - c.recent) / _chance_run(c)
    if c.stride > 1 and c.seen % c.stride:
        return
    tail, slot = c.young_tail, min(c.young_count, TAIL_ROOM - 1)
    if c.young_count < TAIL_ROOM or score > tail[slot]:
        while slot > 0 and tail[slot - 1] < score:
            tail[slot] = tail[slot - 1]
            slot -= 1
        tail[slot] = score
    c.young_count += 1
    if c.young_count >= c.generation:
        for i in range(TAIL_ROOM):
            c.old_tail[i] = tail[i]
        c.old_count, c.young_count = c.young_count, 0
        c.generation = min(GENERATION_GROWTH * c.old_count, full_generation(c.rate))
        # A wandering stream needs a longer memory, not more scores.
        c.stride = min(int(_chance_run(c)), c.seen // c.generation)


@compiled
def is_far(c: Calibration, score: float) -> bool:
    """A score must leap to be far. A stream that wanders there by small steps is followed."""
    return score > c.far_score + greater(c.recent - c.tail_floor, 0.0)


@compiled
def _merge_tails(c: Calibration, count: int) -> None:
    young = old = 0
    for rank in range(count):
        if old >= c.old_count or (young < c.young_count and c.young_tail[young] >= c.old_tail[old]):
            c.tail[rank] = c.young_tail[young]
            young += 1
        else:
            c.tail[rank] = c.old_tail[old]
            old += 1


@compiled
def _fit_pareto(c: Calibration, count: int) -> tuple[float, float]:
    """Return the shape and scale of the excesses over `tail_floor`."""
    mean = weighted = 0.0
    for rank in range(count):
        excess = (c.tail[rank] - c.tail_floor) / count
        mean += excess
        weighted += excess * (rank + 0.35) / count
    shape = 2.0 - mean / (mean - 2.0 * weighted) if mean > 2.0 * weighted else -1.0
    shape = (count * greater(shape, -1.0) + PRIOR_STRENGTH * PRIOR_SHAPE) / (count + PRIOR_STRENGTH)
    shape = lesser(shape, c.heaviest_shape)
    return shape, mean * (1.0 - shape)


@compiled
def _pareto_excess(shape: float, scale: float, rarity: float) -> float:
    """The excess that one in `rarity` of the tail exceeds."""
    return scale * (math.expm1(shape * math.log(rarity)) / shape if shape != 0 else math.log(rarity))


@compiled
def place_threshold(c: Calibration, rate: float, jitter: float, relative_jitter: float, wandering: float) -> None:
    """`jitter`, and `relative_jitter` of itself, is how far a score may move with no change in the stream.

    On a bounded or few-valued stream that is more than the whole tail, and normal records would cross
    a threshold inside it all together. `wandering` is the least correlation time to reckon with.
    """
    c.rate = rate
    # For an autoregressive series this is (1 + ρ) / (1 - ρ).
    longest = greater(LONGEST_CORRELATION, c.seen / FEWEST_INDEPENDENT)
    c.correlation_time = clamp(4 * (c.spread / c.jump) ** 2 - 1, 1.0, longest) if c.jump > 0 else 1.0
    c.correlation_time = lesser(c.correlation_time, c.longest_correlation)
    c.correlation_time = greater(c.correlation_time, wandering)
    c.generation = min(max(GENERATION_GROWTH * c.old_count, FIRST_GENERATION), full_generation(rate))
    scores = c.young_count + c.old_count
    if scores < FEWEST_SCORES:
        c.threshold = c.usual_threshold = c.surge_score = c.surge_floor = c.tail_floor = c.far_score = HUGE
        return
    count = min(max(int(tail_share(rate) * scores), min(FEWEST_IN_TAIL, scores // 2)), min(TAIL_ROOM, scores) - 1)
    _merge_tails(c, count + 1)
    c.tail_floor = c.tail[count]
    shape, scale = _fit_pareto(c, count)
    alerts = rate * scores
    runs = lesser(alerts, rate * c.seen / _chance_run(c))
    rarity = count / alerts * (1.0 + 1.0 / greater(runs, 0.1))
    threshold = c.tail_floor + _pareto_excess(shape, scale, rarity)
    # Scores that come in clumps fit no Pareto curve, so their own ranks bound it on both sides.
    if runs >= 4:
        threshold = lesser(threshold, c.tail[min(int(0.5 * alerts), count)])
    threshold = greater(threshold, c.tail[min(int(1.5 * alerts), count)])
    plateau = c.tail[min(int(4 * alerts), count)]
    threshold = greater(threshold, plateau + jitter + relative_jitter * abs(plateau))
    body = greater(c.tail_floor - c.typical_score, 0.0)
    doubt = CAUTION * (c.correlation_time - 1) / c.seen
    caution = (body + greater(c.typical_score, 0.0)) * lesser(doubt * doubt, c.most_caution)
    # A short tail is so narrow that a slight drift would leap over it.
    clear_of_body = c.tail_floor + BODY_MARGIN * body
    far_in_tail = c.tail_floor + _pareto_excess(shape, scale, FAR_RARITY * rarity)
    c.far_score = greater(greater(far_in_tail, clear_of_body), 1.5 * threshold - 0.5 * c.tail_floor) + caution
    c.usual_threshold = threshold + caution
    if c.sheltered:
        c.usual_threshold = greater(c.usual_threshold, c.least_threshold)
        c.far_score = greater(c.far_score, c.least_far_score)
    c.threshold = c.usual_threshold
    if c.surge < 2:  # otherwise the tail may already hold the start of a surge
        top_third = c.tail[count // 3] + jitter + relative_jitter * abs(c.tail[count // 3])
        c.surge_floor = c.tail_floor
        c.surge_score = greater(top_third, clear_of_body) if count >= 2 * FEWEST_IN_TAIL else HUGE
