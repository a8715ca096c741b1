"""Distances and kernel values between one point and the whole summary.

Points are stored feature by feature, so that every inner loop runs over points. γ is folded into
the scaling, which leaves e^-distance, x·y or (x·y + coef0)^degree to compute here.

SVDD needs no linear term in the dual. Since Σα is fixed, it is the one-class problem with the kernel
k(x, y) - ½k(x, x) - ½k(y, y), which is -½‖φ(x) - φ(y)‖². Where k(x, x) is 1 that only adds a constant.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import FAR, NO_SHIFT, decay, nearest

from .state import LAPLACIAN, LINEAR, Machine


@compiled
def measure_distances(m: Machine, point: Array, distance: Array) -> None:
    """L1 distances for the Laplacian kernel and squared Euclidean ones otherwise, over known features."""
    size = m.size
    for i in range(size):
        distance[i] = 0
    for feature in range(m.features):
        z, coordinates = point[feature], m.placed[feature]
        if math.isnan(z):
            continue
        if m.kernel == LAPLACIAN:
            for i in range(size):
                distance[i] += abs(coordinates[i] - z)
        else:
            for i in range(size):
                distance[i] += (coordinates[i] - z) * (coordinates[i] - z)


@compiled
def _from_product(m: Machine, product: float) -> float:
    if m.kernel == LINEAR:
        return product
    power = 1.0
    for _ in range(m.degree):
        power *= product + m.coef0
    return power


@compiled
def self_kernel(m: Machine, point: Array) -> float:
    if m.is_radial:
        return 1.0
    square = 0.0
    for feature in range(m.features):
        square += point[feature] * point[feature]
    return _from_product(m, square)


@compiled
def kernel_row(m: Machine, point: Array, distance: Array, row: Array) -> None:
    """Write the dual's kernel between `point` and each point of the summary, given their distances."""
    size = m.size
    if m.is_radial:
        decay(distance, NO_SHIFT, row, size)
    elif m.kernel == LINEAR and m.is_ball:
        for i in range(size):
            row[i] = -0.5 * distance[i]
    else:
        own = self_kernel(m, point)
        for i in range(size):
            product = 0.0
            for feature in range(m.features):
                product += m.placed[feature][i] * point[feature]
            row[i] = _from_product(m, product) - 0.5 * m.is_ball * (own + m.self_kernel[i])


@compiled
def nearest_other(m: Machine, index: int) -> int:
    """Return a point's nearest neighbour and update its gap. Leaves its distances in `spare`."""
    for feature in range(m.features):
        m.probe[feature] = m.placed[feature][index]
    measure_distances(m, m.probe, m.spare)
    m.spare[index] = FAR
    neighbour = nearest(m.spare, m.size)
    m.gap[index] = m.spare[neighbour]
    m.spare[index] = 0
    return neighbour


@compiled
def build_gram(m: Machine) -> None:
    """Recompute the gaps and the Gram matrix, after the points have been placed afresh."""
    for i in range(min(m.size, m.gram_room)):
        for feature in range(m.features):
            m.probe[feature] = m.placed[feature][i]
        m.self_kernel[i] = self_kernel(m, m.probe)
    for i in range(m.size):
        nearest_other(m, i)
        if m.gram_room:
            kernel_row(m, m.probe, m.spare, m.gram[i])
