"""Splits lines into rows of cells. A quoted cell may hold delimiters and line breaks."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from .source import damage

MAX_ROW_LINES = 100  # so that a stray quote cannot swallow the rest of the input
SPACES = " "

_GAP_IN_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")
_GAP_IN_CLOCK = re.compile(r"(?<=^\d\d:\d\d:\d\d) (?=[AP]M )")
_RULE = re.compile(r"(?=[-=+|:,;\s]++$).*(?:---|===)")  # under a header, as psql, sqlite3 and Markdown draw it
_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", SPACES: "spaces"}


class Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]
    fault: str | None = None  # why it has no cells


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    joins_times: bool = False  # between spaces, "2024-05-01 12:00" is one cell
    joins_clock: bool = False  # and so is "09:00:00 AM" at the start of a line

    @property
    def wording(self) -> str:
        return _NAMES.get(self.delimiter, repr(self.delimiter))

    def _prepared(self, line: str) -> str:
        line = line.removeprefix("\ufeff")  # files joined by cat keep their byte-order marks
        if self.delimiter != SPACES:
            return line
        line = line.replace("\t", " ").strip(" ")
        if self.joins_clock:
            line = _GAP_IN_CLOCK.sub("", line)
        return _GAP_IN_TIME.sub("T", line) if self.joins_times else line

    def split_evenly(self, lines: list[str], width: int) -> list[str] | None:
        """Return all cells in one list, with no step in Python for a line. None unless each is a plain, full row."""
        text = self.delimiter.join(lines)
        if self.delimiter == SPACES or set(map(str.count, lines, repeat(self.delimiter))) != {width - 1}:
            return None
        if any(odd in text for odd in ('"', "#", "\ufeff", "---", "===")) or damage(text):
            return None
        return list(map(str.strip, text.split(self.delimiter)))

    def split(self, lines: list[str], first: int, is_last: bool) -> tuple[list[Row], int]:
        """Return the rows that hold anything, and how many lines they cover. An open quote waits for more lines."""
        rows, at, delimiter = [], 0, self.delimiter
        while at < len(lines):
            line, length, cells = self._prepared(lines[at]), 1, []
            fault = damage(line)
            if fault is None and '"' not in line:
                cells = list(filter(None, line.split(SPACES))) if delimiter == SPACES else line.split(delimiter)
            elif fault is None:
                try:
                    cells, length = self._quoted(lines, at)
                    fault = damage("".join(cells))
                except EOFError:
                    if not is_last and len(lines) - at < MAX_ROW_LINES:
                        break
                    fault = f"a quote on it is not closed within {MAX_ROW_LINES} lines; close it or remove it"
                except csv.Error as error:
                    fault = f"a quoted cell on it is malformed ({error}); close the quote, and double any inside it"
            cells = [] if fault else list(map(str.strip, cells))
            if fault or (any(cells) and not _RULE.match(line)):
                rows.append(Row(first + at, cells, fault))
            at += length
        return rows, at

    def _quoted(self, lines: list[str], at: int) -> tuple[list[str], int]:
        def following() -> Iterator[str]:
            for index in range(at, min(at + MAX_ROW_LINES, len(lines))):
                yield self._prepared(lines[index]).rstrip(" ") + "\n"
            raise EOFError

        reader = csv.reader(following(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num
