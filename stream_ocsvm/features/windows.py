"""Counts records into windows of their own time, and closes a window for every key once the stream has passed it."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import NO_RECORD, Key, Table
from stream_ocsvm.records.names import any_covers

from .tallies import Distribution, Tally
from .watermark import LONGEST_LATENESS, TRUSTED_STEP, Placed, Watermark

log = logging.getLogger(__name__)

LARGEST_VALUE = 1e100  # so that squares stay finite
LONGEST_GAP = 10_000  # empty windows that one step in time may give a key
MOST_GAP_ROWS = 100_000  # the same for all keys together
START_OF_GAP = 10  # windows that a longer step gives, which are enough to show a stop
SPARE_WINDOWS = 4  # that a key may have open for records dated far ahead


class Window(NamedTuple):
    """One key's closed window."""

    key: Key
    number: int
    closer: int  # the index of the record that closed it
    size: int  # its records
    is_whole: bool  # False if the key's records began or the stream ended in it, so that its count means little
    numbers: dict[str, Distribution]
    names: dict[str, dict[str, int]]
    offset: float  # of local time
    era: int  # how often time has been set back


@dataclass
class Closed:
    windows: list[Window] = field(default_factory=list)
    expired: list[Key] = field(default_factory=list)  # after those windows


class Track(Struct):
    """One key's windows."""

    open: dict[int, Tally] = {}
    last_heard: int | None = None  # its latest closed window that had a record


class Progress(Struct):
    mark: Watermark = msgspec.field(default_factory=Watermark)
    era: int = 0
    offset: float = 0.0  # of the latest record's local time
    has_closed: bool = False  # any window, since time was last set
    is_crowded: bool = False  # a key has found no room since the last window closed


