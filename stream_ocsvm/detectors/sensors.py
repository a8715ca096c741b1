"""Watches a machine's sensors: how they fit together in each operating mode, and each one's level and movement.

Modes are learned from whole stretches of rows, in `operations`. In between, the compiled gauges judge each row and
follow slow change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import DEFAULTS
from stream_ocsvm.config.settings import PACE, MonitorSettings
from stream_ocsvm.config.views import MODES, aspects_of
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.sensors import gauges
from stream_ocsvm.engine.sensors.gauges import MOVEMENT, OFFSET, GaugeJob, Operation
from stream_ocsvm.features.context import Context, ContextMaker, copy_context, export_context, restore_context
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.records import History, Key

from . import operations
from .contract import LEAST_SHARE, MOST_REASONS, Bands, Detector, Expectation, Findings, Reason, figure, of_rate
from .modes import FEWEST_ROWS

MARGIN = 0.7  # spreads that are added to a gauge's limit, since real noise has longer tails than the Gaussian's
LARGEST_KEPT_JOB = 1 << 20  # bytes
USUAL_DEVIATIONS = 3.0


@dataclass(slots=True)
class SensorsState:
    operation: Operation
    context: Context | None = None  # for the rates of counters


class Sensors(Detector[SensorsState]):
    name = "sensors"

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        super().__init__(settings, gatherer)
        self._rates = ContextMaker(aspects_of("value"), settings.counters, None)
        self._warmup = min(max(settings.warmup, FEWEST_ROWS), operations.MOST_ROOM)
        rate = settings.per_view()[0].alert_rate or DEFAULTS.alert_rate
        pace = settings.window_seconds() or PACE
        self._rate = min(durations.per_second(rate) * pace, 0.5) if isinstance(rate, str) else rate or 0.0
        self._job: GaugeJob | None = None

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return MODES in settings.views

    def start(self, key: Key) -> SensorsState:
        return SensorsState(operations.blank(0, self._warmup))

    def _job_for(self, count: int, width: int) -> GaugeJob:
        """A job is costly to set up, so a small one is kept for the next batch."""
        job = self._job
        if job is None or job.room < count or job.width != width:
            job = GaugeJob(room=1 << (count - 1).bit_length(), width=width, group=operations.group_size(width))
            # Each kind of gauge gets a third of the rate. A field's two have a limit on either side.
            job.limit[:] = [
                MARGIN - NormalDist().inv_cdf(self._rate / 3 / tests) for tests in (1, 2 * width, 2 * width)
            ]
            job.adapt_rows, job.adapt_seconds = (min(limit, HUGE) for limit in self.settings.adapt_limits())
            job.warmup, job.learns = self._warmup, not self.settings.frozen
            job.adapts = job.learns and min(job.adapt_rows, job.adapt_seconds) < HUGE
            self._job = job if job.plan.size <= LARGEST_KEPT_JOB else None
        if self.tolerance.is_set:
            job.amount, job.share, job.may_fall, job.may_rise = self.tolerance.of(self.fields[:width])
        job.start, job.count = 0, count
        return job

    def _watched(self, states: Sequence[SensorsState], owners: Array, rows: Array, seconds: Array | None) -> Array:
        """Return the rows with counters as rates."""
        if not self._rates.is_needed:
            return rows
        contexts = []
        for state in states:
            state.context = context = self._rates.widened(state.context, rows.shape[1])
            contexts.append(context)
        return self._rates.apply(contexts, owners, rows, seconds, None, self.fields).values.copy()

    def judge(self, rows: Rows, states: Sequence[SensorsState], wants_bands: bool) -> Findings:
        (count, width), seconds = rows.table.rows.shape, rows.table.seconds
        if not width:
            return Findings.unscored(count)
        for state in states:
            if state.operation.width < width:
                state.operation = operations.widened(state.operation, width)
            if state.operation.request:  # an interrupt left it unserved
                self._serve(state)
        job, adapted = self._job_for(count, width), set()
        job.rows[:count] = values = self._watched(states, rows.owners, rows.table.rows, seconds)
        job.times[:count] = np.nan if seconds is None else seconds
        job.operations[:count] = np.array([state.operation.address for state in states])[rows.owners]
        while job.start < count:
            entry_point(gauges.run, "void(int64)")(job.address)
            state = states[owner := rows.owners.item(job.start - 1)]
            if request := state.operation.request:
                self._serve(state)
                job.operations[:count][rows.owners == owner] = state.operation.address
                adapted |= {job.start - 1} if request == gauges.NEW_NORMAL else set()
        excess = job.excess[:count].copy()
        is_judged = ~np.isnan(excess)
        found = Findings(
            np.where(is_judged, excess, 0.0), np.where(is_judged, 1 - excess, 0.0), excess, adapted=adapted
        )
        for row in np.flatnonzero(found.decision < 0).tolist():
            found.because[row], found.evidence[row] = self._reasons(job, row), job.row_number.item(row)
        if wants_bands:
            expected, reach = job.expected[:count].copy(), USUAL_DEVIATIONS * job.deviation[:count]
            found.bands = Bands(values.copy(), expected, expected - reach, expected + reach)
        return found

    def _reasons(self, job: GaugeJob, row: int) -> list[Reason]:
        blame = job.blame[row]
        weights = np.where(blame > 1, blame, 0.0) ** 2
        weights = weights if weights.any() else blame
        fields = np.argsort(-weights, kind="stable")[:MOST_REASONS].tolist()
        shares = (weights[fields] / weights.sum()).tolist()
        return [
            self._reason(job, row, field) | {"share": share}
            for field, share in zip(fields, shares, strict=True)
            if share >= LEAST_SHARE or field == fields[0]
        ]

    def _reason(self, job: GaugeJob, row: int, field: int) -> Reason:
        kind, seen, due, deviation = (part.item(row, field) for part in (job.kind, job.seen, job.due, job.deviation))
        name, is_counter = self.fields[field], self._rates.is_counter(self.fields[field])
        expected = job.expected.item(row, field)  # in its mode, whatever the others are
        subject = f"{name}'s rate" if is_counter else name
        told: Reason = {"feature": name, "aspect": "value", "value": seen, "expected": due}
        if kind == OFFSET:
            told |= {"low": due - USUAL_DEVIATIONS * deviation, "high": due + USUAL_DEVIATIONS * deviation}
        elif kind == MOVEMENT:
            manner = "stuck" if seen < due / 10 else "steadier than usual" if seen < due else "noisier than usual"
            text = f"{subject} is {manner}: it lately moved by {figure(seen)} a record, expected {figure(due)}"
            told |= {"aspect": "variability", "text": text}
        elif abs(due - expected) > deviation / 2 or abs(seen - expected) < USUAL_DEVIATIONS * deviation:
            told |= {"aspect": "value beside the other fields"}
        return told | {"aspect": of_rate(told["aspect"])} if is_counter else told

    def _serve(self, state: SensorsState) -> None:
        learn = operations.with_fields if state.operation.request == gauges.NEW_FIELD else operations.extended
        state.operation = learn(state.operation, operations.waiting(state.operation))

    def fit(self, state: SensorsState, history: History) -> None:
        count, width = history.rows.shape
        rows = self._watched([state], np.zeros(count, np.intp), history.rows, history.seconds)
        state.operation = operation = operations.blank(width, self._warmup)
        if count >= FEWEST_ROWS and width:
            state.operation = operations.extended(operation, rows)
        else:
            operation.recent[:count], operation.kept = rows, count

    def is_warm(self, state: SensorsState) -> bool:
        return bool(state.operation.modes)

    def accept(self, state: SensorsState, evidence: Sequence[Any]) -> None:
        """The evidence is the numbers of some alerts. The ring has those, and all between them."""
        if evidence and len(rows := operations.waiting(state.operation, min(evidence), max(evidence))):
            state.operation = operations.extended(state.operation, rows)

    def forget(self, state: SensorsState, columns: Sequence[int]) -> None:
        state.operation = operations.without(state.operation, columns)
        if state.context is not None:
            self._rates.forget(state.context, columns)

    def export(self, state: SensorsState) -> Any:
        """Of the ring, only the rows that wait."""
        operation = state.operation
        room = min(operation.kept, operation.room)
        return {
            "operation": operation.resized(room=room).export(),
            "room": operation.room,
            "context": export_context(state.context),
        }

    def restore(self, saved: Any) -> SensorsState:
        """Compiled code takes the sizes on trust, so they are checked here."""
        operation, context = Operation.restore(saved["operation"]), restore_context(saved["context"])
        if not operations.is_sound(operation, len(self.fields)) or not 0 < saved["room"] <= operations.MOST_ROOM:
            raise ValueError("its modes do not fit its fields")
        if context is not None:
            self._rates.check(context, len(self.fields))
        room = saved["room"] if operation.modes else max(saved["room"], self._warmup)
        return SensorsState(operation.resized(room=room), context)

    def borrow(self, state: SensorsState, is_same_key: bool) -> SensorsState:
        """Another key's wandering fields start from wherever they are."""
        operation = state.operation.resized()
        if not is_same_key:
            operation.previous[:] = operation.latest_time = math.nan
        return SensorsState(operation, copy_context(state.context) if is_same_key else None)

    def expectations(self, state: SensorsState) -> list[Expectation]:
        operation = state.operation
        if not operation.modes:
            return []
        expected = operation.centre[operation.mode] + operation.wander
        reach = USUAL_DEVIATIONS * operation.deviation[operation.mode]
        bands = np.array([operation.previous, expected, expected - reach, expected + reach]).T.tolist()
        return [
            Expectation(name, {}, *band)
            for name, band, own in zip(self.fields, bands, reach, strict=False)
            if own and not math.isnan(band[0])
        ]
