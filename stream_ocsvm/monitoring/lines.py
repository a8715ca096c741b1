"""Turns the verdicts on a table's rows into output lines, following each key's incidents on the way."""

import hashlib
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from stream_ocsvm.detectors.contract import Bands, Condition, Findings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.gathering.gatherer import Rows
from stream_ocsvm.records import plain

from .incidents import SCHEMA_VERSION, Alert, Event, known
from .tracker import Rules, Tracker

RowEvent = tuple[int, Event]  # an event and the row that caused it

_WHOLE = reprlib.Repr()  # unlike `repr`, it sorts keys and stops at a depth
_WHOLE.maxdict = _WHOLE.maxlist = _WHOLE.maxstring = _WHOLE.maxother = 4096


def fingerprint(record: Any) -> str:
    """A short hash, for ids that are the same on a replay."""
    try:
        content = orjson.dumps(record, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # not plain JSON
        content = _WHOLE.repr(record).encode(errors="replace")
    return hashlib.blake2b(content, digest_size=5).hexdigest()


def _by_series(names: Sequence[str], bands: Iterable[Array]) -> dict[str, dict[str, float | None]]:
    figures = np.array(bands).T
    numbers = np.where(np.isfinite(figures), figures, np.array(None)).tolist()
    return {name: dict(zip(Bands._fields, own, strict=True)) for name, own in zip(names, numbers, strict=False)}


@dataclass(slots=True)
class Batch:
    """Records, with the `source` and `id` of the record at each index."""

    records: Sequence[Any]
    source: Callable[[int], dict[str, Any]]
    identify: Callable[[int], str]


@dataclass(slots=True)
class Lines:
    batch: Batch
    identity: str  # of the stream, for the ids of rows that are no records
    rows: Rows
    trackers: Sequence[Tracker]  # of each of the rows' keys
    verdicts: Findings
    rules: Rules

    def of_records(self, with_quiet: bool) -> dict[int, Event]:
        """Return the lines of the rows that alert, or of all rows, by row."""
        table, because = self.rows.table, self.verdicts.because
        rows = range(len(table.used)) if with_quiet else sorted(because)
        lines = dict(zip(rows, self._quiet_lines(rows), strict=True))
        for row, reasons in because.items():
            lines[row].update(alert=True, because=reasons, record=self._record(row))
        if table.records is not None:
            for row, line in lines.items():
                line["record"] = self._record(row)
        return lines

    def add_bands(self, lines: dict[int, Event], fields: Sequence[str]) -> None:
        """Give the line of every row what was expected of each field or series that it has."""
        for row, scrape in enumerate(self.verdicts.series_bands or ()):
            lines[row]["series"] = _by_series(scrape.series, scrape.bands)
        for row, bands in enumerate(np.stack(self.verdicts.bands, axis=1) if self.verdicts.bands else ()):
            by_field = _by_series(fields, bands)
            lines[row]["series"] = {name: band for name, band in by_field.items() if band["value"] is not None}

    def of_incidents(self, lines: dict[int, Event]) -> list[RowEvent]:
        """Return them in order, and enter each alert's incident in its line."""
        conditions: dict[int, list[Condition]] = {}
        for condition in self.verdicts.conditions:
            conditions.setdefault(condition.row, []).append(condition)
        of_note = {owner for owner, tracker in enumerate(self.trackers) if tracker.is_following}
        owners = sorted(of_note.union(map(self.rows.owners.item, [*self.verdicts.because, *conditions])))
        rows = self.rows.of_each(owners) if owners else []
        events = [
            event
            for owner, own in zip(owners, rows, strict=True)
            for event in self._follow(self.trackers[owner], own, lines, conditions)
        ]
        return sorted(events, key=itemgetter(0))

    def _record(self, row: int) -> Any:
        table = self.rows.table
        return self.batch.records[table.used.item(row)] if table.records is None else table.records[row]

    def _id(self, row: int) -> str:
        table = self.rows.table
        return self.batch.identify(table.used.item(row)) if table.ids is None else f"{self.identity}-{table.ids[row]}"

    def _quiet_lines(self, rows: Sequence[int]) -> list[Event]:
        """Return these rows' lines as they would be without an alert."""
        if not rows:
            return []
        table, verdicts, at = self.rows.table, self.verdicts, np.array(rows)
        indices, scores, decisions, owners = (
            column[at].tolist() for column in (table.used, verdicts.score, verdicts.decision, self.rows.owners)
        )
        ids = map(self.batch.identify, indices) if table.ids is None else map(self._id, rows)
        trackers = map(self.trackers.__getitem__, owners)
        source, times = self.batch.source, table.times
        return [
            {
                "schema_version": SCHEMA_VERSION,
                "type": "record",
                "id": name,
                "source": source(index),
                "key": tracker.key,
                "labels": tracker.labels.copy(),
                "time": plain(times[row]),
                "alert": False,
                "score": score,
                "decision": decision,
                "incident": None,
            }
            for row, name, index, tracker, score, decision in zip(
                rows, ids, indices, trackers, scores, decisions, strict=True
            )
        ]

    def _note(self, tracker: Tracker, condition: Condition) -> list[Event]:
        table, (row, cause, about, because, outcome) = self.rows.table, condition
        time, source = plain(table.times[row]), self.batch.source(table.used.item(row))
        seconds = math.nan if table.seconds is None else table.seconds.item(row)
        if because is None:
            return tracker.end(self.rules, (cause, about), time, source, seconds, outcome)
        name = f"{self._id(row)}.{cause}-{fingerprint(about)}"
        return tracker.begin((cause, about), name, Alert(0, time, source, 0.0, because, seconds=known(seconds)))

    def _follow(
        self, tracker: Tracker, rows: Array, lines: dict[int, Event], conditions: dict[int, list[Condition]]
    ) -> Iterator[RowEvent]:
        """Step from alert to alert of one key."""
        verdicts, times = self.verdicts, self.rows.table.seconds
        is_of_note = verdicts.decision[rows] < 0
        if verdicts.adapted or verdicts.ended or conditions:
            is_of_note |= np.isin(rows, [*verdicts.adapted, *verdicts.ended, *conditions])
        seconds, start = np.full(len(rows), np.nan) if times is None else times[rows], 0
        for place in [*is_of_note.nonzero()[0].tolist(), len(rows)]:
            if start < place and (closing := tracker.note_quiet(self.rules, seconds[start:place])):
                yield rows.item(start + closing[0]), closing[1]
            if place == len(rows):
                break
            row, start = rows.item(place), place
            if row in verdicts.ended:
                yield from ((row, line) for line in tracker.close_anomaly(self.rules, verdicts.ended[row]))
            if row in verdicts.because:
                start += 1
                excess, evidence = verdicts.excess.item(row), verdicts.evidence.get(row)
                if event := tracker.note_alert(self.rules, lines[row], seconds.item(place), excess, evidence):
                    yield row, event
            if row in verdicts.adapted and tracker.anomaly:
                tracker.anomaly.outcome = "new_normal"
            for condition in conditions.get(row, ()):
                yield from ((row, line) for line in self._note(tracker, condition))
