"""Opens and closes every incident of one key: those that its alerts make, and those of conditions such as a silence."""

import math
from dataclasses import dataclass, field
from typing import Any

from stream_ocsvm.config import MonitorSettings, durations
from stream_ocsvm.config.settings import PACE
from stream_ocsvm.engine.runtime.clock import advance
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import Key

from .incidents import Alert, Event, Incident, ReadTime, known

LARGEST_EXCESS = 1e300  # JSON has no infinity
SILENCE = ("silence", "")

Subject = tuple[str, str]  # a condition's cause, and what it is about if not the whole key


class Rules:
    def __init__(self, settings: MonitorSettings, read_time: ReadTime) -> None:
        self.needed, self.among = settings.confirmation()
        self.close_after, self.is_timed = durations.amount(settings.close_after or math.inf)
        self.read_time = read_time


@dataclass(slots=True)
class Tracker:
    key: Key
    labels: dict[str, str]
    anomaly: Incident | None = None  # the one that is open
    latest: Incident | None = None  # the anomaly that closed last
    # One that an operator has closed stays as None for as long as it holds, so as not to page again.
    conditions: dict[Subject, Incident | None] = field(default_factory=dict)
    unconfirmed: list[Alert] = field(default_factory=list)
    position: int = 0  # rows since it began to follow alerts
    quiet: float = 0.0  # rows or seconds since the last alert
    latest_time: float = math.nan
    late_run: int = 0

    @property
    def is_following(self) -> bool:
        """Whether rows that do not alert matter to it."""
        return bool(self.anomaly or self.unconfirmed)

    @property
    def incidents(self) -> list[Incident]:
        """Those that are open."""
        return [incident for incident in (self.anomaly, *self.conditions.values()) if incident]

    def note_alert(self, rules: Rules, line: Event, seconds: float, excess: float, evidence: Any) -> Event | None:
        """Take in an alert's line and fill in its incident. Return that incident's line if it opens or has news."""
        if not self.is_following:
            self.position, self.latest_time, self.late_run = 0, math.nan, 0
        advance(self, seconds)
        self.position += 1
        self.quiet = 0.0
        excess = min(excess, LARGEST_EXCESS) if excess > 1 else 1.0
        told = (line[name] for name in ("time", "source", "score", "because"))
        alert = Alert._make((self.position, *told, excess, evidence, known(seconds)))
        if self.anomaly is not None:
            line["incident"] = self.anomaly.id
            return self.anomaly.go_on(alert)
        self._drop_stale(rules)
        self.unconfirmed.append(alert)
        if len(self.unconfirmed) < rules.needed:
            return None
        first = self.unconfirmed[0]
        incident = Incident(f"{line['id']}.incident", self.key, self.labels, "anomaly", first, first, first)
        for confirming in self.unconfirmed:
            incident.add(confirming)
        self.unconfirmed.clear()
        self.anomaly, line["incident"] = incident, incident.id
        return incident.opened()

    def note_quiet(self, rules: Rules, seconds: Array) -> tuple[int, Event] | None:
        """Take in the times of rows that did not alert. If the anomaly closes, return at which, and its line."""
        if not self.is_following:
            return None
        self.position += len(seconds)
        if self.anomaly is None:
            self._drop_stale(rules)
            return None
        for place, time in enumerate(map(float, seconds)):
            self.quiet += 1 if not rules.is_timed else PACE if math.isnan(time) else advance(self, time)
            if self.quiet >= rules.close_after:
                self.latest, self.anomaly = self.anomaly, None
                return place, self.latest.closed(rules.read_time)
        return None

    def _drop_stale(self, rules: Rules) -> None:
        self.unconfirmed = [alert for alert in self.unconfirmed if alert.position > self.position - rules.among]

    def begin(self, subject: Subject, name: str, sign: Alert) -> list[Event]:
        """Open an incident for a condition, unless it holds already. Drift waits for the end of an anomaly."""
        if subject in self.conditions or (self.anomaly and subject[0] == "drift"):
            return []
        self.conditions[subject] = incident = Incident(name, self.key, self.labels, subject[0], sign, sign, sign)
        return [incident.opened()]

    def end(
        self,
        rules: Rules,
        subject: Subject,
        time: Any,
        source: dict[str, Any],
        seconds: float = math.nan,
        outcome: str | None = None,
    ) -> list[Event]:
        if (incident := self.conditions.pop(subject, None)) is None:
            return []
        incident.last = incident.last._replace(time=time, source=source, seconds=known(seconds))
        return [incident.closed(rules.read_time, outcome)]

    def close_anomaly(self, rules: Rules, outcome: str) -> list[Event]:
        incident, self.anomaly, self.unconfirmed = self.anomaly, None, []
        if incident is None:
            return []
        incident.outcome, self.latest = outcome, incident
        return [incident.closed(rules.read_time)]

    def close_all(self, rules: Rules, outcome: str) -> list[Event]:
        lines = [incident.closed(rules.read_time, outcome) for incident in self.conditions.values() if incident]
        self.conditions = dict.fromkeys(self.conditions)
        return self.close_anomaly(rules, outcome) + lines

    def forget(self) -> None:
        """Keep only that the key is silent. Its detectors, which start again, will not end their conditions."""
        self.latest, self.conditions = None, {SILENCE: None} if SILENCE in self.conditions else {}

    def export(self) -> dict[str, Any]:
        saved = {name: getattr(self, name) for name in self.__slots__ if name not in ("key", "labels")}
        return saved | {"conditions": list(self.conditions.items())}

    @classmethod
    def restore(cls, key: Key, labels: dict[str, str], saved: dict[str, Any]) -> "Tracker":
        def incident(stored: dict[str, Any] | None) -> Incident | None:
            return Incident.restore(stored, labels) if stored else None

        rebuilt: dict[str, Any] = {
            "anomaly": incident(saved["anomaly"]),
            "latest": incident(saved["latest"]),
            "conditions": {(cause, about): incident(stored) for (cause, about), stored in saved["conditions"]},
            "unconfirmed": [Alert(*alert) for alert in saved["unconfirmed"]],
        }
        return cls(key, labels, **saved | rebuilt)
