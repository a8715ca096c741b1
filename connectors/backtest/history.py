"""What a replay keeps of each row that was judged (a record, a window or a scrape), and which rows each page spans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_ocsvm import InputError, Monitor, Outcome
from stream_ocsvm.monitoring import Event
from stream_ocsvm.records import Key, Table, TimeReader

from ..text.dates import CALENDAR

Array = NDArray[Any]

DAY = 86_400
_STRAY_SHARE = 0.005
_TIMES_TO_TRY = 32


@dataclass
class History:
    """Every array has an entry for each row."""

    lines: Array  # of the record, or of the one that closed the window or scrape
    seconds: Array  # NaN where the time is unknown
    owners: Array  # indices into `keys`
    keys: dict[Key, int]
    score: Array
    excess: Array  # 0 for a typical score, 1 at the threshold; past that, too, if an alert was withheld
    alerts: Array
    is_judged: Array  # False during warm-up

    @cached_property
    def by_key(self) -> list[Array]:
        """The rows of each owner, in order."""
        return np.split(np.argsort(self.owners, kind="stable"), np.cumsum(np.bincount(self.owners))[:-1])

    @cached_property
    def is_dated(self) -> Array:
        """Whether a row's time is a date among the others. One from a broken clock would stretch the whole history."""
        is_date = (self.seconds > CALENDAR[0]) & (self.seconds < CALENDAR[1])
        if not is_date.any():
            return is_date
        early = np.quantile(self.seconds[is_date], _STRAY_SHARE, method="higher")
        late = np.quantile(self.seconds[is_date], 1 - _STRAY_SHARE, method="lower")
        return is_date & (self.seconds >= 2 * early - late) & (self.seconds <= 2 * late - early)

    @property
    def has_times(self) -> bool:
        return bool(self.is_dated.mean() >= 0.9 and np.ptp(self.seconds[self.is_dated]) > 0)

    @cached_property
    def days(self) -> float | None:
        """For how long something could page: from the end of the first warm-up."""
        seconds = self.seconds[self.is_dated & self.is_judged]
        return float(np.ptp(seconds)) / DAY or None if self.has_times and len(seconds) else None


class Recorder:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._clock = monitor, TimeReader(monitor.settings.time_format, monitor.settings.zone())
        self._keys: dict[Key, int] = {}
        self._parts: list[tuple[Array, ...]] = []

    def _seconds(self, table: Table) -> Array:
        """No verdict depends on the time unless a setting says so. If it is unreadable, the backtest goes by line."""
        if table.seconds is not None:
            return table.seconds
        # Failing is slow, so the first few times speak for the batch.
        first = self._clock.read_many(table.times[:_TIMES_TO_TRY], {})[0]
        rest = table.times[_TIMES_TO_TRY:]
        is_worth_reading = rest and np.isfinite(first).any()
        return np.append(first, self._clock.read_many(rest, {})[0] if is_worth_reading else np.full(len(rest), np.nan))

    def add(self, lines: Array, outcome: Outcome) -> None:
        """`lines` has an entry for each row of the outcome."""
        if not len(lines):
            return
        table = outcome.table
        owners = np.broadcast_to(
            [self._keys.setdefault(key, len(self._keys)) for key in table.keys or [None]], len(lines)
        )
        has_model = table.rows.shape[1] > 0 or self._monitor.by_scrape  # categories alone show no warm-up
        alerts = outcome.decision < 0
        is_judged = ~np.isnan(outcome.excess) | alerts | (not has_model)
        excess = outcome.excess.copy()
        excess[list(outcome.withheld)] = [true_excess for true_excess, _ in outcome.withheld.values()]
        self._parts.append((lines, self._seconds(table), owners, outcome.score, excess, alerts, is_judged))

    def history(self) -> History:
        if not self._parts:
            raise InputError("No record gave a row to judge. A counter needs two readings; give a longer history.")
        lines, seconds, owners, *verdicts = map(np.concatenate, zip(*self._parts, strict=True))
        return History(lines, seconds, owners, self._keys, *verdicts)


class Span(NamedTuple):
    owner: int
    first: int  # counted among its key's rows
    last: int


class Page(NamedTuple):
    """An incident that opened."""

    incident: Event  # as it closed, or as it stood at the end
    span: Span  # of its alerts. A silence or drift has none, and is graded by its start.
    through: int  # the last of its key's rows for which it held


class _Finder:
    """Finds the row of one key that an incident's line means."""

    def __init__(self, history: History, owner: int, monitor: Monitor) -> None:
        self._lines, self._seconds = history.lines[history.by_key[owner]], history.seconds[history.by_key[owner]]
        self._by_line, self._monitor = np.argsort(self._lines, kind="stable"), monitor

    def row(self, source: dict[str, Any], time: Any) -> int:
        """One line can hold many rows. A silence is noticed on another key's line, and goes to the row before that."""
        lines, line = self._lines, source.get("line", 0)
        start, stop = np.searchsorted(lines, (line, line + 1), sorter=self._by_line).tolist()
        if start == stop:
            is_reversed = lines[0] > lines[-1]
            return int(self._by_line[min(start, len(lines) - 1) if is_reversed else max(start - 1, 0)])
        rows = self._by_line[start:stop]
        try:
            apart = np.abs(self._seconds[rows] - self._monitor.seconds_of(time))
        except InputError:
            return int(rows[0])
        return int(rows[np.nan_to_num(apart, nan=np.inf).argmin()])


def placed(incidents: Sequence[Event], history: History, monitor: Monitor) -> list[Page]:
    """In the order in which they began."""
    by_owner = defaultdict(list)
    for incident in incidents:
        by_owner[history.keys[incident["key"]]].append(incident)
    pages = []
    for owner, own in by_owner.items():
        finder, end = _Finder(history, owner, monitor), len(history.by_key[owner]) - 1
        for incident in own:
            first = finder.row(incident["source"], incident["started"])
            through = last = min(first + (incident["records"] or 2) - 1, end)
            if not incident["records"]:
                is_open = incident["outcome"] == "open"
                through = end if is_open else max(finder.row(incident["last_source"], incident["ended"]), last)
            pages.append(Page(incident, Span(owner, first, last), through))
    return sorted(pages, key=lambda page: history.by_key[page.span.owner][page.span.first])
