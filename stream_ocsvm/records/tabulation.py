"""Turns a batch of records into a table: rows of numbers, with their keys, times and categories."""

import math
import reprlib
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import eq, itemgetter
from typing import Any, overload

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from .keys import as_name, fields_key, key_labels
from .names import MAX_DEPTH, MAX_NAMES, flatten, folded
from .numbers import NOT_PLAIN, as_numbers, packed, packed_cells, values_getter
from .schema import CATEGORY, KEY, KEY_PART, SKIPPED, TEXT, TIME, Schema
from .table import Key, Table, taken
from .times import ParsedTimes, TimeReader

MAX_KEY_LENGTH = 1024
MAX_CATEGORY_LENGTH = 100
FEW_RECORDS = 64
FEW_FEATURES = 8  # up to so many are packed faster field by field than record by record

Cells = dict[int | str, Any]  # a cell for each record: by role, or by name where several fields share a role

_NO_FIELDS: dict[str, Any] = {}
_NOT_NUMBERS = {str, list, type(None)}
_PLAIN_NAMES = {str, int, type(None)}  # equal cells of these kinds have the same text, as True and 1 have not
_FIRST = np.zeros(1, np.intp)
_FIRST.flags.writeable = False
_SCALARS = {str, int, float, bool, type(None)}


