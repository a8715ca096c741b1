"""Lays out a replay as one page that needs nothing but a browser."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import PurePath

import jinja2
import numpy as np

from stream_ocsvm import __version__
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.monitoring.incidents import Event

from ..text import wording
from ..text.messages import printable
from . import summary
from .charts import COLOURS, Strips
from .history import History
from .replay import Replay
from .thinning import bands
from .trials import Rate

# These keep the page to a few megabytes, whatever the input.
MOST_KEYS = 8
MOST_SERIES = 32
MOST_INCIDENTS = 500

_DAY = 86_400


@dataclass
class Section:
    title: str | None
    decision: str
    series: dict[str, str]
    fields_left_out: int


def _positions(history: History) -> tuple[Array, bool]:
    """Place each record by its time if nearly all have one, or else by its line."""
    known = (history.seconds > wording.CALENDAR[0]) & (history.seconds < wording.CALENDAR[1])
    if known.mean() < 0.9 or np.ptp(history.seconds[known]) < 1:
        return history.lines.astype(float), False
    return np.interp(history.lines, history.lines[known], history.seconds[known]) / _DAY, True


class _Painter:
    def __init__(self, replay: Replay) -> None:
        self._history, self._fields = replay.history, replay.feed.monitor.fields
        self._x, self._is_time = _positions(replay.history)
        left, right = float(self._x.min()), float(self._x.max())
        self._limits = left, right if right > left else left + 1

    def extent(self) -> str:
        if not self._is_time:
            return "By line of the input"
        start, end = (datetime.fromtimestamp(round(days * _DAY), UTC) for days in self._limits)
        return f"From {start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S}, UTC"

    def _telling_fields(self, rows: Array, incidents: list[Event]) -> list[int]:
        """The columns that have values, the most often blamed first."""
        blame = Counter(cause["feature"] for incident in incidents for cause in incident["because"])
        present = [at for at in range(len(self._fields)) if np.isfinite(self._history.values[rows, at]).any()]
        return sorted(present, key=lambda at: -blame[self._fields[at]])

    def section(self, title: str | None, rows: Array, incidents: list[Event], most_series: int) -> Section:
        history, limits = self._history, self._limits
        rows = rows[np.argsort(self._x[rows], kind="stable")]
        starts, ends = (
            np.interp([incident[edge]["line"] for incident in incidents], history.lines, self._x)
            for edge in ("source", "last_source")
        )
        x = self._x[rows]
        labels = np.zeros(len(rows), bool) if history.labels is None else history.labels[rows]
        # A labelled record's band reaches to the next record if that is labelled too.
        reach = np.where(np.append(labels[1:], False) & (most_series > 0), np.append(x[1:], x[-1]), x)
        strips = Strips(x, limits, self._is_time, bands(starts, ends, limits), bands(x[labels], reach[labels], limits))
        columns = self._telling_fields(rows, incidents) if most_series else []
        shown = sorted(columns[:most_series])
        return Section(
            title,
            strips.decision(np.where(history.is_judged[rows], history.decision[rows], np.nan)),
            {self._fields[at]: strips.series(history.values[rows, at]) for at in shown},
            len(columns) - len(shown),
        )


def _sections(replay: Replay, painter: _Painter) -> list[Section]:
    history, incidents = replay.history, replay.incidents
    everything = np.arange(len(history.lines))
    if history.keys == [None]:
        return [painter.section(None, everything, incidents, MOST_SERIES)]
    alerts = np.bincount(history.owners[history.alerts], minlength=len(history.keys))
    owners = np.argsort(-alerts, kind="stable")[:MOST_KEYS].tolist()
    sections = [painter.section("All keys", everything, incidents, 0)] if len(history.keys) > 1 else []
    for owner in owners:
        key = history.keys[owner]
        name = "Records without a key" if key is None else f"{replay.feed.monitor.settings.key} = {key}"
        own = [incident for incident in incidents if incident["key"] == key]
        title = f"{name}: {wording.counted(int(alerts[owner]), 'alert')}"
        sections.append(painter.section(title, everything[history.owners == owner], own, MOST_SERIES // len(owners)))
    return sections


def _listed(incidents: list[Event]) -> list[Event]:
    by_weight = sorted(incidents, key=lambda incident: (incident["cause"] != "silence", -incident["peak_score"]))
    return sorted(by_weight[:MOST_INCIDENTS], key=lambda incident: incident["source"]["line"])


def _spelt(rate: Rate) -> str:
    return np.format_float_positional(rate) if isinstance(rate, float) else rate or "none"


def page(replay: Replay) -> str:
    painter, settings = _Painter(replay), replay.feed.monitor.settings
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=printable, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        name=PurePath(replay.name).name,
        replay=replay,
        settings=settings,
        version=__version__,
        counts=summary.counts(replay),
        grades=summary.graded(replay.grades) if replay.grades else [],
        rates=summary.rates(replay),
        sections=_sections(replay, painter),
        extent=painter.extent(),
        spelt=_spelt,
        keys_left_out=max(len(replay.history.keys) - MOST_KEYS, 0),
        incidents=_listed(replay.incidents),
        colours=COLOURS,
        wording=wording,
        percent=summary.percent,
    )
