"""A thread that carries pages to one receiver, so that a slow or dead one never holds up the judging."""

import logging
import random
import threading
import time
from collections import Counter, deque
from typing import Any, NamedTuple, Protocol

log = logging.getLogger(__name__)

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.5, 30.0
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


class Destination(Protocol):
    name: str
    digest: str

    def post(self, body: bytes, headers: dict[str, str]) -> Failure | None: ...


class Queue(Protocol):
    """One monitor's pages for one receiver. Every call is made under the pager's lock."""

    def __len__(self) -> int:
        """The pages that have yet to arrive."""

    def next_request(self) -> Request | None: ...

    def settle(self, request: Request) -> None:
        """The request arrived, or never will."""


class Courier:
    def __init__(self, receiver: Destination, lock: threading.Condition) -> None:
        self.receiver = receiver
        self.queues: deque[Queue] = deque()
        self.counts: Counter[str] = Counter()
        self.trouble: str | None = None
        self.not_before = 0.0  # the receiver's own Retry-After
        self._lock = lock
        self._backoff = self._retry_at = 0.0
        self._caught_up_at = time.monotonic()
        self._refusals: set[str] = set()
        self._is_stopped = False

    @property
    def pending(self) -> int:
        return sum(map(len, self.queues))

    def start(self) -> None:
        threading.Thread(target=self._run, name=self.receiver.name, daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True

    def hurry(self) -> None:
        self._backoff = self._retry_at = 0.0

    def _run(self) -> None:
        while errand := self._wait_for_request():
            queue, request = errand
            failure = self.receiver.post(request.body, request.headers)
            with self._lock:
                if self._is_stopped:
                    return
                if failure is None or failure.is_permanent:
                    queue.settle(request)
                    self.hurry()
                if failure is None:
                    self._note_delivery(request)
                elif failure.is_permanent:
                    self._note_refusal(request, failure)
                else:
                    self._back_off(failure)
                self._lock.notify_all()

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
        self.counts["delivered"] += len(request.pages)
        self._refusals.clear()
        if self.pending and time.monotonic() - self._caught_up_at > SLOW_SECONDS:
            self._complain("it is behind with its pages", "They are kept, and sent in order.")
        elif self.trouble:
            self.trouble = None
            log.info("%s is taking pages again.", self.receiver.name)

    def _note_refusal(self, request: Request, failure: Failure) -> None:
        self.counts["refused"] += len(request.pages)
        self.trouble = failure.cause
        if failure.cause not in self._refusals:
            self._refusals.add(failure.cause)
            log.error(
                "%s refused a page: %s. Trying again would not help, so check its URL and token. "
                "More refusals like this one are counted, but not shown.",
                self.receiver.name, failure.cause,
            )  # fmt: skip

    def _back_off(self, failure: Failure) -> None:
        self.counts["failures"] += 1
        self._backoff = min(max(2 * self._backoff, FIRST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS)
        self._retry_at = time.monotonic() + self._backoff * random.uniform(0.8, 1.0)
        self.not_before = time.monotonic() + failure.retry_after
        self._complain(failure.cause, "Its pages are kept, and tried again.")

    def _complain(self, trouble: str, effect: str) -> None:
        if trouble != self.trouble:
            log.warning("Trouble with %s: %s. %s", self.receiver.name, trouble, effect)
        self.trouble = trouble
