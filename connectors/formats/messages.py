"""Turns the bytes of one message, as from Kafka, into its records."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from stream_ocsvm import InputError, SettingsError
from stream_ocsvm.records import SampleColumns

from . import line_formats
from .batch import Record
from .json_lines import parse_objects, parse_uniform, parse_value
from .settings import Format, InputSettings
from .source import lines_of
from .telemetry.documents import Documents, are_plain
from .telemetry.prometheus import PrometheusReader
from .telemetry.selection import Selection
from .telemetry.telegraf import looks_like_line_protocol

SAMPLE_LINES = 20


def joined(parts: Sequence[Sequence[Record]]) -> Sequence[Record]:
    """The records of several messages. Prometheus's samples stay in their columns."""
    columns = [part for part in parts if isinstance(part, SampleColumns)]
    if not columns or len(columns) < sum(map(bool, parts)):
        return list(chain.from_iterable(parts))
    sums = [np.full(len(part), np.nan) if part.sums is None else part.sums for part in columns]
    return SampleColumns(
        list(chain.from_iterable(part.series for part in columns)),
        np.concatenate([part.values for part in columns]),
        list(chain.from_iterable(part.times for part in columns)),
        np.concatenate(sums) if any(part.sums is not None for part in columns) else None,
    )


class MessageReader:
    """Each message is read by itself, so its records are the same whichever process reads it, and whenever."""

    def __init__(self, settings: InputSettings) -> None:
        if settings.format in ("csv", "spaces"):
            raise SettingsError(f"Messages cannot have the format {settings.format!r}. Send JSON, or leave it out.")
        self._format, self._selection = settings.format, Selection(settings.series)
        self._documents = {is_plain: Documents(self._selection, is_plain) for is_plain in (False, True)}
        self._prometheus = PrometheusReader(self._selection)

    def plain_records(self, messages: Sequence[bytes]) -> Sequence[Record] | None:
        """What `records` gives if each message is one plain JSON object, with no step in Python for each. Else None."""
        if self._format not in ("auto", "json"):
            return None
        if uniform := parse_uniform(messages):
            return uniform if are_plain([uniform[0]]) else None
        objects = parse_objects(messages)
        return objects if objects and are_plain(objects) else None

    def records(self, data: bytes, has_own_keys: bool = False) -> Sequence[Record]:
        """Return no records if all is skipped. If any part is bad, raise `InputError` with the cause.

        `has_own_keys` leaves Telegraf's metrics as plain records: see `telemetry.documents.has_own_keys`.
        """
        if self._format in line_formats.TITLES:
            return self._read_lines(self._format, lines_of(data))
        is_like_json = data.lstrip().startswith((b"{", b"["))
        if not is_like_json and (records := self._read_any_lines(data)) is not None:
            return records
        try:
            document = parse_value(data)
        except InputError:
            if not is_like_json or (records := self._read_any_lines(data)) is None:
                raise
            return records
        return list(self._documents[has_own_keys].records(document, only_otlp=self._format == "otlp"))

    def _read_any_lines(self, data: bytes) -> Sequence[Record] | None:
        if self._format != "auto":
            return None
        lines = lines_of(data)
        found = line_formats.detect(lines[:SAMPLE_LINES])
        if not found and looks_like_line_protocol(lines):  # a string may go on past the sample
            found = "influx"
        return self._read_lines(found, lines) if found else None

    def _read_lines(self, name: Format, lines: list[str]) -> Sequence[Record]:
        if name == "prometheus":
            batch = self._prometheus.read_page(lines)
        else:
            (batch,) = line_formats.reader(name, self._selection).read(lines, is_last=True)
        for number, cause in batch.bad:
            raise InputError(f"on its line {number}, {cause}" if len(lines) > 1 else cause)
        return batch.records
