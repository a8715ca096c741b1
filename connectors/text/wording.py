"""Alerts and incidents in words, for terminals, pages and reports."""

import re
from typing import Any

from stream_ocsvm.monitoring import Event

from .dates import moment
from .messages import printable

LONGEST_KEY = LONGEST_FEATURE = 200
OUTCOMES = {
    "recovered": "recovered",
    "new_normal": "became the new normal",
    "accepted": "was accepted",
    "reset": "ended when its key was reset",
    "evicted": "ended when its key was evicted",
    "expired": "ended when its key expired",
    "paused": "ended when its key was paused",
    "dropped": "ended because it is no longer watched",
    "open": "still open",
}
_CHANGES = {"lead": "another field leads", "worse": "worse"}

# A metric's name ends in its unit, before what says how it was summed up. Each unit has steps, from the smallest.
_UNIT = re.compile(r"[._:]([a-z]+?)(_per_second)?(?:[._](?:total|sum|mean))?$", re.IGNORECASE)
_SIZES = [(1024.0**power, f" {name}") for power, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB"))]
_TIMES = [(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s"), (60.0, " min"), (3600.0, " h"), (86400.0, " d")]
_STEPS = {
    "bytes": _SIZES,
    "seconds": _TIMES,
    "milliseconds": [(size * 1e3, name) for size, name in _TIMES],
    "microseconds": [(size * 1e6, name) for size, name in _TIMES],
    "hertz": [(1.0, " Hz"), (1e3, " kHz"), (1e6, " MHz"), (1e9, " GHz")],
    "ratio": [(0.01, "%")],
    "percent": [(1.0, "%")],
    "celsius": [(1.0, " °C")],
}
_EPOCHS = 1e9  # seconds from here on are a date, and no length of time


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float) -> str:
    unit, length = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * pair[1]), ("s", 1))
    return f"{figure(round(seconds / length, 1 if length > 1 else 3))} {unit}"


def quantity(value: float | None, metric: str, is_rate: bool = False) -> str:
    """A value in the unit that its metric's name gives, such as 3.4 GiB."""
    unit = _UNIT.search(metric[-LONGEST_FEATURE:])
    steps = _STEPS.get(unit[1].lower()) if unit else None
    per_second = "/s" if is_rate or (unit and unit[2]) else ""
    if value is None:
        return figure(value)
    if steps is _TIMES and per_second:  # as CPU time: 1 s/s is one core
        steps = [(1.0, " s")]
    if not steps or (steps is _TIMES and abs(value) >= _EPOCHS):
        return figure(value) + per_second
    size, name = max((step for step in steps if step[0] <= (abs(value) or 1)), default=steps[0])
    return f"{figure(float(f'{value / size:.3g}'))}{name}{per_second}"


def _cause(cause: dict[str, Any]) -> str:
    if cause.get("text"):
        return cause["text"]
    aspect, feature = cause["aspect"].removeprefix("value "), _cut(cause["feature"], LONGEST_FEATURE)
    subject = feature if aspect == "value" else f"{feature} ({aspect})"
    numbers = [cause["value"], cause["expected"], cause.get("low"), cause.get("high")]
    value, expected, low, high = (quantity(each, cause.get("metric", ""), cause.get("rate", False)) for each in numbers)
    if value == expected:  # a small move on a large offset
        value, expected, low, high = ("unknown" if number is None else f"{number:.12g}" for number in numbers)
    usually = f" (usually {low} to {high})" if None not in numbers[2:] and low != high else ""
    return f"{subject} is {value}, expected {expected}{usually}"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def reasons(event: Event) -> list[str]:
    return [_cause(cause) for cause in event["because"]]


def explanation(event: Event) -> str:
    """All the reasons, and how many more series have moved."""
    told = reasons(event)
    more = event["because"][0].get("moved", 0) - len(told) if told else 0
    return "; ".join(told + [f"and {more:,} more series"] * (more > 0))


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
