"""From the records, arrays and data frames that users have to the rows that the engine takes."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from stream_ocsvm.config.parameters import MAX_FEATURES, suggestion
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError

from .names import folded, in_natural_order
from .numbers import as_numbers, packed

Record = Mapping[Any, Any]


def _feature(cells: list[Any], name: Hashable) -> Array:
    numbers, others = as_numbers(cells)
    if others:
        raise InputError(
            f"Feature {name!r} holds {cells[others[0]]!r:.60}, which is not a number. "
            "Encode it as one, or drop it, for example with river.compose.Discard."
        )
    return numbers


def _lack_of(name: Hashable, given: Iterable[Hashable], lead: str) -> InputError:
    return InputError(
        f"{lead} {name!r}, which the model has learned.{suggestion(str(name), map(str, given))} "
        "Use the names in feature_names_, with NaN where a value is missing."
    )


def as_record(row: Any) -> Any:
    """A row of a data frame keeps its labels, where as a sequence it would be read by position."""
    return row.to_dict() if hasattr(row, "to_dict") else row


class Columns:
    """The features that an estimator has met.

    `names` is the order in which the user gave them. The engine's order is sorted instead, because
    rounding depends on it and verdicts must not depend on the order of a record's keys.
    """

    def __init__(self, names: Iterable[Hashable] = (), order: Iterable[Hashable] = (), is_bare: bool = False) -> None:
        self.names = list(names)
        self.order = list(order)
        self.is_bare = is_bare  # numbered after the columns of an array
        self._known = set(self.names)

    def copy(self) -> "Columns":
        return Columns(self.names, self.order, self.is_bare)

    def _meet(self, names: Iterable[Hashable], learns: bool) -> None:
        new = [name for name in names if name not in self._known]
        if new and self.is_bare and self._known.isdisjoint(names):
            raise InputError(
                f"This model learned from a bare array, so its features are named 0 to {len(self.names) - 1}, "
                f"but these are named {new[:3]!r}. Pass dict(enumerate(values)), or fit on dicts or a data frame."
            )
        if new and learns:
            if len(self.names) + len(new) > MAX_FEATURES:
                raise InputError(
                    f"{len(self.names) + len(new)} features are more than the limit of {MAX_FEATURES}. "
                    "Select fewer, for example with river.compose.Select."
                )
            self.names += new
            self.order += in_natural_order(new)
            self._known.update(new)

    def _refuse_strangers(self, names: Collection[Hashable], is_telling: bool) -> None:
        """Refuse names of which none is known, if that `is_telling` or they are the known ones in other letter case."""
        if self.is_bare or not self.names or not names or not self._known.isdisjoint(names):
            return
        if is_telling or {folded(str(name)) for name in names} == {folded(str(name)) for name in self.names}:
            new = list(names)[:3]
            raise InputError(
                f"This model has the features {self.names[:3]!r}, but none of these, such as {new!r}, is among them."
                f"{suggestion(str(new[0]), map(str, self.names))} Use the names in feature_names_."
            )

    def in_user_order(self, values: Array) -> Array:
        """Reorder the last axis from the engine's order to `names`."""
        position = {name: index for index, name in enumerate(self.order)}
        return values[..., [position[name] for name in self.names]]

    def read(self, table: Any, learns: bool, is_warm: bool = False) -> Array:
        """Return rows in the engine's order. New features are added if `learns`, and otherwise left out.

        Scoring what has no known feature is an error, except for one record that may be sparse: a young model,
        or one with more features than the record, may just not have met them yet.
        """
        if isinstance(table, Mapping):
            raise InputError("Expected many records but got one mapping. Put it in a list, or use the *_one method.")
        if not isinstance(table, np.ndarray):
            if not isinstance(table, Iterable):
                raise InputError(f"Expected an array, a data frame or dicts, but got {table!r:.60}.")
            table = list(table)
            if not table or isinstance(table[0], Mapping):
                if table and self._known.isdisjoint(table[0]):
                    names = dict.fromkeys(name for record in table if isinstance(record, Mapping) for name in record)
                    is_whole = len(table) > 1 or (is_warm and len(names) >= len(self.names))
                    self._refuse_strangers(names, is_whole and not learns)
                if len(table) > 1:
                    self._refuse_misspelling(table)
                return self._read_records(table, learns)
        return self._read_array(table, learns)

    def _read_records(self, records: list[Record], learns: bool) -> Array:
        if set(map(type, records)) == {dict} and set(map(len, records)) == {len(self.order or records[0])}:
            self._meet(records[0], learns)
            if len(records[0]) == len(self.order) and (rows := packed(records, self.order)) is not None:
                return rows
        for index, record in enumerate(records):
            if type(record) is not dict and not isinstance(record, Mapping):
                raise InputError(f"Record {index} is {record!r:.60}, but the first was a dict. Make them all dicts.")
            if not self._known.issuperset(record):
                self._meet(record, learns)
        cells = [[record.get(name) for name in self.order] for record in records]
        try:
            return np.array(cells, float).reshape(len(records), len(self.order))
        except (TypeError, ValueError, OverflowError):
            return np.column_stack([_feature([record.get(name) for record in records], name) for name in self.order])

    def read_columns(self, values: Mapping[Any, Array | list[Any]], count: int, learns: bool) -> Array:
        """Like `read`, for the columns of a data frame, which must have every known feature."""
        self._refuse_strangers(values, not learns)
        self._meet(values, learns)
        rows = np.empty((count, len(self.order)))
        for index, name in enumerate(self.order):
            column = values.get(name, np.nan)
            rows[:, index] = _feature(column, name) if isinstance(column, list) else column
        if missing := [name for name in self.names if name not in values]:
            raise _lack_of(missing[0], values, "The data frame has no column")
        return rows

    def _refuse_misspelling(self, records: list[Any]) -> None:
        """A record may lack a value. But a feature that comes only in another spelling would hide its faults."""
        if strangers := {folded(str(name)) for name in records[0] if name not in self._known}:
            for name in self.names:
                if folded(str(name)) in strangers and not any(isinstance(r, Mapping) and name in r for r in records):
                    raise _lack_of(name, records[0], "No record has the feature")

    def _read_array(self, table: Any, learns: bool) -> Array:
        try:
            rows = table.astype(float).filled(np.nan) if hasattr(table, "filled") else np.asarray(table, float)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The array must hold rows of numbers, all of one length: {error}") from None
        if rows.ndim != 2:
            raise InputError(f"Expected rows and columns, but got shape {rows.shape}. For one feature, reshape(-1, 1).")
        if not self.names:
            self._meet(range(rows.shape[1]), learns)
            self.is_bare = learns
        elif rows.shape[1] != len(self.names):
            raise InputError(
                f"The array has {rows.shape[1]} columns, but the model has {len(self.names)} features. "
                "Give one column for each of feature_names_, with NaN where a value is missing."
            )
        if self.names and self.names == self.order:
            return rows
        position = {name: index for index, name in enumerate(self.names)}
        return rows[:, [position[name] for name in self.order]]
