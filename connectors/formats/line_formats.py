"""The formats that are neither JSON nor a table, and how each is recognised."""

from collections.abc import Callable, Iterator
from functools import partial

from stream_ocsvm import InputError

from . import access_log
from .batch import BadLine, Batch, Record
from .settings import Format
from .source import damage
from .telemetry import telegraf
from .telemetry.prometheus import PrometheusReader, looks_like_prometheus
from .telemetry.selection import Selection

TITLES: dict[Format, str] = {
    "prometheus": "Prometheus text",
    "influx": "InfluxDB line protocol",
    "access-log": "an access log",
}


class SingleLineReader:
    """For a format in which each line stands alone. `parse` returns a line's records, or raises `InputError`."""

    def __init__(self, parse: Callable[[str], list[Record]], lines_before: int = 0) -> None:
        self._parse, self._end = parse, lines_before

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        found: list[tuple[int, Record]] = []
        bad: list[BadLine] = []
        for number, line in enumerate(lines, self._end + 1):
            if cause := damage(line):
                bad.append((number, cause))
            elif line := line.removeprefix("\ufeff").strip():
                try:
                    found += [(number, record) for record in self._parse(line)]
                except InputError as error:
                    bad.append((number, str(error)))
        self._end += len(lines)
        yield Batch.of(found, bad, self._end)


def _most_lines_are(is_of_format: Callable[[str], object], lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    return bool(rows) and sum(bool(is_of_format(row)) for row in rows) * 2 >= len(rows)


def detect(lines: list[str]) -> Format | None:
    if looks_like_prometheus(lines):
        return "prometheus"
    if _most_lines_are(telegraf.is_point, lines):
        return "influx"
    return "access-log" if _most_lines_are(access_log.ENTRY.match, lines) else None


def reader(name: Format, selection: Selection, lines_before: int = 0) -> PrometheusReader | SingleLineReader:
    if name == "prometheus":
        return PrometheusReader(selection, lines_before)
    parse = partial(telegraf.point_records, selection=selection) if name == "influx" else access_log.records
    return SingleLineReader(parse, lines_before)
