"""The receivers of one process, which any number of monitors page through."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import Self

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import Event

from .courier import Courier
from .outbox import Outbox
from .settings import PagingSettings


class Pager:
    """A context manager. With no receiver in the settings it does nothing, and neither do its outboxes."""

    def __init__(self, settings: PagingSettings) -> None:
        self._settings, self._lock = settings, threading.Condition()
        self._alertmanagers: list[Courier] = []
        self._webhooks: list[Courier] = []
        if settings.alertmanager or settings.webhook:
            from .receiver import alertmanagers, webhooks  # an HTTP client is slow to import

            self._alertmanagers = [Courier(receiver, self._lock) for receiver in alertmanagers(settings)]
            self._webhooks = [Courier(receiver, self._lock) for receiver in webhooks(settings)]
        self._couriers = self._alertmanagers + self._webhooks

    def __enter__(self) -> Self:
        for courier in self._couriers:
            courier.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            for courier in self._couriers:
                courier.stop()
            self._lock.notify_all()

    @property
    def receivers(self) -> list[str]:
        return [courier.receiver.name for courier in self._couriers]

    def outbox(self, monitor: Monitor, stream: str | None = None, lines: Iterable[Event] = ()) -> Outbox:
        """Go on from what the monitor has stored, and from `lines` that were stored with it but perhaps not paged.

        `stream` tells this monitor's alerts from those of others. By default that is the monitor's identity.
        """
        outbox = Outbox(monitor, stream, self._settings, self._lock, self._alertmanagers, self._webhooks)
        outbox.take(lines)
        outbox.reconcile()
        return outbox

    def drain(self, seconds: float) -> int:
        """Wait for what has been sent to arrive, and return how many pages have not."""
        deadline = time.monotonic() + seconds
        with self._lock:
            for courier in self._couriers:
                courier.hurry()
            self._lock.notify_all()
            self._lock.wait_for(
                lambda: not any(each.pending and each.not_before < deadline for each in self._couriers), seconds
            )
            return sum(courier.pending for courier in self._couriers)

    def obstacles(self) -> list[str]:
        """For the readiness probe."""
        troubles = ((courier.receiver.name, courier.trouble) for courier in self._couriers)
        return [f"Trouble with {name}: {trouble}" for name, trouble in troubles if trouble]

    def deliveries(self) -> dict[str, Counter[str]]:
        """For each receiver, how many pages were delivered, refused or dropped, or are pending, and its failures."""
        with self._lock:
            return {each.receiver.name: each.counts + Counter(pending=each.pending) for each in self._couriers}
