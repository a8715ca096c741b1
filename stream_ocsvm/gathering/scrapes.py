"""Gathers the samples of each key into one row for each scrape.

Times need not agree within a scrape, so they do not mark it off. It is over when one of its series comes again.
"""

import hashlib
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.series.evidence import STALE
from stream_ocsvm.engine.series.roster import READING, TIME
from stream_ocsvm.records import NO_RECORD, Key, RecordReader, Table, plain
from stream_ocsvm.records.scrapes import SampleTable

from .clock import KeyClock, StreamClock
from .gatherer import Gatherer, Rows

MOST_SERIES = 200_000  # of one key
# Seconds of the wall clock without a record, after which a scrape is judged if it is as large as the last, or if not.
SHORT_WAIT, LONG_WAIT = 1.0, 10.0
LOOK_EVERY = 60.0  # seconds of the stream, for keys that have gone
MISSED_SCRAPES = 3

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
    gap: float = 0.0  # the longest that it has lately gone unheard, on the stream's clock
    is_awaited: bool = False


class _Row(NamedTuple):
    key: Key
    closer: int
    scrape: Scrape
    time: Any
    seconds: float
    offset: float
    id: str


class Scrapes(Gatherer[Gathering]):
    """A key that has gone gets one last row, which is empty."""

    def __init__(
        self, settings: MonitorSettings, reader: RecordReader, fields: Iterable[str], saved: Mapping[str, Any]
    ) -> None:
        super().__init__(settings, reader, fields, saved)
        self._clock = msgspec.convert(saved.get("clock", ()), StreamClock)
        self._looked_at: float = saved.get("looked_at", 0.0)
        self._awaited: dict[Key, Gathering] = {}
        self._idle: float = saved.get("idle", 0.0)
        self._closed: list[_Row] = []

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
        return {"clock": self._clock, "looked_at": self._looked_at, "idle": self._idle}

    def add(self, records: Rows, states: Sequence[Gathering]) -> Iterable[Rows]:
        table, self._idle = records.table, 0.0
        assert isinstance(table, SampleTable)
        readings = np.ascontiguousarray(table.rows).view(f"V{8 * READING}").ravel().tolist()
        for row, (owner, series) in enumerate(zip(records.owners.tolist(), table.series, strict=True)):
            scrape = states[owner].scrape
            if 0 < len(scrape) < MOST_SERIES and series not in scrape:
                scrape[series] = readings[row]
            elif series not in scrape or _time_of(scrape[series])[0] != _time_of(readings[row])[0]:
                self._begin(records.keys[owner], states[owner], table, row)
                states[owner].scrape[series] = readings[row]
        return self._rows()

    def _begin(self, key: Key, state: Gathering, table: SampleTable, row: int) -> None:
        """Start a key's next scrape. New series that came just before this sample, and are no older, belong to it."""
        seconds, scrape, early = table.seconds_at(row), state.scrape, Scrape()
        if table.series[row] in scrape and _time_of(scrape[table.series[row]])[0] < seconds:
            while _time_of(next(reversed(scrape.values())))[0] >= seconds:
                early.update([scrape.popitem()])
        self._close(key, state, table.used.item(row))
        state.scrape, state.time, state.seconds = early, plain(table.times[row]), seconds
        state.offset = 0.0 if table.offsets is None else table.offsets.item(row)
        heard_at = state.clock.heard_at if state.is_awaited else math.inf
        self._clock.hear(state.clock, seconds, longest_step=STALE / 2)
        state.gap = max(self._clock.now - heard_at, 0.95 * state.gap)
        state.is_awaited, self._awaited[key] = True, state
        if self._clock.now >= self._looked_at + LOOK_EVERY:
            self._looked_at = self._clock.now
            self._let_go(table.used.item(row))

    def _let_go(self, closer: int) -> None:
        now = self._clock.now
        gone = (
            (key, state)
            for key, state in self._awaited.items()
            if now - state.clock.heard_at > max(STALE, MISSED_SCRAPES * state.gap) and math.isfinite(state.seconds)
        )
        for key, state in _in_order(gone):
            self._close(key, state, closer)
            self._add_row(key, state, closer)
            self.reset(key, state)

    def advance(self, seconds: float) -> Iterable[Rows]:
        before, self._idle = self._idle, self._idle + seconds
        if before < SHORT_WAIT <= self._idle or before < LONG_WAIT <= self._idle:
            for key, state in _in_order(self._awaited.items()):
                if 0 < state.size <= len(state.scrape) or self._idle >= LONG_WAIT:
                    self._close(key, state, NO_RECORD)
        return self._rows()

    def flush(self) -> Iterable[Rows]:
        for key, state in _in_order(self._awaited.items()):
            self._close(key, state, NO_RECORD)
        return self._rows()

    def _close(self, key: Key, state: Gathering, closer: int) -> None:
        if state.scrape:
            state.size = len(state.scrape)
            self._add_row(key, state, closer)

    def _add_row(self, key: Key, state: Gathering, closer: int) -> None:
        """Its id is made of its time where that tells it from the key's other rows, and so is the same on a replay."""
        name = f"{state.seconds:.3f}" if state.seconds >= state.furthest + 1e-3 else f"n{state.count}"
        name += f"-{hashlib.blake2b(str(key).encode(), digest_size=6).hexdigest()}"
        self._closed.append(_Row(key, closer, state.scrape, state.time, state.seconds, state.offset, name))
        state.scrape, state.count, state.furthest = {}, state.count + 1, max(state.furthest, state.seconds)

    def _rows(self) -> list[Rows]:
        if not self._closed:
            return []
        keys, closers, scrapes, times, seconds, offsets, ids = map(list, zip(*self._closed, strict=True))
        table = Table(np.array(closers, np.intp), np.empty((len(keys), 0)), keys, times, np.array(seconds), [], [])
        table.offsets, table.ids = np.array(offsets) if any(offsets) else None, ids
        table.records, self._closed = [{"samples": len(scrape)} for scrape in scrapes], []
        return [Rows.of(table, scrapes)]


def _in_order(states: Iterable[tuple[Key, Gathering]]) -> list[tuple[Key, Gathering]]:
    """Keys may have been restored in any order."""
    return sorted(states, key=lambda item: (item[0] is not None, item[0]))
