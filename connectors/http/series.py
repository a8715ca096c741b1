"""What /series shows: each field's latest value and its band, as Prometheus text.

The main loop publishes a copy of the figures, and the HTTP thread writes them out.
"""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..text.labels import joined, metric_of

if TYPE_CHECKING:
    from stream_ocsvm import Monitor
    from stream_ocsvm.monitoring import Event, Expectations

log = logging.getLogger(__name__)

MOST_SERIES, MOST_LABEL_TEXT = 50_000, 8 << 20  # the text is written once for each of the four figures
SHORTEST_INTERVAL = 0.25  # seconds between copies
MOST_TIME_COPYING = 0.02  # of all the time

_OF_A_FIELD = {
    "value": "The latest value of a field or series; of a counter, its rate.",
    "expected": "What was expected of it.",
    "low": "The bottom of its usual range.",
    "high": "The top of its usual range.",
}
_EXCESS = "How unusual a key's latest record is: 0 is typical, and above 1 alerts."

_Copy = list[tuple[dict[str, str], "Expectations"]]  # for each key: the labels that say whose it is, and its figures


class PublishedSeries:
    """It has a copy for each monitor, by that monitor's `place`."""

    def __init__(self) -> None:
        self._copies: dict[Any, _Copy] = {}  # never changed under a reader
        self._due: dict[Any, float] = {}
        self._has_warned = False

    def publish(self, monitor: "Monitor", incidents: list["Event"], place: Any, labels: Mapping[str, str]) -> None:
        """If there are too many, the keys with `incidents` go first, and then those heard last."""
        if (started := time.monotonic()) < self._due.get(place, 0.0):
            return
        keys, room = dict.fromkeys(reversed(monitor.keys)), MOST_SERIES + 1
        copy: _Copy = []
        for key in dict.fromkeys(line["key"] for line in incidents if line["key"] in keys) | keys:
            latest = monitor.expectations(key)
            if fields := latest.fields[:room]:
                copy.append(({"ocsvm_key": key or "", **labels}, latest._replace(fields=fields)))
            if not (room := room - len(fields)):
                break
        self._copies = self._copies | {place: copy}
        took = (now := time.monotonic()) - started
        self._due[place] = now + max(took * len(self._copies) / MOST_TIME_COPYING, SHORTEST_INTERVAL)

    def forget(self, place: Any) -> None:
        self._copies = {other: copy for other, copy in self._copies.items() if other != place}
        self._due.pop(place, None)

    def text(self) -> bytes:
        excess: dict[str, float] = {}
        fields: dict[str, Any] = {}
        size = 0
        for of_key, of_field, latest, field in self._each_field():
            size += len(of_field)
            if len(fields) == MOST_SERIES or size > MOST_LABEL_TEXT:
                self._warn_of_limit(len(fields))
                break
            excess[of_key], fields[of_field] = latest.excess, field
        families = [
            _family(name, about, {labels: getattr(field, name) for labels, field in fields.items()})
            for name, about in _OF_A_FIELD.items()
        ]
        return "".join([*families, _family("excess", _EXCESS, excess)]).encode()

    def _each_field(self) -> Iterator[tuple[str, str, "Expectations", Any]]:
        for whose, latest in chain.from_iterable(self._copies.values()):
            of_key = _spelt(whose, latest.labels)
            for field in latest.fields:
                ours = {"ocsvm_metric": metric_of(field.name, latest.labels)} | whose
                yield of_key, _spelt(ours, latest.labels | field.labels), latest, field

    def _warn_of_limit(self, count: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("/series is full, so it shows only %s series. To choose them, watch fewer.", f"{count:,}")


def _spelt(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    labels = joined(ours, theirs, reserved="__name__")
    escaped = (value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for value in labels.values())
    return ",".join(map('{}="{}"'.format, labels, escaped))


def _family(name: str, about: str, by_labels: Mapping[str, float]) -> str:
    """A figure that is not known yet is left out, which a chart shows as a gap."""
    name = f"stream_ocsvm_{name}"
    lines = (f"{name}{{{labels}}} {value}\n" for labels, value in by_labels.items() if math.isfinite(value))
    return f"# HELP {name} {about}\n# TYPE {name} gauge\n{''.join(lines)}"
