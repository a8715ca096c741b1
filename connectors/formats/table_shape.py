"""Works out from a table's first lines what separates its cells, and which row names its columns."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from statistics import fmean, mode

from stream_ocsvm.records import MAX_NAMES, TIME_NAMES, as_number

from .cells import SPACES, Dialect, Row
from .settings import InputSettings
from .table_numbers import marks_that_fit, quantity

# Of two that explain the lines equally well, the earlier wins.
_DELIMITED = tuple(Dialect(delimiter) for delimiter in "\t;,|")
_SPACED = (Dialect(SPACES, joins_times=True), Dialect(SPACES))
_TIME = re.compile(r"\d+[-/:.]\d+[-/:.\d TZ+]*([AP]M)?")
_ANNOTATIONS = ("#group", "#datatype", "#default")  # rows above the header of InfluxDB's CSV
_CLOCK = re.compile(r"\d\d:\d\d:\d\d([AP]M)?")

Kind = Enum("Kind", "NUMBER BLANK TIME TEXT")


def _kind(cell: str) -> Kind:
    number = as_number(cell)
    if number is not None:
        return Kind.BLANK if math.isnan(number) else Kind.NUMBER
    return Kind.NUMBER if marks_that_fit(cell) else Kind.TIME if _TIME.fullmatch(cell) else Kind.TEXT


def is_words(cells: list[str]) -> bool:
    """Whether a row has no number, as a header has none."""
    return Kind.NUMBER not in map(_kind, cells)


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


def _filled_width(cells: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


@dataclass
class TableShape:
    dialect: Dialect
    width: int
    header: Row | None
    rival: Row | None  # another row that could have been the header
    above: list[Row]  # a title or banner
    first_line: int  # of the data
    rows: list[Row]  # the first of them
    numeric_columns: list[int]
    unit_columns: list[int]
    fit: tuple[bool, float, float]  # has a header; the share of rows that fit; the share of cells that are numbers
    is_convincing: bool  # enough to go on with if no more lines come

    @property
    def has_clock_in_header(self) -> bool:
        """As sar writes it: the header starts with the time of day, which differs each time that it comes."""
        return bool(self.header and is_clock(self.header.cells[0]))

    @property
    def starts_with_time(self) -> bool:
        return bool(self.rows) and _kind(self.rows[0].cells[0]) == Kind.TIME

    @property
    def misfit(self) -> Row | None:
        """A row that looks like a header but has another width. Passing it over could hide a misreading."""
        if self.header or not self.above:
            return None
        row = self.above[-1]
        is_names = sum(map(bool, row.cells)) > 1 and is_words(row.cells)
        if self.dialect.delimiter == SPACES:  # above nothing but numbers, a few words are a title
            has_words = any(Kind.TEXT in map(_kind, data.cells) for data in self.rows)
            is_names = is_names and has_words and len(row.cells) * 2 >= self.width
        return row if is_names and not row.cells[0].startswith("#") else None


class _Sample:
    """The first rows, as one dialect splits them."""

    def __init__(self, dialect: Dialect, rows: list[Row]) -> None:
        self.dialect, self.rows = dialect, rows
        self.kinds = {row.line: list(map(_kind, row.cells[: MAX_NAMES + 1])) for row in rows}
        self.unit_columns = self._find_units()
        numeric = [row for row in rows if Kind.NUMBER in self.kinds[row.line] and not row.cells[0].startswith("#")]
        # Titles come first, so a tie goes to the later rows.
        widths = Counter(len(row.cells) for row in reversed(numeric)).most_common(1)
        self.width = widths[0][0] if widths else 0
        self.data = [row for row in numeric if len(row.cells) == self.width]
        self.filled_width = max((_filled_width(row.cells) for row in self.data), default=0)
        by_column = zip(*(self.kinds[row.line] for row in self.data), strict=True)
        self.numeric_columns = [
            column
            for column, kinds in enumerate(by_column)
            if kinds.count(Kind.NUMBER) >= max(kinds.count(Kind.TEXT), 1)
        ]

    def _find_units(self) -> list[int]:
        """Count "5m" as a number in a column of such cells. Above plain numbers it is a name, as in 1m,5m,15m."""
        quantities: dict[int, list[int]] = {}  # the lines that have one, by column
        balance = Counter[int]()
        for row in self.rows:
            for column, (cell, kind) in enumerate(zip(row.cells, self.kinds[row.line], strict=False)):
                if kind == Kind.TEXT and quantity(cell):
                    quantities.setdefault(column, []).append(row.line)
                    balance[column] += row is not self.rows[0]
                elif kind == Kind.NUMBER and column in quantities:
                    balance[column] -= 1
        columns = sorted(+balance)
        for column in columns:
            for line in quantities[column]:
                self.kinds[line][column] = Kind.NUMBER
        return columns

    def _share(self, row: Row, kind: Kind) -> float:
        kinds = self.kinds[row.line]
        return fmean([kinds[column : column + 1] == [kind] for column in self.numeric_columns] or [False])

    def _as_header(self, row: Row) -> Row | None:
        """Return a row as the names of the columns, if it has the right number of cells."""
        cells = row.cells
        if cells and cells[0] in _ANNOTATIONS:
            return None
        if cells and cells[0].startswith("#") and (cells[0] != "#" or self.dialect.delimiter == SPACES):
            cells = [name for name in [cells[0].lstrip("# ")] if name] + cells[1:]  # as numpy.savetxt writes it
        if self.width == 1 and not set(",;|") & set("".join(cells)):
            cells = [" ".join(cells)]
        elif self.width == 1:
            return None
        is_as_wide = len(cells) == self.width or self.filled_width <= _filled_width(cells) <= self.width
        return Row(row.line, cells) if is_as_wide and any(cells) else None

    def _has_numbers_for_names(self, row: Row) -> bool:
        is_from_pandas = len(row.cells) > 2 and row.cells == ["", *map(str, range(len(row.cells) - 1))]
        return is_from_pandas or row.cells[0].casefold() in TIME_NAMES

    def headers(self, is_certain: bool) -> list[Row]:
        """The rows that could name the columns, the likeliest first."""
        solid = (
            row
            for row in self.data
            if self._share(row, Kind.NUMBER) > 0.5
            and not self._share(row, Kind.TEXT)
            and not self._has_numbers_for_names(row)
        )
        start = next(solid, self.data[0]).line
        candidates = [
            header
            for row in self.rows
            if row.line < start
            and (header := self._as_header(row))
            and (self.width == 1 or self._share(row, Kind.TEXT) >= 0.5 or self._has_numbers_for_names(row))
        ]
        if not candidates:
            return self.data[:1] if is_certain else []
        fullest = max(sum(map(bool, row.cells)) for row in candidates)
        candidates = [row for row in candidates if sum(map(bool, row.cells)) == fullest]
        # A comment, or a row set apart from the last candidate, is a title.
        commented = {row.line for row in self.rows if row.cells and row.cells[0].startswith("#")}
        candidates = [row for row in candidates if row.line not in commented] or candidates[-1:]
        adjoining = [row for back, row in enumerate(reversed(candidates)) if row.line == candidates[-1].line - back]
        # Between spaces any title may have the right number of words. Elsewhere a second row is mostly units.
        return adjoining[:1] if self.dialect.delimiter == SPACES else adjoining[::-1]

    def shape(self, has_header: bool | None) -> TableShape:
        header, rival, *_ = [*([] if has_header is False else self.headers(bool(has_header))), None, None]
        top = (header or self.data[0]).line
        if header is None:
            top = min([top, *(row.line for row in self.rows if row.cells and Kind.TEXT not in self.kinds[row.line])])
        first_line = header.line + 1 if header else top
        data = [row for row in self.data if row.line >= first_line]
        kinds = [kind for row in data for kind in self.kinds[row.line] if kind != Kind.BLANK]
        fitting = len(data) / max(sum(row.line >= first_line for row in self.rows), 1)
        return TableShape(
            self.dialect,
            max(self.filled_width, _filled_width(header.cells)) if header else self.width,
            header,
            rival,
            [row for row in self.rows if row.line < top],
            first_line,
            data,
            self.numeric_columns,
            [column for column in self.unit_columns if column < self.width],
            fit=(header is not None and fitting >= 0.5, fitting, kinds.count(Kind.NUMBER) / max(len(kinds), 1)),
            is_convincing=bool(data) and (header is not None or len(data) > 1 or Kind.TEXT not in kinds),
        )


def _dialects(settings: InputSettings) -> tuple[Dialect, ...]:
    if settings.format == "spaces" or settings.delimiter == SPACES:
        return _SPACED
    if settings.delimiter:
        return (Dialect(settings.delimiter),)
    return _DELIMITED if settings.format == "csv" else _DELIMITED + _SPACED


def _shape_of_names(dialect: Dialect, rows: list[Row], has_header: bool | None) -> TableShape | None:
    """A table with no number can still be counted. Its header is its first full row, unless that holds a time."""
    width = max(mode(len(row.cells) for row in reversed(rows)), 1)
    full = [row for row in rows if len(row.cells) == width]
    if len(full) < 2:
        return None
    has_header = Kind.TIME not in map(_kind, full[0].cells) if has_header is None else has_header
    above = [row for row in rows if row.line < full[0].line]
    header, first_line = (full[0], full[0].line + 1) if has_header else (None, full[0].line)
    fit = (width > 1, len(full) / len(rows), 0.0)
    return TableShape(dialect, width, header, None, above, first_line, [], [], [], fit, is_convincing=True)


def detect(lines: list[str], first: int, settings: InputSettings, needs_numbers: bool = True) -> TableShape | None:
    """Return the shape that explains the lines best, or None if they hold no usable row."""
    dialects = _dialects(settings)
    shape = _best(dialects, lines, first, settings)
    if shape and shape.header and shape.has_clock_in_header and shape.header.cells[1:2] in (["AM"], ["PM"]):
        return _best((Dialect(SPACES, joins_clock=True),), lines, first, settings)
    if shape or needs_numbers:
        return shape
    splits = [(dialect, dialect.split(lines, first, is_last=True)[0]) for dialect in dialects]
    shapes = [_shape_of_names(dialect, rows, settings.header) for dialect, rows in splits if rows]
    return max(filter(None, shapes), key=lambda shape: shape.fit, default=None)


def _best(dialects: tuple[Dialect, ...], lines: list[str], first: int, settings: InputSettings) -> TableShape | None:
    shapes = []
    for dialect in dialects:
        sample = _Sample(dialect, dialect.split(lines, first, is_last=True)[0])
        # A single column looks the same under every delimiter, so it is left to the last.
        if sample.width > 1 or (sample.width == 1 and dialect == dialects[-1]):
            shape = sample.shape(settings.header)
            splits_numbers = settings.decimal == dialect.delimiter and not shape.header and len(dialects) > 1
            if not splits_numbers:
                shapes.append(shape)
    return max(shapes, key=lambda shape: shape.fit, default=None)
