"""Alerts that come from counting rather than from the models, and how they enter the models' verdicts."""

import math
from typing import Any, NamedTuple, Protocol

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import setting_for

MOST_CAUSES = 3

Cause = dict[str, Any]


class Bands(Protocol):
    @property
    def expected(self) -> Array: ...
    @property
    def high(self) -> Array: ...


class Verdicts(Protocol):
    """What the models made of a table's rows."""

    score: Array
    decision: Array
    excess: Array
    adapted: set[int]
    because: dict[int, list[Cause]]

    @property
    def bands(self) -> Bands | None: ...


class Finding(NamedTuple):
    excess: float  # 1 at its threshold, as a model's is
    cause: Cause


def cause_of(feature: str, aspect: str, value: float, expected: float, text: str) -> Cause:
    return {"feature": feature, "aspect": aspect, "value": value, "expected": expected, "text": text}


def percent(share: float) -> str:
    return "under 0.0001%" if 0 < share < 1e-6 else f"{100 * share:.{3 if share > 0.95 else 2}g}%"


def is_tolerated(settings: MonitorSettings, name: str, value: float, expected: float) -> bool:
    """Whether `tolerance` or `direction` lets something of this name be so far off."""
    tolerance = setting_for(name, settings.tolerance, 0.0)
    amount = float(tolerance[:-1]) / 100 * abs(expected) if isinstance(tolerance, str) else tolerance
    harmless = {"up": value < expected, "down": value > expected}
    return 0 < amount >= abs(value - expected) or harmless.get(setting_for(name, settings.direction, "both"), False)


def raise_alert(verdicts: Verdicts, row: int, findings: list[Finding]) -> None:
    """Make a row alert. The findings' causes go before any that the models gave."""
    findings = sorted(findings, key=lambda finding: -finding.excess)
    named = {finding.cause["feature"] for finding in findings}
    others = [cause for cause in verdicts.because.get(row, ()) if cause["feature"] not in named]
    weighed = [*findings, *(Finding(cause["share"], cause) for cause in others)][:MOST_CAUSES]
    total = sum(finding.excess**2 for finding in weighed)
    verdicts.because[row] = [finding.cause | {"share": finding.excess**2 / total} for finding in weighed]
    excess, decision = findings[0].excess, verdicts.decision.item(row)
    if decision > 1 - excess:
        threshold = verdicts.score.item(row) + decision
        verdicts.score[row] = (threshold if math.isfinite(threshold) else verdicts.score.item(row)) + excess - 1
        verdicts.decision[row] = 1 - excess
    if decision >= 0 or excess > verdicts.excess.item(row):
        verdicts.excess[row] = excess


def withdraw_alert(verdicts: Verdicts, row: int) -> None:
    """Put a row that alerted just on the threshold."""
    del verdicts.because[row]
    verdicts.score[row] += verdicts.decision[row]
    verdicts.decision[row], verdicts.excess[row] = 0.0, 1.0
