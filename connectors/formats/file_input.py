"""Batches from a file or a pipe, less what an earlier run has judged. A file is known by its content, not its name."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from .batch import Batch
from .json_lines import parse_objects
from .reader import DetectingReader
from .settings import InputSettings
from .source import UNDECODABLE, Source

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

log = logging.getLogger(__name__)

MOST_FILES = 100
SETTLED_AFTER = 300  # seconds without a change, after which a file's writer is taken to be done


class FileInput:
    def __init__(self, source: Source, settings: InputSettings) -> None:
        self._source, self._settings = source, settings
        self.name, self.status, self.size = source.name, source.status, source.size
        self.is_terminal = source.is_terminal
        self.is_table = self.may_be_empty = False
        self.polling = None
        self._bookmark: Bookmark | None = None

    @property
    def bytes_read(self) -> int:
        return self._source.bytes_read

    @property
    def has_ended(self) -> bool:
        return self._source.has_ended

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        chunks, judged, lines_before = self._source.chunks(should_stop), 0, 0
        if resumes:
            self._bookmark = bookmark = Bookmark(self._source, monitor.position)
            chunks, judged, lines_before = bookmark.chunks(should_stop), bookmark.resumes_after, bookmark.lines_before
        may_grow, was_read = resumes and self._source.path is not None, judged > 0
        reader = DetectingReader(self._source, self._settings, monitor, lines_before, may_grow, label)
        for batch in reader.batches(chunks):
            self.is_table = reader.is_table
            # A log that has just been rotated holds nothing yet, or only its header.
            self.may_be_empty = may_grow and (was_read or self._source.lines_read <= 1)
            yield batch.between(judged, batch.end) if judged else batch
            if batch.end >= judged:
                judged = 0

    def advance(self, line: int) -> bool:
        return self._bookmark is not None and self._bookmark.advance(line)

    def summary(self) -> list[str]:
        return []


class Mark(TypedDict):
    lines: int
    last_length: int  # the last line may have been unfinished
    digest: str
    waiting_size: NotRequired[int]  # the file's size, when its last line was left for the next run


class Bookmark:
    """Keeps `position`, which is saved with the monitor, in step with the lines that were judged."""

    def __init__(self, source: Source, position: dict[str, Any]) -> None:
        self._source, self._position = source, position
        self._files: dict[str, Mark] = position.setdefault("files", {})
        self._name = source.path and ascii(os.fspath(source.path.resolve()))[1:-1]
        self._digest = hashlib.sha256()
        self._unjudged: list[str] = []
        self._waited_at: int | None = None  # the size at which an earlier run left the last line
        self.is_waiting = False  # this run has left it
        self.lines_before: int = 0 if self._name else position.get("lines", 0)
        self.resumes_after = self._find(self._name) if self._name and self._files else 0
        self._line = self.lines_before
        self._last_length = 0
        if self.lines_before:
            log.info("Counting on from line %d.", self.lines_before + 1)

    def _find(self, name: str) -> int:
        found = _matching(self._source, self._files)
        if name in self._files and name not in found:
            # The log was rotated. Its former content may yet come, under another name.
            former = self._files.pop(name)
            self._files[f"{name}#{former['digest'][:16]}"] = former
        best = max(found, key=lambda known: (found[known], known == name), default=None)
        if best is None or not found[best]:
            log.info("%s is not a file that was read before, so it is read from its start.", self._source.name)
            return 0
        self._waited_at = self._files[best].get("waiting_size")
        log.info("%s was read through line %d before, so it resumes after that.", self._source.name, found[best])
        return found[best]

    def _is_finished(self, last_line: str) -> bool:
        """Of a line with no line break. Its writer may be in the middle of it, and 50 may yet become 50012."""
        source = self._source
        has_settled = time.time() - source.status.st_mtime > SETTLED_AFTER or source.bytes_read == self._waited_at
        is_judged = source.lines_read < self.resumes_after
        self.is_waiting = not (has_settled or is_judged or parse_objects([last_line]))
        if self.is_waiting:
            log.info("The last line has no line break and may be half written, so it waits for the next run.")
        return not self.is_waiting

    def chunks(self, should_stop: Callable[[], bool]) -> Iterator[list[str]]:
        if not self._name:
            yield from self._source.chunks(should_stop)
            return
        for lines in self._source.chunks(should_stop, self._is_finished):
            self._unjudged += lines
            yield lines

    def advance(self, line: int) -> bool:
        """Note that all is done through a line, and return whether that changed the position."""
        new_lines = line - max(self._line, self.resumes_after)
        if line > self._line:
            judged, self._unjudged = self._unjudged[: line - self._line], self._unjudged[line - self._line :]
            self._digest.update(_encoded(judged))
            self._line, self._last_length = line, len(judged[-1]) if judged else 0
        if new_lines > 0:
            self._position["lines"] = self._position.get("lines", 0) + new_lines
        if self._name and self._line and (new_lines > 0 or (self.is_waiting and self._line >= self.resumes_after)):
            self._mark(self._name)
            return True
        return new_lines > 0

    def _mark(self, name: str) -> None:
        mark = Mark(lines=self._line, last_length=self._last_length, digest=self._digest.hexdigest())
        if self.is_waiting:
            mark["waiting_size"] = self._source.bytes_read
        self._files.pop(name, None)
        self._files[name] = mark
        while len(self._files) > MOST_FILES:
            del self._files[next(iter(self._files))]


def _matching(source: Source, marks: dict[str, Mark]) -> dict[str, int]:
    """Return, for each mark whose very lines the file starts with, how many need not be read again."""
    found, digest, count = {}, hashlib.sha256(), 0
    unchecked = sorted(marks, key=lambda name: marks[name]["lines"], reverse=True)
    for chunk in source.chunks(should_stop=lambda: not unchecked):
        while unchecked and (mark := marks[unchecked[-1]])["lines"] <= count + len(chunk):
            name, covered = unchecked.pop(), digest.copy()
            *before, last = chunk[: mark["lines"] - count]
            covered.update(_encoded([*before, last[: mark["last_length"]]]))
            if covered.hexdigest() == mark["digest"]:
                found[name] = mark["lines"] - (len(last) > mark["last_length"])
        digest.update(_encoded(chunk))
        count += len(chunk)
    return found


def _encoded(lines: list[str]) -> bytes:
    text = "\n".join([*lines, ""])
    return (text if text.isascii() else UNDECODABLE.sub(_as_first_stored, text)).encode(errors="surrogatepass")


def _as_first_stored(bad_bytes: re.Match[str]) -> str:
    """Stored digests have this one character for each fault in the encoding, whatever its bytes were."""
    return "\udcff" * len(bad_bytes[0].encode(errors="surrogateescape").decode(errors="replace"))
