"""Notices a key that has gone silent while others go on."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from stream_ocsvm.config import durations
from stream_ocsvm.engine.runtime.clock import advance
from stream_ocsvm.engine.runtime.structs import Array

from .incidents import Alert, Event, Incident, ReadTime
from .keys import KeyedRows, KeyState, KeyStore


@dataclass
class SilenceClock:
    now: float = 0.0  # records, or seconds during which some key was heard
    latest_time: float = math.nan
    late_run: int = 0


class Silence:
    def __init__(self, after: float | str, clock: SilenceClock, store: KeyStore, read_time: ReadTime) -> None:
        self._after, self._is_timed = durations.amount(after)
        self._clock, self._store, self._read_time = clock, store, read_time
        self._awaited = OrderedDict.fromkeys(stream for stream in store.by_key.values() if stream.is_awaited)

    def stop_awaiting(self, stream: KeyState) -> None:
        self._awaited.pop(stream, None)

    def listen(
        self,
        keyed: KeyedRows,
        seconds: Array | None,
        whereabouts: Callable[[int], tuple[Any, dict[str, Any]]],
        identify: Callable[[int], str],
    ) -> Iterator[tuple[int, Event]]:
        """Yield each row at which a silence begins or ends, with its event.

        `whereabouts` gives a row's time and source.
        """
        clock, awaited, after, departures = self._clock, self._awaited, self._after, keyed.departures
        times = seconds.tolist() if self._is_timed and seconds is not None else None
        latest_rows: dict[KeyState, int] = {}
        earliest_deadline = -math.inf
        for row, stream in enumerate(map(keyed.streams.__getitem__, keyed.owners.tolist())):
            if row in departures:
                for departure in departures[row]:
                    self.stop_awaiting(departure.stream)
            # When every key pauses, none has gone silent, so one gap counts for half the limit at most.
            clock.now += 1 if times is None else min(advance(clock, times[row]), after / 2)
            stream.heard_at, stream.is_awaited, latest_rows[stream], awaited[stream] = clock.now, True, row, None
            awaited.move_to_end(stream)
            if stream.silence is not None:
                yield row, self._close(stream, stream.silence, *whereabouts(row))
            if clock.now > earliest_deadline:
                number = 0
                while clock.now > (earliest_deadline := (oldest := next(iter(awaited))).heard_at + after):
                    if oldest in latest_rows:
                        oldest.last_heard = whereabouts(latest_rows[oldest])
                    number += 1
                    yield row, self._open(oldest, f"{identify(row)}.silence{number}")
        for stream, row in latest_rows.items():
            stream.last_heard = whereabouts(row)

    def _open(self, stream: KeyState, incident_id: str) -> Event:
        self._store.changed.add(stream.key)
        cause = {
            "feature": "silence",
            "aspect": f"{'seconds' if self._is_timed else 'records of other keys'} since its last record",
            "value": self._clock.now - stream.heard_at,
            "expected": self._after,
            "share": 1.0,
        }
        sign = Alert(0, *stream.last_heard, score=0.0, because=[cause])
        stream.is_awaited = False
        stream.silence = Incident.of_absence(incident_id, stream.key, stream.labels, "silence", sign)
        del self._awaited[stream]
        return stream.silence.opened()

    def _close(self, stream: KeyState, incident: Incident, time: Any, source: dict[str, Any]) -> Event:
        stream.silence = None
        incident.last = incident.last._replace(time=time, source=source)
        return incident.closed(self._read_time)
