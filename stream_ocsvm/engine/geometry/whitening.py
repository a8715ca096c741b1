"""The space in which the features are uncorrelated, so that a broken relation is a long way off.

With the covariance C = LLᵀ of the tamed values z, a record lies at u = L⁻¹(z - mean). Column f of L⁻¹,
w_f, is what a unit of feature f adds to u. So z_f - (w_f·u)/(w_f·w_f) is the value that the other
features imply for it, and setting it there shortens |u|² by (w_f·u)²/(w_f·w_f).
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled, compiled_sum
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import add_multiple, clamp, dot, greater, lesser

from .state import Scales, Shape

RIDGE = 1e-3  # of a feature's variance: no relation counts as tighter than this
LEAST_VARIANCE = 0.1  # in squared scales, so that a rare flag is no more than three deviations out
NEW_VARIANCE = math.pi / 2  # of a normal feature, in squared scales
CLIP, CLIP_MARGIN = 1.2, 0.8  # a record's pull on the moments stops growing at this many usual lengths, and this more
FAR_OUT = 4.0  # deviations
LARGEST_RESCALING = 1e3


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
