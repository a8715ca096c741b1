"""State that reading keeps for each key, bounded as the monitor's own is."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from .table import Key

State = TypeVar("State")


class PerKey(Generic[State]):
    """Past `max_keys` the least recently used goes. A state is of a type that msgspec can encode and check."""

    def __init__(self, kind: type[State], create: Callable[[Key], State], max_keys: int) -> None:
        self.by_key: OrderedDict[Key, State] = OrderedDict()
        self.changed: set[Key] = set()
        self._kind, self._create, self._max_keys = kind, create, max_keys
        self._numbers: dict[Key, int] = {}  # of each key's last use, since keys may be restored in any order
        self._is_sorted = True

    def use(self, key: Key, number: int) -> State:
        """Return a key's state, to be changed. `number` is the place of the record or window in the stream."""
        if not self._is_sorted:
            self.by_key = OrderedDict(sorted(self.by_key.items(), key=lambda item: self._numbers[item[0]]))
            self._is_sorted = True
        self._numbers[key] = number
        self.changed.add(key)
        if key in self.by_key:
            self.by_key.move_to_end(key)
        else:
            self.by_key[key] = self._create(key)
            while len(self.by_key) > self._max_keys:
                self.drop(next(iter(self.by_key)))
        return self.by_key[key]

    def drop(self, key: Key) -> None:
        if self.by_key.pop(key, None) is not None:
            del self._numbers[key]
            self.changed.add(key)
            if len(self.changed) > 2 * self._max_keys:  # nobody is asking
                self.changed.intersection_update(self.by_key)

    def copy_of(self, key: Key) -> State | None:
        state = self.by_key.get(key)
        return None if state is None else msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=self._kind)

    def export(self, key: Key) -> tuple[int, State] | None:
        return (self._numbers[key], self.by_key[key]) if key in self.by_key else None

    def restore(self, key: Key, saved: tuple[int, object]) -> None:
        self._numbers[key], self._is_sorted = int(saved[0]), False
        self.by_key[key] = msgspec.convert(saved[1], self._kind)
