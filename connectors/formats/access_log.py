"""Reads the common and combined log formats of nginx and Apache."""

import re
from functools import lru_cache

from stream_ocsvm import InputError
from stream_ocsvm.records import as_iso

from .batch import Record

_QUOTED = r'(?:[^"\\]++|\\.)*+'
ENTRY = re.compile(
    rf"""(?:\S++\ )? (?P<client>\S++) \ \S++ \ \S++ \ \[(?P<time>\d\d/\w{{3}}/\d{{4}}:[\d:]{{8}}\ [-+]\d{{4}})\]
    \ "(?P<request>{_QUOTED})" \ (?P<status>\d{{3}}) \ (?P<bytes>\d{{1,18}}|-)
    (?:\ "{_QUOTED}" \ "(?P<agent>{_QUOTED})")? (?P<more>\ .*)?""",
    re.VERBOSE | re.ASCII,
)
_REQUEST = re.compile(r"([A-Z][A-Z-]{1,19}) ([^\s?]*)")
_ADDITION = re.compile(rf'(?:(\w++)=)?(?:"({_QUOTED})"|(\S++))')
_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)


@lru_cache(256)
def _iso_time(time: str) -> str:
    try:
        return as_iso(time)
    except InputError:
        raise InputError(f"its time {time!r} is no date; correct it") from None


def records(line: str) -> list[Record]:
    """After the standard fields, name=value keeps its name, and the first bare number is the request's duration."""
    entry = ENTRY.fullmatch(line)
    if entry is None:
        raise InputError("it is not in the common or combined log format; log in one of those, or as JSON")
    client, time, request, status, size, agent, more = entry.groups()
    words = _REQUEST.match(request)  # scanners send anything
    record: Record = {
        "time": _iso_time(time),
        "client": client,
        "method": words[1] if words else "-",
        "path": words[2] if words else "-",
        "status": int(status),
        "bytes": 0 if size == "-" else int(size),
        "agent": agent,
    }
    for name, quoted, bare in _ADDITION.findall(more) if more else ():
        if _NUMBER.fullmatch(value := quoted or bare):
            record.setdefault(name or "duration", float(value))
        elif name and value != "-":
            record.setdefault(name, value)
    return [record]
