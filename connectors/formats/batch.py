"""What every format's reader hands on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
