"""Tells which keys have gone for good: those unheard while the stream went on for `expire_after`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_ocsvm.config import durations
from stream_ocsvm.errors import InputError

from .incidents import ReadTime

STRIDE = 17  # rows between readings of the time, which is dear to parse; a prime, so no regular pattern hides it
MARKS = 32  # in each span of `expire_after`
LONGEST_GAP = 0.1  # as a share of that span: when all keys pause, none has gone


@dataclass
class ExpiryClock:
    now: float = 0.0  # seconds for which the stream has gone on
    latest_time: float | None = None
    marks: list[tuple[float, int]] = field(default_factory=list)  # earlier values of `now`, each with its row's number


class Expiry:
    def __init__(self, after: float | str, clock: ExpiryClock, read_time: ReadTime) -> None:
        self._after, self._is_timed = durations.amount(after)
        self._clock, self._read_time = clock, read_time

    def horizons(self, rows_before: int, times: Sequence[Any]) -> dict[int, int]:
        """For some rows of a batch, return the number of the last row that is `expire_after` old by then.

        The rows are chosen by their numbers, so that the result does not depend on batch sizes.
        """
        rows = range(-(rows_before + 1) % STRIDE, len(times), STRIDE)
        if not self._is_timed:
            return {row: rows_before + row - math.ceil(self._after) + 1 for row in rows}
        horizons = {}
        for row in rows:
            if times[row] is not None and (horizon := self._tick(times[row], rows_before + row + 1)):
                horizons[row] = horizon
        return horizons

    def _tick(self, time: Any, number: int) -> int | None:
        clock = self._clock
        try:
            seconds = self._read_time(time)
        except InputError:
            return None
        # The clock is never set back, so a file that holds one key's history after another's loses none of them.
        if math.isnan(seconds) or (clock.latest_time is not None and seconds <= clock.latest_time):
            return None
        if clock.latest_time is not None:
            clock.now += min(seconds - clock.latest_time, LONGEST_GAP * self._after)
        clock.latest_time = seconds
        if not clock.marks or clock.now - clock.marks[-1][0] >= self._after / MARKS:
            clock.marks.append((clock.now, number))
        horizon = None
        while clock.now - clock.marks[0][0] > self._after:
            horizon = clock.marks.pop(0)[1]
        return horizon
