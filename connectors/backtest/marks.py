"""Carries labels over from records to the rows that were judged."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stream_ocsvm import MonitorSettings, Outcome
from stream_ocsvm.features import Intake
from stream_ocsvm.records import Key, Table, TimeReader

from ..formats.batch import Record
from .history import Array, History

_MARK = "labelled anomalous"


class RecordMarks:
    def __init__(self) -> None:
        self._parts: list[Array] = []

    def add(self, records: Sequence[Record], labels: Array, outcome: Outcome) -> None:
        self._parts.append(labels[outcome.table.used])

    def of_rows(self, history: History) -> Array:
        return np.concatenate(self._parts)


class WindowMarks:
    """A window is anomalous if any record in it is."""

    def __init__(self, settings: MonitorSettings, length: float) -> None:
        self._length = length
        # Reads records one by one, only for their keys and times.
        self._intake = Intake(MonitorSettings.checked(fields=[_MARK], key=settings.key, time=settings.time))
        self._clock = TimeReader(settings.time_format, settings.zone())
        self._seconds: defaultdict[Key, list[float]] = defaultdict(list)

    def add(self, records: Sequence[Record], labels: Array, outcome: Outcome) -> None:
        # The first record is read too, since a time such as 01/06 or 09:00 is placed by those before it.
        chosen = np.union1d(0, np.flatnonzero(labels))
        copies = [copy.copy(records[at]) for at in chosen.tolist()]
        for record in copies:
            record[_MARK] = 1  # so that a record with no number in it gives a row too
        table = Table.joined(list(self._intake.read(copies)))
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


def marks_for(settings: MonitorSettings) -> RecordMarks | WindowMarks:
    length = settings.window_seconds()
    return WindowMarks(settings, length) if length else RecordMarks()
