"""An incident, and the lines that tell of it: its opening, its news and its end."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_ocsvm.errors import InputError

SCHEMA_VERSION = 1
CRITICAL_EXCESS = 3.0
MOST_EVIDENCE, ONSET = 96, 16  # alerts kept for `accept`, and how many of them are always the first ones

WORSE = 3.0  # times the excess that was last announced
MEMORY = 20  # a key's records after which a field that led, or a level that was reached, is news again

# Fields that are equally odd take turns to lead by chance. So a lead is news only if it is one of these.
SUDDEN = 1.5  # times the largest part of the excess that any field has had lately
FADING = 0.997  # of that largest part, with each alert
CLEAR, CLEAR_RUN = 0.75, 3  # that share, and that many alerts in a row
LASTING_RUN = 6  # that many alerts in a row, and twice as many after each such update

Event = dict[str, Any]
ReadTime = Callable[[Any], float]


class Alert(NamedTuple):
    position: int  # among its key's records
    time: Any
    source: dict[str, Any]
    score: float
    because: list[dict[str, Any]]
    excess: float = 1.0
    evidence: Any = None  # by detector, what it needs to accept it
    seconds: float | None = None  # as the stream placed its time, which by itself may lack a date


def known(seconds: float) -> float | None:
    return None if math.isnan(seconds) else seconds


@dataclass
class News:
    """What an incident's lines have said so far. Positions count the key's records."""

    level: float  # the excess that was announced
    level_at: int  # when an alert last came near it
    leaders: dict[str, int]  # the fields that were announced, each with when it last led
    largest_part: float  # of the excess, that one field has had lately
    highest_since: float = 0.0  # the highest excess after `level_at`
    challenger: tuple[str, int] = ("", 0)  # another field, and the alerts in a row that it has led
    lasting_run: int = LASTING_RUN
    updates: int = 0

    @classmethod
    def of_opening(cls, position: int, excess: float, because: list[dict[str, Any]]) -> "News":
        return cls(excess, position, {cause["feature"]: position for cause in because[:1]}, excess)

    def change(self, position: int, excess: float, because: list[dict[str, Any]]) -> str | None:
        """Take in an alert. Return "lead" or "worse" if it is news."""
        is_worse = self._is_worse(position, excess)
        if because and self._takes_lead(position, excess, because[0]["feature"], because[0]["share"], is_worse):
            return "lead"
        return "worse" if is_worse else None

    def announce(self, position: int, excess: float, because: list[dict[str, Any]]) -> None:
        self.updates += 1
        self.level, self.level_at, self.highest_since = max(self.level, excess), position, 0.0
        recent = {name: led for name, led in self.leaders.items() if position - led <= MEMORY}
        self.leaders = recent | {cause["feature"]: position for cause in because[:1]}

    def _is_worse(self, position: int, excess: float) -> bool:
        if position - self.level_at > MEMORY:  # it has eased, so a second fault like the first is news too
            self.level, self.level_at, self.highest_since = self.highest_since or self.level, position, 0.0
        if excess * WORSE > self.level:
            self.level_at, self.highest_since = position, 0.0
        else:
            self.highest_since = max(self.highest_since, excess)
        return excess >= WORSE * self.level

    def _takes_lead(self, position: int, excess: float, leader: str, share: float, is_worse: bool) -> bool:
        is_sudden = is_worse or excess * share >= SUDDEN * self.largest_part
        self.largest_part = max(excess * share, self.largest_part * FADING)
        former = max(self.leaders, key=self.leaders.__getitem__, default=leader)
        if leader == former or position - self.leaders.get(leader, -MEMORY - 1) <= MEMORY:
            self.leaders[leader], self.challenger = position, ("", 0)
            return False
        run = self.challenger[1] + 1 if self.challenger[0] == leader else 1
        self.challenger = leader, run
        if is_sudden or (share >= CLEAR and run >= CLEAR_RUN):
            return True
        if is_lasting := run >= self.lasting_run:
            self.lasting_run *= 2
        return is_lasting


@dataclass
class Incident:
    id: str
    key: str | None
    labels: dict[str, str]
    cause: str  # "anomaly", "drift", "silence" or "target_down"
    first: Alert
    last: Alert
    peak: Alert
    alerts: int = 0
    peak_excess: float | None = None
    outcome: str = "recovered"
    evidence: list[Any] = field(default_factory=list)
    news: News | None = None

    @property
    def severity(self) -> str:
        """Losing sight of something is critical too. Drift is slow, so it can wait for the morning."""
        if self.peak_excess is None:
            return "warning" if self.cause == "drift" else "critical"
        return "warning" if self.peak_excess < CRITICAL_EXCESS else "critical"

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
            start, end = self.first.seconds, self.last.seconds
            if start is None or end is None:
                start, end = read_time(self.first.time), read_time(self.last.time)
            duration = end - start
        return self.opened() | {
            "type": "incident_closed",
            "id": f"{self.id}.closed",
            "ended": self.last.time,
            "last_source": self.last.source,
            "duration": known(max(duration, 0.0)),
            "records": self.last.position - self.first.position + 1 if self.alerts else 0,
            "outcome": outcome or self.outcome,
        }

    @classmethod
    def restore(cls, saved: dict[str, Any], labels: dict[str, str]) -> "Incident":
        rebuilt: dict[str, Any] = {name: Alert(*saved[name]) for name in ("first", "last", "peak")}
        rebuilt.update(labels=labels, news=saved["news"] and News(**saved["news"]))
        return cls(**saved | rebuilt)
