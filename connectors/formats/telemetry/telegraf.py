"""Reads what Telegraf writes: InfluxDB's line protocol, and JSON with one metric or a batch of them."""

from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from stream_ocsvm import InputError
from stream_ocsvm.records import Sample

from ..batch import Record
from .selection import Selection

_PARTS = {"name", "fields", "tags", "timestamp"}


def is_point(line: str) -> bool:
    try:
        return parse_line(line) is not None
    except (LineFormatError, ValueError):
        return False


def point_records(line: str, selection: Selection) -> list[Record]:
    try:
        point = parse_line(line)
    except (LineFormatError, ValueError) as error:
        raise InputError(
            f"it is not line protocol ({str(error).rstrip('.').lower()}); write it as name,tag=text field=1.5"
        ) from None
    if point is None or not selection.wants(point["measurement"]):
        return []
    fields = dict(reversed(point["fields"].items()))  # the parser gives them last first
    if all(isinstance(value, str) for value in fields.values()):
        selection.skip("points that hold only text", point["measurement"])
        return []
    counters = [name for name in fields if name.endswith("_total") or name == "counter"]
    if point["time"] is not None:
        fields["timestamp"] = point["time"]
    return [Sample(fields, point["measurement"], point["tags"], counters)]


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


def records(metrics: list[Any], selection: Selection, as_series: bool) -> list[Record]:
    """A metric keeps its shape, so its numbers go by names such as fields.used."""
    found: list[Record] = []
    for metric in metrics:
        if not is_metric(metric):
            found.append(metric)
        elif not selection.wants(metric["name"]):
            continue
        elif not as_series:
            found.append(metric)
        elif all(isinstance(value, str) and not value[-1:].isdigit() for value in metric["fields"].values()):
            selection.skip("points that hold only text", metric["name"])
        else:
            tags = {name: str(value) for name, value in metric.get("tags", {}).items()}
            counters = [f"fields.{name}" for name in metric["fields"] if name.endswith("_total") or name == "counter"]
            found.append(Sample(metric, metric["name"], tags, counters))
    return found
