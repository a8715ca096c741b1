"""Turns a batch's verdicts into output lines, following each key's incidents on the way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .incidents import SCHEMA_VERSION, Event, Rules, Tracker
from .panel import Ruling
from .settings import Emit
from .silence import Silence
from .streams import Assignment, Stream
from .tables import Key, Table


@dataclass
class Narrator:
    """Tells one batch. `source` and `identify` take a record's index in the batch."""

    records: Any
    source: Callable[[int], dict[str, Any]]
    identify: Callable[[int], str]
    emit: Emit
    rules: Rules
    silence: Silence | None
    changed: set[Key]

    def tell(self, table: Table, assignment: Assignment, ruling: Ruling) -> list[tuple[int, Event]]:
        """Return the events in order, each with the index of the record that caused it."""
        rows = self._rows_of_note(assignment, ruling)
        columns = (rows, assignment.owners[rows], table.used[rows], ruling.interval[rows])
        streams, alerts, rules, emit = assignment.streams, ruling.because, self.rules, self.emit
        is_watching_keys = self.silence is not None or bool(assignment.evicted)
        events: list[tuple[int, Event]] = []
        for row, owner, index, interval in zip(*(column.tolist() for column in columns), strict=True):
            stream, change = streams[owner], None
            if is_watching_keys:
                changes = self._changes_among_keys(table, row, stream, assignment.evicted.get(row))
                events += [(index, event) for event in changes if emit == "incidents"]
            tracker = stream.tracker
            if row in alerts:
                record = self._record(table, ruling, row, index, stream.key)
                tracker = stream.tracker = tracker or Tracker()
                change = tracker.note_alert(rules, record)
                if row in ruling.adapted and tracker.incident:
                    tracker.incident.outcome = "new_normal"
                if emit != "incidents":
                    events.append((index, record))
            else:
                if tracker is not None:
                    change = tracker.note_quiet(rules, interval)
                    if tracker.incident is None and not tracker.unconfirmed:
                        stream.tracker = None
                if emit == "all":
                    events.append((index, self._record(table, ruling, row, index, stream.key)))
            if change is not None and emit == "incidents":
                events.append((index, change))
        return events

    def _rows_of_note(self, assignment: Assignment, ruling: Ruling) -> Any:
        """Most rows belong to keys with nothing going on, and need no step in Python at all."""
        if self.emit == "all" or self.silence is not None or assignment.evicted:
            return np.arange(len(assignment.owners))
        is_active = np.array([stream.tracker is not None for stream in assignment.streams])
        is_active[assignment.owners[list(ruling.because)]] = True
        return np.flatnonzero(is_active[assignment.owners])

    def _record(self, table: Table, ruling: Ruling, row: int, index: int, key: Key) -> Event:
        because = ruling.because.get(row)
        event = {
            "schema_version": SCHEMA_VERSION,
            "type": "record",
            "id": self.identify(index),
            "source": self.source(index),
            "key": key,
            "time": table.times[row],
            "alert": because is not None,
            "score": ruling.score.item(row),
            "decision": ruling.decision.item(row),
            "incident": None,
        }
        if because is not None:
            event["because"], event["record"] = because, self.records[index]
        return event

    def _changes_among_keys(self, table: Table, row: int, stream: Stream, evicted: Stream | None) -> list[Event]:
        events = []
        if evicted is not None:
            incidents = (evicted.tracker and evicted.tracker.incident, evicted.silence)
            events += [incident.closed(self.rules, "evicted") for incident in incidents if incident]
        if self.silence is not None:
            if evicted is not None:
                self.silence.forget(evicted)
            index = table.used.item(row)
            seconds = math.nan if table.seconds is None else table.seconds.item(row)
            if closed := self.silence.hear(stream, seconds, table.times[row], self.source(index)):
                events.append(closed)
            for key, incident in self.silence.newly_silent(partial(self.identify, index)):
                self.changed.add(key)
                events.append(incident.opened())
        return events
