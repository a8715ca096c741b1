"""Cuts a long series down to a number of points, without losing a spike, and keeps the most detail near incidents."""

from collections.abc import Sequence

import numpy as np

from .history import Array

_MARGIN = 60  # rows on each side of an incident, at the least
_FEWEST_FOR_DETAIL = 16  # points for one incident


def surroundings(first: int, last: int, count: int) -> tuple[int, int]:
    """The first and last of `count` rows to show when zooming in on some of them."""
    margin = max(_MARGIN, last - first)
    return max(first - margin, 0), min(last + margin, count - 1)


class Thinner:
    """Splits rows into buckets, of which each keeps its lowest and highest value, in their order.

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
