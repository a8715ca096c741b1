"""One monitor's pages: which incidents have been paged, and what has yet to arrive. It is stored with the monitor."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.config import durations
from stream_ocsvm.monitoring import Event

from ..text.dates import age, calendar_seconds
from ..text.labels import Labels
from .alertmanager import Alert, AlertQueue, annotations_of, labels_of
from .delivery import Queue, Receiver
from .settings import PagingSettings
from .webhook import MOST_LINES, Post, WebhookQueue, post_of

log = logging.getLogger(__name__)

# A stream whose clock is merely wrong must still page. Unlike a replay, it moves no faster than our own clock.
PACE_SECONDS, FASTEST_LIVE_PACE = 2.0, 2.0

_STORED = "pages"  # in `Monitor.position`
_ANSWERS = ("accepted", "reset", "paused", "dropped")  # outcomes that an operator has brought about, and so knows of
_ONLY_AT_THE_END = ("ended", "last_source", "duration", "records", "outcome")


class Source(NamedTuple):
    """What pages say of where the records come from."""

    stream: str | None
    hostname: str | None
    link: Callable[[Event], str | None] | None


class Paged(Struct):
    """An open incident that has been paged. It is one alert for each severity that it has had."""

    labels: Labels
    starts: float
    severities: list[str] = []
    annotations: dict[str, str] = {}
    unnotified: list[str] = []  # severities that have yet to fire for long enough
    link: str = ""

    def alert(self, severity: str, ends: float | None = None) -> Alert:
        labels = {"severity": severity} | self.labels
        if ends is None:
            return Alert(labels, self.annotations, self.starts, link=self.link)
        return Alert(labels, self.annotations, self.starts, ends, time.time(), severity in self.unnotified, self.link)

    def alerts(self, ends: float | None = None) -> list[Alert]:
        return [self.alert(severity, ends) for severity in self.severities]


class Stored(Struct):
    paged: dict[str, Paged] = {}
    held: dict[str, list[dict[str, Any]]] = {}
    past_through: float | None = None  # the time that a backfill has reached
    resolved: list[Alert] = []  # that some Alertmanager has not heard of
    posts: list[Post] = []  # that some webhook has not had
    # By its digest, the ids of the posts that each webhook lacks. Format 2 gives how many of the last posts.
    waiting: dict[str, list[str] | int] = {}

    def lacking(self, digest: str) -> list[Post]:
        if isinstance(ids := self.waiting[digest], int):
            return self.posts[len(self.posts) - ids :]
        by_id = {post.id: post for post in self.posts}
        return [by_id[each] for each in ids]


class Backlog:
    """Keeps old history from paging anyone.

    An incident that is older than `page_max_age` is held while the input races through the past. If it closes there,
    nobody hears of it. If it is still open once the input has caught up, it is paged. One from a backfill is held
    however young it is, until it alerts in the present.
    """

    def __init__(self, max_age: str | None, monitor: Monitor, stored: Stored) -> None:
        self.held = stored.held  # by incident, its first line and its latest
        self.past_through = stored.past_through
        self._max_age, self._monitor = max_age, monitor
        self._oldest = durations.seconds(max_age) if max_age else math.inf
        self._latest_time: Any = None
        self._mark: tuple[float, float] | None = None  # our clock and the stream's
        self._has_dropped = False
        self._looked_at = -1  # the monitor's count of records

    def _is_backfilled(self, when: Any) -> bool:
        return (calendar_seconds(when, self._monitor) or math.inf) <= (self.past_through or 0.0) + 1e-3

    def admit(self, line: Event) -> list[Event]:
        """Take a line of an incident that has not been paged, and return the lines to page now."""
        lines = [*self.held.pop(line["incident"], [])[:1], line]
        is_closed = line["type"] == "incident_closed"
        when = line["ended" if is_closed else "started"]
        is_backfilled = self._is_backfilled(when)
        if not is_backfilled and age(when, self._monitor) <= self._oldest:
            return lines
        if not is_closed:
            self.held[line["incident"]] = lines
        elif not (is_backfilled or self._has_dropped):
            self._has_dropped = True
            log.info("Incidents that ended over %s ago are not paged. See --page-max-age.", self._max_age)
        return []

    def has_caught_up(self, latest_time: Any) -> bool:
        """Whether held incidents are of the present. `latest_time` is None on a turn without records."""
        if latest_time is not None:
            self._latest_time = latest_time
        if not self.held:
            self._mark = None
            return False
        if self._latest_time is not None and age(self._latest_time, self._monitor) <= self._oldest:
            return True
        seconds = calendar_seconds(self._latest_time, self._monitor) or 0.0
        now = time.monotonic()
        then, seconds_then = self._mark = self._mark or (now, seconds)
        if now - then < PACE_SECONDS:
            return False
        self._mark = now, seconds
        return abs(seconds - seconds_then) <= FASTEST_LIVE_PACE * (now - then)

    def release(self) -> list[Event]:
        due = list(self.held)
        if self.past_through:  # a fault that ended in the backfill leaves its incident open for a while
            count, self._looked_at = self._looked_at, self._monitor.count
            lines = self._monitor.open_incidents() if count != self._looked_at else ()
            current = {
                each["incident"] for each in lines if not (each["alerts"] and self._is_backfilled(each["ended"]))
            }
            due = [incident for incident in due if incident in current]
        return [line for incident in due for line in self.held.pop(incident)]


class Outbox:
    """`take` incident lines, `store` before saving the monitor, and `send` once the lines can no longer be undone."""

    def __init__(
        self,
        monitor: Monitor,
        source: Source,
        settings: PagingSettings,
        lock: threading.Condition,
        alertmanagers: list[Receiver],
        webhooks: list[Receiver],
    ) -> None:
        self._monitor, self._source, self._labels, self._lock = monitor, source, settings.labels, lock
        self._stored = stored = msgspec.convert(monitor.position.get(_STORED, {}), Stored)
        self._paged = stored.paged
        self._backlog = Backlog(settings.page_max_age, monitor, stored)
        timeout, is_chat = durations.seconds(settings.resolve_timeout), settings.webhook_style == "chat"
        min_firing = durations.seconds(settings.min_firing) if settings.min_firing else None
        self._alerts = {receiver: AlertQueue(receiver, timeout, min_firing) for receiver in alertmanagers}
        self._posts = {receiver: WebhookQueue(_owed(stored, receiver, webhooks), is_chat) for receiver in webhooks}
        self._queues: dict[Receiver, Queue] = {**self._alerts, **self._posts}
        # Taken, but not yet released to the receivers.
        self._new_alerts = stored.resolved + [alert for paged in self._paged.values() for alert in paged.alerts()]
        self._new_posts: list[Post] = []
        self._is_sending = self._has_overflowed = self._is_changed = False
        self._stored_pending = self.pending

    def note_backfill(self, outcome: Outcome) -> None:
        """Before its lines are taken: these rows are history, however young."""
        if (seconds := outcome.table.seconds) is not None and len(seconds):
            self._backlog.past_through = max(self._backlog.past_through or 0.0, float(seconds.max()))

    def take(self, lines: Iterable[Event]) -> bool:
        """Return whether there is anything new to send."""
        has_news = False
        for line in lines if self._queues else ():
            incident = line["incident"]
            if incident in self._paged:
                has_news |= self._page([line])
            elif incident in self._backlog.held or line["type"] == "incident_opened":
                has_news |= self._page(self._backlog.admit(line))
        return has_news

    def reconcile(self) -> None:
        """Make up for runs that did not page: resolve what has closed since, and page what is open."""
        still_open = {line["incident"]: line for line in self._monitor.open_incidents()} if self._queues else {}
        for incident in self._paged.keys() - still_open.keys():
            paged = self._paged.pop(incident)
            paged.unnotified = []
            self._new_alerts += paged.alerts(ends=time.time())
        for incident in self._backlog.held.keys() - still_open.keys():
            del self._backlog.held[incident]
        unknown = (
            line for name, line in still_open.items() if name not in self._paged and name not in self._backlog.held
        )
        self.take([_as_opening(line) for line in unknown])

    def follow_pace(self, outcome: Outcome | None = None) -> bool:
        """For each turn of a live stream, with or without records. Return whether there is anything new to send."""
        times = outcome.table.times if outcome else None
        return self._backlog.has_caught_up(times[-1] if times else None) and self.catch_up()

    def catch_up(self) -> bool:
        """The input has reached the present, so old incidents that are still open are paged."""
        return self._page(self._backlog.release())

    def _page(self, lines: list[Event]) -> bool:
        for line in lines:
            if self._source.hostname:
                line = line | {"hostname": self._source.hostname}
            paged = self._paged[line["incident"]] = self._paged.get(line["incident"]) or self._begin(line)
            if line["severity"] not in paged.severities:
                paged.severities.append(line["severity"])
                paged.unnotified.append(line["severity"])
            paged.annotations, ends = annotations_of(line), None
            if line["type"] == "incident_closed":
                del self._paged[line["incident"]]
                ends = max(self._seconds(line["ended"]), paged.starts)
                paged.unnotified = [] if line["outcome"] in _ANSWERS else self._unnotified(paged)
            self._new_alerts += paged.alerts(ends)
            if self._posts:
                self._new_posts.append(post_of(line, self._labels))
            self._is_changed = True
        return bool(lines)

    def _begin(self, line: Event) -> Paged:
        stream, _, link = self._source
        labels = labels_of(line, stream or self._monitor.identity, self._labels)
        return Paged(labels, self._seconds(line["started"]), link=(link and link(line)) or "")

    def _unnotified(self, paged: Paged) -> list[str]:
        """The members of a cluster share the work, so one of them is enough."""
        with self._lock:
            return [
                severity
                for severity in paged.unnotified
                if not any(queue.has_notified(paged.alert(severity)) for queue in self._alerts.values())
            ]

    def _seconds(self, when: Any) -> float:
        now = time.time()
        return now if self._monitor.time_cycle else min(calendar_seconds(when, self._monitor) or now, now)

    def mark_delivered(self) -> None:
        """Before the first `send`: an earlier run is known to have delivered all that has been taken so far."""
        latest = {alert.identity(): alert for alert in self._new_alerts}
        self._new_alerts, self._new_posts = [alert for alert in latest.values() if not alert.ends], []
        for posts in self._posts.values():
            posts.clear()

    def send(self) -> None:
        """Hand what has been taken to the receivers. It does not wait for them."""
        if self._is_sending and not (self._new_alerts or self._new_posts):
            return
        with self._lock:
            for alerts in self._alerts.values():
                for alert in self._new_alerts:
                    alerts.put(alert)
            for receiver, posts in self._posts.items():
                self._note_overflow(receiver, sum(map(posts.put, self._new_posts)))
            if not self._is_sending:
                for receiver, queue in self._queues.items():
                    receiver.queues.append(queue)
            self._new_alerts, self._new_posts, self._is_sending = [], [], True
            self._lock.notify_all()

    def _note_overflow(self, receiver: Receiver, dropped: int) -> None:
        receiver.counts["dropped"] += dropped
        if dropped and not self._has_overflowed:
            self._has_overflowed = True
            log.error(
                "The queue for %s is full (at most %s lines), so the oldest are dropped.",
                receiver.name, f"{MOST_LINES:,}",
            )  # fmt: skip

    @property
    def pending(self) -> int:
        """Pages that have yet to arrive, counted once for each receiver."""
        new = len(self._new_alerts) * len(self._alerts) + len(self._new_posts) * len(self._posts)
        with self._lock:
            return new + sum(map(len, self._queues.values()))

    @property
    def is_unsaved(self) -> bool:
        """Whether anything was taken or delivered since the last `store`."""
        return self._is_changed or self.pending != self._stored_pending

    def store(self) -> None:
        """Put into `monitor.position` what a restart needs. Pages for a kind of receiver that is absent stay."""
        if not self._queues:
            return
        stored = self._stored
        with self._lock:
            stored.held, stored.past_through = self._backlog.held, self._backlog.past_through
            for paged in self._paged.values():
                paged.unnotified = self._unnotified(paged)
            if self._alerts:
                unsent = {key: alert for queue in self._alerts.values() for key, alert in queue.ends.items()}
                unsent |= {alert.identity(): alert for alert in self._new_alerts}
                stored.resolved = [alert for alert in unsent.values() if alert.ends]
            if self._posts:
                lacking = {each.digest: [*queue.posts, *self._new_posts] for each, queue in self._posts.items()}
                stored.posts = list({post.id: post for posts in lacking.values() for post in posts}.values())
                stored.waiting = {digest: [post.id for post in posts] for digest, posts in lacking.items()}
            self._is_changed, self._stored_pending = False, self.pending
        self._monitor.position[_STORED] = msgspec.to_builtins(stored, builtin_types=[bytes])

    def close(self) -> None:
        """Stop sending, because another process takes over. Nothing is resolved."""
        with self._lock:
            for receiver, queue in self._queues.items() if self._is_sending else ():
                receiver.queues.remove(queue)
            self._is_sending = False


def _owed(stored: Stored, webhook: Receiver, webhooks: list[Receiver]) -> list[Post]:
    """A webhook with another URL stands in for those that have gone: someone has corrected the address."""
    if webhook.digest in stored.waiting:
        return stored.lacking(webhook.digest)
    gone = stored.waiting.keys() - {receiver.digest for receiver in webhooks}
    return max(map(stored.lacking, sorted(gone)), key=len, default=[])


def _as_opening(line: Event) -> Event:
    opening = {name: value for name, value in line.items() if name not in _ONLY_AT_THE_END}
    return opening | {"type": "incident_opened", "id": f"{line['incident']}.opened"}
