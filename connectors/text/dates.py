"""Tells a record's time that is a date from one that only counts from some start."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from stream_ocsvm import InputError
from stream_ocsvm.records import as_number, epoch_seconds

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

CALENDAR = (1e8, 1e10)  # 1973 to 2286
UNCERTAIN_SECONDS = 3 * 86_400  # by which leap days and zones may shift a date that has no year


def calendar_seconds(time: Any, monitor: "Monitor | None" = None) -> float | None:
    """Seconds since 1970, or None if the time is missing, unreadable or no date. A monitor reads it by its settings."""
    with suppress(InputError):
        if CALENDAR[0] < (seconds := monitor.seconds_of(time) if monitor else epoch_seconds(time)) < CALENDAR[1]:
            return seconds
    return None


def age(time: Any, monitor: "Monitor") -> float:
    """How many seconds ago a record's time was, at the least. Without a year it is the latest that fits."""
    if (seconds := calendar_seconds(time, monitor)) is None:
        return 0.0
    since = datetime.now(UTC).timestamp() - seconds
    if cycle := monitor.time_cycle:
        since = (since + UNCERTAIN_SECONDS) % cycle - 2 * UNCERTAIN_SECONDS
    return max(since, 0.0)


def moment(time: Any) -> str:
    """A record's time as it was written, unless that is an epoch, which nobody can read."""
    if as_number(time) is not None and (seconds := calendar_seconds(time)):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return "" if time is None else f"{time!s:.40}"
