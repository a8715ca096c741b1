"""Groups one key's alerts into incidents."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import durations
from .errors import InputError
from .settings import MonitorSettings
from .times import epoch_seconds

SCHEMA_VERSION = 1

Event = dict[str, Any]


class Alert(NamedTuple):
    position: int  # among its key's records
    time: Any
    source: dict[str, Any]
    score: float
    decision: float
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
        if alert.decision < self.peak.decision:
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
        return cls(**saved | {name: Alert(*saved[name]) for name in ("first", "last", "peak")})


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
        alert = Alert(
            self.position, record["time"], record["source"], record["score"], record["decision"], record["because"]
        )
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

    def note_quiet(self, rules: Rules, interval: float) -> Event | None:
        """Take in a record that did not alert, and return the event of an incident that closes."""
        self.position += 1
        if self.incident is None:
            self._expire(rules)
            return None
        self.quiet += interval if rules.is_timed else 1
        if self.quiet < rules.close_after:
            return None
        incident, self.incident = self.incident, None
        return incident.closed(rules)

    def _expire(self, rules: Rules) -> None:
        while self.unconfirmed and self.unconfirmed[0].position <= self.position - rules.window:
            self.unconfirmed.popleft()

    def export(self) -> dict[str, Any]:
        return vars(self) | {"unconfirmed": list(self.unconfirmed)}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Tracker":
        unconfirmed = deque(Alert(*alert) for alert in saved["unconfirmed"])
        return cls(saved["position"], saved["quiet"], unconfirmed, Incident.restore(saved["incident"]))
