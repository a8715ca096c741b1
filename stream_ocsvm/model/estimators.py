"""The river estimators: a one-class SVM, an SVDD, and an ensemble of three one-class SVMs."""

import math
from typing import Any

from stream_ocsvm.config.parameters import DEFAULTS, Parameters, require_ensemble
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.state import Member
from stream_ocsvm.engine.svm.state import RBF

from .driver import maintain, members_of
from .model import Model
from .streaming import KINDS, Explanations, Parts, StreamingMachine, Verdicts, assemble, parts_of

__all__ = [
    "SVDD",
    "Estimator",
    "Explanations",
    "OneClassEnsemble",
    "OneClassSVM",
    "Parts",
    "Verdicts",
    "estimator_from",
    "from_snapshot",
    "parts_of",
]


class OneClassSVM(StreamingMachine):
    """An incremental one-class SVM: the plane that parts the records from the origin by the widest margin.

    It scales its input and needs no preprocessing. Set `alert_rate` to the share of normal records
    that may alert and leave `nu` alone: `nu` shapes the model, and a small one ranks anomalies badly.
    docs/reference.md describes every parameter.

    Examples
    --------
    >>> from river import datasets
    >>> from sklearn.metrics import roc_auc_score
    >>> from stream_ocsvm import OneClassSVM
    >>> model, scores, labels = OneClassSVM(), [], []
    >>> for x, y in datasets.Shuttle().take(5000):
    ...     scores.append(model.score_one(x))
    ...     labels.append(y)
    ...     model.learn_one(x)
    >>> roc_auc_score(labels[256:], scores[256:]) > 0.98
    True
    """

    _algorithm = "ocsvm"

    @property
    def rho_(self) -> float:
        """The textbook offset ρ, at Σα = 1."""
        machine = self._warm_machine
        return machine.level / machine.mass

    @property
    def weight_norm_(self) -> float:
        """‖w‖. The textbook decision value divided by it is the signed distance to the plane."""
        return math.sqrt(max(self._quadratic_term, 0.0))

    @property
    def coef_(self) -> Array:
        """The plane's normal w in scaled space. Linear kernel only."""
        return self._mean_support_vector("coef_")


class SVDD(StreamingMachine):
    """Incremental support vector data description: the smallest ball around the records.

    With the Laplacian and RBF kernels it gives the scores of `OneClassSVM`, whose parameters it
    shares. With the linear and polynomial kernels it differs, and is usually the one to choose.
    """

    _algorithm = "svdd"

    @property
    def radius_(self) -> float:
        """The ball's radius R in the kernel's feature space."""
        machine = self._warm_machine
        diagonal = machine.is_radial  # dot-product kernels already have it subtracted
        return math.sqrt(max(diagonal - 2 * machine.level / machine.mass + self._quadratic_term, 0.0))

    @property
    def center_(self) -> Array:
        """The ball's centre in scaled space. Linear kernel only."""
        return self._mean_support_vector("center_")


class OneClassEnsemble(OneClassSVM):
    """Three incremental one-class SVMs on one stream. A record alerts if any of them objects.

    `bulk` finds records that are far from most others. `relations` finds a feature that does not fit the
    rest, or one odd feature among many. `density` finds gaps: between two modes, or inside a ring.
    It needs no preprocessing. Set `alert_rate` to the share of normal records that may alert.

    A record alerts exactly when its score is above `threshold_`. That, `points_` and the like are those of the
    first member. docs/reference.md describes every parameter.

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
        bulk, *others = members_of(parts.model.state)
        alone = [_estimator(parts, bulk, parts.parameters, _stored_alone(parts, bulk))]
        alone += [_in_own_space(parts, member) for member in others]
        return dict(zip(("bulk", "relations", "density"), alone, strict=True))


def _stored_alone(parts: Parts, member: Member) -> dict[str, Any]:
    """The stored form of a model that has this member and no other."""
    alone = member.resized(gram_room=member.capacity)
    changes = {"members": 1, "bulk": alone.export(), "capacity": member.capacity, "placed_for": member.calibration.rate}
    return parts.model.export() | changes


def _estimator(parts: Parts, member: Member, parameters: Parameters, stored: dict[str, Any]) -> OneClassSVM:
    if parts.model.is_warm:  # it keeps its own share of the alert rate
        parameters = parameters.model_copy(update={"alert_rate": member.calibration.rate})
    model = Model.restore(stored, parameters, "ocsvm")
    if model.is_warm and not member.gram_room:  # it had no use for a gradient and an offset
        maintain(model.state, tasks.REBUILD)
    estimator = OneClassSVM.__new__(OneClassSVM)
    assemble(estimator, Parts("ocsvm", parameters, model, parts.features, parts.names))
    return estimator


def _in_own_space(parts: Parts, member: Member) -> OneClassSVM:
    """An unscaled machine whose points are the member's coordinates."""
    machine, is_rbf = member.machine, member.machine.kernel == RBF
    kernel = "rbf" if is_rbf else "laplacian"
    own: dict[str, Any] = {"nu": machine.nu, "kernel": kernel, "budget": machine.budget, "scale": False}
    if not parts.model.is_warm:
        return OneClassSVM(**parts.parameters.model_dump() | own)
    stretch, in_use = math.sqrt(machine.gamma) if is_rbf else machine.gamma, 1.0 * (parts.model.scales > 0)
    stored = _stored_alone(parts, member)
    stored["bulk"]["machine"]["points"] = (machine.placed.astype(float) / stretch).tobytes()
    space = {"centre": 0 * in_use, "origin": 0 * in_use, "scale": in_use, "stretch": stretch * in_use}
    stored["scales"] |= {name: values.tobytes() for name, values in space.items()}
    return _estimator(parts, member, parts.parameters.model_copy(update=own | {"gamma": machine.gamma}), stored)


Estimator = OneClassEnsemble | OneClassSVM | SVDD

_CLASSES: dict[str, type[Estimator]] = {kind.__name__: kind for kind in (OneClassEnsemble, OneClassSVM, SVDD)}

# A pickle names its class by this path, so it must be the public one, which no move of a module changes.
for _public in (*_CLASSES.values(), Verdicts, Explanations):
    _public.__module__ = "stream_ocsvm"
__test__ = _CLASSES  # doctest would otherwise take them for another module's


def _bare(kind: str) -> Estimator:
    if kind not in _CLASSES:
        raise ValueError(f"it holds a {kind!r}, which is no estimator")
    return _CLASSES[kind].__new__(_CLASSES[kind])


def estimator_from(parts: Parts) -> Estimator:
    estimator = _bare(KINDS[parts.algorithm])
    assemble(estimator, parts)
    return estimator


def from_snapshot(saved: dict[str, Any]) -> Estimator:
    estimator = _bare(saved["kind"])
    estimator.__setstate__(saved)
    return estimator
