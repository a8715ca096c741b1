"""Warns about fields that only count upward, such as a row id: every new value of one is a novelty."""

import logging
from itertools import zip_longest

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

from .batches import Key
from .schema import Schema, covers

log = logging.getLogger(__name__)

ROWS_NEEDED = 50
RISING_SHARE = 0.6
PATIENCE = 500_000  # rows to wait for the first key to have enough


class CountingCheck:
    """Looks at the stream's first rows, for a row id, and at its first key's, for that key's own counters."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._seen = 0
        self._key: Key = None
        self._first_rows: list[list[float]] = []
        self._key_rows: list[list[float]] = []
        self._warned: set[str] = set()

    def see(self, rows: Array, keys: list[Key] | None) -> None:
        if len(self._first_rows) < ROWS_NEEDED:
            self._extend(self._first_rows, rows[:ROWS_NEEDED].tolist())
        if keys and len(self._key_rows) < ROWS_NEEDED and self._seen < PATIENCE:
            self._key = self._key if self._seen else keys[0]
            is_own = np.array(keys, object) == self._key
            self._extend(self._key_rows, rows[is_own][:ROWS_NEEDED].tolist())
        self._seen += len(rows)

    def _extend(self, sample: list[list[float]], rows: list[list[float]]) -> None:
        sample += rows[: ROWS_NEEDED - len(sample)]
        if len(sample) == ROWS_NEEDED:
            for name, column in zip(self._schema.features, zip_longest(*sample, fillvalue=np.nan), strict=False):
                values = np.array(column)
                values = values[np.isfinite(values)]
                rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
                if not falls and rises >= RISING_SHARE * ROWS_NEEDED:
                    self._warn(name)

    def _warn(self, name: str) -> None:
        if name not in self._warned and not any(covers(counter, name) for counter in self._schema.settings.counters):
            self._warned.add(name)
            log.warning(
                "The field %.80r only counts upward, so it will always look new. Leave it out with `ignore=%.80s`, "
                "watch its rate with `counters`, or name it with `time` if it is the time.",
                name, name,
            )  # fmt: skip
