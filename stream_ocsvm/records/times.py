"""A record's own time, as seconds since 1970, and the offset of its local time."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import chain, compress, repeat
from operator import attrgetter, eq, itemgetter, ne, sub
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from . import spellings
from .spellings import DAY_FIRST, MONTH_FIRST

SPREADSHEET = "spreadsheet"  # the `time_format` of serial dates, which count days from 1899-12-30
SERIAL_1970, SERIAL_2100 = 25_569, 73_051

# An epoch below this is in seconds (up to the year 5138); each factor of 1,000 more is the next finer unit.
_LATEST_SECOND = 1e11
_UNITS = (1, 1e3, 1e6, 1e9)
_COMPACT_RANGES = [(1970 * 10**digits, 2100 * 10**digits) for digits in (4, 8, 10, 13)]  # as 20240101 and finer
_LONGEST_TIME = 100
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_LATEST_CLOCK_TIME = 2 * 3600  # a bare clock time further behind the last one is the next day's
_DATE_DIRECTIVE = re.compile(r"%[djbBmyYGcx]")
_OFFSET_STEP = 900  # clocks change only on a quarter hour


def _from_epoch(number: float) -> float:
    for unit in _UNITS:
        if abs(number) < _LATEST_SECOND * unit:
            return number / unit
    if math.isnan(number):
        return number
    raise ValueError("too large for an epoch")


def _may_be_compact(least: float, most: float) -> bool:
    return not 2.1e7 < least <= most < 1.97e11 and any(least < high and most >= low for low, high in _COMPACT_RANGES)


def _uniform(times: Sequence[Any]) -> tuple[Array, set[tzinfo | None], list[datetime]] | None:
    """Read times at once if all are epochs of one unit, or all ISO 8601 with a zone, or all without."""
    kinds = set(map(type, times))
    try:
        if kinds == {str} and times[0][4:5] == "-":
            moments = list(map(datetime.fromisoformat, times))
            zones = set(map(attrgetter("tzinfo"), moments))
            if set(map(itemgetter(4), times)) == {"-"}:
                start = _EPOCH if None in zones else _EPOCH.replace(tzinfo=UTC)
                seconds = map(timedelta.total_seconds, map(sub, moments, repeat(start)))
                return np.fromiter(seconds, float, len(times)), zones, moments
        elif kinds and kinds <= {int, float, str}:
            numbers = np.fromiter(map(float, times), float, len(times))
            sizes = np.abs(numbers)
            least, most = sizes.min(), sizes.max()
            unit = next((unit for unit in _UNITS if least < _LATEST_SECOND * unit), 0)
            if most < _LATEST_SECOND * unit and not _may_be_compact(least, most):
                return numbers / unit, {UTC}, []
    except (ValueError, TypeError, OverflowError):
        pass
    return None


def _has_runs(times: Sequence[Any]) -> bool:
    first = times[:16]
    return set(map(type, first)) == {str} and any(map(eq, first, first[1:])) and set(map(type, times)) == {str}


class TimeReader:
    """Reads the times of one stream in order, since some can only be placed by those before them."""

    def __init__(self, time_format: str | None = None, zone: tzinfo | None = None) -> None:
        self._stated_order = time_format if time_format in (DAY_FIRST, MONTH_FIRST) else None
        self._format = None if self._stated_order else time_format
        self._zone = zone
        self.order: str | None = None  # of day and month, as a date such as 13/05/2024 has proved it
        self.latest = math.nan

    def read(self, time: Any) -> tuple[float, float]:
        """Return the seconds since 1970, NaN for a missing time, and the seconds that local time is ahead of UTC."""
        try:
            seconds, offset = self._place(self._moment(time))
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError):
            wanted = f"does not match {self._format!r}" if self._format else "is neither ISO 8601 nor an epoch"
            raise InputError(f"the time {time!r:.70} {wanted}; describe it with `time_format`") from None
        if seconds == seconds:
            self.latest = seconds
            if self._zone:
                offset = self.offset_at(seconds)
        return seconds, offset

    def read_many(self, times: Sequence[Any], problems: dict[int, str]) -> tuple[Array, Array | None]:
        """The same for each of many. One that is unreadable gives NaN, and its cause is added to `problems`."""
        if _has_runs(times):
            return self._read_runs(times, problems)
        uniform = None if self._format else _uniform(times)
        if uniform and not (self._zone and None in uniform[1]):
            seconds, zones, moments = uniform
            self.latest = seconds.item(-1)
            offsets = self._offsets(seconds, zones, moments)
        else:
            seconds, offsets = np.array(list(self._read_each(times, problems))).reshape(-1, 2).T.copy()
        return seconds, offsets if offsets is not None and offsets.any() else None

    def peek(self, time: Any) -> float:
        """Return the seconds of a time that is out of turn."""
        reader = TimeReader(self._stated_order or self._format, self._zone)
        reader.order = self.order
        return reader.read(time)[0]

    def offset_at(self, seconds: float) -> float:
        moment = datetime.fromtimestamp(min(max(seconds, 0), _LATEST_SECOND), self._zone or UTC)
        return (moment.utcoffset() or timedelta()).total_seconds()

    def _read_runs(self, times: Sequence[str], problems: dict[int, str]) -> tuple[Array, Array | None]:
        """A busy log has the same time on many lines in a row, and it is read once."""
        is_first = np.fromiter(chain([True], map(ne, times[1:], times)), bool, len(times))
        runs = is_first.cumsum() - 1
        of_runs: dict[int, str] = {}
        seconds, offsets = self.read_many(list(compress(times, is_first.tolist())), of_runs)
        for index in np.flatnonzero(np.isin(runs, list(of_runs))).tolist() if of_runs else ():
            problems.setdefault(index, of_runs[runs.item(index)])
        return seconds[runs], None if offsets is None else offsets[runs]

    def _read_each(self, times: Sequence[Any], problems: dict[int, str]) -> Iterator[tuple[float, float]]:
        for index, time in enumerate(times):
            try:
                yield self.read(time)
            except InputError as error:
                problems.setdefault(index, str(error))
                yield math.nan, 0.0

    def _offsets(self, seconds: Array, zones: set[tzinfo | None], moments: list[datetime]) -> Array | None:
        if self._zone:
            steps, places = np.unique(seconds // _OFFSET_STEP, return_inverse=True)
            return np.array([self.offset_at(step * _OFFSET_STEP) for step in steps.tolist()])[places]
        if zones <= {None, UTC}:
            return None
        by_zone = {zone: (zone.utcoffset(None) or timedelta()).total_seconds() for zone in zones if zone}
        if len(by_zone) == 1:
            return np.full(len(seconds), by_zone.popitem()[1])
        return np.fromiter(map(by_zone.__getitem__, map(attrgetter("tzinfo"), moments)), float)

    def _moment(self, time: Any) -> datetime | float:
        if type(time) in (int, float) and not self._format:
            return self._from_number(time)
        if isinstance(time, np.datetime64):
            seconds = float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
            return _EPOCH + timedelta(seconds=seconds) if self._zone and seconds == seconds else seconds
        if time is None or time != time or (isinstance(time, str) and not time.strip()):
            return math.nan
        if isinstance(time, date):
            return time if isinstance(time, datetime) else datetime(time.year, time.month, time.day)
        if self._format:
            return self._from_format(str(time).strip(), self._format)
        return self._from_text(time.strip()) if isinstance(time, str) else self._from_number(time)

    def _from_number(self, time: Any) -> datetime | float:
        number = float(time)
        seconds = _from_epoch(number)
        if _may_be_compact(number, number) and (moment := spellings.compact(str(time))):
            # Seconds of uptime pass through 20240101 too.
            is_epoch_nearer = abs(seconds - self.latest) < abs((moment - _EPOCH).total_seconds() - self.latest)
            return seconds if is_epoch_nearer else moment
        return seconds

    def _from_format(self, text: str, time_format: str) -> datetime | float:
        if time_format == SPREADSHEET:
            seconds = round((float(text) - SERIAL_1970) * _DAY, 3)  # a spreadsheet keeps no finer than milliseconds
            return _EPOCH + timedelta(seconds=seconds) if self._zone else seconds
        if "%Z" in time_format and "%z" not in time_format:  # strptime would read the name and then drop it
            rest, zone = spellings.split_zone(text)
            moment = datetime.strptime(rest, re.sub(r"\s*%Z", "", time_format))
            return moment.replace(tzinfo=spellings.zone_named(zone or "", moment, self._zone))
        moment = datetime.strptime(text, time_format)
        return moment if _DATE_DIRECTIVE.search(time_format) else self._on_its_day(moment)

    def _from_text(self, text: str) -> datetime | float:
        try:
            return datetime.fromisoformat(text) if text[4:5] == "-" or text[8:9] == "T" else self._from_number(text)
        except ValueError:
            if len(text) > _LONGEST_TIME or text.isdecimal():
                raise
        moment, self.order = spellings.spelt(text, self._stated_order or self.order, self._zone)
        return self._on_its_day(moment) if spellings.CLOCK_TIME.match(text) and len(text.split()) <= 2 else moment

    def _on_its_day(self, moment: datetime) -> datetime:
        """Place a bare clock time on the day at which it follows the time before it."""
        if math.isnan(self.latest):
            return moment
        return moment + timedelta(days=math.ceil((self.latest - _LATEST_CLOCK_TIME - self._place(moment)[0]) / _DAY))

    def _place(self, moment: datetime | float) -> tuple[float, float]:
        if not isinstance(moment, datetime):
            return moment, 0.0
        if (offset := moment.utcoffset()) is not None:
            return moment.timestamp(), offset.total_seconds()
        if self._zone is None:
            return moment.replace(tzinfo=UTC).timestamp(), 0.0
        # When clocks go back an hour comes twice, and a time in it is the one nearer to the time before.
        first, second = (moment.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
        return second if second > first and abs(second - self.latest) <= abs(first - self.latest) else first, 0.0


def epoch_seconds(time: Any, time_format: str | None = None, zone: tzinfo | None = None) -> float:
    """Read one time by itself: ISO 8601, another clear spelling, a datetime, or epoch seconds to nanoseconds.

    A time without a zone is read in `zone`, or else as UTC. A missing time gives NaN.
    """
    return TimeReader(time_format, zone).read(time)[0]


def uniform_seconds(times: Sequence[Any]) -> Array | None:
    """`epoch_seconds` of many times at once, if all are epochs of one unit or all ISO 8601. Otherwise None."""
    uniform = _uniform(times)
    return uniform[0] if uniform else None


def looks_like_time(value: Any) -> bool:
    """Whether a value can hardly be anything else: an ISO 8601 date, or a clock time with its seconds or its date."""
    if not isinstance(value, str) or len(value) > _LONGEST_TIME:
        return False
    rest, _ = spellings.split_zone(value.strip())
    if dated := spellings.NUMERIC_DATE.fullmatch(rest):
        return bool(dated[5] or re.fullmatch(r"\d{4}-\d\d-\d\d", rest))
    return bool(re.fullmatch(r"\d\d:\d\d:\d\d(?: ?[AP]M)?", rest))


def plain(time: Any) -> str | float | None:
    """Return a record's time in a form that JSON and snapshots can hold."""
    if type(time) is str:
        return time if can_hold(time) else None
    if time is None or (type(time) in (int, float) and abs(time) < 2**63):
        return time
    if isinstance(time, date):
        return time.isoformat()
    number = time.item() if isinstance(time, np.number) else time
    if isinstance(number, int | float) and abs(number) < 2**63:
        return number
    return None if isinstance(number, float | list) else str(time)
