"""The whole way from records to the rows that the models judge."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.records import History, Key, NameProblem, Table, batches, epoch_seconds
from stream_ocsvm.records.counting import CountingCheck
from stream_ocsvm.records.schema import Schema


class Intake:
    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), saved: dict[str, Any] | None = None
    ) -> None:
        self.schema = Schema(settings, features, (saved or {}).get("roles"))
        self.fields = self.schema.features
        self._counting = CountingCheck(self.schema)

    @property
    def watched(self) -> list[str]:
        return list(self.fields)

    @property
    def keys(self) -> list[Key]:
        return []

    @property
    def time_field(self) -> str | None:
        return self.schema.time_field

    def read(self, records: Sequence[Any], keys: Sequence[Key] | None = None, strict: bool = False) -> Iterator[Table]:
        table = batches.read(self.schema, records, keys, strict)
        table.consumed = len(table.used) if strict else len(records)
        self._counting.see(table.rows, table.keys)
        yield table

    def read_history(
        self, records: Iterable[Any], on_problem: Callable[[int, str, bool], None] | None = None
    ) -> History:
        rows, keys, seconds = batches.read_all(self.schema, records, on_problem)
        self._counting.see(rows, keys)
        return History(rows, keys, seconds, None)

    def advance(self, seconds: float) -> Iterator[Table]:
        yield Table.empty(len(self.fields))

    def flush(self) -> Iterator[Table]:
        yield Table.empty(len(self.fields))

    def review(self, table: Table, verdicts: Any) -> None:
        pass

    def labels(self, key: Key) -> dict[str, str]:
        return {self.schema.settings.key: key} if self.schema.settings.key and key is not None else {}

    def seconds_of(self, time: Any) -> float:
        return epoch_seconds(time, self.schema.settings.time_format)

    def rules_out(self, field: str) -> bool:
        return self.schema.rules_out(field)

    def describe(self) -> str:
        return self.schema.describe()

    def name_problems(self) -> list[NameProblem]:
        return self.schema.name_problems()

    def export(self) -> dict[str, Any]:
        return {"roles": self.schema.roles}

    def export_key(self, key: Key) -> dict[str, Any] | None:
        return None

    def restore_key(self, key: Key, saved: dict[str, Any] | None) -> None:
        pass

    def start_from(self, seed: "Intake | None") -> None:
        pass

    def accept(self, key: Key) -> None:
        pass

    def drop_key(self, key: Key) -> None:
        pass

    def take_changed_keys(self) -> set[Key]:
        return set()
