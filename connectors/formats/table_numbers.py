"""Numbers as tables hold them: with a decimal comma, grouped thousands, a unit, or an error in the first row.

They are rewritten into the plain form that the monitor reads.
"""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from stream_ocsvm import InputError
from stream_ocsvm.records import as_number

from .batch import Record
from .cells import Row

log = logging.getLogger(__name__)

MOST_UNDECIDED_ROWS = 1000  # that wait for the decimal mark to show

# For a column that starts with a word
ROWS_EXAMINED = 100
NUMBERS_NEEDED = 5
SHARE_NEEDED = 0.4  # well above the share of hexadecimal ids that happen to be all digits

_GAPS = " \u00a0\u202f'’"


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{grouping}{_GAPS}]\d{{3}})+"
    return re.compile(rf"[-+−]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", f",{_GAPS}"),
    ",": str.maketrans("−,", "-.", f".{_GAPS}"),
}
_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]?\d?\d")  # 192.168.100.200 is not 192 billion
_NOT_PLAIN = re.compile(rf"[,−]|[{_GAPS}]\d{{3}}")

# With no space before it, only a known unit counts, or else ids such as 12ab and 5xx would be quantities.
_JOINED_UNIT = (
    r"[%‰$€£¥]|°?[CFK]|°|[kKMGTP]?i?(?:B|bit|bps)(?:/s)?|[kKMGTP]i?|[nuµμm]?s|min|[mkMG]?(?:Hz|Wh?|V|A|Pa)|[hm]"
)
_MULTIPLIER = re.compile(r"[kKMGTP]i?|m")
_QUANTITY = re.compile(
    rf"(?P<sign>-?)(?:(?P<currency>[$€£¥]) ?)?(?P<number>[-+−]?[\d.,][\d.,'’ \u00a0\u202f]{{0,30}}?)"
    rf"(?(currency)|(?:(?P<joined>{_JOINED_UNIT})|\s(?P<apart>[%‰$€£¥]|[°%]?[^\W\d_][\w/%]{{0,7}})))"
)


def _are_plain(cells: list[str]) -> bool:
    text = "|".join(cells) + "|"
    # Looking for the two endings is quicker than having them in the pattern.
    return not (_NOT_PLAIN.search(text) or ")|" in text or "-|" in text)


def _minus_first(cell: str) -> str:
    """Accounts write -5 as (5) or 5-."""
    if cell.startswith("(") and cell.endswith(")"):
        return f"-{cell[1:-1]}"
    return f"-{cell[:-1]}" if cell.endswith("-") else cell


def marks_that_fit(cell: str) -> str:
    """The decimal marks under which a cell is a number: none, one, or both as for "12" and "1,234"."""
    if _ADDRESS.fullmatch(cell):
        return ""
    cell = _minus_first(cell)
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell))


def quantity(cell: str) -> tuple[str, str] | None:
    """Return a cell's number, as it is written, and its unit."""
    match = _QUANTITY.fullmatch(cell)
    if match is None or not marks_that_fit(number := match["sign"] + match["number"]):
        return None
    return number, match["currency"] or match["joined"] or match["apart"]


def _lacks_multiplier(cell: str, unit: str) -> bool:
    """A bare 900 among cells such as 1.5 K is in another unit. Among those such as 12 ms it is most likely not."""
    return bool(_MULTIPLIER.fullmatch(unit) and marks_that_fit(cell)) and as_number(cell) != 0


