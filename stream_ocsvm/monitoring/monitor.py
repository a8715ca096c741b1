"""The monitor: records in, alerts and incidents out."""

import hashlib
import logging
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
import orjson

from stream_ocsvm.config.settings import Emit, MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError, SettingsError, SettingsMismatch
from stream_ocsvm.model.detector import Detector
from stream_ocsvm.model.estimators import Estimator, Parts, estimator_from, from_snapshot, parts_of
from stream_ocsvm.records import batches as tables
from stream_ocsvm.records.batches import Key, Problem, Table
from stream_ocsvm.records.counting import CountingCheck
from stream_ocsvm.records.schema import NameProblem, Schema
from stream_ocsvm.snapshots import container, files

from .events import EventBuilder
from .incidents import Event, Rules
from .keys import KeyState, KeyStore
from .silence import Silence, SilenceClock
from .view_models import ViewModels

log = logging.getLogger(__name__)

_EMITS = get_args(Emit)
_WHOLE = reprlib.Repr()  # unlike `repr`, it sorts keys and stops at a depth
_WHOLE.maxdict = _WHOLE.maxlist = _WHOLE.maxstring = _WHOLE.maxother = 4096


@dataclass
class Outcome:
    """What came of a batch. The arrays have an entry for each usable record, as `table` has."""

    events: list[Event]
    causes: list[int]  # for each event, the index of the record that caused it
    alerts: int
    score: Array
    decision: Array
    table: Table

    @property
    def rejected(self) -> list[Problem]:
        """The index and cause of each record that could not be used."""
        return self.table.rejected

    @property
    def flawed(self) -> list[Problem]:
        """The same for records that were judged, but with a value that had to count as missing."""
        return self.table.flawed


