"""Lets a new replica's series start from what the same series of its siblings or its predecessor have taught.

Series are kin if they have the same role: the same metric and labels, but for those that name a replica. A pod is often
a key of its own, so the series of a pod also have kin in the keys that have its key's role.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from stream_ocsvm.features import forecasts
from stream_ocsvm.records import Key
from stream_ocsvm.records.keys import series_key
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
        labels = self._labels_of(state.key)
        if (role := _role("key", labels)) != series_key("key", tuple(labels.items())) and role != "key":
            self._keys.setdefault(role, WeakValueDictionary())[state.key] = state
        return state

    def sibling_keys(self, state: KeySeries, names: Sequence[str]) -> list[KeySeries]:
        """Return the other keys in which any of these new series may have warm kin."""
        labels = self._labels_of(state.key)
        if not _is_of_pod(labels) and not any("pod" in name for name in names):
            return []
        siblings = self._keys.get(_role("key", labels), WeakValueDictionary()).values()
        return [other for other in siblings if other.scrapes > self._warmup and other is not state]

    def bequeath(self, state: KeySeries, names: Sequence[str], first: int, siblings: Sequence[KeySeries]) -> None:
        """Start the series that have just been given the slots from `first` on, where their kin agree."""
        if state.scrapes <= self._warmup and not siblings:
            state.by_role = None
            return
        is_indexed, is_pod = state.by_role is not None, _is_of_pod(self._labels_of(state.key))
        latest = sorted(
            siblings, key=lambda other: (other.roster.latest_time > 0 and other.roster.latest_time, other.key)
        )
        for slot, name in enumerate(names, first):
            metric, labels = metric_and_labels(name)
            role = _role(metric, labels)
            if is_indexed:
                _by_role(state).setdefault(role, []).append(slot)
            asked = [*latest[-MOST_KIN:], state] if is_pod or _is_of_pod(labels) else [state]
            kin = [one for other in asked for one in self._kin_in(other, role)]
            if donor := _donor(kin[-MOST_KIN:]):
                self._inherit(state, slot, donor)

    def _kin_in(self, state: KeySeries, role: str) -> Iterable[Kin]:
        """One in trouble or on trial itself is passed over, and so is one that only rises, like an uptime."""
        roster = state.roster
        for slot in _by_role(state).get(role, [])[-4 * MOST_KIN :]:
            _, level, low, high = roster.latest[slot].tolist()
            is_settled = roster.seen[slot] > self._warmup and not (roster.blame[slot] or roster.trial[slot])
            if is_settled and level == level and (roster.forecaster[slot] < 0 or roster.has_fallen[slot]):
                yield Kin(level, high - low, state, slot)

    def _inherit(self, state: KeySeries, slot: int, donor: Kin) -> None:
        roster, source = state.roster, donor.state.roster
        for name in ("seen", "constant", "constant_count", "constant_times", "liveliness", "has_fallen"):
            getattr(roster, name)[slot] = getattr(source, name)[donor.slot]
        roster.trial[slot], state.has_heirs = self._warmup + 1, True
        if forecaster := donor.state.forecaster_of(donor.slot):
            roster.forecaster[slot] = roster.forecasters
            roster.forecasters += 1
            state.forecasters.append(forecasts.inherited(forecaster))


def _donor(kin: list[Kin]) -> Kin | None:
    """Return the middle one, if they agree."""
    if not kin:
        return None
    ranked = sorted(kin, key=lambda one: one.level)
    low, high = ranked[0].level, ranked[-1].level
    allowed = max(min(one.reach for one in kin), (1 - 1 / AGREEMENT) * max(abs(low), abs(high)))
    return ranked[len(ranked) // 2] if high - low <= allowed else None
