"""Takes the label out of each record before the monitor sees it, and carries it over to the rows that were judged."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ocsvm import InputError, Monitor, MonitorSettings, Outcome, SettingsError
from stream_ocsvm.config import suggestion
from stream_ocsvm.records import Key, RecordReader, Table, TimeReader, as_number, covers, flatten

from ..formats.batch import Batch, Record
from ..pipeline.checks import PATIENCE
from .history import Array, History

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
        self.name = name
        self.found = self.blank = 0
        self._first_records: list[Record] = []

    def take(self, batch: Batch) -> Array:
        """Return whether each record is labelled anomalous. One without a label counts as normal."""
        batch.records = list(batch.records)  # held by column, they could not be changed
        cells = [_take(record, self.name) for record in batch.records]
        self.found += len(cells) - cells.count(_ABSENT)
        self._first_records += batch.records[: PATIENCE - len(self._first_records)]
        values = np.array([self._value(cell, line) for cell, line in zip(cells, batch.lines, strict=True)], float)
        self.blank += int(np.isnan(values).sum())
        return values > 0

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
        if self.found or not self._first_records:
            return
        names = list(dict.fromkeys(name for record in self._first_records for name in flatten(record)))
        remedy = suggestion(self.name, names) or f" The records have {', '.join(map(repr, names)):.300}."
        raise SettingsError(f"No record has the label {self.name!r}.{remedy}")


class RecordLabels:
    def __init__(self) -> None:
        self._parts: list[Array] = []

    def add(self, records: Sequence[Record], labels: Array, outcome: Outcome) -> None:
        self._parts.append(labels[outcome.table.used])

    def of_rows(self, history: History) -> Array:
        return np.concatenate(self._parts)


class WindowLabels:
    """A window is anomalous if any record in it is."""

    def __init__(self, settings: MonitorSettings, length: float) -> None:
        self._length = length
        # Reads records one by one, only for their keys and times.
        self._reader = RecordReader(MonitorSettings.checked(fields=[_MARK], key=settings.key, time=settings.time))
        self._clock = TimeReader(settings.time_format, settings.zone())
        self._seconds: defaultdict[Key, list[float]] = defaultdict(list)

    def add(self, records: Sequence[Record], labels: Array, outcome: Outcome) -> None:
        # The first record is read too, since a time such as 01/06 or 09:00 is placed by those before it.
        chosen = np.union1d(0, np.flatnonzero(labels))
        copies = [copy.copy(records[at]) for at in chosen.tolist()]
        for record in copies:
            record[_MARK] = 1  # so that a record with no number in it gives a row too
        table = Table.joined(list(self._reader.read(copies)))
        if not table.times:
            return
        seconds = self._clock.read_many(table.times, {})[0]
        for row in np.flatnonzero(labels[chosen[table.used]]).tolist():
            self._seconds[table.keys[row] if table.keys else None].append(seconds[row])

    def of_rows(self, history: History) -> Array:
        labels = np.zeros(len(history.lines), bool)
        for key in self._seconds.keys() & history.keys:
            rows, marks = history.by_key[history.keys[key]], np.sort(self._seconds[key])
            starts = history.seconds[rows]
            labels[rows] = np.searchsorted(marks, starts + self._length) > np.searchsorted(marks, starts)
        return labels


def row_labels(settings: MonitorSettings) -> RecordLabels | WindowLabels:
    length = settings.window_seconds()
    return WindowLabels(settings, length) if length else RecordLabels()
