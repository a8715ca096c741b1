"""One pass over the input through the same feed as watch."""

from dataclasses import dataclass

import numpy as np

from stream_ocsvm import Outcome
from stream_ocsvm.monitoring import Event

from ..formats.batch import Batch
from ..formats.inputs import Input
from ..pipeline import progress, storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from .details import Details
from .grading import Grades, Tally, Truth, tally
from .history import Array, History, Page, Recorder, placed
from .labels import Labels
from .spool import Spool


@dataclass
class Replay:
    name: str
    is_polled: bool
    feed: Feed
    history: History
    pages: list[Page]
    labels: Labels | None
    truth: Truth | None
    grades: Grades | None
    tally: Tally


def closed_incidents(outcome: Outcome) -> list[Event]:
    return [event for event in outcome.incidents if event["type"] == "incident_closed"]


def replay(
    source: Input, settings: Settings, label: str | None, details: Details | None, spool: Spool[Batch] | None
) -> Replay:
    """It fills `details` for a report, and `spool` with the batches for further passes."""
    monitor = storage.starting_monitor(settings)
    feed = Feed(monitor, "alerts" if details else "incidents", settings.strict)
    labels = Labels(label, monitor) if label else None
    recorder, incidents, last_line = Recorder(monitor), [], 0

    def keep(lines: Array, outcome: Outcome) -> None:
        recorder.add(lines, outcome)
        incidents.extend(closed_incidents(outcome))
        if details:
            details.add(monitor.columns, outcome)

    with progress.shown(source, "Replaying") as show_progress:
        for batch in source.batches(monitor, label=label):
            if labels:
                batch = labels.take(batch, source.is_table)
            batch, outcome = feed.judge(batch, source.is_table, bands=bool(details))
            feed.report(batch, outcome)
            if labels:
                labels.carry_over(outcome)
            if not batch.records:
                continue
            keep(np.asarray(batch.lines)[outcome.table.used], outcome)
            last_line = batch.lines[-1]
            if details and not monitor.holds_records:
                details.note_counters(batch.records)
            if spool is not None:
                spool.append(batch)
            show_progress(feed.records)
    outcome = feed.flush(bands=bool(details))
    keep(np.full(len(outcome.score), last_line), outcome)

    feed.finish(source)
    if labels:
        labels.check_name()
    history = recorder.history()
    pages = placed(incidents + monitor.open_incidents(), history, monitor)
    truth = Truth(history, labels.of_rows(history)) if labels else None
    figures = tally(history, truth, history.alerts, pages)
    grades = truth.grades() if truth else None
    return Replay(source.name, bool(source.polling), feed, history, pages, labels, truth, grades, figures)
