"""Clipping and order statistics, which keep one wild value from moving an estimate."""

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import greater, lesser


@compiled
def clip(value: float, limit: float) -> float:
    clipped: float = greater(-limit, lesser(value, limit))
    return clipped


@compiled
def _sort(values: Array, count: int) -> None:
    """Sort a handful of values. It has no branch that depends on them, which is quicker than stopping early."""
    for end in range(1, count):
        moving = values[end]
        for place in range(end, 0, -1):
            values[place] = greater(values[place - 1], moving)
            moving = lesser(values[place - 1], moving)
        values[0] = moving


@compiled
def keep_highest(highest: Array, count: int, value: float) -> None:
    """Offer a value to the few highest so far, which are in falling order."""
    for place in range(count):
        highest[place], value = greater(highest[place], value), lesser(highest[place], value)


@compiled
def median(values: Array, count: int) -> float:
    """Reorders `values`."""
    _sort(values, count)
    return 0.5 * float(values[count // 2] + values[(count - 1) // 2])
