"""Keeps count of the records that are held back, by pattern, so that none is held for ever.

A pattern is a direction from the centre: which features are off, and which way. Its count survives any
lull shorter than a half-life, and a drift keeps its direction, so whatever goes on is counted in one place.
"""

import math

from .runtime.compiler import compiled
from .runtime.structs import Array, Struct, array, integer, number
from .runtime.vectors import clamp, greater, lesser
from .scaling import REACH, Scales, draw, store

PATTERNS = 8
UNUSED = -1  # the pattern of an empty row of the held sample
ALIKE = 0.35  # the cosine at which a record belongs to a pattern; noise in every direction reaches 0.4
FEWEST_HELD = 8  # records before any new normal, however long the gaps between them
RECENCY = 4  # a pattern's usual gap is averaged over about the last quarter of its records
RECURRING = 16  # occasions from which a pattern's frequency can be told


class Holding(Struct):
    """Held records, grouped into patterns by the direction in which they lie from the centre."""

    features: int = integer()
    held_room: int = integer()
    adapt_after: float = number(saved=False)
    adapt_timed: int = integer(saved=False)

    latest: int = integer()  # the pattern of the latest held record
    in_a_row: int = integer()  # held records up to now
    span: Array = array("f8", PATTERNS)  # records or seconds held, to be compared with `adapt_after`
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
    step: Array = array("f8", "features")  # of the latest lasting shift, fading with the half-life
    is_trending: Array = array("i8", "features")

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
def hold(h: Holding, s: Scales, row: Array, record: int, interval: float) -> bool:
    """Count a recognised record, and say whether its pattern is now due to be reviewed as a new normal."""
    pattern = h.latest
    h.occasions[pattern] += h.in_a_row == 0
    if not h.count[pattern]:
        h.first_record[pattern], h.last_record[pattern] = record, record - 1
    h.in_a_row += 1
    h.count[pattern] += 1
    h.span[pattern] += lesser(interval, h.adapt_after / FEWEST_HELD) if h.adapt_timed else 1.0
    h.gap[pattern] += (record - h.last_record[pattern] - h.gap[pattern]) * RECENCY / max(h.count[pattern], RECENCY)
    h.last_record[pattern] = record
    for feature in range(h.features):
        h.above[pattern][feature] += greater(h.direction[feature], 0.0)
        h.below[pattern][feature] += greater(-h.direction[feature], 0.0)
    _sample(h, s, row)
    is_recurring = h.in_a_row == 1 and h.occasions[pattern] == RECURRING
    return h.span[pattern] >= h.adapt_after or h.in_a_row == FEWEST_HELD or is_recurring
