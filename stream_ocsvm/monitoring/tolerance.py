"""Turns `tolerance` and `direction` into slack: how far below and above its expected value each feature may be."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE, Aspect
from stream_ocsvm.engine.context.forecaster import MOVEMENT
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Features
from stream_ocsvm.records import setting_for


class Allowance(NamedTuple):
    """By field. A tolerance is an amount, or a share of the expected value."""

    amount: Array
    share: Array
    may_fall: Array
    may_rise: Array


def _amount_for_share(value: Array, share: Array) -> Array:
    """How far below and above an expected value this value can be, and yet be within a share of it."""
    towards_zero = np.where(share < 1, share / np.maximum(1 - share, 1e-9), 1e9) * abs(value)
    from_zero = share / (1 + share) * abs(value)
    return np.where(value < 0, (from_zero, towards_zero), (towards_zero, from_zero))


class Tolerance:
    def __init__(self, settings: MonitorSettings, fields: list[str]) -> None:
        self._settings, self._fields = settings, fields  # the schema's list, which changes
        self._allowance_for = lru_cache(maxsize=1)(self._read)
        self.is_set = bool(settings.tolerance or settings.direction)

    def _read(self, fields: tuple[str, ...]) -> Allowance:
        given: list[float | str] = [setting_for(field, self._settings.tolerance, 0.0) for field in fields]
        direction = np.array([setting_for(field, self._settings.direction, "both") for field in fields])
        return Allowance(
            np.array([0.0 if isinstance(one, str) else one for one in given]),
            np.array([float(one.removesuffix("%")) / 100 if isinstance(one, str) else 0.0 for one in given]),
            direction == "up",
            direction == "down",
        )

    def excused(self, features: Features) -> Array:
        """Return, by row and field, whether a surprise is one that the settings allow."""
        made, allowed = features.forecasts, self._allowance_for(tuple(self._fields))
        assert made is not None
        is_movement = made.oddity == MOVEMENT
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.where(is_movement, made.movement - made.usual_movement, features.values - made.expected)
            is_small = abs(error) <= allowed.amount + allowed.share * abs(made.expected)
        # More or less movement is neither a rise nor a fall, so a direction excuses it.
        is_harmless = (allowed.may_fall & (is_movement | (error <= 0))) | (
            allowed.may_rise & (is_movement | (error >= 0))
        )
        excused: Array = is_small | is_harmless
        return excused

    def _slack_of(self, aspect: Aspect, features: Features, own: Array) -> Array:
        """Return the slack below and above for one aspect, whose features are `own`, by row and field."""
        if aspect.kind == SURPRISE:
            return np.array([np.where(self.excused(features), np.inf, 0.0)] * 2)
        allowed = self._allowance_for(tuple(self._fields))
        slack = np.broadcast_to(allowed.amount, (2, *own.shape))
        if allowed.share.any():
            level = own if aspect.kind in ("value", "mean", "lag") else features.values
            slack = slack + _amount_for_share(np.nan_to_num(level, posinf=0.0, neginf=0.0), allowed.share)
        is_free = np.array([allowed.may_fall, allowed.may_rise])
        if aspect.kind in ("spread", "lag"):
            is_free[:] = is_free.any(axis=0)  # these cannot tell a harmless move from a harmful one
        return np.where(is_free[:, None], np.inf, slack)

    def slack(self, view: Sequence[Aspect], positions: Sequence[int], features: Features) -> Array:
        """Return the slack below and above, by row and feature. `positions` are the view's among the aspects."""
        with np.errstate(over="ignore"):
            parts = [
                self._slack_of(aspect, features, features.aspects[:, :, position])
                for aspect, position in zip(view, positions, strict=True)
            ]
        return np.stack(parts, axis=3).reshape(2, len(features.values), -1)
