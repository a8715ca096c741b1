"""Judges each field as a waveform: by the shapes of its cycles, and by its spectrum."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import CYCLE, MAX_PERIOD, WAVEFORM_VIEWS
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import SettingsError
from stream_ocsvm.features.waveforms import COUNTERS_ARE_NO_WAVEFORMS, Engine
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.records import History, Key, setting_for

from .contract import MOST_REASONS, Bands, Detector, Findings, Reason
from .waveform_model import News, WaveformModel
from .waveform_reasons import describe_period, reasons_of

log = logging.getLogger(__name__)

MOST_LOGGED = 10  # of each kind of news, since there may be many keys and many changes of speed

Models = dict[int, WaveformModel]  # by column, for the fields that have had a value
Blame = tuple[int, float, list[Reason]]  # a field's column, excess and reasons


class Waveforms(Detector[Models]):
    name = "waveforms"

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        super().__init__(settings, gatherer)
        if settings.alert_rate is None:
            raise SettingsError("alert_rate cannot be none for waveforms, whose thresholds rest on it. Give a rate.")
        if settings.counters:
            raise SettingsError(COUNTERS_ARE_NO_WAVEFORMS)
        self._engine, self._logged = Engine(), Counter[News]()

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return any(view in WAVEFORM_VIEWS for view in settings.views)

    def start(self, key: Key) -> Models:
        return {}

    def _new_model(self, column: int) -> WaveformModel:
        given: float | str | None = setting_for(self.fields[column], self.settings.period, None)
        return WaveformModel(self.settings, self._engine, given)

    def judge(self, rows: Rows, states: Sequence[Models], wants_bands: bool) -> Findings:
        table, found = rows.table, Findings.unscored(len(rows))
        blamed: dict[int, list[Blame]] = {}
        for key, models, own in zip(rows.keys, states, rows.of_each(range(len(states))), strict=True):
            times = None if table.seconds is None else table.seconds[own]
            for column, values in enumerate(table.rows[own].T):
                first = 0
                if column not in models:  # its signal begins with its first value
                    if not np.isfinite(values[first := int(np.isfinite(values).argmax())]):
                        continue
                    models[column] = self._new_model(column)
                signal = values[first:], None if times is None else times[first:]
                self._judge_field(key, column, models[column], *signal, own[first:], found, blamed)
        is_judged = ~np.isnan(found.excess)
        found.score[is_judged], found.decision[is_judged] = found.excess[is_judged], 1 - found.excess[is_judged]
        for row, blames in blamed.items():
            found.because[row], found.evidence[row] = _shared(blames), [column for column, *_ in blames]
            found.withheld.pop(row, None)
        if wants_bands:
            found.bands = Bands(table.rows.copy(), *np.full((3, *table.rows.shape), np.nan))
        return found

    def _judge_field(
        self,
        key: Key,
        column: int,
        model: WaveformModel,
        values: Array,
        times: Array | None,
        rows: Array,
        found: Findings,
        blamed: dict[int, list[Blame]],
    ) -> None:
        field = self.fields[column]
        excess, work_out = np.empty(len(rows)), partial(reasons_of, field)
        for place, news in model.judge(values, times, excess):
            row = rows.item(place)
            if news is not News.ALERT:
                self._log(news, key, field, model)
                if news is not News.PERIOD:
                    found.adapted.add(row)
                continue
            reasons = model.reasons(excess.item(place), work_out)
            if unexcused := [
                one for one in reasons if not self.tolerance.excuses(field, one["value"], one["expected"])
            ]:
                blamed.setdefault(row, []).append((column, excess.item(place), unexcused))
            else:
                found.withheld[row], excess[place] = (excess.item(place), "tolerance"), 1.0
        found.excess[rows] = np.fmax(found.excess[rows], excess)

    def _log(self, news: News, key: Key, field: str, model: WaveformModel) -> None:
        self._logged[news] += 1
        if self._logged[news] > MOST_LOGGED or not model.course.is_started:
            return
        whose = f"{field!r:.80}" + ("" if key is None else f" of the key {key!r:.80}")
        period = describe_period(model.course.period, model.signal.pace)
        told = {
            News.PERIOD: f"{whose} has {period}{', as given' * model.course.is_given}.",
            News.SPEED: f"{whose} has changed speed, and now has {period}.",
            News.NEW_NORMAL: f"{whose} has a new normal, with {period}.",
        }[news]
        log.info(
            "%s%s", told, " No more of these are told; inspect lists the periods." * (self._logged[news] == MOST_LOGGED)
        )

    def fit(self, state: Models, history: History) -> None:
        state.clear()
        for column, values in enumerate(history.rows.T):
            if np.isfinite(values).any():
                state[column] = model = self._new_model(column)
                model.fit(values, history.seconds)
                self._log(News.PERIOD, None, self.fields[column], model)

    def is_warm(self, state: Models) -> bool:
        return any(model.is_warm for model in state.values())

    def periods(self, state: Models) -> dict[str, float | None]:
        started = ((column, model.course) for column, model in sorted(state.items()) if model.course.is_started)
        return {self.fields[column]: course.period or None for column, course in started}

    def support_vectors(self, state: Models) -> int:
        views = (view for model in state.values() for view in model.views.values())
        return sum(int(np.count_nonzero(machine.alpha)) for view in views for machine in (view.common, view.rare))

    def accept(self, state: Models, evidence: Sequence[Any]) -> None:
        """The evidence only names the fields. Each keeps the samples of its latest episode."""
        for column in {column for columns in evidence for column in columns} & state.keys():
            state[column].accept()

    def forget(self, state: Models, columns: Sequence[int]) -> None:
        for column in columns:
            state.pop(column, None)

    def export(self, state: Models) -> Any:
        return [[column, model.export()] for column, model in sorted(state.items())]

    def restore(self, saved: Any) -> Models:
        if not all(0 <= column < len(self.fields) for column, _ in saved):
            raise ValueError("a waveform has no field")
        return {column: self._new_model(column).restore(own) for column, own in saved}

    def borrow(self, state: Models, is_same_key: bool) -> Models:
        copy = self.restore(self.export(state))
        for model in copy.values():
            model.interrupt()
        return copy

    def warnings(self, state: Models) -> Iterable[tuple[str, str, str]]:
        for column, model in state.items():
            course, field = model.course, f"{self.fields[column]!r:.80}"
            if not model.given or course.is_given or not course.is_started:
                continue
            if self.settings.frozen:
                yield CYCLE, "period", f"The period of {field} stays as it was learned. To change it, fit again."
            elif course.search_at:  # or it has yet to be tried
                cause = f"is not 2 to {MAX_PERIOD:,} records long"
                if not model.signal.pace:
                    cause = "is a duration, but the records have no times"
                yield CYCLE, "period", f"The period of {field} {cause}, so it was looked for. Give it in records."


def _shared(blames: list[Blame]) -> list[Reason]:
    """The fields share the blame by their squared excess. Each one's leading reason goes before any second."""
    ranked = sorted(
        ((rank, -excess, reason) for _, excess, reasons in blames for rank, reason in enumerate(reasons)),
        key=lambda entry: entry[:2],
    )[:MOST_REASONS]
    weights = [excess**2 / (1 + rank) for rank, excess, _ in ranked]
    return [reason | {"share": weight / sum(weights)} for (*_, reason), weight in zip(ranked, weights, strict=True)]
