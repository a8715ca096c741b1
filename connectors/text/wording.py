"""Alerts and incidents in words, for terminals, pages and reports."""

from typing import Any

from stream_ocsvm.monitoring import Event, duration, explanation, figure, reasons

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
    "paused": "ended when its key was paused",
    "dropped": "ended because it is no longer watched",
    "gone": "ended because its series have gone",
    "superseded": "gave way to a new fault",
    "open": "still open",
}
_RECOVERIES = {"silence": "heard again", "drift": "back at its fit", "target_down": "answers again"}
_CHANGES = {"lead": "another field leads", "worse": "worse"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(incident: Event) -> str:
    """Whose incident it is, and its leading reason."""
    names = [f"{name:.{LONGEST_KEY}}" for name in (incident["key"], incident.get("hostname")) if name is not None]
    whose = f"{' on '.join(names)}: " if names else ""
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
    if outcome == "recovered":
        outcome = _RECOVERIES.get(incident["cause"], outcome)
    if incident["alerts"]:
        outcome += f" after {extent(incident)} and {counted(incident['alerts'], 'alert')}"
    elif incident["duration"]:
        outcome += f" after {extent(incident)}"
    return outcome + ", but the value has not come back" * (incident["outcome"] == "new_normal")


def _line(label: str, where: str, event: Event, details: list[str]) -> str:
    """The key is shown as `control` takes it. It spells out the labels, so they are not repeated."""
    key = "" if event["key"] is None else f"  [{event['key']:.{LONGEST_KEY}}]"
    severity = f"  [{event['severity']}]" if "severity" in event else ""
    return printable(f"{label:<6} {where}{key}  {'; '.join(details)}{severity}")


def sentence(event: Event) -> str:
    """One line for an event as it happens, safe to show on a terminal."""
    if event["type"] == "incident_opened":
        return _line("OPENED", _place(event["started"], event["source"]), event, [explanation(event)])
    if event["type"] == "incident_updated":
        change = f"{_CHANGES.get(event['change'], event['change'])}: {explanation(event)}"
        return _line("UPDATE", _place(event["time"], event["last_source"]), event, [change])
    if event["type"] == "incident_closed":
        details = [ending(event), *reasons(event)[:1]]
        return _line("CLOSED", _place(event["ended"], event["last_source"]), event, details)
    verdict = f"decision {figure(event['decision'])}" if event["decision"] or event["score"] else "warming up"
    details = [explanation(event)] if event["alert"] else [verdict]
    return _line("ALERT" if event["alert"] else "ok", _place(event["time"], event["source"]), event, details)


def recap(incident: Event) -> str:
    """The same for a whole incident, looked back on."""
    details = [ending(incident), *reasons(incident)[:1]]
    return _line("INCIDENT", _place(incident["started"], incident["source"]), incident, details)
