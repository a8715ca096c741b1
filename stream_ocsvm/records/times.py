"""A record's own time, as seconds since 1970."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

# An epoch below this is in seconds (up to the year 5138); each factor of 1,000 more is the next finer unit.
_LATEST_SECOND = 1e11
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d{1,2}[/-]\d{1,2}[/-]\d{2,4}\b")
_DOTTED_DATE = re.compile(r"\s*\d{1,2}\.\d{1,2}\.\d{2,4}\b")
_WEB_LOG_DATE = re.compile(r"^\[?(\d\d?/[A-Za-z]{3}/\d{4}):(.*?)\]?$")  # 10/Oct/2000:13:55:36 -0700
_LONGEST_TIME = 64
_UNITS = (1, 1e3, 1e6, 1e9)
_EPOCH = datetime(1970, 1, 1)
SPREADSHEET = "spreadsheet"  # the `time_format` of serial dates, which count days from 1899-12-30
SERIAL_1970, SERIAL_2100 = 25_569, 73_051


class AmbiguousTime(InputError):
    """A date could have its day or its month first, so no record like it can be placed in time."""


def _from_epoch(number: float) -> float:
    for unit in _UNITS:
        if abs(number) < _LATEST_SECOND * unit:
            return number / unit
    if math.isnan(number):
        return number
    raise ValueError("too large for an epoch")


def _from_spelling(text: str) -> datetime:
    from dateutil import parser

    # Settling the order from one date such as 13/01 would misread the file's earlier dates.
    if _DAY_OR_MONTH_FIRST.match(text):
        raise AmbiguousTime(
            f"in dates like {text!r} either the day or the month may come first; "
            "say which with `time_format`, such as '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'"
        )
    # Neither this machine's zone nor today's date may enter a time that lacks its own.
    return parser.parse(
        _WEB_LOG_DATE.sub(r"\1 \2", text),
        dayfirst=bool(_DOTTED_DATE.match(text)),
        default=datetime(2000, 1, 1),
        tzinfos=lambda name, offset: offset or 0,
    )


def _from_text(text: str, time_format: str | None) -> datetime | float:
    if time_format == SPREADSHEET:
        return round((float(text) - SERIAL_1970) * 86_400, 3)  # a spreadsheet keeps no finer than milliseconds
    if time_format:
        return datetime.strptime(text.strip(), time_format)
    if text[4:5] != "-":
        try:
            return float(text)
        except ValueError:
            pass
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _from_spelling(text[:_LONGEST_TIME])


def epoch_seconds(time: Any, time_format: str | None = None) -> float:
    """Read ISO 8601, another clear spelling, a datetime, or epoch seconds to nanoseconds.

    A time without a zone counts as UTC. A missing time gives NaN.
    """
    try:
        if isinstance(time, np.datetime64):
            return float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        if time is None or time != time or (isinstance(time, str) and not time.strip()):
            return math.nan
        moment = _from_text(str(time), time_format) if isinstance(time, str) or time_format else time
        if isinstance(moment, datetime):
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if isinstance(moment, date):
            return datetime(moment.year, moment.month, moment.day, tzinfo=UTC).timestamp()
        return _from_epoch(float(moment))
    except AmbiguousTime:
        raise
    except (ValueError, TypeError, OverflowError):
        wanted = f"does not match {time_format!r}" if time_format else "is neither ISO 8601 nor an epoch"
        raise InputError(f"the time {time!r:.70} {wanted}; describe it with `time_format`") from None


def uniform_seconds(times: Sequence[Any]) -> Array | None:
    """`epoch_seconds` of many times at once, if all are epochs of one unit or all ISO 8601. Otherwise None."""
    kinds = set(map(type, times))
    try:
        if kinds == {str} and {time[4:5] for time in times} == {"-"}:
            moments = list(map(datetime.fromisoformat, times))
            zones = set(map(attrgetter("tzinfo"), moments))
            if zones == {None}:
                return np.array([(moment - _EPOCH).total_seconds() for moment in moments])
            return None if None in zones else np.fromiter(map(datetime.timestamp, moments), float)
        if kinds and kinds <= {int, float, str}:
            numbers = np.fromiter(map(float, times), float)
            least, most = np.abs(numbers).min(), np.abs(numbers).max()
            unit = next((unit for unit in _UNITS if least < _LATEST_SECOND * unit), 0)
            return numbers / unit if most < _LATEST_SECOND * unit else None
    except (ValueError, OverflowError):
        pass
    return None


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
