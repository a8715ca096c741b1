"""Places the threshold so that a share `rate` of normal records score above it.

The threshold is the score of the right rank among recent ones, each taken before its record was learned. That
assumes nothing of their distribution, and a few wild scores cannot move it. While there are too few scores to have
that rank, the tail is extended as a power law (Hill, 1975; Weissman, 1978), but only so far.

Lone spikes that come more often than `rate` lift that threshold to their own height. So a score that lasts for three
records is judged against the highest that has lasted so long, which no spike can lift.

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
FIRST_RANK = 5  # the highest that is trusted
ORIGIN = 6.0  # of the power law, in spreads below the typical score
PLATEAU = 4.0  # times the alerts that are due: so many scores must not pass the threshold by jitter alone
FAR_RARITY = 20.0  # a far score is this many times rarer than an alert
BODY_MARGIN = 0.75  # and clear of the tail's floor by this much of the body's width
LONGEST_CORRELATION, FEWEST_INDEPENDENT = 200.0, 20.0  # in records; an older model may find a longer one
CLUSTER_SHARE = 0.05  # of the correlation time: the length of a run of alerts that comes by chance
CAUTION = 10.0  # with this many independent scores the threshold is doubled, and with more by the square less

RUNNING = 9.0  # the log of the odds that half the records alert, and not a share `rate`
SURGING = 14.0  # leaps into the top third of the tail, net of near misses
NEAR_MISS = 2.0  # a leap is half as common as one, so a surge needs four times its due


class Calibration(Struct):
    most_caution: float = number(saved=False)  # how much few scores may add to the threshold, as a share of it
    longest_correlation: float = number(saved=False)  # that is reckoned with, in records
    gross: float = number(saved=False)  # a score this many times as high as those seen is a fault, however few they are
    rate: float = number()  # the share of normal records that may score above the threshold
    threshold: float = number()  # the one in force: `usual_threshold`, `lasting_score` or `surge_score`
    usual_threshold: float = number()
    far_score: float = number()
    tail_floor: float = number()

    # After a new normal, the threshold and the far score stay above these for `sheltered` more scores.
    # In an anchored model, the threshold stays between them.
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

    # The highest score that lasted for three records, in each generation.
    young_peak: float = number()
    old_peak: float = number()
    latest: float = number()
    latest_two: float = number()  # the lower of them
    lasting_score: float = number()  # the threshold, once two scores in a row have passed it
    streak: int = integer()  # of such scores

    # The evidence of two CUSUM tests that the stream is disturbed.
    run: float = number()
    surge: float = number()
    surge_score: float = number()
    surge_floor: float = number()
    was_high: int = integer()


@compiled
def tail_share(rate: float) -> float:
    """The share of scores that make the tail: 2% at a rate of 0.001, and always well above the rate."""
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
    c.young_peak = greater(c.young_peak, lesser(score, c.latest_two))
    c.latest_two, c.latest = lesser(score, c.latest), score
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
        if not c.sheltered:
            c.old_peak, c.young_peak = c.young_peak, c.typical_score
        c.generation = min(GENERATION_GROWTH * c.old_count, full_generation(c.rate))
        # A wandering stream needs a longer memory, not more scores.
        c.stride = min(int(_chance_run(c)), c.seen // c.generation)


@compiled
def discount_gross(c: Calibration) -> None:
    """The records that gave gross scores would now give lower ones."""
    for rank in range(TAIL_ROOM):
        c.young_tail[rank] = lesser(c.young_tail[rank], c.lasting_score)
        c.old_tail[rank] = lesser(c.old_tail[rank], c.lasting_score)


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
def _correlation_time(c: Calibration) -> float:
    """For an autoregressive series this is (1 + ρ) / (1 - ρ)."""
    longest = lesser(greater(LONGEST_CORRELATION, c.seen / FEWEST_INDEPENDENT), c.longest_correlation)
    return clamp(4 * (c.spread / c.jump) ** 2 - 1, 1.0, longest) if c.jump > 0 else 1.0


@compiled
def _rarer(c: Calibration, count: int, score: float, rarity: float) -> float:
    """The score that is `rarity` times rarer than this one, by Hill's estimate of the power law in the tail."""
    origin = c.typical_score - ORIGIN * c.spread
    floor, power = greater(c.tail_floor - origin, LEAST_SPREAD), 0.0
    for rank in range(count):
        power += math.log1p((c.tail[rank] - c.tail_floor) / floor) / count
    return score + greater(score - origin, 0.0) * (lesser(math.pow(rarity, power), c.gross) - 1)


