"""What a replay keeps of each row that was judged (a record, or a window), and which rows each page spans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_ocsvm import InputError, Monitor, MonitorSettings, Outcome
from stream_ocsvm.monitoring import Event
from stream_ocsvm.records import Key, Table, TimeReader

from ..text.dates import CALENDAR
from .spool import Spool

Array = NDArray[Any]

DAY = 86_400
_STRAY_SHARE = 0.005
_TIMES_TO_TRY = 32


@dataclass
class History:
    """Every array has an entry for each row."""

    lines: Array  # of the record, or of the one that closed the window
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
    def __init__(self, settings: MonitorSettings) -> None:
        self._clock = TimeReader(settings.time_format, settings.zone())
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
        has_model = table.rows.shape[1] > 0  # categories alone have no score, and no warm-up that shows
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


class Reason(NamedTuple):
    feature: Any
    aspect: Any
    value: Any
    expected: Any


class Details:
    """What only the report needs: each field's values and band, and the reasons of each alert."""

    def __init__(self, spool: Spool[Array]) -> None:
        self.reasons: dict[int, list[Reason]] = {}  # by row
        self.withheld: dict[int, str] = {}  # by row, what kept it from alerting although it passed the threshold
        # Held by batch, since a column may pass to another field. Each is the parts of the bands by column and row.
        self._spool, self._columns, self._starts = spool, list[dict[str, int]](), [0]

    def add(self, columns: list[str], outcome: Outcome) -> None:
        start, count = self._starts[-1], len(outcome.score)
        if not count:
            return
        for row, alert in zip(np.flatnonzero(outcome.decision < 0).tolist(), outcome.events, strict=True):
            self.reasons[start + row] = [Reason(*map(own.get, Reason._fields)) for own in alert["because"]]
        self.withheld |= {start + row: cause for row, (_, cause) in outcome.withheld.items()}
        part = np.array(outcome.bands) if outcome.bands else np.empty((4, count, 0))
        by_name = {name: at for at, name in enumerate(columns[: part.shape[2]])}
        self._columns.append(self._columns[-1] if self._columns[-1:] == [by_name] else by_name)
        self._spool.append(np.ascontiguousarray(part.transpose(2, 0, 1)))
        self._starts.append(start + count)

    def _pieces(self, rows: Array) -> Iterator[tuple[dict[str, int], Array, Array, slice]]:
        """Yield each part that has some of these ascending rows, their places in it, and their places in `rows`."""
        edges = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            own = slice(edges[number], edges[number + 1])
            yield self._columns[number], self._spool[number], rows[own] - self._starts[number], own

    def fields(self, rows: Array) -> list[str]:
        """Those that have a value in any of these rows."""
        found: dict[str, None] = {}
        for columns, part, inside, _ in self._pieces(rows):
            has_value = np.atleast_1d(np.isfinite(part[:, 0, inside]).any(axis=1))
            found |= {name: None for name, at in columns.items() if has_value[at]}
        return list(found)

    def series(self, field: str, rows: Array) -> Array:
        """Return the value, what was expected, and the band's low and high edge, for each of these rows."""
        series = np.full((4, len(rows)), np.nan)
        for columns, part, inside, own in self._pieces(rows):
            if field in columns:
                series[:, own] = part[columns[field]][:, inside]
        return series


class Span(NamedTuple):
    owner: int
    first: int  # counted among its key's rows
    last: int


class Page(NamedTuple):
    """An incident that opened."""

    incident: Event  # as it closed, or as it stood at the end
    span: Span


def _first_row(incident: Event, lines: Array, by_line: Array, seconds: Array, monitor: Monitor) -> int:
    """One line can hold many rows. A silence is noticed on another key's line, and goes to the row before that."""
    line = incident["source"].get("line", 0)
    start, stop = np.searchsorted(lines, (line, line + 1), sorter=by_line).tolist()
    if start == stop:
        is_reversed = lines[0] > lines[-1]
        return int(by_line[min(start, len(lines) - 1) if is_reversed else max(start - 1, 0)])
    rows = by_line[start:stop]
    try:
        apart = np.abs(seconds[rows] - monitor.seconds_of(incident["started"]))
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
        lines, seconds = history.lines[history.by_key[owner]], history.seconds[history.by_key[owner]]
        by_line = np.argsort(lines, kind="stable")
        for incident in own:
            first = _first_row(incident, lines, by_line, seconds, monitor)
            last = first + (incident["records"] or 2) - 1  # a silence has none, and lasts until its key's next row
            pages.append(Page(incident, Span(owner, first, min(last, len(lines) - 1))))
    return sorted(pages, key=lambda page: history.by_key[page.span.owner][page.span.first])
