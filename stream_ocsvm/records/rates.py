"""Turns the counters of series into rates, and their histograms into a rate and a mean."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

from .names import MAX_NAMES, any_covers
from .numbers import as_number
from .per_key import PerKey
from .samples import HISTOGRAM, Sample
from .schema import Schema
from .table import Table

Readings = dict[str, tuple[float, float]]  # each counter's last value and its time


def _reading(cell: Any) -> float:
    return math.nan if (number := as_number(cell)) is None else number


def _rise(readings: Readings, name: str, value: float, seconds: float) -> tuple[float, float]:
    """Return how far a counter has moved, and in how many seconds. Without times a record counts as one."""
    before, then = readings.get(name, (math.nan, math.nan))
    if not math.isfinite(value) or seconds == then:  # the next reading covers the rise of a repeated one
        return math.nan, 1.0
    readings[name] = value, seconds
    if len(readings) > MAX_NAMES:  # a key of the settings' own may hold any number of series
        del readings[next(iter(readings))]
    return (math.nan, 1.0) if seconds < then else (value - before, seconds - then if seconds > then else 1.0)


class Rates:
    """For counters that a series declares, or whose series `counters` names. A first reading or a reset has no rate.

    A field that `counters` names is left alone: it is a counter for every key, and the time context takes its rate.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self._patterns = schema, schema.settings.counters
        self.readings = PerKey(Readings, lambda _: {}, schema.settings.max_keys)

    def apply(self, table: Table, records: Sequence[Any], first: int) -> dict[int, Collection[str]]:
        """Change the table's rows, and return the fields that are now rates, by row. `first` numbers its records."""
        schema, rows = self._schema, table.rows
        if not schema.has_samples and not (self._patterns and table.keys and len(schema.features) == 1):
            return {}
        keys = table.keys or [None] * len(rows)
        times = [math.nan] * len(rows) if table.seconds is None else table.seconds.tolist()
        rated: dict[int, Collection[str]] = {}
        for row, index in enumerate(table.used.tolist()):
            sample = record if isinstance(record := records[index], Sample) else None
            series = sample.name if sample else keys[row]
            if sample and sample.is_histogram:
                self._histogram(rows[row], self.readings.use(keys[row], first + index), sample, times[row])
                continue
            names = sample.counters if sample else ()
            if self._patterns:
                if series and any_covers(self._patterns, series):
                    names = [schema.features[column] for column in np.flatnonzero(np.isfinite(rows[row])).tolist()]
                names = [name for name in names if not any_covers(self._patterns, name)]
            if names:
                readings, rated[row] = self.readings.use(keys[row], first + index), names
                for name in names:
                    if (column := schema.column_of(name)) is not None:
                        own = f"{sample.key} {name}" if sample and schema.settings.key else name
                        rise, seconds = _rise(readings, own, rows.item(row, column), times[row])
                        rows[row, column] = rise / seconds if rise >= 0 else math.nan
        return rated

    def _histogram(self, row: Array, readings: Readings, sample: Sample, time: float) -> None:
        (count, seconds), (total, _) = (
            _rise(readings, f"{sample.key} {name}", _reading(sample.get(name)), time) for name in HISTOGRAM
        )
        figures = count / seconds if count >= 0 else math.nan, total / count if count > 0 else math.nan
        for name, figure in zip(HISTOGRAM.values(), figures, strict=True):
            if (column := self._schema.column_of(name)) is not None:
                row[column] = figure
