"""Incidents as Alertmanager's alerts (API v2).

Alertmanager knows an alert by its labels alone, and calls it resolved once its end has passed. So an incident's labels
are fixed when it is first paged, and every sending moves the end of an open one far ahead.

It notifies only of what is still firing when a group's timer runs out: `group_wait` after the group's first alert, and
then once in each `group_interval`. So the end of a short incident is held back until that must have happened.
"""

import math
import time
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import urlsplit

import orjson
from msgspec import Struct
from msgspec.structs import replace

from stream_ocsvm.monitoring import Event, explanation

from ..text.labels import Labels, joined, metric_of
from ..text.messages import printable
from ..text.wording import ending, headline
from .delivery import Next, Receiver, Request

RESEND_SECONDS = 10.0  # Alertmanager keeps alerts in memory only, so it has none after a restart
REPEAT_RESOLVED_SECONDS = 120.0  # its clock may be behind ours, and an end in its future resolves nothing
GROUP_WAIT, GROUP_INTERVAL = 30.0, 300.0  # Alertmanager's defaults
MARGIN_SECONDS = 15.0
SETTLE_SECONDS = 0.5  # for a timer that an alert has set off to read that alert
ALERTS_IN_A_REQUEST = 256
ALERTS_PATH = "/api/v2/alerts"

Identity = tuple[tuple[str, str], ...]


class Alert(Struct, frozen=True):
    labels: Labels
    annotations: dict[str, str]
    starts: float
    ends: float | None = None
    resolved_at: float | None = None  # by our clock, where `ends` is by the records'
    is_owed: bool = False  # it has ended, but has yet to fire for long enough
    link: str = ""

    def identity(self) -> Identity:
        return tuple(sorted(self.labels.items()))


def alerts_url(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(ALERTS_PATH) + ALERTS_PATH).geturl()


def _leading_metric(line: Event) -> str:
    """Without its labels, so that the same fault has the same value on every host."""
    lead = line["because"][0] if line["because"] else {}
    if line["cause"] == "target_down" or lead.get("feature") == "silence":
        return ""
    return lead.get("metric") or metric_of(lead.get("feature", ""), line["labels"])


def labels_of(line: Event, stream: str, added: Labels) -> Labels:
    """All but the severity."""
    ours = {
        "alertname": f"StreamOcsvm{line['cause'].title().replace('_', '')}",
        "ocsvm_stream": stream,
        "ocsvm_key": line["key"] or "",
        "ocsvm_metric": _leading_metric(line),
    }
    ours |= ({"hostname": line["hostname"]} if "hostname" in line else {}) | added
    return joined(ours, line["labels"], reserved="severity")


