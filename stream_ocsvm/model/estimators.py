"""The river estimators."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from river import base

from stream_ocsvm.config.parameters import DEFAULTS, Parameters
from stream_ocsvm.config.settings import STRUCTURAL
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.svm import state
from stream_ocsvm.errors import InputError, SettingsMismatch
from stream_ocsvm.records.columns import Columns, Record, as_record
from stream_ocsvm.records.times import epoch_seconds, uniform_seconds
from stream_ocsvm.snapshots import container

from .detector import Detector, Scores, run_rows
from .fitted import FittedAttributes
from .one_row import OneRow


class Verdicts(NamedTuple):
    """For each row, its score and decision value from just before it was learned."""

    score: Array
    decision: Array


class _StreamingMachine(FittedAttributes, base.AnomalyDetector):
    _algorithm: ClassVar[str]

    def __init__(
        self,
        nu: float = DEFAULTS.nu,
        kernel: str = DEFAULTS.kernel,
        gamma: float | None = DEFAULTS.gamma,
        degree: int = DEFAULTS.degree,
        coef0: float = DEFAULTS.coef0,
        budget: int = DEFAULTS.budget,
        half_life: float | str | None = DEFAULTS.half_life,
        alert_rate: float | str | None = DEFAULTS.alert_rate,
        adapt_after: float | str | None = DEFAULTS.adapt_after,
        warmup: int = DEFAULTS.warmup,
        scale: bool = DEFAULTS.scale,
        tol: float = DEFAULTS.tol,
    ) -> None:
        self.nu, self.kernel, self.gamma, self.degree, self.coef0 = nu, kernel, gamma, degree, coef0
        self.budget, self.half_life, self.alert_rate, self.adapt_after = budget, half_life, alert_rate, adapt_after
        self.warmup, self.scale, self.tol = warmup, scale, tol
        self._parameters = Parameters.checked(**self._get_params())
        self._timed = self._parameters.timed()
        self._adopt(Detector.untrained(self._parameters, self._algorithm), Columns())

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(Parameters.model_fields).difference(STRUCTURAL)

    def __setattr__(self, name: str, value: Any) -> None:
        """A parameter that is assigned takes effect or is refused: it is never silently ignored."""
        if name in Parameters.model_fields and hasattr(self, "_detector"):
            parameters = Parameters.checked(**self._get_params() | {name: value})
            if name in STRUCTURAL and parameters != self._parameters:
                raise SettingsMismatch(
                    f"{name} shapes what is learned, so it cannot change. Start afresh with clone({{{name!r}: ...}})."
                )
            self._parameters, self._timed = parameters, parameters.timed()
            self._adopt(self._detector.copy(parameters), self._columns)
        super().__setattr__(name, value)

    def _adopt(self, detector: Detector, columns: Columns) -> None:
        self._detector, self._columns = detector, columns
        self._one_row: OneRow | None = None

    def _times(self, times: Any, count: int) -> Array | None:
        if times is None and self._timed:
            raise InputError(
                f"{self._timed[0]} counts in time, so learning needs each record's time. "
                "Pass t= to learn_one, or times= with many records. A river pipeline does not hand t on."
            )
        if times is None:
            return None
        if isinstance(times, str) or not isinstance(times, Iterable):
            raise InputError(f"times must hold a time for each record, but is {times!r:.60}. Pass a list or an array.")
        times = times.tolist() if isinstance(times, np.ndarray) and times.dtype.kind != "M" else list(times)
        if len(times) != count:
            raise InputError(f"Got {len(times)} times for {count} records. Give one for each.")
        seconds = uniform_seconds(times)
        return np.array([epoch_seconds(time) for time in times]) if seconds is None else seconds

    def _judge(self, table: Any, task: int, times: Any = None) -> Scores:
        learns = task == state.LEARN
        columns = self._columns.copy() if learns else self._columns  # so that bad input leaves no trace
        rows = columns.read(table, learns)
        seconds = self._times(times, len(rows)) if learns else None
        model = self._detector.model
        self._detector.widen(rows.shape[1])
        scored = run_rows([self._detector], None, rows, task, seconds)
        self._columns = columns
        if self._detector.model is not model:
            self._one_row = None
        return scored

    def _one(self, x: Record, task: int, t: Any = None) -> float:
        """The general way for one record, which also prepares the short one."""
        score = float(self._judge([as_record(x)], task, None if t is None else [t]).score[0])
        if self._one_row is None and self._columns.names:
            self._one_row = OneRow(self._detector, self._columns)
        return score

    def fit(self, X: Any, times: Any = None) -> Self:
        """Forget everything and warm-start on an array, a data frame or dicts, calibration included."""
        columns = Columns()
        rows = columns.read(X, learns=True)
        seconds = self._times(times, len(rows))
        has_value = np.isfinite(rows).any(axis=1)
        rows, seconds = rows[has_value], None if seconds is None else seconds[has_value]
        if not len(rows):
            raise InputError("There is no row with a finite value to fit on. Pass at least one.")
        detector = Detector.untrained(self._parameters, self._algorithm)
        detector.fit(rows, seconds)
        self._adopt(detector, columns)
        return self

    def learn_one(self, x: Record, t: Any = None) -> None:
        """Learn a record. Its time `t` matters only if a parameter is a duration or a rate in time."""
        short = self._one_row
        if t is None and self._timed:
            short = None  # the general way reports the lack of a time
        elif short is not None:
            short.time[0] = math.nan if t is None else epoch_seconds(t)
        if short is None or short.score(x, state.LEARN) is None:
            self._one(x, state.LEARN, t)

    def score_one(self, x: Record) -> float:
        """Return a finite, unbounded score that is high for an anomaly, or 0.0 during warm-up."""
        short = self._one_row
        score = None if short is None else short.score(x, state.SCORE)
        return self._one(x, state.SCORE) if score is None else score

    def decision_one(self, x: Record) -> float:
        """Return a value that is negative for an alert, or 0.0 during warm-up."""
        short = self._one_row
        if short is not None and short.score(x, state.SCORE) is not None:
            return short.decision[0]
        return float(self._judge([as_record(x)], state.SCORE).decision[0])

    def explain_one(self, x: Record) -> dict[Hashable, dict[str, float]]:
        """Return each feature's `value`, `expected` value and `share` of the anomaly, largest share first.

        The shares add up to 1. Missing features are left out, and during warm-up all are.
        """
        records = [as_record(x)]
        scored = self._judge(records, state.EXPLAIN)
        [values] = self._columns.read(records, learns=False).tolist()
        expected, share = scored.expected[0].tolist(), scored.share[0].tolist()
        in_use = np.flatnonzero(np.isfinite(values) & (self._detector.model.scale > 0)).tolist()
        return {
            self._columns.order[i]: {"value": values[i], "expected": expected[i], "share": share[i]}
            for i in sorted(in_use, key=lambda i: -share[i])
        }

    def learn_many(self, X: Any, times: Any = None) -> None:
        """Learn each row in turn, on top of what is already known."""
        self._judge(X, state.LEARN, times)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` of each row, learning nothing."""
        return self._judge(X, state.SCORE).score

    def decision_many(self, X: Any) -> Array:
        """Return `decision_one` of each row, learning nothing."""
        return self._judge(X, state.SCORE).decision

    def score_learn_many(self, X: Any, times: Any = None) -> Verdicts:
        """Score and then learn each row in turn, at the speed of compiled code."""
        scored = self._judge(X, state.LEARN, times)
        return Verdicts(scored.score, scored.decision)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "kind": "SVDD" if self._algorithm == "svdd" else "OneClassSVM",
            "parameters": self._parameters.model_dump(),
            "names": self._columns.names,
            "order": self._columns.order,
            "is_bare": self._columns.is_bare,
            "model": self._detector.model.export(),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        _StreamingMachine.__init__(self, **saved["parameters"])
        columns = Columns(map(_hashable, saved["names"]), map(_hashable, saved["order"]), saved["is_bare"])
        detector = Detector.restore(saved["model"], self._parameters, self._algorithm)
        if detector.model.features > len(columns.order):
            raise ValueError("it has more features than names")
        self._adopt(detector, columns)

    def save(self, path: container.PathLike) -> None:
        """Write a snapshot atomically. `stream_ocsvm.load` continues from it bit for bit."""
        saved = self.__getstate__()
        for key in ("names", "order"):
            saved[key] = [name.item() if isinstance(name, np.generic) else name for name in saved[key]]
        try:
            data = container.encode(saved)
        except TypeError as error:
            raise InputError(f"Only text, numbers and tuples of them can be saved as feature names: {error}") from None
        container.write(path, data)


