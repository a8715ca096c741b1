"""Reads the JSON of collectd's write_http and write_kafka."""

from typing import Any

import msgspec

from stream_ocsvm import InputError
from stream_ocsvm.records import Sample

from ..batch import Record
from .selection import Selection

_LABELS = ("host", "plugin_instance", "type", "type_instance")


class _ValueList(msgspec.Struct):
    values: list[float | None]
    dsnames: list[str]
    dstypes: list[str] = []
    time: float | None = None
    plugin: str = ""
    host: str = ""
    plugin_instance: str = ""
    type: str = ""
    type_instance: str = ""


def is_value_list(document: Any) -> bool:
    return isinstance(document, dict) and "values" in document and "dsnames" in document


def records(documents: list[Any], selection: Selection) -> list[Record]:
    found: list[Record] = []
    for reading in msgspec.convert(documents, list[_ValueList], strict=False):
        if len(reading.values) != len(reading.dsnames):
            raise InputError("its values and dsnames differ in length; give each value one name")
        if not selection.wants(reading.plugin):
            continue
        if all(value is None for value in reading.values):
            selection.skip("values that are NaN or infinite", reading.plugin)
            continue
        fields = dict(zip(reading.dsnames, reading.values, strict=True))
        if reading.time is not None:
            fields["timestamp"] = reading.time
        labels = {name: value for name in _LABELS if (value := getattr(reading, name))}
        kinds = zip(reading.dsnames, reading.dstypes, strict=False)
        counters = [name for name, kind in kinds if kind in ("derive", "counter")]
        found.append(Sample(fields, reading.plugin, labels, counters))
    return found
