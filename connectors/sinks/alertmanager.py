"""Incidents as Alertmanager's alerts (API v2).

Alertmanager knows an alert by its labels alone, and calls it resolved once its end has passed. So an incident's labels
are fixed when it is first paged, and every sending moves the end of an open one far ahead.
"""

import hashlib
import re
import time
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import urlsplit

import orjson
from msgspec import Struct

from stream_ocsvm.monitoring import Event

from ..text.messages import printable
from ..text.wording import headline, reasons
from .delivery import Request

RESEND_SECONDS = 10.0  # Alertmanager keeps alerts in memory only, so it has none after a restart
REPEAT_RESOLVED_SECONDS = 120.0  # its clock may be behind ours, and an end in its future resolves nothing
ALERTS_IN_A_REQUEST = 256
LONGEST_VALUE = 512
ALERTS_PATH = "/api/v2/alerts"

Labels = dict[str, str]
Identity = tuple[tuple[str, str], ...]


class Alert(Struct, frozen=True):
    labels: Labels
    annotations: dict[str, str]
    starts: float
    ends: float | None = None
    resolved_at: float | None = None  # by our clock, where `ends` is by the records'

    def identity(self) -> Identity:
        return tuple(sorted(self.labels.items()))


def alerts_url(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(ALERTS_PATH) + ALERTS_PATH).geturl()


def _value(text: str) -> str:
    """A value that is too long ends in a hash of the whole, so that two keys never become one alert."""
    data = text.encode(errors="backslashreplace")
    if len(data) <= LONGEST_VALUE:
        return data.decode()
    return f"{data[: LONGEST_VALUE - 20].decode(errors='ignore')}…{hashlib.blake2b(data, digest_size=8).hexdigest()}"


def labels_of(line: Event, stream: str, added: Labels) -> Labels:
    """All but the severity. As in Prometheus, a label of the data gives way to one of ours with `exported_`."""
    ours = {
        "alertname": f"StreamOcsvm{line['cause'].title().replace('_', '')}",
        "ocsvm_stream": stream,
        "ocsvm_key": line["key"] or "",
    }
    labels = ours | added
    for name, value in line["labels"].items():
        name = re.sub(r"\W|^(?=\d)|^$", "_", name[:LONGEST_VALUE], flags=re.ASCII)
        while name == "severity" or labels.get(name, value) != value:
            name = f"exported_{name}"
        labels[name] = value
    return {name: _value(value) for name, value in labels.items() if value}


def annotations_of(line: Event) -> dict[str, str]:
    return {
        "summary": printable(headline(line)),
        "description": printable("; ".join(reasons(line))),
        "incident": line["incident"],
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class AlertQueue:
    """Holds only the latest word on each alert, so an outage piles nothing up."""

    def __init__(self, resolve_timeout: float) -> None:
        self.unsent: dict[Identity, Alert] = {}
        self._sent: dict[Identity, Alert] = {}
        self._repeats: dict[Identity, Alert] = {}  # those of `_sent` that this round has yet to send again
        self._resolve_timeout = resolve_timeout
        self._resend_at = time.monotonic() + RESEND_SECONDS

    def __len__(self) -> int:
        return len(self.unsent)

    def put(self, alert: Alert) -> None:
        identity = alert.identity()
        self._sent.pop(identity, None)
        self._repeats.pop(identity, None)
        self.unsent[identity] = alert

    def _start_round(self) -> None:
        def current(alerts: dict[Identity, Alert], seconds: float) -> dict[Identity, Alert]:
            now = time.time()
            return {key: alert for key, alert in alerts.items() if (alert.resolved_at or now) > now - seconds}

        self.unsent = current(self.unsent, self._resolve_timeout)  # by then the alert has resolved by itself
        self._sent = current(self._sent, REPEAT_RESOLVED_SECONDS)
        self._repeats = dict(self._sent)
        self._resend_at = time.monotonic() + RESEND_SECONDS

    def next_request(self) -> Request | None:
        if time.monotonic() >= self._resend_at:
            self._start_round()
        pages = list(islice((self.unsent or self._repeats).items(), ALERTS_IN_A_REQUEST))
        if not pages:
            return None
        alerts = [
            {
                "labels": alert.labels,
                "annotations": alert.annotations,
                "startsAt": _timestamp(alert.starts),
                "endsAt": _timestamp(alert.ends or time.time() + self._resolve_timeout),
            }
            for _, alert in pages
        ]
        return Request(orjson.dumps(alerts), {}, pages)

    def settle(self, request: Request) -> None:
        for identity, alert in request.pages:
            self._repeats.pop(identity, None)
            if self.unsent.get(identity) is alert:  # or else there is later word, which must go too
                self._sent[identity] = self.unsent.pop(identity)
