"""Several models on one record: a model for each view, and the lowest of their decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE, aspects_of
from stream_ocsvm.engine import tasks
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features import forecasts
from stream_ocsvm.features.context import ContextMaker, Features
from stream_ocsvm.model.detector import Scores, run_rows
from stream_ocsvm.records import Table

from .causes import Cause, causes_of
from .keys import KeyedRows, KeyState
from .tolerance import Tolerance
from .view_bands import Bands, bands_of
from .view_limits import apply_limits, ceiling_for, notable_fields

__all__ = ["Bands", "Evidence", "ViewModels", "ViewVerdicts"]

FIT_CELLS = 1 << 15  # values given their context at a time
FEWEST_TO_FIT = 32

Evidence = list[bytes | None]  # what each view that alerted saw of a record


@dataclass(slots=True)
class ViewVerdicts:
    score: Array
    decision: Array
    excess: Array  # as in `Scores`: NaN where no view has a verdict
    interval: Array
    adapted: set[int]
    because: dict[int, list[Cause]] = field(default_factory=dict)  # by alerting row
    evidence: dict[int, Evidence] = field(default_factory=dict)  # likewise
    bands: Bands | None = None


def _lowest(by_view: Sequence[Scores]) -> tuple[ViewVerdicts, Array | None]:
    """Return each row's lowest verdict and, if there are several views, whose it is."""
    first = by_view[0]
    if len(by_view) == 1:
        return ViewVerdicts(first.score, first.decision, first.excess, first.interval, set(first.adapted)), None
    answers = np.array([(scored.score, scored.decision, scored.excess) for scored in by_view])
    deciding = np.where(np.isnan(answers[:, 2]), np.inf, answers[:, 1]).argmin(axis=0)
    score, decision, excess = answers[deciding, :, np.arange(len(deciding))].T.copy()
    adapted = {row for scored in by_view for row in scored.adapted}
    return ViewVerdicts(score, decision, excess, first.interval, adapted), deciding


