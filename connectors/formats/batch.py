"""What every format's reader hands on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

from stream_ocsvm.records import SampleColumns

Record = dict[str, Any]
BadLine = tuple[int, str]  # its number, and a cause that reads on from "Line 7: "


class Scrape(NamedTuple):
    """How one poll of a target went."""

    target: str  # its URL, without credentials
    time: str
    failure: str | None  # why it gave nothing
    is_down: bool  # it has failed often enough in a row for an incident


@dataclass
class Batch:
    records: Sequence[Record] = ()  # perhaps held by column: copy them into a list before changing one
    lines: Sequence[int] = ()  # the line on which each record starts; several may share one
    bad: list[BadLine] = field(default_factory=list)
    end: int = 0  # every line up to this one is dealt with, in this batch or before it
    scrape: Scrape | None = None

    @classmethod
    def of(cls, found: list[tuple[int, Record]], bad: list[BadLine], end: int) -> "Batch":
        """From records that each come with their line."""
        return cls([record for _, record in found], [line for line, _ in found], bad, end)

    def only(self, is_kept: Sequence[bool]) -> "Batch":
        """With only some of its records, which stay by column if they are."""
        if isinstance(held := self.records, SampleColumns):
            kept = [index for index, own in enumerate(is_kept) if own]
            series, times = (list(compress(column, is_kept)) for column in (held.series, held.times))
            held = SampleColumns(series, held.values[kept], times, None if held.sums is None else held.sums[kept])
        else:
            held = list(compress(held, is_kept))
        return replace(self, records=held, lines=list(compress(self.lines, is_kept)))

    def between(self, after: int, through: int) -> "Batch":
        """The part that starts after one line and goes through another."""
        kept = [index for index, line in enumerate(self.lines) if after < line <= through]
        return Batch(
            [self.records[index] for index in kept],
            [self.lines[index] for index in kept],
            [(line, cause) for line, cause in self.bad if after < line <= through],
            min(self.end, through),
            self.scrape,
        )
