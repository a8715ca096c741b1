"""Reads InfluxDB's line protocol."""

from line_protocol_parser import LineFormatError, parse_line

from stream_ocsvm import InputError
from stream_ocsvm.records import Sample

from ..batch import Record
from .selection import Selection


def is_point(line: str) -> bool:
    try:
        return parse_line(line) is not None
    except (LineFormatError, ValueError):
        return False


def records(line: str, selection: Selection) -> list[Record]:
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
