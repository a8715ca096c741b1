"""Takes tables through the models, and their verdicts on to lines."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_ocsvm.config import Emit
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import NO_RECORD, History, Table

from .events import Batch, EventBuilder, RowEvent
from .expiry import ExpiryClock
from .ids import fingerprint
from .keys import KeyedRows, KeyState, KeyStore
from .outcome import Outcome, joined
from .silence import SilenceClock
from .state import MonitorState
from .view_models import ViewVerdicts


def run(state: MonitorState, tables: Iterable[Table], batch: Batch, emit: Emit, bands: bool = False) -> Outcome:
    """Judge and then learn each row of the tables that a batch gives."""
    if state.is_midway:
        state.reindex()
    state.is_midway = True
    outcomes = [_judge(state, table, batch, emit, bands) for table in tables]
    state.is_midway = False
    return outcomes[0] if len(outcomes) == 1 else joined(outcomes)


def _judge(state: MonitorState, table: Table, batch: Batch, emit: Emit, bands: bool) -> Outcome:
    if not state.identity and table.consumed:
        state.identity = fingerprint(batch.records[0])
    state.count += table.consumed
    if table.freed:
        state.forget(table.freed)
    if table.expired:
        return _expire(state, table, emit)
    count = len(table.used)
    if not count:
        return Outcome([], [], 0, np.empty(0), np.empty(0), table)
    keyed = _assign(state, table)
    verdicts = _decide(state, table, keyed, bands)
    state.health.after(state.store, count)
    outcome = Outcome(
        [], [], len(verdicts.because), verdicts.score, verdicts.decision, table, verdicts.excess, [], [], verdicts.bands
    )
    is_of_note = verdicts.because or emit == "all" or state.silence or keyed.departures
    if is_of_note or any(stream.tracker for stream in keyed.streams):
        builder = EventBuilder(batch, state.identity, table, keyed, verdicts, state.rules, state.intake.seconds_of)
        lines = builder.record_lines(with_quiet=emit == "all")
        _fill_in(outcome, list(lines.items()), builder.incident_lines(lines, state.silence), emit)
    return outcome


def _expire(state: MonitorState, table: Table, emit: Emit) -> Outcome:
    """Drop the keys whose windows have been empty for good. A table that names them has no rows."""
    lines = []
    for key in table.expired:
        if key in state.store.by_key:
            stream, outcome = state.store.expire(key)
            lines += stream.closing_lines(state.intake.seconds_of, outcome)
            if state.silence:
                state.silence.stop_awaiting(stream)
    emitted = lines if emit in ("incidents", "updates") else []
    nothing, causes = np.empty(0), [NO_RECORD] * len(lines)
    return Outcome(list(emitted), causes[: len(emitted)], 0, nothing, nothing, table, nothing, lines, causes)


def _assign(state: MonitorState, table: Table) -> KeyedRows:
    store = state.store
    horizons = state.expiry.horizons(store.rows + 1, table.times) if state.expiry else {}
    keyed = store.assign(table.keys, len(table.used), horizons)
    for departures in keyed.departures.values():
        for stream, outcome in departures:
            if outcome == "expired" and stream.key not in store.by_key:
                state.intake.drop_key(stream.key)
    return keyed


def _decide(state: MonitorState, table: Table, keyed: KeyedRows, bands: bool) -> ViewVerdicts:
    if table.rows.shape[1]:
        verdicts = state.models.decide(table, keyed, bands or state.intake.needs_bands)
    else:  # only categories are watched
        score, decision, interval = np.zeros((3, len(table.used)))
        verdicts = ViewVerdicts(score, decision, np.full(len(score), np.nan), interval, set())
    state.intake.review(table, verdicts)
    return verdicts


def _fill_in(outcome: Outcome, records: list[RowEvent], incidents: list[RowEvent], emit: Emit) -> None:
    if emit == "incidents":
        emitted = [(row, event) for row, event in incidents if event["type"] != "incident_updated"]
    else:
        emitted = incidents if emit == "updates" else records
    used = outcome.table.used
    if emitted:
        outcome.events, outcome.causes = [event for _, event in emitted], used[[row for row, _ in emitted]].tolist()
    if incidents:
        outcome.incidents = [event for _, event in incidents]
        outcome.incident_causes = [used.item(row) for row, _ in incidents]


def fit(state: MonitorState, history: History) -> None:
    """Replace every key with those of the history, each warm-started on its rows."""
    store = state.store
    # Every key is given all its rows first, so that only those which stay are fitted, and on all of them.
    sorter = KeyStore(len(history.rows), lambda key: KeyState(key, {}, []))
    sorter.rows = store.rows
    keyed = sorter.assign(history.keys, len(history.rows), {})
    spans: Sequence[slice | Array] = (
        [slice(None)] if len(keyed.streams) == 1 else keyed.rows_of(range(len(keyed.streams)))
    )
    fitted = []
    for found, own in list(zip(keyed.streams, spans, strict=True))[-state.settings.max_keys :]:
        stream = state.cold_stream(found.key)
        stream.last_seen = found.last_seen
        seconds, offsets = (None if column is None else column[own] for column in (history.seconds, history.offsets))
        if history.rows.shape[1]:
            state.models.fit(stream, history.rows[own], seconds, offsets)
        fitted.append(stream)
    state.is_midway = True
    store.changed.update(sorter.by_key)
    store.rows = sorter.rows
    store.adopt([*keyed.streams[: -len(fitted)], *fitted])  # the first lot is evicted at once
    state.set_clocks(SilenceClock(), ExpiryClock())
    state.is_midway = False
