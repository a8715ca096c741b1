"""Notices a partition on which the daemon runs to no purpose."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence

from stream_ocsvm import Monitor

from .messages import Received

log = logging.getLogger(__name__)

RECENT_MESSAGES, ENOUGH_MESSAGES, NEARLY_ALL = 200, 20, 0.9
ENOUGH_KEYS, A_FEW_RECORDS = 500, 3


class UnreadableMessages:
    def __init__(self, partition: str) -> None:
        self.complaint: str | None = None  # while nearly all recent messages are unreadable
        self._partition = partition
        self._were_bad: deque[bool] = deque(maxlen=RECENT_MESSAGES)

    def see(self, messages: Sequence[Received], causes: Mapping[int, str]) -> None:
        """`causes` has the offset of each bad message."""
        self._were_bad.extend(message.offset in causes for message in messages[-RECENT_MESSAGES:])
        bad, seen = sum(self._were_bad), len(self._were_bad)
        if seen < ENOUGH_MESSAGES or bad < NEARLY_ALL * seen:
            if self.complaint:
                log.info("%s has readable messages again.", self._partition)
            self.complaint = None
        elif self.complaint is None and causes:
            self.complaint = f"Nearly all messages in {self._partition} are unreadable"
            log.error(
                "%s (%d of the last %d). Check kafka.topics and the fields. Of the latest: %s.",
                self.complaint, bad, seen, causes[max(causes)].rstrip("."),
            )  # fmt: skip


class KeyChurn:
    """Nearly every key is seen only a few times and none warms up, as when the key is a row's id."""

    def __init__(self, partition: str) -> None:
        self._partition, self._has_warned = partition, False

    def check(self, monitor: Monitor) -> bool:
        """Return whether that is so, and warn the first time."""
        status = monitor.status()
        keys = status.warm_keys + status.warming_keys + monitor.evictions + monitor.expirations
        is_churning = not status.warm_keys and keys >= ENOUGH_KEYS and monitor.count <= A_FEW_RECORDS * keys
        if is_churning and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: %s records have had %s keys, and no key has the %d records that warm-up takes, so nothing can "
                "alert. Unless these keys come again, they are ids: choose a key that names a source, such as a host.",
                self._partition, f"{monitor.count:,}", f"{keys:,}", monitor.settings.warmup,
            )  # fmt: skip
        return is_churning
