"""The numbers behind the report's charts, which report.js draws. Their size is bounded, whatever the input."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.messages import printable
from ..text.wording import counted
from .history import Array, History, Page, Span
from .replay import Replay

MOST_KEYS = 60
MOST_FIELDS, MOST_SERIES = 32, 240  # for one key, and for all together
MOST_POINTS = 60_000  # in one chart, which must still pan smoothly
MOST_BYTES, BYTES_FOR_ALL_KEYS = 3_200_000, 300_000

_MARGIN = 60  # rows on each side of an incident, at the least
_FEWEST_FOR_DETAIL = 16  # points for one incident
_LARGEST = 1e30  # well within single precision
_JUST_PAST = 1.001
_LONGEST_NAME = 200

Section = dict[str, Any]


def surroundings(first: int, last: int, count: int) -> tuple[int, int]:
    """The first and last of `count` rows to show when zooming in on some of them."""
    margin = max(_MARGIN, last - first)
    return max(first - margin, 0), min(last + margin, count - 1)


class Thinner:
    """Cuts a series down without losing a spike: each bucket of rows keeps its lowest and highest value, in order.

    `x` is sorted. `details` are spans of rows, the most important first, whose surroundings share half of the points.
    """

    def __init__(self, x: Array, details: Sequence[tuple[int, int]], points: int) -> None:
        self._starts = np.arange(len(x)) if len(x) <= points else _bucket_starts(x, details, points)
        self._sizes = np.diff(self._starts, append=len(x))
        self._is_kept = np.column_stack([self._sizes > 0, self._sizes > 1]).ravel()  # a lone row is one point
        self.is_whole = len(x) <= points
        self.x = self._paired(x[self._starts], x[self._starts + self._sizes - 1])

    def _paired(self, first: Array, second: Array) -> Array:
        return np.column_stack([first, second]).ravel()[self._is_kept]

    def _first_with(self, values: Array, wanted: Array) -> Array:
        rows = np.where(values == np.repeat(wanted, self._sizes), np.arange(len(values)), len(values))
        return np.minimum.reduceat(rows, self._starts)

    def extremes(self, values: Array) -> Array:
        lowest, highest = np.fmin.reduceat(values, self._starts), np.fmax.reduceat(values, self._starts)
        is_rising = self._first_with(values, lowest) <= self._first_with(values, highest)
        return self._paired(np.where(is_rising, lowest, highest), np.where(is_rising, highest, lowest))

    def envelope(self, low: Array, high: Array) -> tuple[Array, Array]:
        lowest, highest = np.fmin.reduceat(low, self._starts), np.fmax.reduceat(high, self._starts)
        return self._paired(lowest, lowest), self._paired(highest, highest)


def _detail_starts(first: int, last: int, count: int, points: int) -> Array:
    """Every row of the surroundings if they fit. Otherwise every row near the onset, and buckets for the rest."""
    start, end = surroundings(first, last, count)
    if end - start + 3 <= points:
        return np.arange(start, end + 2)
    reach = points // 4 - 2
    spread = np.linspace(start, end + 1, reach).astype(np.intp)
    return np.concatenate([spread, np.arange(max(first - reach, 0), first + reach + 1), [last + 1]])


def _bucket_starts(x: Array, details: Sequence[tuple[int, int]], points: int) -> Array:
    for_details = points // 2 if details else 0
    overview = np.searchsorted(x, np.linspace(x[0], x[-1], (points - for_details) // 2, endpoint=False))
    details = details[: for_details // _FEWEST_FOR_DETAIL]
    starts = [_detail_starts(first, last, len(x), for_details // len(details)) for first, last in details]
    edges = np.unique(np.concatenate([overview, *starts]))
    return edges[edges < len(x)]


def merged(starts: Array, ends: Array, most: int) -> Array:
    """Return at most so many spans as pairs, by joining those that overlap and then those that are closest."""
    if not len(starts):
        return np.empty((0, 2))
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gaps = starts[1:] - ends[:-1]
    widest = np.argsort(-gaps, kind="stable")[: most - 1]
    breaks = np.sort(widest[gaps[widest] > 0])
    return np.column_stack([starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]])


class Zoom(NamedTuple):
    """What the charts show when a row of a table is picked."""

    section: int
    start: float
    end: float


def caption(name: str) -> str:
    return printable(name[:_LONGEST_NAME])


def _packed(numbers: Array, kind: str) -> str:
    return base64.b64encode(numbers.astype(kind).tobytes()).decode()


def _single(numbers: Array) -> str:
    return _packed(np.clip(numbers, -_LARGEST, _LARGEST), "<f4")


def _positions(history: History) -> Array:
    """Each row's time in milliseconds if nearly all have one, or else its line."""
    if not history.has_times:
        return history.lines.astype(float)
    rows = np.arange(len(history.lines))
    return 1000 * np.interp(rows, rows[history.is_dated], history.seconds[history.is_dated])


