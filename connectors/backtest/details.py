"""What only the report needs of a replay: each field's values and band, and why each row did or did not alert."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm import Outcome
from stream_ocsvm.records import Key, Sample, SampleColumns, Series

from .history import Array
from .spool import Spool


class Reason(NamedTuple):
    feature: Any
    aspect: Any
    value: Any
    expected: Any


class Lead(NamedTuple):
    """A field in one row."""

    field: str
    value: float
    expected: float
    low: float
    high: float


class Values(NamedTuple):
    """Those of one batch, in the order of its rows. What a row lacks takes no room, since keys differ in series."""

    rows: Array
    fields: Array  # by their numbers
    figures: Array  # for each, the value, what was expected, and the band's low and high edge


class Details:
    def __init__(self, spool: Spool[Values]) -> None:
        self.reasons: dict[int, list[Reason]] = {}  # by row
        self.withheld: dict[int, str] = {}  # by row, what kept it from alerting although it passed the threshold
        self.rates: set[str] = set()  # the series that are counters
        self.counters: dict[Key, Collection[str]] = {}  # where each series is a key, its fields that are
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._spool, self._starts = spool, [0]

    def add(self, columns: list[str], outcome: Outcome) -> None:
        start, rows = self._starts[-1], len(outcome.score)
        if not rows:
            return
        for row, alert in zip(np.flatnonzero(outcome.decision < 0).tolist(), outcome.events, strict=True):
            self.reasons[start + row] = [Reason(*map(own.get, Reason._fields)) for own in alert["because"]]
        self.withheld |= {start + row: cause for row, (_, cause) in outcome.withheld.items()}
        values = self._of_scrapes(outcome) if outcome.series_bands else self._of_records(columns, outcome)
        is_known = np.isfinite(values.figures[:, 0])
        self._spool.append(Values(*(part[is_known] for part in values)))
        self._starts.append(start + rows)

    def note_counters(self, records: Sequence[Any]) -> None:
        series = set(records.series) if isinstance(records, SampleColumns) else records
        self.counters.update((one.key, one.counters or ()) for one in series if isinstance(one, Sample | Series))

    def _numbered(self, names: Iterable[str]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, names), np.int32)

    def _of_records(self, columns: list[str], outcome: Outcome) -> Values:
        figures = np.stack(outcome.bands, axis=2) if outcome.bands else np.empty((0, 0, 4))
        rows, width, _ = figures.shape
        fields = np.tile(self._numbered(columns[:width]), rows)
        return Values(np.arange(rows, dtype=np.int32).repeat(width), fields, figures.reshape(-1, 4))

    def _of_scrapes(self, outcome: Outcome) -> Values:
        scrapes = outcome.series_bands or []
        names = list(chain.from_iterable(scrape.series for scrape in scrapes))
        fields, is_rate = self._numbered(names), np.concatenate([scrape.is_rate for scrape in scrapes])
        firsts = np.unique(fields, return_index=True)[1]
        self.rates.update(names[at] for at in firsts[is_rate[firsts]].tolist())
        rows = np.arange(len(scrapes), dtype=np.int32).repeat([len(scrape.series) for scrape in scrapes])
        parts = zip(*(scrape.bands for scrape in scrapes), strict=True)
        return Values(rows, fields, np.column_stack([np.concatenate(part) for part in parts]))

    def _values(self, rows: Array) -> Iterator[Values]:
        """Yield the values of these ascending rows, a batch at a time. Their `rows` are places among those given."""
        edges = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            values, places = self._spool[number], np.arange(edges[number], edges[number + 1])
            inside = (rows[places] - self._starts[number]).astype(np.int32)
            firsts = values.rows.searchsorted(inside)
            sizes = values.rows.searchsorted(inside, "right") - firsts
            own = np.arange(sizes.sum()) + np.repeat(firsts - (sizes.cumsum() - sizes), sizes)
            yield Values(places.repeat(sizes), values.fields[own], values.figures[own])

    def liveliness(self, rows: Array) -> dict[str, float]:
        """For each field that has a value in these rows, the share of its values that are outside their band."""
        seen, outside = np.zeros((2, len(self._numbers)))
        for _, fields, figures in self._values(rows):
            value, _, low, high = figures.T
            seen += np.bincount(fields, minlength=len(seen))
            outside += np.bincount(fields[(value < low) | (value > high)], minlength=len(seen))
        names = list(self._numbers)
        return {names[number]: outside[number] / seen[number] for number in np.flatnonzero(seen).tolist()}

    def series(self, wanted: Sequence[str], rows: Array) -> Array:
        """Return, by field, the value, what was expected, and the band's low and high edge, for each of these rows."""
        series, places = np.full((len(wanted), 4, len(rows)), np.nan), np.full(len(self._numbers) + 1, -1)
        places[[self._numbers.get(name, -1) for name in wanted]] = range(len(wanted))
        for own_rows, fields, figures in self._values(rows) if wanted else ():
            is_wanted = places[fields] >= 0
            series[places[fields[is_wanted]], :, own_rows[is_wanted]] = figures[is_wanted]
        return series

    def furthest_out(self, rows: Array) -> Lead | None:
        """The field that went furthest from what was expected, in widths of its band."""
        furthest, lead = 0.0, None
        for _, fields, figures in self._values(rows):
            value, expected, low, high = figures.T
            with np.errstate(all="ignore"):
                distance = abs(value - expected) / np.where(value > expected, high - expected, expected - low)
            distance = np.nan_to_num(distance)
            if distance.max(initial=0.0) > furthest:
                at = distance.argmax()
                furthest, lead = distance[at], Lead(list(self._numbers)[fields[at]], *figures[at].tolist())
        return lead
