"""Groups one key's alerts into incidents."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.records.times import epoch_seconds

SCHEMA_VERSION = 1

Event = dict[str, Any]


class Alert(NamedTuple):
    position: int  # among its key's records
    time: Any
    source: dict[str, Any]
    score: float
    because: list[dict[str, Any]]


class Rules:
    def __init__(self, settings: MonitorSettings) -> None:
        self.needed, self.window = map(int, settings.confirm.split("/"))
        self.close_after, self.is_timed = durations.amount(settings.close_after or math.inf)
        self.time_format = settings.time_format


@dataclass
class Incident:
    id: str
    key: str | None
    cause: str  # "anomaly" or "silence"
    first: Alert
    last: Alert
    peak: Alert
    alerts: int
    outcome: str = "recovered"

    def add(self, alert: Alert) -> None:
        self.last = alert
        self.alerts += 1
        if alert.score > self.peak.score:
            self.peak = alert

    def opened(self) -> Event:
        return {
            "schema_version": SCHEMA_VERSION,
            "type": "incident_opened",
            "id": f"{self.id}.opened",
            "incident": self.id,
            "key": self.key,
            "cause": self.cause,
            "source": self.first.source,
            "started": self.first.time,
            "alerts": self.alerts,
            "peak_score": self.peak.score,
            "because": self.peak.because,
        }

    def closed(self, rules: Rules, outcome: str | None = None) -> Event:
        duration = math.nan
        with suppress(InputError):  # times are not checked unless a setting depends on them
            start, end = (epoch_seconds(alert.time, rules.time_format) for alert in (self.first, self.last))
            duration = end - start
        return self.opened() | {
            "type": "incident_closed",
            "id": f"{self.id}.closed",
            "ended": self.last.time,
            "last_source": self.last.source,
            "duration": None if math.isnan(duration) else max(duration, 0.0),
            "records": self.last.position - self.first.position + 1 if self.alerts else 0,
            "outcome": outcome or self.outcome,
        }

    @classmethod
    def restore(cls, saved: dict[str, Any] | None) -> "Incident | None":
        if saved is None:
            return None
        alerts: dict[str, Any] = {name: Alert(*saved[name]) for name in ("first", "last", "peak")}
        return cls(**saved | alerts)


@dataclass
class Tracker:
    """Follows a key from an alert until there is nothing left to remember."""

    position: int = 0
    quiet: float = 0.0  # records or seconds since the last alert
    unconfirmed: deque[Alert] = field(default_factory=deque)
    incident: Incident | None = None

    def note_alert(self, rules: Rules, record: Event) -> Event | None:
        """Take in an alerting record, fill in its incident, and return the event of an incident that opens."""
        self.position += 1
        self.quiet = 0.0
        alert = Alert(self.position, record["time"], record["source"], record["score"], record["because"])
        opened = None
        if self.incident is not None:
            self.incident.add(alert)
        else:
            self._expire(rules)
            self.unconfirmed.append(alert)
            if len(self.unconfirmed) < rules.needed:
                return None
            first = self.unconfirmed.popleft()
            self.incident = Incident(f"{record['id']}.incident", record["key"], "anomaly", first, first, first, 1)
            while self.unconfirmed:
                self.incident.add(self.unconfirmed.popleft())
            opened = self.incident.opened()
        record["incident"] = self.incident.id
        return opened

    def note_quiet(self, rules: Rules, intervals: Array, start: int, stop: int) -> tuple[int, Event] | None:
        """Take in the key's records from `start` to `stop`, none of which alerted.

        `intervals` has the seconds before each. If the incident closes, return where, and its event.
        """
        self.position += stop - start
        if self.incident is None:
            self._expire(rules)
            return None
        if rules.is_timed:
            # A running sum rounds the same way however the records were batched.
            quiet = np.concatenate(([self.quiet], intervals[start:stop])).cumsum()
            needed, self.quiet = int(quiet.searchsorted(rules.close_after)), quiet.item(-1)
        else:
            needed, self.quiet = math.ceil(min(rules.close_after - self.quiet, 1e18)), self.quiet + stop - start
        place = start + max(needed, 1) - 1
        if place >= stop:
            return None
        incident, self.incident = self.incident, None
        return place, incident.closed(rules)

    def _expire(self, rules: Rules) -> None:
        while self.unconfirmed and self.unconfirmed[0].position <= self.position - rules.window:
            self.unconfirmed.popleft()

    def export(self) -> dict[str, Any]:
        return vars(self) | {"unconfirmed": list(self.unconfirmed)}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Tracker":
        unconfirmed = deque(Alert(*alert) for alert in saved["unconfirmed"])
        return cls(saved["position"], saved["quiet"], unconfirmed, Incident.restore(saved["incident"]))
