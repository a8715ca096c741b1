"""A file or a pipe, read as lines of text the moment they arrive."""

import codecs
import io
import logging
import os
import re
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_ocsvm import InputError

log = logging.getLogger(__name__)

MAX_LINE = 1 << 20  # characters
MAX_DOCUMENT = 1 << 27  # characters, for a JSON document of telemetry, which holds many records
BLOCK = 1 << 18  # bytes; a batch this large hides the cost of a call and still fits the processor's cache
MOST_LINES = 4096  # in a batch
PAUSE = 0.2  # seconds without input that count as a pause

# Text holds no lone surrogate, so these can stand for what could not be read.
UNDECODABLE = re.compile("[\udc80-\udcff]+")  # as Python's "surrogateescape" writes each bad byte
_LONG_LINE, _LONG_DOCUMENT = "\udc00", "\udc01"
_DOCUMENT_START = re.compile(r'\s*[\[{].{0,200}?"(resultType|result|resourceMetrics|metrics|dsnames)"\s*:')
_LIST_IN_OBJECT = re.compile(r'\s*\{.{0,4096}?"(\w{1,80})"\s*:\s*\[\s*\{')


def damage(line: str) -> str | None:
    """Say why a line is not text that can be read, if it is not."""
    if _LONG_LINE in line:
        return f"it is longer than the limit of {MAX_LINE:,} characters; send one record on each line"
    if _LONG_DOCUMENT in line:
        return f"it is longer than the limit of {MAX_DOCUMENT:,} characters; split it, or ask for less at a time"
    if "\0" in line or (not line.isascii() and UNDECODABLE.search(line)):
        return "it is not text in the input's encoding (UTF-8 by default); unpack it, or set --encoding"
    return None


def lines_of(data: bytes) -> list[str]:
    """Of a message or a reply, which comes whole."""
    return data.decode("utf-8-sig", "surrogateescape").rstrip().split("\n")


class _LineSplitter:
    """Keeps the unfinished last line between blocks, but never more of it than the limit."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length, self._limit = 0, MAX_LINE

    def split(self, text: str) -> list[str]:
        """A block is shorter than the limit, so only the line that it continues can pass that."""
        lines = text.split("\n")
        refusal = self._extend(lines[0])
        if len(lines) == 1:
            return refusal
        lines[:1] = refusal if self._length > self._limit else [self.rest()]
        self._parts = [lines.pop()]
        self._length, self._limit = len(self._parts[0]), MAX_LINE
        return lines

    def _extend(self, part: str) -> list[str]:
        """Return the line's stand-in at the moment when it passes the limit."""
        if self._length > self._limit:
            return []
        self._parts.append(part)
        self._length += len(part)
        if self._length > self._limit == MAX_LINE and _DOCUMENT_START.match(self.rest()):
            self._limit = MAX_DOCUMENT
        if self._length <= self._limit:
            return []
        if self._limit == MAX_LINE and (listed := _LIST_IN_OBJECT.match(self.rest())):
            log.warning("If the records are in the list %s, take them out with jq -c '.%s[]'", listed[1], listed[1])
        self._parts = []
        return [_LONG_LINE if self._limit == MAX_LINE else _LONG_DOCUMENT]

    def rest(self) -> str:
        return "".join(self._parts)


class Source:
    def __init__(self, descriptor: int, path: Path | None, encoding: str) -> None:
        self.status = status = os.fstat(descriptor)
        self.name = str(path or "stdin")
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.path = path if self.size is not None else None  # set if the same lines can be read again
        self.bytes_read = self.lines_read = 0
        self.has_ended = False
        self._descriptor = descriptor
        self._encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding

    @property
    def is_terminal(self) -> bool:
        return os.isatty(self._descriptor)

    def _is_ready(self, seconds: float) -> bool:
        return self.size is not None or bool(select.select([self._descriptor], [], [], seconds)[0])

    def _read_block(self) -> bytes:
        """Take all that is waiting, up to a block. A pipe gives less than that in one read."""
        block = b""
        while not self.has_ended and len(block) < BLOCK and self._is_ready(0 if block else PAUSE):
            part = os.read(self._descriptor, BLOCK - len(block))
            self.has_ended = not part
            block += part
        self.bytes_read += len(block)
        return block

    def chunks(
        self, should_stop: Callable[[], bool] = bool, is_finished: Callable[[str], bool] = bool
    ) -> Iterator[list[str]]:
        """Yield the lines that have arrived, without their line breaks, or no lines after a pause.

        `is_finished` decides whether a last line with no line break is yielded too.
        """
        if self.path:
            self.bytes_read = os.lseek(self._descriptor, 0, os.SEEK_SET)
        self.has_ended, self.lines_read = False, 0
        decoder = codecs.getincrementaldecoder(self._encoding)("surrogateescape")
        newlines, splitter = io.IncrementalNewlineDecoder(decoder, translate=True), _LineSplitter()
        while not self.has_ended and not should_stop():
            try:
                block = self._read_block()
                lines = splitter.split(newlines.decode(block, self.has_ended))
            except OSError as error:
                raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
            except UnicodeError as error:
                raise InputError(f"{self.name} is not {self._encoding} text ({error}). Check --encoding.") from None
            self.lines_read += len(lines)
            if self.has_ended and splitter.rest() and is_finished(splitter.rest()):
                lines.append(splitter.rest())
                self.lines_read += 1
            if not block and not self.has_ended:
                yield []
            for start in range(0, len(lines), MOST_LINES):
                yield lines[start : start + MOST_LINES]


@contextmanager
def opened(path: Path | None, encoding: str) -> Iterator[Source]:
    """Open a file, or stdin for None and "-"."""
    path = None if path is None or str(path) == "-" else path
    try:
        file = io.FileIO(0 if path is None else path, closefd=path is not None)
    except OSError as error:
        raise InputError(
            f"Cannot read {path or 'stdin'}: {error.strerror}. Name a file of records, or pipe them in."
        ) from None
    with file:
        yield Source(file.fileno(), path, encoding)
