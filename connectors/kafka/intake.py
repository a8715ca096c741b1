"""Turns messages into records, and keeps account of those that are of no use."""

import logging
import time
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from stream_ocsvm import InputError

from ..formats.json_lines import parse_object

log = logging.getLogger(__name__)

WINDOW, ENOUGH_TO_TELL, NEARLY_ALL = 200, 20, 0.9
REPORTED_AT_ONCE, SECONDS_BETWEEN_REPORTS = 10, 10.0


def parse(messages: Sequence[Any]) -> tuple[list[dict[str, Any]], list[Any], list[tuple[Any, str]]]:
    """Return the records, the messages they came in, and each other message with the cause."""
    records, readable, unreadable = [], [], []
    for message in messages:
        if message.value is None:
            unreadable.append((message, "it is a tombstone, with no value"))
            continue
        try:
            records.append(parse_object(message.value))
            readable.append(message)
        except InputError as error:
            unreadable.append((message, str(error)))
    return records, readable, unreadable


class BadMessages:
    """Of one partition."""

    def __init__(self, partition: str) -> None:
        self.complaint: str | None = None  # while nearly all recent messages are unreadable
        self._partition = partition
        self._were_bad: deque[bool] = deque(maxlen=WINDOW)
        self._count, self._reported_at = 0, 0.0

    def report(self, offset: int, cause: str, fate: str) -> None:
        self._count += 1
        if self._count <= REPORTED_AT_ONCE or time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            log.warning("%s offset %d: %s. %s (%d so far).", self._partition, offset, cause, fate, self._count)

    def tally(self, messages: Sequence[Any], bad_offsets: Collection[int]) -> None:
        self._were_bad.extend(message.offset in bad_offsets for message in messages[-WINDOW:])
        bad, seen = sum(self._were_bad), len(self._were_bad)
        if seen < ENOUGH_TO_TELL or bad < NEARLY_ALL * seen:
            if self.complaint:
                log.info("%s has readable messages again.", self._partition)
            self.complaint = None
        elif self.complaint is None:
            self.complaint = f"Nearly all messages in {self._partition} are unreadable"
            log.error(
                "%s (%d of the last %d). The daemon needs JSON objects with numbers in them, not Avro or Protobuf. "
                "Check kafka.topics and the fields.",
                self.complaint, bad, seen,
            )  # fmt: skip
