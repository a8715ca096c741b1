"""At most `budget` weighted points that stand for the stream.

An arrival joins its nearest point or takes a slot, whichever moves less weight over less distance.
In an ensemble the costs of joining a point add up until they earn a slot, or its narrower kernels would
lose sight of a stream that drifts away from its last point.
Points stay where their records were. Centroids would shrink the summary toward its middle, and in
many dimensions the scores would then creep upward faster than the calibration follows.
"""

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import FAR, HUGE, dot, lesser, nearest

from .kernels import nearest_other, self_kernel
from .solver import add_weight, change_pair
from .state import Machine

LEAST_WEIGHT = 1e-100


@compiled
def _merge(m: Machine, source: int, target: int) -> None:
    alpha = m.alpha[source]
    m.weight[target] += m.weight[source]
    change_pair(m, source, -alpha, target, alpha)


@compiled
def _free_slot(m: Machine, cost_to_beat: float) -> int:
    """Merge away the point that costs least to lose and return its slot, or -1 if all cost too much."""
    while cost_to_beat > m.cheapest_merge:
        for i in range(m.size):
            m.spare[i] = lesser(m.weight[i] * m.gap[i], FAR)
        cheapest = nearest(m.spare, m.size)
        gap = m.gap[cheapest]
        m.cheapest_merge = m.weight[cheapest] * gap
        if cost_to_beat > m.cheapest_merge:
            neighbour = nearest_other(m, cheapest)
            if not m.gap[cheapest] > gap:  # otherwise the gap was to a point that has gone since
                _merge(m, cheapest, neighbour)
                return cheapest
    return -1


@compiled
def _insert(m: Machine, slot: int) -> None:
    """Put the query in a slot, with no weight yet."""
    m.size = max(m.size, slot + 1)
    m.distance[slot] = FAR
    for feature in range(m.features):
        m.points[feature][slot] = m.values[feature]
        m.placed[feature][slot] = m.query[feature]
    for i in range(m.size):
        m.gap[i] = lesser(m.gap[i], m.distance[i])
    m.gap[slot] = m.distance[nearest(m.distance, m.size)]
    m.cheapest_merge = m.weight[slot] = m.alpha[slot] = 0.0
    if m.size == 1 and m.nu == 0:
        m.alpha[slot] = m.mass = 1.0
    if m.gram_room:
        m.self_kernel[slot] = self_kernel(m, m.query)
        m.kernel_row[slot] = 0.0 if m.is_ball and not m.is_radial else m.self_kernel[slot]
        for i in range(m.size):
            m.gram[slot][i] = m.gram[i][slot] = m.kernel_row[i]
        m.gradient[slot] = dot(m.alpha, m.kernel_row, m.size)


@compiled
def learn_query(m: Machine, weight: float) -> None:
    """Add the located query to the summary, and leave the dual solved."""
    closest = nearest(m.distance, m.size)
    cost = weight * m.distance[closest] if m.size else HUGE
    slot = -1
    if cost > 0:
        if m.follows_drift:
            m.strain[closest] = cost = m.strain[closest] + cost
        slot = m.size if m.size < m.budget else _free_slot(m, cost)
    if slot >= 0:
        m.strain[closest] = m.strain[slot] = 0.0
        _insert(m, slot)
    add_weight(m, closest if slot < 0 else slot, weight)


@compiled
def divide_weights(m: Machine, divisor: float) -> None:
    """Change the unit of weight. The gradient is then stale."""
    alpha_divisor = divisor if m.nu > 0 else 1.0
    m.level /= alpha_divisor
    m.total_weight = m.mass = m.cheapest_merge = 0.0
    for i in range(m.size):
        m.weight[i] = max(m.weight[i] / divisor, LEAST_WEIGHT)
        m.alpha[i] = m.alpha[i] / alpha_divisor if m.gram_room else m.weight[i]
        m.strain[i] /= divisor
        m.total_weight += m.weight[i]
        m.mass += m.alpha[i]
