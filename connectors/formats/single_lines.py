"""Reads a format in which each line stands alone."""

from collections.abc import Callable, Iterator

from stream_ocsvm import InputError

from .batch import BadLine, Batch, Record
from .source import damage


def most_lines_are(is_of_format: Callable[[str], object], lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    return bool(rows) and sum(bool(is_of_format(row)) for row in rows) * 2 >= len(rows)


class SingleLineReader:
    """`parse` returns a line's records, or raises `InputError`."""

    def __init__(self, parse: Callable[[str], list[Record]], lines_before: int = 0) -> None:
        self._parse, self._end = parse, lines_before

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        found: list[tuple[int, Record]] = []
        bad: list[BadLine] = []
        for number, line in enumerate(lines, self._end + 1):
            if cause := damage(line):
                bad.append((number, cause))
            elif line := line.removeprefix("\ufeff").strip():
                try:
                    found += [(number, record) for record in self._parse(line)]
                except InputError as error:
                    bad.append((number, str(error)))
        self._end += len(lines)
        yield Batch.of(found, bad, self._end)
