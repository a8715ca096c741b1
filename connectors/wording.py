"""Alerts and incidents in words, for terminals and reports."""

from typing import Any

from stream_ocsvm.incidents import Event

from .messages import printable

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
    aspect = cause.get("aspect", "value")
    subject = cause["feature"] if aspect == "value" else f"{cause['feature']} ({aspect})"
    value, expected = figure(cause["value"]), figure(cause["expected"])
    if value == expected:  # a small move on a large offset
        value, expected = f"{cause['value']:.12g}", f"{cause['expected']:.12g}"
    return f"{subject} is {value}, expected {expected}"


def reasons(event: Event) -> list[str]:
    return [_cause(cause) for cause in event["because"]]


def place(time: Any, source: dict[str, Any]) -> str:
    where = " ".join(f"{name} {value}" for name, value in source.items())
    return where if time in (None, "") else f"{time!s:.40} ({where})"


def extent(event: Event) -> str:
    """How long a closed incident lasted."""
    return duration(event["duration"]) if event["duration"] else counted(event["records"], "record")


def sentence(event: Event) -> str:
    """One line for any event, safe to show on a terminal."""
    if event["type"] == "record":
        label, where = "ALERT" if event["alert"] else "ok", place(event["time"], event["source"])
        details = reasons(event) if event["alert"] else [f"decision {figure(event['decision'])}"]
    elif event["type"] == "incident_opened":
        label, where, details = "OPENED", place(event["started"], event["source"]), reasons(event)
    else:
        label = "OPEN" if event["outcome"] == "open" else "CLOSED"
        where = place(event["ended"], event["last_source"])
        outcome = OUTCOMES.get(event["outcome"], event["outcome"])
        details = [f"{outcome} after {extent(event)} and {counted(event['alerts'], 'alert')}", *reasons(event)[:1]]
    key = "" if event["key"] is None else f"  [{event['key']:.80}]"
    return printable(f"{label:<6} {where}{key}  {'; '.join(details)}")