class Windows:
    def __init__(self, settings: MonitorSettings, width: float, saved: Mapping[str, Any] | None) -> None:
        self.width = width
        self.progress = msgspec.convert(saved or {}, Progress)
        self.tracks: dict[Key, Track] = {}
        self.changed: set[Key] = set()
        lateness = settings.lateness_seconds()
        self._lateness = min(width, LONGEST_LATENESS) if lateness is None else lateness
        self._max_keys, self._ignore = settings.max_keys, settings.ignore
        self._most_open = math.ceil(self._lateness / width) + TRUSTED_STEP + SPARE_WINDOWS
        span, is_timed = durations.amount(settings.expire_after or math.inf)
        self._expire_after = span / width if is_timed else span
        self._idle = 0.0  # seconds of the wall clock since the last record
        self._late = self._crowded_out = 0

    def add(self, table: Table, seconds: Array, fields: Sequence[str]) -> list[Closed]:
        """Count a table's records, and return the windows that they close. A key's expiry ends each lot."""
        lots, start = [Closed()], 0
        while start < len(seconds):
            self._idle = 0.0
            placed = self.progress.mark.place(seconds[start:], self.width, self._lateness)
            self._count(table, fields, start, placed, lots)
            start += len(placed.windows)
            if placed.is_set_back:
                log.warning("The records' time has gone back a long way, so windows start again from there.")
                self._close_all(table.used.item(start), lots)
        return lots

    def advance(self, seconds: float) -> list[Closed]:
        """Let the wall clock stand in for records that have not come."""
        self._idle += seconds
        lots = [Closed()]
        now = self._last_time() + self._idle - self._lateness
        if math.isfinite(now) and self.tracks and (limit := math.floor(now / self.width)) > self._first_open():
            self._close(limit, NO_RECORD, lots)
        return lots

    def flush(self) -> list[Closed]:
        lots = [Closed()]
        self._close_all(NO_RECORD, lots)
        return lots

    def drop(self, key: Key) -> None:
        """Give a key no more empty windows until it has a record again."""
        if track := self.tracks.get(key):
            track.last_heard = None
            self.changed.add(key)
            if not track.open:
                del self.tracks[key]
            if len(self.changed) > 2 * self._max_keys:  # nobody is asking
                self.changed.intersection_update(self.tracks)

    def _last_time(self) -> float:
        """With nothing after it, a last step forward is trusted unless it is absurd."""
        mark = self.progress.mark
        is_absurd = math.isfinite(mark.now) and mark.previous - mark.now > LONGEST_GAP * self.width
        return mark.now if is_absurd else max(mark.now, mark.previous)

    def _first_open(self) -> float:
        """The first window that some key has a row for."""
        firsts = (
            min(track.open, default=math.inf) if track.last_heard is None else track.last_heard + 1
            for track in self.tracks.values()
        )
        return max(min(firsts, default=math.inf), self.progress.mark.closed)

    def _count(self, table: Table, fields: Sequence[str], start: int, placed: Placed, lots: list[Closed]) -> None:
        """Take the records in groups of one key and window, cut wherever a window closes."""
        windows, closed, _ = placed
        if not len(windows):
            return
        stop, mark = start + len(windows), self.progress.mark
        keys: list[Key] = table.keys[start:stop] if table.keys else [None] * len(windows)
        order, bounds = _groups([closed, windows, *([_numbered(keys)] if table.keys else [])])
        is_in_order = bool((order[1:] > order[:-1]).all())
        columns = table.rows[start:stop].T if is_in_order else table.rows[start:stop].T[:, order]
        is_there, columns = np.isfinite(columns), np.clip(columns, -LARGEST_VALUE, LARGEST_VALUE)
        numbers = [
            (fields[column], columns[column].tolist(), None if is_there[column].all() else is_there[column])
            for column in np.flatnonzero(is_there.any(axis=1)).tolist()
        ]
        names = [
            (name, cells[start:stop] if is_in_order else list(map(cells.__getitem__, (order + start).tolist())))
            for name, cells in (table.categories or {}).items()
        ]
        for first, low, high in bounds:
            if closed.item(first) > mark.closed:
                self.progress.offset = 0.0 if table.offsets is None else table.offsets.item(start + first)
                self._close(closed.item(first), table.used.item(start + first), lots)
            if (tally := self._tally(keys[first], int(windows.item(first)), high - low)) is None:
                continue
            tally.count += high - low
            for name, values, present in numbers:
                own = values[low:high] if present is None else list(compress(values[low:high], present[low:high]))
                if own:
                    tally.add_numbers(name, own)
            for name, cells in names:
                tally.add_names(name, cells[low:high])

    def _tally(self, key: Key, number: int, count: int) -> Tally | None:
        """Return where to count records of this key and window, or None if they must be left out."""
        if number < self.progress.mark.closed:
            self._late = _counted(self._late, count, _LATE)
            return None
        if key not in self.tracks:
            if len(self.tracks) >= self._max_keys:
                self.progress.is_crowded = True
                self._crowded_out = _counted(self._crowded_out, count, _CROWDED_OUT)
                return None
            self.tracks[key] = Track()
        self.changed.add(key)
        windows = self.tracks[key].open
        if number not in windows:
            windows[number] = Tally()
            if len(windows) > self._most_open:
                del windows[max(windows)]
        return windows.get(number)

    def _close(self, limit: float, closer: int, lots: list[Closed], last_whole: float = math.inf) -> None:
        """Close every window before `limit`. Those of a long gap are given only for its start."""
        progress, tracks = self.progress, self.tracks
        first = self._first_open()
        if first < limit:
            stop = limit
            if limit - first > min(LONGEST_GAP, MOST_GAP_ROWS // len(tracks)):
                # At the very start of a stream it is more likely the first record's date that is wrong.
                stop = min(limit, first + START_OF_GAP * progress.has_closed)
            filled = {number for track in tracks.values() for number in track.open if number < limit}
            keys = sorted(tracks, key=lambda key: (key is not None, key))
            self.changed.update(keys)
            for number in sorted(filled.union(range(int(first), int(stop)))):
                if lots[-1].expired:
                    lots.append(Closed())
                for key in keys:
                    self._close_one(key, number, closer, number <= last_whole, lots[-1])
            progress.is_crowded, progress.has_closed = False, True
        progress.mark.closed = float(limit)

    def _close_one(self, key: Key, number: int, closer: int, is_whole: bool, lot: Closed) -> None:
        if (track := self.tracks.get(key)) is None:
            return
        progress, last_heard = self.progress, track.last_heard
        if tally := track.open.pop(number, None):
            track.last_heard = number
        elif last_heard is None or not is_whole:
            return
        elif number - last_heard > self._expire_after or progress.is_crowded:
            self.drop(key)
            lot.expired.append(key)
            return
        tally = tally or Tally()
        numbers = {name: tally.numbers[name].closed() for name in self._watched(tally.numbers)}
        names = {name: tally.names[name] for name in self._watched(tally.names) if tally.names[name]}
        is_whole = is_whole and last_heard is not None
        lot.windows.append(
            Window(key, number, closer, tally.count, is_whole, numbers, names, progress.offset, progress.era)
        )

    def _watched(self, fields: Iterable[str]) -> list[str]:
        """A field may have been ignored since its window opened."""
        return sorted(name for name in fields if not any_covers(self._ignore, name)) if self._ignore else sorted(fields)

    def _close_all(self, closer: int, lots: list[Closed]) -> None:
        """Close the windows up to the last record's, which is cut short, and forget where time stood."""
        if math.isfinite(now := self._last_time()):
            last = math.floor(now / self.width)
            self._close(max(last + 1, self.progress.mark.closed), closer, lots, last - 1)
            self.progress = Progress(era=self.progress.era + 1)
        self.changed.update(self.tracks)
        self.tracks.clear()


_LATE = "Left out a record that came after its window had closed (%d so far). To wait longer, raise `lateness`."
_CROWDED_OUT = "Left out a record whose key found no room (%d so far). Raise `max_keys`, or choose another `key`."


def _counted(before: int, count: int, warning: str) -> int:
    """Add to a count of records left out, warning at the first and at each power of ten."""
    if not before or len(str(before + count)) > len(str(before)):
        log.warning(warning, before + count)
    return before + count


def _numbered(keys: list[Key]) -> Array:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.fromiter(map(numbers.__getitem__, keys), float, len(keys))


def _groups(columns: list[Array]) -> tuple[Array, list[tuple[int, int, int]]]:
    """Return an order that brings equal rows together, and each group's first row and span in it, by first row."""
    order = np.lexsort(columns[::-1])
    ordered = np.array(columns)[:, order]
    starts = [0, *(np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)) + 1).tolist()]
    return order, sorted(zip(order[starts].tolist(), starts, [*starts[1:], len(order)], strict=True))
