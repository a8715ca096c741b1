"""The short way to a table for one flat record that is like the one before it."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ocsvm.errors import InputError

from .batches import MAX_KEY_LENGTH
from .packing import NOT_PLAIN, values_getter
from .schema import KEY, SKIPPED, TEXT, TIME, Schema
from .table import Key, Table
from .times import TimeReader

_FIRST = np.zeros(1, np.intp)
_FIRST.flags.writeable = False
_SCALARS = {str, int, float, bool, type(None)}


class Shortcut:
    def __init__(self, schema: Schema, record: dict[str, Any], clock: TimeReader | None) -> None:
        by_role = {schema.roles[name]: name for name in record}
        self._length, self._clock, self._has_key = len(record), clock, bool(schema.settings.key)
        self._key, self._time = by_role.get(KEY), by_role.get(TIME)
        self._others = [
            (name, {str} if schema.roles[name] == TEXT else _SCALARS) for name in record if schema.roles[name] < 0
        ]
        self._shape = 1, len(schema.features)
        self._values_of = values_getter([by_role[column] for column in range(len(schema.features))])
        self._pack_into = struct.Struct(f"{len(schema.features)}d").pack_into

    @classmethod
    def like(cls, record: Any, schema: Schema, clock: TimeReader | None) -> "Shortcut | None":
        """Return None unless the record has each feature once, and nothing that needs more than a look."""
        if type(record) is not dict or not schema.features or not schema.needs_numbers or schema.has_samples:
            return None
        if not record.keys() <= schema.roles.keys():
            return None
        roles = sorted(role for name in record if (role := schema.roles[name]) not in (TEXT, SKIPPED))
        is_plain = all(roles.count(role) <= 1 for role in (KEY, TIME))
        others = [role for role in roles if role not in (KEY, TIME)]
        return cls(schema, record, clock) if is_plain and others == list(range(len(schema.features))) else None

    def read(self, record: Any, keys: Sequence[Key] | None) -> Table | None:
        """Return None if the record must go the long way."""
        if type(record) is not dict or len(record) != self._length:
            return None
        rows: Any = np.empty(self._shape)
        try:
            values = self._values_of(record)
            self._pack_into(rows, 0, *values)
            for name, kinds in self._others:
                if type(record[name]) not in kinds:
                    return None
            if not math.isfinite(math.fsum(values)):
                return None
        except (*NOT_PLAIN, ValueError):  # the last for infinities of both signs
            return None
        if self._has_key:
            keys = (record.get(self._key),)
        if keys is not None and not (type(key := keys[0]) is str and key.isascii() and len(key) <= MAX_KEY_LENGTH):
            return None
        time = record.get(self._time)
        table = Table(_FIRST, rows, None if keys is None else [key], [time], None, [], [], None, 1)
        if self._clock:
            try:
                seconds, offset = self._clock.read(time)
            except InputError:
                return None
            table.seconds, table.offsets = np.array([seconds]), np.array([offset]) if offset else None
        return table
