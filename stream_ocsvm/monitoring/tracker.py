"""Groups one key's alerts into incidents."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_ocsvm.config import MonitorSettings, durations
from stream_ocsvm.engine.runtime.structs import Array

from .incidents import Alert, Event, Incident

LARGEST_EXCESS = 1e300  # JSON has no infinity


class Rules:
    def __init__(self, settings: MonitorSettings) -> None:
        self.needed, self.among = settings.confirmation()
        self.close_after, self.is_timed = durations.amount(settings.close_after or math.inf)


@dataclass
class Tracker:
    """Follows a key from an alert until there is nothing left to remember."""

    position: int = 0
    quiet: float = 0.0  # records or seconds since the last alert
    unconfirmed: deque[Alert] = field(default_factory=deque)
    incident: Incident | None = None

    def note_alert(self, rules: Rules, line: Event, excess: float, evidence: Any) -> Event | None:
        """Take in an alert's line and fill in its incident. Return that incident's line if it opens or has news."""
        self.position += 1
        self.quiet = 0.0
        excess = min(excess, LARGEST_EXCESS) if excess > 1 else 1.0
        alert = Alert(self.position, line["time"], line["source"], line["score"], line["because"], excess, evidence)
        if self.incident is not None:
            line["incident"] = self.incident.id
            return self.incident.go_on(alert)
        self._drop_stale(rules)
        self.unconfirmed.append(alert)
        if len(self.unconfirmed) < rules.needed:
            return None
        first = self.unconfirmed[0]
        incident = Incident(f"{line['id']}.incident", line["key"], dict(line["labels"]), "anomaly", first, first, first)
        for confirming in self.unconfirmed:
            incident.add(confirming)
        self.unconfirmed.clear()
        self.incident, line["incident"] = incident, incident.id
        return incident.opened()

    def note_quiet(self, rules: Rules, intervals: Array, start: int, stop: int) -> tuple[int, Incident] | None:
        """Take in the key's records from `start` to `stop`, none of which alerted.

        `intervals` has the seconds before each. If the incident closes, return where, and the incident.
        """
        self.position += stop - start
        if self.incident is None:
            self._drop_stale(rules)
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
        return place, incident

    def _drop_stale(self, rules: Rules) -> None:
        while self.unconfirmed and self.unconfirmed[0].position <= self.position - rules.among:
            self.unconfirmed.popleft()

    def export(self) -> dict[str, Any]:
        return vars(self) | {"unconfirmed": list(self.unconfirmed)}

    @classmethod
    def restore(cls, saved: dict[str, Any], labels: dict[str, str]) -> "Tracker":
        unconfirmed = deque(Alert(*alert) for alert in saved["unconfirmed"])
        incident = saved["incident"] and Incident.restore(saved["incident"], labels)
        return cls(saved["position"], saved["quiet"], unconfirmed, incident)
