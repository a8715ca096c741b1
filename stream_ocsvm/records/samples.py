"""Records from telemetry formats, which say themselves what series they belong to."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, overload

from stream_ocsvm.engine.runtime.structs import Array

from .keys import series_key, series_labels
from .numbers import as_number
from .table import READ_BATCH

HISTOGRAM = {"count": "rate", "sum": "mean"}  # its fields, and what is watched of each


class Sample(dict[str, Any]):
    """One reading of a series: its numbers and its time, by name.

    `counters` names the fields that count upward, or is None if their type is unknown. A histogram or summary has
    the fields "count" and "sum", both counted from the start of the series. A new `start` tells of a reset.
    `former` is the series as stored state of format 2 names and types it, if that differs.
    """

    __slots__ = ("counters", "former", "is_histogram", "key", "name", "start")

    def __init__(
        self,
        fields: Mapping[str, Any],
        name: str,
        labels: Mapping[str, str],
        counters: Collection[str] | None = (),
        is_histogram: bool = False,
        start: float | None = None,
        former: "Series | None" = None,
    ) -> None:
        super().__init__(fields)
        self.name, self.key = name, series_key(name, tuple(labels.items()))
        self.counters, self.is_histogram, self.start, self.former = counters, is_histogram, start, former

    @property
    def labels(self) -> dict[str, str]:
        return series_labels(self.key)


class Series:
    """What all samples of a series share. A reader keeps one for each series, since lookups go by its identity."""

    __slots__ = ("counters", "former", "is_histogram", "key", "name")

    def __init__(
        self,
        name: str,
        labels: Mapping[str, str],
        counters: Collection[str] | None = (),
        is_histogram: bool = False,
        former: "Series | None" = None,
    ) -> None:
        self.name, self.key = name, series_key(name, tuple(labels.items()))
        self.counters, self.is_histogram, self.former = counters, is_histogram, former

    @property
    def labels(self) -> dict[str, str]:
        return series_labels(self.key)

    def sample(self, fields: Mapping[str, Any]) -> Sample:
        sample = Sample.__new__(Sample)
        sample.update(fields)
        sample.name, sample.key, sample.start = self.name, self.key, None
        sample.counters, sample.is_histogram, sample.former = self.counters, self.is_histogram, self.former
        return sample


@dataclass(slots=True)
class SampleColumns(Sequence[Sample]):
    """Samples of Prometheus's kind, held by column so that none needs to be made."""

    series: list[Series]
    values: Array  # of a histogram, its count
    times: list[Any]  # as they were written, or None
    sums: Array | None = None  # of the histograms, if there are any

    def __len__(self) -> int:
        return len(self.series)

    @overload
    def __getitem__(self, index: int) -> Sample: ...

    @overload
    def __getitem__(self, index: slice) -> "SampleColumns": ...

    def __getitem__(self, index: int | slice) -> "Sample | SampleColumns":
        if isinstance(index, slice):
            sums = None if self.sums is None else self.sums[index]
            return SampleColumns(self.series[index], self.values[index], self.times[index], sums)
        series, value, time = self.series[index], self.values.item(index), self.times[index]
        fields = {} if time is None else {"timestamp": time}
        if series.is_histogram:
            return series.sample(
                fields | {"count": value, "sum": math.nan if self.sums is None else self.sums.item(index)}
            )
        return series.sample(fields | {"value": value})


def are_samples(records: Iterable[Any]) -> bool:
    """Whether the first record that holds a number is a sample."""
    for record in records:
        if isinstance(record, Sample | SampleColumns):
            return True
        if isinstance(record, Mapping) and any(as_number(cell) is not None for cell in record.values()):
            return False
    return False


def batches_of(history: Iterable[Any]) -> Iterator[Sequence[Any]]:
    """Cut a history into batches. It may hold `SampleColumns` in the place of their samples."""
    for is_by_column, items in groupby(history, lambda item: isinstance(item, SampleColumns)):
        if is_by_column:
            yield from items
        else:
            while batch := list(islice(items, READ_BATCH)):
                yield batch
