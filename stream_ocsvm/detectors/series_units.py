"""What a metric's name says of its unit, by the conventions of Prometheus, OpenTelemetry and Telegraf."""

import math
import re
from collections.abc import Callable
from functools import partial

from stream_ocsvm.engine.series.roster import BYTES, NO_UNIT, TIME_SHARE

from .contract import figure

# The unit is a name's last word, before any of the endings that tell how it is counted.
_UNIT = re.compile(r"(?:.*[._])?(bytes|seconds|ratio|percent|celsius)(?:_total|_sum|\.mean)?", re.IGNORECASE)
_BYTES = tuple((f" {name}", 1024.0**power) for power, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB")))
_SCALES = {
    "bytes": _BYTES,
    "seconds": ((" µs", 1e-6), (" ms", 1e-3), (" s", 1.0)),
    "ratio": (("%", 0.01),),
    "percent": (("%", 1.0),),
    "celsius": ((" °C", 1.0),),
}


def _unit(metric: str) -> str:
    return match[1].lower() if (match := _UNIT.fullmatch(metric)) else ""


def comparable_unit(metric: str) -> int:
    """Return the unit in which a small move of this metric can be told beside the key's other series."""
    if metric.endswith("_seconds_total"):
        return TIME_SHARE
    return BYTES if metric.endswith("_bytes") else NO_UNIT


def speller(metric: str, per: str) -> Callable[[float], str]:
    """Return what writes the metric's values, such as "3.4 GiB" or "12 ms". `per` follows those of a rate."""
    unit = _unit(metric)
    scales = ((" s", 1.0),) if per and unit == "seconds" else _SCALES.get(unit, (("", 1.0),))
    return partial(_spelt, scales, per)


def _spelt(scales: tuple[tuple[str, float], ...], ending: str, value: float) -> str:
    if not value or not math.isfinite(value):
        return figure(value)
    name, size = next((scale for scale in reversed(scales) if abs(value) >= scale[1]), scales[0])
    return f"{figure(value / size)}{name}{ending}"
