"""Each feature's scale and the kernel's bandwidth, from a sample of the records since the last refresh."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .state import LAPLACIAN, LINEAR, POLY, RBF, Model

CLIP = 5.0  # deviations count up to this many times the median one, so anomalies cannot widen a scale
FASTEST_WIDENING = 10.0
ENOUGH_EVIDENCE = 32.0
DRIFT_SHARE = 0.4  # how much a move of the median between samples adds to the deviation within them
LAPLACIAN_BANDWIDTH, RBF_BANDWIDTH = 1.5, 2.0  # γ times the mean distance between two records
RESOLUTION = 1e-12  # of a constant feature's value: any change above rounding noise is noticed
LEAST_SCALE = 1e-9
REACH = 1e12  # of a scaled value, so that no distance comes near `FAR`


@compiled
def _median(values: Array, count: int) -> float:
    """The lower median by quickselect, which reorders `values`. NumPy's takes seconds to compile."""
    middle, low, high = (count - 1) // 2, 0, count - 1
    while low < high:
        pivot, left, right = values[middle], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right
    return values[middle]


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
    cap = CLIP * _median(values, changes)
    total = 0.0
    for i in range(changes):
        total += lesser(values[i], cap)
    return total / changes


@compiled
def _update_feature(m: Model, feature: int) -> None:
    rows, count = min(m.sampled, m.sample_room), 0
    for i in range(rows):
        m.column[count] = m.sample[i][feature]
        count += math.isfinite(m.column[count])
    if count == 0:
        return
    known = m.deviation[feature]
    median = _median(m.column, count)
    # One glitch in a feature that is otherwise constant says nothing about its scale.
    deviation = _deviation(m.column, count, median, 2 if known == 0 and count > 2 else 1)
    if m.evidence[feature] > 0:
        deviation = math.hypot(deviation, DRIFT_SHARE * (median - m.centre[feature]))
    if known > 0:
        deviation = lesser(deviation, FASTEST_WIDENING * known)
        median = m.centre[feature] + math.copysign(
            lesser(abs(median - m.centre[feature]), FASTEST_WIDENING * known), median - m.centre[feature]
        )
    evidence = m.sampled * count / rows
    m.evidence[feature] += evidence
    share = evidence / m.evidence[feature]
    m.centre[feature] += share * (median - m.centre[feature])
    m.deviation[feature] += share * (deviation - known)


@compiled
def _update_scale(m: Model, feature: int) -> None:
    if m.scale[feature] == 0:
        if m.evidence[feature] < lesser(ENOUGH_EVIDENCE, 0.5 * greater(m.total_weight, 1.0 * m.sampled)):
            return
        for i in range(m.size):
            m.points[feature][i] = m.centre[feature]
    m.scale[feature] = 1.0
    if m.scales:
        least = RESOLUTION * abs(m.centre[feature])
        m.scale[feature] = greater(least, m.deviation[feature] if m.deviation[feature] > 1e-290 else LEAST_SCALE)


@compiled
def _automatic_gamma(m: Model) -> float:
    """γ from the mean distance between two records, which the deviations give without any pairs."""
    typical = 0.0
    for feature in range(m.features):
        if m.scale[feature] > 0:
            spread = m.deviation[feature] / m.scale[feature]
            if m.kernel == LAPLACIAN:
                typical += math.sqrt(2.0) * spread / LAPLACIAN_BANDWIDTH
            elif m.kernel == RBF:
                typical += math.pi * spread * spread / RBF_BANDWIDTH
            else:
                length = math.hypot(spread, m.centre[feature] / m.scale[feature])
                typical += length * length
    return 1.0 / lesser(typical, 1e200) if typical > 1e-200 else 1.0


@compiled
def rescale(m: Model) -> None:
    """Fold the sample into the running statistics and start a new one. The Gram matrix is then stale."""
    for feature in range(m.features):
        _update_feature(m, feature)
        _update_scale(m, feature)
    m.sampled = 0
    m.gamma = m.fixed_gamma if m.fixed_gamma > 0 else _automatic_gamma(m)
    factor = m.gamma if m.kernel == LAPLACIAN else 1.0 if m.kernel == LINEAR else math.sqrt(m.gamma)
    # Distances ignore the origin, so it can sit where float32 is precise. Dot products depend on it.
    is_centred = m.kernel <= RBF or (m.kernel == LINEAR and m.is_ball != 0)
    for feature in range(m.features):
        m.origin[feature] = m.centre[feature] if is_centred else 0.0
        m.stretch[feature] = factor / m.scale[feature] if m.scale[feature] > 0 else 0.0
    m.reach = lesser(REACH, math.pow(1e200, 0.5 / m.degree) * 1e-5) if m.kernel == POLY else REACH