@compiled
def _shaken(score: float, jitter: float, relative_jitter: float) -> float:
    return score + jitter + relative_jitter * abs(score)


@compiled
def place_threshold(c: Calibration, rate: float, jitter: float, relative_jitter: float, wandering: float) -> None:
    """The threshold is the quantile, kept clear of what a score can move by with no change in the stream.

    The solver and the scales move it by `jitter`, and by `relative_jitter` of itself. On a bounded or few-valued
    stream that is more than the whole tail. A stream that wanders moves it further, until it has shown its range.
    `wandering` is the least correlation time to reckon with.
    """
    c.rate, c.correlation_time = rate, greater(_correlation_time(c), wandering)
    c.generation = min(max(GENERATION_GROWTH * c.old_count, FIRST_GENERATION), full_generation(rate))
    scores = c.young_count + c.old_count
    if scores < FEWEST_SCORES:
        c.usual_threshold = c.lasting_score = c.surge_score = c.surge_floor = c.tail_floor = c.far_score = HUGE
        return
    count = min(max(int(tail_share(rate) * scores), min(FEWEST_IN_TAIL, scores // 2)), min(TAIL_ROOM, scores) - 1)
    _merge_tails(c, count + 1)
    c.tail_floor = c.tail[count]
    alerts = rate * scores  # on average a share k / n of new scores pass the k-th highest of n
    rank = min(max(int(alerts), min(FIRST_RANK, count // 4), 1), count)
    quantile = _rarer(c, count, c.tail[rank - 1], greater(rank / alerts, 1.0))

    body = greater(c.tail_floor - c.typical_score, 0.0)
    doubt = CAUTION * (c.correlation_time - 1) / c.seen
    caution = (body + greater(c.typical_score, 0.0)) * lesser(doubt * doubt, c.most_caution)
    plateau = c.tail[min(int(PLATEAU * alerts), count)]
    c.usual_threshold = greater(quantile, _shaken(plateau, jitter, relative_jitter)) + caution
    lasting = c.typical_score + c.gross * greater(greater(c.young_peak, c.old_peak) - c.typical_score, 2 * c.spread)
    c.lasting_score = _shaken(lasting, jitter, relative_jitter) + caution
    # A short tail is so narrow that a slight drift would leap over it.
    clear_of_body = c.tail_floor + BODY_MARGIN * body
    far = greater(_rarer(c, count, quantile, FAR_RARITY), clear_of_body)
    c.far_score = _shaken(far, jitter, relative_jitter) + caution
    if c.surge < 2:  # otherwise the tail may already hold the start of a surge
        top_third = _shaken(c.tail[count // 3], jitter, relative_jitter)
        c.surge_floor = c.tail_floor
        c.surge_score = greater(top_third, clear_of_body) if count >= 2 * FEWEST_IN_TAIL else HUGE


@compiled
def bound_threshold(c: Calibration, is_anchored: bool) -> None:
    if is_anchored:
        c.usual_threshold = clamp(c.usual_threshold, c.least_threshold, c.least_far_score)
        c.far_score = c.least_far_score
    elif c.sheltered:
        c.usual_threshold = greater(c.usual_threshold, c.least_threshold)
        c.far_score = greater(c.far_score, c.least_far_score)
    _choose_threshold(c)


@compiled
def watch_for_run(c: Calibration, score: float) -> None:
    """At the default rate two alerts close together make a run. A stream that wanders needs more, unless gross."""
    if score > c.threshold:
        evidence = lesser(-math.log(2 * c.rate), 0.75 * RUNNING) / (1.0 if c.streak == 2 else c.correlation_time)
        c.run = lesser(c.run + evidence, 2 * RUNNING)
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


@compiled
def watch_for_streak(c: Calibration, score: float) -> None:
    """This sets the threshold for the next record, so it comes last."""
    c.streak = min(c.streak + 1, 2) if score > c.lasting_score else 0
    _choose_threshold(c)


@compiled
def _choose_threshold(c: Calibration) -> None:
    threshold = lesser(c.usual_threshold, c.lasting_score if c.streak == 2 else HUGE)
    c.threshold = lesser(threshold, c.surge_score if c.surge >= SURGING else HUGE)


@compiled
def is_disturbed(c: Calibration) -> bool:
    return c.run >= RUNNING or c.surge >= SURGING
