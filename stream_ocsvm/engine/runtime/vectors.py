"""Arithmetic written so that the loops around it become vector instructions."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .compiler import compiled, compiled_sum
from .structs import Array

HUGE = 1e300
NO_SHIFT: Any = np.float32(0)
FAR: Any = np.float32(3e38)  # further than any distance, in either precision
_DEEPEST = np.float32(80)  # e^-80 is still a normal float32; subnormal numbers are very slow
_LOG2_E = np.float32(np.log2(np.e))
_ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in a float32's low bits
_C0, _C1, _C2, _C3, _C4, _C5, _C6 = np.cumprod([1, *(np.log(2) / np.arange(1, 7))]).astype(np.float32)


def _extreme(name: str) -> Any:
    """Python's `min` and `max` must order NaN, which keeps a search from vectorising. These need not."""

    @intrinsic  # type: ignore[untyped-decorator]
    def extreme(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = arguments[0].type
            shape = ir.FunctionType(value, [value, value])
            function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.f{kind.bitwidth}")
            return builder.call(function, arguments, fastmath=("nnan", "nsz"))

        return kind(kind, kind), generate

    return extreme


lesser, greater = _extreme("minnum"), _extreme("maxnum")


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(typing: Any, rounded: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        exponent = builder.add(builder.bitcast(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(exponent, word(23)), ir.FloatType())

    return types.float32(types.float32), generate


@compiled
def decay(distance: Array, shift: float, result: Array, size: int) -> None:
    """Write e^(shift - distance), capped at 1. A polynomial vectorises where `math.exp` does not."""
    for i in range(size):
        power = -_LOG2_E * np.float32(lesser(distance[i] - lesser(shift, distance[i]), _DEEPEST))
        rounded = power + _ROUNDER
        x = power - (rounded - _ROUNDER)
        series = _C0 + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * _C6)))))
        result[i] = series * _power_of_two(rounded)


@compiled_sum
def dot(first: Array, second: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total


@compiled
def nearest(distance: Array, size: int) -> int:
    """Return the index of the least value. Two passes that vectorise beat one that does not."""
    least = distance[0]
    for i in range(size):
        least = lesser(least, distance[i])
    found = 0
    for i in range(size):
        found = max(found, i if distance[i] == least else 0)
    return found


@compiled
def clamp(value: float, low: float, high: float) -> float:
    return greater(low, lesser(value, high))


@compiled
def add_multiple(target: Array, factor: float, source: Array, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]
