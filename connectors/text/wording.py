"""Alerts and incidents in words, for terminals and reports."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from stream_ocsvm import InputError
from stream_ocsvm.monitoring.incidents import Event
from stream_ocsvm.records.schema import as_number
from stream_ocsvm.records.times import epoch_seconds

from .messages import printable

CALENDAR = (1e8, 1e10)  # a time outside 1973 to 2286 is a count from some start, not a date
OUTCOMES = {
    "recovered": "recovered",
    "new_normal": "became the new normal",
    "evicted": "ended when its key was evicted",
    "open": "still open",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float) -> str:
    unit, length = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * pair[1]), ("s", 1))
    return f"{figure(round(seconds / length, 1 if length > 1 else 3))} {unit}"


def _cause(cause: dict[str, Any]) -> str:
    aspect = cause["aspect"].removeprefix("value ")
    subject = cause["feature"] if aspect == "value" else f"{cause['feature']} ({aspect})"
    value, expected = figure(cause["value"]), figure(cause["expected"])
    if value == expected:  # a small move on a large offset
        value, expected = f"{cause['value']:.12g}", f"{cause['expected']:.12g}"
    return f"{subject} is {value}, expected {expected}"


def reasons(event: Event) -> list[str]:
    return [_cause(cause) for cause in event["because"]]


def moment(time: Any) -> str:
    """A record's time as it was written, unless that is an epoch, which nobody can read."""
    with suppress(InputError):
        if as_number(time) is not None and CALENDAR[0] < (seconds := epoch_seconds(time)) < CALENDAR[1]:
            return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return "" if time is None else f"{time!s:.40}"


def _place(time: Any, source: dict[str, Any]) -> str:
    where = " ".join(f"{name} {value}" for name, value in source.items())
    return f"{when} ({where})" if (when := moment(time)) else where


def extent(event: Event) -> str:
    """How long a closed incident lasted."""
    return duration(event["duration"]) if event["duration"] else counted(event["records"], "record")


def _ending(event: Event) -> list[str]:
    outcome = OUTCOMES.get(event["outcome"], event["outcome"])
    return [f"{outcome} after {extent(event)} and {counted(event['alerts'], 'alert')}", *reasons(event)[:1]]


def _line(label: str, where: str, event: Event, details: list[str]) -> str:
    key = "" if event["key"] is None else f"  [{event['key']:.80}]"
    return printable(f"{label:<6} {where}{key}  {'; '.join(details)}")


def sentence(event: Event) -> str:
    """One line for an event as it happens, safe to show on a terminal."""
    if event["type"] == "incident_opened":
        return _line("OPENED", _place(event["started"], event["source"]), event, reasons(event))
    if event["type"] == "incident_closed":
        return _line("CLOSED", _place(event["ended"], event["last_source"]), event, _ending(event))
    verdict = f"decision {figure(event['decision'])}" if event["decision"] or event["score"] else "warming up"
    details = reasons(event) if event["alert"] else [verdict]
    return _line("ALERT" if event["alert"] else "ok", _place(event["time"], event["source"]), event, details)


def recap(incident: Event) -> str:
    """The same for a whole incident, looked back on."""
    return _line("INCIDENT", _place(incident["started"], incident["source"]), incident, _ending(incident))
