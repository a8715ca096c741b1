"""Notices a key that has gone silent while others go on."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stream_ocsvm.config import durations
from stream_ocsvm.engine.runtime.clock import advance
from stream_ocsvm.engine.runtime.structs import Array

from .incidents import Alert, Event, Incident, Rules
from .keys import KeyState, KeyStore


@dataclass
class SilenceClock:
    now: float = 0.0  # records, or seconds during which some key was heard
    latest_time: float = math.nan
    late_run: int = 0


class Silence:
    def __init__(self, after: float | str, rules: Rules, clock: SilenceClock, streams: KeyStore) -> None:
        self._after, self._is_timed = durations.amount(after)
        self._rules, self._clock, self._changed = rules, clock, streams.changed
        self._listening = OrderedDict.fromkeys(stream for stream in streams.by_key.values() if stream.silence is None)

    def listen(
        self,
        streams: Sequence[KeyState],
        seconds: Array | None,
        evicted: Mapping[int, KeyState],
        whereabouts: Callable[[int], tuple[Any, dict[str, Any]]],
        identify: Callable[[int], str],
    ) -> Iterator[tuple[int, Event]]:
        """Yield each row at which a silence begins or ends, with its event.

        `streams` has an entry for each row, and `whereabouts` gives a row's time and source.
        """
        clock, listening, after = self._clock, self._listening, self._after
        times = seconds.tolist() if self._is_timed and seconds is not None else None
        latest_rows: dict[KeyState, int] = {}
        earliest_deadline = -math.inf
        for row, stream in enumerate(streams):
            if row in evicted:
                listening.pop(evicted[row], None)
            # When every key pauses, none has gone silent, so one gap counts for half the limit at most.
            clock.now += 1 if times is None else min(advance(clock, times[row]), after / 2)
            stream.heard_at, latest_rows[stream], listening[stream] = clock.now, row, None
            listening.move_to_end(stream)
            if stream.silence is not None:
                yield row, self._close(stream, stream.silence, *whereabouts(row))
            if clock.now > earliest_deadline:
                number = 0
                while clock.now > (earliest_deadline := (oldest := next(iter(listening))).heard_at + after):
                    if oldest in latest_rows:
                        oldest.last_heard = whereabouts(latest_rows[oldest])
                    number += 1
                    yield row, self._open(oldest, f"{identify(row)}.silence{number}")
        for stream, row in latest_rows.items():
            stream.last_heard = whereabouts(row)

    def _open(self, stream: KeyState, incident_id: str) -> Event:
        del self._listening[stream]
        self._changed.add(stream.key)
        cause = {
            "feature": "silence",
            "aspect": f"{'seconds' if self._is_timed else 'records of other keys'} since its last record",
            "value": self._clock.now - stream.heard_at,
            "expected": self._after,
            "share": 1.0,
        }
        last = Alert(0, *stream.last_heard, score=0.0, because=[cause])
        stream.silence = Incident(incident_id, stream.key, "silence", last, last, last, 0)
        return stream.silence.opened()

    def _close(self, stream: KeyState, incident: Incident, time: Any, source: dict[str, Any]) -> Event:
        stream.silence = None
        incident.last = incident.last._replace(time=time, source=source)
        return incident.closed(self._rules)
