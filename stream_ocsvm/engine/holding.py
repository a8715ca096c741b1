"""Keeps count of the records that are held back, by pattern, so that none is held for ever.

A pattern is a direction from the centre: which features are off, and which way. Its count survives any
lull shorter than a half-life, and a drift keeps its direction, so whatever goes on is counted in one place.
"""

import math

from .runtime.compiler import compiled
from .runtime.structs import Array, Struct, array, integer, number
from .runtime.vectors import HUGE, clamp, greater, lesser
from .scaling import REACH, Scales, draw, store

PATTERNS = 8
UNUSED = -1  # the pattern of an empty row of the held sample
ALIKE = 0.35  # the cosine at which a record belongs to a pattern; noise in every direction reaches 0.4
FEWEST_HELD = 8  # records before any new normal, however long the gaps between them
RECENCY = 4  # a pattern's usual gap is averaged over about the last quarter of its records
RECURRING = 16  # occasions from which a pattern's frequency can be told
NOTHING = 0.02  # of a feature's usual value
LEAST_OUTAGE = 86_400.0  # seconds for which a fall to nothing is held, whatever `adapt_after` says


class Holding(Struct):
    """Held records, grouped into patterns by the direction in which they lie from the centre."""

    features: int = integer()
    held_room: int = integer()
    adapt_records: float = number(saved=False)  # a pattern is a new normal once it has been held for either
    adapt_seconds: float = number(saved=False)

    latest: int = integer()  # the pattern of the latest held record
    in_a_row: int = integer()  # held records up to now
    span: Array = array("f8", PATTERNS)  # seconds held
    dead_share: Array = array("f8", PATTERNS)  # of its latest records, in which a feature had fallen to nothing
    dead_span: Array = array("f8", PATTERNS)  # seconds
    count: Array = array("i8", PATTERNS)
    occasions: Array = array("i8", PATTERNS)  # runs of held records
    is_background: Array = array("i8", PATTERNS)  # accepted, so its lone records are no longer held
    first_record: Array = array("i8", PATTERNS)
    last_record: Array = array("i8", PATTERNS)
    gap: Array = array("f8", PATTERNS)  # the stream's records for each of the pattern's, of late
    last_age: Array = array("f8", PATTERNS)  # the model's, when the pattern was last seen
    below: Array = array("f8", PATTERNS, "features")  # the sum of its records' directions, by side
    above: Array = array("f8", PATTERNS, "features")
    pattern_of: Array = array("i8", "held_room")
    rows: Array = array("f8", "held_room", "features")

    regime_start: int = integer()  # the record at which the stream began, or last shifted for good
    least_gap: float = number()  # the warm-up or the fit would have shown a pattern that came more often
    step: Array = array("f8", "features")  # of the latest lasting shift, fading with the half-life
    is_trending: Array = array("i8", "features")

    # What an operator has accepted.
    has_accepted: int = integer()
    accepted: Array = array("f8", 2, "features")  # how far below and above its expected value a feature may be
    accepted_run: int = integer()  # the run that was going on then is a new normal at this length; or 0

    direction: Array = array("f8", "features", saved=False)


@compiled
def _square_length(vector: Array, size: int) -> float:
    """Summed in order, so that a column which is not yet in use cannot change the rounding."""
    total = 0.0
    for i in range(size):
        total += vector[i] * vector[i]
    return total


@compiled
def _find_direction(h: Holding, s: Scales, row: Array) -> None:
    for feature in range(h.features):
        is_known = s.scale[feature] > 0 and math.isfinite(row[feature])
        z = (row[feature] - s.centre[feature]) / s.scale[feature] if is_known else 0.0
        h.direction[feature] = clamp(z, -REACH, REACH)
    length = greater(math.sqrt(_square_length(h.direction, h.features)), 1e-100)
    for feature in range(h.features):
        h.direction[feature] /= length


@compiled
def _is_alike(h: Holding, pattern: int) -> bool:
    below, above, along = h.below[pattern], h.above[pattern], 0.0
    for feature in range(h.features):
        along += abs(h.direction[feature]) * (above[feature] if h.direction[feature] > 0 else below[feature])
    return along > ALIKE * math.sqrt(_square_length(below, h.features) + _square_length(above, h.features))


