"""Turns a batch of records into a table: rows of numbers, with their keys, times and categories."""

import reprlib
from collections.abc import Collection, Iterable, Sequence
from operator import eq
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.snapshots.container import can_hold

from .gathering import Cells, gather
from .keys import as_name, fields_key
from .names import folded
from .schema import CATEGORY, KEY, KEY_PART, TIME, Schema, as_number
from .table import Key, Table
from .times import TimeReader

MAX_KEY_LENGTH = 1024
MAX_CATEGORY_LENGTH = 100

_EMPTY_CELLS: dict[Any, Any] = {None: np.nan, "": np.nan}
_PLAIN_NAMES = {str, int, type(None)}  # equal cells of these kinds have the same text, as True and 1 have not


def _numbers(cells: Any, name: str, flawed: dict[int, str]) -> Any:
    if isinstance(cells, np.ndarray):
        return cells
    try:
        filled: Iterable[Any] = map(_EMPTY_CELLS.get, cells, cells)
        return np.fromiter(map(float, filled), float, len(cells))
    except (TypeError, ValueError, OverflowError):
        numbers = list(map(as_number, cells))
    for index, number in enumerate(numbers):
        if number is None:
            flawed.setdefault(
                index,
                f"field {name!r:.80} holds {reprlib.repr(cells[index]):.40}, which is not a number; "
                "correct it, or leave the field out with `ignore`",
            )
    return numbers


def _rows(schema: Schema, columns: Cells, count: int, flawed: dict[int, str]) -> Array:
    values = np.full((len(schema.features), count), np.nan)
    for role in sorted(role for role in columns if isinstance(role, int) and role >= 0):
        values[role] = _numbers(columns[role], schema.features[role], flawed)
    return values.T


def _keys_of_parts(schema: Schema, parts: dict[str, list[Any]]) -> list[Key]:
    spelling = {folded(name): name for name in schema.settings.key_fields()}
    names = [spelling.get(folded(name), name) for name in parts]
    columns = (cells if set(map(type, cells)) <= _PLAIN_NAMES else map(as_name, cells) for cells in parts.values())
    values = list(zip(*columns, strict=True))
    keys = {cells: fields_key(zip(names, cells, strict=True)) for cells in set(values)}
    return list(map(keys.__getitem__, values))


def _key_cells(schema: Schema, columns: Cells, count: int) -> list[Any]:
    cells: list[Any] = columns.get(KEY, [None] * count)
    if parts := _named_cells(schema, columns, KEY_PART):
        return [cell if key is None else key for cell, key in zip(cells, _keys_of_parts(schema, parts), strict=True)]
    return cells


def _keys(cells: Sequence[Any], rejected: dict[int, str]) -> list[Key]:
    if set(map(type, cells)) == {str} and max(map(len, cells)) <= MAX_KEY_LENGTH and can_hold("".join(cells)):
        return list(cells)
    keys = list(map(as_name, cells))
    for index, key in enumerate(keys):
        if key is not None and len(key) > MAX_KEY_LENGTH:
            rejected.setdefault(index, f"its key is longer than {MAX_KEY_LENGTH} characters; choose another `key`")
        elif key is not None and not can_hold(key):
            rejected.setdefault(index, f"its key {key!r:.80} is not valid Unicode; correct it")
    return keys


def _category(cell: Any) -> str | None:
    name = str(cell).lower() if isinstance(cell, bool) else as_name(cell)
    return name[:MAX_CATEGORY_LENGTH].encode(errors="replace").decode() if name else None


def _categories(cells: list[Any]) -> list[str | None]:
    if not set(map(type, cells)) <= _PLAIN_NAMES:
        return list(map(_category, cells))
    names = {cell: _category(cell) for cell in set(cells)}
    return cells if all(map(eq, names, names.values())) else list(map(names.__getitem__, cells))


def _named_cells(schema: Schema, columns: Cells, role: int) -> dict[str, list[Any]]:
    names = sorted(name for name in columns if isinstance(name, str) and schema.roles[name] == role)
    return {name: columns[name] for name in names}


def _reject_the_empty(schema: Schema, table: Table, flawed: dict[int, str], rejected: dict[int, str]) -> None:
    is_number = np.isfinite(table.rows)
    if is_number.size and is_number.all():
        return
    categories = list((table.categories or {}).values())
    cause = "it has no number in any watched field" + (", and no category" if schema.settings.categories else "")
    for index in np.flatnonzero(~is_number.any(axis=1)).tolist():
        if not any(cells[index] for cells in categories):
            rejected.setdefault(index, flawed.get(index, cause))


def _leave_out(table: Table, indices: Collection[int]) -> None:
    table.used = used = np.delete(table.used, list(indices))

    def kept(cells: list[Any]) -> list[Any]:
        return list(map(cells.__getitem__, used.tolist()))

    table.rows, table.times, table.keys = table.rows[used], kept(table.times), table.keys and kept(table.keys)
    table.seconds, table.offsets = (None if own is None else own[used] for own in (table.seconds, table.offsets))
    table.categories = table.categories and {name: kept(cells) for name, cells in table.categories.items()}


def tabulate(
    schema: Schema, clock: TimeReader | None, records: Sequence[Any], keys: Sequence[Key] | None, skipped: Iterable[int]
) -> Table:
    """Read records, teaching the schema any new fields. `keys` is used if the settings name no key field.

    The times are read if there is a `clock`. The `skipped` records give neither a row nor a problem.
    """
    count = len(records)
    rejected: dict[int, str] = {}
    flawed: dict[int, str] = {}
    columns = gather(schema, records, rejected)
    times = columns.get(TIME) or [None] * count
    table = Table(np.arange(count), _rows(schema, columns, count, flawed), None, times, None, [], [], consumed=count)
    if schema.settings.categories:
        table.categories = {name: _categories(own) for name, own in _named_cells(schema, columns, CATEGORY).items()}
    if not schema.settings.window:
        _reject_the_empty(schema, table, flawed, rejected)
    key_cells = _key_cells(schema, columns, count) if schema.settings.key else keys
    table.keys = None if key_cells is None else _keys(key_cells, rejected)
    if clock:
        table.seconds, table.offsets = clock.read_many(times, rejected)
        for index in np.flatnonzero(np.isnan(table.seconds)).tolist() if schema.settings.window else ():
            rejected.setdefault(index, "it has no time, which `window` needs; name its field with `time`")

    table.flawed = [flaw for flaw in sorted(flawed.items()) if flaw[0] not in rejected]
    silent = {index for index in skipped if index < count}
    table.rejected = [problem for problem in sorted(rejected.items()) if problem[0] not in silent]
    if unused := silent.union(rejected):
        _leave_out(table, unused)
    return table
