"""Judges a row by its surprises: a forecaster says what to expect, and a one-class SVM how much surprise is usual.

Surprises have units, so the machine's threshold gets a floor and a ceiling.

The floor: a model alerts on the rarest share of any stream, even one of plain noise. So some field must also be well
past its usual errors, and outside its usual range at this very record.

The ceiling: a young model takes its threshold from few scores, among them those of a first weekend or an early outage.
But whatever their distribution, errors pass k times their root mean square at a rate of the order of 1 / k² at most.
A dead field is past the ceiling too.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE, Aspect
from stream_ocsvm.engine.context.forecaster import DEAD, MISSED_JOB, MOVEMENT, USUAL
from stream_ocsvm.engine.context.surprise import KNEE, SUDDEN
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features import forecasts
from stream_ocsvm.features.context import Features
from stream_ocsvm.features.forecasts import Forecasts, Place
from stream_ocsvm.gathering.gatherer import Rows
from stream_ocsvm.model.driver import Scores

from .contract import Bands, Findings, Reason, figure, of_rate
from .views import View, Views, ViewsState

FLOOR = 16.0  # squared units
TAIL = 0.25  # the rate that is reckoned with is this over k²
JUST_INSIDE = 1e-6


def _forecasts(features: Features) -> Forecasts:
    assert features.forecasts is not None
    return features.forecasts


def _is_above_floor(made: Forecasts) -> Array:
    """The largest of n squared normal errors grows as 2 ln n."""
    fields = np.isfinite(made.surprise).sum(axis=1, keepdims=True)
    floor = FLOOR + 2 * SUDDEN * np.log(np.maximum(fields, 1))
    is_above: Array = (made.surprise > floor) & (abs(made.oddness) > USUAL)
    return is_above


def surprise_reason(
    made: Forecasts, at: Place, name: str, is_counter: bool, spell: Callable[[float], str] = figure
) -> Reason:
    """Tell what is odd about a sample, in its own units."""
    oddity, value, subject = made.oddity.item(at), made.values.item(at), name + "'s rate" * is_counter
    aspect = "variability" if oddity == MOVEMENT else "value"
    told: Reason = {"aspect": of_rate(aspect) if is_counter else aspect}
    if oddity == MOVEMENT:
        moves, usual, low, high = made.movement_band(at)
        told["text"] = (
            f"{subject} is {spell(value)} and {'steadier' if moves < usual else 'noisier'} than usual: it lately "
            f"moved by {spell(moves)} a record, expected {spell(usual)} (usually {spell(low)} to {spell(high)})"
        )
        return told | {"value": moves, "expected": usual, "low": low, "high": high}
    expected, low, high = (part.item(at) for part in (made.expected, made.low, made.high))
    if oddity == DEAD:
        told["text"] = f"{subject} is {spell(value)} and has stopped, expected {spell(expected)}"
    if oddity == MISSED_JOB:
        told["aspect"] += " on its schedule"
        told["text"] = (
            f"{subject} is {spell(value)}, and has missed its usual {'rise' if expected > value else 'fall'} at "
            f"this time, expected {spell(expected)} (usually {spell(low)} to {spell(high)})"
        )
    return told | {"value": value, "expected": expected, "low": low, "high": high}


class Forecast(Views):
    """Any views beside "surprise" share its time context, so they are judged here too."""

    @classmethod
    def has_views(cls, settings: MonitorSettings) -> bool:
        return not Views.has_views(settings)

    def score(
        self, view: View, rows: Rows, states: Sequence[ViewsState], features: Features, explains_all: bool
    ) -> Scores:
        """The score is the fields' total surprise, and decisions on either side of zero fall as it rises.

        The machine moves with the stream, so its own scores would rank one day's surprises above another's.
        """
        scored = super().score(view, rows, states, features, explains_all=False)
        if view.name != SURPRISE:
            return scored
        made, rate = _forecasts(features), view.parameters.alert_rate
        is_judged = scored.excess == scored.excess
        scored.score[:] = np.add.reduce(np.fmax(made.surprise, 0.0), axis=1) * is_judged
        size = scored.score + JUST_INSIDE
        was_alert, scored.decision = scored.decision < 0, is_judged / (1 + size)
        if np.count_nonzero(made.surprise > FLOOR):
            fields = np.isfinite(made.surprise).sum(axis=1, keepdims=True)
            square = TAIL / rate * fields if isinstance(rate, float) else math.inf
            is_gross = (made.surprise > SUDDEN * KNEE * np.log1p(square / KNEE)) | (made.oddity == DEAD)
            is_alert = is_judged & (self._notable(features) & (is_gross | was_alert[:, None])).any(axis=1)
            scored.decision[is_alert], scored.excess[is_alert] = -size[is_alert], np.maximum(scored.excess[is_alert], 1)
        return scored

    def _findings(self, view: View, features: Features, scored: Scores) -> Findings:
        """The machine never sees an excused surprise, so the excess of that is taken against the floor."""
        found = super()._findings(view, features, scored)
        if view.name != SURPRISE:
            return found
        is_quiet, made = scored.decision > 0, _forecasts(features)
        for row in (is_quiet & (scored.excess >= 1)).nonzero()[0].tolist():
            found.withheld[row], found.excess[row] = (scored.excess.item(row), "floor"), 1 - JUST_INSIDE
        if self.tolerance.is_set:
            excused = made.surprise.max(axis=1, initial=0.0, where=_is_above_floor(made) & self._excused(features))
            for row in np.flatnonzero(is_quiet & (excused > 0)).tolist():
                found.withheld[row] = excused.item(row) / FLOOR, "tolerance"
        return found

    def _notable(self, features: Features) -> Array:
        """Return, by row and field, whether it is above the floor and past its tolerance."""
        notable = _is_above_floor(_forecasts(features))
        return notable & ~self._excused(features) if self.tolerance.is_set else notable

    def _excused(self, features: Features) -> Array:
        made, allowed = _forecasts(features), self.tolerance.of(self.fields)
        is_movement = made.oddity == MOVEMENT
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.where(is_movement, made.movement - made.usual_movement, features.values - made.expected)
        # More or less movement is neither a rise nor a fall, so a direction excuses it.
        return allowed.is_within(error, made.expected) | allowed.is_harmless(np.where(is_movement, 0.0, error))

    def slack(self, aspect: Aspect, features: Features, own: Array) -> Array:
        if aspect.kind != SURPRISE:
            return super().slack(aspect, features, own)
        return np.array([np.where(self._excused(features), np.inf, 0.0)] * 2)

    def finish(self, found: Findings, features: Features) -> None:
        """An alert's evidence ends with the column and error of each field that is out of its range."""
        made = _forecasts(features)
        found.adapted.update(made.has_adopted.nonzero()[0].tolist())
        for row, by_view in found.evidence.items():
            [columns] = (abs(made.oddness[row]) > USUAL).nonzero()
            by_view.append([[column, *made.evidence((row, column))] for column in columns.tolist()])

    def shares(self, view: View, rows: Array, features: Features, seen: Array, scored: Scores) -> Array:
        if view.name != SURPRISE:
            return super().shares(view, rows, features, seen, scored)
        notable = self._notable(features)[rows]
        blame = np.where(notable, seen[rows], 0.0)
        return np.where(notable, blame / blame.sum(axis=1, keepdims=True), -1.0)

    def told(self, aspect: Aspect, features: Features, at: tuple[int, int], value: float, expected: float) -> Reason:
        """A surprise is told in the field's own units."""
        if aspect.kind != SURPRISE:
            return super().told(aspect, features, at, value, expected)
        return surprise_reason(_forecasts(features), at, self.fields[at[1]], self.is_counter(at[1]))

    def bands(self, rows: Rows, states: Sequence[ViewsState], features: Features, scores: Sequence[Scores]) -> Bands:
        return Bands(*(part.copy() for part in self.worth_remembering(features)))

    def worth_remembering(self, features: Features) -> Sequence[Array]:
        made = _forecasts(features)
        return features.values, made.expected, made.low, made.high

    def latest_bands(self, state: ViewsState) -> Array:
        return np.frombuffer(state.latest).reshape(len(Bands._fields), -1)

    def accept(self, state: ViewsState, evidence: Sequence[Any]) -> None:
        """Only the forecasters learn it, since a surprise of that size in another shape must still alert."""
        blamed = [error for own in evidence for errors in own[len(self.views) :] for error in errors]
        for column, forecaster in enumerate(state.context.forecasters if state.context else ()):
            forecasts.accept(forecaster, [error for own, *error in blamed if own == column])
        for view in self.views:
            if view.name != SURPRISE:
                self.accept_in(view, state, evidence)

    def warnings(self, state: ViewsState) -> Iterable[tuple[str, str, str]]:
        """The floor and the ceiling add alerts and withdraw them, so the machine's own counts would mislead."""
        return (warning for warning in super().warnings(state) if warning[0] != SURPRISE)
