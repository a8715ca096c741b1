"""Several models on one record: a model for each view, and the lowest of their decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import aspects_of
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.svm import state
from stream_ocsvm.features.context import ContextMaker
from stream_ocsvm.model.detector import Scores, run_rows
from stream_ocsvm.records.batches import Table

from .causes import Cause, causes_of, wording
from .keys import KeyedRows, KeyState
from .tolerance import Tolerance

FIT_CELLS = 1 << 15  # values given their context at a time
FEWEST_TO_FIT = 32

Evidence = list[bytes | None]  # what each view that alerted saw of a record


class Bands(NamedTuple):
    """By row and field, in the fields' own units. NaN where nothing is expected yet."""

    expected: Array
    low: Array
    high: Array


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
        self._settings, self._fields = settings, fields  # the schema's list, which grows
        self.views = [aspects_of(view) for view in settings.views]
        self._maker = ContextMaker([aspect for view in self.views for aspect in view], settings.counters)
        self._positions = [self._maker.positions(view) for view in self.views]
        self._tolerance = Tolerance(settings, fields)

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
        self, streams: list[KeyState], owners: Array, rows: Array, seconds: Array | None
    ) -> tuple[Array, list[Array]]:
        """Return the fields' values, with counters as rates, and each view's features."""
        if not self._maker.is_needed:
            return rows, [rows] * len(self.views)
        contexts = []
        for stream in streams:
            stream.context = context = self._maker.widened(stream.context, rows.shape[1])
            contexts.append(context)
        values, aspects = self._maker.apply(contexts, owners, rows, seconds, self._fields)
        return values, [aspects.take(positions, axis=2).reshape(len(rows), -1) for positions in self._positions]

    def fit(self, stream: KeyState, rows: Array, seconds: Array | None, offsets: Array | None = None) -> None:
        """Warm-start a new stream. A view with too few rows for that only begins its warm-up."""
        step = max(FIT_CELLS // max(rows.shape[1], 1), 1)
        for view, detector in enumerate(stream.detectors):
            # The context runs again for each view, so that only one view's features are held at a time.
            stream.context = None
            features = np.empty((len(rows), rows.shape[1] * len(self.views[view])))
            usable = 0
            for piece in (slice(start, start + step) for start in range(0, len(rows), step)):
                owners, times = np.zeros(len(rows[piece]), np.intp), None if seconds is None else seconds[piece]
                own = self._features([stream], owners, rows[piece], times)[1][view]
                own = own[np.isfinite(own).any(axis=1)]
                features[usable : usable + len(own)] = own
                usable += len(own)
            if usable >= max(min(self._settings.warmup, FEWEST_TO_FIT), 1):
                detector.fit(features[:usable], seconds)
            else:
                times = None if seconds is None else seconds[len(rows) - usable :]
                run_rows([detector], None, features[:usable], state.LEARN, times)

    def decide(self, table: Table, keyed: KeyedRows, bands: bool = False) -> ViewVerdicts:
        """Judge and then learn each row."""
        streams, owners = keyed.streams, keyed.owners
        values, features = self._features(streams, owners, table.rows, table.seconds)
        by_view = [
            run_rows(
                [stream.detectors[number] for stream in streams],
                owners,
                features[number],
                state.MONITOR,
                table.seconds,
                self._tolerance.slack(view) if self._tolerance.is_set else None,
            )
            for number, view in enumerate(self.views)
        ]
        verdicts, deciding = _lowest(by_view)
        if bands:
            verdicts.bands = Bands(*np.full((3, *values.shape), np.nan))
        [alerts] = (verdicts.decision < 0).nonzero()
        if not len(alerts):
            return verdicts
        for number, view in enumerate(self.views):
            rows = alerts if deciding is None else alerts[deciding[alerts] == number]
            if len(rows):
                names = [(name, wording(part, self._maker.is_counter(name))) for name in self._fields for part in view]
                causes = causes_of(rows, view, names, values, features[number], by_view[number])
                verdicts.because.update(zip(rows.tolist(), causes, strict=True))
        for row in alerts.tolist():
            seen = zip(features, by_view, strict=True)
            verdicts.evidence[row] = [own[row].tobytes() if scored.decision[row] < 0 else None for own, scored in seen]
        return verdicts

    def accept(self, stream: KeyState, evidences: Iterable[Evidence]) -> None:
        """Make the records that left this evidence normal at once."""
        for detector, seen in zip(stream.detectors, zip(*evidences, strict=True), strict=False):
            if alerts := [np.frombuffer(features) for features in seen if features]:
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