def annotations_of(line: Event) -> dict[str, str]:
    summary, description = headline(line), explanation(line)
    if line.get("outcome") == "new_normal":  # "resolved" alone would read as good news
        summary, description = f"The value has not come back. {summary}", f"The incident {ending(line)}. {description}"
    annotations = {"summary": printable(summary), "description": printable(description), "incident": line["incident"]}
    return annotations | ({"outcome": line["outcome"]} if line.get("outcome") else {})


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class AlertQueue:
    """Holds only the latest word on each alert, so an outage piles nothing up."""

    def __init__(self, receiver: Receiver, resolve_timeout: float, min_firing: float | None) -> None:
        self._receiver, self._resolve_timeout, self._min_firing = receiver, resolve_timeout, min_firing
        self._unsent: dict[Identity, Alert] = {}
        self._sent: dict[Identity, Alert] = {}
        self._repeats: dict[Identity, Alert] = {}  # those of `_sent` that this round has yet to send again
        self._resend_at = time.monotonic() + RESEND_SECONDS
        self._notified_by: dict[Identity, float] = {}  # for each alert that Alertmanager has as firing
        self._held: dict[Identity, Alert] = {}  # ends that wait for that time
        self._leaving: dict[Identity, float] = {}  # those that we cannot wait for, and when each last fired

    def __len__(self) -> int:
        return len(self._unsent) + sum(identity not in self._unsent for identity in self._held)

    @property
    def ends(self) -> dict[Identity, Alert]:
        """Those that have yet to arrive."""
        return {identity: alert for identity, alert in self._unsent.items() if alert.ends} | self._held

    def has_notified(self, alert: Alert) -> bool:
        return self._notified_by.get(alert.identity(), math.inf) <= time.time()

    def put(self, alert: Alert) -> None:
        identity = alert.identity()
        self._queue(identity, _firing(alert) if alert.is_owed else alert)
        self._leaving.pop(identity, None)
        if alert.is_owed:
            self._held[identity] = alert
        else:
            self._held.pop(identity, None)

    def _queue(self, identity: Identity, alert: Alert) -> None:
        self._sent.pop(identity, None)
        self._repeats.pop(identity, None)
        self._unsent[identity] = alert

    def wind_up(self) -> None:
        """Leave it to Alertmanager to end the held alerts in time, since this process will be gone."""
        for identity in self._held.keys() - self._leaving.keys():
            self._leaving[identity] = math.inf
            self._queue(identity, _firing(self._held[identity]))

    def _release_ends(self) -> None:
        """Of two ends in the future Alertmanager keeps the later. So an alert that is left to it is resolved first,
        and `settle` then fires it again with an early end.

        Any word on an alert that began `group_wait` ago sets off the timer of a new group. That word must be "firing".
        """
        now = time.time()
        for identity, alert in list(self._held.items()):
            fired_at = self._leaving.get(identity, math.inf)
            if self._notified_by.get(identity, math.inf) <= now:
                self.put(replace(alert, is_owed=False, resolved_at=now))
            elif now - fired_at >= SETTLE_SECONDS and identity not in self._unsent:
                is_coming_of_age = fired_at - SETTLE_SECONDS < alert.starts + GROUP_WAIT < now + SETTLE_SECONDS
                self._queue(identity, _firing(alert) if is_coming_of_age else alert)

    def _start_round(self) -> None:
        def current(alerts: dict[Identity, Alert], seconds: float) -> dict[Identity, Alert]:
            now = time.time()
            return {key: alert for key, alert in alerts.items() if (alert.resolved_at or now) > now - seconds}

        for identity in self._held.keys() - current(self._held, self._resolve_timeout).keys():
            self.put(replace(self._held[identity], is_owed=False))
        self._unsent = current(self._unsent, self._resolve_timeout)  # by then the alert has resolved by itself
        self._sent = current(self._sent, REPEAT_RESOLVED_SECONDS)
        self._repeats = dict(self._sent)
        self._notified_by = {
            key: when for key, when in self._notified_by.items() if key in self._sent or key in self._unsent
        }
        self._resend_at = time.monotonic() + RESEND_SECONDS

    def next_request(self) -> Request | None:
        if time.monotonic() >= self._resend_at:
            self._start_round()
        self._release_ends()
        pages = list(islice((self._unsent or self._repeats).items(), ALERTS_IN_A_REQUEST))
        if not pages:
            return None
        alerts = [
            {
                "labels": alert.labels,
                "annotations": alert.annotations,
                "startsAt": _timestamp(alert.starts),
                "endsAt": _timestamp(alert.ends or time.time() + self._resolve_timeout),
                **({"generatorURL": alert.link} if alert.link else {}),
            }
            for _, alert in pages
        ]
        return Request(orjson.dumps(alerts), {}, pages)

    def settle(self, request: Request) -> None:
        now = time.time()
        # Where another alert has been lately, there may be a group whose `group_wait` is over.
        is_alone = time.monotonic() - self._receiver.delivered_at > GROUP_INTERVAL + GROUP_WAIT
        for identity, alert in request.pages:
            self._repeats.pop(identity, None)
            if self._unsent.get(identity) is alert:  # or else there is later word, which must go too
                self._sent[identity] = self._unsent.pop(identity)
            if not alert.ends:
                least = self._min_firing or (GROUP_WAIT if is_alone else GROUP_INTERVAL) + MARGIN_SECONDS
                self._notified_by.setdefault(identity, now + least)
                if identity in self._leaving:
                    self._leaving[identity] = now
            elif alert.is_owed and self._held.get(identity) == alert:
                ends = max(self._notified_by.pop(identity), now + MARGIN_SECONDS)
                self.put(replace(alert, ends=ends, resolved_at=ends, is_owed=False))
            else:
                self._notified_by.pop(identity, None)
            is_alone = False

    def note_error(self, request: Request) -> Next:
        return Next.WAIT


def _firing(alert: Alert) -> Alert:
    return replace(alert, ends=None, resolved_at=None, is_owed=False)
