"""The values of a setting that a backtest compares, from the one that pages most to the one that pages least."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_ocsvm import MonitorSettings

Rate = float | str | None
Tolerance = dict[str, float | str]

RATE_FACTORS = (10, 3, 1, 0.3, 0.1)
CONFIRMS = ("1/1", "2/3", "3/5", "5/10")
PERCENTAGES = ("5%", "10%", "25%")
TOLERANCE_FACTORS = (0.5, 1, 2)


def _scaled_rate(rate: float | str, factor: float) -> float | str:
    if isinstance(rate, float):
        return float(f"{rate * factor:.6g}")
    count, _, period = rate.partition("/")
    return f"{float(count) * factor:.9f}".rstrip("0").rstrip(".") + f"/{period}"


def _rates(settings: MonitorSettings) -> list[Rate]:
    own = settings.alert_rate
    if own is None:
        return [None, 0.01, 0.001, 0.0001]
    rates = [own if factor == 1 else _scaled_rate(own, factor) for factor in RATE_FACTORS]
    return [rate for rate in rates if rate == own or isinstance(rate, str) or rate < 0.5]


def _confirms(settings: MonitorSettings) -> list[str]:
    def strictness(confirm: str) -> tuple[int, int]:
        needed, among = confirm.split("/")
        return int(needed), -int(among)

    return sorted({*CONFIRMS, settings.confirm}, key=strictness)


def _scaled_amount(amount: float | str, factor: float) -> float | str:
    return f"{float(amount.removesuffix('%')) * factor:g}%" if isinstance(amount, str) else amount * factor


def _tolerances(settings: MonitorSettings) -> list[Tolerance]:
    own = settings.tolerance
    if not own:
        return [{"*": percentage} if percentage else {} for percentage in ("", *PERCENTAGES)]
    scaled = [{name: _scaled_amount(own[name], factor) for name in own} for factor in TOLERANCE_FACTORS]
    return [{}, *(tolerance for at, tolerance in enumerate(scaled) if tolerance not in scaled[:at])]


SWEEPS: dict[str, Callable[[MonitorSettings], list[Any]]] = {
    "alert_rate": _rates,
    "confirm": _confirms,
    "tolerance": _tolerances,
}


def spelt(value: Rate | Tolerance) -> str:
    """As its flag takes it."""
    if isinstance(value, dict):
        return ",".join(f"{name}={spelt(amount)}" for name, amount in value.items()) or "none"
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else value or "none"
