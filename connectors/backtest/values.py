"""Each field's values and expected band, kept for the charts."""

from collections.abc import Iterator

import numpy as np

from stream_ocsvm import Outcome

from .history import Array


class Values:
    """Held batch by batch, since fields come and go and a column may change hands."""

    def __init__(self) -> None:
        self._parts: list[tuple[dict[str, int], Array]] = []  # columns by name; value, low and high by row and column
        self._starts = [0]

    def add(self, columns: list[str], outcome: Outcome) -> None:
        bands = outcome.bands
        part = np.array([bands.value, bands.low, bands.high]) if bands else np.empty((3, len(outcome.score), 0))
        self._parts.append(({name: at for at, name in enumerate(columns[: part.shape[2]])}, part))
        self._starts.append(self._starts[-1] + part.shape[1])

    def _pieces(self, rows: Array) -> Iterator[tuple[dict[str, int], Array, Array, slice]]:
        """Yield each part that has some of these ascending rows, their places in it, and their places in `rows`."""
        edges = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(edges)):
            own = slice(edges[number], edges[number + 1])
            yield *self._parts[number], rows[own] - self._starts[number], own

    def fields(self, rows: Array) -> list[str]:
        """Those that have a value in any of these rows."""
        found: dict[str, None] = {}
        for columns, part, inside, _ in self._pieces(rows):
            has_value = np.isfinite(part[0, inside]).any(axis=0)
            found |= {name: None for name, at in columns.items() if has_value[at]}
        return list(found)

    def series(self, field: str, rows: Array) -> Array:
        """Return the value, and the band's low and high edge, for each of these rows."""
        series = np.full((3, len(rows)), np.nan)
        for columns, part, inside, own in self._pieces(rows):
            if field in columns:
                series[:, own] = part[:, inside, columns[field]]
        return series
