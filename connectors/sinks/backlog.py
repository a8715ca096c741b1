"""Keeps old history from paging anyone.

An incident that is older than `page_max_age` is held while the input races through the past. If it closes there, nobody
hears of it. If it is still open once the input has caught up, it is paged.
"""

import logging
import math
import time
from typing import Any

from stream_ocsvm import Monitor
from stream_ocsvm.config import durations
from stream_ocsvm.monitoring import Event

from ..text.dates import calendar_seconds

log = logging.getLogger(__name__)

# A stream whose clock is merely wrong must still page. Unlike a replay, it moves no faster than our own clock.
PACE_SECONDS, FASTEST_LIVE_PACE = 2.0, 2.0


class Backlog:
    def __init__(self, max_age: str | None, monitor: Monitor, held: dict[str, list[Event]]) -> None:
        self.held = held  # by incident, its first line and its latest
        self._max_age, self._monitor = max_age, monitor
        self._oldest = durations.seconds(max_age) if max_age else math.inf
        self._latest_time: Any = None
        self._mark: tuple[float, float] | None = None  # our clock and the stream's
        self._has_dropped = False

    def _age(self, when: Any) -> float | None:
        seconds = calendar_seconds(when, self._monitor)
        return None if seconds is None else time.time() - seconds

    def admit(self, line: Event) -> list[Event]:
        """Take a line of an incident that has not been paged, and return the lines to page now."""
        lines = [*self.held.pop(line["incident"], [])[:1], line]
        is_closed = line["type"] == "incident_closed"
        if (self._age(line["ended" if is_closed else "started"]) or 0) <= self._oldest:
            return lines
        if not is_closed:
            self.held[line["incident"]] = lines
        elif not self._has_dropped:
            self._has_dropped = True
            log.info("Incidents that ended over %s ago are not paged. See --page-max-age.", self._max_age)
        return []

    def has_caught_up(self, latest_time: Any) -> bool:
        """Whether held incidents are of the present. `latest_time` is None on a turn without records."""
        if latest_time is not None:
            self._latest_time = latest_time
        if not self.held:
            self._mark = None
            return False
        seconds = calendar_seconds(self._latest_time, self._monitor) or 0.0
        if time.time() - seconds <= self._oldest:
            return True
        now = time.monotonic()
        then, seconds_then = self._mark = self._mark or (now, seconds)
        if now - then < PACE_SECONDS:
            return False
        self._mark = now, seconds
        return abs(seconds - seconds_then) <= FASTEST_LIVE_PACE * (now - then)

    def release(self) -> list[Event]:
        held, self.held = self.held, {}
        return [line for lines in held.values() for line in lines]
