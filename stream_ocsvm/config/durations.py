"""Lengths of time such as "2h", and rates such as "1/day"."""

import math
import re

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1.0: "s sec second seconds",
        60.0: "m min minute minutes",
        3600.0: "h hour hours",
        86400.0: "d day days",
        604800.0: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = r"\s*(\d+(?:\.\d+)?)?\s*([a-z]+)\s*"
_DURATION = re.compile(rf"{_PART}(?:(?=\d){_PART})?(?:(?=\d){_PART})?")


def seconds(duration: str) -> float:
    """Read "90s", "2h", "1h30m" or "day"."""
    if re.match(r"[\d.\s]*M\s*$", duration):
        raise ValueError("M could mean minutes or months, so write m for minutes, or give days as in '30d'")
    match = _DURATION.fullmatch(duration[:64].lower())
    parts = (
        [(count, unit) for count, unit in zip(match.groups()[::2], match.groups()[1::2], strict=True) if unit]
        if match
        else []
    )
    if parts and all(unit in _SECONDS for _, unit in parts):
        total = sum(float(count or 1) * _SECONDS[unit] for count, unit in parts)
        if total > 0:
            return total
    raise ValueError("a duration is a positive number and a unit (ms, s, m, h, d or w), such as '2h'")


def per_second(rate: str) -> float:
    """Read "1/day" or "3/12h"."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*/(.+)", rate)
    if not match or float(match[1]) == 0:
        raise ValueError("a rate is a positive count, a slash and a duration, such as '1/day'")
    return float(match[1]) / seconds(match[2])


def amount(value: float | str) -> tuple[float, bool]:
    """Return a length as a number, and whether that counts seconds rather than records."""
    return (seconds(value), True) if isinstance(value, str) else (value, False)


def limits(span: float | str | None) -> tuple[float, float]:
    """Return a length in records and in seconds. The one that it does not count is infinite, and both for None."""
    length, is_timed = amount(math.inf if span is None else span)
    return (math.inf, length) if is_timed else (length, math.inf)
