"""A backtest's figures, for programs and for people."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from stream_ocsvm.monitoring import SCHEMA_VERSION, Event, duration

from ..text.messages import printable
from ..text.wording import counted
from .grading import Grades, Tally
from .replay import Replay
from .sweeps import Sweeps, spelt

Figure = tuple[str, str]  # its name, and its value in words


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.3g}%"


def _rate(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:,.0f}" if rate >= 100 else f"{rate:.2g}" if rate < 1 else f"{rate:.1f}"


def _score(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.3f}"


_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "alerts": ("Alerts", "{:,}".format),
    "incidents": ("Pages", "{:,}".format),
    "pages_per_day": ("Pages a day", _rate),
    "events_found": ("Events found", "{:,}".format),
    "false_pages": ("False pages", "{:,}".format),
    "page_f1": ("Page F1", _score),
    "precision": ("Precision", percent),
    "recall": ("Recall", percent),
}


def as_event(replay: Replay, sweeps: Sweeps) -> Event:
    monitor = replay.feed.monitor
    return {
        "schema_version": SCHEMA_VERSION,
        "type": "backtest",
        "id": f"{monitor.identity}-{monitor.count}.backtest",
        "fields": monitor.fields,
        "records": replay.feed.records,
        **({f"{row_noun(replay)}s": len(replay.history.lines)} if monitor.holds_records else {}),
        "bad_lines": replay.feed.bad_records.skipped,
        "days": replay.history.days,
        **replay.tally,
        **(asdict(replay.grades) if replay.grades else {}),
        **{f"{setting}s": rows for setting, rows in sweeps.items()},
    }


def row_noun(replay: Replay) -> str:
    monitor = replay.feed.monitor
    return "window" if monitor.settings.window else "scrape" if monitor.by_scrape else "record"


def counts(replay: Replay) -> list[Figure]:
    feed, tally, rows = replay.feed, replay.tally, len(replay.history.lines)
    figures = [("Records", f"{feed.records:,}")]
    if feed.monitor.holds_records:
        figures.append((f"{row_noun(replay).capitalize()}s", f"{rows:,}"))
    if list(replay.history.keys) != [None]:
        figures.append(("Keys", f"{len(replay.history.keys):,}"))
    if feed.bad_records.skipped:
        figures.append(("Bad lines skipped", f"{feed.bad_records.skipped:,}"))
    figures.append(("Alerts", f"{tally['alerts']:,} ({percent(tally['alerts'] / rows)})"))
    figures.append(("Incidents", f"{tally['incidents']:,}"))
    if replay.history.days:
        figures.append(("Pages a day", _rate(tally["pages_per_day"])))
    if replay.grades:
        figures.append(("Events found", f"{tally['events_found']:,} of {replay.grades.episodes:,}"))
        a_day = f" ({_rate(tally['false_pages_per_day'])} a day)" if replay.history.days else ""
        figures.append(("False pages", f"{tally['false_pages']:,}{a_day}"))
    return figures


def _delay(grades: Grades, noun: str) -> str:
    if grades.delay_records is None:
        return "n/a"
    rows = counted(round(grades.delay_records), noun)
    return f"{duration(grades.delay_seconds)} ({rows})" if grades.delay_seconds else rows


def graded(replay: Replay) -> list[Figure]:
    """Of single alerts, whether or not they paged."""
    if not (grades := replay.grades):
        return []
    return [
        ("AUC", _score(grades.auc)),
        ("Average precision", _score(grades.average_precision)),
        ("Precision", percent(grades.precision)),
        ("Recall", percent(grades.recall)),
        ("False alarms", percent(grades.false_alarm_rate)),
        ("Episodes detected", f"{grades.episodes_detected:,} of {grades.episodes:,}"),
        ("Median detection delay", _delay(grades, row_noun(replay))),
    ]


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def sweep_table(replay: Replay, setting: str, rows: list[Tally]) -> tuple[list[str], list[tuple[bool, list[str]]]]:
    """Return the headings, and each row's cells with whether they are this run's."""
    own = getattr(replay.feed.monitor.settings, setting)
    columns = {name: column for name, column in _COLUMNS.items() if any(row.get(name) is not None for row in rows)}
    body = []
    for row in rows:
        is_own = row[setting] == own
        value = spelt(row[setting]) + " (this run)" * is_own
        body.append((is_own, [value, *(show(row[name]) for name, (_, show) in columns.items())]))
    return [_flag(setting), *(heading for heading, _ in columns.values())], body


def advice(replay: Replay, sweeps: Sweeps) -> str | None:
    """The one change that agrees best with the labels."""
    if replay.tally.get("page_f1") is None:
        return None
    tried = [(setting, row) for setting, rows in sweeps.items() for row in rows]
    setting, best = max(tried, key=lambda pair: (pair[1]["page_f1"], -pair[1]["incidents"]))
    if best["page_f1"] <= replay.tally["page_f1"]:
        return "None of the other values has a better page F1 than this run."
    return (
        f"The best single change is {_flag(setting)} {shlex.quote(spelt(best[setting]))}: "
        f"it finds {counted(best['events_found'], 'event')} with {counted(best['false_pages'], 'false page')}, "
        f"where this run finds {replay.tally['events_found']:,} with {replay.tally['false_pages']:,}."
    )


def sweep_lines(replay: Replay, sweeps: Sweeps) -> Iterator[str]:
    for setting, rows in sweeps.items():
        headings, body = sweep_table(replay, setting, rows)
        table = [list(map(printable, cells)) for cells in (headings, *(cells for _, cells in body))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        yield ""
        for value, *figures in table:
            yield "  ".join([value.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
    if best := advice(replay, sweeps):
        yield from ("", printable(best))