class Decimals:
    """Settles the decimal mark on the first row that shows it, and rewrites numbers in their plain form."""

    def __init__(self, mark: str | None, columns: Sequence[int], says_doubt: bool) -> None:
        self.columns = columns  # those that may hold numbers
        self._mark, self._says_doubt = mark, says_doubt
        self._has_warned = False
        self.held: list[Row] = []  # rows from the first doubtful number on, until the mark is known

    def _cells(self, row: Row) -> list[str]:
        return [row.cells[column] for column in self.columns] if row.cells else []

    def _settle(self, row: Row) -> bool:
        """Learn from a row, and return whether its meaning depends on a mark that is still unknown."""
        marked = {cell: marks_that_fit(cell) for cell in self._cells(row) if "," in cell or "." in cell}
        doubtful = [cell for cell, marks in marked.items() if len(marks) == 2]
        with_point = next((cell for cell in doubtful if "." in cell), None)
        if "." in marked.values():
            self._mark = "."
        elif "," in marked.values():
            self._mark = ","
            log.info("Numbers have a decimal comma, as line %d shows.", row.line)
        elif with_point and not self.held and not any("," in cell for cell in doubtful):
            self._mark = "."
            if self._says_doubt:
                log.info(
                    "Taking the point in %r as a decimal point. If it groups thousands, add --decimal ,", with_point
                )
        return self._mark is None and bool(doubtful)

    def _refusal(self) -> InputError:
        row = self.held[0]
        cell = next(cell for cell in self._cells(row) if "," in cell and len(marks_that_fit(cell)) == 2)
        return InputError(
            f"Line {row.line}: in {cell!r} the comma may be a decimal mark or may group thousands. "
            "Say which with --decimal , or --decimal ."
        )

    def _plain(self, row: Row, mark: str) -> Row:
        for column in self.columns if row.cells else ():
            cell = row.cells[column]
            if cell.isdigit() or not (marks := marks_that_fit(cell)):
                continue
            if mark in marks:
                row.cells[column] = _minus_first(cell).translate(_TO_PLAIN[mark])
            elif mark == ",":
                cause = f"{cell!r} has a decimal point among numbers with a decimal comma; correct it, or set --decimal"
                return Row(row.line, [], cause)
            elif not self._has_warned:
                self._has_warned = True
                log.warning("Line %d: %r is not a number with a decimal point. See --decimal.", row.line, cell)
        return row

    def leaves_alone(self, cells: list[str]) -> bool:
        """Whether these cells neither need rewriting nor tell anything new."""
        if self.held or self._mark == ",":
            return False
        return (self._mark == "." or "." not in "".join(cells)) and _are_plain(cells)

    def rewrite(self, rows: list[Row], is_last: bool) -> list[Row]:
        ready = []
        for row in rows:
            if self._mark is None and (self._settle(row) or self.held) and self._mark is None:
                self.held.append(row)
                if len(self.held) > MOST_UNDECIDED_ROWS:
                    raise self._refusal()
                continue
            mark = self._mark or "."
            if self.held:
                ready += [self._plain(earlier, mark) for earlier in self.held]
                self.held = []
            ready.append(row if mark == "." and _are_plain(row.cells) else self._plain(row, mark))
        if is_last and self.held:
            raise self._refusal()
        return ready


class Units:
    """Takes the unit off the cells of each column whose first rows all have the same one."""

    def __init__(self, names: Sequence[str], columns: Iterable[int], first_rows: Sequence[Row]) -> None:
        self._names = names
        self.by_column: dict[int, str] = {}
        self._mixed: set[int] = set()
        for column in columns:
            cells = [row.cells[column] for row in first_rows]
            units = list(dict.fromkeys(found[1] for found in map(quantity, cells) if found))
            if len(units) == 1 and any(_lacks_multiplier(cell, units[0]) for cell in cells):
                units.append("")
            if len(units) == 1:
                self.by_column[column] = units[0]
            elif units:
                self._warn(column, units[0], units[1], "it counts as text")

    def _warn(self, column: int, unit: str, other: str, effect: str) -> None:
        if column not in self._mixed:
            self._mixed.add(column)
            log.warning(
                "The column %.80r mixes the units %r and %s, so %s. Write all of it in one unit.",
                self._names[column], unit, repr(other) if other else "none", effect,
            )  # fmt: skip

    def remove(self, rows: list[Row]) -> None:
        for column, unit in self.by_column.items():
            for row in rows:
                if row.cells and (found := quantity(row.cells[column])):
                    if found[1] == unit:
                        row.cells[column] = found[0]
                    else:
                        self._warn(column, unit, found[1], f"only the cells in {unit!r} are read")
                elif row.cells and _lacks_multiplier(row.cells[column], unit):
                    self._warn(column, unit, "", f"only the cells in {unit!r} are read")
                    row.cells[column] = ""


class LateNumbers:
    """Rescues a column of numbers whose first cell is not one, such as a spreadsheet's #DIV/0!.

    The monitor takes such a column for text until it holds a true number, which a table's cell never is.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._undecided = list(names)
        self._rows = 0
        self._numbers, self._words = Counter[str](), Counter[str]()

    def promoted(self, records: Sequence[Record]) -> Sequence[Record]:
        """Goes row by row, so that the outcome does not depend on batch sizes."""
        if self._rows >= ROWS_EXAMINED:
            return records
        records = list(records)
        for record in records[: ROWS_EXAMINED - self._rows]:
            self._undecided = [name for name in self._undecided if not self._decide(name, record)]
        self._rows += len(records)
        return records

    def _decide(self, name: str, record: Record) -> bool:
        number = as_number(record[name])
        if number is None:
            self._words[name] += 1
            return False
        if not math.isfinite(number):
            return False
        self._numbers[name] += 1
        numbers, words = self._numbers[name], self._words[name]
        is_late = words > 0 and numbers >= max(NUMBERS_NEEDED, SHARE_NEEDED * (numbers + words))
        if is_late:
            record[name] = number
        return is_late or not words
