"""Gathers the samples of each key into one row for each scrape, and notices the keys that have gone.

Times need not agree within a scrape, so they do not mark it off. It is over when one of its series comes again.
"""

import hashlib
import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.series.evidence import MISSED_SCRAPES, STALE
from stream_ocsvm.engine.series.roster import READING, TIME
from stream_ocsvm.records import NO_RECORD, Key, RecordReader, Table, plain
from stream_ocsvm.records.scrapes import SampleTable

from .clock import KeyClock, StreamClock
from .gatherer import Gatherer, Rows

MOST_SERIES = 200_000  # of one key
# Seconds of the wall clock without a record, after which a scrape is judged if it is as large as the last, or if not.
SHORT_WAIT, LONG_WAIT = 1.0, 10.0
TICK = 60.0  # seconds: how finely the stream's clock is kept
LONGEST_LAG = 3600.0  # a source that sends its samples in lots is not expected to wait longer
FEWEST_AT_ONCE = 4  # samples

Scrape = dict[str, bytes]  # each series' reading. They are held for so short a time that an array would cost more.

_time_of = struct.Struct(f"{8 * TIME}xd").unpack_from


class Gathering(Struct):
    """One key's scrape under way."""

    scrape: Scrape = {}
    time: Any = None  # of its first sample, as that gave it
    seconds: float = math.nan
    offset: float = 0.0
    size: int = 0  # of the scrape before
    count: int = 0  # of the scrapes before
    furthest: float = -math.inf  # of their times
    clock: KeyClock = msgspec.field(default_factory=KeyClock)
    steps: tuple[float, float] = (math.inf, math.inf)  # seconds between its latest scrapes; one may be an outage
    lag: float = 0.0  # the longest that it has lately gone unheard, on the stream's clock
    is_awaited: bool = False

    def has_gone(self, unheard: float, lag: float) -> bool:
        """Without times there is no telling."""
        step = step if (step := min(self.steps)) < math.inf else LONGEST_LAG
        return unheard > max(STALE, MISSED_SCRAPES * step, 2 * lag) and math.isfinite(self.seconds)


