"""Turns a table's verdicts into output lines, following each key's incidents on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import Table, plain

from .incidents import SCHEMA_VERSION, Event, ReadTime
from .keys import KeyedRows, KeyState
from .silence import Silence
from .tracker import Rules, Tracker
from .view_models import ViewVerdicts

RowEvent = tuple[int, Event]  # an event and the row that caused it


@dataclass(slots=True)
class Batch:
    """Records, with the `source` and `id` of the record at each index."""

    records: Sequence[Any]
    source: Callable[[int], dict[str, Any]]
    identify: Callable[[int], str]


@dataclass(slots=True)
class EventBuilder:
    batch: Batch
    identity: str  # of the stream, for the ids of windows
    table: Table
    keyed: KeyedRows
    verdicts: ViewVerdicts
    rules: Rules
    read_time: ReadTime

    def record_lines(self, with_quiet: bool) -> dict[int, Event]:
        """Return the lines of the rows that alert, or of all rows, by row."""
        table, because = self.table, self.verdicts.because
        rows = range(len(table.used)) if with_quiet else sorted(because)
        lines = dict(zip(rows, self._quiet_lines(rows), strict=True))
        for row, causes in because.items():
            lines[row].update(alert=True, because=causes, record=self._record(row))
        if table.records is not None:
            for row, line in lines.items():
                line["record"] = self._record(row)
        return lines

    def incident_lines(self, lines: dict[int, Event], silence: Silence | None) -> list[RowEvent]:
        """Return them in order, and enter each alert's incident in its line."""
        anomalies = [event for stream, own in self._streams_of_note() for event in self._follow(stream, own, lines)]
        silences = list(silence.listen(self.keyed, self.table.seconds, self._whereabouts, self._id)) if silence else []
        departures = [
            (row, line)
            for row, gone in self.keyed.departures.items()
            for stream, outcome in gone
            for line in stream.closing_lines(self.read_time, outcome)
        ]
        return sorted(departures + silences + anomalies, key=itemgetter(0))

    def _record(self, row: int) -> Any:
        table = self.table
        return self.batch.records[table.used.item(row)] if table.records is None else table.records[row]

    def _id(self, row: int) -> str:
        table = self.table
        return self.batch.identify(table.used.item(row)) if table.ids is None else f"{self.identity}-{table.ids[row]}"

    def _whereabouts(self, row: int) -> tuple[Any, dict[str, Any]]:
        return plain(self.table.times[row]), self.batch.source(self.table.used.item(row))

    def _quiet_lines(self, rows: Sequence[int]) -> list[Event]:
        """Return these rows' lines as they would be without an alert."""
        if not rows:
            return []
        table, verdicts, at = self.table, self.verdicts, np.array(rows)
        indices, scores, decisions, owners = (
            column[at].tolist() for column in (table.used, verdicts.score, verdicts.decision, self.keyed.owners)
        )
        ids = map(self.batch.identify, indices) if table.ids is None else map(self._id, rows)
        streams = map(self.keyed.streams.__getitem__, owners)
        source, times = self.batch.source, table.times
        return [
            {
                "schema_version": SCHEMA_VERSION,
                "type": "record",
                "id": name,
                "source": source(index),
                "key": stream.key,
                "labels": stream.labels.copy(),
                "time": plain(times[row]),
                "alert": False,
                "score": score,
                "decision": decision,
                "incident": None,
            }
            for row, name, index, stream, score, decision in zip(
                rows, ids, indices, streams, scores, decisions, strict=True
            )
        ]

    def _streams_of_note(self) -> list[tuple[KeyState, Array]]:
        """Return the streams that have an alert now or had one lately, each with its rows."""
        streams, owners = self.keyed.streams, self.keyed.owners
        active = {owner for owner, stream in enumerate(streams) if stream.tracker is not None}
        active.update(map(owners.item, self.verdicts.because))
        rows = self.keyed.rows_of(sorted(active)) if active else []
        return [(streams[owner], own) for owner, own in zip(sorted(active), rows, strict=True)]

    def _follow(self, stream: KeyState, rows: Array, lines: dict[int, Event]) -> Iterator[RowEvent]:
        """Step from alert to alert of one stream. The quiet rows in between cost no Python each."""
        verdicts = self.verdicts
        stream.tracker = tracker = stream.tracker or Tracker()
        is_of_note = verdicts.decision[rows] < 0
        if verdicts.adapted:
            is_of_note |= np.isin(rows, list(verdicts.adapted))
        intervals, start = verdicts.interval[rows], 0
        for place in [*is_of_note.nonzero()[0].tolist(), len(rows)]:
            if closing := tracker.note_quiet(self.rules, intervals, start, place):
                stream.latest = closing[1]
                yield rows.item(closing[0]), stream.latest.closed(self.read_time)
            if place == len(rows):
                break
            row, start = rows.item(place), place
            if row in verdicts.because:
                start += 1
                excess, evidence = verdicts.excess.item(row), verdicts.evidence.get(row)
                if event := tracker.note_alert(self.rules, lines[row], excess, evidence):
                    yield row, event
            if row in verdicts.adapted and tracker.incident:
                tracker.incident.outcome = "new_normal"
        if not tracker.incident and not tracker.unconfirmed:
            stream.tracker = None
