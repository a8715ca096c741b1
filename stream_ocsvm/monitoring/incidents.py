"""An incident, and the lines that tell of it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_ocsvm.errors import InputError

from .updates import News

SCHEMA_VERSION = 1
CRITICAL_EXCESS = 3.0
MOST_EVIDENCE, ONSET = 96, 16  # alerts kept for `accept`, and how many of them are always the first ones

Event = dict[str, Any]
ReadTime = Callable[[Any], float]


class Alert(NamedTuple):
    position: int  # among its key's records
    time: Any
    source: dict[str, Any]
    score: float
    because: list[dict[str, Any]]
    excess: float = 1.0
    evidence: Any = None  # what the models need to accept it


@dataclass
class Incident:
    id: str
    key: str | None
    labels: dict[str, str]
    cause: str  # "anomaly", "silence" or "target_down"
    first: Alert
    last: Alert
    peak: Alert
    alerts: int = 0
    peak_excess: float | None = None
    outcome: str = "recovered"
    evidence: list[Any] = field(default_factory=list)
    news: News | None = None

    @classmethod
    def of_absence(cls, name: str, key: str | None, labels: dict[str, str], cause: str, sign: Alert) -> "Incident":
        """Return an incident that no record alerts for."""
        return cls(name, key, labels, cause, sign, sign, sign)

    @property
    def severity(self) -> str:
        """Losing sight of a key altogether is critical too."""
        return "warning" if self.peak_excess is not None and self.peak_excess < CRITICAL_EXCESS else "critical"

    def add(self, alert: Alert) -> None:
        self.last = alert
        self.alerts += 1
        self.peak_excess = max(self.peak_excess or 1.0, alert.excess)
        if alert.score > self.peak.score:
            self.peak = alert
        if len(self.evidence) >= MOST_EVIDENCE:
            del self.evidence[ONSET::2]
        if alert.evidence is not None:
            self.evidence.append(alert.evidence)

    def take_evidence(self) -> list[Any]:
        """Return a sample of what its alerts looked like, once only."""
        evidence, self.evidence = self.evidence, []
        is_peak_lost = evidence and self.peak.evidence is not None and self.peak.evidence not in evidence
        return [self.peak.evidence, *evidence] if is_peak_lost else evidence

    def go_on(self, alert: Alert) -> Event | None:
        """Add an alert to an incident that has opened, and return an update if it brings news."""
        self.news = news = self.news or News.of_opening(self.last.position, self.peak_excess or 1.0, self.peak.because)
        severity = self.severity
        self.add(alert)
        change = news.change(alert.position, alert.excess, alert.because)
        if change is None and self.severity == severity:
            return None
        news.announce(alert.position, alert.excess, alert.because)
        return self.opened() | {
            "type": "incident_updated",
            "id": f"{self.id}.updated{news.updates}",
            "because": alert.because,
            "change": change or "worse",
            "time": alert.time,
            "last_source": alert.source,
        }

    def opened(self) -> Event:
        return {
            "schema_version": SCHEMA_VERSION,
            "type": "incident_opened",
            "id": f"{self.id}.opened",
            "incident": self.id,
            "key": self.key,
            "labels": dict(self.labels),
            "cause": self.cause,
            "severity": self.severity,
            "source": self.first.source,
            "started": self.first.time,
            "alerts": self.alerts,
            "peak_score": self.peak.score,
            "peak_excess": self.peak_excess,
            "because": self.peak.because,
        }

    def closed(self, read_time: ReadTime, outcome: str | None = None) -> Event:
        duration = math.nan
        with suppress(InputError):  # times are not checked unless a setting depends on them
            duration = read_time(self.last.time) - read_time(self.first.time)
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
    def restore(cls, saved: dict[str, Any], labels: dict[str, str]) -> "Incident":
        rebuilt: dict[str, Any] = {name: Alert(*saved[name]) for name in ("first", "last", "peak")}
        rebuilt.update(labels=labels, news=saved["news"] and News(**saved["news"]))
        return cls(**saved | rebuilt)
