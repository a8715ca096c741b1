"""The step between reading and judging, in its plainest form: each record is a row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import Key, RecordReader, Table

State = TypeVar("State")


@dataclass(slots=True)
class Rows:
    """A table, and whose each row is: row i belongs to `keys[owners[i]]`."""

    table: Table
    keys: Sequence[Key]
    owners: Array
    gathered: Sequence[Any] = ()  # by row, what a gatherer knows of it beyond the table's numbers

    @classmethod
    def of(cls, table: Table, gathered: Sequence[Any] = ()) -> "Rows":
        if table.keys is None:
            return cls(table, [None] if len(table.used) else [], np.zeros(len(table.used), np.intp), gathered)
        owner = {key: number for number, key in enumerate(dict.fromkeys(table.keys))}
        return cls(table, list(owner), np.fromiter(map(owner.__getitem__, table.keys), np.intp), gathered)

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, rows: Array) -> "Rows":
        return Rows.of(self.table.take(rows), [self.gathered[row] for row in rows.tolist()] if self.gathered else ())

    def counts(self) -> list[int]:
        """Return how many rows each key has."""
        return [len(self.owners)] if len(self.keys) == 1 else np.bincount(self.owners).tolist()

    def last(self) -> list[int]:
        """Return each key's last row."""
        if len(self.keys) == 1:
            return [len(self.owners) - 1]
        rows = np.zeros(len(self.keys), np.intp)
        np.maximum.at(rows, self.owners, np.arange(len(self.owners)))
        return rows.tolist()

    def of_each(self, owners: Sequence[int]) -> list[Array]:
        """Return the rows of each of these keys, in order."""
        if len(self.keys) == 1:
            return [np.arange(len(self.owners))] * len(owners)
        is_wanted = np.zeros(len(self.keys), bool)
        is_wanted[owners] = True
        rows = np.flatnonzero(is_wanted[self.owners])
        rows = rows[np.argsort(self.owners[rows], kind="stable")]
        starts, stops = (self.owners[rows].searchsorted(owners, side).tolist() for side in ("left", "right"))
        return [rows[start:stop] for start, stop in zip(starts, stops, strict=True)]


class Gatherer(Generic[State]):
    """A subclass holds records back in a state for each key, and gives a row once that row is whole.

    `fields` are the columns of stored or borrowed models, and `saved` is what `export` returned.
    """

    late_records = 0  # left out, because their row had been judged

    def __init__(
        self, settings: MonitorSettings, reader: RecordReader, fields: Iterable[str], saved: Mapping[str, Any]
    ) -> None:
        self.settings, self.reader = settings, reader
        self.fields: list[str] = reader.schema.features  # by column of the rows; changed in place

    @property
    def free_columns(self) -> Sequence[int]:
        """Those whose fields have gone, or are ignored."""
        return self.reader.schema.free

    def release(self, columns: Sequence[int]) -> Sequence[int]:
        """Note that the fields in these columns of the records have gone. Return the rows' columns that they free."""
        return columns

    def rules_out(self, field: str) -> bool:
        """Whether the settings keep the rows from having a column of this name."""
        return self.reader.schema.rules_out(field)

    def seconds_of(self, time: Any) -> float:
        """Read the time of a row."""
        return self.reader.clock.peek(time)

    def add(self, records: Rows, states: Sequence[State]) -> Iterable[Rows]:
        """Take in records, given the state of each of `records.keys`. Each lot is judged before the next is made."""
        return (records,)

    def advance(self, seconds: float) -> Iterable[Rows]:
        """Give the rows that end in these further seconds of the wall clock, in which no record came."""
        return ()

    def flush(self) -> Iterable[Rows]:
        """Give all that is held back, since the stream has ended."""
        return ()

    def start(self, key: Key, saved: Any = None) -> State | None:
        """Return the state of a new key, or of a stored one. It is stored as msgspec encodes it."""
        return None

    def reset(self, key: Key, state: State) -> None:
        """Make no row for a key until it has a record again."""

    def drop(self, key: Key) -> None:
        """Note that a key is no longer kept."""

    def start_from(self, seed: "Gatherer[Any]") -> None:
        """Take over what rows need to fit the models of a seed."""

    def export(self) -> dict[str, Any]:
        """All but the keys' own states."""
        return {}
