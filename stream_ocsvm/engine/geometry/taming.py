"""Pulls in a feature's heavy tail, so that its bursts do not drown out the other features.

Only a tail that reaches far past the bulk is bent, and only past a knee. Bending every feature would
also bend the straight relations between them.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, clamp, greater, lesser

from .scaling import REACH, select
from .state import ABOVE, BELOW, EXTREMES, QUANTILES, Scales, Shape

LEAST_KNEE, KNEE_PER_EDGE = 3.0, 1.25  # in scales, and in the bulk's reach on that side
HEAVY, TAMED = 2.5, 1.4  # in knees: a tail that reaches past the first is brought back to the second
EXTREMES_HALF_LIFE = 2000.0  # records, so the last extreme is about one value in a thousand
GAPS_PER_DEVIATION = 4.3  # the median gap between those quantiles of a normal distribution
OUTSIDE_WEIGHT = 0.3  # of a distance beyond the bulk, in the density machine's space
NARROWEST = 0.1  # of the scale, in that space


@compiled
def tame(shape: Shape, feature: int, value: float) -> float:
    z = clamp((value - shape.centre[feature]) * shape.per_scale[feature], -REACH, REACH)
    side = int(z > 0)
    knee = shape.knee[side][feature]
    return math.copysign(knee * math.pow(abs(z) / knee, shape.power[side][feature]), z) if abs(z) > knee else z


@compiled
def untame(shape: Shape, feature: int, z: float) -> float:
    side = int(z > 0)
    knee = shape.knee[side][feature]
    if abs(z) > knee:
        z = math.copysign(lesser(knee * math.pow(abs(z) / knee, 1.0 / shape.power[side][feature]), REACH), z)
    return clamp(shape.centre[feature] + z / shape.per_scale[feature], -HUGE, HUGE)


@compiled
def in_modes(shape: Shape, feature: int, value: float) -> float:
    """A value in the density machine's space. That machine is for gaps inside the bulk, so the outside counts less."""
    z = tame(shape, feature, value)
    outside = greater(abs(z) - shape.inside[int(z > 0)][feature], 0.0)
    return shape.per_mode[feature] * (z - math.copysign((1 - OUTSIDE_WEIGHT) * outside, z))


@compiled
def note_extremes(shape: Shape, values: Array) -> None:
    """Only records that do not alert come here, or a few anomalies would hide the next."""
    for feature in range(shape.features):
        distance = values[feature] - shape.centre[feature]
        first, distance = EXTREMES * int(distance > 0), abs(distance)
        if distance > shape.extremes[first + EXTREMES - 1][feature] and shape.per_scale[feature] > 0:
            for rank in range(first, first + EXTREMES):
                known = shape.extremes[rank][feature]
                shape.extremes[rank][feature], distance = greater(known, distance), lesser(known, distance)


@compiled
def measure_bulk(shape: Shape, s: Scales, count: int) -> tuple[float, float, float]:
    """Return how far the gathered values reach below and above their median, and the width of one mode."""
    quantiles = shape.quantiles
    for i in range(QUANTILES):
        quantiles[i] = select(s.column, count, (2 * i + 1) * count // (2 * QUANTILES))
    median = quantiles[QUANTILES // 2]
    below, above = median - quantiles[1], quantiles[QUANTILES - 2] - median
    for i in range(QUANTILES - 1):
        quantiles[i] = quantiles[i + 1] - quantiles[i]
    return below, above, GAPS_PER_DEVIATION * select(quantiles, QUANTILES - 1, QUANTILES // 2 - 1)


@compiled
def fold_in_bulk(shape: Shape, s: Scales, feature: int, bulk: tuple[float, float, float], share: float) -> None:
    below, above, mode_width = bulk
    shape.edge[BELOW][feature] += share * (below - shape.edge[BELOW][feature])
    shape.edge[ABOVE][feature] += share * (above - shape.edge[ABOVE][feature])
    # A feature of a few values has no gaps to measure.
    mode_width = mode_width if mode_width > 0 else s.deviation[feature]
    shape.mode_width[feature] += share * (mode_width - shape.mode_width[feature])


@compiled
def fix_taming(shape: Shape, s: Scales, gamma: float) -> None:
    """Set the taming and the density machine's space, whose bandwidth is `gamma`, from the scales."""
    fading = math.pow(0.5, s.sampled / EXTREMES_HALF_LIFE)
    for feature in range(s.features):
        per_scale = 1.0 / s.scale[feature] if s.scale[feature] > 0 else 0.0
        shape.centre[feature], shape.per_scale[feature] = s.centre[feature], per_scale
        is_varying = s.deviation[feature] > 0
        # Squared, so that a feature with gaps outweighs the noise of a few that have none.
        narrowness = (shape.mode_width[feature] * per_scale) ** 2 if is_varying else 1.0
        shape.per_mode[feature] = gamma / clamp(narrowness, NARROWEST, 1.0)
        for side in range(2):
            knee = clamp(KNEE_PER_EDGE * shape.edge[side][feature] * per_scale, LEAST_KNEE, REACH)
            shape.inside[side][feature] = clamp(shape.edge[side][feature] * per_scale, 0.5 * LEAST_KNEE, REACH)
            reach = lesser(shape.extremes[EXTREMES * side + EXTREMES - 1][feature] * per_scale, REACH) / knee
            # Taming ends only where it makes no difference. Sooner, the tail's scores would leap.
            is_tamed = reach > (TAMED if 0 < shape.knee[side][feature] < HUGE else HEAVY)
            shape.knee[side][feature] = knee if is_tamed else HUGE
            shape.power[side][feature] = math.log(TAMED) / math.log(reach) if is_tamed else 1.0
        for rank in range(2 * EXTREMES):
            shape.extremes[rank][feature] *= fading
