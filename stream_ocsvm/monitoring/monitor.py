"""The monitor: records in, alerts and incidents out."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, Self, get_args

from stream_ocsvm.config import Emit, MonitorSettings, resuming, suggestion
from stream_ocsvm.errors import InputError, SettingsError, SettingsMismatch, SnapshotError
from stream_ocsvm.gathering.gatherer import Rows
from stream_ocsvm.model.estimators import Estimator, Parts, estimator_from, from_snapshot, parts_of
from stream_ocsvm.records import Key, NameProblem, matches, name_problems
from stream_ocsvm.records.samples import SampleColumns, are_samples, batches_of
from stream_ocsvm.snapshots import container, files, journal

from . import call_log, frames
from .incidents import Event
from .keys import KeyState
from .lines import Batch, fingerprint
from .outcome import Expectations, ModelWarning, Outcome, OutcomeBuilder, Status
from .pipeline import OnProblem, Pipeline

log = logging.getLogger(__name__)

MOST_LISTED = 5  # keys, in the message for a wrong one
MOST_KEYS_IN_ONE_PIECE = 100  # a file with more is a journal, to which a save adds only what has changed
LOOK_AHEAD = 8  # items of a history, to tell whether it is telemetry
SEED, STORED = "The starting model", "The stored state"
TO_MOVE = "start from new state: another state file, or another Kafka group"

_EMITS = get_args(Emit)


def _not_records(method: str, given: Any) -> InputError:
    remedy = "For a frame, call detect." if hasattr(given, "columns") else "Put them in a list."
    return InputError(f"{method} takes a list of records, not a {type(given).__name__}. {remedy}")


def _builder(emit: Emit, bands: bool) -> OutcomeBuilder:
    if emit not in _EMITS:
        raise SettingsError(f"emit cannot be {emit!r}: choose from {', '.join(_EMITS)}.")
    return OutcomeBuilder(emit, bands)


class Monitor:
    """Judges records with a model for each key and view. Its verdicts do not depend on batch sizes.

    With a `seed`, a new key starts from the seed's model for that key, or else from its unkeyed one.
    Settings that were not given explicitly then come from the seed too.
    Settings may be given by name, as in `Monitor(key="host")`, and then override those in `settings`.
    Calls from several threads take turns.
    """

    __module__ = "stream_ocsvm"  # what a pickle names
    _named: set[str]

    def __init__(self, settings: MonitorSettings | None = None, seed: "Monitor | None" = None, **named: Any) -> None:
        given = (settings or MonitorSettings()).overridden(**named)
        if seed is None:
            self._hold(Pipeline(resuming.afresh(given)), given.preset_name())
            self._named = set(given.chosen())
            return
        in_force = seed._lent_settings(given)
        resuming.tell_what_is_kept(given, in_force, SEED, "fit the model again")
        self._hold(Pipeline(in_force, seed.columns, by_scrape=seed.by_scrape), given.preset_name() or seed._preset)
        self._start_from(seed)

    def _hold(self, pipeline: Pipeline, preset: str | None) -> None:
        self.position: dict[str, Any] = {}  # saved with the state, for whoever feeds the monitor
        self._pipeline, self._preset, self._lock = pipeline, preset, threading.RLock()
        self._seed: Monitor | None = None
        self._named = set()  # the settings that this process chose
        self._journal: journal.Journal[Key] | None = None  # the file of many keys that was last saved or loaded
        # The keys that have changed since `take_changed_keys` was last called, and since the last `save`.
        self._untaken: set[Key] = set()
        self._unsaved: set[Key] = set()

    def _for_telemetry(self) -> MonitorSettings | None:
        is_open = self._pipeline.is_blank and not self._seed
        return resuming.for_telemetry(self.settings, self._named) if is_open else None

    def _suit(self, records: Iterable[Any]) -> None:
        """Take up the models for telemetry, if that is what the first records are."""
        blank = self._pipeline
        if blank.is_blank and are_samples(records) and (settings := self._for_telemetry()):
            self._pipeline = Pipeline(settings, (), blank.header() | {"targets": ()}, not settings.per_series)
            self._pipeline.targets = blank.targets  # one may have been down from the start
            self._pipeline.wall_clock, self._preset = blank.wall_clock, settings.preset

    def process(
        self,
        records: Sequence[Any],
        emit: Emit = "alerts",
        *,
        keys: Sequence[Key] | None = None,
        source: Callable[[int], dict[str, Any]] | None = None,
        identify: Callable[[int], str] | None = None,
        strict: bool = False,
        bands: bool = False,
    ) -> Outcome:
        """Judge and then learn each record. A bad record is listed in the outcome and never raises.

        `keys` gives each record's key if the settings name no key field. `source` and `identify`
        give the `source` and `id` of the record at an index; by default both count records.
        With `strict`, the first record with any problem is rejected and the batch ends before it.
        With `bands`, the outcome also has each field's expected value and usual range.
        """
        outcome = _builder(emit, bands)
        if type(records) is not list and (not isinstance(records, Sequence) or isinstance(records, str | bytes)):
            raise _not_records("process", records)
        if keys is not None and len(keys) != len(records):
            raise InputError(f"Got {len(keys)} keys for {len(records)} records. Give one for each.")
        with self._lock:
            self._suit(records)
            batch = self._numbered(records)
            batch.source, batch.identify = source or batch.source, identify or batch.identify
            return self._pipeline.process(batch, keys, strict, outcome)

    def _numbered(self, records: Sequence[Any]) -> Batch:
        """After a crash the count repeats, perhaps on other input. The fingerprint keeps those ids apart."""
        pipeline, first = self._pipeline, self._pipeline.count + 1
        return Batch(
            records,
            lambda index: {"line": first + index},
            lambda index: f"{pipeline.identity}-{first + index}-{fingerprint(records[index])}",
        )

    def detect(self, frame: Any) -> Any:
        """Judge and then learn the rows of a pandas or polars frame, oldest first.

        Return a frame of the same kind and index, with `score`, `decision`, `alert`, `incident` and `because`.
        """
        with self._lock:
            return frames.detect(self._pipeline, frame, self._numbered)

    def advance(
        self, seconds: float, emit: Emit = "alerts", source: dict[str, Any] | None = None, *, bands: bool = False
    ) -> Outcome:
        """Judge the windows and scrapes that end in these further `seconds` of the wall clock without a record."""
        outcome = _builder(emit, bands)
        with self._lock:
            return self._judge(self._pipeline.gatherer.advance(seconds), source, outcome)

    def flush(self, emit: Emit = "alerts", source: dict[str, Any] | None = None, *, bands: bool = False) -> Outcome:
        """Judge the windows and scrapes that are still open, because the stream or a poll has ended."""
        outcome = _builder(emit, bands)
        with self._lock:
            self._pipeline.reader.end()
            return self._judge(self._pipeline.gatherer.flush(), source, outcome)

    def _judge(self, lots: Iterable[Rows], source: dict[str, Any] | None, outcome: OutcomeBuilder) -> Outcome:
        where = source or {"line": self.count}
        return self._pipeline.judge_gathered(lots, Batch((), lambda _: dict(where), str), outcome)

    def fit(self, records: Iterable[Any], on_problem: OnProblem | None = None) -> Self:
        """Forget all keys and warm-start each on its records, which are taken to be normal and in order.

        They may also be the rows of a data frame.
        `on_problem(index, cause, is_rejected)` hears of each bad record, soon after it was read.
        """
        if isinstance(records, Mapping | str):
            raise _not_records("fit", records)
        with self._lock:
            on_problem = on_problem or (lambda *_: None)
            if frames.is_frame(records):
                frames.fit(self._pipeline, records, on_problem)
            else:
                rest = iter([records] if isinstance(records, SampleColumns) else records)
                self._suit(first := list(islice(rest, LOOK_AHEAD)))
                self._pipeline.fit(batches_of(chain(first, rest)), on_problem)
            self._seed, self._pipeline.lend = None, lambda _: None
        return self

    def accept(self, key: Key = None) -> list[Event]:
        """Make a key's open incident, or else its latest, normal at once. Return the lines of those that close."""
        return self._answer(key, "accepted", self._pipeline.accept)

    def reset(self, key: Key = None) -> list[Event]:
        """Forget what a key has learned, so that it warms up again. Return the lines of the incidents that close."""
        return self._answer(key, "reset", self._pipeline.reset)

    def pause(self, key: Key, seconds: float) -> list[Event]:
        """Neither judge nor learn a key for so long. Return the lines of the incidents that close. 0 ends a pause."""
        return self._answer(key, "paused", partial(self._pipeline.pause, seconds=seconds))

    def drop(self, key: Key, keeps_models: bool = False) -> list[Event]:
        """Remove a key that is no longer watched, or make it idle. Return the lines of the incidents that close."""
        return self._answer(key, "dropped", partial(self._pipeline.drop, keeps_models=keeps_models))

    def _answer(self, key: Key, outcome: str, apply: Callable[[KeyState], list[Event]]) -> list[Event]:
        with self._lock:
            pipeline = self._pipeline
            if (state := pipeline.store.get(key)) is None:
                if key not in pipeline.targets:
                    raise self._unknown(key)
                return pipeline.close_target(key, outcome)
            pipeline.store.changed.add(key)
            return pipeline.close_target(key, outcome) + apply(state)

    def matching(self, pattern: Key) -> list[Key]:
        """Return the keys, and the targets that are down, that a pattern means. `*` in it stands for any text."""
        with self._lock:
            keys = [*self.keys, *self._pipeline.targets]
        if pattern in keys:
            return [pattern]
        if found := [key for key in keys if pattern and "*" in pattern and matches(pattern, key or "")]:
            return found
        raise self._unknown(pattern)

    def _unknown(self, key: Key) -> InputError:
        keys = [*self.keys, *self._pipeline.targets]
        names = [name for name in keys if name is not None]
        if not keys:
            remedy = " No record has been judged yet."
        elif not names:
            remedy = " These records have no key, so give none."
        else:
            containing = [name for name in names if str(key).lower() in name.lower()] if key else []
            listed = ", ".join(f"{name!r:.120}" for name in (containing or names)[-MOST_LISTED:])
            remedy = (suggestion(str(key), containing or names) if key else "") or f" The keys include {listed}."
        return InputError(f"There is no key {key!r:.120}.{remedy}")

    def target_down(self, target: str, reason: str, time: str) -> list[Event]:
        """Open an incident for a source that cannot be reached, unless it has one."""
        with self._lock:
            return self._pipeline.target_down(target, reason, time)

    def target_up(self, target: str, time: str) -> list[Event]:
        """Close that incident, if it is open."""
        with self._lock:
            return self._pipeline.target_up(target, time)

    @property
    def settings(self) -> MonitorSettings:
        return self._pipeline.settings

    @property
    def by_scrape(self) -> bool:
        """Whether it judges telemetry, a key's scrape at a time. The first record settles that, and the preset."""
        return self._pipeline.by_scrape

    def would_be_by_scrape(self) -> bool:
        """The same, if samples came now."""
        settings = self._for_telemetry()
        return not settings.per_series if settings else self.by_scrape

    @property
    def holds_records(self) -> bool:
        """Whether records wait for their window or scrape to end, so that `advance` and `flush` may judge some."""
        return self.by_scrape or self.settings.window is not None

    @property
    def count(self) -> int:
        """Records given to `process`, usable or not."""
        return self._pipeline.count

    @count.setter
    def count(self, count: int) -> None:
        self._pipeline.count = count

    @property
    def identity(self) -> str:
        return self._pipeline.identity

    @identity.setter
    def identity(self, identity: str) -> None:
        self._pipeline.identity = identity

    @property
    def wall_clock(self) -> Callable[[], float]:
        """It ends the pauses of keys whose records have no time. Whoever replays records must replay it too."""
        return self._pipeline.wall_clock

    @wall_clock.setter
    def wall_clock(self, clock: Callable[[], float]) -> None:
        self._pipeline.wall_clock = clock

    def pause_ends(self) -> list[float]:
        """When the wall clock will end each of those pauses."""
        with self._lock:
            return [state.pause.until for state in self._pipeline.store if state.pause and state.pause.is_by_wall_clock]

    @property
    def fields(self) -> list[str]:
        """The watched fields."""
        with self._lock:
            return self._pipeline.watched

    @property
    def columns(self) -> list[str]:
        """The field of each column of `Outcome.table.rows`: `fields`, and those that have expired or are ignored."""
        return list(self._pipeline.gatherer.fields)

    @property
    def seed(self) -> "Monitor | None":
        """What new keys start from."""
        return self._seed

    @property
    def time_cycle(self) -> float:
        """The seconds after which the records' times repeat, if they lack a year or a date. Otherwise 0."""
        return self._pipeline.reader.clock.cycle

    @property
    def time_field(self) -> str | None:
        with self._lock:
            return self._pipeline.reader.schema.time_field

    @property
    def keys(self) -> list[Key]:
        """Least recently seen first. Records without a key share the key None."""
        with self._lock:
            return [state.key for state in self._pipeline.store]

    @property
    def evictions(self) -> int:
        return self._pipeline.store.progress.evictions

    @property
    def expirations(self) -> int:
        return self._pipeline.store.progress.expirations

    @property
    def refused(self) -> int:
        """Records that were left out, because their key found no room."""
        return self._pipeline.store.progress.refused

    @property
    def late_records(self) -> int:
        """Records that this process has left out, because their window had closed."""
        return self._pipeline.gatherer.late_records

    def is_warm(self, key: Key = None) -> bool:
        """Whether any of a key's models has finished its warm-up."""
        with self._lock:
            state = self._pipeline.store.get(key)
            return state is not None and self._pipeline.is_warm(state)

    def support_vectors(self) -> int:
        """Their number over all keys and views."""
        with self._lock:
            pipeline = self._pipeline
            return sum(map(pipeline.support_vectors, pipeline.store))

    def describe_fields(self) -> str:
        with self._lock:
            return self._pipeline.reader.schema.describe()

    def seconds_of(self, time: Any) -> float:
        """Read a line's time as seconds since 1970, the way that the records' times are read."""
        with self._lock:
            return self._pipeline.gatherer.seconds_of(time)

    def name_problems(self) -> list[NameProblem]:
        """Fields that the settings rely on but that no record has had so far."""
        with self._lock:
            return name_problems(self._pipeline.reader.schema)

    def warnings(self) -> list[ModelWarning]:
        """What keeps any model from alerting as the settings ask."""
        with self._lock:
            return [warning for state in self._pipeline.store for warning in self._pipeline.warnings(state)]

    def expectations(self, key: Key = None) -> Expectations:
        """The latest value of each of a key's fields, and what was expected of it."""
        with self._lock:
            if (state := self._pipeline.store.get(key)) is None:
                raise self._unknown(key)
            return Expectations(dict(state.tracker.labels), state.excess, self._pipeline.expectations(state))

    def periods(self, key: Key = None) -> dict[str, float | None]:
        """In records, of each of a key's waveforms that has finished its warm-up. None for one that does not repeat."""
        with self._lock:
            if (state := self._pipeline.store.get(key)) is None:
                raise self._unknown(key)
            return self._pipeline.periods(state)

    def open_incidents(self) -> list[Event]:
        """Each open incident as its closing line would be now, with the outcome "open"."""
        with self._lock:
            return self._pipeline.open_incidents()

    def latest_incident(self, key: Key = None) -> Event | None:
        """The closing line of the key's last anomaly that has closed."""
        with self._lock:
            state = self._pipeline.store.get(key)
            return state.tracker.latest.closed(self.seconds_of) if state and state.tracker.latest else None

    def status(self) -> Status:
        with self._lock:
            active = [state for state in self._pipeline.store if not state.is_idle]
            warm = sum(map(self._pipeline.is_warm, active))
            return Status(self.open_incidents(), warm, len(active) - warm)

    def estimator(self, key: Key = None, view: str | None = None) -> Estimator:
        """Return a copy of the model for one key and view, by default the first view."""
        with self._lock:
            state, settings = self._pipeline.store.get(key), self.settings
            for name, model, features in self._pipeline.models(state) if state else ():
                if view in (None, name):
                    parameters = settings.per_view()[settings.views.index(name)]
                    return estimator_from(Parts(settings.algorithm, parameters, model, features))
        raise InputError(f"There is no model for key {key!r} and view {view!r}. See .keys and .settings.views.")

    def _lent_settings(self, given: MonitorSettings) -> MonitorSettings:
        """Return the settings of a monitor that starts from this one."""
        settings = resuming.resumed(given, self.settings, self._preset, SEED, is_seed=True)
        ignoring = MonitorSettings(**settings.model_dump(include={"ignore", "window"}))
        chosen, unchosen = Pipeline(settings), Pipeline(ignoring)
        for pipeline in (chosen, unchosen):
            pipeline.read_like(self._pipeline)
        for name in self.fields:
            if chosen.gatherer.rules_out(name) and not unchosen.gatherer.rules_out(name):
                raise SettingsMismatch(
                    f"{SEED} watches {name!r}, which these settings (fields, key or time) leave out. "
                    "Watch it too, name it in `ignore`, or fit the model again without it."
                )
        return settings

    def _start_from(self, seed: "Monitor") -> None:
        def lend(key: Key) -> list[Any] | None:
            with seed._lock:
                return self._pipeline.borrow(key, seed._pipeline)

        self._seed, self._pipeline.lend = seed, lend
        self._pipeline.read_like(seed._pipeline)

    def _resume_with(self, seed: "Monitor | None") -> Self:
        """Start new keys of stored state from a seed, unless the two no longer fit together."""
        if seed is not None:
            try:
                seed._lent_settings(self.settings)
                if seed.by_scrape != self.by_scrape:
                    raise SettingsMismatch(f"{SEED} has other keys than the saved state.")
                if seed.columns != self.columns[: len(seed.columns)]:
                    raise SettingsMismatch(f"{SEED} has other fields than the saved state.")
            except SettingsMismatch as mismatch:
                log.warning("New keys will warm up by themselves. %s", mismatch)
            else:
                self._start_from(seed)
        return self

    def take_changed_keys(self) -> set[Key]:
        """Return the keys whose state has changed since the last call, or since loading."""
        with self._lock:
            return self._take(self._untaken)

    def _take(self, unread: set[Key]) -> set[Key]:
        changed, present = self._pipeline.store.changed, set(self.keys)
        for keys in (self._untaken, self._unsaved):
            keys |= changed
            keys &= present
        taken = unread.copy()
        changed.clear()
        unread.clear()
        return taken

    def _header(self) -> dict[str, Any]:
        own = {"settings": self.settings.model_dump(), "preset": self._preset, "position": self.position}
        return {"kind": "Monitor"} | own | self._pipeline.header()

    def dump_header(self) -> bytes:
        """Everything but the keys' own state, for stores that write only what changed. See `restore`."""
        with self._lock:
            return container.encode(self._header())

    def dump_key(self, key: Key) -> bytes:
        with self._lock:
            if (state := self._pipeline.store.get(key)) is None:
                raise KeyError(key)
            return container.encode({"kind": "Key"} | self._pipeline.export_key(state))

    def save(self, path: files.PathLike) -> None:
        """Write a snapshot, so that a crash leaves the old or the new. `Monitor.load` continues from it bit for bit."""
        with self._lock:
            before, self._journal = self._journal, None  # so that a save which fails is followed by a whole one
            keys, changed = self.keys, self._take(self._unsaved)
            if len(keys) <= MOST_KEYS_IN_ONE_PIECE:
                files.write(path, container.encode(self._header() | {"keys": list(map(self.dump_key, keys))}))
            else:
                self._journal = journal.save(path, self.dump_header(), keys, self.dump_key, before, changed)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return self.restore, (self.dump_header(), list(map(self.dump_key, self.keys)), None, self._seed)

    @classmethod
    def load(cls, path: files.PathLike, settings: MonitorSettings | None = None, seed: "Monitor | None" = None) -> Self:
        """Open what a monitor, or an estimator, saved. Explicitly given `settings` override the saved ones."""
        origin = str(path)
        with files.opened(path) as file, container.decoding(file.first, origin) as saved:
            if saved["kind"] == "Key":
                raise SnapshotError(f"{path} holds one key of a monitor. Give it to Monitor.restore with its header.")
            if saved["kind"] != "Monitor":
                return cls._around(from_snapshot(saved), settings, origin)._resume_with(seed)
            parts = file.rest() if file.spans else saved["keys"]
            monitor, keys = cls._restored(saved, parts, None if file.log else settings, origin)
            call_log.replay(map(file.read, file.log), monitor, origin)
        monitor._journal = journal.Journal.found(file, keys)
        if file.log and settings is not None:  # the log had to be replayed under the settings of its day
            monitor.change_settings(settings, origin)
        return monitor._resume_with(seed)

    def would_change(self, settings: MonitorSettings, origin: str = STORED) -> bool:
        """Whether `change_settings` has anything to do. Raise `SettingsMismatch` if it would."""
        return dict(resuming.resumed(settings, self.settings, self._preset, origin)) != dict(self.settings)

    def change_settings(self, settings: MonitorSettings, origin: str = STORED) -> None:
        """Go on as if the monitor had been saved, and then loaded with these settings."""
        with self._lock:
            self._named = set(settings.chosen())
            if not self.would_change(settings, origin):
                resuming.tell_what_is_kept(settings, self.settings, origin, TO_MOVE)
                self._preset = settings.preset_name() or self._preset
                return
            changed = self.restore(self.dump_header(), map(self.dump_key, self.keys), settings, None, origin)
            changed.wall_clock, seed = self.wall_clock, self._seed
            self._pipeline, self._preset, self._journal, self._seed = changed._pipeline, changed._preset, None, None
            self._pipeline.store.changed.update(self.keys)
            self._resume_with(seed)

    @classmethod
    def restore(
        cls,
        header: bytes,
        keys: Iterable[bytes],
        settings: MonitorSettings | None = None,
        seed: "Monitor | None" = None,
        origin: str = STORED,
    ) -> Self:
        """Like `load`, from what `dump_header` and `dump_key` returned. `origin` names them in errors."""
        with container.decoding(header, origin) as saved:
            monitor = cls._restored(saved, keys, settings, origin)[0]
        return monitor._resume_with(seed)

    @classmethod
    def _restored(
        cls, saved: dict[str, Any], parts: Iterable[bytes], given: MonitorSettings | None, origin: str
    ) -> tuple[Self, list[Key]]:
        """Return the monitor, and the key of each part. Every part is migrated from its own format version."""
        stored = settings = MonitorSettings.checked(**saved["settings"])
        preset = saved["preset"]
        if given is not None:
            settings, preset = resuming.resumed(given, stored, preset, origin), given.preset_name() or preset
            resuming.tell_what_is_kept(given, settings, origin, TO_MOVE)
        pipeline = Pipeline(settings, saved["features"], saved, saved.get("by_scrape", False))
        if pipeline.reader.schema.has_samples and not (pipeline.by_scrape or settings.per_series or settings.key):
            log.info("%s keeps a key for each series. For one incident a host, %s.", origin, TO_MOVE)
        monitor, states = cls.__new__(cls), []
        monitor._hold(pipeline, preset)
        monitor._named = set(given.chosen()) if given else set()
        monitor.position = saved["position"]
        for part in parts:
            with container.decoding(part, origin) as content:
                states.append(pipeline.restore_key(content))
        for surplus in pipeline.store.adopt(states):
            pipeline.let_go(surplus, "evicted", is_kept=False)
        if set(settings.ignore) - set(stored.ignore):
            pipeline.forget(pipeline.ignored_columns())
        return monitor, [state.key for state in states]

    @classmethod
    def _around(cls, estimator: Estimator, given: MonitorSettings | None, origin: str) -> Self:
        parts = parts_of(estimator)
        settings = MonitorSettings.checked(algorithm=parts.algorithm, views=("value",), **parts.parameters.model_dump())
        if given is not None:
            settings = resuming.resumed(given, settings, None, origin)
        monitor, pipeline = cls.__new__(cls), Pipeline(settings, map(str, parts.features))
        monitor._hold(pipeline, None)
        pipeline.adopt_model(parts.model)
        pipeline.forget(pipeline.ignored_columns())
        return monitor


def load(path: files.PathLike) -> Estimator:
    """Open what an estimator's `save` wrote, or the snapshot of a monitor that holds a single model."""
    with container.decoding(files.read(path), str(path)) as saved:
        if saved["kind"] not in ("Monitor", "Key"):
            return from_snapshot(saved)
    monitor = Monitor.load(path)
    settings = monitor.settings
    if monitor.keys != [None] or settings.views != ("value",) or settings.counters or settings.window:
        raise SnapshotError(f"{path} holds a monitor with keys or time context. Open it with Monitor.load.")
    return monitor.estimator()
