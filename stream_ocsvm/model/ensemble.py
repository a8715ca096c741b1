"""The river estimator that is three one-class SVMs, each in a geometry of its own."""

import math
from typing import Any

from stream_ocsvm.config.parameters import DEFAULTS, Parameters, require_ensemble
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.state import Member, Model
from stream_ocsvm.engine.svm.state import RBF

from .detector import Detector
from .driver import maintain
from .estimators import OneClassSVM
from .streaming import Parts, assemble, parts_of


class OneClassEnsemble(OneClassSVM):
    """Three incremental one-class SVMs on one stream. A record alerts if any of them objects.

    `bulk` finds records that are far from most others. `relations` finds a feature that does not fit the
    rest, or one odd feature among many. `density` finds gaps: between two modes, or inside a ring.
    It needs no preprocessing. Set `alert_rate` to the share of normal records that may alert.

    `points_`, `threshold_` and the like are those of the first member. docs/reference.md describes every parameter.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_ocsvm import OneClassEnsemble
    >>> rng = np.random.default_rng(0)
    >>> model = OneClassEnsemble()
    >>> for requests in rng.normal(1000, 200, 3000).tolist():
    ...     model.learn_one({"requests": requests, "cpu": requests / 20 + rng.normal()})
    >>> model.decision_one({"requests": 800, "cpu": 40}) < 0, model.decision_one({"requests": 800, "cpu": 60}) < 0
    (False, True)
    """

    _algorithm = "ensemble"

    def __init__(
        self,
        budget: int = DEFAULTS.budget,
        half_life: float | str | None = DEFAULTS.half_life,
        alert_rate: float | str | None = DEFAULTS.alert_rate,
        adapt_after: float | str | None = DEFAULTS.adapt_after,
        warmup: int = DEFAULTS.warmup,
        tol: float = DEFAULTS.tol,
    ) -> None:
        super().__init__(
            budget=budget, half_life=half_life, alert_rate=alert_rate, adapt_after=adapt_after, warmup=warmup, tol=tol
        )

    def _checked(self, **values: Any) -> Parameters:
        parameters = super()._checked(**values)
        require_ensemble(parameters)
        return parameters

    @property
    def members_(self) -> dict[str, OneClassSVM]:
        """A copy of each member, by name.

        `bulk` takes records as the ensemble does. The points of the other two are in their own geometry,
        with a coordinate under each feature's name, and so are the records that they take.
        """
        parts = parts_of(self)
        model = parts.detector.model
        return {
            "bulk": _alone(parts, model.bulk, parts.parameters),
            "relations": _in_own_space(parts, model.ensemble.relations),
            "density": _in_own_space(parts, model.ensemble.density),
        }


def _alone(parts: Parts, member: Member, parameters: Parameters, **changes: Any) -> OneClassSVM:
    """An estimator of one member. `changes` replace entries of the stored form of its machine and scales."""
    model: Model = parts.detector.model
    saved: dict[str, Any] = model.export() | {"members": 1, "bulk": member.export(), "capacity": member.capacity}
    machine = saved["bulk"]["machine"]
    machine["gradient"] = machine["gradient"] or bytes(8 * member.capacity)
    machine |= changes.get("machine", {})
    saved["scales"] |= changes.get("scales", {})
    if member.calibration.rate:  # its own share of the ensemble's
        parameters = parameters.model_copy(update={"alert_rate": member.calibration.rate})
        saved["placed_for"] = member.calibration.rate
    detector = Detector.restore(saved, parameters, "ocsvm")
    if detector.is_warm and not member.gram_room:
        maintain(detector.model, tasks.REBUILD)
    estimator = OneClassSVM.__new__(OneClassSVM)
    assemble(estimator, Parts("ocsvm", parameters, detector, parts.features, parts.names))
    return estimator


def _in_own_space(parts: Parts, member: Member) -> OneClassSVM:
    machine, scales = member.machine, parts.detector.model.scales
    is_rbf, gamma = machine.kernel == RBF, machine.gamma or 1.0
    own = {"nu": machine.nu, "kernel": "rbf" if is_rbf else "laplacian", "gamma": gamma, "budget": machine.budget}
    parameters = parts.parameters.model_copy(update=own | {"scale": False})
    if not parts.detector.is_warm:
        return OneClassSVM(**parameters.model_dump())
    stretch, in_use = math.sqrt(gamma) if is_rbf else gamma, (scales.scale > 0) * 1.0
    zeros = (0 * in_use).tobytes()
    return _alone(
        parts,
        member,
        parameters,
        machine={"points": (machine.placed.astype(float) / stretch).tobytes()},
        scales={"centre": zeros, "origin": zeros, "scale": in_use.tobytes(), "stretch": (stretch * in_use).tobytes()},
    )
