"""Turns `tolerance` and `direction` into slack: how far below and above its expected value each feature may be."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import Aspect
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records.schema import covers


def _setting_for(field: str, by_name: Mapping[str, Any], default: Any) -> Any:
    matches = [name for name in by_name if covers(name, field)]
    return by_name[max(matches, key=len)] if matches else default


class Tolerance:
    def __init__(self, settings: MonitorSettings, fields: list[str]) -> None:
        self._settings, self._fields = settings, fields  # the schema's list, which grows
        self._by_view: dict[tuple[Sequence[Aspect], int], Array] = {}
        self.is_set = bool(settings.tolerance or settings.direction)

    def _slack_of(self, field: str, aspect: Aspect) -> tuple[float, float]:
        tolerance = _setting_for(field, self._settings.tolerance, 0.0)
        direction = _setting_for(field, self._settings.direction, "both")
        if direction != "both" and aspect.kind in ("spread", "lag"):
            return math.inf, math.inf  # these cannot tell a harmless move from a harmful one
        return math.inf if direction == "up" else tolerance, math.inf if direction == "down" else tolerance

    def slack(self, view: Sequence[Aspect]) -> Array:
        """Return the slack below and above, by feature."""
        known = view, len(self._fields)
        if known not in self._by_view:
            self._by_view[known] = np.array([self._slack_of(field, part) for field in self._fields for part in view]).T
        return self._by_view[known]