def _hashable(name: Any) -> Hashable:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name


class OneClassSVM(_StreamingMachine):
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
        model = self._warm_model
        return model.level / model.mass

    @property
    def weight_norm_(self) -> float:
        """‖w‖. The textbook decision value divided by it is the signed distance to the plane."""
        return math.sqrt(max(self._quadratic_term, 0.0))

    @property
    def coef_(self) -> Array:
        """The plane's normal w in scaled space. Linear kernel only."""
        return self._mean_support_vector("coef_")


class SVDD(_StreamingMachine):
    """Incremental support vector data description: the smallest ball around the records.

    With the Laplacian and RBF kernels it gives the scores of `OneClassSVM`, whose parameters it
    shares. With the linear and polynomial kernels it differs, and is usually the one to choose.
    """

    _algorithm = "svdd"

    @property
    def radius_(self) -> float:
        """The ball's radius R in the kernel's feature space."""
        model = self._warm_model
        diagonal = model.kernel <= state.RBF  # dot-product kernels already have it subtracted
        return math.sqrt(max(diagonal - 2 * model.level / model.mass + self._quadratic_term, 0.0))

    @property
    def center_(self) -> Array:
        """The ball's centre in scaled space. Linear kernel only."""
        return self._mean_support_vector("center_")


Estimator = OneClassSVM | SVDD


class Parts(NamedTuple):
    """What an estimator and one model of a monitor have in common."""

    algorithm: str
    parameters: Parameters
    detector: Detector
    features: list[Any]  # in the detector's order


def parts_of(estimator: Estimator) -> Parts:
    return Parts(estimator._algorithm, estimator._parameters, estimator._detector.copy(), estimator._columns.order)


def estimator_from(parts: Parts) -> Estimator:
    """Return an estimator around a copy of the detector."""
    detector = parts.detector.copy()
    detector.widen(len(parts.features))
    estimator = (SVDD if parts.algorithm == "svdd" else OneClassSVM)(**parts.parameters.model_dump())
    estimator._adopt(detector, Columns(parts.features, parts.features))
    return estimator


def from_snapshot(saved: dict[str, Any]) -> Estimator:
    kind: type[Estimator] = SVDD if saved["kind"] == "SVDD" else OneClassSVM
    estimator = kind.__new__(kind)
    estimator.__setstate__(saved)
    return estimator
