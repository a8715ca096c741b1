"""From a row of values to its score and its decision value."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import FAR, HUGE, decay, dot, greater, lesser, nearest

from .kernels import kernel_row, measure_distances, scaled_value
from .state import RBF, Model

UNDERFLOW = 1e-25


@compiled
def keep_normal_distances(m: Model) -> None:
    """Copy the query's distances to `spare`, with the points outside the boundary out of reach."""
    for i in range(m.size):
        is_normal = (m.alpha[i] < m.weight[i] * m.bound_per_weight) | (m.gradient[i] >= m.level)
        m.spare[i] = m.distance[i] if is_normal else FAR


@compiled
def _fill_missing(m: Model) -> None:
    """Take missing values from the normal point that is nearest in the other features."""
    measure_distances(m, m.query, m.distance)
    keep_normal_distances(m)
    donor = nearest(m.spare, m.size)
    for feature in range(m.features):
        if math.isnan(m.query[feature]):
            m.values[feature] = m.points[feature][donor]
            m.query[feature] = m.scaled[feature][donor]


@compiled
def locate(m: Model, row: Array) -> bool:
    """Make a row the query, with its distances and kernel row. False if it has no feature in use."""
    known = missing = 0
    for feature in range(m.features):
        value = row[feature]
        if m.scale[feature] == 0:
            m.values[feature] = m.query[feature] = 0
        elif math.isfinite(value):
            m.values[feature] = value = greater(-HUGE, lesser(value, HUGE))
            m.query[feature] = scaled_value(m, feature, value)
            known += 1
        else:
            m.values[feature] = m.centre[feature]
            m.query[feature] = math.nan if m.size else scaled_value(m, feature, m.centre[feature])
            missing += 1
    if missing and m.size:
        _fill_missing(m)
    measure_distances(m, m.query, m.distance)
    kernel_row(m, m.query, m.distance, m.kernel_row)
    return known > 0


@compiled
def _far_score(m: Model) -> float:
    """The score by log-sum-exp, for a query whose kernel values all underflow."""
    least = m.distance[0] + FAR
    for i in range(m.size):
        least = lesser(least, m.distance[i] if m.alpha[i] > 0 else FAR)
    decay(m.distance, least, m.spare, m.size)
    return math.log(m.mass / dot(m.alpha, m.spare, m.size)) + least


@compiled
def query_score(m: Model) -> float:
    """How unusual the query is: -log Σαk, or for dot products ρ - Σαk.

    The logarithm leaves ρ out, since it jumps from one support vector to the next and would blur the ranking.
    """
    support = dot(m.alpha, m.kernel_row, m.size)
    if m.kernel > RBF:
        return (1 + m.is_ball) * (m.level - support) / m.mass
    if support < UNDERFLOW * m.mass:
        return _far_score(m)
    return math.log(m.mass / support)


@compiled
def boundary_score(m: Model) -> float:
    """The score at which the decision value is zero."""
    if m.is_calibrated:
        return m.threshold
    return 0.0 if m.kernel > RBF else math.log(m.mass / m.level)


@compiled
def decision_value(m: Model, score: float) -> float:
    margin = boundary_score(m) - score
    if m.is_calibrated or m.kernel > RBF:
        return margin if margin < HUGE else 0.0
    return (1 + m.is_ball) * m.level / m.mass * math.expm1(margin)
