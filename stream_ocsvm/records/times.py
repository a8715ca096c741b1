"""Reads a record's own time, however it is spelt, as seconds since 1970 and the offset of its local time."""

import calendar
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import chain, compress, repeat
from operator import attrgetter, eq, itemgetter, ne, sub
from typing import Any, overload

import numpy as np

from stream_ocsvm.config import zones
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"  # values of `time_format`
_UNDATED = datetime(2000, 1, 1)  # stands in for what a time leaves out, so that today's date never enters it
SPREADSHEET = "spreadsheet"  # the `time_format` of serial dates, which count days from 1899-12-30
SERIAL_1970, SERIAL_2100 = 25_569, 73_051

# An epoch below this is in seconds (up to the year 5138); each factor of 1,000 more is the next finer unit.
_LATEST_SECOND = 1e11
_UNITS = (1, 1e3, 1e6, 1e9)
_COMPACT_RANGES = [(1970 * 10**digits, 2100 * 10**digits) for digits in (4, 8, 10, 13)]  # as 20240101 and finer
_LONGEST_TIME = 100
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_YEAR = 365.2425 * _DAY
_LATEST_CLOCK_TIME = 2 * 3600  # a bare clock time further behind the last one is the next day's
_LATEST_DAY = 31 * _DAY  # a date with no year that is nearly a year ahead of the last one is late, by this at most
_DATE_DIRECTIVE = re.compile(r"%[djbBm]")
_YEAR_DIRECTIVE = re.compile(r"%[yYGcx]")
_OFFSET_STEP = 900  # clocks change only on a quarter hour

# Hours ahead of UTC. Those with several common meanings, such as CST and IST, are left out.
_ABBREVIATIONS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "WAT": 1, "SAST": 2, "EAT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9,
    "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3,
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip

_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:\s*([AaPp])[Mm]\b)?"
_CLOCK_TIME = re.compile(_CLOCK)
_NUMERIC_DATE = re.compile(rf"(\d{{4}}|\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d?)(?:(?:T|,?\s+){_CLOCK})?")
_COMPACT = re.compile(r"(19[7-9]\d|20\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(?:(\d\d)(?:\.?(\d{1,6}))?)?)?(?:\.0)?")
_WEB_LOG_DATE = re.compile(r"(\d\d?)/([A-Za-z]{3})/(\d{4}):")  # 10/Oct/2000:13:55:36
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LEAP_SECOND = re.compile(r"(?<=:\d\d:)60")
_REMARK = re.compile(r"\s+(?:\(.*\)|m=[+-][\d.]+)$")  # as JavaScript and Go print after a time
_ZONE = re.compile(
    r"(?:\s*(?:UTC|GMT)?\s?(?P<offset>[+-]\d\d?(?::?\d\d)?)(?:\s+[+-]\d+)?)?"
    r"(?:\s*\[?(?P<name>[A-Z][A-Za-z]+(?:/[\w+-]+)+|[A-Z]{1,5}\b)\]?)?"
    r"(?:\[(?P<place>[\w/+-]+)\])?"
)