class Charts:
    """`listed` is what the reader can zoom into, the most important first."""

    def __init__(self, replay: Replay, listed: Sequence[Span]) -> None:
        self._replay, self._history = replay, replay.history
        self._x = _positions(replay.history)
        self.limits = float(self._x.min()), float(max(self._x.max(), self._x.min() + 1))
        self._pages: defaultdict[int, list[Page]] = defaultdict(list)
        for page in replay.pages:
            self._pages[page.span.owner].append(page)
        self._listed = listed
        self.owners = self._noisiest()[:MOST_KEYS]
        self._has_overview = len(self._history.keys) > 1

    def _noisiest(self) -> list[int]:
        history = self._history
        alerts = np.bincount(history.owners[history.alerts], minlength=len(history.keys))
        return sorted(history.keys.values(), key=lambda owner: (-len(self._pages[owner]), -alerts[owner]))

    def _on_axis(self, span: Span) -> tuple[float, float]:
        start, end = sorted(self._x[self._history.by_key[span.owner][[span.first, span.last]]].tolist())
        return start, end

    def _shaded(self, page: Page) -> tuple[float, float]:
        start, end = self._on_axis(page.span)
        is_unheard_since = page.incident["cause"] == "silence" and page.span.first == page.span.last
        return start, self.limits[1] if is_unheard_since else end

    def zoom(self, span: Span) -> Zoom:
        """A key that has no charts of its own is shown among all keys."""
        owner, first, last = span
        start, end = self._on_axis(Span(owner, *surroundings(first, last, len(self._history.by_key[owner]))))
        section = self.owners.index(owner) + self._has_overview if owner in self.owners else 0
        return Zoom(section, start, end) if start < end else Zoom(section, *self.limits)

    def _shading(self, owners: Sequence[int], most: int) -> Section:
        truth = self._replay.truth
        spans = {
            "incidents": [self._shaded(page) for owner in owners for page in self._pages[owner]],
            "events": [self._on_axis(span) for owner in owners for span in truth.events.of_key(owner)] if truth else [],
        }
        pairs = {name: np.array(own, float).reshape(-1, 2) for name, own in spans.items()}
        return {name: _packed(merged(own[:, 0], own[:, 1], most), "<f8") for name, own in pairs.items()}

    def _telling_fields(self, owner: int, most: int) -> tuple[list[str], int]:
        """The fields most often blamed, in their own order, and how many others there are."""
        fields = self._replay.values.fields(self._history.by_key[owner])
        blame = Counter(cause["feature"] for page in self._pages[owner] for cause in page.incident["because"])
        chosen = set(sorted(fields, key=lambda field: -blame[field])[:most])
        return [field for field in fields if field in chosen], len(fields) - len(chosen)

    def _series(self, field: str, rows: Array, order: Array, thinner: Thinner) -> Section:
        series = self._replay.values.series(field, rows)[:, order]
        series = np.clip(np.where(np.isfinite(series), series, np.nan), -_LARGEST, _LARGEST)
        offset = float(np.nanmedian(series[0]))  # single precision would lose a small move on a large value
        value, low, high = series - offset
        low, high = thinner.envelope(low, high)
        lines = {"value": thinner.extremes(value), "low": low, "high": high}
        return {"name": caption(field), "offset": offset} | {name: _single(line) for name, line in lines.items()}

    def _section(
        self, rows: Array, owners: Sequence[int], fields: list[str], details: Sequence[Span], size: int
    ) -> Section:
        history = self._history
        # A point has its place, its excess, a share of the shading, and three numbers for each field.
        points = min(size // (8 + 4 + 4 + 12 * len(fields)), MOST_POINTS)
        order = np.argsort(self._x[rows], kind="stable")
        x = self._x[rows[order]]
        spans = [(int(x.searchsorted(start)), int(x.searchsorted(end))) for start, end in map(self._on_axis, details)]
        thinner = Thinner(x, spans, points)
        # A tolerance can excuse a row past the threshold, and a category can alert short of it.
        excess = np.where(
            history.alerts[rows], np.fmax(history.excess[rows], _JUST_PAST), history.excess[rows].clip(max=1)
        )
        return {
            "x": _packed(thinner.x, "<f8"),
            "isWhole": thinner.is_whole,
            "excess": _single(thinner.extremes(excess[order])),
            "fields": [self._series(field, rows, order, thinner) for field in fields],
            **self._shading(owners, points // 8),
        }

    def key_name(self, owner: int) -> str:
        key = list(self._history.keys)[owner]
        return "Records without a key" if key is None else caption(key)

    def sections(self) -> list[Section]:
        """One for each key that can be picked, after one for all keys if there are several."""
        history, sections = self._history, []
        size = MOST_BYTES // len(self.owners)
        if self._has_overview:
            overview = self._section(
                np.arange(len(self._x)), range(len(history.keys)), [], self._listed, BYTES_FOR_ALL_KEYS
            )
            sections.append(overview | {"title": "All keys", "fieldsLeftOut": 0})
        for owner in self.owners:
            fields, left_out = self._telling_fields(owner, min(MOST_FIELDS, MOST_SERIES // len(self.owners)))
            title = f"{self.key_name(owner)}: {counted(len(self._pages[owner]), 'page')}"
            details = [span for span in self._listed if span.owner == owner]
            section = self._section(history.by_key[owner], [owner], fields, details, size)
            sections.append(section | {"title": title, "fieldsLeftOut": left_out})
        return sections
