"""Lets a new replica's series start from what the same series of its siblings or its predecessor have taught.

Series are kin if they have the same role: the same metric and labels, but for those that name a replica. A pod is often
a key of its own, so the series of a pod also have kin in the keys that have its key's role.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple
from weakref import WeakValueDictionary

from stream_ocsvm.engine.series.roster import TIME
from stream_ocsvm.features import forecasts
from stream_ocsvm.records import Key
from stream_ocsvm.records.keys import series_key, series_labels
from stream_ocsvm.records.scrapes import metric_and_labels

from .series_state import KeySeries

# A label names a replica if it has one of these words.
REPLICA_WORDS = frozenset({
    "pod", "replica", "replicaset", "instance", "task", "worker", "server", "host", "hostname", "node", "ip", "pid",
    "uid", "id", "hash", "image", "version", "revision",
})  # fmt: skip
MOST_KIN = 8  # the latest are asked
AGREEMENT = 1.5  # their levels are within this factor, or within each other's usual range

Labels = Mapping[str, str]


class Kin(NamedTuple):
    level: float
    reach: float  # of its usual range
    time: float  # of its latest reading
    state: KeySeries
    slot: int


@lru_cache(maxsize=1024)
def _words(label: str) -> frozenset[str]:
    return frozenset(re.split(r"[._-]", label.lower()))


def _role(metric: str, labels: Labels) -> str:
    return series_key(metric, tuple(label for label in labels.items() if REPLICA_WORDS.isdisjoint(_words(label[0]))))


def _is_of_pod(labels: Iterable[str]) -> bool:
    return any("pod" in _words(label) for label in labels)


def _by_role(state: KeySeries) -> dict[str, list[int]]:
    if state.by_role is None:
        state.by_role = {}
        for name, slot in state.slots.items():
            state.by_role.setdefault(_role(*metric_and_labels(name)), []).append(slot)
    return state.by_role


class Kinship:
    def __init__(self, labels_of: Callable[[Key], Labels], warmup: int) -> None:
        self._labels_of, self._warmup = labels_of, warmup
        self._keys: dict[str, WeakValueDictionary[Key, KeySeries]] = {}  # by role

    def enrol(self, state: KeySeries) -> KeySeries:
        """Make a key known to its siblings, if it is a replica and has had time to learn."""
        labels = self._labels_of(state.key) if state.scrapes > self._warmup else {}
        if (role := _role("key", labels)) != series_key("key", tuple(labels.items())):
            self._keys.setdefault(role, WeakValueDictionary())[state.key] = state
        return state

    def names_pod(self, state: KeySeries, name: str) -> bool:
        return _is_of_pod(self._labels_of(state.key)) or ("pod" in name.lower() and _is_of_pod(series_labels(name)))

    def sibling_keys(self, state: KeySeries, names: Iterable[str]) -> list[KeySeries]:
        """Return the other keys in which any of these series may have kin."""
        siblings = self._keys.get(_role("key", self._labels_of(state.key))) if self._keys else None
        if not siblings or not any(self.names_pod(state, name) for name in names):
            return []
        return [other for other in siblings.values() if other is not state]

    def bequeath(self, state: KeySeries, names: Sequence[str], first: int, siblings: Sequence[KeySeries]) -> None:
        """Start the series that have just been given the slots from `first` on, where their kin agree."""
        if state.scrapes <= self._warmup and not siblings:
            state.by_role = None
            return
        roles, is_indexed = [_role(*metric_and_labels(name)) for name in names], state.by_role is not None
        for slot, role in enumerate(roles, first) if is_indexed else ():
            _by_role(state).setdefault(role, []).append(slot)
        latest = sorted(siblings, key=_recency, reverse=True)
        for slot, (name, role) in enumerate(zip(names, roles, strict=True), first):
            asked = chain([state], latest if latest and self.names_pod(state, name) else ())
            kin = list(islice((one for other in asked for one in self._kin_in(other, role)), MOST_KIN))
            # One that went long ago tells of another time of day.
            newest = max((one.time for one in kin), default=0.0)
            if donor := _donor([one for one in kin if not newest - one.time > one.state.patience(one.slot)]):
                self._inherit(state, slot, donor)

    def replaced(self, state: KeySeries, slots: Iterable[int], siblings: Sequence[KeySeries]) -> list[int]:
        """Return those of these series that have gone whose kin are still there, and can teach the same."""
        names, live = list(state.slots), [other for other in (state, *siblings) if not other.roster.is_gone]
        live.sort(key=_recency, reverse=True)

        def is_replaced(slot: int) -> bool:
            role, own = _role(*metric_and_labels(names[slot])), _kin(state, slot)
            kin = (one for other in live for one in self._kin_in(other, role) if other.is_heard(one.slot))
            return any(_donor([own, one]) for one in islice(kin, MOST_KIN))

        return list(filter(is_replaced, slots))

    def _kin_in(self, state: KeySeries, role: str) -> Iterable[Kin]:
        """The latest first. One that is in trouble is passed over, and so is one that only rises, like an uptime."""
        roster = state.roster
        for slot in reversed(_by_role(state).get(role, ())):
            is_settled = roster.seen[slot] > self._warmup and not roster.blame[slot]
            is_level = roster.forecaster[slot] < 0 or roster.has_fallen[slot]
            if is_settled and is_level and math.isfinite((one := _kin(state, slot)).level):
                yield one

    def _inherit(self, state: KeySeries, slot: int, donor: Kin) -> None:
        roster, source = state.roster, donor.state.roster
        for name in ("seen", "constant", "liveliness", "has_fallen", "rises"):
            getattr(roster, name)[slot] = getattr(source, name)[donor.slot]
        roster.trial[slot], state.has_heirs = self._warmup + 1, True
        if forecaster := donor.state.forecaster_of(donor.slot):
            roster.forecaster[slot] = roster.forecasters
            roster.forecasters += 1
            state.forecasters.append(forecasts.inherited(forecaster))


def _kin(state: KeySeries, slot: int) -> Kin:
    _, level, low, high = state.roster.latest[slot].tolist()
    return Kin(level, high - low, state.roster.reading.item(slot, TIME), state, slot)


def _recency(state: KeySeries) -> tuple[float, str]:
    return state.roster.latest_time if state.roster.latest_time > 0 else 0.0, state.key or ""


def _donor(kin: list[Kin]) -> Kin | None:
    """Return the middle one, if they agree."""
    if not kin:
        return None
    ranked = sorted(kin, key=lambda one: one.level)
    low, high = ranked[0].level, ranked[-1].level
    allowed = max(min(one.reach for one in kin), (1 - 1 / AGREEMENT) * max(abs(low), abs(high)))
    return ranked[len(ranked) // 2] if high - low <= allowed else None
