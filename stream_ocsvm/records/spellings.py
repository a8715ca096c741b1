"""The ways in which people write a date, a clock time and a zone."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from stream_ocsvm.config import zones
from stream_ocsvm.errors import InputError

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"  # values of `time_format`
UNDATED = datetime(2000, 1, 1)  # stands in for what a time leaves out, so that today's date never enters it

# Hours ahead of UTC. Those with several common meanings, such as CST and IST, are left out.
_ABBREVIATIONS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "WAT": 1, "SAST": 2, "EAT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9,
    "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3,
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip

_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:\s*([AaPp])[Mm]\b)?"
CLOCK_TIME = re.compile(_CLOCK)
NUMERIC_DATE = re.compile(rf"(\d{{4}}|\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d?)(?:(?:T|,?\s+){_CLOCK})?")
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


def compact(digits: str) -> datetime | None:
    """Read 20240101 or 20240101120000, if that is a date."""
    if match := _COMPACT.fullmatch(digits):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, _microseconds(match[7]))
    return None


def _microseconds(fraction: str | None) -> int:
    return int(fraction[:6].ljust(6, "0")) if fraction else 0


def _at(day: datetime, clock: tuple[str | None, ...]) -> datetime:
    hour, minute, second = (int(part or 0) for part in clock[:3])
    if half := clock[4]:
        hour = hour % 12 + 12 * (half in "Pp") if hour <= 12 else hour
    return day.replace(hour=hour, minute=minute, second=second, microsecond=_microseconds(clock[3]))


def split_zone(text: str) -> tuple[str, str | None]:
    """Return a time without its zone, and the zone's offset or else its name."""
    text = _REMARK.sub("", text)
    if not (clock := CLOCK_TIME.search(text)) or not (zone := _ZONE.match(text, clock.end())):
        return text, None
    return text[: zone.start()] + text[zone.end() :], zone["offset"] or zone["name"] or zone["place"]


def zone_named(name: str, moment: datetime, local: tzinfo | None) -> tzinfo:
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
    if clock := CLOCK_TIME.search(date.string, date.end(4)):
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
def _worded(text: str) -> datetime | None:
    from dateutil import parser

    try:
        # It would take GMT+1 to be an hour behind, as POSIX does.
        return parser.parse(re.sub(r"(?:GMT|UTC)(?=[+-]\d)", " ", text), default=UNDATED, tzinfos=_no_zone)
    except (ValueError, OverflowError):
        return None


def spelt(text: str, order: str | None, local: tzinfo | None) -> tuple[datetime, str | None]:
    """Read a time that is not plain ISO 8601. Also return the order of day and month, which it may have proved."""
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    rest = text
    if (web := _WEB_LOG_DATE.match(text)) and web[2].lower() in _MONTHS:
        rest = f"{web[3]}-{_MONTHS.index(web[2].lower()) + 1}-{web[1]} {text[web.end() :]}"
    rest, leap = _LEAP_SECOND.subn("59", rest)
    rest, zone = split_zone(rest)
    if clock := CLOCK_TIME.fullmatch(rest):
        moment = _at(UNDATED, clock.groups())
    elif date := NUMERIC_DATE.fullmatch(rest):
        moment, order = _numeric_date(text, date, order)
    elif re.search(r"(?<![\d/-])\d\d?[/-]\d\d?[/-]\d\d", rest) or not (worded := _worded(rest)):
        raise ValueError("no known spelling")  # dateutil would guess the order of day and month
    else:
        moment = worded
    if zone:
        moment = moment.replace(tzinfo=zone_named(zone, moment, local))
    return moment + timedelta(seconds=leap), order
