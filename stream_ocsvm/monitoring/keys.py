"""What the monitor keeps for each key, and which keys it keeps."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from stream_ocsvm.config.parameters import Parameters
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Context
from stream_ocsvm.model.detector import Detector
from stream_ocsvm.records.batches import Key

from .incidents import Incident, Tracker

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class KeyState:
    key: Key
    detectors: list[Detector]  # one for each view
    context: Context | None
    last_seen: int = 0  # the number of its latest record among all the monitor's
    tracker: Tracker | None = None
    heard_at: float = 0.0  # on the clock of `Silence`
    last_heard: tuple[Any, dict[str, Any]] = (None, {})  # that record's time and source
    silence: Incident | None = None

    def incidents(self) -> list[Incident]:
        """Those that are open."""
        return [incident for incident in (self.tracker and self.tracker.incident, self.silence) if incident]

    def export(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "models": [detector.export() for detector in self.detectors],
            "context": self.context and self.context.export(),
            "last_seen": self.last_seen,
            "tracker": self.tracker and self.tracker.export(),
            "heard_at": self.heard_at,
            "last_heard": self.last_heard,
            "silence": self.silence,
        }

    @classmethod
    def restore(cls, saved: dict[str, Any], parameters: Parameters, algorithm: str) -> "KeyState":
        return cls(
            saved["key"],
            [Detector.restore(model, parameters, algorithm) for model in saved["models"]],
            saved["context"] and Context.restore(saved["context"]),
            saved["last_seen"],
            saved["tracker"] and Tracker.restore(saved["tracker"]),
            saved["heard_at"],
            tuple(saved["last_heard"]),
            Incident.restore(saved["silence"]),
        )


@dataclass
class KeyedRows:
    """Row i of a batch belongs to `streams[owners[i]]`."""

    streams: list[KeyState]
    owners: Array
    evicted: dict[int, KeyState]  # by the row that displaced it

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
        self.evictions = 0
        self._max_keys, self._create = max_keys, create

    def assign(self, keys: Sequence[Key] | None, numbers: Array) -> KeyedRows:
        """Find or create each row's stream. `numbers` are the rows' places among all the monitor's records."""
        count = len(numbers)
        if keys is None:
            if None not in self.by_key and len(self.by_key) >= self._max_keys:
                return self._assign_evicting([None] * count, numbers.tolist())
            return KeyedRows([self._touch(None, numbers.item(-1))], np.zeros(count, np.intp), {})
        # Python runs once for each key, at its last row, which is also the order to keep them in.
        latest = dict(zip(keys, range(count), strict=True))
        if len(self.by_key) + len(latest) > self._max_keys:
            newcomers = len(latest) - sum(map(self.by_key.__contains__, latest))
            if len(self.by_key) + newcomers > self._max_keys:
                return self._assign_evicting(keys, numbers.tolist())
        last_rows = np.fromiter(map(latest.__getitem__, keys), np.intp, count)
        is_last = last_rows == np.arange(count)
        streams = list(map(self._touch, compress(keys, is_last.tolist()), numbers[is_last].tolist()))
        return KeyedRows(streams, (is_last.cumsum() - 1)[last_rows], {})

    def adopt(self, streams: Iterable[KeyState]) -> None:
        """Take in saved streams. If `max_keys` has been lowered since, the least recently seen go."""
        self.by_key.update((stream.key, stream) for stream in sorted(streams, key=lambda stream: stream.last_seen))
        while len(self.by_key) > self._max_keys:
            self._evict()

    def _assign_evicting(self, keys: Sequence[Key], numbers: list[int]) -> KeyedRows:
        owner: dict[KeyState, int] = {}
        owners, evicted = [], {}
        for row, key in enumerate(keys):
            is_new = key not in self.by_key
            owners.append(owner.setdefault(self._touch(key, numbers[row]), len(owner)))
            if is_new and len(self.by_key) > self._max_keys:
                evicted[row] = self._evict()
        return KeyedRows(list(owner), np.array(owners), evicted)

    def _touch(self, key: Key, number: int) -> KeyState:
        stream = self.by_key.get(key)
        if stream is None:
            stream = self.by_key[key] = self._create(key)
        self.by_key.move_to_end(key)
        stream.last_seen = number
        self.changed.add(key)
        return stream

    def _evict(self) -> KeyState:
        key, stream = self.by_key.popitem(last=False)
        self.changed.discard(key)
        self.evictions += 1
        if self.evictions <= 10 or self.evictions % 1000 == 0:
            log.warning(
                "Evicted the key %.80r, the least recently seen, with what it had learned (%d so far). "
                "Raise max_keys from %d to keep more.",
                key, self.evictions, self._max_keys,
            )  # fmt: skip
        return stream
