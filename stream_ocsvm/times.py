"""A record's own time, as seconds since 1970."""

import math
import re
import warnings
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from .errors import InputError

# An epoch below this is in seconds (up to the year 5138); each factor of 1,000 more is the next finer unit.
_LATEST_SECOND = 1e11
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d{1,2}[/-]\d{1,2}[/-]\d{2,4}\b")
_DOTTED_DATE = re.compile(r"\s*\d{1,2}\.\d{1,2}\.\d{2,4}\b")
_LONGEST_TIME = 64


class AmbiguousTime(InputError):
    """A date could have its day or its month first, so no record like it can be placed in time."""


def _from_epoch(number: float) -> float:
    for unit in (1, 1e3, 1e6, 1e9):
        if abs(number) < _LATEST_SECOND * unit:
            return number / unit
    return math.nan


def _from_spelling(text: str) -> datetime:
    from dateutil import parser

    # Settling the order from one date such as 13/01 would misread the file's earlier dates.
    if _DAY_OR_MONTH_FIRST.match(text):
        raise AmbiguousTime(
            f"In dates like {text!r} either the day or the month may come first. "
            "Say which with --time-format, such as '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'."
        )
    with warnings.catch_warnings(action="ignore"):  # about unknown zone names, which count as UTC
        # The fixed default keeps today's date out of a time that lacks one.
        return parser.parse(text, dayfirst=bool(_DOTTED_DATE.match(text)), default=datetime(2000, 1, 1))


def _from_text(text: str, time_format: str | None) -> datetime | float:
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
        if time is None or time == "":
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
        raise InputError(f"the time {time!r:.70} {wanted}; describe it with --time-format") from None
