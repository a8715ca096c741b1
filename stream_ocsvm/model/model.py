"""One model over numbered columns: what the estimators and the monitor have in common."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import Parameters
from stream_ocsvm.engine import state, tasks
from stream_ocsvm.engine.arrival import RECENT_RECORDS
from stream_ocsvm.engine.holding import PATTERNS
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.state import ModelState
from stream_ocsvm.engine.svm.state import KERNELS, LAPLACIAN, RBF, Machine

from . import new_normal
from .driver import GrowingModel, maintain, members_of
from .warm_start import SAMPLE_ROOM, warm_started

FIRST_SAMPLE_ROOM = 16
HOLDING_RATE = 0.001  # stands in for `alert_rate=None`, since holding back needs a calibration
SMOOTHED_CORRELATION = 6.0  # records
MOST_CAUTION = 1.0  # for the first member, so that even a young model sees a large fault
OTHERS_WEIGHT = 0.5  # in an ensemble's score, since their tails are longer than the first member's
GROSS = 3.0  # times as far out as the records seen
LONGEST_GAP = 7 * 86_400.0  # seconds

# When a model warns that it cannot keep its alert rate.
FAR_ABOVE_RATE, FEWEST_ALERTS = 10, 100
BLIND_DEVIATIONS = 20  # that an ordinary feature must move to alert
LONG_TAIL = 12  # from the typical score to the threshold, in spreads of the scores; a normal stream has about 5


def _configure_machine(machine: Machine, kernel: int, nu: float, budget: int, tol: float) -> None:
    machine.kernel, machine.is_radial = kernel, kernel in (LAPLACIAN, RBF)
    machine.nu, machine.bound_per_weight = nu, 1.0 if nu else 1e200
    machine.budget, machine.tol = budget, tol


def _configure(model: ModelState, parameters: Parameters, is_ball: bool) -> None:
    budget, tol, machine = parameters.budget, parameters.tol, model.bulk.machine
    _configure_machine(machine, KERNELS[parameters.kernel], parameters.nu, budget, tol)
    machine.is_ball, machine.degree, machine.coef0 = is_ball, parameters.degree, parameters.coef0
    if model.members > 1:
        ensemble = model.ensemble
        _configure_machine(ensemble.relations.machine, RBF, parameters.nu, min(budget, state.RELATIONS_BUDGET), tol)
        _configure_machine(ensemble.density.machine, LAPLACIAN, 1.0, budget, tol)
    for number, member in enumerate(members_of(model)):
        member.machine.follows_drift, calibration = model.members > 1, member.calibration
        calibration.longest_correlation = SMOOTHED_CORRELATION if parameters.is_smoothed else HUGE
        calibration.most_caution = MOST_CAUTION if number == state.BULK else HUGE
        calibration.gross = GROSS if member.machine.kernel == LAPLACIAN else GROSS**2  # other scores are squares
    scales, holding = model.scales, model.holding
    scales.fixed_gamma, scales.divides = parameters.gamma or 0.0, parameters.scale
    model.warmup = parameters.warmup
    model.half_life, model.half_life_timed = durations.amount(parameters.half_life or HUGE)
    model.growth = 1.0 if model.half_life_timed else 2 ** (1 / model.half_life)
    holding.adapt_records, holding.adapt_seconds = (min(limit, HUGE) for limit in parameters.adapt_limits())
    model.anchors = parameters.adapt_after is None and not parameters.is_forecast
    model.is_anchored &= model.anchors
    rate = parameters.alert_rate
    model.is_calibrated, model.rate_timed = rate is not None, isinstance(rate, str)
    model.alert_rate = durations.per_second(rate) if isinstance(rate, str) else rate or HOLDING_RATE
    # However long a gap in time, it earns one alert at most.
    model.longest_gap = 1 / model.alert_rate if model.rate_timed else LONGEST_GAP


def _follow_alert_rate(model: ModelState) -> None:
    """Move the thresholds at once if they were placed for another rate."""
    if model.is_warm and model.placed_for != model.alert_rate:
        model.is_anchored = False  # until the next record
        maintain(model, tasks.RECONSIDER)


def _precision(parameters: Parameters) -> str:
    """Dot products of points far from the origin cancel too much for float32."""
    return "f4" if parameters.kernel in ("laplacian", "rbf") else "f8"


def _is_consistent(model: ModelState, members: int) -> bool:
    """Compiled code does not check indices, so every number that becomes one is checked here."""
    scales, holding = model.scales, model.holding
    counts = [scales.sampled, scales.random_state, holding.in_a_row, *holding.count.tolist()]
    if model.members != members or not 0 <= holding.latest < PATTERNS:
        return False
    for member in members_of(model):
        machine, calibration = member.machine, member.calibration
        counts += [calibration.young_count, calibration.old_count, calibration.seen]
        has_room = machine.size < machine.capacity + (machine.size == machine.budget)
        if not (0 <= machine.pivot < machine.size and has_room if model.is_warm else machine.size == 0):
            return False
    has_samples = model.sample_room == model.held_room == SAMPLE_ROOM
    is_sampling = has_samples if model.is_warm else scales.sampled < model.sample_room
    return is_sampling and min(counts) >= 0 and max(counts) < 1 << 48


def _deviations_to_alert(model: ModelState) -> float:
    """How far one feature must move to reach the threshold, if that is because of a long tail. Otherwise 0."""
    member = model.ensemble.relations if model.members > 1 else model.bulk  # the one that sees a single feature best
    machine, calibration, scales = member.machine, member.calibration, model.scales
    height = calibration.usual_threshold - calibration.typical_score
    if not machine.is_radial or scales.varying < 2 or not LONG_TAIL * calibration.spread < height < HUGE / 2:
        return 0.0
    distance = math.sqrt(height / machine.gamma) if machine.kernel == RBF else height / machine.gamma
    is_varying = (scales.deviation > 0) & (scales.scale > 0)
    return distance / np.median(scales.deviation[is_varying] / scales.scale[is_varying]) if is_varying.any() else 0.0


def _warnings_of(model: ModelState, names: Sequence[str]) -> dict[str, str]:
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


class Model(GrowingModel):
    """A single machine or an ensemble. In its rows NaN stands for a missing value."""

    @classmethod
    def untrained(cls, parameters: Parameters, algorithm: str) -> Self:
        model = ModelState(_precision(parameters), members=_members(algorithm), sample_room=FIRST_SAMPLE_ROOM)
        _configure(model, parameters, algorithm == "svdd")
        model.unit, model.clock.latest_time = 1.0, math.nan
        for member in members_of(model):
            member.calibration.threshold = member.calibration.usual_threshold = HUGE
        if model.members > 1:
            model.ensemble.others_weight = OTHERS_WEIGHT
        return cls(model)

    @classmethod
    def restore(cls, saved: dict[str, Any], parameters: Parameters, algorithm: str) -> Self:
        model = ModelState.restore(saved, _precision(parameters))
        if model.members == _members(algorithm):
            _configure(model, parameters, algorithm == "svdd")
        model.is_warm = model.bulk.machine.size != 0
        if not _is_consistent(model, _members(algorithm)):
            raise ValueError("its counts contradict each other")
        if model.is_warm:
            gaps = [member.machine.gap.copy() for member in members_of(model)]
            maintain(model, tasks.RESTORE)
            for member, gap in zip(members_of(model), gaps, strict=True):
                member.machine.gap = gap
        _follow_alert_rate(model)
        return cls(model)

    def _settled(self) -> ModelState:
        """The model, once a request that an interrupt left unserved has been met."""
        if self.state.request:
            self.serve()
        return self.state

    def export(self) -> dict[str, Any]:
        return self._settled().export()

    def copy(self, parameters: Parameters | None = None) -> Self:
        model = self._settled().resized()
        if parameters is not None:
            _configure(model, parameters, bool(model.bulk.machine.is_ball))
            _follow_alert_rate(model)
        return type(self)(model)

    @property
    def is_warm(self) -> bool:
        return bool(self.state.is_warm)

    @property
    def features(self) -> int:
        return self.state.features

    @property
    def scales(self) -> Array:
        """Each feature's scale, or 0 if it is not in use."""
        return self.state.scales.scale.copy()

    @property
    def support_vectors(self) -> int:
        """Those of the first member."""
        return int(np.count_nonzero(self.state.bulk.machine.alpha))

    def warnings(self, names: Sequence[str] = ()) -> dict[str, str]:
        """What keeps this model from alerting as asked, as a sentence under the name of its kind."""
        return _warnings_of(self.state, names)

    def serve(self, width: int = 0) -> bool:
        model = self.state
        if model.request == state.WARM_START:
            self.state = warm_started(model, model.scales.sample[: model.scales.sampled])
        elif model.request == state.REVIEW and new_normal.is_due(model):
            self.state = new_normal.with_pattern_learned(model)
            return True
        return super().serve(width)

    def fit(self, rows: Array, times: Array | None = None) -> None:
        """Warm-start an untrained model on rows that each have a value."""
        draft = self.copy()
        draft.widen(rows.shape[1])
        clock = draft.state.clock
        clock.records = len(rows)
        if times is not None and len(known := np.sort(times[np.isfinite(times)])):
            clock.latest_time, clock.intervals = known[-1], min(len(rows), RECENT_RECORDS // 2)
            clock.elapsed = np.diff(known).clip(max=draft.state.longest_gap).sum() * clock.intervals / len(rows)
        self.state = warm_started(draft.state, rows)

    def accept(self, rows: Array) -> None:
        """Let these rows, and records that are off in the same way and not much further, alert no more."""
        rows = rows[np.isfinite(rows).any(axis=1)][-SAMPLE_ROOM:]
        if self._settled().is_warm and len(rows):
            self.widen(rows.shape[1])
            whole = np.pad(rows, [(0, 0), (0, self.features - rows.shape[1])], constant_values=np.nan)
            self.state = new_normal.with_rows_tolerated(self.state, whole)

    def forget(self, features: Sequence[int]) -> None:
        """Stop using these columns and keep all else. A column that gets values again counts as new."""
        model = self._settled().resized()
        gone = [feature for feature in features if feature < model.features]
        scales, holding = model.scales, model.holding
        were_in_use = scales.scale[gone].any()
        for statistic in (scales.centre, scales.deviation, scales.evidence, scales.scale, holding.step):
            statistic[gone] = 0
        holding.accepted[:, gone] = 0
        scales.sample[:, gone] = holding.rows[:, gone] = np.nan
        if model.members > 1:
            model.ensemble.shape.extremes[:, gone] = 0
        if model.is_warm and were_in_use:
            new_normal.recalibrate(model)
        self.state = model


def _members(algorithm: str) -> int:
    return 3 if algorithm == "ensemble" else 1
