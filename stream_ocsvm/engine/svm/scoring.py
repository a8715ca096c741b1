"""From a query in the kernel's space to its score."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import FAR, decay, dot, lesser, nearest

from .kernels import kernel_row, measure_distances
from .state import Machine

UNDERFLOW = 1e-25


@compiled
def nearest_normal_point(m: Machine) -> int:
    """Leaves the query's distances in `spare`, with the points outside the boundary out of reach."""
    for i in range(m.size):
        m.spare[i] = m.distance[i]
    for i in range(min(m.size, m.gram_room)):
        is_normal = (m.alpha[i] < m.weight[i] * m.bound_per_weight) | (m.gradient[i] >= m.level)
        m.spare[i] = m.distance[i] if is_normal else FAR
    return nearest(m.spare, m.size)


@compiled
def measure_query(m: Machine, has_gaps: bool) -> None:
    """Work out the query's distances and kernel row.

    A missing value is taken from the normal point that is nearest in the other features.
    """
    measure_distances(m, m.query, m.distance)
    if has_gaps:
        donor = nearest_normal_point(m)
        for feature in range(m.features):
            if math.isnan(m.query[feature]):
                m.values[feature] = m.points[feature][donor]
                m.query[feature] = m.placed[feature][donor]
        measure_distances(m, m.query, m.distance)
    kernel_row(m, m.query, m.distance, m.kernel_row)


@compiled
def _far_score(m: Machine) -> float:
    """The score by log-sum-exp, for a query whose kernel values all underflow."""
    least = m.distance[0] + FAR
    for i in range(m.size):
        least = lesser(least, m.distance[i] if m.alpha[i] > 0 else FAR)
    decay(m.distance, least, m.spare, m.size)
    return math.log(m.mass / dot(m.alpha, m.spare, m.size)) + least


@compiled
def query_score(m: Machine) -> float:
    """How unusual the query is: -log Σαk, or for dot products ρ - Σαk.

    The logarithm leaves ρ out, since it jumps from one support vector to the next and would blur the ranking.
    """
    support = dot(m.alpha, m.kernel_row, m.size)
    if not m.is_radial:
        return (1 + m.is_ball) * (m.level - support) / m.mass
    if support < UNDERFLOW * m.mass:
        return _far_score(m)
    return math.log(m.mass / support)


@compiled
def boundary_score(m: Machine) -> float:
    """The score on the textbook boundary."""
    return math.log(m.mass / m.level) if m.is_radial else 0.0


@compiled
def textbook_decision(m: Machine, score: float) -> float:
    margin = boundary_score(m) - score
    return (1 + m.is_ball) * m.level / m.mass * math.expm1(margin) if m.is_radial else margin
