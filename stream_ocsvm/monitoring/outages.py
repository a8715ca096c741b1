"""Incidents for sources that cannot be reached, such as an exporter that is scraped."""

from collections.abc import Iterable
from typing import Any

from stream_ocsvm.records import epoch_seconds

from .ids import fingerprint
from .incidents import Alert, Event, Incident


class Outages:
    """An outage that an operator has closed is kept until the target is up, so as not to page again."""

    def __init__(self, saved: Iterable[dict[str, Any]] = ()) -> None:
        self.by_target = {outage["key"]: Incident.restore(outage, outage["labels"]) for outage in saved}

    def begin(self, target: str, reason: str, time: str) -> list[Event]:
        if target in self.by_target:
            return []
        cause = {"feature": "up", "aspect": "value", "value": 0.0, "expected": 1.0, "share": 1.0}
        sign = Alert(0, time, {"target": target}, 0.0, [cause | {"text": f"scrapes fail: {reason}"}])
        name = f"{fingerprint(target)}-{time}.down"
        outage = self.by_target[target] = Incident.of_absence(name, target, {"target": target}, "target_down", sign)
        return [outage.opened()]

    def end(self, target: str, time: str) -> list[Event]:
        outage = self.by_target.pop(target, None)
        if outage is None or not _is_open(outage):
            return []
        outage.last = outage.last._replace(time=time)
        return [outage.closed(epoch_seconds)]

    def answer(self, target: str | None, outcome: str) -> list[Event]:
        outage = self.by_target.get(target)
        if outage is None or not _is_open(outage):
            return []
        outage.outcome = outcome
        return [outage.closed(epoch_seconds)]

    def still_open(self) -> list[Event]:
        return [outage.closed(epoch_seconds, "open") for outage in self.by_target.values() if _is_open(outage)]


def _is_open(outage: Incident) -> bool:
    return outage.outcome not in ("accepted", "reset")
