"""The dual over the weighted summary, kept solved by sequential minimal optimisation.

    minimise ½ αᵀKα   subject to   Σα = mass,   0 ≤ α_i ≤ w_i

with mass = νW (Schölkopf et al., 2001; Tax and Duin, 2004). In this unnormalised form an arrival
changes no bound but its own point's. The hard margin, ν = 0, has mass 1 and no upper bound.

With the gradient g = Kα, α is optimal when no point that can give has a higher gradient than a
point that can take. Each step moves α between the two that break this most.
"""

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import HUGE, dot, greater, lesser

from .state import Machine

MOST_STEPS = 200_000  # a stop for degenerate problems; the next arrival carries on from there
ROUNDING = 1e-11  # of the mass: α this near a bound is on it
FLAT_CURVATURE = 1e-300
LEAST_LEVEL = 1e-3


@compiled
def _moved_alpha(m: Machine, index: int, change: float) -> float:
    alpha, bound = m.alpha[index] + change, m.weight[index] * m.bound_per_weight
    if change > 0 and alpha > bound - ROUNDING * m.mass:
        return bound
    if change < 0 and alpha < ROUNDING * m.mass:
        return 0.0
    return alpha


@compiled
def change_pair(m: Machine, first: int, first_change: float, second: int, second_change: float) -> None:
    """Change two α and keep the gradient in step."""
    m.alpha[first] = _moved_alpha(m, first, first_change)
    m.alpha[second] = _moved_alpha(m, second, second_change)
    if not m.gram_room:
        return
    gradient, first_row, second_row = m.gradient, m.gram[first], m.gram[second]
    for i in range(m.size):
        gradient[i] += first_change * first_row[i] + second_change * second_row[i]


@compiled
def _gradient_range(m: Machine) -> tuple[float, float]:
    """Return the lowest gradient among points that can take α, and the highest among those that can give."""
    alpha, weight, gradient, bound_per_weight = m.alpha, m.weight, m.gradient, m.bound_per_weight
    lowest, highest = HUGE, -HUGE
    for i in range(m.size):
        g = gradient[i]
        lowest = lesser(lowest, g if alpha[i] < weight[i] * bound_per_weight else HUGE)
        highest = greater(highest, g if alpha[i] > 0 else -HUGE)
    return lowest, highest


@compiled
def _working_set(m: Machine, lowest: float, highest: float) -> tuple[int, int]:
    alpha, weight, gradient, bound_per_weight = m.alpha, m.weight, m.gradient, m.bound_per_weight
    taker = giver = 0
    for i in range(m.size):
        taker = max(taker, i if (gradient[i] == lowest) & (alpha[i] < weight[i] * bound_per_weight) else 0)
        giver = max(giver, i if (gradient[i] == highest) & (alpha[i] > 0) else 0)
    return taker, giver


@compiled
def square_radius(m: Machine) -> float:
    """R² of a ball with a linear or polynomial kernel."""
    return (dot(m.alpha, m.gradient, m.size) / m.mass - 2.0 * m.level) / m.mass


@compiled
def _tolerance(m: Machine) -> float:
    """`tol` is relative to ρ or R². A linear machine's can be 0, so it has a floor."""
    if m.is_ball and not m.is_radial:
        return m.tol * greater(0.5 * square_radius(m) * m.mass, LEAST_LEVEL * abs(m.level))
    return m.tol * greater(abs(m.level), LEAST_LEVEL * m.mass * m.gram[m.pivot][m.pivot])


@compiled
def solve(m: Machine) -> None:
    """Step until the KKT conditions hold within the tolerance, and set the boundary's level."""
    for _ in range(MOST_STEPS if m.gram_room else 0):
        lowest, highest = _gradient_range(m)
        # Free vectors pin both ends together. With none this is the middle, or at ν = 1 the finite end.
        m.level = highest if lowest == HUGE else 0.5 * (lowest + highest)
        if highest - lowest <= _tolerance(m):
            return
        taker, giver = _working_set(m, lowest, highest)
        curvature = 1.0 * m.gram[taker][taker] + m.gram[giver][giver] - 2.0 * m.gram[taker][giver]
        room = lesser(m.weight[taker] * m.bound_per_weight - m.alpha[taker], m.alpha[giver])
        step = lesser((highest - lowest) / greater(curvature, FLAT_CURVATURE), room)
        change_pair(m, taker, step, giver, -step)
        m.pivot = giver if m.alpha[giver] > 0 else taker


@compiled
def add_weight(m: Machine, index: int, weight: float) -> None:
    """Give a point more weight, add ν times as much α, and solve again.

    A point on a bound most likely belongs there. So it stays there, and the pivot makes up the
    difference, which usually leaves nothing to solve.
    """
    gained = m.nu * weight
    own = gained
    if m.alpha[index] >= m.weight[index] * m.bound_per_weight:
        own = weight if m.nu > 0 else 0.0
    elif m.alpha[index] == 0:
        own = 0.0
    pivot = m.pivot
    if pivot == index or not 0 < m.alpha[pivot] + (gained - own) < m.weight[pivot]:
        own = gained
    m.weight[index] += weight
    m.total_weight += weight
    m.mass += gained
    change_pair(m, index, own, pivot, gained - own)
    solve(m)


@compiled
def recompute_gradient(m: Machine) -> None:
    for i in range(min(m.size, m.gram_room)):
        m.gradient[i] = dot(m.alpha, m.gram[i], m.size)
