"""Collects a batch's cells by role, a column at a time where the records allow it."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from stream_ocsvm.errors import InputError

from .packing import packed, packed_cells
from .schema import CATEGORY, KEY_PART, MAX_NAMES, SKIPPED, TEXT, Schema
from .uniform import UniformRecords

MAX_DEPTH = 16
FEW_RECORDS = 64
FEW_FEATURES = 8  # up to so many are packed faster field by field than record by record

Cells = dict[int | str, Any]  # a cell for each record: by role, or by name where several fields share a role

_NO_FIELDS: dict[str, Any] = {}
_NOT_NUMBERS = {str, list, type(None)}


def flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Give nested fields their dotted names."""
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} levels deep; flatten it first")
    flat = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{name}.", depth + 1))
        else:
            flat[f"{prefix}{name}"] = value
        if len(flat) > MAX_NAMES:
            raise InputError(f"it has more than {MAX_NAMES} fields; trim it first")
    return flat


def _slot(name: str, role: int) -> int | str:
    return name if role in (CATEGORY, KEY_PART) else role


def _gather(schema: Schema, records: Sequence[Any], columns: Cells, prefix: str = "", depth: int = 1) -> bool:
    """Collect cells a column at a time, which keeps the loops in C. False on any surprise."""
    # Records of one length that all have the first one's names have no others, which saves reading every name.
    if set(map(len, records)) == {len(records[0])}:
        found = dict(columns)
        try:
            is_plain = _gather_names(schema, records, set(records[0]), True, found, prefix, depth)
        except KeyError:
            pass
        else:
            columns.update(found)
            return is_plain
    return _gather_names(schema, records, set().union(*records), False, columns, prefix, depth)


def _gather_names(
    schema: Schema, records: Sequence[Any], names: set[Any], in_all: bool, columns: Cells, prefix: str, depth: int
) -> bool:
    if len(names) > MAX_NAMES or depth > MAX_DEPTH:
        return False
    roles = {name: schema.roles.get(f"{prefix}{name}", SKIPPED) for name in names}
    features = {role: name for name, role in roles.items() if role >= 0 and role not in columns}
    if len(features) > FEW_FEATURES and (rows := packed(records, list(features.values()))) is not None:
        columns.update(zip(features, rows.T, strict=True))
        names.difference_update(features.values())
    # A name with no role most likely ends this attempt, so those go first.
    for name in sorted(names, key=lambda name: f"{prefix}{name}" in schema.roles):
        cells = list(map(itemgetter(name), records) if in_all else map(dict.get, records, repeat(name)))
        if not _take(schema, f"{prefix}{name}", cells, columns, depth):
            return False
    return True


def _take(schema: Schema, name: str, cells: Sequence[Any], columns: Cells, depth: int) -> bool:
    role = schema.roles.get(name)
    if role is not None and _slot(name, role) in columns:
        return False
    if role is not None and role >= 0 and (numbers := packed_cells(cells)) is not None:
        columns[role] = numbers
        return True
    kinds = set(map(type, cells))
    if any(issubclass(kind, dict) for kind in kinds):
        inner = cells if len(kinds) == 1 else [_NO_FIELDS if cell is None else cell for cell in cells]
        return kinds <= {dict, type(None)} and _gather(schema, inner, columns, f"{name}.", depth + 1)
    if role is None:
        return schema.stays_blank(name, cells)
    if role not in (TEXT, SKIPPED):
        columns[_slot(name, role)] = list(cells)
    return role != TEXT or kinds <= _NOT_NUMBERS


def _gather_one_by_one(schema: Schema, records: Sequence[Any], first: int, rejected: dict[int, str]) -> Cells:
    columns: Cells = {}
    for index, record in enumerate(records):
        try:
            if not isinstance(record, Mapping):
                raise InputError(f"it is {reprlib.repr(record):.40}, not an object with named fields")
            flat = flatten(record)
            schema.meet(flat, first + index)
        except InputError as error:
            rejected[first + index] = str(error)
            continue
        for name, value in flat.items():
            role = schema.roles.get(name, SKIPPED)
            if role not in (TEXT, SKIPPED):
                if (slot := _slot(name, role)) not in columns:
                    columns[slot] = [None] * len(records)
                columns[slot][index] = value
    return columns


def gather(schema: Schema, records: Sequence[Any], rejected: dict[int, str], first: int = 0) -> Cells:
    """Gather by column, and after a surprise try each part, so that one odd record does not slow a whole batch."""
    columns: Cells = {}
    if isinstance(records, UniformRecords):
        if records and all(_take(schema, name, cells, columns, 1) for name, cells in records.cells.items()):
            return columns
    elif set(map(type, records)) == {dict} and _gather(schema, records, columns):
        return columns
    if len(records) <= FEW_RECORDS:
        return _gather_one_by_one(schema, records, first, rejected)
    columns, step = {}, max(FEW_RECORDS, len(records) // 8)
    for start in range(0, len(records), step):
        for slot, cells in gather(schema, records[start : start + step], rejected, first + start).items():
            if slot not in columns:
                columns[slot] = [None] * len(records)
            columns[slot][start : start + len(cells)] = cells if isinstance(cells, list) else cells.tolist()
    return columns
