"""Tells when a model cannot do what its alert rate promises."""

import math
from collections.abc import Sequence

import numpy as np

from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.state import Model
from stream_ocsvm.engine.svm.state import RBF

FAR_ABOVE_RATE, FEWEST_ALERTS = 10, 100
BLIND_DEVIATIONS = 20  # that an ordinary feature must move to alert
LONG_TAIL = 12  # from the typical score to the threshold, in spreads of the scores; a normal stream has about 5


def _deviations_to_alert(model: Model) -> float:
    """How far one feature must move to reach the threshold, if that is because of a long tail. Otherwise 0."""
    member = model.ensemble.relations if model.members > 1 else model.bulk  # the one that sees a single feature best
    machine, calibration, scales = member.machine, member.calibration, model.scales
    height = calibration.usual_threshold - calibration.typical_score
    if not machine.is_radial or scales.varying < 2 or not LONG_TAIL * calibration.spread < height < HUGE / 2:
        return 0.0
    distance = math.sqrt(height / machine.gamma) if machine.kernel == RBF else height / machine.gamma
    is_varying = (scales.deviation > 0) & (scales.scale > 0)
    return distance / np.median(scales.deviation[is_varying] / scales.scale[is_varying]) if is_varying.any() else 0.0


def warnings_of(model: Model, names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    if not model.is_warm or not model.is_calibrated:
        return found
    clock = model.clock
    if clock.alerts >= max(FEWEST_ALERTS, FAR_ABOVE_RATE * model.rate * clock.intervals):
        found["alerts_too_often"] = (
            f"It is alerting far above its rate: on {clock.alerts / clock.intervals:.1%} of recent records, where "
            f"`alert_rate` asks for {100 * model.rate:.2g}%. If that is no incident, lower `adapt_after` so that it "
            "becomes normal sooner."
        )
    if (deviations := _deviations_to_alert(model)) > BLIND_DEVIATIONS:
        machine = model.bulk.machine
        widest = int(np.abs(machine.placed[:, : machine.size]).max(axis=1).argmax())
        name = f"{names[widest]!r:.80}" if widest < len(names) else "one feature"
        remedy = "" if model.members > 1 else "use `algorithm=ensemble`, "
        found["cannot_alert"] = (
            f"It cannot alert on most fields: the long tail of {name} has swallowed the threshold, so another "
            f"must move by {deviations:.0f} times its usual deviation. To mend that, {remedy}watch its logarithm, "
            "or leave it out with `ignore`."
        )
    return found
