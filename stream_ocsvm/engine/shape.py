"""The geometry of an ensemble's other members: values are tamed, and then whitened or stretched along their modes.

Taming pulls in a feature's heavy tail, so that its bursts do not drown out the other features. Only a tail that
reaches far past the bulk is bent, and only past a knee, since bending also bends the relations between features.

Whitening makes the features uncorrelated, so that a broken relation is a long way off. With the covariance C = LLᵀ
of the tamed values z, a record lies at u = L⁻¹(z - mean). Column f of L⁻¹, w_f, is what a unit of feature f adds
to u. So z_f - (w_f·u)/(w_f·w_f) is the value that the other features imply for it, and setting it there
shortens |u|² by (w_f·u)²/(w_f·w_f).
"""

import math

from .runtime.compiler import compiled, compiled_sum
from .runtime.structs import Array, Struct, array, integer, number
from .runtime.vectors import HUGE, add_multiple, clamp, dot, greater, lesser
from .scaling import REACH, Scales, select

BELOW, ABOVE = 0, 1  # the sides of a feature's centre
EXTREMES = 3  # kept for each side, so that two glitches do not make a heavy tail
QUANTILES = 17  # evenly spaced, by which the width of a mode is measured
BLOCK = 128  # features that are whitened together, which keeps the cost linear in their number

# Taming.
LEAST_KNEE, KNEE_PER_EDGE = 3.0, 1.25  # in scales, and in the bulk's reach on that side
HEAVY, TAMED = 2.5, 1.4  # in knees: a tail that reaches past the first is brought back to the second
EXTREMES_HALF_LIFE = 2000.0  # records, so the last extreme is about one value in a thousand
GAPS_PER_DEVIATION = 4.3  # the median gap between those quantiles of a normal distribution
OUTSIDE_WEIGHT = 0.3  # of a distance beyond the bulk, in the density machine's space
NARROWEST = 0.1  # of the scale, in that space

# Whitening.
RIDGE = 1e-3  # of a feature's variance: no relation counts as tighter than this
LEAST_VARIANCE = 0.1  # in squared scales, so that a rare flag is no more than three deviations out
NEW_VARIANCE = math.pi / 2  # of a normal feature, in squared scales
CLIP, CLIP_MARGIN = 1.2, 0.8  # a record's pull on the moments stops growing at this many usual lengths, and this more
FAR_OUT = 4.0  # deviations
LARGEST_RESCALING = 1e3


class Shape(Struct):
    """Lengths are in the user's units unless noted."""

    features: int = integer()
    block_size: int = integer()

    mode_width: Array = array("f8", "features")
    edge: Array = array("f8", 2, "features")  # how far nine values in ten stay from their median, by side
    extremes: Array = array("f8", 2 * EXTREMES, "features")  # the furthest from the centre, by side and rank

    # Fixed between refreshes. A tamed value counts scales from the centre, and past `knee` grows by `power`.
    centre: Array = array("f8", "features")
    per_scale: Array = array("f8", "features")  # 0 for a feature that is not in use
    knee: Array = array("f8", 2, "features")
    power: Array = array("f8", 2, "features")
    inside: Array = array("f8", 2, "features")  # how far the bulk reaches, in scales
    per_mode: Array = array("f8", "features")  # from a tamed value to the density machine's space
    used: int = integer()  # up to the last feature in use; columns after it must not change how sums round
    whitened_mean: Array = array("f8", "features")
    whitener: Array = array("f8", "features", "block_size")  # row f: what a unit of f adds to its block's coordinates
    usual_length: float = number()  # the mean square of a whitened record

    # The moments of the tamed values.
    weight: float = number()
    mean: Array = array("f8", "features")
    moments: Array = array("f8", "features", "block_size")

    # The record at hand, and work space.
    tamed: Array = array("f8", "features", saved=False)
    whitened: Array = array("f8", "features", saved=False)
    spare: Array = array("f8", "features", saved=False)
    factor: Array = array("f8", "block_size", "block_size", saved=False)
    quantiles: Array = array("f8", QUANTILES, saved=False)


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
def fix_taming(shape: Shape, s: Scales, gamma: float) -> bool:
    """Set the taming and the density machine's space, whose bandwidth is `gamma`. Return if a tail is newly tamed."""
    fading, has_begun = math.pow(0.5, s.sampled / EXTREMES_HALF_LIFE), False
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
            has_begun |= is_tamed and shape.knee[side][feature] >= HUGE
            shape.knee[side][feature] = knee if is_tamed else HUGE
            shape.power[side][feature] = math.log(TAMED) / math.log(reach) if is_tamed else 1.0
        for rank in range(2 * EXTREMES):
            shape.extremes[rank][feature] *= fading
    return has_begun


@compiled
def block_of(shape: Shape, feature: int) -> tuple[int, int]:
    """The first feature of this one's block, and the block's size."""
    first = feature - feature % shape.block_size
    return first, min(shape.block_size, shape.used - first)


@compiled
def _add_to_block(vector: Array, first: int, factor: float, row: Array, size: int) -> None:
    for i in range(size):
        vector[first + i] += factor * row[i]


