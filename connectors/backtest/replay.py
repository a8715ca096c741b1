"""One pass over the input, through the same feed as watch."""

from dataclasses import dataclass

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring.incidents import Event

from ..formats.reader import Reader
from ..formats.source import Source
from ..pipeline import progress, storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..text import messages
from .grading import Grades, grade
from .history import History, Recorder
from .labels import Labels
from .trials import Trial, other_rates


@dataclass
class Replay:
    name: str
    feed: Feed
    history: History
    incidents: list[Event]  # as they closed, or as they stood at the end
    trial: Trial
    other_trials: list[Trial]
    labels: Labels | None
    grades: Grades | None


def _rivals(settings: Settings, monitor: Monitor) -> list[tuple[Monitor, Trial]]:
    return [
        (storage.starting_monitor(settings.model_copy(update={"alert_rate": rate})), Trial(rate))
        for rate in other_rates(monitor.settings.alert_rate)
    ]


def replay(source: Source, settings: Settings, label: str | None, is_for_report: bool) -> Replay:
    monitor = storage.starting_monitor(settings)
    feed, reader = Feed(monitor, "incidents", settings.strict), Reader(source, settings, monitor)
    labels = Labels(label, monitor) if label else None
    recorder = Recorder(monitor.settings.time_format, keeps_values=is_for_report)
    trial, rivals = Trial(monitor.settings.alert_rate), _rivals(settings, monitor) if is_for_report else []
    incidents: list[Event] = []

    with progress.shown(source, "Replaying") as show_progress:
        for batch in reader.batches(source.chunks()):
            truth = labels.take(batch) if labels else None
            if labels and reader.is_table:
                labels.check_name()
            batch, outcome = feed.judge(batch, reader.is_table)
            feed.report_bad_lines(batch, outcome)
            recorder.add(batch, outcome, truth)
            trial.count(outcome, truth)
            incidents += [event for event in outcome.events if event["type"] == "incident_closed"]
            with messages.library_muted():
                for rival, its_trial in rivals:
                    its_trial.count(rival.process(batch.records, "incidents", identify=str), truth)
            show_progress(feed.records)

    feed.finish(source)
    if labels:
        labels.check_name()
    incidents = sorted(incidents + monitor.open_incidents(), key=lambda incident: incident["source"]["line"])
    history = recorder.history()
    grades = None if history.labels is None else grade(history, history.labels)
    return Replay(source.name, feed, history, incidents, trial, [trial for _, trial in rivals], labels, grades)
