"""Reads JSON: an object on each line, indented objects, or the documents of telemetry."""

import json
import logging
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from stream_ocsvm import InputError
from stream_ocsvm.records import as_number, flatten

from .batch import BadLine, Batch, Record
from .json_lines import as_object, parse_objects, parse_uniform, parse_value
from .source import MAX_DOCUMENT, MOST_LINES, damage
from .telemetry.documents import Documents

log = logging.getLogger(__name__)


def looks_like_json(line: str) -> bool:
    """Also true of an array, and of the end of an object that `tail -c` cut in two."""
    line = line.strip("\ufeff \t")
    if line.startswith("["):
        return line[1:].lstrip()[:1] in ("", "{", "[", "]", "-", *"0123456789") and line.endswith(("[", "]", ","))
    return line.startswith("{") or (line.endswith("}") and '":' in line and '""' not in line and "{" not in line)


def has_indented_object(lines: list[str]) -> bool:
    return any(line.rstrip() == "{" and after.lstrip().startswith('"') for line, after in pairwise(lines))


class _Texts:
    """Finds each value's text. An indented value runs from a bare opening bracket to the next unindented line."""

    def __init__(self) -> None:
        self.open_since: int | None = None
        self._parts: list[str] = []
        self._length = 0

    def split(self, lines: list[str], first: int, is_last: bool) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(lines, first):
            if self.open_since and line[:1] in " \t}]":
                self._length += len(line) + 1
                if self._length > MAX_DOCUMENT:
                    raise InputError(
                        f"Line {self.open_since}: the JSON that starts there is longer than the limit of "
                        f"{MAX_DOCUMENT:,} characters. Split it, or ask for less at a time."
                    )
                self._parts.append(line)
                if line.startswith(("}", "]")):
                    yield from self._close()
                continue
            yield from self._close()
            if line.rstrip().removeprefix("\ufeff") in ("{", "["):
                self.open_since, self._parts, self._length = number, [line], 0
            elif line.strip():
                yield number, line
        if is_last:
            yield from self._close()

    def _close(self) -> Iterator[tuple[int, str]]:
        if number := self.open_since:
            text, self._parts, self.open_since = "\n".join(self._parts), [], None
            yield number, text


def _value(text: str) -> Any:
    if cause := damage(text):
        raise InputError(cause)
    return parse_value(text.encode())


def _list_of_records(document: Record, path: str = "") -> tuple[int, str] | None:
    """The length and the path, as jq spells it, of the longest list of objects with numbers in a document."""
    found = []
    for name, value in document.items():
        own = f"{path}.{name if name.isidentifier() else json.dumps(name)}"
        if isinstance(value, dict):
            found.append(_list_of_records(value, own))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            has_number = any(as_number(cell) is not None for cell in flatten(value[0]).values())
            found.append((len(value), own) if has_number else None)
    return max(filter(None, found), default=None)


def _warn_of_list(first: Record) -> None:
    """Many APIs wrap their records in one object."""
    with suppress(InputError):  # it is past a limit, which the monitor will say
        if flatten(first) and (found := _list_of_records(first)):
            path = found[1][:200]
            log.warning(
                "The list %s is not watched. If the records are in it, take them out with jq -c %s",
                path[1:], shlex.quote(f"{path}[]"),
            )  # fmt: skip


class ObjectReader:
    """The first value decides whether the input is telemetry, so plain records need not each be examined."""

    def __init__(self, documents: Documents, lines_before: int, only_otlp: bool = False) -> None:
        self._documents, self._end, self._only_otlp = documents, lines_before, only_otlp
        self._texts = _Texts()
        self._is_telemetry: bool | None = True if only_otlp else None

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        first, self._end = self._end + 1, self._end + len(lines)
        if not (self._texts.open_since or self._is_telemetry) and (
            objects := parse_uniform(lines) or parse_objects(lines)
        ):
            self._choose(objects[0])
            if not self._is_telemetry:
                yield Batch(objects, range(first, self._end + 1), [], self._end)
                return
        found: list[tuple[int, Record]] = []
        bad: list[BadLine] = []
        for number, text in self._texts.split(lines, first, is_last):
            try:
                value = _value(text)
                self._choose(value)
                records = self._documents.records(value, self._only_otlp) if self._is_telemetry else [as_object(value)]
            except InputError as error:
                bad.append((number, str(error)))
                continue
            for record in records:  # one document may hold millions
                if len(found) == MOST_LINES:
                    yield Batch.of(found, bad, number - 1)
                    found, bad = [], []
                found.append((number, record))
        yield Batch.of(found, bad, self._texts.open_since - 1 if self._texts.open_since else self._end)

    def _choose(self, value: Any) -> None:
        if self._is_telemetry is None and ((name := self._documents.format_of(value)) or isinstance(value, dict)):
            self._is_telemetry = name is not None
            log.info("Reading %s.", name or "JSON Lines")
            if not name:
                _warn_of_list(value)