@compiled_sum
def _dot_with_block(vector: Array, first: int, row: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += vector[first + i] * row[i]
    return total


@compiled
def whiten(shape: Shape) -> None:
    """From `tamed` to `whitened`."""
    for feature in range(shape.features):
        shape.whitened[feature] = 0.0
    for first in range(0, shape.used, shape.block_size):
        size = min(shape.block_size, shape.used - first)
        for feature in range(first, first + size):
            offset = shape.tamed[feature] - shape.whitened_mean[feature]
            _add_to_block(shape.whitened, first, offset, shape.whitener[feature], size)


@compiled
def sharpened(coordinate: float) -> float:
    """Stretch a whitened coordinate that is far out, so that the noise of a hundred others does not hide it."""
    return coordinate + math.copysign(greater(abs(coordinate) - FAR_OUT, 0.0), coordinate)


@compiled
def residual(shape: Shape, feature: int) -> tuple[float, float]:
    """How far a tamed value is from what the others imply, and how much of the squared length that makes."""
    first, size = block_of(shape, feature)
    column = shape.whitener[feature]
    along = _dot_with_block(shape.whitened, first, column, size)
    offset = along / dot(column, column, size)
    return offset, offset * along


@compiled
def implied_value(shape: Shape, feature: int) -> float:
    """What the others imply, in the user's units. A tamed tail is steep, so it ends where those seen did."""
    z = shape.tamed[feature] - residual(shape, feature)[0]
    return untame(shape, feature, math.copysign(lesser(abs(z), TAMED * shape.knee[int(z > 0)][feature]), z))


@compiled
def imply(shape: Shape, feature: int) -> None:
    """Give a feature of the record at hand the value that the others imply."""
    first, size = block_of(shape, feature)
    offset = residual(shape, feature)[0]
    shape.tamed[feature] -= offset
    _add_to_block(shape.whitened, first, -offset, shape.whitener[feature], size)


@compiled
def learn_moments(shape: Shape, row: Array, weight: float) -> None:
    """Add the record at hand to the moments. `row` tells which of its values were missing."""
    length = math.sqrt(dot(shape.whitened, shape.whitened, shape.used))
    pull = lesser((CLIP * math.sqrt(shape.usual_length) + CLIP_MARGIN) / greater(length, 1e-9), 1.0)
    shape.weight += weight
    for feature in range(shape.used):
        shape.spare[feature] = pull * (shape.tamed[feature] - shape.mean[feature])
    add_multiple(shape.mean, weight / shape.weight, shape.spare, shape.used)
    for first in range(0, shape.used, shape.block_size):
        size = min(shape.block_size, shape.used - first)
        for feature in range(first, first + size):
            moments, factor = shape.moments[feature], weight * shape.spare[feature]
            for i in range(size):
                moments[i] += factor * shape.spare[first + i]
            # An implied value lacks the noise of a real one.
            if not math.isfinite(row[feature]) and shape.per_scale[feature] > 0:
                moments[feature - first] += weight / dot(shape.whitener[feature], shape.whitener[feature], size)


@compiled
def follow_scales(shape: Shape, s: Scales) -> None:
    """Restate the moments for the new centres and scales, before the shape takes those on."""
    ratio = shape.spare
    for feature in range(s.features):
        ratio[feature] = move = 0.0
        if s.scale[feature] > 0:
            shape.used = max(shape.used, feature + 1)
        if shape.per_scale[feature] > 0 and s.scale[feature] > 0:
            ratio[feature] = lesser(1.0 / (shape.per_scale[feature] * s.scale[feature]), LARGEST_RESCALING)
            move = (shape.centre[feature] - s.centre[feature]) / s.scale[feature]
        shape.mean[feature] = clamp(shape.mean[feature] * ratio[feature] + move, -LARGEST_RESCALING, LARGEST_RESCALING)
    for feature in range(shape.used):
        first, size = block_of(shape, feature)
        for i in range(size):
            shape.moments[feature][i] *= ratio[feature] * ratio[first + i]
        if ratio[feature] == 0 and s.deviation[feature] > 0 and s.scale[feature] > 0:
            shape.moments[feature][feature - first] = NEW_VARIANCE * shape.weight


@compiled
def _factorise(shape: Shape, first: int, size: int, shrinkage: float) -> None:
    """Write one block's Cholesky factor to `factor`, and what was added to each variance to `spare`."""
    per_weight = 1.0 / greater(shape.weight, 1e-9)
    for i in range(size):
        moments, row = shape.moments[first + i], shape.factor[i]
        for j in range(i):
            row[j] = ((1 - shrinkage) * moments[j] * per_weight - dot(row, shape.factor[j], j)) / shape.factor[j][j]
        seen = moments[i] * per_weight if shape.weight > 0 else NEW_VARIANCE * (shape.per_scale[first + i] > 0)
        variance = greater(seen, LEAST_VARIANCE) * (1 + RIDGE)
        shape.spare[first + i] = variance - (1 - shrinkage) * seen
        row[i] = math.sqrt(greater(variance - dot(row, row, i), 0.5 * RIDGE * variance))


@compiled
def fix_whitening(shape: Shape) -> None:
    """Set the whitener from the moments."""
    length = 0.0
    for first in range(0, shape.used, shape.block_size):
        size = min(shape.block_size, shape.used - first)
        # Correlations from few records for each feature are mostly noise.
        in_use = 0
        for feature in range(first, first + size):
            in_use += shape.per_scale[feature] > 0
        shrinkage = (2 * in_use / (2 * in_use + shape.weight + 1)) ** 2
        _factorise(shape, first, size, shrinkage)
        for i in range(size):
            column = shape.whitener[first + i]
            for j in range(size):
                column[j] = ((j == i) - dot(shape.factor[j], column, j)) / shape.factor[j][j] if j >= i else 0.0
            # The trace of C⁻¹ times the covariance that was seen.
            length += (1 - shape.spare[first + i] * dot(column, column, size)) / (1 - shrinkage)
            shape.whitened_mean[first + i] = shape.mean[first + i]
    shape.usual_length = greater(length, 1.0)
