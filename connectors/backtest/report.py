"""Lays out a replay as one page that needs nothing but a browser."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import resources
from pathlib import PurePath
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from stream_ocsvm import __version__

from ..text import dates, wording
from ..text.messages import printable
from . import summary
from .charts import Charts, caption
from .grading import LEEWAY
from .history import History, Page, Span
from .replay import Replay
from .sweeps import Sweeps

MOST_INCIDENTS = 500
MOST_MISSED = 100

COLOURS = {"series": "#27548a", "band": "#c9dcf2", "alert": "#c62828", "incident": "#f9c9bd", "event": "#2e7d32"}


def _own_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _policy(scripts: Sequence[str]) -> str:
    """The browser runs these scripts and no other, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"


def _weight(page: Page) -> tuple[bool, float]:
    return page.incident["cause"] == "silence", page.incident["peak_excess"] or 0


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(round(seconds), UTC):%Y-%m-%d %H:%M:%S}"


def _extent(replay: Replay, charts: Charts) -> str:
    if not replay.history.has_times:
        return "By line of the input"
    return f"From {_moment(charts.limits[0] / 1000)} to {_moment(charts.limits[1] / 1000)}, UTC"


def _described(history: History, charts: Charts, events: Sequence[Span]) -> list[dict[str, Any]]:
    by_row = {int(history.by_key[span.owner][span.first]): span for span in events}
    return [
        {
            "started": _moment(history.seconds[row]) if history.is_dated[row] else "",
            "line": int(history.lines[row]),
            "key": charts.key_name(span.owner),
            "rows": span.last - span.first + 1,
            "zoom": charts.zoom(span),
        }
        for row, span in sorted(by_row.items())
    ]


def html(replay: Replay, sweeps: Sweeps) -> str:
    pages, history = replay.pages, replay.history
    heaviest = sorted(range(len(pages)), key=lambda at: _weight(pages[at]), reverse=True)[:MOST_INCIDENTS]
    missed = replay.truth.events.missed_by(pages) if replay.truth else []
    longest = sorted(missed, key=lambda span: span.first - span.last)[:MOST_MISSED]
    charts = Charts(replay, [*(pages[at].span for at in heaviest), *longest])
    scripts = [get_plotlyjs(), _own_file("report.js")]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(_own_file("report.html")).render(
        name=PurePath(replay.name).name,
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
        listed=[(pages[at], charts.zoom(pages[at].span)) for at in sorted(heaviest)],
        missed=_described(history, charts, longest),
        missed_in_all=len(missed),
        data={"sections": charts.sections(), "limits": charts.limits, "isTime": history.has_times, "colours": COLOURS},
        scripts=list(map(Markup, scripts)),
        policy=_policy(scripts),
        leeway=LEEWAY,
        wording=wording,
        moment=dates.moment,
        caption=caption,
    )
