"""One pass over the input through the same feed as watch, and one more for each other setting that is tried."""

import logging
from dataclasses import dataclass

import numpy as np

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.monitoring import Event

from ..formats.inputs import Input
from ..pipeline import progress, storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..text import messages
from .grading import Grades, Tally, Truth, tally
from .history import Array, History, Recorder
from .labels import Labels
from .marks import marks_for
from .pages import Page, placed
from .spool import Spool
from .sweeps import SWEEPS
from .values import Values

log = logging.getLogger(__name__)


@dataclass
class Replay:
    name: str
    feed: Feed
    history: History
    values: Values  # empty unless there is to be a report
    pages: list[Page]
    labels: Labels | None
    truth: Truth | None
    grades: Grades | None
    tally: Tally


def _closed(outcome: Outcome) -> list[Event]:
    return [event for event in outcome.events if event["type"] == "incident_closed"]


def replay(source: Input, settings: Settings, label: str | None, keeps_values: bool, spool: Spool | None) -> Replay:
    monitor = storage.starting_monitor(settings)
    feed = Feed(monitor, "incidents", settings.strict)
    labels, marks = Labels(label, monitor) if label else None, marks_for(monitor.settings)
    recorder, values, incidents, last_line = Recorder(monitor.settings), Values(), [], 0

    def keep(lines: Array, outcome: Outcome) -> None:
        recorder.add(lines, outcome)
        incidents.extend(_closed(outcome))
        if keeps_values:
            values.add(monitor.columns, outcome)

    with progress.shown(source, "Replaying") as show_progress:
        for batch in source.batches(monitor, label=label):
            flags = labels.take(batch) if labels else None
            if labels and source.is_table:
                labels.check_name()
            batch, outcome = feed.judge(batch, source.is_table, bands=keeps_values)
            feed.report(batch, outcome)
            if not batch.records:
                continue
            keep(np.asarray(batch.lines)[outcome.table.used], outcome)
            last_line = batch.lines[-1]
            if flags is not None:
                marks.add(batch.records, flags, outcome)
            if spool:
                spool.add(batch)
            show_progress(feed.records)
    outcome = feed.flush(bands=keeps_values)
    keep(np.full(len(outcome.score), last_line), outcome)

    feed.finish(source)
    if labels:
        labels.check_name()
    history = recorder.history()
    pages = placed(incidents + monitor.open_incidents(), history, monitor)
    truth = Truth(history, marks.of_rows(history)) if labels else None
    figures = tally(history, truth, history.alerts, pages)
    return Replay(source.name, feed, history, values, pages, labels, truth, truth.grades() if truth else None, figures)


def _tried(first: Replay, spool: Spool, monitor: Monitor) -> Tally:
    """The rows are those of the first pass, since no swept setting changes how records are read."""
    feed, alerts, incidents = Feed(monitor, "incidents", is_strict=False), [], []

    def keep(outcome: Outcome) -> None:
        alerts.append(outcome.decision < 0)
        incidents.extend(_closed(outcome))

    for batch in spool:
        keep(feed.replay(batch, identify=str))
    keep(feed.flush())
    pages = placed(incidents + monitor.open_incidents(), first.history, monitor)
    return tally(first.history, first.truth, np.concatenate(alerts), pages)


def swept(first: Replay, settings: Settings, spool: Spool | None) -> dict[str, list[Tally]]:
    """Each setting's values with their figures. Without a spool, only the value that was used.

    Each value is a whole replay, since what alerts decides what is learned. One runs at a time, to spare memory.
    """
    own = first.feed.monitor.settings
    seed = storage.load(settings.model) if spool and settings.model else None
    sweeps: dict[str, list[Tally]] = {}
    for name, values in SWEEPS.items():
        if spool:
            log.info("Trying other values of `%s`.", name)
        sweeps[name] = []
        for value in values(own):
            if value == getattr(own, name):
                sweeps[name].append({name: value} | first.tally)
            elif spool:
                with messages.library_muted():
                    tried = _tried(first, spool, Monitor(settings.for_monitor(), seed, **{name: value}))
                sweeps[name].append({name: value} | tried)
    return sweeps