def _fingerprint(record: Any) -> str:
    try:
        content = orjson.dumps(record, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # not plain JSON
        content = _WHOLE.repr(record).encode(errors="replace")
    return hashlib.blake2b(content, digest_size=5).hexdigest()


def _not_records(method: str, given: Any) -> str:
    remedy = "Pass frame.to_dict('records')." if hasattr(given, "columns") else "Put them in a list."
    return f"{method} takes a list of records, not a {type(given).__name__}. {remedy}"


class Monitor:
    """Judges records with a model for each key and view. Its verdicts do not depend on batch sizes.

    With a `seed`, a new key starts from the seed's model for that key, or else from its unkeyed one.
    Settings that were not given explicitly then come from the seed too.
    Settings may be given by name, as in `Monitor(key="host")`, and then override those in `settings`.
    """

    def __init__(self, settings: MonitorSettings | None = None, seed: "Monitor | None" = None, **named: Any) -> None:
        settings = MonitorSettings.checked(**(settings.given() if settings else {}) | named)
        self.settings: MonitorSettings = seed._lend_settings(settings) if seed else settings
        self.count = 0  # records given to `process`, usable or not
        self.identity = ""
        self.position: dict[str, Any] = {}  # saved with the state, for whoever feeds the monitor
        self._parameters = self.settings.per_view()
        self._untrained = Detector.untrained(self._parameters, self.settings.algorithm)
        self._rules = Rules(self.settings)
        self._streams = KeyStore(self.settings.max_keys, self._new_stream)
        self._seed = seed
        self._begin(Schema(self.settings, seed.fields if seed else ()), SilenceClock())

    def _lend_settings(self, given: MonitorSettings) -> MonitorSettings:
        """Return the settings of a monitor that has this one as its seed."""
        settings = given.continuing(self.settings, "The starting model", is_seed=True)
        if lost := list(filter(Schema(settings).rules_out, self.fields)):
            raise SettingsMismatch(
                f"The starting model watches {lost[0]!r}, which these settings (fields, ignore, key or time) "
                "leave out. Watch it too, or fit the model again without it."
            )
        return settings

    def _begin(self, schema: Schema, clock: SilenceClock) -> None:
        self._schema = schema
        self._view_models = ViewModels(self.settings, schema.features)
        self._counting = CountingCheck(schema)
        self._listen(clock)

    def _listen(self, clock: SilenceClock) -> None:
        self._silence_clock = clock
        after = self.settings.silence_after
        self._silence = Silence(after, self._rules, clock, self._streams) if after else None

    def _new_stream(self, key: Key) -> KeyState:
        seeds = self._seed._streams.by_key if self._seed else {}
        start = seeds.get(key) or seeds.get(None)
        if start is None:
            return KeyState(key, [self._untrained.copy() for _ in self.settings.views], None)
        detectors = [detector.copy(self._parameters) for detector in start.detectors]
        return KeyState(key, detectors, start.context.resized() if start.context and start.key == key else None)

    def process(
        self,
        records: Sequence[Any],
        emit: Emit = "alerts",
        *,
        keys: Sequence[Key] | None = None,
        source: Callable[[int], dict[str, Any]] | None = None,
        identify: Callable[[int], str] | None = None,
        strict: bool = False,
    ) -> Outcome:
        """Judge and then learn each record. A bad record is listed in the outcome and never raises.

        `keys` gives each record's key if the settings name no key field. `source` and `identify`
        give the `source` and `id` of the record at an index; by default both count records.
        With `strict`, the first record with any problem is rejected and the batch ends before it.
        """
        if emit not in _EMITS:
            raise SettingsError(f"emit cannot be {emit!r}: choose from {', '.join(_EMITS)}.")
        if not isinstance(records, Sequence) or isinstance(records, str | bytes):
            raise InputError(_not_records("process", records))
        if keys is not None and len(keys) != len(records):
            raise InputError(f"Got {len(keys)} keys for {len(records)} records. Give one for each.")
        table = tables.read(self._schema, records, keys, strict)
        first = self.count + 1
        self.count += len(table.used) if strict else len(records)
        if self.count >= first and not self.identity:
            self.identity = _fingerprint(records[0])
        if not len(table.used):
            return Outcome([], [], 0, np.empty(0), np.empty(0), table)
        self._counting.see(table.rows, table.keys)
        keyed = self._streams.assign(table.keys, first + table.used)
        verdicts = self._view_models.decide(table, keyed)
        builder = EventBuilder(
            records,
            source or (lambda index: {"line": first + index}),
            # After a crash the count repeats, perhaps on other input. The fingerprint keeps those ids apart.
            identify or (lambda index: f"{self.identity}-{first + index}-{_fingerprint(records[index])}"),
            table,
            keyed,
            verdicts,
            self._rules,
        )
        told = builder.tell(emit, self._silence)
        events, causes = [event for _, event in told], table.used[[row for row, _ in told]].tolist()
        return Outcome(events, causes, len(verdicts.because), verdicts.score, verdicts.decision, table)

    def fit(self, records: Iterable[Any], on_problem: Callable[[int, str, bool], None] | None = None) -> Self:
        """Forget all keys and warm-start each on its records, which are taken to be normal and in order.

        `on_problem(index, cause, is_rejected)` hears of each bad record, soon after it was read.
        """
        if hasattr(records, "columns") or isinstance(records, Mapping | str):
            raise InputError(_not_records("fit", records))
        rows, keys, seconds = tables.read_all(self._schema, records, on_problem)
        if not len(rows):
            raise InputError("There is no usable record to fit on. Check that the records have numeric fields.")
        self._counting.see(rows, keys)
        # Every key is given all its rows first, so that only those which stay are fitted, and on all of them.
        history = KeyStore(len(rows), lambda key: KeyState(key, [], None)).assign(keys, np.arange(-len(rows), 0))
        self._seed = None
        self._streams = KeyStore(self.settings.max_keys, self._new_stream)
        self._streams.adopt(history.streams)
        for stream, own in zip(history.streams, history.rows_of(range(len(history.streams))), strict=True):
            if stream.key in self._streams.by_key:
                stream.detectors = self._new_stream(stream.key).detectors
                self._view_models.fit(stream, rows[own], None if seconds is None else seconds[own])
        self._streams.changed.update(self.keys)
        self._listen(SilenceClock())
        return self

    @property
    def fields(self) -> list[str]:
        """The watched fields, in the order of the columns of `Outcome.table.rows`."""
        return list(self._schema.features)

    @property
    def time_field(self) -> str | None:
        return self._schema.time_field

    @property
    def keys(self) -> list[Key]:
        """Least recently seen first. Records without a key share the key None."""
        return list(self._streams.by_key)

    @property
    def evictions(self) -> int:
        return self._streams.evictions

    def is_warm(self, key: Key = None) -> bool:
        """Whether any of a key's models has finished its warm-up."""
        stream = self._streams.by_key.get(key)
        return stream is not None and any(detector.is_warm for detector in stream.detectors)

    def support_vectors(self) -> int:
        """Their number over all keys and views."""
        streams = self._streams.by_key.values()
        return sum(detector.support_vectors for stream in streams for detector in stream.detectors)

    def describe_fields(self) -> str:
        return self._schema.describe()

    def name_problems(self) -> list[NameProblem]:
        """Fields that the settings rely on but that no record has had so far."""
        return self._schema.name_problems()

    def open_incidents(self) -> list[Event]:
        """Each open incident as its closing line would be now, with the outcome "open"."""
        streams = self._streams.by_key.values()
        return [incident.closed(self._rules, "open") for stream in streams for incident in stream.incidents()]

    def estimator(self, key: Key = None, view: str | None = None) -> Estimator:
        """Return a copy of the model for one key and view, by default the first view."""
        views = self.settings.views
        if key not in self._streams.by_key or view not in (None, *views):
            raise InputError(f"There is no model for key {key!r} and view {view!r}. See .keys and .settings.views.")
        number = views.index(view) if view else 0
        names = self._view_models.feature_names(number)
        detector = self._streams.by_key[key].detectors[number]
        return estimator_from(Parts(self.settings.algorithm, self._parameters, detector, names))

    def take_changed_keys(self) -> set[Key]:
        """Return the keys whose state has changed since the last call, or since loading."""
        changed = self._streams.changed & self._streams.by_key.keys()
        self._streams.changed.clear()
        return changed

    def _header(self) -> dict[str, Any]:
        return {
            "kind": "Monitor",
            "settings": self.settings.model_dump(),
            "count": self.count,
            "identity": self.identity,
            "position": self.position,
            "features": self._schema.features,
            "roles": self._schema.roles,
            "evictions": self._streams.evictions,
            "silence_clock": self._silence_clock,
        }

    def dump_header(self) -> bytes:
        """Everything but the keys' own state, for stores that write only what changed. See `restore`."""
        return container.encode(self._header())

    def dump_key(self, key: Key) -> bytes:
        return container.encode({"kind": "Key", **self._streams.by_key[key].export()})

    def save(self, path: files.PathLike) -> None:
        """Write a snapshot atomically. `Monitor.load` continues from it bit for bit."""
        files.write(path, container.encode(self._header() | {"keys": [self.dump_key(key) for key in self.keys]}))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.dump_header(), [self.dump_key(key) for key in self.keys], None, self._seed)

    @classmethod
    def load(cls, path: files.PathLike, settings: MonitorSettings | None = None, seed: "Monitor | None" = None) -> Self:
        """Open what a monitor, or an estimator, saved. Explicitly given `settings` override the saved ones."""
        with container.decoding(files.read(path), str(path)) as saved:
            if saved["kind"] != "Monitor":
                return cls._around(from_snapshot(saved), settings, str(path))
            return cls._restore(saved, saved["keys"], settings, seed, str(path))

    @classmethod
    def restore(
        cls,
        header: bytes,
        keys: Iterable[bytes],
        settings: MonitorSettings | None = None,
        seed: "Monitor | None" = None,
        origin: str = "The stored state",
    ) -> Self:
        """Like `load`, from what `dump_header` and `dump_key` returned. `origin` names them in errors."""
        with container.decoding(header, origin) as saved:
            return cls._restore(saved, keys, settings, seed, origin)

    @classmethod
    def _restore(
        cls,
        saved: dict[str, Any],
        keys: Iterable[bytes],
        settings: MonitorSettings | None,
        seed: "Monitor | None",
        origin: str,
    ) -> Self:
        before = MonitorSettings.checked(**saved["settings"])
        monitor = cls((settings or before).continuing(before, origin))
        monitor.count, monitor.identity, monitor.position = saved["count"], saved["identity"], saved["position"]
        monitor._streams.evictions = saved["evictions"]
        streams = []
        for data in keys:
            with container.decoding(data, origin) as key:
                streams.append(KeyState.restore(key, monitor._parameters, monitor.settings.algorithm))
        monitor._streams.adopt(streams)
        # Under another time field, each field's role is worked out afresh. Features keep their columns.
        roles = saved["roles"] if monitor.settings.time == before.time else None
        schema = Schema(monitor.settings, saved["features"], roles)
        monitor._begin(schema, SilenceClock(**saved["silence_clock"]))
        for stream in streams:
            monitor._view_models.check(stream)
        monitor._seed = seed if seed and monitor._can_start_from(seed) else None
        return monitor

    def _can_start_from(self, seed: "Monitor") -> bool:
        try:
            seed._lend_settings(self.settings)
            if seed.fields != self.fields[: len(seed.fields)]:
                raise SettingsMismatch("The starting model has other fields than the saved state.")
        except SettingsMismatch as mismatch:
            log.warning("New keys will warm up by themselves. %s", mismatch)
            return False
        return True

    @classmethod
    def _around(cls, estimator: Estimator, settings: MonitorSettings | None, origin: str) -> Self:
        parts = parts_of(estimator)
        before = MonitorSettings.checked(algorithm=parts.algorithm, **parts.parameters.model_dump())
        monitor = cls((settings or before).continuing(before, origin))
        monitor._begin(Schema(monitor.settings, map(str, parts.features)), SilenceClock())
        monitor._streams.by_key[None] = KeyState(None, [parts.detector.copy(monitor._parameters)], None)
        return monitor
