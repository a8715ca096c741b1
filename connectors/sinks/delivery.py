"""Posts pages to one receiver from a thread of its own, so that a slow or dead one never holds up the judging.

A receiver's URL and token may be secret, so nothing that leaves here holds them.
"""

import hashlib
import logging
import math
import threading
import time
from collections import Counter, deque
from enum import Enum, auto
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from ..http.backoff import Backoff

if TYPE_CHECKING:
    from ..http.client import Token

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10.0
IDLE_SECONDS = 1.0  # between looks for alerts that are due to be sent again
SLOW_SECONDS = 30.0  # with pages waiting all the while


class Request(NamedTuple):
    body: bytes
    headers: dict[str, str]
    pages: list[Any]


class Failure(NamedTuple):
    cause: str
    is_permanent: bool = False
    retry_after: float = 0.0
    may_be_of_the_page: bool = False  # the receiver is there, and answered with an error


class Next(Enum):
    WAIT = auto()
    TRY_ANOTHER = auto()
    GIVE_UP = auto()


class Queue(Protocol):
    """One monitor's pages for one receiver. Every call is made under the pager's lock."""

    def __len__(self) -> int:
        """The pages that have yet to arrive."""

    def next_request(self) -> Request | None: ...

    def settle(self, request: Request) -> None:
        """The request arrived, or never will."""

    def note_error(self, request: Request) -> Next:
        """The receiver answered with an error of its own, for which this page may yet be to blame."""

    def wind_up(self) -> None:
        """The process is about to end."""


class Receiver:
    def __init__(self, name: str, url: str, token: "Token", lock: threading.Condition, remedy: str) -> None:
        from ..http.client import Client  # slow to import, and most runs page nobody

        parts = urlsplit(url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        self.name = name
        # Long enough to tell receivers apart in stored state, and too short to give a URL away.
        self.digest = hashlib.blake2b(address.encode(), digest_size=3).hexdigest()
        self.queues: deque[Queue] = deque()
        self.counts: Counter[str] = Counter()
        self.trouble: str | None = None
        self.not_before = 0.0  # its own Retry-After
        self.delivered_at = -math.inf
        self._remedy = remedy  # for a refusal
        headers = {"Content-Type": "application/json"}
        self._client = Client(url, token=token, headers=headers, timeout=TIMEOUT_SECONDS, obeys_proxy_variables=True)
        self._lock, self._backoff, self._retry_at = lock, Backoff(), 0.0
        self._caught_up_at = time.monotonic()
        self._refusals: set[str] = set()
        self._is_stopped = False

    @property
    def pending(self) -> int:
        return sum(map(len, self.queues))

    def start(self) -> None:
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True

    def hurry(self) -> None:
        self._backoff.reset()
        self._retry_at = 0.0

    def wind_up(self) -> None:
        self.hurry()
        for queue in self.queues:
            queue.wind_up()

    def _post(self, request: Request) -> Failure | None:
        """The reply's body is left unread, since it may be endless, or repeat a secret."""
        from ..http.client import NoReply, TlsFailure

        try:
            reply = self._client.start("POST", body=request.body, headers=request.headers, reads_body=False).result()
        except TlsFailure as failure:
            return Failure(f"{failure}; if its certificate is your own, name the authority's file in SSL_CERT_FILE")
        except NoReply as failure:
            return Failure(str(failure))
        if reply.is_ok:
            return None
        is_error = reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR and not reply.retry_after
        return Failure(reply.complaint, not reply.is_worth_retrying, reply.retry_after, is_error)

    def _run(self) -> None:
        while errand := self._wait_for_request():
            queue, request = errand
            failure = self._post(request)
            with self._lock:
                if self._is_stopped:
                    return
                self._conclude(queue, request, failure)
                self._lock.notify_all()

    def _conclude(self, queue: Queue, request: Request, failure: Failure | None) -> None:
        if failure is None:
            queue.settle(request)
            self._note_delivery(request)
            return
        step = queue.note_error(request) if failure.may_be_of_the_page else Next.WAIT
        if step is Next.GIVE_UP:
            queue.settle(request)
            self._note_refusal(request, f"{failure.cause} each time, while it took others", "It is dropped")
        elif failure.is_permanent:
            queue.settle(request)
            self._note_refusal(request, failure.cause, f"Trying again would not help, so {self._remedy}")
        else:
            self.counts["failures"] += 1
            self._complain(failure.cause, "Its pages are kept, and tried again.")
            if step is Next.WAIT:
                self._retry_at = time.monotonic() + self._backoff.next_wait()
                self.not_before = time.monotonic() + failure.retry_after

    def _wait_for_request(self) -> tuple[Queue, Request] | None:
        with self._lock:
            while not self._is_stopped:
                if (pause := max(self._retry_at, self.not_before) - time.monotonic()) > 0:
                    self._lock.wait(pause)
                    continue
                for _ in range(len(self.queues)):
                    self.queues.rotate(-1)  # so that monitors take turns
                    if request := self.queues[-1].next_request():
                        return self.queues[-1], request
                self._caught_up_at = time.monotonic()
                if not self._refusals:  # what could not be delivered has gone to another owner, or expired
                    self.trouble = None
                self._lock.wait(IDLE_SECONDS)
        return None

    def _note_delivery(self, request: Request) -> None:
        self.hurry()
        self.counts["delivered"] += len(request.pages)
        self.delivered_at = time.monotonic()
        self._refusals.clear()
        if self.pending and time.monotonic() - self._caught_up_at > SLOW_SECONDS:
            self._complain("it is behind with its pages", "They are kept, and sent in order.")
        elif self.trouble:
            self.trouble = None
            log.info("%s is taking pages again.", self.name)

    def _note_refusal(self, request: Request, cause: str, effect: str) -> None:
        self.hurry()
        self.counts["refused"] += len(request.pages)
        self.trouble = cause
        if cause not in self._refusals:
            self._refusals.add(cause)
            log.error(
                "%s refused a page: %s. %s. More refusals like this one are counted, but not shown.",
                self.name, cause, effect,
            )  # fmt: skip

    def _complain(self, trouble: str, effect: str) -> None:
        if trouble != self.trouble:
            log.warning("Trouble with %s: %s. %s", self.name, trouble, effect)
        self.trouble = trouble
