"""Joins the steps from tables of records to tables of windows, and back from the models' verdicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE
from stream_ocsvm.records import Table
from stream_ocsvm.records.per_key import PerKey
from stream_ocsvm.records.reader import Reader

from .categories import IdWarning
from .departures import Review, Rules
from .findings import Cause, Verdicts, raise_alert, withdraw_alert
from .shares import share_cause
from .tallies import MOST_NAMES
from .usual import Usual
from .window_review import review_counts, stands
from .window_rows import COUNT, WindowRows, figure_name
from .windows import Closed, Window, Windows


class Windowing:
    def __init__(
        self,
        settings: MonitorSettings,
        width: float,
        reader: Reader,
        usual: PerKey[Usual],
        fields: Iterable[str],
        saved: Mapping[str, Any],
    ) -> None:
        self.windows = Windows(settings, width, saved.get("progress"))
        self.rows = WindowRows(width, reader.clock if settings.timezone else None, fields, saved)
        self._reader, self._usual, self._rules, self._id_warning = reader, usual, Rules(settings, width), IdWarning()
        self.has_forecasts = SURPRISE in settings.views
        self._count: int = saved.get("count", 0)  # windows reviewed
        self._latest: Sequence[Window] = ()  # of the table that is being judged
        self._names = list(reader.schema.features)  # of the records' fields, as they were before the latest table
        owners = dict.fromkeys(map(self.field_of, self.rows.fields))
        self.rows.release([name for name in owners if name and reader.schema.is_ignored(name)])

    def export(self) -> dict[str, Any]:
        return self.rows.export() | {"progress": self.windows.progress, "count": self._count}

    def field_of(self, figure: str) -> str | None:
        """Return the field of the records that a figure comes from."""
        return None if figure == COUNT else (self._share_of(figure) or figure.rpartition("."))[0]

    def _share_of(self, figure: str) -> tuple[str, str] | None:
        pairs = ((name, value) for name, values in self.rows.shares.items() for value in values)
        return next((pair for pair in pairs if figure_name(*pair) == figure), None)

    def read(self, tables: Iterable[Table]) -> Iterator[Table]:
        for records in tables:
            gone = [self._names[column] for column in records.freed]
            self._names = list(self._reader.schema.features)
            self.rows.release(gone)
            for usual in self._usual.by_key.values() if gone else ():
                usual.fields = {name: own for name, own in usual.fields.items() if name not in gone}
            assert records.seconds is not None  # a window is a setting that counts in time
            for number, table in enumerate(self.tables(self.windows.add(records, records.seconds, self._names))):
                if not number:
                    table.consumed, table.rejected, table.flawed = records.consumed, records.rejected, records.flawed
                yield table

    def tables(self, lots: Iterable[Closed]) -> Iterator[Table]:
        for lot in lots:
            self._latest = lot.windows
            yield self.rows.table(lot.windows)
            if lot.expired:
                for key in lot.expired:
                    self._usual.drop(key)
                self._latest, table = (), self.rows.table(())
                table.expired = lot.expired
                yield table

    def learn(self) -> None:
        """Take the latest table's windows to be normal."""
        for window in self._latest:
            self._review_counts(window, {}, may_alert=False)

    def review(self, verdicts: Verdicts) -> None:
        """Mend the models' verdicts on the latest table."""
        bands = verdicts.bands if self.has_forecasts else None
        ranges = np.stack([bands.expected, bands.high], axis=2).tolist() if bands else None
        for row, window in enumerate(self._latest):
            forecasts = dict(zip(self.rows.fields, ranges[row], strict=False)) if ranges else {}
            usual, review = self._review_counts(window, forecasts, may_alert=True)
            if row in verdicts.because:
                if causes := [cause for cause in verdicts.because[row] if stands(cause, window, usual, review)]:
                    verdicts.because[row] = list(map(self._worded, causes))
                else:
                    withdraw_alert(verdicts, row)
            if review.findings:
                raise_alert(verdicts, row, review.findings)
            if review.has_adapted:
                verdicts.adapted.add(row)
            elif row in verdicts.adapted and any(rate.wary for rate in usual.rates()):
                verdicts.adapted.remove(row)  # a model has got used to it, but the counts have not

    def _review_counts(
        self, window: Window, forecasts: Mapping[str, Sequence[float]], may_alert: bool
    ) -> tuple[Usual, Review]:
        self._count += 1
        usual = self._usual.use(window.key, self._count)
        review = Review(self._rules, forecasts, may_alert and usual.windows >= self._rules.warmup)
        review_counts(window, usual, review)
        for name, category in usual.categories.items():
            if category.is_id:
                self._id_warning.tell(name, window.key, MOST_NAMES)
        return usual, review

    def _worded(self, cause: Cause) -> Cause:
        share = self._share_of(cause["feature"])
        return cause | share_cause(*share, cause["value"], max(cause["expected"], 0.0)) if share else cause
