"""Records from telemetry formats, which say themselves what series they belong to."""

from collections.abc import Collection, Mapping
from typing import Any

from .keys import series_key, series_labels


class Sample(dict[str, Any]):
    """One reading of a series: its numbers by name, and its time under "timestamp".

    `counters` names the fields that count upward. A histogram or summary has the fields "count" and "sum",
    which are watched as "rate" and "mean". They count from the series' start, unless `is_delta` says
    that they, and the counters, cover only the time since its last reading.
    """

    __slots__ = ("counters", "is_delta", "is_histogram", "key", "name")

    def __init__(
        self,
        fields: Mapping[str, Any],
        name: str,
        labels: Mapping[str, str],
        counters: Collection[str] = (),
        is_histogram: bool = False,
        is_delta: bool = False,
    ) -> None:
        super().__init__(fields)
        self.name, self.key = name, series_key(name, tuple(labels.items()))
        self.counters, self.is_histogram, self.is_delta = counters, is_histogram, is_delta

    @property
    def labels(self) -> dict[str, str]:
        return series_labels(self.key)
