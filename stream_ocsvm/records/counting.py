"""Warns about fields that only count upward, such as a row id: every new value of one is a novelty."""

import logging
import math
from dataclasses import dataclass, field

from .keys import series_name
from .names import any_covers, listed
from .schema import Schema
from .table import Key, Table

log = logging.getLogger(__name__)

ROWS_NEEDED = 50
MOST_STANDSTILLS = 20  # among those rows
MOST_WARNINGS = 20


@dataclass(slots=True)
class _Run:
    """The first rows of a stream or key."""

    rows: int = 0
    suspects: dict[int, tuple[float, int]] = field(default_factory=dict)  # by column: its last value, and its rises

    def see(self, row: list[float]) -> bool:
        """Return whether the run is over, leaving as suspects the columns that only count upward."""
        if not self.rows:
            self.suspects = {column: (value, 0) for column, value in enumerate(row) if math.isfinite(value)}
        self.rows += 1
        for column, (last, rises) in list(self.suspects.items()):
            self.suspects[column] = (row[column], rises + 1) if row[column] > last else (last, rises)
            if row[column] < last or self.rows - self.suspects[column][1] > MOST_STANDSTILLS:
                del self.suspects[column]
        return self.rows >= ROWS_NEEDED or not self.suspects


class CountingCheck:
    """Looks at the stream's first rows, for a row id, and at each key's, for that key's own counters."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._stream: _Run | None = _Run()
        self._runs: dict[Key, _Run] = {}
        self._done: set[Key] = set()
        self._of_stream: set[str] = set()  # fields already warned of for all keys
        self._series: set[str] = set()  # and series
        self._warnings = 0

    def see(self, table: Table) -> None:
        if self._stream and not self._schema.has_samples:
            for row in table.rows[:ROWS_NEEDED].tolist():
                if self._stream.see(row):
                    self._of_stream.update(self._warn(self._stream, None))
                    self._stream = None
                    break
        if table.keys and not self._done.issuperset(table.keys):
            self._see_keys(table, table.keys)

    def _see_keys(self, table: Table, keys: list[Key]) -> None:
        done, runs, most = self._done, self._runs, self._schema.settings.max_keys
        series: dict[str, None] = {}
        for row, key in enumerate(keys):
            if key not in done and (key in runs or len(runs) + len(done) < most):
                run = runs.get(key) or runs.setdefault(key, _Run())
                if run.see(table.rows[row].tolist()):
                    done.add(key)
                    if not self._is_series(runs[key]):
                        self._warn(runs.pop(key), key)
                    elif self._counters(runs.pop(key)) and key:
                        series[series_name(key)] = None
        if new := [name for name in series if name not in self._series]:  # an exporter has dozens, in one batch
            self._series.update(new)
            log.warning(
                "The series %s only count%s upward, so will always look new. To watch rates, use `counters=%.500s`.",
                listed(new, 3), "s" * (len(new) == 1), ",".join(new),
            )  # fmt: skip

    def _is_series(self, run: _Run) -> bool:
        """Whether the run is of a sample that has one value, which goes by the name of its series."""
        schema = self._schema
        return schema.has_samples and not schema.settings.key and list(run.suspects) == [schema.column_of("value")]

    def _counters(self, run: _Run) -> list[str]:
        names = [self._schema.features[column] for column in run.suspects]
        return [name for name in names if not any_covers(self._schema.settings.counters, name)]

    def _warn(self, run: _Run, key: Key) -> list[str]:
        names = self._counters(run)
        for name in names:
            if name not in self._of_stream and self._warnings < MOST_WARNINGS:
                self._warnings += 1
                last = " No more such warnings follow." if self._warnings == MOST_WARNINGS else ""
                log.warning("%s%s", self._message(name, key), last)
        return names

    def _message(self, name: str, key: Key) -> str:
        opening = f"The field {name!r:.80} only counts upward"
        if key is None:
            return (
                f"{opening}, so it will always look new. Leave it out with `ignore={name:.80}`, "
                "watch its rate with `counters`, or name it with `time` if it is the time."
            )
        if len(self._schema.features) == 1:
            remedy = "Watch its rate by naming the key in `counters`, or the field if it is a counter for every key."
        else:
            remedy = f"Watch its rate with `counters={name:.80}`, or leave it out with `ignore={name:.80}`."
        return f"{opening} for the key {key!r:.200}, so it will always look new. {remedy}"
