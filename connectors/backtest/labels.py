"""Takes the label out of the input before the monitor sees it, and carries it over to the rows that were judged.

The label is a field of each record. In telemetry it may be a series of its own, such as Prometheus's ALERTS.
"""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ocsvm import InputError, Monitor, MonitorSettings, Outcome, SettingsError
from stream_ocsvm.config import suggestion
from stream_ocsvm.records import (
    Key,
    RecordReader,
    Sample,
    SampleColumns,
    ScrapeReader,
    Table,
    TimeReader,
    as_number,
    covers,
    flatten,
)

from ..formats.batch import Batch, Record
from ..pipeline.checks import PATIENCE
from .history import Array, History

log = logging.getLogger(__name__)

_ABSENT = object()
_MARK = "labelled anomalous"
_WORDS = dict.fromkeys(("yes", "y", "anomaly", "anomalous", "abnormal", "outlier", "attack", "fault"), 1.0)
_WORDS |= dict.fromkeys(("no", "n", "normal", "ok", "inlier", "benign"), 0.0)


def _take(record: Record, name: str) -> Any:
    """Remove a field by its dotted name, in any letter case."""
    if name in record:
        return record.pop(name)
    for own, value in record.items():
        if own.strip().casefold() == name.casefold():
            return record.pop(own)
        is_around = isinstance(value, dict) and covers(own, name)
        if is_around and (inner := _take(value, name[len(own) + 1 :])) is not _ABSENT:
            return inner
    return _ABSENT


class Labels:
    """For each batch: `take` its labels, judge what is left, and then `carry_over` the labels to the outcome's rows."""

    def __init__(self, name: str, monitor: Monitor) -> None:
        settings = monitor.settings
        uses = {
            "fields": settings.fields,
            "categories": settings.categories,
            "key": settings.key_fields(),
            "time": [settings.time or ""],
        }
        for setting, names in uses.items():
            if name.casefold() in map(str.casefold, names):
                raise SettingsError(f"{name!r} is the label, so it cannot also be in {setting}. Keep it in one.")
        if any(covers(name, field) for field in monitor.fields):
            raise SettingsError(f"The saved model has learned the label {name!r}. Fit it again with --ignore {name}.")
        self.name, self._monitor = name, monitor
        self.found = self.blank = 0
        self._first_records: list[Record] = []
        self._is_series = False
        self._taken: tuple[Sequence[Record], Array] = (), np.empty(0, bool)
        self._of_records: list[Array] = []
        self._marks: Marks | None = None

    def take(self, batch: Batch, is_table: bool) -> Batch:
        """Return the batch without them. A record without a label counts as normal."""
        records = batch.records
        self._first_records += records[: PATIENCE - len(self._first_records)]
        if isinstance(records, SampleColumns):
            is_label = np.array([series.name == self.name for series in records.series], bool)
            self._taken = records, is_label & (records.values > 0)
        else:
            records = batch.records = list(records)  # held by column, they could not be changed
            is_label = np.array([isinstance(each, Sample) and each.name == self.name for each in records], bool)
            cells = [_take(each, "value" if own else self.name) for each, own in zip(records, is_label, strict=True)]
            values = np.array([self._value(cell, line) for cell, line in zip(cells, batch.lines, strict=True)], float)
            self.found += len(cells) - cells.count(_ABSENT)
            self.blank += 0 if records and isinstance(records[0], Sample) else int(np.isnan(values).sum())
            self._taken = records, values > 0
        self._is_series |= bool(is_label.any())
        if is_table:
            self.check_name()
        return batch.only((~is_label).tolist()) if is_label.any() else batch

    def carry_over(self, outcome: Outcome) -> None:
        records, is_anomalous = self._taken
        if not self._monitor.holds_records:
            if self._is_series and len(outcome.score):
                raise SettingsError(
                    f"The label {self.name!r} is a series, so it needs keys that hold several. "
                    "Leave out --per-series, and any preset but metrics."
                )
            self._of_records.append(is_anomalous[outcome.table.used])
        elif records:
            self._marks = self._marks or Marks(self._monitor, self.name)
            self._marks.add(records, is_anomalous)

    def of_rows(self, history: History) -> Array:
        return self._marks.of_rows(history) if self._marks else np.concatenate(self._of_records)

    def _value(self, cell: Any, line: int) -> float:
        value = math.nan if cell is _ABSENT else as_number(cell)
        if value is None and isinstance(cell, str):
            value = _WORDS.get(cell.strip().casefold())
        if value is None or value < 0:  # -1 is an anomaly to some tools and normal to others
            raise InputError(
                f"Line {line}: the label {cell!r:.40} says neither normal nor anomalous. "
                "Write 0 or false for normal, and 1 or true for an anomaly."
            )
        return value

    def check_name(self) -> None:
        if self.found or self._is_series or not self._first_records:
            return
        names = [record.name for record in self._first_records if isinstance(record, Sample)]
        names = list(dict.fromkeys(names + [name for record in self._first_records for name in flatten(record)]))
        remedy = suggestion(self.name, names) or f" The records have {', '.join(map(repr, names)):.300}."
        raise SettingsError(f"No record has the label {self.name!r}.{remedy}")


