"""A backtest's figures, for programs and for people."""

from dataclasses import asdict

from stream_ocsvm.monitoring.incidents import SCHEMA_VERSION, Event

from ..text.wording import counted, duration
from .grading import Grades, ratio
from .replay import Replay

Figure = tuple[str, str]  # its name, and its value in words


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.3g}%"


def rates(replay: Replay) -> list[Event]:
    """A row for each alert_rate that was replayed, the highest first."""
    rows = []
    for trial in sorted([replay.trial, *replay.other_trials], key=lambda trial: -trial.magnitude):
        row: Event = {"alert_rate": trial.alert_rate, "alerts": trial.alerts, "incidents": trial.incidents}
        if replay.grades:
            row["precision"] = ratio(trial.true_alerts, trial.alerts)
            row["recall"] = ratio(trial.true_alerts, replay.grades.anomalies)
        rows.append(row)
    return rows


def as_event(replay: Replay) -> Event:
    monitor = replay.feed.monitor
    return {
        "schema_version": SCHEMA_VERSION,
        "type": "backtest",
        "id": f"{monitor.identity}-{monitor.count}.backtest",
        "fields": monitor.fields,
        "records": replay.feed.records,
        "bad_lines": replay.feed.bad_lines.skipped,
        "alerts": replay.feed.alerts,
        "incidents": len(replay.incidents),
        **(asdict(replay.grades) if replay.grades else {}),
        "alert_rates": rates(replay),
    }


def counts(replay: Replay) -> list[Figure]:
    feed = replay.feed
    figures = [
        ("Records", f"{feed.records:,}"),
        ("Alerts", f"{feed.alerts:,} ({percent(feed.alerts / feed.records)})"),
        ("Incidents", f"{len(replay.incidents):,}"),
    ]
    if feed.monitor.settings.key:
        figures.append(("Keys", f"{len(replay.history.keys):,}"))
    if feed.bad_lines.skipped:
        figures.append(("Bad lines skipped", f"{feed.bad_lines.skipped:,}"))
    return figures


def _delay(grades: Grades) -> str:
    if grades.delay_records is None:
        return "n/a"
    records = counted(round(grades.delay_records), "record")
    return f"{duration(grades.delay_seconds)} ({records})" if grades.delay_seconds else records


def graded(grades: Grades) -> list[Figure]:
    return [
        ("AUC", "n/a" if grades.auc is None else f"{grades.auc:.3f}"),
        ("Average precision", "n/a" if grades.average_precision is None else f"{grades.average_precision:.3f}"),
        ("Precision", percent(grades.precision)),
        ("Recall", percent(grades.recall)),
        ("False alarms", percent(grades.false_alarm_rate)),
        ("Episodes detected", f"{grades.episodes_detected:,} of {grades.episodes:,}"),
        ("Median detection delay", _delay(grades)),
    ]
