"""Remembers in the state how far the input was read. A file is known by its content, not by its name."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

from .source import Source

log = logging.getLogger(__name__)

MOST_FILES = 100


class Mark(TypedDict):
    lines: int
    last_length: int  # the last line may have been unfinished
    digest: str


def _encoded(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode(errors="surrogatepass")


def _lines_already_read(source: Source, mark: Mark) -> int:
    """Return 0 unless the file starts with the very lines that the mark covers."""
    digest, missing = hashlib.sha256(), mark["lines"]
    for chunk in source.chunks():
        lines, missing = chunk[:missing], max(missing - len(chunk), 0)
        if not missing:
            digest.update(_encoded([*lines[:-1], lines[-1][: mark["last_length"]]]))
            has_grown = len(lines[-1]) > mark["last_length"]
            return mark["lines"] - has_grown if digest.hexdigest() == mark["digest"] else 0
        digest.update(_encoded(lines))
    return 0


class Bookmark:
    """Keeps `position`, which is saved with the monitor, in step with the lines that were judged."""

    def __init__(self, source: Source, position: dict[str, Any]) -> None:
        self._position = position
        self._files: dict[str, Mark] = position.setdefault("files", {})
        self._name = source.path and ascii(os.fspath(source.path.resolve()))[1:-1]
        self._digest = hashlib.sha256()
        self._unjudged: list[str] = []
        self.lines_before: int = 0 if self._name else position.get("lines", 0)
        self.resumes_after = self._find(source, self._name) if self._name else 0
        self._line = self.lines_before
        if self.lines_before:
            log.info("Counting on from line %d.", self.lines_before + 1)

    def _find(self, source: Source, name: str) -> int:
        # The latest file is tried too, since log rotation renames it.
        for known in dict.fromkeys([name, *list(self._files)[-1:]]):
            if known in self._files and (lines := _lines_already_read(source, self._files[known])):
                log.info("%s was read through line %d before, so it resumes after that.", source.name, lines)
                return lines
        if self._files:
            log.info("%s is not a file that was read before, so it is read from its start.", source.name)
        return 0

    def following(self, chunks: Iterable[list[str]]) -> Iterator[list[str]]:
        for lines in chunks:
            if self._name:
                self._unjudged += lines
            yield lines

    def advance(self, line: int) -> bool:
        """Note that all is done through a line, and return whether that is further than before."""
        if line <= self._line:
            return False
        count, before, self._line = line - self._line, max(self._line, self.resumes_after), line
        judged, self._unjudged = self._unjudged[:count], self._unjudged[count:]
        self._digest.update(_encoded(judged))
        if line <= before:
            return False
        self._position["lines"] = self._position.get("lines", 0) + line - before
        if self._name:
            self._files.pop(self._name, None)
            self._files[self._name] = Mark(lines=line, last_length=len(judged[-1]), digest=self._digest.hexdigest())
            if len(self._files) > MOST_FILES:
                del self._files[next(iter(self._files))]
        return True
