"""What counts as a number, for one cell and for many at once."""

import math
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

NOT_PLAIN = (KeyError, struct.error, OverflowError)  # what packing raises for a missing name or an odd value

_BLANKS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil"})
_TRUTHS = {"true": 1.0, "false": 0.0}
_EMPTY_CELLS: dict[Any, Any] = {None: math.nan, "": math.nan}


def as_number(value: Any) -> float | None:
    """Return a cell as a number, NaN if it is blank, or None if it is something else."""
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        if not isinstance(value, str):
            return math.nan if type(value).__name__ == "NAType" else None  # pandas' missing value
        word = value.strip().lower()
        return math.nan if word in _BLANKS else _TRUTHS.get(word)


def as_numbers(cells: Sequence[Any]) -> tuple[Array, list[int]]:
    """`as_number` of each cell. Those that are something else give NaN, and their indices come second."""
    try:
        filled: Iterable[Any] = map(_EMPTY_CELLS.get, cells, cells)
        return np.fromiter(map(float, filled), float, len(cells)), []
    except (TypeError, ValueError, OverflowError):
        numbers = list(map(as_number, cells))
    return np.array(numbers, float), [index for index, number in enumerate(numbers) if number is None]


def values_getter(names: Sequence[Hashable]) -> Callable[[Any], tuple[Any, ...]]:
    """Like `itemgetter`, but a single name also gives a tuple."""
    first = names[0]
    return itemgetter(*names) if len(names) > 1 else lambda record: (record[first],)


def packed_cells(cells: Sequence[Any]) -> Array | None:
    """Return one field's cells as an array, or None unless every one is a number already."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells
    try:
        return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
    except NOT_PLAIN:
        return None


def packed(records: Sequence[Mapping[Any, Any]], names: Sequence[Hashable]) -> Array | None:
    """Return a row for each record, or None unless every one holds a number under every name."""
    if not names:
        return None
    pack = struct.Struct(f"{len(names)}d").pack
    try:
        if len(names) == 1:
            data = bytearray().join(map(pack, map(itemgetter(names[0]), records)))
        else:
            data = bytearray().join(starmap(pack, map(itemgetter(*names), records)))
    except NOT_PLAIN:
        return None
    return np.frombuffer(data).reshape(len(records), len(names))
