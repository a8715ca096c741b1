"""Reads the common and combined log formats of nginx and Apache."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from stream_ocsvm import InputError
from stream_ocsvm.records import as_iso, epoch_seconds

from .batch import BadLine, Batch, Record
from .source import damage

LONGEST_REQUEST = 360  # seconds; a little over the time after which Apache gives up by default

_QUOTED = r'(?:[^"\\]++|\\.)*+'
# A virtual host may come before the client, and a user's name may hold spaces.
_ENTRY = re.compile(
    rf"""(?:\S++\ )?? (?P<client>\S++) \ (?:-\ [^"]{{1,256}}?|\S++\ \S++)
    \ \[(?P<time>\d\d/\w{{3}}/\d{{4}}:[\d:]{{8}}\ [-+]\d{{4}})\]
    \ "(?P<request>{_QUOTED})" \ (?P<status>\d{{3}}) \ (?P<bytes>\d{{1,18}}|-)
    (?:\ "{_QUOTED}" \ "(?P<agent>{_QUOTED})")? (?P<more>\ .*)?""",
    re.VERBOSE | re.ASCII,
)
_REQUEST = re.compile(r"([A-Z][A-Z-]{1,19}) ([^\s?]*)")
_INGRESS_NGINX = re.compile(r" (\d{1,18}) (\d+\.\d{3}) \[([^\]]*)\]", re.ASCII)
_ADDITION = re.compile(rf'(?:(\w++)=)?(?:"({_QUOTED})"|(\S++))')
_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_SECONDS = re.compile(r"\d{1,6}\.\d+", re.ASCII)  # sizes, ports and counts have no fraction, and $msec is longer
_GZIP_RATIO = re.compile(r"\d+\.\d\d", re.ASCII)  # the one other fraction that nginx logs, by custom in quotes


class AccessLogReader:
    """A line is written when its request ends, but Apache stamps it with the start.

    With `has_windows`, a stamp that is behind an earlier line's moves up to that, or slow requests would be too late.
    """

    def __init__(self, lines_before: int = 0, has_windows: bool = False) -> None:
        self._end, self._has_windows = lines_before, has_windows
        self._latest, self._latest_seconds = "", -math.inf

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        found: list[tuple[int, Record]] = []
        bad: list[BadLine] = []
        for number, line in enumerate(lines, self._end + 1):
            if cause := damage(line):
                bad.append((number, cause))
            elif line := line.removeprefix("\ufeff").strip():
                try:
                    found.append((number, parse_entry(line)))
                except InputError as error:
                    bad.append((number, str(error)))
        for _, record in found if self._has_windows else ():
            if record["time"] != self._latest:
                record["time"] = self._time_of_writing(record["time"])
        self._end += len(lines)
        yield Batch.of(found, bad, self._end)

    def _time_of_writing(self, stamp: str) -> str:
        if not 0 < self._latest_seconds - (seconds := epoch_seconds(stamp)) <= LONGEST_REQUEST:
            self._latest, self._latest_seconds = stamp, seconds
        return self._latest


def looks_like_access_log(lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    return bool(rows) and sum(bool(_ENTRY.match(row)) for row in rows) * 2 >= len(rows)


def parse_entry(line: str) -> Record:
    entry = _ENTRY.fullmatch(line)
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
    if more:
        _add_fields(record, more)
    return record


def _add_fields(record: Record, more: str) -> None:
    """After the standard fields, name=value keeps its name, and a bare number that is no time goes by its place."""
    if ingress := _INGRESS_NGINX.match(more):
        record |= {"request_length": int(ingress[1]), "duration": float(ingress[2]), "upstream": ingress[3]}
        return
    for place, (name, quoted, bare) in enumerate(_ADDITION.findall(more), 1):
        if _NUMBER.fullmatch(value := quoted or bare):
            is_duration = "duration" not in record and _SECONDS.fullmatch(value) and not _GZIP_RATIO.fullmatch(quoted)
            record.setdefault(name or ("duration" if is_duration else f"extra_{place}"), float(value))
        elif name and value != "-":
            record.setdefault(name, value)


@lru_cache(1024)
def _iso_time(time: str) -> str:
    try:
        return as_iso(time)
    except InputError:
        raise InputError(f"its time {time!r} is no date; correct it") from None
