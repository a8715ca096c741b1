"""Turns a batch's verdicts into output lines, following each key's incidents on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from stream_ocsvm.config.settings import Emit
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records.batches import Table
from stream_ocsvm.records.times import plain

from .incidents import SCHEMA_VERSION, Event, Rules, Tracker
from .keys import KeyedRows, KeyState
from .silence import Silence
from .view_models import ViewVerdicts

RowEvent = tuple[int, Event]  # an event and the row that caused it


@dataclass
class EventBuilder:
    """Tells one batch. `source` and `identify` take a record's index in the batch."""

    records: Sequence[Any]
    source: Callable[[int], dict[str, Any]]
    identify: Callable[[int], str]
    table: Table
    keyed: KeyedRows
    verdicts: ViewVerdicts
    rules: Rules

    def tell(self, emit: Emit, silence: Silence | None) -> list[RowEvent]:
        """Return the events in order. Incidents are followed whatever is emitted."""
        rows = range(len(self.table.used)) if emit == "all" else sorted(self.verdicts.because)
        lines = dict(zip(rows, self._lines(rows), strict=True))
        for row, because in self.verdicts.because.items():
            lines[row].update(alert=True, because=because, record=self.records[self.table.used.item(row)])
        incidents = [told for stream, own in self._streams_of_note() for told in self._follow(stream, own, lines)]
        silences = list(self._listen(silence)) if silence else []
        if emit != "incidents":
            return list(lines.items())
        evictions = [
            (row, incident.closed(self.rules, "evicted"))
            for row, stream in self.keyed.evicted.items()
            for incident in stream.incidents()
        ]
        return sorted(evictions + silences + incidents, key=itemgetter(0))

    def _lines(self, rows: Sequence[int]) -> list[Event]:
        """Return these rows' lines as they would be without an alert."""
        if not rows:
            return []
        table, verdicts, at = self.table, self.verdicts, np.array(rows)
        columns = (column[at].tolist() for column in (table.used, verdicts.score, verdicts.decision))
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

    def _streams_of_note(self) -> list[tuple[KeyState, Array]]:
        """Return the streams that have an alert now or had one lately, each with its rows."""
        streams, owners = self.keyed.streams, self.keyed.owners
        active = {owner for owner, stream in enumerate(streams) if stream.tracker is not None}
        active.update(owners[list(self.verdicts.because)].tolist())
        rows = self.keyed.rows_of(sorted(active)) if active else []
        return [(streams[owner], own) for owner, own in zip(sorted(active), rows, strict=True)]

    def _follow(self, stream: KeyState, rows: Array, lines: dict[int, Event]) -> Iterator[RowEvent]:
        """Step from alert to alert of one stream. The quiet rows in between cost no Python each."""
        tracker, adapted = stream.tracker or Tracker(), self.verdicts.adapted
        is_of_note = self.verdicts.decision[rows] < 0
        if adapted:
            is_of_note |= np.isin(rows, list(adapted))
        intervals, start = self.verdicts.interval[rows], 0
        for place in [*np.flatnonzero(is_of_note).tolist(), len(rows)]:
            if closing := tracker.note_quiet(self.rules, intervals, start, place):
                yield rows.item(closing[0]), closing[1]
            if place == len(rows):
                break
            row, start = rows.item(place), place
            if row in self.verdicts.because:
                start += 1
                if opened := tracker.note_alert(self.rules, lines[row]):
                    yield row, opened
            if row in adapted and tracker.incident:
                tracker.incident.outcome = "new_normal"
        stream.tracker = tracker if tracker.incident or tracker.unconfirmed else None

    def _listen(self, silence: Silence) -> Iterator[RowEvent]:
        table, keyed = self.table, self.keyed
        return silence.listen(
            list(map(keyed.streams.__getitem__, keyed.owners.tolist())),
            table.seconds,
            keyed.evicted,
            lambda row: (plain(table.times[row]), self.source(table.used.item(row))),
            lambda row: self.identify(table.used.item(row)),
        )
