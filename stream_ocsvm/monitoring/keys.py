"""All that the monitor keeps of a key, which keys it keeps, and which of them have gone silent or idle."""

import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config import MonitorSettings, durations
from stream_ocsvm.gathering.clock import KeyClock, StreamClock
from stream_ocsvm.gathering.gatherer import Rows
from stream_ocsvm.records import Key, Table, plain

from .incidents import Alert, Event, ReadTime, known
from .lines import Batch
from .tracker import SILENCE, Rules, Tracker

log = logging.getLogger(__name__)

IDLE_ROUNDS = 100  # times `max_keys` records without it, after which a key gives up its place to a newcomer
# A time is dear to parse, so `expire_after` reads it only from some records, and from fewer while it moves slowly.
SHORTEST_STRIDE, LONGEST_STRIDE = 17, 283  # primes, so that no regular pattern of records hides it
MARKS = 32  # in each span of `expire_after`
# When all keys pause, none has gone. So one gap counts for these shares of the two spans at most.
GAP_IN_EXPIRY, GAP_IN_SILENCE = 0.1, 0.5


class Pause(NamedTuple):
    until: float  # in the key's own time, or by the wall clock if its records have none
    is_by_wall_clock: bool
    unheard_until: float  # on the stream's clock


@dataclass(eq=False, slots=True)
class KeyState:
    key: Key
    tracker: Tracker
    learned: list[Any]  # the state of each detector
    gathered: Any  # the gatherer's
    last_seen: int = 0  # the number of its latest record among all the monitor's
    last_heard: tuple[Any, dict[str, Any]] = (None, {})  # that record's time and, if silence is watched for, source
    heard_at: float = 0.0  # on the clock of silences
    clock: KeyClock = field(default_factory=KeyClock)
    is_idle: bool = False  # it has been unheard for `expire_after`
    excess: float = math.nan  # of its latest row
    pause: Pause | None = None
    was_warm: bool = False
    warned: tuple[str, ...] = ()  # the kinds of warning that this process has logged for it

    STORED: ClassVar[dict[str, Any]] = {
        "last_seen": int, "last_heard": tuple[Any, dict[str, Any]], "heard_at": float, "clock": KeyClock,
        "is_idle": bool, "excess": float, "pause": Pause | None,
    }  # fmt: skip

    def unheard_for(self, progress: "Progress") -> float:
        """The seconds for which the stream is known to have gone on without it."""
        return progress.clock.now - next(
            (at for at, number in progress.marks if number >= self.last_seen), progress.clock.now
        )


Create = Callable[[Key, dict[str, str]], KeyState]  # from a key and its labels


class Progress(Struct):
    """How far the stream has come."""

    records: int = 0
    evictions: int = 0
    expirations: int = 0
    refused: int = 0  # records whose key found no room
    clock: StreamClock = msgspec.field(default_factory=StreamClock)
    silence_clock: float = 0.0  # records, or seconds of `clock`
    marks: list[tuple[float, int]] = []  # earlier readings of `clock`, each with its record's number
    due: int = 0  # the number of the next record whose time is read for those
    stride: int = SHORTEST_STRIDE


class Admitted(NamedTuple):
    records: Rows
    states: list[KeyState]  # of each of their keys


class Notice(NamedTuple):
    """The line of an incident that opens or closes because of who is heard."""

    record: int  # its index in the batch
    line: Event


class Departure(NamedTuple):
    record: int
    state: KeyState
    outcome: str  # "expired", if it keeps its models, or "evicted"


def _span(setting: float | str | None, window: float | None) -> tuple[float, bool]:
    """Return a length, and whether it is in seconds. With windows, a number counts those."""
    length, is_timed = durations.amount(setting or math.inf)
    return (length * window, True) if window and setting and not is_timed else (length, is_timed)


