"""What `tolerance` and `direction` allow: how far below and above its expected value a field may be."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import setting_for


class Allowance(NamedTuple):
    """By field. A tolerance is an amount, or a share of the expected value."""

    amount: Array
    share: Array
    may_fall: Array
    may_rise: Array

    def is_within(self, error: Array, expected: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return abs(error) <= self.amount + self.share * abs(expected)

    def is_harmless(self, error: Array) -> Array:
        return (self.may_fall & (error <= 0)) | (self.may_rise & (error >= 0))


class Tolerance:
    def __init__(self, settings: MonitorSettings) -> None:
        self.is_set = bool(settings.tolerance or settings.direction)
        self._settings = settings
        self._allowance = lru_cache(maxsize=256)(self._read)

    def of(self, fields: Sequence[str]) -> Allowance:
        return self._allowance(tuple(fields))

    def excuses(self, name: str, value: float, expected: float) -> bool:
        """Whether something of this name may be so far off."""
        if not self.is_set:
            return False
        amount, share, may_fall, may_rise = (part.item() for part in self.of([name]))
        is_within = 0 < amount + (share and share * abs(expected)) >= abs(value - expected)
        return bool(is_within or (may_fall and value < expected) or (may_rise and value > expected))

    def _read(self, fields: tuple[str, ...]) -> Allowance:
        given: list[float | str] = [setting_for(field, self._settings.tolerance, 0.0) for field in fields]
        direction = np.array([setting_for(field, self._settings.direction, "both") for field in fields])
        return Allowance(
            np.array([0.0 if isinstance(one, str) else one for one in given]),
            np.array([float(one.removesuffix("%")) / 100 if isinstance(one, str) else 0.0 for one in given]),
            direction == "up",
            direction == "down",
        )
