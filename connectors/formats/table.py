"""Reads CSV, TSV and columns between spaces, once the shape is known."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from stream_ocsvm import InputError, MonitorSettings
from stream_ocsvm.records import MAX_FEATURES, MAX_NAMES, TIME_NAMES, UniformRecords, covers, epoch_seconds

from .batch import Batch, Record
from .cells import SPACES, Row
from .table_numbers import Decimals, LateNumbers, Units
from .table_shape import TableShape, is_clock, is_words

log = logging.getLogger(__name__)

# In a column of times, these start a row that sums up the others.
_SUMMARY_WORDS = ("Total", "Totals", "Grand Total", "Grand total", "Sum", "Average", "Mean")
_SUMMARY_STARTS = frozenset(
    spell(word) + end for word in _SUMMARY_WORDS for spell in (str, str.lower, str.upper) for end in ("", ":")
)
_STARTS_WITH_CLOCK = re.compile(r"\d\d?:\d\d")
_DAY_OR_MONTH_FIRST = re.compile(r"(?:(?:0?\d|1[0-2])[/-]){2}")


def _names(shape: TableShape, counts_from_zero: bool) -> list[str]:
    if shape.header is None and counts_from_zero:
        return list(map(str, range(shape.width)))
    given = shape.header.cells if shape.header else ["value"] if shape.width == 1 else []
    if shape.has_clock_in_header:
        given = ["time", *given[1:]]
    names, uses = [], Counter[str]()
    for column, name in enumerate([*given, *[""] * shape.width][: shape.width], 1):
        name = name or f"column_{column}"
        while uses[name]:
            uses[name] += 1
            name = f"{name}_{uses[name]}"
        uses[name] = 1
        names.append(name)
    return names


def _refuse_doubt(shape: TableShape, wants_names: bool) -> None:
    if shape.width > MAX_NAMES:
        raise InputError(f"Line {shape.first_line}: it has more than {MAX_NAMES} columns. Cut some out first.")
    if (row := shape.misfit) and shape.dialect.delimiter == SPACES:
        if wants_names:
            raise InputError(
                f"Line {row.line} looks like a header, but its {len(row.cells)} words cannot be matched to the "
                f"{shape.width} cells of the rows below. Have the program write JSON or CSV, or add --no-header "
                "and choose columns by number, as in --fields column_3."
            )
    elif row:
        raise InputError(
            f"Line {row.line} looks like a header of {len(row.cells)} names, but the rows below it have "
            f"{shape.width} cells between {shape.dialect.wording}. Name every column, quote any number with a "
            f"decimal comma, or pass over the line with --skip-lines."
        )
    if shape.header is None and shape.above and (row := shape.above[-1]).fault:
        raise InputError(f"Line {row.line}, perhaps the header: {row.fault}. Or pass over it with --skip-lines.")


def _refuse_too_many(names: list[str], watching: MonitorSettings) -> None:
    """Every row would be refused, so there is no use in reading on."""
    watched = [name for name in names if name.casefold() not in TIME_NAMES]
    if watching.fields:
        watched = [name for name in watched if any(covers(pattern, name) for pattern in watching.fields)]
    if len(watched) > MAX_FEATURES:
        raise InputError(
            f"The table has {len(watched):,} numeric columns, more than the limit of {MAX_FEATURES} features. "
            "Choose some with --fields, or leave some out with --ignore."
        )


def _has_row_numbers(shape: TableShape) -> bool:
    """As pandas and R write them. Those of a part of a frame start anywhere, and may skip."""
    firsts = [row.cells[0] for row in shape.rows]
    if not shape.header or shape.header.cells[0] or not firsts or not all(map(str.isdecimal, firsts)):
        return False
    return all(float(one) < float(following) for one, following in pairwise(firsts))


def _date_and_clock(names: list[str], rows: list[Row], watching: MonitorSettings) -> tuple[str, str] | None:
    """The names of two columns that together make the time, as loggers and spreadsheets often have them."""
    columns = {name.casefold(): at for at, name in enumerate(names)}
    if not rows or not {"date", "time"} <= columns.keys() or (watching.time or "time").casefold() != "time":
        return None
    date, clock = (rows[0].cells[columns[name]] for name in ("date", "time"))
    if ":" in date or not _STARTS_WITH_CLOCK.match(clock):
        return None
    if _DAY_OR_MONTH_FIRST.match(date) and not watching.time_format:
        log.warning(
            "In %r either the day or the month may come first, so only the time of day is read. "
            "Say which with --time-format day-first or month-first.",
            date,
        )
        return None
    try:
        epoch_seconds(f"{date} {clock}", watching.time_format, watching.zone())
    except InputError:
        return None
    return names[columns["date"]], names[columns["time"]]


def _announce(shape: TableShape) -> None:
    columns = "one column" if shape.width == 1 else f"{shape.width} columns between {shape.dialect.wording}"
    log.info("Reading %s, %s.", columns, f"named on line {shape.header.line}" if shape.header else "with no header")
    if above := shape.above:
        more = f" and {len(above) - 1} more" if len(above) > 1 else ""
        log.info("Passed over line %d%s as a title: %r.", above[0].line, more, " ".join(above[0].cells).strip()[:60])
    if shape.header and shape.rival:
        log.warning("Line %d could be the header too. If it is, use --skip-lines.", shape.rival.line)


class _OtherTables:
    """Stops a run in which tables with different columns take turns, as from pidstat -u -r or iostat."""

    def __init__(self, shape: TableShape) -> None:
        self._shape = shape
        self._names: list[str] = []  # of the latest other header, which may have been a stray line
        self.last_row: Row | None = None

    def refuse(self, rows: list[Row]) -> None:
        shape = self._shape
        for row in rows if shape.header else ():
            above, self.last_row = self.last_row, row
            may_differ = shape.has_clock_in_header or len(row.cells) != shape.width
            if may_differ and above and len(above.cells) > 2 and is_words(above.cells) and not is_words(row.cells):
                self._see_header(above, row)

    def _see_header(self, header: Row, first_row: Row) -> None:
        assert self._shape.header
        has_clock = is_clock(header.cells[0])
        names = header.cells[has_clock:]
        if names[1:] == self._shape.header.cells[has_clock + 1 :] or abs(len(header.cells) - len(first_row.cells)) > 1:
            return
        if names == self._names or (has_clock and len(header.cells) == len(first_row.cells)):
            raise InputError(
                f"Line {header.line} starts a table with other columns than those of line {self._shape.header.line}. "
                "Give one table at a time: ask the program for one report, or for all on one line, as pidstat -h does."
            )
        self._names = names


class TableReader:
    def __init__(
        self,
        shape: TableShape,
        decimal: str | None,
        watching: MonitorSettings,
        learned: list[str],
        label: str | None,
        wants_names: bool,
    ) -> None:
        _refuse_doubt(shape, wants_names)
        self._other_tables = _OtherTables(shape)
        self._other_tables.refuse(shape.above)
        _announce(shape)
        self._dialect, self._end = shape.dialect, shape.first_line - 1
        self._names = _names(shape, counts_from_zero=learned[:1] == ["0"])  # as a model of a bare array does
        self._date_and_clock = _date_and_clock(self._names, shape.rows, watching)
        # Tools such as vmstat print these again, and so does cat on several files.
        self._repeats = {tuple(row.cells) for row in [*shape.above, shape.header] if row and row.cells}
        self._repeat_starts = {cells[0] for cells in self._repeats}
        self._header = shape.header.cells if shape.header else []
        self._name_set = set(self._header)
        self._summary_starts = _SUMMARY_STARTS if shape.starts_with_time else frozenset()
        # A row that starts with one of these may not be data.
        self._odd_starts = {"", *self._repeat_starts, *self._name_set, *self._summary_starts}
        self._order: list[int] | None = None  # where each column is, after a header in another order
        self._waiting: list[str] = []
        self._has_clock_in_header = shape.has_clock_in_header
        verbatim = [*watching.key_fields(), *watching.categories, *watching.ignore]
        columns = [at for at, name in enumerate(self._names) if not any(covers(other, name) for other in verbatim)]
        asked_for = [*learned, *verbatim, *watching.fields, watching.time or "", label or ""]
        self._has_row_numbers = _has_row_numbers(shape) and not any(covers("column_1", name) for name in asked_for)
        if self._has_row_numbers:
            log.info("Leaving out the first column, which has no name and numbers the rows.")
            columns = [at for at in columns if at]
        measured = {at for at in columns if self._names[at] not in (watching.time, label)}
        _refuse_too_many([self._names[at] for at in shape.numeric_columns if at in measured], watching)
        self._units = Units(self._names, [at for at in shape.unit_columns if at in measured], shape.rows)
        self._decimals = Decimals(decimal, columns, says_doubt=shape.dialect.delimiter == ";")
        self._late_numbers = LateNumbers(self._names[at] for at in columns)

    def _is_data(self, cells: list[str]) -> bool:
        if cells[0] in self._summary_starts or (self._has_clock_in_header and cells[1:] == self._header[1:]):
            return False
        if cells[0] in self._name_set and sorted(cells) == sorted(self._header):
            is_same = cells == self._header or len(self._name_set) != len(self._names)
            self._order = None if is_same else [cells.index(name) for name in self._names]
            return False
        if cells[0] in self._repeat_starts and tuple(cells) in self._repeats:
            return False
        # "#7" may be a row's own first cell.
        return not cells[0].startswith("#") or (cells[0][1:2].isdigit() and len(cells) == len(self._names))

    def _aligned(self, row: Row) -> Row:
        cells, width = row.cells, len(self._names)
        if row.fault:
            return row
        if len(cells) < width or any(cells[width:]):
            wanted = f"{width} cell{'s' * (width > 1)} between {self._dialect.wording}"
            return Row(row.line, [], f"it should have {wanted}, but has {len(cells)}; give each column one cell")
        return Row(row.line, [cells[at] for at in self._order]) if self._order else row

    def _read_plain(self, lines: list[str]) -> Batch | None:
        """The usual case, in which every line is a record that needs no care, at several times the speed."""
        width = len(self._names)
        needs_care = self._waiting or self._order or self._units.by_column or self._has_clock_in_header
        cells = None if needs_care else self._dialect.split_evenly(lines, width)
        if cells is None or not self._odd_starts.isdisjoint(cells[::width]) or not self._decimals.leaves_alone(cells):
            return None
        self._other_tables.last_row = None
        records = UniformRecords({name: cells[column::width] for column, name in enumerate(self._names)})
        first, self._end = self._end + 1, self._end + len(lines)
        return Batch(records, range(first, self._end + 1), [], self._end)

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        batch = self._read_plain(lines) or self._read_with_care(lines, is_last)
        batch.records = self._late_numbers.promoted(self._reshaped(batch.records))
        yield batch

    def _reshaped(self, records: Sequence[Record]) -> Sequence[Record]:
        if not records or not (self._has_row_numbers or self._date_and_clock):
            return records
        cells = {
            name: records.cells[name] if isinstance(records, UniformRecords) else [record[name] for record in records]
            for name in self._names[self._has_row_numbers :]
        }
        if self._date_and_clock:
            date, clock = self._date_and_clock
            cells[clock] = list(map(str.strip, map("{} {}".format, cells[date], cells[clock])))
        return UniformRecords(cells)

    def _read_with_care(self, lines: list[str], is_last: bool) -> Batch:
        lines = self._waiting + lines
        rows, covered = self._dialect.split(lines, self._end + 1, is_last)
        self._waiting, self._end = lines[covered:], self._end + covered
        self._other_tables.refuse(rows)
        rows = [self._aligned(row) for row in rows if row.fault or self._is_data(row.cells)]
        self._units.remove(rows)
        rows = self._decimals.rewrite(rows, is_last)
        return Batch(
            [dict(zip(self._names, row.cells, strict=False)) for row in rows if not row.fault],
            [row.line for row in rows if not row.fault],
            [(row.line, row.fault) for row in rows if row.fault],
            self._decimals.held[0].line - 1 if self._decimals.held else self._end,
        )