@compiled
def _clear(h: Holding, pattern: int) -> None:
    h.span[pattern] = h.count[pattern] = h.occasions[pattern] = h.is_background[pattern] = 0
    h.dead_share[pattern] = h.dead_span[pattern] = 0.0
    for feature in range(h.features):
        h.below[pattern][feature] = h.above[pattern][feature] = 0.0
    for i in range(h.held_room):
        if h.pattern_of[i] == pattern:
            h.pattern_of[i] = UNUSED


@compiled
def _choose_pattern(h: Holding, age: float) -> int:
    """The largest pattern that the record is like, or else a new one in place of the smallest."""
    chosen, smallest = UNUSED, 0
    for pattern in range(PATTERNS):
        if h.count[pattern] and age - h.last_age[pattern] > 1:
            _clear(h, pattern)
        if h.count[pattern] > (0 if chosen == UNUSED else h.count[chosen]) and _is_alike(h, pattern):
            chosen = pattern
        if h.count[pattern] < h.count[smallest]:
            smallest = pattern
    if chosen == UNUSED:
        _clear(h, smallest)
    return smallest if chosen == UNUSED else chosen


@compiled
def _sample(h: Holding, s: Scales, row: Array) -> None:
    held = 0
    for pattern in range(PATTERNS):
        held += h.count[pattern]
    # A pattern's first records are always kept, however many the others have.
    slot = draw(s, max(held, h.held_room) if h.count[h.latest] > RECURRING else h.held_room)
    for i in range(h.held_room):
        if h.pattern_of[i] == UNUSED:
            slot = i
    if slot < h.held_room:
        h.pattern_of[slot] = h.latest
        store(row, h.rows[slot], h.features)


@compiled
def recognise(h: Holding, s: Scales, row: Array, age: float) -> bool:
    """Make a record's pattern the latest, and say whether that is background. `age` is the model's, in half-lives."""
    _find_direction(h, s, row)
    if not h.in_a_row:
        h.latest = _choose_pattern(h, age)
    h.last_age[h.latest] = age
    return h.is_background[h.latest] != 0


@compiled
def _is_outage(h: Holding, s: Scales, row: Array, interval: float) -> bool:
    """Whether the latest pattern is a fall to nothing that comes in long runs, and has not yet lasted a day."""
    pattern, is_dead = h.latest, False
    for feature in range(h.features):
        usual = abs(s.centre[feature])
        is_dead |= usual > 2 * s.deviation[feature] and abs(row[feature]) <= NOTHING * usual
    h.dead_share[pattern] += (is_dead - h.dead_share[pattern]) / FEWEST_HELD
    h.dead_span[pattern] += is_dead * lesser(interval, LEAST_OUTAGE / FEWEST_HELD)
    is_lasting = h.count[pattern] >= FEWEST_HELD * h.occasions[pattern]
    return is_lasting and h.dead_share[pattern] > 0.5 and 0 < h.dead_span[pattern] < LEAST_OUTAGE


@compiled
def hold(h: Holding, s: Scales, row: Array, record: int, interval: float) -> bool:
    """Count a recognised record, and say whether its pattern is now due to be reviewed as a new normal."""
    pattern = h.latest
    h.occasions[pattern] += h.in_a_row == 0
    if not h.count[pattern]:
        h.first_record[pattern], h.last_record[pattern] = record, record - 1
    h.in_a_row += 1
    h.count[pattern] += 1
    # Where records are counted too, lone ones take no time, or a few spikes in a slow stream would be a new normal.
    if h.in_a_row > 1 or h.adapt_records >= HUGE:
        h.span[pattern] += lesser(interval, h.adapt_seconds / FEWEST_HELD)
    h.gap[pattern] += (record - h.last_record[pattern] - h.gap[pattern]) * RECENCY / max(h.count[pattern], RECENCY)
    h.last_record[pattern] = record
    for feature in range(h.features):
        h.above[pattern][feature] += greater(h.direction[feature], 0.0)
        h.below[pattern][feature] += greater(-h.direction[feature], 0.0)
    _sample(h, s, row)
    is_recurring = h.in_a_row == 1 and h.occasions[pattern] == RECURRING
    has_lasted = h.count[pattern] >= h.adapt_records or h.span[pattern] >= h.adapt_seconds
    may_be_normal = not _is_outage(h, s, row, interval) and (has_lasted or h.in_a_row == FEWEST_HELD)
    adapts = lesser(h.adapt_records, h.adapt_seconds) < HUGE
    return h.in_a_row == h.accepted_run or (adapts and (may_be_normal or is_recurring))
