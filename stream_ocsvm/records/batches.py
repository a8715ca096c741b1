"""Turns a batch of records into rows of numbers, with their keys and times."""

import array
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from .packing import packed
from .schema import KEY, MAX_NAMES, SKIPPED, TEXT, TIME, Schema, as_number
from .table import Key, Problem, Table
from .times import epoch_seconds, uniform_seconds

__all__ = ["READ_BATCH", "Key", "Problem", "Table", "flatten", "read", "read_all"]

MAX_DEPTH = 16
MAX_KEY_LENGTH = 1024
READ_BATCH = 4096
FEW_RECORDS = 64

Cells = dict[int, Any]  # by role, a cell for each record

_NO_FIELDS: dict[str, Any] = {}
_EMPTY_CELLS: dict[Any, Any] = {None: np.nan, "": np.nan}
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


def _gather(schema: Schema, records: Sequence[Any], columns: Cells, prefix: str = "", depth: int = 1) -> bool:
    """Collect each role's cells a column at a time, which keeps the loops in C. False on any surprise."""
    names = set().union(*records)
    if len(names) > MAX_NAMES or depth > MAX_DEPTH:
        return False
    roles = {name: schema.roles.get(f"{prefix}{name}", SKIPPED) for name in names}
    features = {role: name for name, role in roles.items() if role >= 0 and role not in columns}
    if (rows := packed(records, list(features.values()))) is not None:
        columns.update(zip(features, rows.T, strict=True))
        names.difference_update(features.values())
    for name in names:
        cells = list(map(dict.get, records, repeat(name)))
        role = schema.roles.get(f"{prefix}{name}")
        if role in columns:
            return False
        if role is not None and role >= 0:
            try:
                columns[role] = array.array("d", cells)
                continue
            except (TypeError, OverflowError):
                pass
        kinds = set(map(type, cells))
        if any(issubclass(kind, dict) for kind in kinds):
            inner = cells if len(kinds) == 1 else [_NO_FIELDS if cell is None else cell for cell in cells]
            if not kinds <= {dict, type(None)} or not _gather(schema, inner, columns, f"{prefix}{name}.", depth + 1):
                return False
        elif role is None:
            if not schema.stays_blank(f"{prefix}{name}", cells):
                return False
        elif role == TEXT and not kinds <= _NOT_NUMBERS:
            return False
        elif role not in (TEXT, SKIPPED):
            columns[role] = cells
    return True


def _gather_one_by_one(schema: Schema, records: Sequence[Any], first: int, rejected: dict[int, str]) -> Cells:
    columns: Cells = {}
    for index, record in enumerate(records):
        try:
            if not isinstance(record, Mapping):
                raise InputError(f"it is {reprlib.repr(record):.40}, not an object with named fields")
            flat = flatten(record)
            schema.meet(flat)
        except InputError as error:
            rejected[first + index] = str(error)
            continue
        for name, value in flat.items():
            role = schema.roles.get(name, SKIPPED)
            if role not in (TEXT, SKIPPED):
                if role not in columns:
                    columns[role] = [None] * len(records)
                columns[role][index] = value
    return columns


def _cells(schema: Schema, records: Sequence[Any], first: int, rejected: dict[int, str]) -> Cells:
    """Gather by column, and after a surprise try each part, so that one odd record does not slow a whole batch."""
    columns: Cells = {}
    if set(map(type, records)) <= {dict} and _gather(schema, records, columns):
        return columns
    if len(records) <= FEW_RECORDS:
        return _gather_one_by_one(schema, records, first, rejected)
    columns = {}
    for start in range(0, len(records), FEW_RECORDS):
        for role, cells in _cells(schema, records[start : start + FEW_RECORDS], first + start, rejected).items():
            if role not in columns:
                columns[role] = [None] * len(records)
            columns[role][start : start + len(cells)] = cells
    return columns


def _numbers(cells: Any, name: str, flawed: dict[int, str]) -> Any:
    if isinstance(cells, array.array | np.ndarray):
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


