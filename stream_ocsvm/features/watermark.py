"""Tells from the records' own times which windows have closed."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_ocsvm.engine.runtime.structs import Array

LONGEST_LATENESS = 10.0  # seconds; by default a window waits for its own length, up to this
TRUSTED_STEP = 3  # windows; a longer step forward in time counts only once the next record confirms it
FAR_BEHIND = 30  # windows
FAR_BEHIND_RUN = 32  # so many records in a row that far behind mean that time has been set back


class Placed(NamedTuple):
    """The first records of a batch, up to where time is set back if it is."""

    windows: Array  # each one's window
    closed: Array  # for each, the windows before this one have closed when it is counted
    is_set_back: bool


class Watermark(Struct):
    """Window n covers the seconds from n times the width. Every key has the same windows."""

    now: float = -math.inf  # the furthest trusted time
    previous: float = -math.inf  # the time of the last record
    closed: float = -math.inf  # the first window that is still open
    behind: int = 0  # records in a row that were far behind

    def place(self, seconds: Array, width: float, lateness: float) -> Placed:
        """Move on through these times. `closed` is left to the caller, who moves it as it closes windows."""
        before = np.concatenate(([self.previous], seconds[:-1]))
        trusted = np.where(seconds - before <= TRUSTED_STEP * width, seconds, before)
        now = np.maximum(np.maximum.accumulate(trusted), self.now)
        windows, closed = np.floor(seconds / width), np.maximum(np.floor((now - lateness) / width), self.closed)
        is_near = windows >= closed - FAR_BEHIND
        stop, behind = len(seconds), 0
        if not is_near.all():
            places = np.arange(len(seconds))
            runs = places - np.maximum.accumulate(np.where(is_near, places, -1 - self.behind))
            stop = int(np.append(runs >= FAR_BEHIND_RUN, True).argmax())
            behind = runs.item(stop - 1) if stop else self.behind
        if stop:
            self.now, self.previous, self.behind = now.item(stop - 1), seconds.item(stop - 1), behind
        return Placed(windows[:stop], closed[:stop], stop < len(seconds))
