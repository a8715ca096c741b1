"""Judges a row with a one-class SVM for each view of its fields, such as their values or their running means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config.parameters import Parameters
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE, WHOLE_VIEWS, Aspect, aspects_of
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Context, ContextMaker, Features, copy_context, export_context, restore_context
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.model.driver import Scores, run_rows
from stream_ocsvm.model.model import Model
from stream_ocsvm.records import History, Key

from .contract import LEAST_SHARE, MOST_REASONS, Bands, Detector, Expectation, Findings, Reason, lowest, of_rate

FIT_CELLS = 1 << 15  # values given their context at a time
FEWEST_TO_FIT = 32
USUAL_SCALES = 3.75  # three standard deviations, if the noise is Gaussian


class View(NamedTuple):
    number: int
    name: str
    aspects: Sequence[Aspect]
    positions: list[int]  # of those, among the aspects of all views
    parameters: Parameters

    def seen(self, features: Features) -> Array:
        """Return what its model is given, by row and feature."""
        aspects = features.aspects
        if aspects.shape[2] == len(self.positions) == 1:
            return aspects[:, :, 0]
        return aspects.take(self.positions, axis=2).reshape(len(aspects), -1)


@dataclass(slots=True)
class ViewsState:
    models: list[Model]  # one for each view
    context: Context | None = None
    latest: bytes = b""  # of its last row, what `expectations` needs


class Views(Detector[ViewsState]):
    name = "views"

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        super().__init__(settings, gatherer)
        own = [pair for pair in zip(settings.views, settings.per_view(), strict=True) if pair[0] not in WHOLE_VIEWS]
        wanted = [aspect for name, _ in own for aspect in aspects_of(name)]
        self._maker = ContextMaker(wanted, settings.counters, settings.adapt_after, settings.frozen)
        self.views = [
            View(number, name, aspects_of(name), self._maker.positions(aspects_of(name)), parameters)
            for number, (name, parameters) in enumerate(own)
        ]
        self._untrained = [Model.untrained(view.parameters, settings.algorithm) for view in self.views]
        # Bands come from the first aspect that is the value itself, or its distance from a baseline.
        parts = ((view, part, aspect) for view in self.views for part, aspect in enumerate(view.aspects))
        self._banded = next(((view, part) for view, part, one in parts if one.kind == "value" or one.is_residual), None)

    @classmethod
    def has_views(cls, settings: MonitorSettings) -> bool:
        return all(aspect.kind != SURPRISE for name in settings.views for aspect in aspects_of(name))

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return type(gatherer) is Gatherer and cls.has_views(settings) and not set(settings.views) <= set(WHOLE_VIEWS)

    def start(self, key: Key) -> ViewsState:
        return ViewsState([model.copy() for model in self._untrained])

    def judge(self, rows: Rows, states: Sequence[ViewsState], wants_bands: bool) -> Findings:
        table = rows.table
        if not table.rows.shape[1] or not self.views:  # there is nothing for a model to see
            return Findings.unscored(len(rows))
        features = self._features(states, rows.owners, table.rows, table.seconds, table.offsets)
        scores = [self.score(view, rows, states, features, wants_bands) for view in self.views]
        found = lowest([self._findings(view, features, scores[view.number]) for view in self.views])
        self.finish(found, features)
        if wants_bands:
            found.bands = self.bands(rows, states, features, scores)
        latest = self.worth_remembering(features)
        for state, row in zip(states, rows.last(), strict=True):
            state.latest = b"".join([part[row].tobytes() for part in latest])
        return found

    def _features(
        self, states: Sequence[ViewsState], owners: Array, rows: Array, seconds: Array | None, offsets: Array | None
    ) -> Features:
        if not self._maker.is_needed:
            return Features(rows, rows[:, :, None], None, seconds)
        contexts = []
        for state in states:
            state.context = context = self._maker.widened(state.context, rows.shape[1])
            contexts.append(context)
        return self._maker.apply(contexts, owners, rows, seconds, offsets, self.fields)

    def score(
        self, view: View, rows: Rows, states: Sequence[ViewsState], features: Features, explains_all: bool
    ) -> Scores:
        """Judge and then learn each row."""
        slack = None
        if self.tolerance.is_set:
            with np.errstate(over="ignore"):
                parts = [
                    self.slack(aspect, features, features.aspects[:, :, position])
                    for aspect, position in zip(view.aspects, view.positions, strict=True)
                ]
            slack = np.stack(parts, axis=3).reshape(2, len(rows), -1)
        of_alerts, of_all = (
            (tasks.FROZEN, tasks.FROZEN_ALL) if self.settings.frozen else (tasks.MONITOR, tasks.MONITOR_ALL)
        )
        task = of_all if explains_all else of_alerts
        models = [state.models[view.number] for state in states]
        return run_rows(models, rows.owners, view.seen(features), task, features.seconds, slack)

    def slack(self, aspect: Aspect, features: Features, own: Array) -> Array:
        """Return how far below and above its expected value an aspect may be. `own` has it by row and field."""
        allowed = self.tolerance.of(self.fields)
        slack = np.broadcast_to(allowed.amount, (2, *own.shape))
        if allowed.share.any():
            level = own if aspect.kind in ("value", "mean", "lag") else features.values
            slack = slack + _amount_for_share(np.nan_to_num(level, posinf=0.0, neginf=0.0), allowed.share)
        is_free = np.array([allowed.may_fall, allowed.may_rise])
        if aspect.kind in ("spread", "lag"):
            is_free[:] = is_free.any(axis=0)  # these cannot tell a harmless move from a harmful one
        return np.where(is_free[:, None], np.inf, slack)

    def finish(self, found: Findings, features: Features) -> None:
        """Add what the time context knows of the rows."""

    def _findings(self, view: View, features: Features, scored: Scores) -> Findings:
        found = Findings(scored.score, scored.decision, scored.excess, adapted=set(scored.adapted))
        [alerts] = (scored.decision < 0).nonzero()
        if len(alerts):
            seen = view.seen(features)
            found.because = dict(zip(alerts.tolist(), self._reasons(view, alerts, features, seen, scored), strict=True))
            found.evidence = {row: seen[row].tobytes() for row in found.because}
        return found

    def shares(self, view: View, rows: Array, features: Features, seen: Array, scored: Scores) -> Array:
        """Return each feature's share of the blame for these rows, or -1 if it can have none."""
        return np.where(np.isfinite(seen[rows]) & np.isfinite(scored.expected[rows]), scored.share[rows], -1.0)

    def told(self, aspect: Aspect, features: Features, at: tuple[int, int], value: float, expected: float) -> Reason:
        """Say what is odd about an aspect, `at` a row and field."""
        wording = of_rate(aspect.wording) if self.is_counter(at[1]) else aspect.wording
        return {"aspect": wording, "value": value, "expected": expected}

    def is_counter(self, column: int) -> bool:
        return self._maker.is_counter(self.fields[column])

    def _reasons(self, view: View, rows: Array, features: Features, seen: Array, scored: Scores) -> list[list[Reason]]:
        share, depth = self.shares(view, rows, features, seen, scored), len(view.aspects)
        top = np.argsort(-share, axis=1, kind="stable")[:, :MOST_REASONS]
        at = rows[:, None], top
        # A residual means little to a reader, so it is told as the field's value and the value expected.
        is_residual = np.array([aspect.is_residual for aspect in view.aspects])[top % depth]
        values = np.where(is_residual, features.values[rows[:, None], top // depth], seen[at])
        with np.errstate(invalid="ignore", over="ignore"):
            expected = np.where(is_residual, values - (seen[at] - scored.expected[at]), scored.expected[at])

        def blamed(row: int, feature: int, value: float, expected: float, share: float) -> Reason:
            column, part = divmod(feature, depth)
            told = self.told(view.aspects[part], features, (row, column), value, expected)
            return {"feature": self.fields[column], **told, "share": share}

        columns = (top, values, expected, np.take_along_axis(share, top, axis=1))
        return [
            [
                blamed(row, *figures)
                for place, figures in enumerate(zip(*own, strict=True))
                if figures[-1] >= LEAST_SHARE or place == 0
            ]
            for row, *own in zip(rows.tolist(), *(column.tolist() for column in columns), strict=True)
        ]

    def bands(self, rows: Rows, states: Sequence[ViewsState], features: Features, scores: Sequence[Scores]) -> Bands:
        values = features.values.copy()
        if self._banded is None:
            return Bands(values, *np.full((3, *values.shape), np.nan))
        view = self._banded[0]
        return self._bands(states, rows.owners, values, view.seen(features), scores[view.number])

    def _bands(self, states: Sequence[ViewsState], owners: Array, values: Array, seen: Array, scored: Scores) -> Bands:
        """A model's scales are those at the end of the batch."""
        assert self._banded is not None
        view, part = self._banded
        own = slice(part, None, len(view.aspects))
        scales = np.full((len(states), scored.expected.shape[1]), np.nan)
        for row, state in zip(scales, states, strict=True):
            known = state.models[view.number].scales[: len(row)]
            row[: len(known)] = known
        with np.errstate(invalid="ignore", over="ignore"):
            expected = values - seen[:, own] + scored.expected[:, own]
            expected[np.isnan(scored.excess)] = np.nan
            reach = USUAL_SCALES * scales[owners][:, own]
            return Bands(values, expected, expected - reach, expected + reach)

    def worth_remembering(self, features: Features) -> Sequence[Array]:
        """Return what `latest_bands` will need of a row. Explaining every row would cost more."""
        return (features.values, self._banded[0].seen(features)) if self._banded else ()

    def latest_bands(self, state: ViewsState) -> Array:
        """Return the parts of `Bands` for a key's last row."""
        assert self._banded is not None
        view, latest = self._banded[0], np.frombuffer(state.latest)
        values, seen = np.split(latest[None], [len(latest) // (1 + len(view.aspects))], axis=1)
        scored = run_rows([state.models[view.number]], None, seen, tasks.EXPLAIN, None)
        return np.array(self._bands([state], np.zeros(1, np.intp), values, seen, scored))[:, 0]

    def expectations(self, state: ViewsState) -> list[Expectation]:
        by_field = self.latest_bands(state).T.tolist() if state.latest else []
        return [
            Expectation(name, {}, *band)
            for name, band in zip(self.fields, by_field, strict=False)
            if band[0] == band[0]
        ]

    def fit(self, state: ViewsState, history: History) -> None:
        """A view with too few rows for a warm start only begins its warm-up."""
        for view, model in zip(self.views, state.models, strict=True) if history.rows.shape[1] else ():
            # The context runs again for each view, so that only one view's features are held at a time.
            seen, times = self._history_for(view, state, history)
            if len(seen) >= max(min(self.settings.warmup, FEWEST_TO_FIT), 1):
                model.fit(seen, times)
            else:
                run_rows([model], None, seen, tasks.LEARN, times)
            del seen

    def _history_for(self, view: View, state: ViewsState, history: History) -> tuple[Array, Array]:
        """Give a key a new context from its rows. Return those in which the view sees anything, and their times."""
        state.context, rows = None, history.rows
        seen, times = np.empty((len(rows), rows.shape[1] * len(view.aspects))), np.full(len(rows), np.nan)
        step, count = max(FIT_CELLS // rows.shape[1], 1), 0
        for start in range(0, len(rows), step):
            piece = slice(start, start + step)
            when = (None if column is None else column[piece] for column in (history.seconds, history.offsets))
            features = self._features([state], np.zeros(len(rows[piece]), np.intp), rows[piece], *when)
            own = view.seen(features)
            usable = np.flatnonzero(np.isfinite(own).any(axis=1))
            seen[count : count + len(usable)] = own[usable]
            if features.seconds is not None:
                times[count : count + len(usable)] = features.seconds[usable]
            count += len(usable)
        return seen[:count], times[:count]

    def is_warm(self, state: ViewsState) -> bool:
        return any(model.is_warm for model in state.models)

    def accept(self, state: ViewsState, evidence: Sequence[Any]) -> None:
        for view in self.views:
            self.accept_in(view, state, evidence)

    def accept_in(self, view: View, state: ViewsState, evidence: Sequence[Any]) -> None:
        """Teach a view's model the rows that it alerted on."""
        model = state.models[view.number]
        if alerts := [np.frombuffer(by_view[view.number]) for by_view in evidence if by_view[view.number]]:
            rows = np.full((len(alerts), max(model.features, *map(len, alerts))), np.nan)
            for row, features in zip(rows, alerts, strict=True):
                row[: len(features)] = features
            model.accept(rows)

    def forget(self, state: ViewsState, columns: Sequence[int]) -> None:
        for view, model in zip(self.views, state.models, strict=True):
            depth = len(view.aspects)
            model.forget([column * depth + part for column in columns for part in range(depth)])
        if state.context is not None:
            self._maker.forget(state.context, columns)
        state.latest = b""

    def export(self, state: ViewsState) -> Any:
        models = [model.export() for model in state.models]
        return {"models": models, "context": export_context(state.context), "latest": state.latest}

    def restore(self, saved: Any) -> ViewsState:
        """Compiled code takes the sizes on trust, so they are checked here."""
        state = ViewsState([], restore_context(saved["context"]), saved["latest"])
        for view, stored in zip(self.views, saved["models"], strict=True):
            state.models.append(model := Model.restore(stored, view.parameters, self.settings.algorithm))
            if model.features > len(self.fields) * len(view.aspects):
                raise ValueError("a model has more features than the monitor")
        if state.context is not None:
            self._maker.check(state.context, len(self.fields))
        return state

    def borrow(self, state: ViewsState, is_same_key: bool) -> ViewsState:
        models = [model.copy(view.parameters) for view, model in zip(self.views, state.models, strict=True)]
        return ViewsState(models, copy_context(state.context) if is_same_key else None)

    def _feature_names(self, view: View) -> list[str]:
        return [aspect.feature_name(field) for field in self.fields for aspect in view.aspects]

    def models(self, state: ViewsState) -> Iterable[tuple[str, Model, list[str]]]:
        return [(view.name, state.models[view.number], self._feature_names(view)) for view in self.views]

    def warnings(self, state: ViewsState) -> Iterable[tuple[str, str, str]]:
        for view, model in zip(self.views, state.models, strict=True):
            if model.warnings():  # the names are dear, and seldom needed
                yield from ((view.name, *warning) for warning in model.warnings(self._feature_names(view)).items())


def _amount_for_share(value: Array, share: Array) -> Array:
    """How far below and above an expected value this value can be, and yet be within a share of it."""
    towards_zero = np.where(share < 1, share / np.maximum(1 - share, 1e-9), 1e9) * abs(value)
    from_zero = share / (1 + share) * abs(value)
    return np.where(value < 0, (from_zero, towards_zero), (towards_zero, from_zero))
