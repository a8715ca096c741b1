"""Counts each key's records into windows of their own time. Window n covers the seconds from n times the width.

A key's own records close its windows. Other keys matter only once it has gone quiet: then their progress closes its
windows, which are empty.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.records import NO_RECORD, Key, RecordReader, Table, any_covers, epoch_seconds

from .clock import KeyClock, StreamClock
from .figures import Figures, Window
from .gatherer import Gatherer, Rows
from .tallies import Tally

log = logging.getLogger(__name__)

LONGEST_LATENESS = 10.0  # seconds; by default a window waits for its own length, up to this
TRUSTED_STEP = 3  # windows; a longer step forward in time counts only once the key's next record confirms it
FAR_BEHIND = 30  # windows
FAR_BEHIND_RUN = 32  # so many of a key's records in a row that far behind mean that its clock has been set back
LONGEST_GAP = 10_000  # empty windows that one step in time may give a key
MOST_GAP_ROWS = 100_000  # the same for all keys together
START_OF_GAP = 10  # windows that a longer step gives, which are enough to show a stop
SPARE_WINDOWS = 4  # that a key may have open for records dated far ahead
LARGEST_VALUE = 1e100  # so that squares stay finite


class Track(Struct):
    """One key's windows. A time's *level* is the first window that is still open at that time."""

    open: dict[int, Tally] = {}
    last_heard: int | None = None  # its latest closed window that had a record
    filled: int = 0  # its closed windows that had one
    closed: float = -math.inf  # its first window that is still open
    level: float = -math.inf  # the furthest that its own records have reached, and that is trusted
    step: float = 1.0  # by which that last rose
    furthest: float = -math.inf  # the window of that record
    previous: tuple[float, float] = (-math.inf, -math.inf)  # the window and the level of its last record
    seconds: float = math.nan  # that record's time
    offset: float = 0.0  # of its local time
    behind: int = 0  # records in a row that were far behind
    clock: KeyClock = msgspec.field(default_factory=KeyClock)

    @property
    def last_level(self) -> float:
        """A key's only record has nothing to be checked against."""
        return self.level if math.isfinite(self.level) else self.previous[1]

    @property
    def last_empty(self) -> float:
        """The last window that it gets while it is quiet. Few records earn few, so short lives cost little."""
        return -math.inf if self.last_heard is None else self.last_heard + max(self.filled, START_OF_GAP)

    @property
    def is_awaited(self) -> bool:
        return bool(self.open) or self.closed <= self.last_empty


class _Counting:
    """Holds the rows of a table that each open window has yet to count, so that it takes them many at a time."""

    def __init__(self, table: Table, fields: Sequence[str]) -> None:
        columns = table.rows.T
        is_there, columns = np.isfinite(columns), np.clip(columns, -LARGEST_VALUE, LARGEST_VALUE)
        self._numbers = [
            (fields[column], np.where(is_there[column], columns[column], np.nan).tolist(), is_there[column].all())
            for column in np.flatnonzero(is_there.any(axis=1)).tolist()
        ]
        self._names = (table.categories or {}).items()
        self._waiting: dict[int, tuple[Tally, list[int]]] = {}

    def rows_of(self, tally: Tally) -> list[int]:
        return self._waiting.setdefault(id(tally), (tally, []))[1]

    def count(self, tally: Tally) -> None:
        if rows := self._waiting.pop(id(tally), (tally, []))[1]:
            tally.count += len(rows)
            for name, column, is_whole in self._numbers:
                values = [column[row] for row in rows]
                if values := values if is_whole else [value for value in values if value == value]:
                    tally.add_numbers(name, values)
            for name, cells in self._names:
                tally.add_names(name, [cells[row] for row in rows])

    def count_all(self) -> None:
        for tally, _ in list(self._waiting.values()):
            self.count(tally)


