"""The report's charts, as SVG. Users' names stay out of them: the page sets those as text."""

import base64
import io
from dataclasses import dataclass

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from stream_ocsvm.engine.runtime.structs import Array

from .thinning import extremes

COLOURS = {"series": "#27548a", "alert": "#c62828", "incident": "#f9c9bd", "label": "#2e7d32"}

_WIDTH, _LEFT = 11.6, 0.9  # inches
_LARGEST = 1e100  # matplotlib overflows on a wider range
_NO_THRESHOLD_YET = 1e30
# For ticks a year, a month, a day, an hour, a minute and a second apart; then for those that start a larger unit.
_TICKS = ["%Y", "%b %Y", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
_ROUND_TICKS = ["%Y", "%b %Y", "%b %d", "%b %d", "%H:%M", "%H:%M:%S"]
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "stream-ocsvm",  # the same input gives the same page
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a919c",
    "xtick.color": "#4d5560",
    "ytick.color": "#4d5560",
    "path.simplify": False,  # it could shave a spike
}

Bands = list[tuple[float, float]]


@dataclass
class Strips:
    """Draws charts that share one horizontal axis, and the shading on it."""

    x: Array  # sorted; days since 1970, or lines
    limits: tuple[float, float]
    is_time: bool
    incidents: Bands
    labelled: Bands

    def series(self, values: Array) -> str:
        with matplotlib.style.context(["default", _STYLE]):
            axes = self._axes(height=1.25)
            self._line(axes, np.clip(np.where(np.isfinite(values), values, np.nan), -_LARGEST, _LARGEST))
            return _as_data_url(axes)

    def decision(self, values: Array) -> str:
        values = np.where(values < _NO_THRESHOLD_YET, np.maximum(values, -_LARGEST), np.nan)
        with matplotlib.style.context(["default", _STYLE]):
            axes = self._axes(height=1.9)
            usual = np.median(values[values > 0]) if (values > 0).any() else 1.0
            if (np.abs(values) > 20 * usual).any():  # one far anomaly would flatten all the rest
                axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)))
                axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
                axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            x, y = self._line(axes, values)
            axes.axhline(0, color=COLOURS["alert"], linewidth=0.8, gid="zero")
            axes.plot(x[y < 0], y[y < 0], ".", color=COLOURS["alert"], markersize=3, gid="alerts")
            return _as_data_url(axes)

    def _line(self, axes: Axes, values: Array) -> tuple[Array, Array]:
        x, y = extremes(self.x, values, self.limits)
        axes.plot(x, y, color=COLOURS["series"], linewidth=0.7, marker="." if len(x) < 50 else "", gid="series")
        return x, y

    def _axes(self, height: float) -> Axes:
        figure = Figure(figsize=(_WIDTH, height))
        axes = figure.add_axes((_LEFT / _WIDTH, 0.26 / height, 1 - (_LEFT + 0.3) / _WIDTH, 1 - 0.38 / height))
        axes.set_xlim(self.limits)
        axes.margins(y=0.1)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if self.is_time:
            locator = AutoDateLocator(tz="UTC")  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            formatter = ConciseDateFormatter(locator, "UTC", _TICKS, zero_formats=_ROUND_TICKS, show_offset=False)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(formatter)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda line, _: f"{line:,.0f}"))
        for name, bands, extent in (("incident", self.incidents, (0, 1)), ("label", self.labelled, (0, 0.04))):
            axes.broken_barh(bands, extent, transform=axes.get_xaxis_transform(), color=COLOURS[name], gid=name)
        return axes


def _as_data_url(axes: Axes) -> str:
    svg = io.BytesIO()
    axes.figure.figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
