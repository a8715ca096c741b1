"""The whole way from records to the rows that the models judge."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import chain, islice
from typing import Any

import msgspec

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.records import READ_BATCH, History, Key, NameProblem, Sample, Table, epoch_seconds
from stream_ocsvm.records.history import HistoryBuilder
from stream_ocsvm.records.name_problems import name_problems
from stream_ocsvm.records.per_key import PerKey
from stream_ocsvm.records.reader import Reader

from .categories import Memory, RareValues
from .findings import Finding, Verdicts, is_tolerated, raise_alert, withdraw_alert
from .usual import Usual
from .windowing import Windowing
from .windows import Track

OnProblem = Callable[[int, str, bool], None]


class Intake:
    """Reads records into tables and, if the settings ask, counts them into windows and watches their categories.

    Each table must be judged, and its verdicts given to `review`, before the next is taken.
    `features` names the columns of a saved or starting model, and `saved` is what `export` returned.
    """

    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), saved: Mapping[str, Any] | None = None
    ) -> None:
        saved, width = saved or {}, settings.window_seconds()
        self._settings = settings
        self._seed: Intake | None = None
        self._reader = Reader(settings, saved.get("record_fields", ()) if width else features, saved)
        self.schema = self._reader.schema
        self._usual = PerKey(Usual, self._starting_usual, settings.max_keys)
        self._memories = PerKey(Memory, self._starting_memory, settings.max_keys)
        self._stores: dict[str, PerKey[Any]] = {
            "readings": self._reader.rates.readings,
            "usual": self._usual,
            "categories": self._memories,
        }
        self._windowing = (
            Windowing(settings, width, self._reader, self._usual, features, saved.get("windows", {})) if width else None
        )
        self._tracks = self._windowing.windows.tracks if self._windowing else {}
        self._rare = RareValues(settings, self._memories) if settings.categories and not width else None
        self._records: Sequence[Any] = ()  # of the latest batch
        self.fields = self._windowing.rows.fields if self._windowing else self.schema.features  # changed in place
        self.needs_bands = bool(self._windowing and self._windowing.has_forecasts)  # in the verdicts to review

    @property
    def watched(self) -> list[str]:
        """`fields`, less those that have gone or are ignored."""
        free = set(self._windowing.rows.free if self._windowing else self.schema.free)
        return [name for column, name in enumerate(self.fields) if column not in free]

    @property
    def time_field(self) -> str | None:
        return self.schema.time_field

    def labels(self, key: Key) -> dict[str, str]:
        return self._reader.labels(key)

    def seconds_of(self, time: Any) -> float:
        """Read the time of one of a table's rows."""
        return epoch_seconds(time) if self._windowing else self._reader.clock.peek(time)

    def rules_out(self, name: str) -> bool:
        """Whether the settings keep a model from having a column of this name."""
        field = self._windowing.field_of(name) if self._windowing else name
        if field is None or (self._windowing and field in self._windowing.rows.shares):
            return field is not None and self.schema.is_ignored(field)
        return self.schema.rules_out(field)

    def describe(self) -> str:
        return self.schema.describe()

    def name_problems(self) -> list[NameProblem]:
        return name_problems(self.schema)

    def read(self, records: Sequence[Any], keys: Sequence[Key] | None = None, strict: bool = False) -> Iterable[Table]:
        """Give at least one table. Their indices are those of the whole batch."""
        self._records = records
        tables = self._reader.read(records, keys, strict)
        return self._windowing.read(tables) if self._windowing else tables

    def advance(self, seconds: float) -> Iterable[Table]:
        """Close the windows that end in these further seconds of the wall clock, in which no record came."""
        if not self._windowing:
            return [Table.empty(len(self.fields))]
        return self._windowing.tables(self._windowing.windows.advance(seconds))

    def flush(self) -> Iterable[Table]:
        """Close every window, since the stream has ended."""
        self._reader.end()
        if not self._windowing:
            return [Table.empty(len(self.fields))]
        return self._windowing.tables(self._windowing.windows.flush())

    def review(self, table: Table, verdicts: Verdicts) -> None:
        """Add the alerts that come from counting, and withdraw those that chance or a series' tolerance explains."""
        if self._windowing:
            self._windowing.review(verdicts)
            return
        if verdicts.because and (self.schema.has_samples or self._reader.rated):
            self._review_series(table, verdicts)
        if self._rare:
            findings: dict[int, list[Finding]] = defaultdict(list)
            for row, finding in self._rare.find(table, self._reader.start):
                findings[row].append(finding)
            for row, own in findings.items():
                raise_alert(verdicts, row, own)

    def _review_series(self, table: Table, verdicts: Verdicts) -> None:
        for row, causes in list(verdicts.because.items()):
            for cause in causes:
                if cause["feature"] in self._reader.rated.get(row, ()):
                    aspect = cause["aspect"]
                    cause["aspect"] = aspect.replace("value", "rate") if "value" in aspect else f"rate's {aspect}"
            record = self._records[table.used.item(row)]
            if isinstance(record, Sample) and all(
                is_tolerated(self._settings, record.name, cause["value"], cause["expected"]) for cause in causes
            ):
                withdraw_alert(verdicts, row)

    def read_history(self, records: Iterable[Any], on_problem: OnProblem | None = None) -> History:
        """Forget every key, and return the rows of records that are normal, holding a batch of them at a time."""
        history = HistoryBuilder()
        for table in self._tables_of_history(iter(records), on_problem or (lambda *_: None)):
            if self._windowing:
                self._windowing.learn()
            elif self._rare:
                list(self._rare.find(table, self._reader.start))
            history.add(table)
        return history.finish(len(self.fields))

    def _tables_of_history(self, records: Iterator[Any], on_problem: OnProblem) -> Iterator[Table]:
        self._seed, count = None, 0
        if self._windowing:
            self._windowing.windows.flush()
        for key in self.keys:
            self.drop_key(key)
        while batch := list(islice(records, READ_BATCH)):
            for table in self.read(batch):
                rejected = dict(table.rejected)
                for index, cause in sorted(table.rejected + table.flawed):
                    on_problem(count + index, cause, index in rejected)
                yield table
            count += len(batch)
        self._records = ()
        yield from self.flush()

    def start_from(self, seed: "Intake | None") -> None:
        """Let new keys start from what this seed has learned of them, or else of records without a key."""
        self._seed = seed
        if seed:
            self.schema.has_samples |= seed.schema.has_samples
            self._reader.clock.order = self._reader.clock.order or seed._reader.clock.order
            if self._windowing and seed._windowing and not self._windowing.rows.shares:
                self._windowing.rows.shares.update(deepcopy(seed._windowing.rows.shares))

    def _starting_usual(self, key: Key) -> Usual:
        lent = self._seed._usual if self._seed else None
        return (lent and (lent.copy_of(key) or lent.copy_of(None))) or Usual()

    def _starting_memory(self, key: Key) -> Memory:
        lent = self._seed._memories if self._seed else None
        return (lent and (lent.copy_of(key) or lent.copy_of(None))) or {}

    @property
    def keys(self) -> list[Key]:
        """Those that have state here."""
        return list(dict.fromkeys(chain(self._tracks, *(store.by_key for store in self._stores.values()))))

    def is_warm(self, key: Key) -> bool:
        """Whether a key's categories can alert, though it may have no number for a model to learn."""
        return any(counts.seen >= self._settings.warmup for counts in self._memories.by_key.get(key, {}).values())

    def accept(self, key: Key) -> None:
        """Make what a key last alerted on normal."""
        if self._rare:
            self._rare.accept(key)
        if usual := self._usual.by_key.get(key):
            usual.accept()
            self._usual.changed.add(key)

    def drop_key(self, key: Key) -> None:
        """Forget what was learned of a key. Records in its open windows still count."""
        for store in self._stores.values():
            store.drop(key)
        if self._windowing:
            self._windowing.windows.drop(key)

    def take_changed_keys(self) -> set[Key]:
        sets = [store.changed for store in self._stores.values()]
        sets += [self._windowing.windows.changed] if self._windowing else []
        changed: set[Key] = set().union(*sets)
        for keys in sets:
            keys.clear()
        return changed

    def export(self) -> dict[str, Any]:
        """Everything but the keys' own state."""
        windows = (
            {"windows": self._windowing.export(), "record_fields": self.schema.features} if self._windowing else {}
        )
        return self._reader.export() | windows

    def export_key(self, key: Key) -> dict[str, Any] | None:
        parts = {name: store.export(key) for name, store in self._stores.items()} | {"windows": self._tracks.get(key)}
        return {name: part for name, part in parts.items() if part is not None} or None

    def restore_key(self, key: Key, saved: Mapping[str, Any] | None) -> None:
        for name, part in (saved or {}).items():
            if name == "windows":
                self._tracks[key] = msgspec.convert(part, Track)
            else:
                self._stores[name].restore(key, part)
