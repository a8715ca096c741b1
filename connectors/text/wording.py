"""Alerts and incidents in words, for terminals, pages and reports."""

from typing import Any

from stream_ocsvm.monitoring import Event

from .dates import moment
from .messages import printable

LONGEST_KEY = 200
OUTCOMES = {
    "recovered": "recovered",
    "new_normal": "became the new normal",
    "accepted": "was accepted",
    "reset": "ended when its key was reset",
    "evicted": "ended when its key was evicted",
    "expired": "ended when its key expired",
    "open": "still open",
}
_CHANGES = {"lead": "another field leads", "worse": "worse"}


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
    if cause.get("text"):
        return cause["text"]
    aspect = cause["aspect"].removeprefix("value ")
    subject = cause["feature"] if aspect == "value" else f"{cause['feature']} ({aspect})"
    numbers = [cause["value"], cause["expected"], cause.get("low"), cause.get("high")]
    value, expected, low, high = map(figure, numbers)
    if value == expected:  # a small move on a large offset
        value, expected, low, high = ("unknown" if number is None else f"{number:.12g}" for number in numbers)
    usually = f" (usually {low} to {high})" if None not in numbers[2:] and low != high else ""
    return f"{subject} is {value}, expected {expected}{usually}"


def reasons(event: Event) -> list[str]:
    return [_cause(cause) for cause in event["because"]]


def headline(incident: Event) -> str:
    """Whose incident it is, and its leading reason."""
    whose = "" if incident["key"] is None else f"{incident['key']:.{LONGEST_KEY}}: "
    return f"{whose}{(reasons(incident) or [incident['cause']])[0]}"


def _place(time: Any, source: dict[str, Any]) -> str:
    """A scrape's target is left out, because it is also the key."""
    when, where = moment(time), " ".join(f"{name} {value}" for name, value in source.items() if name != "target")
    return f"{when} ({where})" if when and where else when or where


def extent(event: Event) -> str:
    """How long a closed incident lasted."""
    return duration(event["duration"]) if event["duration"] else counted(event["records"], "record")


def ending(incident: Event) -> str:
    outcome = OUTCOMES.get(incident["outcome"]) or str(incident["outcome"])
    if incident["alerts"]:
        return f"{outcome} after {extent(incident)} and {counted(incident['alerts'], 'alert')}"
    return f"{outcome} after {extent(incident)}" if incident["duration"] else outcome


def _line(label: str, where: str, event: Event, details: list[str]) -> str:
    """The key is shown as `control` takes it. It spells out the labels, so they are not repeated."""
    key = "" if event["key"] is None else f"  [{event['key']:.{LONGEST_KEY}}]"
    severity = f"  [{event['severity']}]" if "severity" in event else ""
    return printable(f"{label:<6} {where}{key}  {'; '.join(details)}{severity}")


def sentence(event: Event) -> str:
    """One line for an event as it happens, safe to show on a terminal."""
    if event["type"] == "incident_opened":
        return _line("OPENED", _place(event["started"], event["source"]), event, reasons(event))
    if event["type"] == "incident_updated":
        change = f"{_CHANGES.get(event['change'], event['change'])}: {'; '.join(reasons(event))}"
        return _line("UPDATE", _place(event["time"], event["last_source"]), event, [change])
    if event["type"] == "incident_closed":
        details = [ending(event), *reasons(event)[:1]]
        return _line("CLOSED", _place(event["ended"], event["last_source"]), event, details)
    verdict = f"decision {figure(event['decision'])}" if event["decision"] or event["score"] else "warming up"
    details = reasons(event) if event["alert"] else [verdict]
    return _line("ALERT" if event["alert"] else "ok", _place(event["time"], event["source"]), event, details)


def recap(incident: Event) -> str:
    """The same for a whole incident, looked back on."""
    details = [ending(incident), *reasons(incident)[:1]]
    return _line("INCIDENT", _place(incident["started"], incident["source"]), incident, details)