class ViewModels:
    def __init__(self, settings: MonitorSettings, fields: list[str]) -> None:
        self._settings, self._fields = settings, fields  # the schema's list, which changes
        self.views = [aspects_of(view) for view in settings.views]
        wanted = [aspect for view in self.views for aspect in view]
        self._maker = ContextMaker(wanted, settings.counters, settings.adapt_after)
        self._positions = [self._maker.positions(view) for view in self.views]
        self._tolerance = Tolerance(settings, fields)
        self._ceiling = ceiling_for(settings.per_view()[0].alert_rate)

    def feature_names(self, view: int) -> list[str]:
        return [aspect.feature_name(field) for field in self._fields for aspect in self.views[view]]

    def check(self, stream: KeyState) -> None:
        """Make sure that loaded state has the sizes which compiled code will take on trust."""
        for detector, view in zip(stream.detectors, self.views, strict=True):
            if detector.features > len(self._fields) * len(view):
                raise ValueError("a model has more features than the monitor")
        if stream.context is not None:
            self._maker.check(stream.context, len(self._fields))

    def _features(
        self, streams: list[KeyState], owners: Array, rows: Array, seconds: Array | None, offsets: Array | None
    ) -> Features:
        if not self._maker.is_needed:
            return Features(rows, rows[:, :, None], None, seconds)
        contexts = []
        for stream in streams:
            stream.context = context = self._maker.widened(stream.context, rows.shape[1])
            contexts.append(context)
        return self._maker.apply(contexts, owners, rows, seconds, offsets, self._fields)

    def _rows_for(self, view: int, features: Features) -> Array:
        aspects = features.aspects
        if aspects.shape[2] == len(self._positions[view]) == 1:
            return aspects[:, :, 0]
        return aspects.take(self._positions[view], axis=2).reshape(len(aspects), -1)

    def _history_for(
        self, view: int, stream: KeyState, rows: Array, seconds: Array | None, offsets: Array | None
    ) -> tuple[Array, Array]:
        """Give a stream a new context from its rows. Return those in which the view sees anything, and their times."""
        stream.context = None
        seen, times = np.empty((len(rows), rows.shape[1] * len(self.views[view]))), np.full(len(rows), np.nan)
        step, count = max(FIT_CELLS // max(rows.shape[1], 1), 1), 0
        for start in range(0, len(rows), step):
            piece = slice(start, start + step)
            owners = np.zeros(len(rows[piece]), np.intp)
            when = (None if column is None else column[piece] for column in (seconds, offsets))
            features = self._features([stream], owners, rows[piece], *when)
            own = self._rows_for(view, features)
            usable = np.flatnonzero(np.isfinite(own).any(axis=1))
            seen[count : count + len(usable)] = own[usable]
            if features.seconds is not None:
                times[count : count + len(usable)] = features.seconds[usable]
            count += len(usable)
        return seen[:count], times[:count]

    def fit(self, stream: KeyState, rows: Array, seconds: Array | None, offsets: Array | None = None) -> None:
        """Warm-start a new stream. A view with too few rows for that only begins its warm-up."""
        for view, detector in enumerate(stream.detectors):
            # The context runs again for each view, so that only one view's features are held at a time.
            seen, times = self._history_for(view, stream, rows, seconds, offsets)
            if len(seen) >= max(min(self._settings.warmup, FEWEST_TO_FIT), 1):
                detector.fit(seen, times)
            else:
                run_rows([detector], None, seen, tasks.LEARN, times)
            del seen

    def _notable(self, view: int, features: Features) -> Array | None:
        """Which fields of each row may be blamed for an alert, if the view has a rule for that."""
        if features.forecasts is None or self._settings.views[view] != SURPRISE:
            return None
        notable = notable_fields(features.forecasts)
        return notable & ~self._tolerance.excused(features) if self._tolerance.is_set else notable

    def _score(self, view: int, keyed: KeyedRows, features: Features, explains_all: bool) -> Scores:
        tolerance = self._tolerance
        scored = run_rows(
            [stream.detectors[view] for stream in keyed.streams],
            keyed.owners,
            self._rows_for(view, features),
            tasks.MONITOR_ALL if explains_all else tasks.MONITOR,
            features.seconds,
            tolerance.slack(self.views[view], self._positions[view], features) if tolerance.is_set else None,
        )
        if (notable := self._notable(view, features)) is not None:
            apply_limits(scored, features.aspects[:, :, self._positions[view][0]], notable, self._ceiling)
        return scored

    def decide(self, table: Table, keyed: KeyedRows, bands: bool = False) -> ViewVerdicts:
        """Judge and then learn each row."""
        features = self._features(keyed.streams, keyed.owners, table.rows, table.seconds, table.offsets)
        explains_all = bands and features.forecasts is None
        by_view = [self._score(view, keyed, features, explains_all) for view in range(len(self.views))]
        verdicts, deciding = _lowest(by_view)
        if features.forecasts:
            verdicts.adapted.update(features.forecasts.has_adopted.nonzero()[0].tolist())
        if bands:
            verdicts.bands = bands_of(self.views, self._positions, keyed, features, by_view)
        [alerts] = (verdicts.decision < 0).nonzero()
        if len(alerts):
            self._explain(verdicts, alerts, deciding, features, by_view)
        return verdicts

    def _explain(
        self, verdicts: ViewVerdicts, alerts: Array, deciding: Array | None, features: Features, by_view: list[Scores]
    ) -> None:
        fields = [(name, self._maker.is_counter(name)) for name in self._fields]
        evidence = []
        for view, scored in enumerate(by_view):
            seen = self._rows_for(view, features)
            evidence.append([seen[row].tobytes() if scored.decision[row] < 0 else None for row in alerts.tolist()])
            rows = alerts if deciding is None else alerts[deciding[alerts] == view]
            if len(rows):
                causes = causes_of(
                    rows, self.views[view], fields, features, seen, scored, self._notable(view, features)
                )
                verdicts.because.update(zip(rows.tolist(), causes, strict=True))
        verdicts.evidence.update(zip(alerts.tolist(), map(list, zip(*evidence, strict=True)), strict=True))

    def accept(self, stream: KeyState, evidences: Iterable[Evidence]) -> None:
        """Make the records that left this evidence normal at once."""
        forecaster = stream.context.forecaster if stream.context else None
        is_adopted = forecaster is not None and forecasts.accept(forecaster)
        by_view = zip(*evidences, strict=True)
        for view, detector, seen in zip(self._settings.views, stream.detectors, by_view, strict=False):
            alerts = [np.frombuffer(features) for features in seen if features]
            # An adopted change is no surprise any more, and the next surprise of its size must still alert.
            if alerts and not (view == SURPRISE and is_adopted):
                rows = np.full((len(alerts), max(detector.features, *map(len, alerts))), np.nan)
                for row, features in zip(rows, alerts, strict=True):
                    row[: len(features)] = features
                detector.accept(rows)

    def forget(self, stream: KeyState, columns: Sequence[int]) -> None:
        """Drop all that was learned of these fields. A column that gets values again starts afresh."""
        for detector, view in zip(stream.detectors, self.views, strict=True):
            detector.forget([column * len(view) + part for column in columns for part in range(len(view))])
        if stream.context is not None:
            self._maker.forget(stream.context, columns)
