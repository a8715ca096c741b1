"""Lays out a replay as one page that needs nothing but a browser."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from importlib import resources
from pathlib import PurePath
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from stream_ocsvm import __version__
from stream_ocsvm.monitoring import Event, reasons

from ..text import dates, wording
from ..text.messages import printable
from . import summary
from .charts import MOST_FIELDS, Charts, Listed, Zoom
from .details import Details
from .grading import LEEWAY
from .history import Page
from .misses import explained
from .replay import Replay
from .sweeps import Sweeps

MOST_INCIDENTS = 500
MOST_MISSED = 100


class Row(NamedTuple):
    """What the tables of incidents and of missed events share."""

    started: str
    line: int
    key: str
    why: list[str]
    zoom: Zoom


def _own_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _policy(scripts: Sequence[str]) -> str:
    """The browser runs these scripts and no other, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"


def _weight(page: Page) -> tuple[bool, float]:
    return not page.incident["alerts"], page.incident["peak_excess"] or 0


def _moment(seconds: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(round(seconds), zone):%Y-%m-%d %H:%M:%S}"


def _extent(replay: Replay, charts: Charts) -> str:
    if not replay.history.has_times:
        return "By line of the input"
    start, end = (_moment(limit / 1000, UTC) for limit in charts.limits)  # they are local already
    return f"From {start} to {end}. All times are in {charts.zone}"


def _listed(page: Page) -> Listed:
    because, span = page.incident["because"], page.span._replace(last=page.through)
    leads = [cause["feature"] for cause in because]
    return Listed(span, leads, because[0] if because else None, page.incident["cause"] == "drift")


def _row(replay: Replay, charts: Charts, listed: Listed, why: list[str], incident: Event | None = None) -> Row:
    history = replay.history
    row = history.by_key[listed.span.owner][listed.span.first]
    seconds = history.seconds[row] if history.is_dated[row] else None
    started, line = "", int(history.lines[row])
    if incident:
        seconds = dates.calendar_seconds(incident["started"], replay.feed.monitor)
        started, line = dates.moment(incident["started"]), incident["source"].get("line", line)
    if seconds and history.has_times:
        started = _moment(seconds, charts.zone)
    return Row(started, line, charts.key_name(listed.span.owner), why, charts.zoom(listed))


def html(replay: Replay, details: Details, sweeps: Sweeps) -> str:
    pages, history = replay.pages, replay.history
    heaviest = sorted(range(len(pages)), key=lambda at: _weight(pages[at]), reverse=True)[:MOST_INCIDENTS]
    missed = replay.truth.events.missed_by(pages) if replay.truth else []
    longest = sorted(missed, key=lambda span: span.first - span.last)[:MOST_MISSED]
    misses = [explained(replay, details, span) for span in longest]
    charts = Charts(
        replay, details, [_listed(pages[at]) for at in heaviest] + [Listed(miss.span, miss.leads) for miss in misses]
    )
    misses.sort(key=lambda miss: history.by_key[miss.span.owner][miss.span.first])
    incident_rows = [
        (page, _row(replay, charts, _listed(page), reasons(page.incident), page.incident))
        for page in (pages[at] for at in sorted(heaviest))
    ]
    missed_rows = [(miss, _row(replay, charts, Listed(miss.span, miss.leads), miss.why)) for miss in misses]
    data = {"sections": charts.sections(), "reasons": charts.reasons, "limits": charts.limits}
    scripts = [get_plotlyjs(), _own_file("report.js")]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(_own_file("report.html")).render(
        name=replay.name if replay.is_polled else PurePath(replay.name).name,
        replay=replay,
        settings=replay.feed.monitor.settings,
        version=__version__,
        noun=summary.row_noun(replay),
        counts=summary.counts(replay),
        grades=summary.graded(replay),
        sweeps={setting: summary.sweep_table(replay, setting, rows) for setting, rows in sweeps.items()},
        advice=summary.advice(replay, sweeps) if sweeps else None,
        extent=_extent(replay, charts),
        has_keys=list(history.keys) != [None],
        keys_left_out=len(history.keys) - len(charts.owners),
        zone=history.has_times and str(charts.zone),
        has_withheld=bool(details.withheld),
        has_lines=not replay.is_polled,
        listed=incident_rows,
        missed=missed_rows,
        missed_in_all=len(missed),
        data=data | {"isTime": history.has_times, "mostDrawn": MOST_FIELDS},
        scripts=list(map(Markup, scripts)),
        policy=_policy(scripts),
        leeway=LEEWAY,
        wording=wording,
    )