class KeyStore:
    """A key keeps its models until a newcomer needs the room, and then only if it is idle."""

    def __init__(
        self,
        settings: MonitorSettings,
        read_time: ReadTime,
        create: Create,
        progress: Progress,
    ) -> None:
        self.progress, self.changed = progress, set[Key]()
        self._max_keys, self._create = settings.max_keys, create
        self._rules = Rules(settings, read_time)
        self._expire_after, self._is_expiry_timed = _span(settings.expire_after, settings.window_seconds())
        self._silence_after, self._is_silence_timed = _span(settings.silence_after, settings.window_seconds())
        self._longest_gap = min(
            GAP_IN_EXPIRY * self._expire_after if self._is_expiry_timed else math.inf,
            GAP_IN_SILENCE * self._silence_after if self._is_silence_timed else math.inf,
        )
        self._minds_silence = math.isfinite(self._silence_after)
        # Each has the least recently seen first.
        self._idle: OrderedDict[Key, KeyState] = OrderedDict()
        self._active: OrderedDict[Key, KeyState] = OrderedDict()
        self._awaited: OrderedDict[KeyState, None] = OrderedDict()  # the active ones that are not yet silent

    def __iter__(self) -> Iterator[KeyState]:
        return chain(self._idle.values(), self._active.values())

    def __len__(self) -> int:
        return len(self._idle) + len(self._active)

    def get(self, key: Key) -> KeyState | None:
        return self._active.get(key) or self._idle.get(key)

    def adopt(self, states: Iterable[KeyState]) -> list[KeyState]:
        """Hold these keys and no others. If they are more than `max_keys`, return the least recently seen instead."""
        ranked = sorted(states, key=lambda state: state.last_seen)
        surplus, kept = ranked[: -self._max_keys], ranked[-self._max_keys :]
        self._idle = OrderedDict((state.key, state) for state in kept if state.is_idle)
        self._active = OrderedDict((state.key, state) for state in kept if not state.is_idle)
        awaited = (state for state in self._active.values() if SILENCE not in state.tracker.conditions)
        self._awaited = OrderedDict.fromkeys(sorted(awaited, key=lambda state: state.heard_at))
        for state in surplus:
            self._evicted(state)
        return surplus

    def remove(self, state: KeyState) -> None:
        del (self._idle if state.is_idle else self._active)[state.key]
        self._awaited.pop(state, None)
        self.changed.discard(state.key)

    def admit(self, table: Table, batch: Batch) -> Iterator[Admitted | Notice | Departure]:
        """Find or make each record's key. What is yielded must be dealt with before the next is asked for."""
        progress, active, count = self.progress, self._active, len(table.used)
        first, start, refused = progress.records + 1, 0, set[int]()
        progress.records += count
        if table.keys is None and len(self) == 1 and None in active and not self._minds_silence:
            active[None].last_seen = progress.records  # nothing can happen to a key that is alone
            yield self._admitted(table, batch, first, 0, count, refused)
            return
        state: KeyState | None = None
        for number, key in enumerate(table.keys or repeat(None, count), first):
            if state and key == state.key and number < progress.due and not self._minds_silence:
                state.last_seen = number  # one more of a run, such as the samples of a scrape
                continue
            if (state := active.get(key)) is not None:
                active.move_to_end(key)
            elif key in self._idle:
                state = active[key] = self._idle.pop(key)
                state.is_idle = False
            elif len(self) < self._max_keys:
                state = active[key] = self._create(key, table.labels(key))
            elif idlest := self._idlest(number):
                yield self._admitted(table, batch, first, start, start := number - first, refused)
                self.remove(idlest)
                self._evicted(idlest)
                yield Departure(table.used.item(start), idlest, "evicted")
                state = active[key] = self._create(key, table.labels(key))
            else:
                refused.add(number - first)
                self._refuse(key)
            if state is not None:
                state.last_seen = number
                if self._minds_silence:
                    yield from self._listen(state, table, batch, first)
            if number >= progress.due:
                horizon = self._horizon(state.clock if state else KeyClock(), table, number, number - first)
                while active and (oldest := next(iter(active.values()))).last_seen <= horizon:
                    yield self._admitted(table, batch, first, start, start := number - first, refused)
                    self._expire(oldest)
                    yield Departure(table.used.item(start), oldest, "expired")
        yield self._admitted(table, batch, first, start, count, refused)

    def _admitted(self, table: Table, batch: Batch, first: int, start: int, stop: int, refused: set[int]) -> Admitted:
        rows: Any = range(start, stop)
        if refused:
            rows = [row for row in rows if row not in refused]
        records = Rows.of(table if len(rows) == len(table.used) else table.take(np.array(rows, np.intp)))
        states = list(map(self._active.__getitem__, records.keys))
        self.changed.update(records.keys)
        for state, row in zip(states, records.last(), strict=True):
            state.last_heard = self._whereabouts(table, batch, rows[row])
        return Admitted(records, states)

    def _whereabouts(self, table: Table, batch: Batch, row: int) -> tuple[Any, dict[str, Any]]:
        return plain(table.times[row]), batch.source(table.used.item(row)) if self._minds_silence else {}

    def _idlest(self, number: int) -> KeyState | None:
        """Return the key that would give up its place."""
        oldest = next(iter(self))
        return oldest if oldest.is_idle or number - oldest.last_seen > IDLE_ROUNDS * self._max_keys else None

    def _refuse(self, key: Key) -> None:
        self.progress.refused += 1
        if str(self.progress.refused).rstrip("0") == "1":
            log.warning(
                "Left out a record of the key %.80r, which found no room (%d so far). "
                "Raise `max_keys` from %d, or choose another `key`.",
                key, self.progress.refused, self._max_keys,
            )  # fmt: skip

    def _evicted(self, state: KeyState) -> None:
        self.progress.evictions += 1
        if _is_worth_logging(self.progress.evictions):
            log.warning(
                "Evicted the key %.80r, the least recently seen, with what it had learned (%d so far). "
                "Raise max_keys from %d to keep more.",
                state.key, self.progress.evictions, self._max_keys,
            )  # fmt: skip

    def make_idle(self, state: KeyState) -> None:
        self.remove(state)
        state.is_idle, self._idle[state.key] = True, state
        self.changed.add(state.key)

    def _expire(self, state: KeyState) -> None:
        self.make_idle(state)
        self.progress.expirations += 1
        if _is_worth_logging(self.progress.expirations):
            log.info(
                "The key %.80r has not been heard for `expire_after`, and is idle (%d so far).",
                state.key, self.progress.expirations,
            )  # fmt: skip

    def _hear(self, clock: KeyClock, table: Table, row: int) -> None:
        self.progress.clock.hear(clock, table.seconds_at(row), self._longest_gap)

    def _horizon(self, clock: KeyClock, table: Table, number: int, row: int) -> float:
        """Return the number of the last record that is `expire_after` old by this one, or 0 if there is no news."""
        progress, spacing = self.progress, self._expire_after / MARKS
        if not self._is_expiry_timed:
            progress.due = number + SHORTEST_STRIDE
            return number - self._expire_after
        before = progress.clock.now
        self._hear(clock, table, row)
        now, marks, horizon = progress.clock.now, progress.marks, 0
        is_quick = now - before > spacing / 2 or (self._is_silence_timed and self._minds_silence)
        progress.stride = SHORTEST_STRIDE if is_quick else min(2 * progress.stride + 1, LONGEST_STRIDE)
        progress.due = number + progress.stride
        if not marks or now - marks[-1][0] >= spacing:
            marks.append((now, number))
        while now - marks[0][0] > self._expire_after:
            horizon = marks.pop(0)[1]
        return horizon

    def _own_time(self, state: KeyState) -> float:
        """Only then is the time of each of its records heard."""
        return state.clock.latest_time if self._is_silence_timed else math.nan

    def _listen(self, state: KeyState, table: Table, batch: Batch, first: int) -> Iterator[Notice]:
        """Note that a key is heard, and open an incident for each that has now been silent for too long."""
        progress, awaited, row = self.progress, self._awaited, state.last_seen - first
        before, index = progress.clock.now, table.used.item(row)
        if self._is_silence_timed:
            self._hear(state.clock, table, row)
        progress.silence_clock += progress.clock.now - before if self._is_silence_timed else 1
        state.heard_at, awaited[state] = progress.silence_clock, None
        awaited.move_to_end(state)
        if SILENCE in state.tracker.conditions:
            lines = state.tracker.end(
                self._rules, SILENCE, *self._whereabouts(table, batch, row), self._own_time(state)
            )
            yield from (Notice(index, line) for line in lines)
        count = 0
        while (unheard := progress.silence_clock - (oldest := next(iter(awaited))).heard_at) > self._silence_after:
            del awaited[oldest]
            self.changed.add(oldest.key)
            if oldest.pause and progress.clock.now < oldest.pause.unheard_until:
                oldest.heard_at, awaited[oldest] = progress.silence_clock, None
                continue
            is_recent = oldest.last_seen >= first
            time, source = self._whereabouts(table, batch, oldest.last_seen - first) if is_recent else oldest.last_heard
            unit = "seconds" if self._is_silence_timed else "records of other keys"
            reason = {"feature": "silence", "aspect": f"{unit} since its last record", "value": unheard}
            because = [reason | {"expected": self._silence_after, "share": 1.0}]
            sign = Alert(0, time, source, 0.0, because, seconds=known(self._own_time(oldest)))
            count += 1
            for line in oldest.tracker.begin(SILENCE, f"{batch.identify(index)}.silence{count}", sign):
                yield Notice(index, line)


def _is_worth_logging(count: int) -> bool:
    return count <= 10 or count % 1000 == 0
