"""The monitor: records in, alerts and incidents out. It checks its arguments, takes the lock and hands on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, get_args

from stream_ocsvm.config import Emit, MonitorSettings, resuming
from stream_ocsvm.errors import InputError, SettingsError
from stream_ocsvm.model.kinds import Estimator
from stream_ocsvm.records import Key, NameProblem, Table
from stream_ocsvm.snapshots import container, files

from . import answers, conversion, persistence, running, seeding
from .events import Batch
from .health import ModelWarning
from .ids import fingerprint
from .incidents import Event
from .outcome import Outcome, Status
from .state import MonitorState

__all__ = ["Monitor", "Outcome"]

_EMITS = get_args(Emit)


def _not_records(method: str, given: Any) -> InputError:
    remedy = "Pass frame.to_dict('records')." if hasattr(given, "columns") else "Put them in a list."
    return InputError(f"{method} takes a list of records, not a {type(given).__name__}. {remedy}")


def _no_such_emit(emit: Any) -> SettingsError:
    return SettingsError(f"emit cannot be {emit!r}: choose from {', '.join(_EMITS)}.")


class Monitor:
    """Judges records with a model for each key and view. Its verdicts do not depend on batch sizes.

    With a `seed`, a new key starts from the seed's model for that key, or else from its unkeyed one.
    Settings that were not given explicitly then come from the seed too.
    Settings may be given by name, as in `Monitor(key="host")`, and then override those in `settings`.
    Calls from several threads take turns.
    """

    def __init__(self, settings: MonitorSettings | None = None, seed: "Monitor | None" = None, **named: Any) -> None:
        given = (settings or MonitorSettings()).overridden(**named)
        self._seed = seed
        if seed is None:
            self._state: MonitorState = MonitorState(resuming.afresh(given), given.preset_name())
            return
        lender = seed._state.as_seed()
        in_force = lender.settings_under(given)
        resuming.tell_what_is_kept(given, in_force, seeding.ORIGIN, "fit the model again")
        self._state = MonitorState(in_force, given.preset_name() or lender.preset, lender.intake.fields)
        self._state.start_from(lender)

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
        if emit not in _EMITS:
            raise _no_such_emit(emit)
        if type(records) is not list and (not isinstance(records, Sequence) or isinstance(records, str | bytes)):
            raise _not_records("process", records)
        if keys is not None and len(keys) != len(records):
            raise InputError(f"Got {len(keys)} keys for {len(records)} records. Give one for each.")
        state = self._state
        with state.lock:
            first = state.count + 1
            batch = Batch(
                records,
                source or (lambda index: {"line": first + index}),
                # After a crash the count repeats, perhaps on other input. The fingerprint keeps those ids apart.
                identify or (lambda index: f"{state.identity}-{first + index}-{fingerprint(records[index])}"),
            )
            return running.run(state, state.intake.read(records, keys, strict), batch, emit, bands)

    def advance(
        self, seconds: float, emit: Emit = "alerts", source: dict[str, Any] | None = None, *, bands: bool = False
    ) -> Outcome:
        """Judge the windows that end in these further `seconds` of the wall clock, in which no record came."""
        with self._state.lock:
            return self._close_windows(self._state.intake.advance(seconds), emit, source, bands)

    def flush(self, emit: Emit = "alerts", source: dict[str, Any] | None = None, *, bands: bool = False) -> Outcome:
        """Judge the windows that are still open, because the stream has ended."""
        with self._state.lock:
            return self._close_windows(self._state.intake.flush(), emit, source, bands)

    def _close_windows(
        self, tables: Iterable[Table], emit: Emit, source: dict[str, Any] | None, bands: bool
    ) -> Outcome:
        if emit not in _EMITS:
            raise _no_such_emit(emit)
        where = source or {"line": self.count}
        return running.run(self._state, tables, Batch((), lambda _: dict(where), str), emit, bands)

    def fit(self, records: Iterable[Any], on_problem: Callable[[int, str, bool], None] | None = None) -> Self:
        """Forget all keys and warm-start each on its records, which are taken to be normal and in order.

        `on_problem(index, cause, is_rejected)` hears of each bad record, soon after it was read.
        """
        if hasattr(records, "columns") or isinstance(records, Mapping | str):
            raise _not_records("fit", records)
        state = self._state
        with state.lock:
            history = state.intake.read_history(records, on_problem)
            if not len(history.rows):
                raise InputError("There is no usable record to fit on. Check that the records have numeric fields.")
            running.fit(state, history)
            state.start_from(None)
            self._seed = None
        return self

    def accept(self, key: Key = None) -> list[Event]:
        """Make a key's open incident, or else its latest, normal at once. Return the lines of those that close."""
        with self._state.lock:
            return answers.accept(self._state, key)

    def reset(self, key: Key = None) -> list[Event]:
        """Forget what a key has learned, so that it warms up again. Return the lines of the incidents that close."""
        with self._state.lock:
            return answers.reset(self._state, key)

    def target_down(self, target: str, reason: str, time: str) -> list[Event]:
        """Open an incident for a source that cannot be reached, unless it has one."""
        with self._state.lock:
            return self._state.outages.begin(target, reason, time)

    def target_up(self, target: str, time: str) -> list[Event]:
        """Close that incident, if it is open."""
        with self._state.lock:
            return self._state.outages.end(target, time)

    @property
    def settings(self) -> MonitorSettings:
        return self._state.settings

    @property
    def count(self) -> int:
        """Records given to `process`, usable or not."""
        return self._state.count

    @count.setter
    def count(self, count: int) -> None:
        self._state.count = count

    @property
    def identity(self) -> str:
        return self._state.identity

    @identity.setter
    def identity(self, identity: str) -> None:
        self._state.identity = identity

    @property
    def position(self) -> dict[str, Any]:
        """Saved with the state, for whoever feeds the monitor."""
        return self._state.position

    @position.setter
    def position(self, position: dict[str, Any]) -> None:
        self._state.position = position

    @property
    def fields(self) -> list[str]:
        """The watched fields."""
        with self._state.lock:
            return list(self._state.intake.watched)

    @property
    def columns(self) -> list[str]:
        """The field of each column of `Outcome.table.rows`: `fields`, and those that have expired or are ignored."""
        return list(self._state.intake.fields)

    @property
    def time_field(self) -> str | None:
        with self._state.lock:
            return self._state.intake.time_field

    @property
    def keys(self) -> list[Key]:
        """Least recently seen first. Records without a key share the key None."""
        with self._state.lock:
            return self._state.keys

    @property
    def evictions(self) -> int:
        return self._state.store.evictions

    @property
    def expirations(self) -> int:
        return self._state.store.expirations

    def is_warm(self, key: Key = None) -> bool:
        """Whether any of a key's models has finished its warm-up."""
        with self._state.lock:
            stream = self._state.store.by_key.get(key)
            return stream is not None and self._state.is_warm(stream)

    def support_vectors(self) -> int:
        """Their number over all keys and views."""
        with self._state.lock:
            streams = self._state.store.by_key.values()
            return sum(detector.support_vectors for stream in streams for detector in stream.detectors)

    def describe_fields(self) -> str:
        with self._state.lock:
            return self._state.intake.describe()

    def seconds_of(self, time: Any) -> float:
        """Read a line's time as seconds since 1970, the way that the records' times are read."""
        with self._state.lock:
            return self._state.intake.seconds_of(time)

    def name_problems(self) -> list[NameProblem]:
        """Fields that the settings rely on but that no record has had so far."""
        with self._state.lock:
            return self._state.intake.name_problems()

    def warnings(self) -> list[ModelWarning]:
        """What keeps any model from alerting as the settings ask."""
        with self._state.lock:
            streams = self._state.store.by_key.values()
            return [warning for stream in streams for warning in self._state.health.warnings_of(stream)]

    def open_incidents(self) -> list[Event]:
        """Each open incident as its closing line would be now, with the outcome "open"."""
        state = self._state
        with state.lock:
            troubled = [stream for stream in state.store.by_key.values() if stream.tracker or stream.silence]
            lines = [line for stream in troubled for line in stream.closing_lines(state.intake.seconds_of, "open")]
            return lines + state.outages.still_open()

    def latest_incident(self, key: Key = None) -> Event | None:
        """The closing line of the key's last anomaly that has closed."""
        with self._state.lock:
            stream = self._state.store.by_key.get(key)
            return stream.latest.closed(self._state.intake.seconds_of) if stream and stream.latest else None

    def status(self) -> Status:
        with self._state.lock:
            warm = sum(map(self._state.is_warm, self._state.store.by_key.values()))
            return Status(self.open_incidents(), warm, len(self._state.keys) - warm)

    def estimator(self, key: Key = None, view: str | None = None) -> Estimator:
        """Return a copy of the model for one key and view, by default the first view."""
        with self._state.lock:
            return conversion.estimator_of(self._state, key, view)

    def take_changed_keys(self) -> set[Key]:
        """Return the keys whose state has changed since the last call, or since loading."""
        with self._state.lock:
            return self._state.take_changed_keys("caller")

    def dump_header(self) -> bytes:
        """Everything but the keys' own state, for stores that write only what changed. See `restore`."""
        with self._state.lock:
            return container.encode(persistence.header(self._state))

    def dump_key(self, key: Key) -> bytes:
        with self._state.lock:
            return persistence.key_part(self._state, key)

    def save(self, path: files.PathLike) -> None:
        """Write a snapshot, so that a crash leaves the old or the new. `Monitor.load` continues from it bit for bit."""
        with self._state.lock:
            persistence.save(self._state, path)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._state.lock:
            return self.restore, (self.dump_header(), list(map(self.dump_key, self.keys)), None, self._seed)

    @classmethod
    def load(cls, path: files.PathLike, settings: MonitorSettings | None = None, seed: "Monitor | None" = None) -> Self:
        """Open what a monitor, or an estimator, saved. Explicitly given `settings` override the saved ones."""
        return cls._around(persistence.load(path, settings), seed)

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
        return cls._around(persistence.restore(header, keys, settings, origin), seed)

    @classmethod
    def _around(cls, state: MonitorState, seed: "Monitor | None") -> Self:
        if seed is not None:
            state.resume_with(seed._state.as_seed())
        monitor = cls.__new__(cls)
        monitor._state, monitor._seed = state, seed if state.seed else None
        return monitor