class Scrapes(Gatherer[Gathering]):
    """A key that has gone gets one last row, which is empty."""

    def __init__(
        self, settings: MonitorSettings, reader: RecordReader, fields: Iterable[str], saved: Mapping[str, Any]
    ) -> None:
        super().__init__(settings, reader, fields, saved)
        self._clock = msgspec.convert(saved.get("clock", ()), StreamClock)
        self._looked_at: float = saved.get("looked_at", 0.0)
        self._idle: float = saved.get("idle", 0.0)
        self._lag: float = saved.get("lag", 0.0)  # the latest long spell of the wall clock without a record
        self._awaited: dict[Key, Gathering] = {}
        self._closed: list[tuple[Any, ...]] = []

    def start(self, key: Key, saved: Any = None) -> Gathering:
        state = msgspec.convert(saved or {}, Gathering)
        if any(len(reading) != 8 * READING for reading in state.scrape.values()):
            raise ValueError("a held sample is cut short")
        if state.is_awaited:
            self._awaited[key] = state
        return state

    def reset(self, key: Key, state: Gathering) -> None:
        state.scrape, state.is_awaited = {}, False
        self.drop(key)

    def drop(self, key: Key) -> None:
        self._awaited.pop(key, None)

    def export(self) -> dict[str, Any]:
        return {"clock": self._clock, "looked_at": self._looked_at, "idle": self._idle, "lag": self._lag}

    def add(self, records: Rows, states: Sequence[Gathering]) -> Iterable[Rows]:
        table, owners = records.table, records.owners.tolist()
        assert isinstance(table, SampleTable)
        self._lag, self._idle = min(self._idle, LONGEST_LAG) if self._idle > LONG_WAIT else self._lag, 0.0
        names, readings = table.series, np.ascontiguousarray(table.rows).view(f"V{8 * READING}").ravel().tolist()
        row = 0
        for end in [*(np.flatnonzero(np.diff(records.owners)) + 1).tolist(), len(owners)]:  # of a run of one key
            state, tried = states[owners[row]], row
            while row < end:
                scrape = state.scrape
                # Most likely this scrape is like the last, and then the rest of it can be taken at once.
                if scrape and row >= tried and end - row >= FEWEST_AT_ONCE:
                    tried = min(end, row + state.size - len(scrape))
                    rest = dict(zip(names[row:tried], readings[row:tried], strict=True)) if tried > row else {}
                    if rest and len(rest) == tried - row and scrape.keys().isdisjoint(rest):
                        scrape.update(rest)
                        row = tried
                        continue
                if (held := scrape.get(names[row])) is None and 0 < len(scrape) < MOST_SERIES:
                    scrape[names[row]] = readings[row]
                elif held is None or _time_of(held)[0] != _time_of(readings[row])[0]:
                    self._begin(records.keys[owners[row]], state, table, row, held)
                    state.scrape[names[row]] = readings[row]
                row += 1
        return self._rows()

    def _begin(self, key: Key, state: Gathering, table: SampleTable, row: int, held: bytes | None) -> None:
        """Start a key's next scrape. New series that came just before this sample, and are no older, belong to it."""
        seconds, scrape, early, closer = table.seconds_at(row), state.scrape, Scrape(), table.used.item(row)
        if held and len(scrape) > 1 and _time_of(held)[0] < seconds:
            while _time_of(next(reversed(scrape.values())))[0] >= seconds:
                early.update([scrape.popitem()])
        self._close(key, state, closer)
        if seconds > state.seconds:
            state.steps = state.steps[1], seconds - state.seconds
        state.scrape, state.time, state.seconds = early, plain(table.times[row]), seconds
        state.offset = 0.0 if table.offsets is None else table.offsets.item(row)
        if not (state.is_awaited and 0 <= seconds - state.clock.latest_time < TICK):
            self._hear(key, state, closer)

    def _hear(self, key: Key, state: Gathering, closer: int) -> None:
        clock, step = self._clock, min(state.steps)
        unheard = clock.now - state.clock.heard_at if state.count else 0.0
        state.lag = max(min(unheard, LONGEST_LAG), state.lag - unheard)
        clock.hear(state.clock, state.seconds, longest_step=TICK + (step if step < math.inf else 0.0))
        state.is_awaited, self._awaited[key] = True, state
        if clock.now >= self._looked_at + TICK:
            self._looked_at = now = clock.now
            self._let_go(
                lambda own: now - own.clock.heard_at > STALE and own.has_gone(now - own.clock.heard_at, own.lag), closer
            )

    def _let_go(self, has_gone: Callable[[Gathering], bool], closer: int) -> None:
        for key, state in _in_order(item for item in self._awaited.items() if has_gone(item[1])):
            self._close(key, state, closer)
            self._add_row(key, state, closer)
            self.reset(key, state)

    def advance(self, seconds: float) -> Iterable[Rows]:
        before, self._idle = self._idle, self._idle + seconds
        if before < SHORT_WAIT <= self._idle or before < LONG_WAIT <= self._idle:
            for key, state in _in_order(item for item in self._awaited.items() if item[1].scrape):
                if 0 < state.size <= len(state.scrape) or self._idle >= LONG_WAIT:
                    self._close(key, state, NO_RECORD)
        if self._idle > STALE:
            self._let_go(lambda own: own.has_gone(self._idle, self._lag), NO_RECORD)
        return self._rows()

    def flush(self) -> Iterable[Rows]:
        for key, state in _in_order(item for item in self._awaited.items() if item[1].scrape):
            self._close(key, state, NO_RECORD)
        return self._rows()

    def _close(self, key: Key, state: Gathering, closer: int) -> None:
        if state.scrape:
            state.size = len(state.scrape)
            self._add_row(key, state, closer)

    def _add_row(self, key: Key, state: Gathering, closer: int) -> None:
        """Its id is made of its time where that tells it from the key's other rows, and so is the same on a replay."""
        if state.seconds >= state.furthest + 1e-3:
            name, state.furthest = f"{round(1000 * state.seconds)}-{_digest(key)}", state.seconds
        else:
            name = f"n{state.count}-{_digest(key)}"
        self._closed.append((key, closer, state.scrape, state.time, state.seconds, state.offset, name))
        state.scrape, state.count = {}, state.count + 1

    def _rows(self) -> list[Rows]:
        if not self._closed:
            return []
        keys, closers, scrapes, times, seconds, offsets, ids = map(list, zip(*self._closed, strict=True))
        table = Table(np.array(closers, np.intp), np.empty((len(keys), 0)), keys, times, np.array(seconds), [], [])
        table.offsets, table.ids = np.array(offsets) if any(offsets) else None, ids
        table.records, self._closed = [{"samples": len(scrape)} for scrape in scrapes], []
        return [Rows.of(table, scrapes)]


@lru_cache(maxsize=1 << 17)
def _digest(key: Key) -> str:
    return hashlib.blake2b(str(key).encode(), digest_size=6).hexdigest()


def _in_order(states: Iterable[tuple[Key, Gathering]]) -> list[tuple[Key, Gathering]]:
    """Keys may have been restored in any order."""
    return sorted(states, key=lambda item: (item[0] is not None, item[0]))
