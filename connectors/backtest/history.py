"""What a replay keeps of each row that was judged: a record, or a window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_ocsvm import InputError, MonitorSettings, Outcome
from stream_ocsvm.records import Key, Table, TimeReader

from ..text.dates import CALENDAR

Array = NDArray[Any]

DAY = 86_400
_STRAY_SHARE = 0.005
_TIMES_TO_TRY = 32


@dataclass
class History:
    """Every array has an entry for each row."""

    lines: Array  # of the record, or of the one that closed the window
    seconds: Array  # NaN where the time is unknown
    owners: Array  # indices into `keys`
    keys: dict[Key, int]
    score: Array
    excess: Array  # 0 for a typical score, 1 at the threshold
    alerts: Array
    is_judged: Array  # False during warm-up

    @cached_property
    def by_key(self) -> list[Array]:
        """The rows of each owner, in order."""
        return np.split(np.argsort(self.owners, kind="stable"), np.cumsum(np.bincount(self.owners))[:-1])

    @cached_property
    def is_dated(self) -> Array:
        """Whether a row's time is a date among the others. One from a broken clock would stretch the whole history."""
        is_date = (self.seconds > CALENDAR[0]) & (self.seconds < CALENDAR[1])
        if not is_date.any():
            return is_date
        early = np.quantile(self.seconds[is_date], _STRAY_SHARE, method="higher")
        late = np.quantile(self.seconds[is_date], 1 - _STRAY_SHARE, method="lower")
        return is_date & (self.seconds >= 2 * early - late) & (self.seconds <= 2 * late - early)

    @property
    def has_times(self) -> bool:
        return bool(self.is_dated.mean() >= 0.9 and np.ptp(self.seconds[self.is_dated]) > 0)

    @cached_property
    def days(self) -> float | None:
        """For how long something could page: from the end of the first warm-up."""
        seconds = self.seconds[self.is_dated & self.is_judged]
        return float(np.ptp(seconds)) / DAY or None if self.has_times and len(seconds) else None


class Recorder:
    def __init__(self, settings: MonitorSettings) -> None:
        self._clock = TimeReader(settings.time_format, settings.zone())
        self._keys: dict[Key, int] = {}
        self._parts: list[tuple[Array, ...]] = []

    def _seconds(self, table: Table) -> Array:
        """No verdict depends on the time unless a setting says so. If it is unreadable, the backtest goes by line."""
        if table.seconds is not None:
            return table.seconds
        # Failing is slow, so the first few times speak for the batch.
        first = self._clock.read_many(table.times[:_TIMES_TO_TRY], {})[0]
        rest = table.times[_TIMES_TO_TRY:]
        is_worth_reading = rest and np.isfinite(first).any()
        return np.append(first, self._clock.read_many(rest, {})[0] if is_worth_reading else np.full(len(rest), np.nan))

    def add(self, lines: Array, outcome: Outcome) -> None:
        """`lines` has an entry for each row of the outcome."""
        if not len(lines):
            return
        table = outcome.table
        owners = np.broadcast_to(
            [self._keys.setdefault(key, len(self._keys)) for key in table.keys or [None]], len(lines)
        )
        has_model = table.rows.shape[1] > 0  # categories alone have no score, and no warm-up that shows
        alerts = outcome.decision < 0
        is_judged = ~np.isnan(outcome.excess) | alerts | (not has_model)
        self._parts.append((lines, self._seconds(table), owners, outcome.score, outcome.excess, alerts, is_judged))

    def history(self) -> History:
        if not self._parts:
            raise InputError("No record gave a row to judge. A counter needs two readings; give a longer history.")
        lines, seconds, owners, *verdicts = map(np.concatenate, zip(*self._parts, strict=True))
        return History(lines, seconds, owners, self._keys, *verdicts)
