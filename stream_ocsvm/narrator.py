"""Turns a batch's verdicts into output lines, following each key's incidents on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from .engine.structs import Array
from .incidents import SCHEMA_VERSION, Event, Rules, Tracker
from .panel import Ruling
from .settings import Emit
from .silence import Silence
from .streams import Assignment, Stream
from .tables import Table
from .times import plain

Told = tuple[int, Event]  # an event and the row that caused it


@dataclass
class Narrator:
    """Tells one batch. `source` and `identify` take a record's index in the batch."""

    records: Sequence[Any]
    source: Callable[[int], dict[str, Any]]
    identify: Callable[[int], str]
    table: Table
    assignment: Assignment
    ruling: Ruling
    rules: Rules

    def tell(self, emit: Emit, silence: Silence | None) -> list[Told]:
        """Return the events in order. Incidents are followed whatever is emitted."""
        rows = range(len(self.table.used)) if emit == "all" else sorted(self.ruling.because)
        lines = dict(zip(rows, self._lines(rows), strict=True))
        for row, because in self.ruling.because.items():
            lines[row].update(alert=True, because=because, record=self.records[self.table.used.item(row)])
        incidents = [told for stream, own in self._streams_of_note() for told in self._follow(stream, own, lines)]
        silences = list(self._listen(silence)) if silence else []
        if emit != "incidents":
            return list(lines.items())
        evictions = [
            (row, incident.closed(self.rules, "evicted"))
            for row, stream in self.assignment.evicted.items()
            for incident in stream.incidents()
        ]
        return sorted(evictions + silences + incidents, key=itemgetter(0))

    def _lines(self, rows: Sequence[int]) -> list[Event]:
        """Return these rows' lines as they would be without an alert."""
        if not rows:
            return []
        table, ruling, at = self.table, self.ruling, np.array(rows)
        columns = (column[at].tolist() for column in (table.used, ruling.score, ruling.decision))
        identify, source, keys, times = self.identify, self.source, table.keys, table.times
        return [
            {
                "schema_version": SCHEMA_VERSION,
                "type": "record",
                "id": identify(index),
                "source": source(index),
                "key": keys[row] if keys else None,
                "time": plain(times[row]),
                "alert": False,
                "score": score,
                "decision": decision,
                "incident": None,
            }
            for row, index, score, decision in zip(rows, *columns, strict=True)
        ]

    def _streams_of_note(self) -> list[tuple[Stream, Array]]:
        """Return the streams that have an alert now or had one lately, each with its rows."""
        streams, owners = self.assignment.streams, self.assignment.owners
        active = {owner for owner, stream in enumerate(streams) if stream.tracker is not None}
        active.update(owners[list(self.ruling.because)].tolist())
        rows = self.assignment.rows_of(sorted(active)) if active else []
        return [(streams[owner], own) for owner, own in zip(sorted(active), rows, strict=True)]

    def _follow(self, stream: Stream, rows: Array, lines: dict[int, Event]) -> Iterator[Told]:
        """Step from alert to alert of one stream. The quiet rows in between cost no Python each."""
        tracker, adapted = stream.tracker or Tracker(), self.ruling.adapted
        is_of_note = self.ruling.decision[rows] < 0
        if adapted:
            is_of_note |= np.isin(rows, list(adapted))
        intervals, start = self.ruling.interval[rows], 0
        for place in [*np.flatnonzero(is_of_note).tolist(), len(rows)]:
            if closing := tracker.note_quiet(self.rules, intervals, start, place):
                yield rows.item(closing[0]), closing[1]
            if place == len(rows):
                break
            row, start = rows.item(place), place
            if row in self.ruling.because:
                start += 1
                if opened := tracker.note_alert(self.rules, lines[row]):
                    yield row, opened
            if row in adapted and tracker.incident:
                tracker.incident.outcome = "new_normal"
        stream.tracker = tracker if tracker.incident or tracker.unconfirmed else None

    def _listen(self, silence: Silence) -> Iterator[Told]:
        table, assignment = self.table, self.assignment
        return silence.listen(
            list(map(assignment.streams.__getitem__, assignment.owners.tolist())),
            table.seconds,
            assignment.evicted,
            lambda row: (plain(table.times[row]), self.source(table.used.item(row))),
            lambda row: self.identify(table.used.item(row)),
        )
