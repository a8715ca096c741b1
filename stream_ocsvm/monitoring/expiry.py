"""Tells which keys have gone for good: those unheard while the stream went on for `expire_after`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stream_ocsvm.config import durations
from stream_ocsvm.errors import InputError

from .incidents import ReadTime

# A time is dear to parse, so it is read only from some rows, and from fewer while it moves slowly.
SHORTEST_STRIDE, LONGEST_STRIDE = 17, 283  # primes, so that no regular pattern of records hides it
MARKS = 32  # in each span of `expire_after`
LONGEST_GAP = 0.1  # as a share of that span: when all keys pause, none has gone


@dataclass
class ExpiryClock:
    now: float = 0.0  # seconds for which the stream has gone on
    latest_time: float | None = None
    marks: list[tuple[float, int]] = field(default_factory=list)  # earlier values of `now`, each with its row's number
    due: int = 0  # the number of the next row to look at
    stride: int = SHORTEST_STRIDE


class Expiry:
    def __init__(self, after: float | str, clock: ExpiryClock, read_time: ReadTime) -> None:
        self._after, self._is_timed = durations.amount(after)
        self._clock, self._read_time = clock, read_time

    def horizons(self, first: int, times: Sequence[Any]) -> dict[int, int]:
        """For some rows of a batch, return the number of the last row that is `expire_after` old by then.

        The batch's rows are numbered from `first`. They are chosen by number, so batch sizes do not matter.
        """
        clock, horizons = self._clock, {}
        while (number := max(clock.due, first)) < first + len(times):
            if not self._is_timed:
                horizons[number - first], clock.stride = number - math.ceil(self._after), SHORTEST_STRIDE
            elif horizon := self._horizon_at(times[number - first], number):
                horizons[number - first] = horizon
            clock.due = number + clock.stride
        return horizons

    def _horizon_at(self, time: Any, number: int) -> int | None:
        clock, spacing = self._clock, self._after / MARKS
        gap = self._seconds_until(time)
        clock.now += min(gap, LONGEST_GAP * self._after)
        clock.stride = SHORTEST_STRIDE if gap > spacing / 2 else min(2 * clock.stride + 1, LONGEST_STRIDE)
        if not clock.marks or clock.now - clock.marks[-1][0] >= spacing:
            clock.marks.append((clock.now, number))
        horizon = None
        while clock.now - clock.marks[0][0] > self._after:
            horizon = clock.marks.pop(0)[1]
        return horizon

    def _seconds_until(self, time: Any) -> float:
        """The clock is never set back, so a file that holds one key's history after another's loses none of them."""
        clock, seconds = self._clock, math.nan
        with suppress(InputError):
            seconds = self._read_time(time)
        if math.isnan(seconds):
            return 0.0
        before = seconds if clock.latest_time is None else clock.latest_time
        clock.latest_time = max(before, seconds)
        return clock.latest_time - before