class Windows(Gatherer[Track]):
    def __init__(
        self, settings: MonitorSettings, reader: RecordReader, fields: Iterable[str], saved: Mapping[str, Any]
    ) -> None:
        super().__init__(settings, reader, fields, saved)
        self.width = width = settings.window_seconds() or math.nan
        self.figures = Figures(width, reader.clock if settings.timezone else None, fields, saved)
        self.fields = self.figures.fields
        lateness = settings.lateness_seconds()
        self._lateness = min(width, LONGEST_LATENESS) if lateness is None else lateness
        self._most_open = math.ceil(self._lateness / width) + TRUSTED_STEP + SPARE_WINDOWS
        self._era: int = saved.get("era", 0)  # how often a clock has been set back, which keeps ids apart
        self._clock = msgspec.convert(saved.get("clock", ()), StreamClock)  # it counts windows
        self._awaited: dict[Key, Track] = {}
        self._idle = 0.0  # seconds of the wall clock since the last record
        self._names = list(reader.schema.features)  # of the records' fields, as they were before the latest table
        self._closed: list[Window] = []
        self._counting = _Counting(Table.empty(), ())
        self._slots: dict[Key, tuple[float, list[int]]] = {}  # where each key's next record is likely to go
        owners = dict.fromkeys(map(self.figures.field_of, self.fields))
        self.figures.release([name for name in owners if name and reader.schema.is_ignored(name)])

    @property
    def free_columns(self) -> Sequence[int]:
        return self.figures.free

    def release(self, columns: Sequence[int]) -> Sequence[int]:
        return self.figures.release([self._names[column] for column in columns])

    def rules_out(self, field: str) -> bool:
        origin = self.figures.field_of(field)
        if origin is None or origin in self.figures.shares:
            return origin is not None and self.reader.schema.is_ignored(origin)
        return super().rules_out(origin)

    def seconds_of(self, time: Any) -> float:
        return epoch_seconds(time)

    def start(self, key: Key, saved: Any = None) -> Track:
        track = msgspec.convert(saved or {}, Track)
        if track.is_awaited:
            self._awaited[key] = track
        return track

    def reset(self, key: Key, state: Track) -> None:
        """Records in its open windows still count."""
        state.last_heard = None
        if not state.is_awaited:
            self.drop(key)

    def drop(self, key: Key) -> None:
        self._awaited.pop(key, None)

    def start_from(self, seed: Gatherer[Any]) -> None:
        if isinstance(seed, Windows) and not self.figures.shares:
            self.figures.shares.update(deepcopy(seed.figures.shares))

    def export(self) -> dict[str, Any]:
        return self.figures.export() | {"era": self._era, "clock": self._clock}

    def add(self, records: Rows, states: Sequence[Track]) -> Iterable[Rows]:
        table, keys = records.table, records.keys
        assert table.seconds is not None  # a window is a setting that counts in time
        self._idle, self._names = 0.0, list(self.reader.schema.features)
        self._counting, self._slots = _Counting(table, self._names), {}
        numbers, levels = (np.floor((table.seconds - shift) / self.width) for shift in (0.0, self._lateness))
        slots, nowhere = self._slots, (math.nan, [0])
        # Both rise with the time, so records with the same sum have the same window and level.
        for row, (owner, slot) in enumerate(zip(records.owners.tolist(), (numbers + levels).tolist(), strict=True)):
            likely, rows = slots.get(keys[owner], nowhere)
            if slot == likely:
                rows.append(row)
            else:
                self._place(keys[owner], states[owner], table, row, numbers.item(row), levels.item(row))
        self._counting.count_all()
        for track, row in zip(states, records.last(), strict=True):
            track.seconds = table.seconds.item(row)
        return self._rows()

    def _place(self, key: Key, track: Track, table: Table, row: int, number: float, level: float) -> None:
        """Move a key's time on to a record, and count it."""
        closer = table.used.item(row)
        self._slots.pop(key, None)
        track.behind = track.behind + 1 if number < track.closed - FAR_BEHIND else 0
        if track.behind >= FAR_BEHIND_RUN:
            log.warning("The time%s has gone back a long way, so windows start again from there.", _of(key))
            self._close_all(key, track, closer)
            self._era += 1
        if math.isinf(track.previous[0]):
            track.clock.heard_at = self._clock.now
        is_trusted = number - max(track.previous[0], track.last_level + self._missed(track)) <= TRUSTED_STEP
        trusted_number, trusted_level = (number, level) if is_trusted else track.previous
        track.previous, track.furthest = (number, level), max(track.furthest, trusted_number)
        if trusted_level > track.level:
            # A step moves the stream on by no more than the key's step before, so a clock that leaps does not.
            before = self._clock.now
            self._clock.hear(track.clock, trusted_level, track.step)
            track.step = min(trusted_level - track.level, FAR_BEHIND) if math.isfinite(track.level) else 1.0
            track.level, track.offset = trusted_level, 0.0 if table.offsets is None else table.offsets.item(row)
            self._close(key, track, trusted_level, closer)
            if self._clock.now > before:
                self._close_quiet(closer)
        if number < track.closed:
            self._note_late(key)
            return
        self._awaited[key] = track
        tally = track.open.get(int(number)) or track.open.setdefault(int(number), Tally())
        if len(track.open) > self._most_open:
            del track.open[max(track.open)]
        (rows := self._counting.rows_of(tally)).append(row)
        if is_trusted:
            self._slots[key] = number + level, rows

    def _note_late(self, key: Key) -> None:
        self.late_records += 1
        if str(self.late_records).rstrip("0") == "1":
            log.warning(
                "Left out a record%s that came after its window had closed (%d so far). "
                "To wait longer, raise `lateness`.",
                _of(key), self.late_records,
            )  # fmt: skip

    def _in_order(self) -> list[tuple[Key, Track]]:
        return sorted(self._awaited.items(), key=lambda item: (item[0] is not None, item[0]))

    def _missed(self, track: Track) -> float:
        """The windows that the stream has gone on for without a key. One is allowed, since clocks are out of step."""
        return max(self._clock.now - track.clock.heard_at - 1, 0)

    def _close_quiet(self, closer: int) -> None:
        for key, track in self._in_order():
            if missed := self._missed(track):
                self._close_unheard(key, track, min(track.last_level + missed, self._clock.furthest_time), closer)

    def _close_unheard(self, key: Key, track: Track, limit: float, closer: int) -> None:
        self._close(key, track, min(limit, max(track.last_empty, self._last_number(track)) + 1), closer)

    def advance(self, seconds: float) -> Iterable[Rows]:
        self._idle += seconds
        for key, track in self._in_order():
            if self._last_number(track) == track.previous[0]:
                level = (track.seconds + self._idle - self._lateness) // self.width
                self._close_unheard(key, track, level + self._missed(track), NO_RECORD)
        return self._rows()

    def flush(self) -> Iterable[Rows]:
        for key, track in self._in_order():
            self._close_all(key, track, NO_RECORD)
        self._era += bool(self._closed)
        return self._rows()

    def _last_number(self, track: Track) -> float:
        """With nothing after it, a last step forward is trusted unless it is absurd."""
        is_absurd = math.isfinite(track.furthest) and track.previous[0] - track.furthest > LONGEST_GAP
        return track.furthest if is_absurd else max(track.furthest, track.previous[0])

    def _close_all(self, key: Key, track: Track, closer: int) -> None:
        """Close a key's windows up to its last record's, which is cut short, and forget where its time stood."""
        last = self._last_number(track)
        self._close(key, track, last + 1, closer, last_whole=last - 1)
        for name, value in msgspec.structs.asdict(Track(filled=track.filled)).items():
            setattr(track, name, value)
        self.drop(key)

    def _close(self, key: Key, track: Track, limit: float, closer: int, last_whole: float = math.inf) -> None:
        """Close a key's windows before `limit`. Those of a long gap are given only for its start."""
        if not limit > track.closed:
            return
        self._slots.pop(key, None)
        filled = [number for number in track.open if number < limit]
        first = max(min(filled, default=limit) if track.last_heard is None else track.last_heard + 1, track.closed)
        is_long = limit - first > min(LONGEST_GAP, MOST_GAP_ROWS // max(len(self._awaited), 1))
        is_false_start = is_long and track.last_heard is None  # more likely, the first record's date is wrong
        stop = first if is_false_start else min(limit, first + START_OF_GAP) if is_long else limit
        for number in sorted({*filled, *range(int(first), int(stop))}):
            self._close_one(key, track, number, closer, number <= last_whole)
        track.last_heard = None if is_false_start else track.last_heard
        track.closed = limit
        if not track.is_awaited:
            self.drop(key)

    def _close_one(self, key: Key, track: Track, number: int, closer: int, is_whole: bool) -> None:
        is_whole = is_whole and track.last_heard is not None
        if tally := track.open.pop(number, None):
            self._counting.count(tally)
            track.last_heard, track.filled = number, track.filled + 1
        elif not is_whole:
            return
        tally = tally or Tally()
        numbers = {name: tally.numbers[name].closed() for name in self._watched(tally.numbers)}
        names = {name: tally.names[name] for name in self._watched(tally.names) if tally.names[name]}
        self._closed.append(Window(key, number, closer, tally.count, is_whole, numbers, names, track.offset, self._era))

    def _watched(self, fields: Iterable[str]) -> list[str]:
        """A field may have been ignored since its window opened."""
        ignore = self.settings.ignore
        return sorted(name for name in fields if not any_covers(ignore, name)) if ignore else sorted(fields)

    def _rows(self) -> list[Rows]:
        windows, self._closed = self._closed, []
        return [Rows.of(self.figures.table(windows), windows)] if windows else []


def _of(key: Key) -> str:
    return "" if key is None else f" of the key {key!r:.80}"
