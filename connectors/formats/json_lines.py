"""One JSON object in, one JSON line out."""

import codecs
import re
from typing import Any

import orjson

from stream_ocsvm import InputError

# Strings are matched too, so that the word NaN inside one is left alone.
_STRING_OR_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?(?:NaN|Infinity)')


def _parse(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # Python's json module writes NaN and Infinity, which JSON lacks. They stand for a missing value.
        plain = _STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", data.removeprefix(codecs.BOM_UTF8))
        return orjson.loads(plain)


def parse_object(data: bytes) -> dict[str, Any]:
    """Raise `InputError` with a cause that reads on from "Line 7: "."""
    try:
        record = _parse(data)
    except orjson.JSONDecodeError as error:
        try:
            data.decode()
        except UnicodeDecodeError as not_text:
            raise InputError(f"it is not UTF-8 text (byte {not_text.start + 1}); send UTF-8 JSON") from None
        raise InputError(
            f"it is not valid JSON ({error.msg} at character {error.pos + 1}); send one whole object for each record"
        ) from None
    if not isinstance(record, dict):
        raise InputError(f'it is {record!r:.40}, not a JSON object; name each value, as in {{"value": 1}}')
    return record


def encode_event(event: dict[str, Any]) -> bytes:
    """Return one line of JSON, without the line break."""
    try:
        return orjson.dumps(event)
    except orjson.JSONEncodeError:
        # orjson reads lists nested deeper than it writes. The alert matters more than its copy of the record.
        time = event.get("time")
        return orjson.dumps(event | {"record": None, "time": None if isinstance(time, list) else time})
