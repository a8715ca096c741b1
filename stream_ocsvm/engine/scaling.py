"""Each feature's scale and the first machine's bandwidth, from a sample of the records since the last refresh.

The sample is a reservoir, drawn by the model's own generator so that a replay draws the same.
"""

import math

from .runtime.compiler import compiled
from .runtime.structs import Array, Struct, array, integer, number
from .runtime.vectors import HUGE, clamp, greater, lesser
from .svm.state import LAPLACIAN, LINEAR, POLY, RBF, Machine

CLIP = 5.0  # deviations count up to this many times the median one, so anomalies cannot widen a scale
FASTEST_WIDENING = 10.0
ENOUGH_EVIDENCE = 32.0
DRIFT_SHARE = 0.4  # how much a move of the median between samples adds to the deviation within them
LAPLACIAN_BANDWIDTH, RBF_BANDWIDTH = 1.5, 2.0  # γ times the mean distance between two records
RESOLUTION = 1e-12  # of a constant feature's value: any change above rounding noise is noticed
LEAST_SCALE = 1e-9
REACH = 1e12  # of a scaled value, so that no distance comes near `FAR`

_MULTIPLIER, _INCREMENT, _BITS = 0x5DEECE66D, 11, 48  # the linear congruential generator of drand48
_STATES = 1 << _BITS


class Scales(Struct):
    features: int = integer()
    sample_room: int = integer()
    divides: int = integer(saved=False)  # by the deviation; otherwise every scale is 1
    fixed_gamma: float = number(saved=False)  # 0 takes it from the data

    centre: Array = array("f8", "features")
    deviation: Array = array("f8", "features")
    evidence: Array = array("f8", "features")
    scale: Array = array("f8", "features")  # 0 until a feature has been seen often enough
    varying: int = integer()  # features in use that have a deviation

    # A point enters the first machine's kernel as (x - origin) × stretch.
    origin: Array = array("f8", "features")
    stretch: Array = array("f8", "features")
    reach: float = number()

    random_state: int = integer()
    sampled: int = integer()  # records offered to `sample` since the last refresh
    sample: Array = array("f8", "sample_room", "features")
    column: Array = array("f8", "sample_room", saved=False)


@compiled
def draw(s: Scales, count: int) -> int:
    """A whole number from 0 to `count` - 1."""
    s.random_state = (s.random_state * _MULTIPLIER + _INCREMENT) & (_STATES - 1)
    return int(s.random_state / _STATES * count)


@compiled
def store(row: Array, slot: Array, features: int) -> None:
    for feature in range(features):
        slot[feature] = clamp(row[feature], -HUGE, HUGE) if math.isfinite(row[feature]) else math.nan


@compiled
def offer(s: Scales, row: Array) -> None:
    """Offer a row to the sample from which the next scales come."""
    slot = s.sampled if s.sampled < s.sample_room else draw(s, s.sampled + 1)
    if slot < s.sample_room:
        store(row, s.sample[slot], s.features)
    s.sampled += 1


@compiled
def scaled_value(s: Scales, feature: int, value: float) -> float:
    """Place a value in the first machine's space. Past `reach` it grows by its logarithm, so never overflows."""
    z = (value - s.origin[feature]) * s.stretch[feature]
    if abs(z) > s.reach:
        excess = math.log(abs(value - s.origin[feature])) + math.log(s.stretch[feature] / s.reach)
        z = math.copysign(s.reach * (1.0 + excess), z)
    return z