class UniformRecords(Sequence[dict[str, Any]]):
    """Records that all have the same fields. A dict is made only for one that is looked at."""

    def __init__(self, cells: Mapping[str, Sequence[Any]]) -> None:
        self.cells = cells  # by field; an attribute `columns` would make this look like a data frame
        self._length = len(next(iter(cells.values())))

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, at: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, at: slice) -> "UniformRecords": ...
    def __getitem__(self, at: int | slice) -> "dict[str, Any] | UniformRecords":
        if isinstance(at, slice):
            return UniformRecords({name: cells[at] for name, cells in self.cells.items()})
        return {name: own.item(at) if isinstance(own, np.ndarray) else own[at] for name, own in self.cells.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(dict, map(zip, repeat(list(self.cells)), zip(*map(_listed, self.cells.values()), strict=True)))


def _listed(cells: Sequence[Any]) -> Sequence[Any]:
    """An array's numbers as Python's own."""
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def tabulate(
    schema: Schema, clock: TimeReader | None, records: Sequence[Any], keys: Sequence[Key] | None, skipped: Iterable[int]
) -> Table:
    """Read records, teaching the schema any new fields. `keys` is used if the settings name no key field.

    The times are read if there is a `clock`. The `skipped` records give neither a row nor a problem.
    """
    count = len(records)
    rejected: dict[int, str] = {}
    flawed: dict[int, str] = {}
    columns = _gather(schema, records, rejected)
    times = columns.get(TIME) or [None] * count
    table = Table(np.arange(count), _rows(schema, columns, count, flawed), None, times, None, [], [], consumed=count)
    if schema.settings.categories:
        table.categories = {name: _categories(own) for name, own in _named_cells(schema, columns, CATEGORY).items()}
    if not schema.settings.window:
        _reject_the_empty(schema, table, flawed, rejected)
    key_cells = _key_cells(schema, columns, table) if schema.settings.key else keys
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


class SingleRecordTabulator:
    """Makes the table of one flat record that is like the one before it, in a tenth of `tabulate`'s time."""

    def __init__(self, schema: Schema, record: dict[str, Any], clock: TimeReader | None) -> None:
        by_role = {schema.roles[name]: name for name in record}
        self._length, self._clock, self._has_key = len(record), clock, bool(schema.settings.key)
        self._key, self._time = by_role.get(KEY), by_role.get(TIME)
        self._others = [
            (name, {str} if schema.roles[name] == TEXT else _SCALARS) for name in record if schema.roles[name] < 0
        ]
        self._shape = 1, len(schema.features)
        self._values_of = values_getter([by_role[column] for column in range(len(schema.features))])
        self._pack_into = struct.Struct(f"{len(schema.features)}d").pack_into

    @classmethod
    def like(cls, record: Any, schema: Schema, clock: TimeReader | None) -> "SingleRecordTabulator | None":
        """Return None unless the record has each feature once, and nothing that needs more than a look."""
        if type(record) is not dict or not schema.features or not schema.needs_numbers or schema.has_samples:
            return None
        if not record.keys() <= schema.roles.keys():
            return None
        roles = sorted(role for name in record if (role := schema.roles[name]) not in (TEXT, SKIPPED))
        is_plain = all(roles.count(role) <= 1 for role in (KEY, TIME))
        others = [role for role in roles if role not in (KEY, TIME)]
        return cls(schema, record, clock) if is_plain and others == list(range(len(schema.features))) else None

    def read(self, record: Any, keys: Sequence[Key] | None) -> Table | None:
        """Return None if the record must go the long way."""
        if type(record) is not dict or len(record) != self._length:
            return None
        rows: Any = np.empty(self._shape)
        try:
            values = self._values_of(record)
            self._pack_into(rows, 0, *values)
            for name, kinds in self._others:
                if type(record[name]) not in kinds:
                    return None
            if not math.isfinite(math.fsum(values)):
                return None
        except (*NOT_PLAIN, ValueError):  # the last for infinities of both signs
            return None
        if self._has_key:
            keys = (record.get(self._key),)
        if keys is not None and not (type(key := keys[0]) is str and key.isascii() and len(key) <= MAX_KEY_LENGTH):
            return None
        time = record.get(self._time)
        table = Table(_FIRST, rows, None if keys is None else [key], [time], None, [], [], None, 1)
        if self._clock:
            try:
                seconds, offset = self._clock.read(time)
            except InputError:
                return None
            table.seconds, table.offsets = np.array([seconds]), np.array([offset]) if offset else None
        return table


# From records to cells, by role


def _gather(schema: Schema, records: Sequence[Any], rejected: dict[int, str], first: int = 0) -> Cells:
    """Gather by column, and after a surprise try each part, so that one odd record does not slow a whole batch."""
    columns: Cells = {}
    if isinstance(records, UniformRecords):
        if records and all(_take(schema, name, cells, columns, 1) for name, cells in records.cells.items()):
            return columns
    elif set(map(type, records)) == {dict} and _gather_by_column(schema, records, columns):
        return columns
    if len(records) <= FEW_RECORDS:
        return _gather_one_by_one(schema, records, first, rejected)
    columns, step = {}, max(FEW_RECORDS, len(records) // 8)
    for start in range(0, len(records), step):
        for slot, cells in _gather(schema, records[start : start + step], rejected, first + start).items():
            if slot not in columns:
                columns[slot] = [None] * len(records)
            columns[slot][start : start + len(cells)] = _listed(cells)
    return columns


def _slot(name: str, role: int) -> int | str:
    return name if role in (CATEGORY, KEY_PART) else role


def _gather_by_column(schema: Schema, records: Sequence[Any], columns: Cells, prefix: str = "", depth: int = 1) -> bool:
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
    if role == TIME and isinstance(cells, ParsedTimes):
        columns[role] = cells
        return True
    kinds = set(map(type, cells := _listed(cells)))
    if any(issubclass(kind, dict) for kind in kinds):
        inner = cells if len(kinds) == 1 else [_NO_FIELDS if cell is None else cell for cell in cells]
        return kinds <= {dict, type(None)} and _gather_by_column(schema, inner, columns, f"{name}.", depth + 1)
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


# From cells to the columns of a table


def _rows(schema: Schema, columns: Cells, count: int, flawed: dict[int, str]) -> Array:
    values = np.full((len(schema.features), count), np.nan)
    for role in sorted(role for role in columns if isinstance(role, int) and role >= 0):
        cells = columns[role]
        values[role], others = (cells, []) if isinstance(cells, np.ndarray) else as_numbers(cells)
        for index in others:
            flawed.setdefault(
                index,
                f"field {schema.features[role]!r:.80} holds {reprlib.repr(cells[index]):.40}, which is not a number; "
                "correct it, or leave the field out with `ignore`",
            )
    return values.T


def _key_cells(schema: Schema, columns: Cells, table: Table) -> list[Any]:
    """Return each record's key, and leave in the table the labels of those that are made of several fields."""
    whole: list[Any] = columns.get(KEY, [None] * table.consumed)
    if not (parts := _named_cells(schema, columns, KEY_PART)):
        return whole
    spelling = {folded(name): name for name in schema.settings.key_fields()}
    names = [spelling.get(folded(name), name) for name in parts]
    texts = (cells if set(map(type, cells)) <= _PLAIN_NAMES else map(as_name, cells) for cells in parts.values())
    values = list(zip(*texts, strict=True))
    labels = {cells: key_labels(zip(names, cells, strict=True)) for cells in set(values)}
    keys = {cells: fields_key(own) for cells, own in labels.items()}
    table.key_labels = {keys[cells]: own for cells, own in labels.items()}
    return [cell if key is None else key for cell, key in zip(whole, map(keys.__getitem__, values), strict=True)]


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
    used = np.delete(table.used, list(indices))
    for name in ("used", "rows", "keys", "times", "seconds", "offsets"):
        setattr(table, name, taken(getattr(table, name), used))
    table.categories = table.categories and {name: taken(cells, used) for name, cells in table.categories.items()}
