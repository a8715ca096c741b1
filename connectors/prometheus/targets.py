"""What scrapes and queries share: waiting without holding up the caller, and telling when a target is down."""

import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from ..formats.batch import Batch, Scrape
from ..formats.source import PAUSE
from ..http.client import Call
from ..text.wording import counted

log = logging.getLogger(__name__)

FAILURES_UNTIL_DOWN = 3  # in a row


def pause(seconds: float) -> Iterator[Batch]:
    """Yield empty batches for this long."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, PAUSE))
        yield Batch()


def until_over(call: Call) -> Iterator[Batch]:
    while not call.is_over(PAUSE):
        yield Batch()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Target:
    """Something that is polled. Its name is the key of its `target_down` incident."""

    def __init__(self, name: str, poll: str, consequence: str) -> None:
        self.name, self._poll, self._consequence = name, poll, consequence
        self.polls = self.failures = self.failures_in_a_row = 0

    def answered(self, when: str) -> Scrape:
        if self.failures_in_a_row:
            log.info("%s answers again, after %s.", self.name, counted(self.failures_in_a_row, "failure"))
        self.polls, self.failures_in_a_row = self.polls + 1, 0
        return Scrape(self.name, when, None, False)

    def failed(self, when: str, cause: str) -> Scrape:
        self.polls += 1
        self.failures += 1
        self.failures_in_a_row += 1
        is_down = self.failures_in_a_row >= FAILURES_UNTIL_DOWN
        if self.failures_in_a_row <= FAILURES_UNTIL_DOWN:
            effect = "It counts as down, and further failures are only counted" if is_down else self._consequence
            log.warning("A %s of %s failed: %s. %s.", self._poll, self.name, cause, effect)
        return Scrape(self.name, when, cause, is_down)