@compiled
def select(values: Array, count: int, rank: int) -> float:
    """The value of that rank by quickselect, which reorders `values`. NumPy's takes seconds to compile."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return values[rank]


@compiled
def _deviation(values: Array, count: int, median: float, least_changes: int) -> float:
    """The clipped mean distance from the median of the values that differ from it. Overwrites `values`."""
    changes = 0
    for i in range(count):
        values[changes] = abs(values[i] - median)
        changes += values[changes] > 0
    if changes < least_changes:
        return 0.0
    # With the ties, a feature that is mostly zero would get a tiny scale and drown out all others.
    cap = CLIP * select(values, changes, (changes - 1) // 2)
    total = 0.0
    for i in range(changes):
        total += lesser(values[i], cap)
    return total / changes


@compiled
def gather(s: Scales, feature: int) -> int:
    """Copy a feature's sampled values to `column`, and return their number."""
    count = 0
    for i in range(min(s.sampled, s.sample_room)):
        s.column[count] = s.sample[i][feature]
        count += math.isfinite(s.column[count])
    return count


@compiled
def fold_in(s: Scales, feature: int, count: int) -> float:
    """Fold the gathered values into the feature's running statistics. Return the share that they got."""
    known = s.deviation[feature]
    median = select(s.column, count, (count - 1) // 2)
    move = median - s.centre[feature]
    # One glitch in a feature that is otherwise constant says nothing about its scale.
    deviation = _deviation(s.column, count, median, 2 if known == 0 and count > 2 else 1)
    if s.evidence[feature] > 0:
        deviation = math.hypot(deviation, DRIFT_SHARE * move)
    if known > 0:
        deviation = lesser(deviation, FASTEST_WIDENING * known)
        move = clamp(move, -FASTEST_WIDENING * known, FASTEST_WIDENING * known)
    evidence = s.sampled * count / min(s.sampled, s.sample_room)
    s.evidence[feature] += evidence
    share = evidence / s.evidence[feature]
    s.centre[feature] = median if share == 1 else s.centre[feature] + share * move
    s.deviation[feature] += share * (deviation - known)
    return share


@compiled
def update_scale(s: Scales, feature: int, learned: float) -> None:
    """A feature comes into use once it has been seen in enough records, or in half of those `learned`."""
    if s.scale[feature] > 0 or s.evidence[feature] >= lesser(ENOUGH_EVIDENCE, 0.5 * max(learned, s.sampled, 1.0)):
        deviation = s.deviation[feature] if s.deviation[feature] > 1e-290 else LEAST_SCALE
        s.scale[feature] = greater(RESOLUTION * abs(s.centre[feature]), deviation) if s.divides else 1.0


@compiled
def _automatic_gamma(s: Scales, kernel: int) -> float:
    """γ from the mean distance between two records, which the deviations give without any pairs."""
    typical = 0.0
    for feature in range(s.features):
        if s.scale[feature] > 0:
            spread = s.deviation[feature] / s.scale[feature]
            if kernel == LAPLACIAN:
                typical += math.sqrt(2.0) * spread / LAPLACIAN_BANDWIDTH
            elif kernel == RBF:
                typical += math.pi * spread * spread / RBF_BANDWIDTH
            else:
                length = math.hypot(spread, s.centre[feature] / s.scale[feature])
                typical += length * length
    return 1.0 / lesser(typical, 1e200) if typical > 1e-200 else 1.0


@compiled
def fix_space(s: Scales, m: Machine) -> None:
    """Set the first machine's γ, origin and stretch from the scales. Its points must then be placed afresh."""
    m.gamma = s.fixed_gamma if s.fixed_gamma > 0 else _automatic_gamma(s, m.kernel)
    factor = m.gamma if m.kernel == LAPLACIAN else 1.0 if m.kernel == LINEAR else math.sqrt(m.gamma)
    # Distances ignore the origin, so it can sit where float32 is precise. Dot products depend on it.
    is_centred = m.is_radial != 0 or (m.kernel == LINEAR and m.is_ball != 0)
    s.varying = 0
    for feature in range(s.features):
        s.origin[feature] = s.centre[feature] if is_centred else 0.0
        s.stretch[feature] = factor / s.scale[feature] if s.scale[feature] > 0 else 0.0
        s.varying += s.deviation[feature] > 0 and s.scale[feature] > 0
    s.reach = lesser(REACH, math.pow(1e200, 0.5 / m.degree) * 1e-5) if m.kernel == POLY else REACH
