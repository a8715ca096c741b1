"""Records from telemetry formats, which say themselves what series they belong to."""

from collections.abc import Collection, Mapping
from typing import Any

from .keys import series_key, series_labels

HISTOGRAM = {"count": "rate", "sum": "mean"}  # its fields, and what is watched of each


class Sample(dict[str, Any]):
    """One reading of a series: its numbers and its time, by name.

    `counters` names the fields that count upward. A histogram or summary has the fields "count" and "sum",
    both counted from the start of the series.
    """

    __slots__ = ("counters", "is_histogram", "key", "name")

    def __init__(
        self,
        fields: Mapping[str, Any],
        name: str,
        labels: Mapping[str, str],
        counters: Collection[str] = (),
        is_histogram: bool = False,
    ) -> None:
        super().__init__(fields)
        self.name, self.key = name, series_key(name, tuple(labels.items()))
        self.counters, self.is_histogram = counters, is_histogram

    @property
    def labels(self) -> dict[str, str]:
        return series_labels(self.key)
