"""What all the estimators do: read records, take turns between threads, show what they learned and save themselves."""

import copy
import math
import struct
import threading
import warnings
from collections.abc import Collection, Hashable, Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from river import base

from stream_ocsvm.config.parameters import DEFAULTS, Parameters
from stream_ocsvm.config.settings import STRUCTURAL
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.state import DECISION, SCORE, ModelState
from stream_ocsvm.engine.svm.state import LINEAR, Machine
from stream_ocsvm.errors import InputError, SettingsMismatch
from stream_ocsvm.records import NOT_PLAIN, Columns, Record, as_record, epoch_seconds, uniform_seconds, values_getter
from stream_ocsvm.snapshots import container, files, migrations

from . import frames
from .driver import OpenJob, Scores, engine, run_rows
from .model import Model

KINDS = {"ocsvm": "OneClassSVM", "svdd": "SVDD", "ensemble": "OneClassEnsemble"}  # as snapshots name them


class Verdicts(NamedTuple):
    """For each row, its score and decision value from just before it was learned."""

    score: Array
    decision: Array


class Explanations(NamedTuple):
    """For each row and feature, the expected value and the share of the anomaly."""

    expected: Any
    share: Any


class Parts(NamedTuple):
    """What an estimator and one model of a monitor have in common."""

    algorithm: str
    parameters: Parameters
    model: Model
    features: list[Any]  # in the model's order
    names: list[Any] | None = None  # in the user's, if that is another


def _plain(name: Any) -> Any:
    return name.item() if isinstance(name, np.generic) else name


def _hashable(name: Any) -> Hashable:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name


def _are_labels(times: Any) -> bool:
    if isinstance(times, Collection) and not isinstance(times, str):
        return len(times) > 0 and all(map(_are_labels, times))
    return isinstance(times, int | float | np.integer | np.floating | np.bool_) and times in (-1, 0, 1)


class OneRow:
    """The short way into the engine: a job kept ready for a dict of known features, as numbers or None."""

    def __init__(self, model: Model, columns: Columns) -> None:
        self.model, self.names, self.width = model, dict.fromkeys(columns.order), len(columns.order)
        self.opened = opened = OpenJob(1, self.width)
        opened.times[0] = math.nan
        self.address = opened.address
        self.state: ModelState | None = None  # the one whose address is in the job, kept alive by this
        self.run, self.marker = engine(model.state.real)
        self.time: Any = opened.times.data
        self.decision: Any = opened.results[DECISION].data
        self.fill = partial(struct.Struct(f"{self.width}d").pack_into, opened.rows.data, 0)
        self.values_of = values_getter(columns.order)

    def score(self, record: Record, task: int) -> float | None:
        """Run a task on the record and return its score, or None if the record is not of the plain kind."""
        # Other mappings, such as a defaultdict, can invent the keys that they are asked for.
        if type(record) is not dict or len(record) > self.width:
            return None
        try:
            self.fill(*self.values_of(record))
        except NOT_PLAIN:
            if not self._fill_with_gaps(record):
                return None
        state = self.model.state
        if state is not self.state:
            self.state = None
            self.opened.models[0] = state.address
            self.state = state
        score = self.run(self.address, task, 0, self.marker)
        if score == score:
            return score
        # NaN: the model has a request, which came either after the row or before it.
        is_done, self.state = self.opened.job.cursor, None
        self.model.serve(self.width)
        if not is_done:
            self.opened.run(task, [self.model], None)
        return float(self.opened.results[SCORE, 0])

    def _fill_with_gaps(self, record: dict[Any, Any]) -> bool:
        values = self.names | record
        try:  # an unknown name makes one value too many
            self.fill(*[math.nan if value is None else value for value in values.values()])
        except NOT_PLAIN:
            return False
        return True


