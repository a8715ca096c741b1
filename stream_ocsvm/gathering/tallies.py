"""What is kept of the records in an open window. It is bounded, and the same however they were batched."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec import Struct

EXACT_VALUES = 1024  # a window with more values of a field keeps them in buckets
MOST_BUCKETS = 1024
FINEST_BUCKET = 8  # bits of a value that its bucket keeps: within 0.4%
MOST_NAMES = 100  # values of a category that are told apart
OTHER = "(other)"  # stands for all further ones


class Distribution(NamedTuple):
    """One field's values in a closed window."""

    size: int
    mean: float
    variance: float
    values: list[float]  # ascending
    ranks: Sequence[int]  # how many values are at most each of those

    def quantile(self, level: float) -> float:
        return self.values[bisect_left(self.ranks, level * self.size)]

    def count_above(self, limit: float) -> int:
        place = bisect_right(self.values, limit)
        return self.size - self.ranks[place - 1] if place else self.size


class Numbers(Struct, array_like=True):
    """A quantile sketch whose buckets widen with their values. It folds at fixed counts, never at a batch's end."""

    latest: list[float] = []
    size: int = 0  # of those that are folded, as is all below
    mean: float = 0.0
    squares: float = 0.0  # the sum of squared deviations
    buckets: dict[float, int] = {}
    bits: int = FINEST_BUCKET

    def add(self, values: list[float]) -> None:
        self.latest += values
        if len(self.latest) > EXACT_VALUES:
            stop = (len(self.latest) - 1) // EXACT_VALUES * EXACT_VALUES
            for start in range(0, stop, EXACT_VALUES):
                self._fold(self.latest[start : start + EXACT_VALUES])
            del self.latest[:stop]

    def _fold(self, values: list[float]) -> None:
        mean, squares = _moments(values)
        size, shift = self.size + len(values), mean - self.mean
        self.squares += squares + shift * shift * self.size * len(values) / size
        self.size, self.mean = size, self.mean + shift * len(values) / size
        points = np.array([*self.buckets, *values])
        counts = np.concatenate([list(self.buckets.values()), np.ones(len(values))])
        while True:
            fraction, exponent = np.frexp(points)
            rounded = np.ldexp(np.round(np.ldexp(fraction, self.bits)), exponent - self.bits)
            centres, places = np.unique(rounded, return_inverse=True)
            if len(centres) <= MOST_BUCKETS or self.bits == 1:
                break
            self.bits -= 1
        self.buckets = dict(zip(centres.tolist(), np.bincount(places, counts).astype(int).tolist(), strict=True))

    def closed(self) -> Distribution:
        if not self.size:
            values = sorted(self.latest)
            mean, squares = _moments(values)
            return Distribution(len(values), mean, squares / len(values), values, range(1, len(values) + 1))
        self._fold(self.latest)
        ranks = list(accumulate(self.buckets.values()))
        return Distribution(self.size, self.mean, self.squares / self.size, list(self.buckets), ranks)


def _moments(values: list[float]) -> tuple[float, float]:
    """Return the mean, which is exact for a field that stands still, and the sum of squared deviations."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return values[0], 0.0
    mean = math.fsum(values) / len(values)
    return mean, math.dist(values, [mean] * len(values)) ** 2


class Tally(Struct, array_like=True):
    """One key's records in one window."""

    count: int = 0
    numbers: dict[str, Numbers] = {}  # by field
    names: dict[str, dict[str, int]] = {}  # by category, how often each value came

    def add_numbers(self, field: str, values: list[float]) -> None:
        numbers = self.numbers.get(field) or Numbers()
        numbers.add(values)
        self.numbers[field] = numbers

    def add_names(self, field: str, values: list[str | None]) -> None:
        """The values that come first are the ones that are told apart."""
        counts = self.names.setdefault(field, {})
        for value, count in Counter(values).items():
            if value is not None:
                name = value if value in counts or len(counts) < MOST_NAMES else OTHER
                counts[name] = counts.get(name, 0) + count