def _key(cell: Any) -> Key:
    """7, 7.0 and "7" are one key, as a CSV file and its JSON twin would have it."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else None if cell != cell else str(cell)
    return cell if cell is None else str(cell)


def _keys(cells: Sequence[Any], rejected: dict[int, str]) -> list[Key]:
    if set(map(type, cells)) == {str} and max(map(len, cells)) <= MAX_KEY_LENGTH and can_hold("".join(cells)):
        return list(cells)
    keys = list(map(_key, cells))
    for index, key in enumerate(keys):
        if key is not None and len(key) > MAX_KEY_LENGTH:
            rejected.setdefault(index, f"its key is longer than {MAX_KEY_LENGTH} characters; choose another `key`")
        elif key is not None and not can_hold(key):
            rejected.setdefault(index, f"its key {key!r:.80} is not valid Unicode; correct it")
    return keys


def _seconds(cells: Sequence[Any], time_format: str | None, rejected: dict[int, str]) -> Array:
    if time_format is None and (uniform := uniform_seconds(cells)) is not None:
        return uniform
    seconds = []
    for index, cell in enumerate(cells):
        try:
            seconds.append(epoch_seconds(cell, time_format))
        except InputError as error:
            rejected.setdefault(index, str(error))
            seconds.append(np.nan)
    return np.array(seconds)


def _tabulate(schema: Schema, records: Sequence[Any], keys: Sequence[Key] | None) -> Table:
    settings, count = schema.settings, len(records)
    rejected: dict[int, str] = {}
    flawed: dict[int, str] = {}
    columns = _cells(schema, records, 0, rejected)

    values = np.full((len(schema.features), count), np.nan)
    for role in sorted(columns):
        if role >= 0:
            values[role] = _numbers(columns[role], schema.features[role], flawed)
    for index in np.flatnonzero(~np.isfinite(values).any(axis=0)).tolist():
        rejected.setdefault(index, flawed.get(index, "it has no number in any watched field"))

    key_cells = columns.get(KEY, [None] * count) if settings.key else keys
    row_keys = None if key_cells is None else _keys(key_cells, rejected)
    times = columns.get(TIME, [None] * count)
    seconds = _seconds(times, settings.time_format, rejected) if schema.reads_time else None

    used, rows = np.arange(count), values.T
    if rejected:
        used = np.delete(used, list(rejected))
        rows, times = rows[used], [times[index] for index in used]
        row_keys = row_keys and [row_keys[index] for index in used]
        seconds = None if seconds is None else seconds[used]
    kept_flaws = [flaw for flaw in sorted(flawed.items()) if flaw[0] not in rejected]
    return Table(used, rows, row_keys, times, seconds, sorted(rejected.items()), kept_flaws)


def read(schema: Schema, records: Sequence[Any], keys: Sequence[Key] | None = None, strict: bool = False) -> Table:
    """Read records, teaching the schema any new fields. `keys` is used if the settings name no key field.

    With `strict`, the first record with a problem is rejected, and neither it nor those after it leave a trace.
    """
    go_back = schema.bookmark() if strict else None
    table = _tabulate(schema, records, keys)
    if go_back and (problems := table.rejected + table.flawed):
        go_back()
        index, cause = min(problems)
        table = _tabulate(schema, records[:index], None if keys is None else keys[:index])
        table.rejected = [(index, cause)]
    schema.announce()
    return table


def read_all(
    schema: Schema, records: Iterable[Any], on_problem: Callable[[int, str, bool], None] | None = None
) -> tuple[Array, list[Key] | None, Array | None]:
    """Return the rows, keys and seconds of any number of records, holding only a batch of them at a time."""
    parts: list[Array] = []
    keys: list[Key] = []
    seconds: list[Array] = []
    remaining, count = iter(records), 0
    while batch := list(islice(remaining, READ_BATCH)):
        table = read(schema, batch)
        if on_problem is not None:
            rejected = dict(table.rejected)
            for index, cause in sorted(table.rejected + table.flawed):
                on_problem(count + index, cause, index in rejected)
        count += len(batch)
        parts.append(table.rows)
        keys += table.keys or []
        seconds += [] if table.seconds is None else [table.seconds]
    rows, start = np.full((sum(map(len, parts)), len(schema.features)), np.nan), 0
    for part in parts:  # earlier ones lack the fields that came later
        rows[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return rows, keys or None, np.concatenate(seconds) if seconds else None
