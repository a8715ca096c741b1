"""What the monitor keeps for each key, and which keys it keeps."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config import Parameters
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Context, export_context, restore_context
from stream_ocsvm.model.detector import Detector
from stream_ocsvm.records import Key

from .incidents import Event, Incident, ReadTime
from .tracker import Tracker

log = logging.getLogger(__name__)

_ONE_ROW = np.zeros(1, np.intp)
_ONE_ROW.flags.writeable = False


@dataclass(eq=False, slots=True)
class KeyState:
    key: Key
    labels: dict[str, str]
    detectors: list[Detector]  # one for each view
    context: Context | None = None
    last_seen: int = 0  # the number of its latest row among all the monitor's
    tracker: Tracker | None = None
    latest: Incident | None = None  # the anomaly that closed last
    heard_at: float = 0.0  # on the clock of `Silence`
    last_heard: tuple[Any, dict[str, Any]] = (None, {})  # that record's time and source
    silence: Incident | None = None
    is_awaited: bool = True  # False from the start of a silence until the key is heard again
    was_warm: bool = False
    warned: tuple[str, ...] = ()  # the kinds of warning that this process has logged for it

    @property
    def is_warm(self) -> bool:
        self.was_warm = self.was_warm or any(detector.is_warm for detector in self.detectors)
        return self.was_warm

    @property
    def anomaly(self) -> Incident | None:
        """The one that is open."""
        return self.tracker.incident if self.tracker else None

    def closing_lines(self, read_time: ReadTime, outcome: str) -> list[Event]:
        """The lines that would close its open incidents."""
        return [incident.closed(read_time, outcome) for incident in (self.anomaly, self.silence) if incident]

    def export(self) -> dict[str, Any]:
        return {
            "models": [detector.export() for detector in self.detectors],
            "context": export_context(self.context),
            "last_seen": self.last_seen,
            "tracker": self.tracker and self.tracker.export(),
            "latest": self.latest,
            "heard_at": self.heard_at,
            "last_heard": self.last_heard,
            "silence": self.silence,
            "is_awaited": self.is_awaited,
        }

    @classmethod
    def restore(
        cls, saved: dict[str, Any], labels: dict[str, str], parameters: list[Parameters], algorithm: str
    ) -> "KeyState":
        return cls(
            saved["key"],
            labels,
            [Detector.restore(model, own, algorithm) for model, own in zip(saved["models"], parameters, strict=True)],
            restore_context(saved["context"]),
            saved["last_seen"],
            saved["tracker"] and Tracker.restore(saved["tracker"], labels),
            saved["latest"] and Incident.restore(saved["latest"], labels),
            saved["heard_at"],
            tuple(saved["last_heard"]),
            saved["silence"] and Incident.restore(saved["silence"], labels),
            saved["is_awaited"],
        )


class Departure(NamedTuple):
    stream: KeyState
    outcome: str  # for its open incidents: "evicted" or "expired"


@dataclass(slots=True)
class KeyedRows:
    """Row i of a batch belongs to `streams[owners[i]]`."""

    streams: list[KeyState]
    owners: Array
    departures: dict[int, list[Departure]]  # by the row at which they went

    def rows_of(self, owners: Sequence[int]) -> list[Array]:
        """Return the rows of each of these streams, in order."""
        if len(self.streams) == 1:
            return [np.arange(len(self.owners))] * len(owners)
        is_wanted = np.zeros(len(self.streams), bool)
        is_wanted[owners] = True
        rows = np.flatnonzero(is_wanted[self.owners])
        rows = rows[np.argsort(self.owners[rows], kind="stable")]
        starts, stops = (self.owners[rows].searchsorted(owners, side).tolist() for side in ("left", "right"))
        return [rows[start:stop] for start, stop in zip(starts, stops, strict=True)]


class KeyStore:
    """The keys in use, least recently seen first."""

    def __init__(self, max_keys: int, create: Callable[[Key], KeyState]) -> None:
        self.by_key: OrderedDict[Key, KeyState] = OrderedDict()
        self.changed: set[Key] = set()
        self.rows = self.evictions = self.expirations = 0
        self._max_keys, self._create = max_keys, create

    def assign(self, keys: Sequence[Key] | None, count: int, horizons: Mapping[int, int]) -> KeyedRows:
        """Find or create the stream of each of `count` rows.

        At each row of `horizons`, the keys expire whose `last_seen` is at or before the row's horizon.
        """
        first, by_key = self.rows + 1, self.by_key
        self.rows += count
        if horizons and max(horizons.values()) >= next((stream.last_seen for stream in by_key.values()), first):
            return self._assign_one_by_one(keys or [None] * count, first, horizons)
        if keys is None or count == 1:
            key = keys[0] if keys else None
            if key not in by_key and len(by_key) >= self._max_keys:
                return self._assign_one_by_one([key] * count, first, {})
            return KeyedRows([self._touch(key, self.rows)], _ONE_ROW if count == 1 else np.zeros(count, np.intp), {})
        # Python runs once for each key, at its last row, which is also the order to keep them in.
        latest = dict(zip(keys, range(count), strict=True))
        if len(by_key) + len(latest) > self._max_keys:
            newcomers = len(latest) - sum(map(by_key.__contains__, latest))
            if len(by_key) + newcomers > self._max_keys:
                return self._assign_one_by_one(keys, first, {})
        last_rows = np.fromiter(map(latest.__getitem__, keys), np.intp, count)
        is_last = last_rows == np.arange(count)
        streams = list(map(self._touch, compress(keys, is_last.tolist()), (last_rows[is_last] + first).tolist()))
        return KeyedRows(streams, (is_last.cumsum() - 1)[last_rows], {})

    def adopt(self, streams: Iterable[KeyState]) -> None:
        """Hold these streams and no others. If they are more than `max_keys`, the least recently seen go."""
        ranked = sorted(streams, key=lambda stream: stream.last_seen)
        self.by_key = OrderedDict((stream.key, stream) for stream in ranked)
        while len(self.by_key) > self._max_keys:
            self._evict()

    def expire(self, key: Key) -> Departure:
        self.expirations += 1
        if _is_worth_logging(self.expirations):
            log.info(
                "Dropped the key %.80r, which has not been heard for `expire_after` (%d so far).", key, self.expirations
            )
        return Departure(self._drop(key), "expired")

    def _assign_one_by_one(self, keys: Sequence[Key], first: int, horizons: Mapping[int, int]) -> KeyedRows:
        owner: dict[KeyState, int] = {}
        owners = []
        departures: dict[int, list[Departure]] = {}
        for row, key in enumerate(keys):
            owners.append(owner.setdefault(self._touch(key, first + row), len(owner)))
            while row in horizons and (oldest := next(iter(self.by_key.values()))).last_seen <= horizons[row]:
                departures.setdefault(row, []).append(self.expire(oldest.key))
            if len(self.by_key) > self._max_keys:
                departures.setdefault(row, []).append(self._evict())
        return KeyedRows(list(owner), np.array(owners), departures)

    def _touch(self, key: Key, number: int) -> KeyState:
        self.changed.add(key)
        stream = self.by_key.get(key)
        if stream is None:
            stream = self.by_key[key] = self._create(key)
        self.by_key.move_to_end(key)
        stream.last_seen = number
        return stream

    def _drop(self, key: Key) -> KeyState:
        stream = self.by_key.pop(key)
        self.changed.discard(key)
        return stream

    def _evict(self) -> Departure:
        key = next(iter(self.by_key))
        self.evictions += 1
        if _is_worth_logging(self.evictions):
            log.warning(
                "Evicted the key %.80r, the least recently seen, with what it had learned (%d so far). "
                "Raise max_keys from %d to keep more.",
                key, self.evictions, self._max_keys,
            )  # fmt: skip
        return Departure(self._drop(key), "evicted")


def _is_worth_logging(count: int) -> bool:
    return count <= 10 or count % 1000 == 0
