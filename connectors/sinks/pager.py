"""The receivers of one process, which any number of monitors page through."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Self
from urllib.parse import urlsplit

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import Event

from .alertmanager import alerts_url
from .delivery import Receiver
from .outbox import Outbox, Source
from .settings import PagingSettings


def _named_alertmanagers(settings: PagingSettings) -> dict[str, str]:
    urls: dict[str, str] = {}
    for url in dict.fromkeys(alerts_url(url.get_secret_value()) for url in settings.alertmanager):
        name = f"alertmanager {urlsplit(url).netloc.rpartition('@')[2]}"
        urls[f"{name} ({len(urls) + 1})" if name in urls else name] = url
    return urls


def _named_webhooks(settings: PagingSettings) -> dict[str, str]:
    """They go by number, since even a hook's host name can be the secret."""
    urls = dict.fromkeys(url.get_secret_value() for url in settings.webhook)
    return {f"webhook {number}": url for number, url in enumerate(urls, 1)}


class Pager:
    """A context manager. With no receiver in the settings it does nothing, and neither do its outboxes."""

    def __init__(self, settings: PagingSettings) -> None:
        self._settings, self._lock = settings, threading.Condition()
        remedy = "check its URL and token"
        for_chats = ", and for a chat give --webhook-style chat" if settings.webhook_style == "json" else ""
        self._alertmanagers = self._connected("alertmanager", _named_alertmanagers(settings), remedy)
        self._webhooks = self._connected("webhook", _named_webhooks(settings), remedy + for_chats)
        self._receivers = self._alertmanagers + self._webhooks

    def _connected(self, kind: str, urls: dict[str, str], remedy: str) -> list[Receiver]:
        if not urls:
            return []
        from ..http.client import Token  # slow to import, and most runs page nobody

        setting = f"{kind}_token"
        token = Token(setting, getattr(self._settings, setting), getattr(self._settings, f"{setting}_file"))
        return [Receiver(name, url, token, self._lock, remedy) for name, url in urls.items()]

    def __enter__(self) -> Self:
        for receiver in self._receivers:
            receiver.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            for receiver in self._receivers:
                receiver.stop()
            self._lock.notify_all()

    @property
    def receivers(self) -> list[str]:
        return [receiver.name for receiver in self._receivers]

    def outbox(
        self,
        monitor: Monitor,
        stream: str | None = None,
        lines: Iterable[Event] = (),
        *,
        hostname: str | None = None,
        link: Callable[[Event], str | None] | None = None,
    ) -> Outbox:
        """Go on from what the monitor has stored, and from `lines` that were stored with it but perhaps not paged.

        `stream` tells this monitor's alerts from those of others. By default that is the monitor's identity.
        `hostname` names the machine if its keys do not, and `link` gives the address of a graph for a line.
        """
        source = Source(stream, hostname, link)
        outbox = Outbox(monitor, source, self._settings, self._lock, self._alertmanagers, self._webhooks)
        outbox.take(lines)
        outbox.reconcile()
        return outbox

    def drain(self, seconds: float) -> int:
        """Before the process ends: wait for what has been sent to arrive, and return how many pages have not."""
        deadline = time.monotonic() + seconds
        with self._lock:
            for receiver in self._receivers:
                receiver.wind_up()
            self._lock.notify_all()
            self._lock.wait_for(
                lambda: not any(each.pending and each.not_before < deadline for each in self._receivers), seconds
            )
            return sum(receiver.pending for receiver in self._receivers)

    def obstacles(self) -> list[str]:
        """For the readiness probe."""
        troubles = ((receiver.name, receiver.trouble) for receiver in self._receivers)
        return [f"Trouble with {name}: {trouble}" for name, trouble in troubles if trouble]

    def deliveries(self) -> dict[str, Counter[str]]:
        """For each receiver, how many pages were delivered, refused or dropped, or are pending, and its failures."""
        with self._lock:
            return {each.name: each.counts + Counter(pending=each.pending) for each in self._receivers}
