"""Keeps a key's fit as its reference, and reports drift once the stream has plainly left it.

The models follow slow change, so wear never alerts. The reference does not follow.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.records import History, Key, any_covers

from .contract import MOST_REASONS, Condition, Detector, Findings, Reason, figure, reason
from .modes import FEWEST_ROWS, filled, find_modes
from .views import Views

STRIDE, RUN = 17, 16  # one row in so many is looked at, and so many looks at a place open or close an incident
LEFT, BACK = 6.0, 4.0  # deviations
MOST_PLACES = 32
FOR_GOOD = 1 << 60  # looks; the mode that has drifted may not come up for a long time
MOST_FITTED = 1 << 14  # rows; a longer history is thinned


class Place(Struct, array_like=True):
    """An operating mode of the fit, or where an operator has accepted the stream. A deviation of 0 is unknown."""

    centre: list[float]
    deviation: list[float]
    outside: list[list[float]] = []  # the latest looks in a row that were nearest to it, but too far


class Fit(Struct):
    places: list[Place] = []
    rows: int = 0
    left: int | None = None  # the place that the stream has left
    back: int = 0  # looks that speak for its being back there
    grace: int = 0  # looks during which leaving is accepted


class Reference(Detector[Fit]):
    name = "reference"

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        """Metrics and traffic are expected to grow and to follow the day."""
        return type(gatherer) is Gatherer and Views.has_views(settings)

    def start(self, key: Key) -> Fit:
        return Fit()

    def fit(self, state: Fit, history: History) -> None:
        if len(history.rows) >= FEWEST_ROWS and history.rows.shape[1]:
            rows = filled(history.rows[:: -(-len(history.rows) // MOST_FITTED)])
            steps = np.diff(rows, axis=0)
            # A counter, such as of the hours run, is sure to leave its fit.
            is_counter = (steps >= 0).all(axis=0) & ((steps > 0).sum(axis=0) > 2)
            is_counter |= [any_covers(self.settings.counters, name) for name in self.fields]
            for mode in find_modes(rows):
                state.places.append(Place(mode.centre.tolist(), (mode.deviation * ~is_counter).tolist()))

    def judge(self, rows: Rows, states: Sequence[Fit], wants_bands: bool) -> Findings | None:
        if not any(state.places for state in states):
            return None
        due = []
        for owner, (state, count) in enumerate(zip(states, rows.counts(), strict=True)):
            if state.places and (first := -state.rows % STRIDE) < count:
                due.append((owner, first))
            state.rows += count * bool(state.places)
        conditions = []
        for (owner, first), own in zip(due, rows.of_each([owner for owner, _ in due]) if due else (), strict=True):
            conditions += self._look(states[owner], rows.table.rows, own[first::STRIDE])
        return Findings.of_conditions(len(rows), conditions)

    def _distances(self, state: Fit, values: Array) -> Array:
        """Return each value's distance in deviations, by row, place and field. What may be so far off has 0."""
        centre, deviation = np.array([(place.centre, place.deviation) for place in state.places]).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            error = values[:, None, : centre.shape[1]] - centre
            distance = np.where((deviation > 0) & ~np.isnan(error), error / deviation, 0.0)
        if self.tolerance.is_set:
            allowed = self.tolerance.of(self.fields[: centre.shape[1]])
            distance[allowed.is_within(error, centre) | allowed.is_harmless(error)] = 0.0
        return distance

    def _look(self, state: Fit, table: Array, rows: Array) -> list[Condition]:
        """Wear may show in one mode only, so a row speaks for its own place and for no other."""
        conditions: list[Condition] = []
        distances = abs(self._distances(state, table[rows])).max(axis=2)
        looks = zip(rows.tolist(), distances.argmin(axis=1).tolist(), distances.min(axis=1).tolist(), strict=True)
        for number, (row, nearest, distance) in enumerate(looks):
            place, has_left = state.places[nearest], nearest == state.left
            is_outside = distance > (BACK if has_left else LEFT)
            place.outside = [*place.outside[1 - RUN :], table[row, : len(place.centre)].tolist()] if is_outside else []
            state.grace = max(state.grace - 1, 0)
            if has_left:
                state.back = max(state.back - 1, 0) if is_outside else state.back + 1
            if len(place.outside) == RUN and state.grace:
                self._move(state, nearest)
                return [*conditions, Condition(row, "drift", "", None), *self._look(state, table, rows[number + 1 :])]
            if len(place.outside) == RUN:
                # It is said again and again, since an incident for it has to wait while an anomaly is open.
                conditions.append(Condition(row, "drift", "", self._reasons(state, nearest)))
                state.left = nearest if state.left is None else state.left
                del place.outside[: RUN // 2]
            elif state.back >= RUN:
                conditions.append(Condition(row, "drift", "", None))
                self._settle(state)
        return conditions

    def _settle(self, state: Fit) -> None:
        state.left, state.back, state.grace = None, 0, min(state.grace, 2 * RUN)

    def _level(self, place: Place) -> Array:
        """Where the stream lately is, instead of at this place."""
        level = np.median(filled(np.array(place.outside)), axis=0)
        return np.where(np.isnan(level), place.centre, level)

    def _reasons(self, state: Fit, nearest: int) -> list[Reason]:
        place = state.places[nearest]
        level = self._level(place)
        distance = self._distances(state, level[None])[0, nearest]
        weights = abs(distance).clip(max=1e100) ** 2
        fields = np.argsort(-weights, kind="stable")[:MOST_REASONS].tolist()
        reasons = []
        for field in fields[:1] + [field for field in fields[1:] if abs(distance[field]) > BACK]:
            name, value, expected = self.fields[field], level.item(field), place.centre[field]
            text = (
                f"{name} has drifted to {figure(value)}, {figure(abs(distance[field]))} deviations "
                f"{'above' if value > expected else 'below'} the {figure(expected)} of its fit"
            )
            share = weights[field] / weights.sum() if weights.any() else 1.0
            reasons.append(reason(name, "level against the fit", value, expected, text) | {"share": float(share)})
        return reasons

    def _move(self, state: Fit, nearest: int) -> None:
        """The old place stays, since a machine that is mended goes back to it."""
        moved = Place(self._level(state.places[nearest]).tolist(), state.places[nearest].deviation)
        state.places = [Place(old.centre, old.deviation) for old in state.places[1 - MOST_PLACES :]] + [moved]
        self._settle(state)

    def is_warm(self, state: Fit) -> bool:
        """It raises no alerts."""
        return False

    def accept(self, state: Fit, evidence: Sequence[Any]) -> None:
        """If the change that was accepted lasts, it is no drift either."""
        state.grace = 2 * RUN if state.places else 0

    def accept_condition(self, state: Fit, cause: str, subject: str) -> None:
        if cause == "drift":
            state.grace = FOR_GOOD

    def forget(self, state: Fit, columns: Sequence[int]) -> None:
        for place in state.places:
            place.deviation = [0.0 if column in columns else own for column, own in enumerate(place.deviation)]

    def export(self, state: Fit) -> Any:
        return state

    def restore(self, saved: Any) -> Fit:
        return msgspec.convert(saved, Fit)

    def borrow(self, state: Fit, is_same_key: bool) -> Fit:
        return Fit([Place(place.centre, place.deviation) for place in state.places])
