"""One pass over the input through the same feed as watch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_ocsvm import Outcome
from stream_ocsvm.monitoring import Event

from ..formats.batch import Batch
from ..formats.inputs import Input
from ..pipeline import progress, storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from .grading import Grades, Tally, Truth, tally
from .history import Array, History, Page, Recorder, Values, placed
from .labels import Labels, row_labels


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


def closed_incidents(outcome: Outcome) -> list[Event]:
    return [event for event in outcome.events if event["type"] == "incident_closed"]


def replay(
    source: Input, settings: Settings, label: str | None, keeps_values: bool, spool: Callable[[Batch], None] | None
) -> Replay:
    monitor = storage.starting_monitor(settings)
    feed = Feed(monitor, "incidents", settings.strict)
    labels, marks = Labels(label, monitor) if label else None, row_labels(monitor.settings)
    recorder, values, incidents, last_line = Recorder(monitor.settings), Values(), [], 0

    def keep(lines: Array, outcome: Outcome) -> None:
        recorder.add(lines, outcome)
        incidents.extend(closed_incidents(outcome))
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
                spool(batch)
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