class Marks:
    """The times at which each key is labelled anomalous. A window or a scrape is anomalous if it has one."""

    def __init__(self, monitor: Monitor, label: str) -> None:
        settings, self._label = monitor.settings, label
        self._window = settings.window_seconds()
        # Reads records one by one, only for their keys and times.
        only_these = MonitorSettings.checked(fields=[_MARK], key=settings.key, time=settings.time)
        self._reader = (ScrapeReader if monitor.by_scrape else RecordReader)(only_these)
        self._clock = TimeReader(settings.time_format, settings.zone())
        self._seconds: defaultdict[Key, list[float]] = defaultdict(list)
        self._of_all_keys: list[float] = []  # from a series that has no labels

    def add(self, records: Sequence[Record], is_anomalous: Array) -> None:
        # The first record is read too, since a time such as 01/06 or 09:00 is placed by those before it.
        chosen = np.union1d(0, np.flatnonzero(is_anomalous))
        copies = [copy.copy(records[at]) for at in chosen.tolist()]
        for record in copies:
            record[_MARK] = 1  # so that a record with no number in it gives a row too
        table = Table.joined(list(self._reader.read(copies)))
        if not table.times:
            return
        seconds = self._clock.read_many(table.times, {})[0]
        for row in np.flatnonzero(is_anomalous[chosen[table.used]]).tolist():
            is_of_all = isinstance(record := copies[table.used[row]], Sample) and record.key == self._label
            own = self._of_all_keys if is_of_all else self._seconds[table.keys[row] if table.keys else None]
            own.append(seconds[row])

    def of_rows(self, history: History) -> Array:
        if strays := [key for key in self._seconds if key not in history.keys]:
            log.warning("Labels of the key %.200r are left out, since nothing else has that key. See --key.", strays[0])
        labels = np.zeros(len(history.lines), bool)
        for key, owner in history.keys.items():
            if not len(marks := np.sort(self._seconds.get(key, []) + self._of_all_keys)):
                continue
            rows = history.by_key[owner]
            rows = rows[np.argsort(history.seconds[rows], kind="stable")]
            starts = history.seconds[rows]
            if self._window:
                labels[rows] = np.searchsorted(marks, starts + self._window) > np.searchsorted(marks, starts)
            elif np.isnan(marks).any():
                raise InputError("Labelled samples need times, to tell which scrape they are of. Give each its time.")
            else:  # the samples of a scrape need not agree in their times
                labels[rows[np.searchsorted((starts[:-1] + starts[1:]) / 2, marks)]] = True
        return labels
