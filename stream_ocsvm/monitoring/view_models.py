"""Several models on one record: a model for each view, the lowest decision, and the reason for it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import Aspect, aspects_of
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.svm import state
from stream_ocsvm.features.context import ContextMaker
from stream_ocsvm.model.detector import Scores, run_rows
from stream_ocsvm.records.batches import Table
from stream_ocsvm.records.schema import covers

from .keys import KeyedRows, KeyState

MOST_CAUSES = 3
LEAST_SHARE = 0.05  # of any cause but the first

Cause = dict[str, Any]


@dataclass
class ViewVerdicts:
    score: Array
    decision: Array
    excess: Array  # as in `Scores`
    interval: Array
    because: dict[int, list[Cause]]  # by alerting row
    adapted: set[int]


def _setting_for(field: str, by_name: dict[str, Any], default: Any) -> Any:
    matches = [name for name in by_name if covers(name, field)]
    return by_name[max(matches, key=len)] if matches else default


class ViewModels:
    def __init__(self, settings: MonitorSettings, fields: list[str]) -> None:
        self._settings, self._fields = settings, fields  # the schema's list, which grows
        self.views = [aspects_of(view) for view in settings.views]
        self.context = ContextMaker([aspect for view in self.views for aspect in view], settings.counters)
        self._slack_by_view: dict[tuple[int, int], Array] = {}

    def feature_names(self, view: int) -> list[str]:
        return [aspect.feature_name(field) for field in self._fields for aspect in self.views[view]]

    def check(self, stream: KeyState) -> None:
        """Make sure that loaded state has the sizes which compiled code will take on trust."""
        for detector, view in zip(stream.detectors, self.views, strict=True):
            if detector.features > len(self._fields) * len(view):
                raise ValueError("a model has more features than the monitor")
        if stream.context is not None:
            self.context.check(stream.context, len(self._fields))

    def _slack_of(self, field: str, aspect: Aspect) -> tuple[float, float]:
        tolerance = _setting_for(field, self._settings.tolerance, 0.0)
        direction = _setting_for(field, self._settings.direction, "both")
        if direction != "both" and aspect.kind in ("spread", "lag"):
            return math.inf, math.inf  # these cannot tell a harmless move from a harmful one
        return math.inf if direction == "up" else tolerance, math.inf if direction == "down" else tolerance

    def _slack(self, view: int) -> Array | None:
        if not self._settings.tolerance and not self._settings.direction:
            return None
        known = view, len(self._fields)
        if known not in self._slack_by_view:
            pairs = [self._slack_of(field, aspect) for field in self._fields for aspect in self.views[view]]
            self._slack_by_view[known] = np.array(pairs).T
        return self._slack_by_view[known]

    def _features(
        self, streams: list[KeyState], owners: Array, rows: Array, seconds: Array | None
    ) -> tuple[Array, list[Array]]:
        """Return the fields' values, with counters as rates, and each view's features."""
        if not self.context.is_needed:
            return rows, [rows] * len(self.views)
        for stream in streams:
            stream.context = self.context.widened(stream.context, rows.shape[1])
        contexts = [stream.context for stream in streams if stream.context]
        values, aspects = self.context.apply(contexts, owners, rows, seconds, self._fields)
        return values, [aspects[:, :, self.context.positions(view)].reshape(len(rows), -1) for view in self.views]

    def fit(self, stream: KeyState, rows: Array, seconds: Array | None) -> None:
        """Warm-start a new stream. A view with too few rows for that only begins its warm-up."""
        _, by_view = self._features([stream], np.zeros(len(rows), np.intp), rows, seconds)
        for detector, features in zip(stream.detectors, by_view, strict=True):
            usable = np.isfinite(features).any(axis=1)
            if usable.sum() >= max(min(self._settings.warmup, 32), 1):
                detector.fit(features[usable], seconds)
            else:
                run_rows([detector], None, features, state.LEARN, seconds)

    def decide(self, table: Table, keyed: KeyedRows) -> ViewVerdicts:
        streams, owners = keyed.streams, keyed.owners
        values, by_view = self._features(streams, owners, table.rows, table.seconds)
        by_model = [
            run_rows(
                [stream.detectors[view] for stream in streams],
                owners,
                features,
                state.MONITOR,
                table.seconds,
                self._slack(view),
            )
            for view, features in enumerate(by_view)
        ]
        score, decision, deciding = by_model[0].score, by_model[0].decision, np.zeros(len(owners), np.intp)
        for view, scored in enumerate(by_model[1:], 1):
            # A view that is warming up or has no value abstains, with a decision and a score of 0.
            abstains = (scored.decision == 0) & (scored.score == 0)
            is_lower = ~abstains & ((scored.decision < decision) | ((decision == 0) & (score == 0)))
            score = np.where(is_lower, scored.score, score)
            decision = np.where(is_lower, scored.decision, decision)
            deciding[is_lower] = view
        alerts = np.flatnonzero(decision < 0)
        because: dict[int, list[Cause]] = {}
        for view in np.unique(deciding[alerts]).tolist() if len(alerts) else ():
            rows = alerts[deciding[alerts] == view]
            causes = self._causes(view, rows, values, by_view[view], by_model[view])
            because.update(zip(rows.tolist(), causes, strict=True))
        adapted = {row for scored in by_model for row in scored.adapted}
        excess = np.choose(deciding, [scored.excess for scored in by_model])
        return ViewVerdicts(score, decision, excess, by_model[0].interval, because, adapted)

    def _causes(self, view: int, rows: Array, values: Array, features: Array, scored: Scores) -> list[list[Cause]]:
        aspects = self.views[view]
        share = np.where(np.isfinite(features[rows]) & np.isfinite(scored.expected[rows]), scored.share[rows], -1.0)
        top = np.argsort(-share, axis=1, kind="stable")[:, :MOST_CAUSES]
        at = rows[:, None], top
        seen, expected = features[at], scored.expected[at]
        # A residual means little to a reader, so it is told as the field's value and the value expected.
        is_residual = np.array([aspect.is_residual for aspect in aspects])[top % len(aspects)]
        value = np.where(is_residual, values[rows[:, None], top // len(aspects)], seen)
        with np.errstate(invalid="ignore", over="ignore"):
            expected = np.where(is_residual, value - (seen - expected), expected)
        names = [(field, self._wording(field, aspect)) for field in self._fields for aspect in aspects]
        columns = (top, value, expected, np.take_along_axis(share, top, axis=1))
        return [
            [
                {"feature": names[i][0], "aspect": names[i][1], "value": value, "expected": expected, "share": share}
                for i, value, expected, share in zip(*row, strict=True)
                if share >= LEAST_SHARE or i == row[0][0]
            ]
            for row in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _wording(self, field: str, aspect: Aspect) -> str:
        if not self.context.is_counter(field):
            return aspect.wording
        return aspect.wording.replace("value", "rate") if "value" in aspect.wording else f"rate's {aspect.wording}"
