"""Warns about fields that only count upward, such as a row id: every new value of one is a novelty."""

import logging

import numpy as np

from .schema import Schema, covers
from .tables import Key, Table

log = logging.getLogger(__name__)

ROWS_NEEDED = 50
RISING_SHARE = 0.6


class CountingCheck:
    """Looks at the first rows of the first key."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._key: Key = None
        self._rows: list[list[float]] = []

    def see(self, table: Table) -> None:
        if len(self._rows) >= ROWS_NEEDED:
            return
        rows = table.rows
        if table.keys is not None:
            self._key = self._key if self._rows else table.keys[0]
            rows = rows[[key == self._key for key in table.keys]]
        self._rows += rows[: ROWS_NEEDED - len(self._rows)].tolist()
        if len(self._rows) == ROWS_NEEDED:
            self._warn()

    def _warn(self) -> None:
        for name, column in zip(self._schema.features, zip(*self._rows, strict=False), strict=False):
            values = np.array(column)
            values = values[np.isfinite(values)]
            is_counting = (values[1:] >= values[:-1]).all() and (
                values[1:] > values[:-1]
            ).sum() >= RISING_SHARE * ROWS_NEEDED
            if is_counting and not any(covers(counter, name) for counter in self._schema.settings.counters):
                log.warning(
                    "The field %.80r only counts upward, so it will always look new. Leave it out with --ignore, "
                    "watch its rate with --counters, or name it with --time if it is the time.",
                    name,
                )
