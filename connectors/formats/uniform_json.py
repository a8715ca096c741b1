"""Decodes JSON lines that all have the same fields straight into columns, in about half the time of dicts."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from stream_ocsvm.records import UniformRecords

from .json_lines import parse_objects

FEWEST_LINES = 64  # that repay making a decoder
MOST_FIELDS = 128  # msgspec searches for each field that comes out of order


@lru_cache(16)
def _decoder(names: tuple[str, ...]) -> Callable[[str | bytes], Any]:
    renames = {f"field_{index}": name for index, name in enumerate(names)}
    row = msgspec.defstruct("Row", list(renames), rename=renames, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode


def parse_uniform(lines: Sequence[str | bytes]) -> UniformRecords | None:
    """None unless each line is an object with just the fields of the first."""
    first = parse_objects(lines[:1]) if len(lines) >= FEWEST_LINES else None
    if not first or not 0 < len(names := tuple(first[0])) <= MOST_FIELDS:
        return None
    try:
        columns = zip(*map(msgspec.structs.astuple, map(_decoder(names), lines)), strict=True)
    except (ValueError, RecursionError):
        return None
    return UniformRecords(dict(zip(names, columns, strict=True)))
