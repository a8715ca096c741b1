"""Notices a key that has gone silent while others go on."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from . import durations
from .engine.clock import advance
from .incidents import Alert, Event, Incident, Rules
from .streams import Stream


@dataclass
class SilenceClock:
    now: float = 0.0  # records, or seconds during which some key was heard
    latest_time: float = math.nan
    late_run: int = 0


class Silence:
    def __init__(self, after: float | str, rules: Rules, clock: SilenceClock, streams: Iterable[Stream]) -> None:
        self._after, self._is_timed = durations.amount(after)
        self._rules, self._clock = rules, clock
        self._listening = OrderedDict.fromkeys(stream for stream in streams if stream.silence is None)

    def hear(self, stream: Stream, seconds: float, time: Any, source: dict[str, Any]) -> Event | None:
        """Note a record, and return the event that closes its key's silence, if there was one."""
        # When every key pauses, none has gone silent, so one gap counts for half the limit at most.
        self._clock.now += min(advance(self._clock, seconds), self._after / 2) if self._is_timed else 1
        stream.heard_at, stream.last_heard = self._clock.now, (time, source)
        self._listening[stream] = None
        self._listening.move_to_end(stream)
        incident, stream.silence = stream.silence, None
        if incident is None:
            return None
        incident.last = incident.last._replace(time=time, source=source)
        return incident.closed(self._rules)

    def forget(self, stream: Stream) -> None:
        self._listening.pop(stream, None)

    def newly_silent(self, record_id: Callable[[], str]) -> Iterator[tuple[str | None, Incident]]:
        """Open an incident on each stream that has now been silent too long."""
        number = 0
        while self._clock.now - (stream := next(iter(self._listening))).heard_at > self._after:
            del self._listening[stream]
            number += 1
            cause = {
                "feature": "silence",
                "aspect": f"{'seconds' if self._is_timed else 'records of other keys'} since its last record",
                "value": self._clock.now - stream.heard_at,
                "expected": self._after,
                "share": 1.0,
            }
            last = Alert(0, *stream.last_heard, score=0.0, decision=0.0, because=[cause])
            stream.silence = Incident(f"{record_id()}.silence{number}", stream.key, "silence", last, last, last, 0)
            yield stream.key, stream.silence
