"""Places the threshold so that a share `rate` of normal records score above it.

A generalised Pareto distribution is fitted to the highest recent scores by probability-weighted
moments (Hosking and Wallis, 1987). Every score was taken before its record was learned. The fewer
independent scores there are, the higher the threshold is set above what the fit says.

Two CUSUM tests (Page, 1954) tell whether high scores come too often to be chance. While either says so,
every alert is held back and the calibration stands still.
"""

import math

from .runtime.compiler import compiled
from .runtime.structs import Array, Struct, array, integer, number
from .runtime.vectors import HUGE, clamp, greater, lesser

TAIL_ROOM = 320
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

RUNNING = 9.0  # the log of the odds that half the records alert, and not a share `rate`
SURGING = 14.0  # leaps into the top third of the tail, net of near misses
NEAR_MISS = 2.0  # a leap is half as common as one, so a surge needs four times its due


class Calibration(Struct):
    heaviest_shape: float = number(saved=False)  # of the Pareto distribution
    most_caution: float = number(saved=False)  # how much few scores may add to the threshold, as a share of it
    longest_correlation: float = number(saved=False)  # that is reckoned with, in records
    rate: float = number()  # the share of normal records that may score above the threshold
    threshold: float = number()  # the one in force: `usual_threshold`, or during a surge `surge_score`
    usual_threshold: float = number()
    far_score: float = number()
    tail_floor: float = number()

    # After a new normal, the threshold and the far score stay above these for `sheltered` more scores.
    least_threshold: float = number()
    least_far_score: float = number()
    sheltered: int = integer()

    # The body of the scores.
    seen: int = integer()
    typical_score: float = number()
    spread: float = number()  # the mean distance of a score from the typical one
    jump: float = number()  # and from the one before
    previous: float = number()
    recent: float = number()  # the mean of the last few, for a stream that wanders
    waiting: float = number()  # the latest score, which counts once the next record is not held; or NaN
    correlation_time: float = number()  # how many records make one independent score

    # The highest scores of two generations, in falling order. Only every `stride`-th score is offered.
    stride: int = integer()
    generation: int = integer()  # its length in offered scores
    young_count: int = integer()
    old_count: int = integer()
    young_tail: Array = array("f8", TAIL_ROOM)
    old_tail: Array = array("f8", TAIL_ROOM)
    tail: Array = array("f8", TAIL_ROOM, saved=False)  # both together

    # The evidence of two CUSUM tests that the stream is disturbed.
    run: float = number()
    surge: float = number()
    surge_score: float = number()
    surge_floor: float = number()
    was_high: int = integer()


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
