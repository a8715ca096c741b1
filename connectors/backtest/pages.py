"""A page is an incident that opens. Finds the rows that each one spans, and which labelled events it is about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_ocsvm import InputError, Monitor
from stream_ocsvm.monitoring import Event

from .history import Array, History

LEEWAY = 10  # rows of a key, since people label the edges of an event loosely


class Span(NamedTuple):
    owner: int
    first: int  # counted among its key's rows
    last: int


class Page(NamedTuple):
    incident: Event  # as it closed, or as it stood at the end
    span: Span


def _first_row(incident: Event, lines: Array, seconds: Array, monitor: Monitor) -> int:
    """One line can hold many rows. A silence is noticed on another key's line, and goes to the row before that."""
    line = incident["source"]["line"]
    start, stop = np.searchsorted(lines, (line, line + 1)).tolist()
    if start == stop:
        return max(start - 1, 0)
    try:
        apart = np.abs(seconds[start:stop] - monitor.seconds_of(incident["started"]))
    except InputError:
        return start
    return start + int(np.nan_to_num(apart, nan=np.inf).argmin())


def placed(incidents: Sequence[Event], history: History, monitor: Monitor) -> list[Page]:
    """In the order in which they began."""
    by_owner = defaultdict(list)
    for incident in incidents:
        by_owner[history.keys[incident["key"]]].append(incident)
    pages = []
    for owner, own in by_owner.items():
        lines, seconds = history.lines[history.by_key[owner]], history.seconds[history.by_key[owner]]
        for incident in own:
            first = _first_row(incident, lines, seconds, monitor)
            last = first + (incident["records"] or 2) - 1  # a silence has none, and lasts until its key's next row
            pages.append(Page(incident, Span(owner, first, min(last, len(lines) - 1))))
    return sorted(
        pages, key=lambda page: (page.incident["source"]["line"], history.by_key[page.span.owner][page.span.first])
    )


@dataclass
class Events:
    """Unbroken runs of one key's rows that are labelled anomalous, after its warm-up."""

    starts: list[Array]  # by owner, and counted among its rows
    ends: list[Array]

    @classmethod
    def of(cls, history: History, labels: Array) -> "Events":
        starts, ends = [], []
        for rows in history.by_key:
            judged = np.flatnonzero(history.is_judged[rows])
            edges = np.flatnonzero(np.diff(labels[rows[judged]], prepend=False, append=False))
            starts.append(judged[edges[::2]])
            ends.append(judged[edges[1::2] - 1])
        return cls(starts, ends)

    def __len__(self) -> int:
        return sum(map(len, self.starts))

    def of_key(self, owner: int) -> list[Span]:
        return [Span(owner, *ends) for ends in zip(self.starts[owner].tolist(), self.ends[owner].tolist(), strict=True)]

    def _near(self, span: Span, ahead: int) -> range:
        """The numbers of the key's events that meet a span, ended within the leeway before it, or start soon after."""
        owner, first, last = span
        return range(self.ends[owner].searchsorted(first - LEEWAY), self.starts[owner].searchsorted(last + ahead + 1))

    def is_false(self, page: Page) -> bool:
        return not self._near(page.span, LEEWAY)

    def missed_by(self, pages: Sequence[Page]) -> list[Span]:
        """A page that is over before an event begins has not found it."""
        found = {(page.span.owner, at) for page in pages for at in self._near(page.span, 0)}
        owners = range(len(self.starts))
        return [span for owner in owners for at, span in enumerate(self.of_key(owner)) if (owner, at) not in found]
