"""Numbers that carry their unit, as in "22 %", "841 MiB", "12ms" or "$5"."""

import logging
import re
from collections.abc import Iterable, Sequence

from .cells import Row
from .decimals import marks_that_fit

log = logging.getLogger(__name__)

# With no space before it, only a known unit counts, or else ids such as 12ab and 5xx would be quantities.
_JOINED_UNIT = (
    r"[%‰$€£¥]|°?[CFK]|°|[kKMGTP]?i?(?:B|bit|bps)(?:/s)?|[kKMGTP]i?|[nuµμm]?s|min|[mkMG]?(?:Hz|Wh?|V|A|Pa)|[hm]"
)
_QUANTITY = re.compile(
    rf"(?P<sign>-?)(?:(?P<currency>[$€£¥]) ?)?(?P<number>[-+−]?[\d.,][\d.,'’ \u00a0\u202f]{{0,30}}?)"
    rf"(?(currency)|(?:(?P<joined>{_JOINED_UNIT})|\s(?P<apart>[%‰$€£¥]|[°%]?[^\W\d_][\w/%]{{0,7}})))"
)


def quantity(cell: str) -> tuple[str, str] | None:
    """Return a cell's number, as it is written, and its unit."""
    match = _QUANTITY.fullmatch(cell)
    if match is None or not marks_that_fit(number := match["sign"] + match["number"]):
        return None
    return number, match["currency"] or match["joined"] or match["apart"]


class Units:
    """Takes the unit off the cells of each column whose first rows all have the same one."""

    def __init__(self, names: Sequence[str], columns: Iterable[int], first_rows: Sequence[Row]) -> None:
        self._names = names
        self.by_column: dict[int, str] = {}
        self._mixed: set[int] = set()
        for column in columns:
            units = list(dict.fromkeys(found[1] for row in first_rows if (found := quantity(row.cells[column]))))
            if len(units) == 1:
                self.by_column[column] = units[0]
            elif units:
                self._warn(column, units[0], units[1], "it counts as text")

    def _warn(self, column: int, unit: str, other: str, effect: str) -> None:
        if column not in self._mixed:
            self._mixed.add(column)
            log.warning(
                "The column %.80r mixes the units %r and %r, so %s. Write all of it in one unit.",
                self._names[column], unit, other, effect,
            )  # fmt: skip

    def remove(self, rows: list[Row]) -> None:
        for column, unit in self.by_column.items():
            for row in rows:
                if row.cells and (found := quantity(row.cells[column])):
                    if found[1] == unit:
                        row.cells[column] = found[0]
                    else:
                        self._warn(column, unit, found[1], f"only the cells in {unit!r} are read")
