"""The formats that are neither JSON nor a table, and how each is recognised."""

from .access_log import AccessLogReader, looks_like_access_log
from .settings import Format
from .telemetry.prometheus import PrometheusReader, looks_like_prometheus
from .telemetry.selection import Selection
from .telemetry.telegraf import LineProtocolReader, looks_like_line_protocol

TITLES: dict[Format, str] = {
    "prometheus": "Prometheus text",
    "influx": "InfluxDB line protocol",
    "access-log": "an access log",
}


def detect(lines: list[str]) -> Format | None:
    if looks_like_prometheus(lines):
        return "prometheus"
    if looks_like_line_protocol(lines):
        return "influx"
    return "access-log" if looks_like_access_log(lines) else None


def reader(
    name: Format, selection: Selection, lines_before: int = 0, has_windows: bool = False
) -> PrometheusReader | LineProtocolReader | AccessLogReader:
    if name == "access-log":
        return AccessLogReader(lines_before, has_windows)
    return (PrometheusReader if name == "prometheus" else LineProtocolReader)(selection, lines_before)