class TimeReader:
    """Reads the times of one stream in order, since some can only be placed by those before them."""

    def __init__(self, time_format: str | None = None, zone: tzinfo | None = None) -> None:
        self._stated_order = time_format if time_format in (DAY_FIRST, MONTH_FIRST) else None
        self._format = None if self._stated_order else time_format
        self._zone = zone
        self.order: str | None = None  # of day and month, as a date such as 13/05/2024 has proved it
        self.latest = math.nan
        self.cycle = 0.0  # `cycle_of` the stream's times, as whoever reads its first one finds
        self._days_on = 0  # from the year that stands in for a missing one, to the stream's present year
        self._latest_cycle = 0.0

    def export(self) -> dict[str, Any]:
        return {
            "date_order": self.order,
            "latest_time": self.latest,
            "cycle": self.cycle,
            "days_on": self._days_on,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.order, self.latest = saved.get("date_order"), saved.get("latest_time", math.nan)
        self.cycle, self._days_on = saved.get("cycle", 0.0), saved.get("days_on", 0)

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
        if isinstance(times, ParsedTimes):
            return self._place_parsed(times)
        if _has_runs(times):
            return self._read_runs(times, problems)
        uniform = None if self._format else _uniform(times)
        if uniform and not (self._zone and None in uniform[1]):
            seconds, found, moments = uniform
            self.latest = seconds.item(-1)
            offsets = self._offsets(seconds, found, moments)
        else:
            seconds, offsets = np.array(list(self._read_each(times, problems))).reshape(-1, 2).T.copy()
        return seconds, offsets if offsets is not None and offsets.any() else None

    def peek(self, time: Any) -> float:
        """Return the seconds of a time that is out of turn."""
        return self._fresh().read(time)[0]

    def peek_many(self, times: Sequence[Any]) -> Array:
        """The same for some that follow one another. One that is unreadable gives NaN."""
        return self._fresh().read_many(times, {})[0]

    def cycle_of(self, time: Any) -> float:
        """The seconds after which a time comes again: a day if it has no date, a year if it has no year, else 0."""
        reader = self._fresh()
        with suppress(InputError):
            reader.read(time)
        return reader._latest_cycle

    def _fresh(self) -> "TimeReader":
        reader = TimeReader(self._stated_order or self._format, self._zone)
        reader.order = self.order
        return reader

    def offset_at(self, seconds: float) -> float:
        moment = datetime.fromtimestamp(min(max(seconds, 0), _LATEST_SECOND), self._zone or UTC)
        return (moment.utcoffset() or timedelta()).total_seconds()

    def _place_parsed(self, times: "ParsedTimes") -> tuple[Array, Array | None]:
        seconds, offsets = times.seconds, times.offsets
        if self._zone:
            seconds = self._from_local(seconds) if offsets is None else seconds
            offsets = self._offsets(np.nan_to_num(seconds), set(), [])
        if len(known := seconds[~np.isnan(seconds)]):
            self.latest = known.item(-1)
        return seconds, offsets if offsets is not None and offsets.any() else None

    def _from_local(self, local: Array) -> Array:
        """`_place` of many times that have no zone."""
        steps, places = np.unique(np.nan_to_num(local) // _OFFSET_STEP * _OFFSET_STEP, return_inverse=True)
        moments = [(_EPOCH + timedelta(seconds=step)).replace(tzinfo=self._zone) for step in steps.tolist()]
        first, second = (
            local + (np.array([moment.replace(fold=fold).timestamp() for moment in moments]) - steps)[places]
            for fold in (0, 1)
        )
        for row in np.flatnonzero(second > first).tolist():
            before = first[row - 1] if row else self.latest
            if abs(second[row] - before) <= abs(first[row] - before):
                first[row] = second[row]
        return first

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

    def _offsets(self, seconds: Array, found: set[tzinfo | None], moments: list[datetime]) -> Array | None:
        if self._zone:
            steps, places = np.unique(seconds // _OFFSET_STEP, return_inverse=True)
            return np.array([self.offset_at(step * _OFFSET_STEP) for step in steps.tolist()])[places]
        if found <= {None, UTC}:
            return None
        by_zone = {zone: (zone.utcoffset(None) or timedelta()).total_seconds() for zone in found if zone}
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
        if _may_be_compact(number, number) and (moment := _compact(str(time))):
            # Seconds of uptime pass through 20240101 too.
            is_epoch_nearer = abs(seconds - self.latest) < abs((moment - _EPOCH).total_seconds() - self.latest)
            return seconds if is_epoch_nearer else moment
        return seconds

    def _from_format(self, text: str, time_format: str) -> datetime | float:
        if time_format == SPREADSHEET:
            seconds = round((float(text) - SERIAL_1970) * _DAY, 3)  # a spreadsheet keeps no finer than milliseconds
            return _EPOCH + timedelta(seconds=seconds) if self._zone else seconds
        if "%Z" in time_format and "%z" not in time_format:  # strptime would read the name and then drop it
            rest, zone = _split_zone(text)
            moment = datetime.strptime(rest, re.sub(r"\s*%Z", "", time_format))
            moment = moment.replace(tzinfo=_zone_named(zone or "", moment, self._zone))
        else:
            moment = datetime.strptime(text, time_format)
        if _YEAR_DIRECTIVE.search(time_format):
            return moment
        return self._in_its_year(moment) if _DATE_DIRECTIVE.search(time_format) else self._on_its_day(moment)

    def _from_text(self, text: str) -> datetime | float:
        try:
            return datetime.fromisoformat(text) if text[4:5] == "-" or text[8:9] == "T" else self._from_number(text)
        except ValueError:
            if len(text) > _LONGEST_TIME or text.isdecimal():
                raise
        moment, self.order, has_year = _spelt(text, self._stated_order or self.order, self._zone)
        if has_year:
            return moment
        is_clock_time = _CLOCK_TIME.match(text.lstrip("[")) and len(text.split()) <= 2
        return self._on_its_day(moment) if is_clock_time else self._in_its_year(moment)

    def _in_its_year(self, moment: datetime) -> datetime:
        """Place a date with no year where it follows the time before it. February is as long as the stream shows."""
        self._latest_cycle = _YEAR
        if not math.isnan(self.latest):
            ahead = self._place(moment + timedelta(days=self._days_on))[0] - self.latest
            year = 365 + calendar.isleap(moment.year)
            if ahead < -year * _DAY / 2:
                self._days_on += year
            elif ahead > year * _DAY - _LATEST_DAY:
                self._days_on -= year
            elif year == 366 and _skips_leap_day(moment - timedelta(seconds=ahead), moment):
                self._days_on += -1 if ahead > 0 else 1
        return moment + timedelta(days=self._days_on)

    def _on_its_day(self, moment: datetime) -> datetime:
        """Place a bare clock time on the day at which it follows the time before it."""
        self._latest_cycle = _DAY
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


class ParsedTimes(Sequence[str | None]):
    """A column of times that are numbers already, as in a data frame. Each looks like ISO 8601 text.

    `seconds` is NaN where a time is missing. Without `offsets` the times have no zone, and count as if it were UTC.
    """

    def __init__(self, seconds: Array, offsets: Array | None = None) -> None:
        self.seconds, self.offsets = seconds, offsets

    def __len__(self) -> int:
        return len(self.seconds)

    @overload
    def __getitem__(self, at: int) -> str | None: ...
    @overload
    def __getitem__(self, at: slice) -> "ParsedTimes": ...
    def __getitem__(self, at: int | slice) -> "str | ParsedTimes | None":
        if isinstance(at, slice):
            return self.take(at)
        if math.isnan(seconds := self.seconds.item(at)):
            return None
        if self.offsets is None:
            return (_EPOCH + timedelta(seconds=seconds)).isoformat()
        offset = timedelta(seconds=self.offsets.item(at))
        return (_EPOCH + timedelta(seconds=seconds) + offset).replace(tzinfo=timezone(offset)).isoformat()

    def take(self, rows: Array | slice) -> "ParsedTimes":
        return ParsedTimes(self.seconds[rows], None if self.offsets is None else self.offsets[rows])


def epoch_seconds(time: Any, time_format: str | None = None, zone: tzinfo | None = None) -> float:
    """Read one time by itself: ISO 8601, another clear spelling, a datetime, or epoch seconds to nanoseconds.

    A time without a zone is read in `zone`, or else as UTC. A missing time gives NaN.
    """
    return TimeReader(time_format, zone).read(time)[0]


def as_iso(time: str) -> str:
    """Spell a time that has its zone as ISO 8601."""
    seconds, offset = TimeReader().read(time)
    return datetime.fromtimestamp(seconds, timezone(timedelta(seconds=offset))).isoformat()


def uniform_seconds(times: Sequence[Any]) -> Array | None:
    """`epoch_seconds` of many times at once, if all are epochs of one unit or all ISO 8601. Otherwise None."""
    uniform = _uniform(times)
    return uniform[0] if uniform else None


def looks_like_time(value: Any) -> bool:
    """Whether a value can hardly be anything else: an ISO 8601 date, or a clock time with its seconds or its date."""
    if not isinstance(value, str) or len(value) > _LONGEST_TIME:
        return False
    rest, _ = _split_zone(value.strip())
    if dated := _NUMERIC_DATE.fullmatch(rest):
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


# Numbers, and many times at once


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
            found = set(map(attrgetter("tzinfo"), moments))
            if set(map(itemgetter(4), times)) == {"-"}:
                start = _EPOCH if None in found else _EPOCH.replace(tzinfo=UTC)
                seconds = map(timedelta.total_seconds, map(sub, moments, repeat(start)))
                return np.fromiter(seconds, float, len(times)), found, moments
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


# Dates, clock times and zones as people write them


def _compact(digits: str) -> datetime | None:
    """Read 20240101 or 20240101120000, if that is a date."""
    if match := _COMPACT.fullmatch(digits):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, _microseconds(match[7]))
    return None


def _skips_leap_day(*moments: datetime) -> bool:
    return {(moment.month, moment.day) for moment in moments} == {(2, 28), (3, 1)}


def _microseconds(fraction: str | None) -> int:
    return int(fraction[:6].ljust(6, "0")) if fraction else 0


def _at(day: datetime, clock: tuple[str | None, ...]) -> datetime:
    hour, minute, second = (int(part or 0) for part in clock[:3])
    if half := clock[4]:
        hour = hour % 12 + 12 * (half in "Pp") if hour <= 12 else hour
    return day.replace(hour=hour, minute=minute, second=second, microsecond=_microseconds(clock[3]))


def _split_zone(text: str) -> tuple[str, str | None]:
    """Return a time without its zone, and the zone's offset or else its name."""
    text = _REMARK.sub("", text)
    if not (clock := _CLOCK_TIME.search(text)) or not (zone := _ZONE.match(text, clock.end())):
        return text, None
    return text[: zone.start()] + text[zone.end() :], zone["offset"] or zone["name"] or zone["place"]


def _zone_named(name: str, moment: datetime, local: tzinfo | None) -> tzinfo:
    """An abbreviation that the `local` zone uses at that time of year means what it does there."""
    if not name.isalpha():
        return zones.named(name)
    for there in (moment.replace(tzinfo=local, fold=fold) for fold in (0, 1)):
        if there.tzname() == name:
            return timezone(there.utcoffset() or timedelta())
    if name not in _ABBREVIATIONS:
        raise InputError(
            f"the zone {name!r} in its time is unknown or has several meanings; "
            "name the place that uses it with `timezone`, such as America/Chicago or Asia/Kolkata"
        )
    return timezone(timedelta(hours=_ABBREVIATIONS[name]))


def _ambiguity(text: str, date: re.Match[str]) -> InputError:
    """Advise the formats of this very text, if `strptime` can read it."""
    _, mark, _, year, _, _, second, fraction, half = date.groups()
    rest = "%Y" if len(year) == 4 else "%y"
    if clock := _CLOCK_TIME.search(date.string, date.end(4)):
        rest += date.string[date.end(4) : clock.start()] + ("%I" if half else "%H") + ":%M" + ":%S" * bool(second)
        rest += f"{date.string[date.end(7)]}%f" if fraction else ""
        rest += " " * date.string[date.start(9) - 1].isspace() + "%p" if half else ""
    choices = DAY_FIRST, MONTH_FIRST
    for ending in ("", "%z", " %z"):
        with suppress(ValueError):
            datetime.strptime(text, f"%d{mark}%m{mark}{rest}{ending}")
            choices = f"%d{mark}%m{mark}{rest}{ending}", f"%m{mark}%d{mark}{rest}{ending}"
    return InputError(
        f"in dates like {text!r} either the day or the month may come first; "
        f"say which with `time_format`: {choices[0]!r} or {choices[1]!r}"
    )


def _numeric_date(text: str, date: re.Match[str], order: str | None) -> tuple[datetime, str | None]:
    first, second, last = int(date[1]), int(date[3]), int(date[4])
    if len(date[1]) == 4:
        return _at(datetime(first, second, last), date.groups()[4:]), order
    if max(first, second) > 12 and len(date[4]) == 4:  # 24/05/13 proves nothing: its year may come first
        order = DAY_FIRST if first > 12 else MONTH_FIRST
    elif order is None and date[2] != "." and (first != second or len(date[4]) < 4):
        raise _ambiguity(text, date)
    day, month = (second, first) if order == MONTH_FIRST else (first, second)
    year = last if len(date[4]) == 4 else last + (1900 if last >= 69 else 2000)
    return _at(datetime(year, month, day), date.groups()[4:]), order


def _no_zone(name: str | None, offset: int | None) -> int | None:
    if name and name not in ("UTC", "Z"):
        raise ValueError("an unknown zone")
    return offset


@lru_cache(maxsize=1024)
def _by_dateutil(text: str, default: datetime) -> datetime:
    from dateutil import parser

    # It would take GMT+1 to be an hour behind, as POSIX does.
    return parser.parse(re.sub(r"(?:GMT|UTC)(?=[+-]\d)", " ", text), default=default, tzinfos=_no_zone)


def _worded(text: str) -> tuple[datetime, bool]:
    """Also return whether it has a year. dateutil is slow, so it sees each hour only once."""
    if re.search(r"(?<![\d/-])\d\d?[/-]\d\d?[/-]\d\d", text):
        raise ValueError("dateutil would guess the order of day and month")
    clock = _CLOCK_TIME.search(text)
    if clock:
        text = f"{text[: clock.end(1)]}:00:00{text[max(clock.end(2), clock.end(3), clock.end(4)) :]}"
    moment = _by_dateutil(text, _UNDATED)
    has_year = moment.year != _UNDATED.year or _by_dateutil(text, _UNDATED.replace(year=2004)).year == moment.year
    if clock:
        moment = moment.replace(minute=int(clock[2]), second=int(clock[3] or 0), microsecond=_microseconds(clock[4]))
    return moment, has_year


def _spelt(text: str, order: str | None, local: tzinfo | None) -> tuple[datetime, str | None, bool]:
    """Read a time that is not plain ISO 8601.

    Also return the order of day and month, which it may have proved, and whether it has a year.
    """
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    rest = text
    if (web := _WEB_LOG_DATE.match(text)) and web[2].lower() in _MONTHS:
        rest = f"{web[3]}-{_MONTHS.index(web[2].lower()) + 1}-{web[1]} {text[web.end() :]}"
    rest, leap = _LEAP_SECOND.subn("59", rest)
    rest, zone = _split_zone(rest)
    if clock := _CLOCK_TIME.fullmatch(rest):
        moment, has_year = _at(_UNDATED, clock.groups()), False
    elif date := _NUMERIC_DATE.fullmatch(rest):
        (moment, order), has_year = _numeric_date(text, date, order), True
    else:
        moment, has_year = _worded(rest)
    if zone:
        moment = moment.replace(tzinfo=_zone_named(zone, moment, local))
    return moment + timedelta(seconds=leap), order, has_year
