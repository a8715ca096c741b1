"""The river estimator that is three one-class SVMs, each in a geometry of its own."""

import math
from typing import Any

from stream_ocsvm.config.parameters import DEFAULTS, Parameters, require_ensemble
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.state import Member
from stream_ocsvm.engine.svm.state import RBF

from .detector import Detector
from .driver import maintain, members_of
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
        bulk, *others = members_of(parts.detector.model)
        alone = [_estimator(parts, bulk, parts.parameters, _stored_alone(parts, bulk))]
        alone += [_in_own_space(parts, member) for member in others]
        return dict(zip(("bulk", "relations", "density"), alone, strict=True))


def _stored_alone(parts: Parts, member: Member) -> dict[str, Any]:
    """The stored form of a model that has this member and no other."""
    alone = member.resized(gram_room=member.capacity)
    changes = {"members": 1, "bulk": alone.export(), "capacity": member.capacity, "placed_for": member.calibration.rate}
    return parts.detector.export() | changes


def _estimator(parts: Parts, member: Member, parameters: Parameters, stored: dict[str, Any]) -> OneClassSVM:
    if parts.detector.is_warm:  # it keeps its own share of the alert rate
        parameters = parameters.model_copy(update={"alert_rate": member.calibration.rate})
    detector = Detector.restore(stored, parameters, "ocsvm")
    if detector.is_warm and not member.gram_room:  # it had no use for a gradient and an offset
        maintain(detector.model, tasks.REBUILD)
    estimator = OneClassSVM.__new__(OneClassSVM)
    assemble(estimator, Parts("ocsvm", parameters, detector, parts.features, parts.names))
    return estimator


def _in_own_space(parts: Parts, member: Member) -> OneClassSVM:
    """An unscaled machine whose points are the member's coordinates."""
    machine, is_rbf = member.machine, member.machine.kernel == RBF
    kernel = "rbf" if is_rbf else "laplacian"
    own: dict[str, Any] = {"nu": machine.nu, "kernel": kernel, "budget": machine.budget, "scale": False}
    if not parts.detector.is_warm:
        return OneClassSVM(**parts.parameters.model_dump() | own)
    stretch, in_use = math.sqrt(machine.gamma) if is_rbf else machine.gamma, 1.0 * (parts.detector.scales > 0)
    stored = _stored_alone(parts, member)
    stored["bulk"]["machine"]["points"] = (machine.placed.astype(float) / stretch).tobytes()
    space = {"centre": 0 * in_use, "origin": 0 * in_use, "scale": in_use, "stretch": stretch * in_use}
    stored["scales"] |= {name: values.tobytes() for name, values in space.items()}
    return _estimator(parts, member, parts.parameters.model_copy(update=own | {"gamma": machine.gamma}), stored)
