"""The formats that are neither JSON nor a table, and how each is recognised."""

from functools import partial

from . import access_log
from .settings import Format
from .single_lines import SingleLineReader, most_lines_are
from .telemetry import influx
from .telemetry.prometheus import PrometheusReader, looks_like_prometheus
from .telemetry.selection import Selection

TITLES: dict[Format, str] = {
    "prometheus": "Prometheus text",
    "influx": "InfluxDB line protocol",
    "access-log": "an access log",
}


def detect(lines: list[str]) -> Format | None:
    if looks_like_prometheus(lines):
        return "prometheus"
    if most_lines_are(influx.is_point, lines):
        return "influx"
    return "access-log" if most_lines_are(access_log.ENTRY.match, lines) else None


def reader(name: Format, selection: Selection, lines_before: int = 0) -> PrometheusReader | SingleLineReader:
    if name == "prometheus":
        return PrometheusReader(selection, lines_before)
    parse = partial(influx.records, selection=selection) if name == "influx" else access_log.records
    return SingleLineReader(parse, lines_before)
