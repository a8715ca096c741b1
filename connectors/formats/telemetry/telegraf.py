"""Reads what Telegraf writes: InfluxDB's line protocol, and JSON with one metric or a batch of them."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from stream_ocsvm import InputError
from stream_ocsvm.records import Sample, Series

from ..batch import BadLine, Batch, Record
from ..source import MAX_LINE, damage
from .counters import PROMETHEUS_MEASUREMENTS, counter_fields, is_known
from .selection import Selection

MAX_POINT_LINES = 1000  # so that a stray quote cannot hold up the rest of the input
REMEMBERED_SERIES = 1 << 17

_PARTS = {"name", "fields", "tags", "timestamp"}
_IN_STRING = r'(?:[^"\\]++|\\.)*+'
_FIELD_NAME = r"(?:[^=, \\]++|\\.)++="
_FIELDS_LEFT_OPEN = rf'(?:{_FIELD_NAME}(?:"{_IN_STRING}"|[^", ]++),)*+{_FIELD_NAME}"{_IN_STRING}\\?'
_OPENS_STRING = re.compile(rf"\s*+(?!#)(?:[^ \\]++|\\.)++ ++{_FIELDS_LEFT_OPEN}").fullmatch
_STAYS_IN_STRING = re.compile(rf'{_IN_STRING}(?:\\?|",{_FIELDS_LEFT_OPEN})').fullmatch


class LineProtocolReader:
    def __init__(self, selection: Selection, lines_before: int = 0) -> None:
        self._selection, self._end = selection, lines_before
        self._waiting: list[str] = []  # from a line on which a string is still open

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        lines = self._waiting + lines
        points, covered = _points(lines, is_last)
        found: list[tuple[int, Record]] = []
        bad: list[BadLine] = []
        for index, point in points:
            if isinstance(point, InputError):
                bad.append((self._end + 1 + index, str(point)))
            elif (sample := self._sample(point)) is not None:
                found.append((self._end + 1 + index, sample))
        self._waiting, self._end = lines[covered:], self._end + covered
        yield Batch.of(found, bad, self._end)

    def _sample(self, point: Record) -> Sample | None:
        name = point["measurement"]
        if not self._selection.wants(name):
            return None
        fields = _without_housekeeping(name, dict(reversed(point["fields"].items())), self._selection)  # last first
        if all(isinstance(value, str) for value in fields.values()):
            if fields:
                self._selection.skip("points that hold only text", name)
            return None
        series = _series(name, tuple(point["tags"].items()), tuple(fields), "")
        return series.sample(fields if point["time"] is None else fields | {"timestamp": point["time"]})


def looks_like_line_protocol(lines: list[str]) -> bool:
    points, _ = _points(lines, is_last=False)
    return bool(points) and sum(isinstance(point, InputError) for _, point in points) * 2 <= len(points)


def _points(lines: list[str], is_last: bool) -> tuple[list[tuple[int, Record | InputError]], int]:
    """Return each point with the index of its first line, and how many lines they cover. An open string waits."""
    points, at = [], 0
    while at < len(lines):
        point, stop = _parsed(lines[at]), at + 1
        if '"' in lines[at] and _OPENS_STRING(lines[at]):
            last, most = at + 1, min(at + MAX_POINT_LINES, len(lines))
            while last < most and _STAYS_IN_STRING(lines[last]):
                last += 1
            if last == len(lines) and not is_last:
                break
            text = "\n".join(lines[at : last + 1])
            if last < most and len(text) <= MAX_LINE and isinstance(whole := _parsed(text), dict):
                point, stop = whole, last + 1
            else:
                point = InputError("a string on it is not closed; end it with a quote")
        if point is not None:
            points.append((at, point))
        at = stop
    return points, at


def _parsed(text: str) -> Record | InputError | None:
    """None for a comment or an empty line."""
    if cause := damage(text):
        return InputError(cause)
    try:
        point: Record | None = parse_line(text) if (text := text.removeprefix("\ufeff").strip()) else None
    except (LineFormatError, ValueError) as error:
        fault = str(error).rstrip(".").lower()
        return InputError(f"it is not line protocol ({fault}); write it as name,tag=text field=1.5")
    return point


def is_metric(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get("name"), str)
        and isinstance(document.get("fields"), dict)
        and isinstance(document.get("tags", {}), dict)
        and (document.keys() <= _PARTS or document.keys() >= _PARTS)
    )


def is_batch(document: Record) -> bool:
    metrics = document.get("metrics")
    return isinstance(metrics, list) and (is_metric(metrics[0]) if metrics else len(document) == 1)


def is_part(field: str) -> bool:
    """Whether a name such as tags.host is of a metric's JSON, and so is not that of a label."""
    return field.strip().casefold().partition(".")[0] in _PARTS


def records(metrics: list[Any], selection: Selection, as_series: bool) -> list[Record]:
    """A metric keeps its shape, so its numbers go by names such as fields.used."""
    found: list[Record] = []
    for metric in metrics:
        if not is_metric(metric):
            found.append(metric)
        elif not selection.wants(name := metric["name"]):
            continue
        elif not as_series:
            found.append(metric)
        elif not (fields := _without_housekeeping(name, metric["fields"], selection)):
            continue
        elif all(isinstance(value, str) and not value[-1:].isdigit() for value in fields.values()):
            selection.skip("points that hold only text", name)
        else:
            tags = tuple((tag, str(value)) for tag, value in metric.get("tags", {}).items())
            found.append(_series(name, tags, tuple(fields), "fields.").sample(metric | {"fields": fields}))
    return found


def _without_housekeeping(measurement: str, fields: Mapping[str, Any], selection: Selection) -> Record:
    if measurement not in PROMETHEUS_MEASUREMENTS:
        return dict(fields)
    return {name: value for name, value in fields.items() if not selection.is_housekeeping(name)}


@lru_cache(REMEMBERED_SERIES)
def _series(name: str, tags: tuple[tuple[str, str], ...], fields: tuple[str, ...], prefix: str) -> Series:
    counters = tuple(prefix + field for field in counter_fields(name, fields))
    if not is_known(name, fields):
        return Series(name, dict(tags), None)
    totals = tuple(prefix + field for field in fields if field.endswith("_total") or field == "counter")
    return Series(name, dict(tags), counters, former=None if totals == counters else Series(name, dict(tags), totals))
