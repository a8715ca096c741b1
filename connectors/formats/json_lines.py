"""Decodes and encodes lines of JSON."""

import codecs
import re
import reprlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import orjson

from stream_ocsvm import InputError
from stream_ocsvm.records import UniformRecords

FEWEST_LINES = 64  # that repay making a decoder
MOST_FIELDS = 128  # msgspec searches for each field that comes out of order

# Strings are matched too, so that the word NaN inside one is left alone.
_STRING_OR_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?(?:NaN|Infinity)')
# msgspec keeps every digit of a long integer, which may be a key. orjson would round it.
_decode = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(dict).decode
_MALFORMED = (ValueError, RecursionError)


def _parse(data: bytes) -> Any:
    try:
        return _decode(data)
    except msgspec.DecodeError:
        # Python's json module writes NaN and Infinity, which JSON lacks. They stand for a missing value.
        return _decode(_STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", data.removeprefix(codecs.BOM_UTF8)))


def parse_value(data: bytes) -> Any:
    """Raise `InputError` with a cause that reads on from "Line 7: "."""
    try:
        return _parse(data)
    except _MALFORMED as error:
        try:
            data.decode()
        except UnicodeDecodeError as not_text:
            raise InputError(f"it is not UTF-8 text (byte {not_text.start + 1}); send UTF-8 JSON") from None
        fault = str(error).removeprefix("JSON is malformed: ")
        raise InputError(f"it is not valid JSON ({fault:.100}); send one whole object for each record") from None


def as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list) and value and isinstance(value[0], dict):
        raise InputError("it is a JSON array; give one object for each record, as jq -c '.[]' writes them")
    raise InputError(f'it is {reprlib.repr(value):.40}, not a JSON object; name each value, as in {{"value": 1}}')


def parse_object(data: bytes) -> dict[str, Any]:
    return as_object(parse_value(data))


def parse_objects(lines: Sequence[str | bytes]) -> list[dict[str, Any]] | None:
    """The usual case, with no step in Python for a line. None unless each line is one valid object."""
    try:
        return list(map(_decode_object, lines))
    except _MALFORMED:
        return None


def parse_uniform(lines: Sequence[str | bytes]) -> UniformRecords | None:
    """Decode straight into columns, which pays for wide records. None unless each has just the first one's fields."""
    first = parse_objects(lines[:1]) if len(lines) >= FEWEST_LINES else None
    if not first or not 0 < len(names := tuple(first[0])) <= MOST_FIELDS:
        return None
    try:
        columns = zip(*map(msgspec.structs.astuple, map(_row_decoder(names), lines)), strict=True)
    except (ValueError, RecursionError):
        return None
    return UniformRecords(dict(zip(names, columns, strict=True)))


@lru_cache(16)
def _row_decoder(names: tuple[str, ...]) -> Callable[[str | bytes], Any]:
    renames = {f"field_{index}": name for index, name in enumerate(names)}
    row = msgspec.defstruct("Row", list(renames), rename=renames, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode


def encode_event(event: dict[str, Any]) -> bytes:
    """Return one line of JSON, without the line break."""
    try:
        return orjson.dumps(event)
    except orjson.JSONEncodeError:
        pass
    try:
        return msgspec.json.encode(event)  # it writes the long integers that orjson does not
    except (TypeError, *_MALFORMED):
        # A record may be nested deeper than can be written. The alert matters more than its copy of the record.
        time = event.get("time")
        return orjson.dumps(event | {"record": None, "time": None if isinstance(time, list) else time})