class StreamingMachine(base.AnomalyDetector):
    _algorithm: ClassVar[str]
    _parameters: Parameters
    _model: Model
    _columns: Columns
    _timed: list[str]
    _one_row: OneRow | None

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
        self._turn = threading.RLock()
        parameters = self._checked(**self._get_params())
        self._adopt(parameters, Model.untrained(parameters, self._algorithm), Columns())

    def _checked(self, **values: Any) -> Parameters:
        return Parameters.checked(**values)

    def _adopt(self, parameters: Parameters, model: Model, columns: Columns) -> None:
        # In one step, so that no interrupt leaves a model with another's features.
        vars(self).update(
            _parameters=parameters, _timed=parameters.timed(), _model=model, _columns=columns, _one_row=None
        )

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(Parameters.model_fields).difference(STRUCTURAL)

    def __setattr__(self, name: str, value: Any) -> None:
        """A parameter that is assigned takes effect or is refused: it is never silently ignored."""
        if name in Parameters.model_fields and hasattr(self, "_model"):
            with self._turn:
                parameters = self._checked(**self._get_params() | {name: value})
                if name in STRUCTURAL and parameters != self._parameters:
                    raise SettingsMismatch(
                        f"{name} shapes what is learned, so it cannot change. "
                        f"Start afresh with clone({{{name!r}: ...}})."
                    )
                self._adopt(parameters, self._model.copy(parameters), self._columns)
        super().__setattr__(name, value)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return an untrained estimator with the same parameters, or with `include_attributes` a trained copy."""
        if not include_attributes:
            return super().clone(new_params)
        twin = copy.deepcopy(self)
        for name, value in (self._get_params() | (new_params or {})).items():
            setattr(twin, name, value)
        return twin

    def _unless_labels(self, times: Any) -> Any:
        """Other estimators take labels where these take times. Return the times, or None with a warning."""
        if self._timed or not _are_labels(times):
            return times
        warnings.warn(
            "The second argument is for times, not labels, so a 0, 1 or -1 there is ignored. "
            "Leave it out, or give datetimes or seconds since 1970.",
            stacklevel=3,
        )
        return None

    def _warn_unless_warm(self) -> None:
        if not self.is_warm_:
            warnings.warn(
                "The model is still warming up, so it has judged none of these rows. "
                "Call fit first, or use score_learn_many.",
                stacklevel=3,
            )

    def _times(self, times: Any, count: int, own: Array | None) -> Array | None:
        """Return the given times in seconds, or else the table's own."""
        if times is None and own is None and self._timed:
            raise InputError(
                f"{self._timed[0]} counts in time, so learning needs each record's time. "
                "Pass t= to learn_one, or times= with many records. A river pipeline does not hand t on."
            )
        if times is None:
            return own
        if isinstance(times, str) or not isinstance(times, Iterable):
            raise InputError(f"times must hold a time for each record, but is {times!r:.60}. Pass a list or an array.")
        times = times.tolist() if isinstance(times, np.ndarray) and times.dtype.kind != "M" else list(times)
        if len(times) != count:
            raise InputError(f"Got {len(times)} times for {count} records. Give one for each.")
        seconds = uniform_seconds(times)
        return np.array([epoch_seconds(time) for time in times]) if seconds is None else seconds

    def _run(self, table: Any, task: int, times: Any = None) -> Scores:
        learns = task == tasks.LEARN
        with self._turn:
            columns = self._columns.copy() if learns else self._columns  # so that bad input leaves no trace
            rows, own_times = frames.read(table, columns, learns, self._model.is_warm)
            seconds = self._times(times, len(rows), own_times) if learns else None
            if len(columns.order) > len(self._columns.order):
                self._adopt(self._parameters, self._model, columns)
            self._model.widen(rows.shape[1])
            return run_rows([self._model], None, rows, task, seconds)

    def _run_one(self, x: Record, task: int, t: Any = None) -> Scores:
        """The general way for one record, which also prepares the short one."""
        scores = self._run([as_record(x)], task, None if t is None else [t])
        if self._one_row is None and self._columns.names:
            self._one_row = OneRow(self._model, self._columns)
        return scores

    def fit(self, X: Any, times: Any = None) -> Self:
        """Forget everything and warm-start on an array, a data frame or dicts, calibration included."""
        times = self._unless_labels(times)
        columns = Columns()
        rows, own_times = frames.read(X, columns, learns=True)
        seconds = self._times(times, len(rows), own_times)
        has_value = np.isfinite(rows).any(axis=1)
        if not has_value.any():
            raise InputError("There is no row with a finite value to fit on. Pass at least one.")
        if not has_value.all():
            rows, seconds = rows[has_value], None if seconds is None else seconds[has_value]
        with self._turn:
            model = Model.untrained(self._parameters, self._algorithm)
            model.fit(rows, seconds)
            self._adopt(self._parameters, model, columns)
        return self

    def learn_one(self, x: Record, t: Any = None) -> None:
        """Learn a record. Its time `t` is needed if a parameter counts in time, and `adapt_after="auto"` uses it."""
        if t is not None:
            t = self._unless_labels(t)
        with self._turn:
            short = self._one_row
            if t is None and self._timed:
                short = None  # the general way reports the lack of a time
            elif short is not None:
                short.time[0] = math.nan if t is None else epoch_seconds(t)
            if short is None or short.score(x, tasks.LEARN) is None:
                self._run_one(x, tasks.LEARN, t)

    def score_one(self, x: Record) -> float:
        """Return a finite, unbounded score that is high for an anomaly, or 0.0 during warm-up."""
        with self._turn:
            short = self._one_row
            score = None if short is None else short.score(x, tasks.SCORE)
            return self._run_one(x, tasks.SCORE).score.item() if score is None else score

    def decision_one(self, x: Record) -> float:
        """Return a value that is negative for an alert, or 0.0 during warm-up."""
        with self._turn:
            short = self._one_row
            if short is not None and short.score(x, tasks.SCORE) is not None:
                return short.decision[0]
            return self._run_one(x, tasks.SCORE).decision.item()

    def explain_one(self, x: Record) -> dict[Hashable, dict[str, float]]:
        """Return each feature's `value`, `expected` value and `share` of the anomaly, largest share first.

        The shares add up to 1. Missing features are left out, and during warm-up all are.
        """
        records = [as_record(x)]
        with self._turn:
            scores = self._run(records, tasks.EXPLAIN)
            [values] = self._columns.read(records, learns=False).tolist()
            names, is_in_use = self._columns.order, self._model.scales > 0
        expected, share = scores.expected[0].tolist(), scores.share[0].tolist()
        return {
            names[i]: {"value": values[i], "expected": expected[i], "share": share[i]}
            for i in sorted(np.flatnonzero(np.isfinite(values) & is_in_use).tolist(), key=lambda i: -share[i])
        }

    def learn_many(self, X: Any, times: Any = None) -> None:
        """Learn each row in turn, on top of what is already known."""
        times = self._unless_labels(times)
        self._run(X, tasks.LEARN, times)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` of each row, learning nothing."""
        self._warn_unless_warm()
        return self._run(X, tasks.SCORE).score

    def decision_many(self, X: Any) -> Array:
        """Return `decision_one` of each row, learning nothing."""
        self._warn_unless_warm()
        return self._run(X, tasks.SCORE).decision

    def explain_many(self, X: Any) -> Explanations:
        """Return what `explain_one` says of each row, learning nothing. What it leaves out is missing.

        For a data frame, `expected` and `share` are frames of its kind, with its index. Otherwise they are arrays.
        Their columns are `feature_names_`.
        """
        self._warn_unless_warm()
        with self._turn:
            columns = self._columns
            rows, _ = frames.read(X, columns, False, self._model.is_warm)
            self._model.widen(rows.shape[1])
            scores = run_rows([self._model], None, rows, tasks.EXPLAIN)
            is_judged = np.isfinite(rows) & (self._model.scales > 0)
        found = (columns.in_user_order(np.where(is_judged, part, np.nan)) for part in (scores.expected, scores.share))
        return Explanations(*(frames.like(X, part, columns.names) for part in found))

    def score_learn_many(self, X: Any, times: Any = None) -> Verdicts:
        """Score and then learn each row in turn, at the speed of compiled code."""
        times = self._unless_labels(times)
        scores = self._run(X, tasks.LEARN, times)
        return Verdicts(scores.score, scores.decision)

    # What has been learned, as copies in the user's units and column order.

    @property
    def _machine(self) -> Machine:
        return self._model.state.bulk.machine

    @property
    def _warm_machine(self) -> Machine:
        if not self.is_warm_:
            raise AttributeError("The model is still warming up. Call fit, or let it learn `warmup` records.")
        return self._machine

    @property
    def is_warm_(self) -> bool:
        return self._model.is_warm

    @property
    def n_records_(self) -> int:
        """Records given to `fit` and to the learning methods since, held back or not."""
        return self._model.state.clock.records

    @property
    def feature_names_(self) -> list[Hashable]:
        return list(self._columns.names)

    @property
    def points_(self) -> Array:
        """The summary, one point to a row."""
        machine = self._machine
        points = np.zeros((machine.size, len(self._columns.order)))  # an interrupt can leave a name without a column
        points[:, : machine.features] = machine.points[:, : machine.size].T
        return self._columns.in_user_order(points)

    @property
    def weights_(self) -> Array:
        """How many records each point stands for, with the newest record counting 1."""
        machine = self._machine
        return machine.weight[: machine.size] / self._model.state.unit

    @property
    def alpha_(self) -> Array:
        """Each point's dual coefficient. They add up to 1."""
        machine = self._machine
        return machine.alpha[: machine.size] / machine.mass

    @property
    def support_vectors_(self) -> Array:
        return self.points_[self.alpha_ > 0]

    @property
    def scale_(self) -> Array:
        """What each feature is divided by before the kernel; infinite while a new one is not yet in use."""
        scale = np.pad(self._model.scales, (0, len(self._columns.order) - self._warm_machine.features))
        return self._columns.in_user_order(np.where(scale > 0, scale, np.inf))

    @property
    def gamma_(self) -> float:
        return self._warm_machine.gamma

    @property
    def threshold_(self) -> float:
        """The score above which a record alerts; infinite until there are scores to calibrate on."""
        model, machine = self._model.state, self._machine
        if model.is_warm and not model.is_calibrated:
            return float(np.log(machine.mass / machine.level)) if machine.is_radial else 0.0
        threshold = model.bulk.calibration.threshold
        return threshold if threshold < HUGE else np.inf

    @property
    def _quadratic_term(self) -> float:
        """αᵀKα at Σα = 1."""
        machine = self._warm_machine
        return float(self.alpha_ @ machine.gradient[: machine.size]) / machine.mass

    def _mean_support_vector(self, name: str) -> Array:
        if self._warm_machine.kernel != LINEAR:
            raise AttributeError(f"{name} exists only with kernel='linear'.")
        return self.alpha_ @ self.points_ / self.scale_

    def __getstate__(self) -> dict[str, Any]:
        with self._turn:
            return {
                "kind": KINDS[self._algorithm],
                "format": migrations.FORMAT_VERSION,
                "parameters": self._parameters.model_dump(),
                "names": list(map(_plain, self._columns.names)),
                "order": list(map(_plain, self._columns.order)),
                "is_bare": self._columns.is_bare,
                "model": self._model.export(),
            }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        saved = migrations.upgraded(saved)
        StreamingMachine.__init__(self, **saved["parameters"])
        columns = Columns(map(_hashable, saved["names"]), map(_hashable, saved["order"]), saved["is_bare"])
        model = Model.restore(saved["model"], self._parameters, self._algorithm)
        if model.features > len(columns.order):
            raise ValueError("it has more features than names")
        self._adopt(self._parameters, model, columns)

    def save(self, path: files.PathLike) -> None:
        """Write a snapshot atomically. `stream_ocsvm.load` continues from it bit for bit."""
        try:
            data = container.encode(self.__getstate__())
        except TypeError as error:
            raise InputError(f"Only text, numbers and tuples of them can be saved as feature names: {error}") from None
        files.write(path, data)


def parts_of(estimator: StreamingMachine) -> Parts:
    with estimator._turn:
        columns = estimator._columns
        return Parts(estimator._algorithm, estimator._parameters, estimator._model.copy(), columns.order, columns.names)


def assemble(estimator: StreamingMachine, parts: Parts) -> None:
    """Make a bare estimator into one around a copy of the model."""
    model = parts.model.copy()
    model.widen(len(parts.features))
    StreamingMachine.__init__(estimator, **parts.parameters.model_dump())
    estimator._adopt(parts.parameters, model, Columns(parts.names or parts.features, parts.features))
