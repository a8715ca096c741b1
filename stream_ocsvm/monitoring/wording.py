"""The reasons for an alert, in words."""

import re
from typing import Any

from .incidents import Event

LONGEST_FEATURE = 200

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


def figure(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float) -> str:
    unit, length = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * pair[1]), ("s", 1))
    return f"{figure(round(seconds / length, 1 if length > 1 else 3))} {unit}"


def quantity(value: float | None, metric: str, is_rate: bool = False, digits: int | None = None) -> str:
    """A value in the unit that its metric's name gives, such as 3.4 GiB."""
    unit = _UNIT.search(metric[-LONGEST_FEATURE:])
    steps = _STEPS.get(unit[1].lower()) if unit else None
    per_second = "/s" if is_rate or (unit and unit[2]) else ""
    if value is None:
        return figure(value)
    if steps is _TIMES and per_second:  # as CPU time: 1 s/s is one core
        steps = [(1.0, " s")]
    if not steps or (steps is _TIMES and abs(value) >= _EPOCHS):
        return (f"{value:.{digits}g}" if digits else figure(value)) + per_second
    size, name = max((step for step in steps if step[0] <= (abs(value) or 1)), default=steps[0])
    number = f"{value / size:.{digits}g}" if digits else figure(float(f"{value / size:.3g}"))
    return f"{number}{name}{per_second}"


def _cause(cause: dict[str, Any]) -> str:
    if cause.get("text"):
        return cause["text"]
    if cause["feature"] == "silence" and cause["aspect"].endswith("since its last record"):
        is_timed = cause["aspect"].startswith("seconds")
        length = duration(cause["value"]) if is_timed else f"{figure(cause['value'])} records of other keys"
        return f"nothing heard for {length}"
    aspect, feature = cause["aspect"].removeprefix("value "), _cut(cause["feature"], LONGEST_FEATURE)
    subject = feature if aspect == "value" else f"{feature} ({aspect})"
    numbers = [cause["value"], cause["expected"], cause.get("low"), cause.get("high")]
    for digits in (None, 6, 9, 12):  # a small move on a large offset needs more
        value, expected, low, high = (
            quantity(each, cause.get("metric", ""), cause.get("rate", False), digits) for each in numbers
        )
        if value != expected or numbers[0] == numbers[1]:
            break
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
