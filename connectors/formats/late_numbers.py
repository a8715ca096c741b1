"""Rescues a column of numbers whose first cell is not one, such as a spreadsheet's #DIV/0!."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from stream_ocsvm.records import as_number

from .batch import Record

ROWS_EXAMINED = 100
NUMBERS_NEEDED = 5
SHARE_NEEDED = 0.4  # well above the share of hexadecimal ids that happen to be all digits


class LateNumbers:
    """The monitor takes such a column for text until it holds a true number, which a table's cell never is."""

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
