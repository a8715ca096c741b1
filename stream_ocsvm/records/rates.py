"""Where a key is one series, turns its counters into rates, and its histogram into a rate and a mean."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .names import MAX_NAMES, any_covers, covers
from .numbers import as_number
from .samples import HISTOGRAM, Sample
from .schema import Schema
from .table import Key, Table

Readings = dict[str, tuple[float, float]]  # each counter's last value and its time


def is_counter(patterns: tuple[str, ...], names: Iterable[str], is_declared: bool) -> bool:
    """Whether a number that goes by these names counts upward. A pattern that starts with "!" says that it does not."""
    named = [pattern for pattern in patterns if any(covers(pattern.removeprefix("!"), name) for name in names)]
    return not any(pattern.startswith("!") for pattern in named) if named else is_declared


class Counts(NamedTuple):
    """What one record has counted."""

    values: dict[str, float]  # by field
    sample: Sample | None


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
    Counts leave a table as it is read, and their rates enter it once its keys are admitted. So only they have readings.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self._patterns = schema, schema.settings.counters
        self.readings: dict[Key, Readings] = {}
        self.counts: dict[int, Counts] = {}  # of the latest table, by row

    def apply(self, table: Table, records: Sequence[Any], first: int = 0) -> dict[int, Collection[str]]:
        """Take the counts out of a table, and return the fields that will be rates, by row."""
        schema, rows, self.counts = self._schema, table.rows, {}
        if not schema.has_samples and not (self._patterns and table.keys and len(schema.features) == 1):
            return {}
        rated: dict[int, Collection[str]] = {}
        for row, index in enumerate(table.used.tolist()):
            sample = record if isinstance(record := records[index], Sample) else None
            series = sample.name if sample else table.keys and table.keys[row]
            names = HISTOGRAM.values() if sample and sample.is_histogram else self._counters(sample, series, rows[row])
            if columns := {name: column for name in names if (column := schema.column_of(name)) is not None}:
                rated[row] = () if sample and sample.is_histogram else names
                self.counts[row] = Counts({name: rows.item(row, column) for name, column in columns.items()}, sample)
                for column in columns.values():
                    rows[row, column] = math.nan
        return rated

    def _counters(self, sample: Sample | None, series: Any, row: Any) -> Collection[str]:
        declared = (sample.counters or ()) if sample else ()
        if not self._patterns or not series:
            return declared
        names = (self._schema.features[column] for column in np.flatnonzero(np.isfinite(row)).tolist())
        own = (name for name in names if not any_covers(self._patterns, name))
        return [name for name in own if is_counter(self._patterns, (series, name), name in declared)]

    def fill(self, table: Table, counted: Mapping[int, Counts]) -> None:
        """Put in the rates of the rows of admitted keys, given the counts by the index of their record."""
        for row, index in enumerate(table.used.tolist()) if counted else ():
            if (counts := counted.get(index)) is not None:
                readings = self.readings.setdefault(table.keys[row] if table.keys else None, {})
                seconds = math.nan if table.seconds is None else table.seconds.item(row)
                for name, rate in self._rates(counts, readings, seconds).items():
                    if name in counts.values:
                        table.rows[row, self._schema.column_of(name)] = rate

    def _rates(self, counts: Counts, readings: Readings, time: float) -> dict[str, float]:
        sample = counts.sample
        own = f"{sample.key} " if sample and (sample.is_histogram or self._schema.settings.key) else ""
        if sample and sample.start is not None:
            if readings.get(own, (sample.start,))[0] != sample.start:
                for name in [name for name in readings if name.startswith(own)]:
                    del readings[name]
            readings[own] = sample.start, math.nan
        if sample and sample.is_histogram:
            (count, seconds), (total, _) = (
                _rise(readings, own + name, _reading(sample.get(name)), time) for name in HISTOGRAM
            )
            return {
                "rate": count / seconds if count >= 0 else math.nan,
                "mean": total / count if count > 0 else math.nan,
            }
        rises = {name: _rise(readings, own + name, value, time) for name, value in counts.values.items()}
        return {name: rise / seconds if rise >= 0 else math.nan for name, (rise, seconds) in rises.items()}
