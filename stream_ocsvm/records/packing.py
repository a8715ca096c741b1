"""The quick way from uniform dicts to numbers, with every loop in C."""

import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

NOT_PLAIN = (KeyError, struct.error, OverflowError)  # what a missing name or an odd value raises


def values_getter(names: Sequence[Hashable]) -> Callable[[Any], tuple[Any, ...]]:
    """Like `itemgetter`, but a single name also gives a tuple."""
    first = names[0]
    return itemgetter(*names) if len(names) > 1 else lambda record: (record[first],)


def packed_cells(cells: Sequence[Any]) -> Array | None:
    """Return one field's cells as an array, or None unless every one is a number."""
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
