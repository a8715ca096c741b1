"""Notices a partition on which the daemon runs to no purpose, or sees only a part of each key."""

import logging
import time
import zlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from kafka.structs import TopicPartition

from stream_ocsvm import Monitor

from .messages import Received, name_of

log = logging.getLogger(__name__)

RECENT_MESSAGES, ENOUGH_MESSAGES, NEARLY_ALL = 200, 20, 0.9
ENOUGH_KEYS, A_FEW_RECORDS = 500, 3
RECENT_SECONDS, MOST_HEARD, COMPARED_KEYS, SHOWN_KEYS = 300, 10_000, 256, 4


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


class SplitKeys:
    """Notices that a key's records also come on another partition, whichever daemon owns that.

    Each partition shows in its commit the lowest hashes of its recent keys. Where keys are spread, those are the same.
    """

    def __init__(self, source: TopicPartition) -> None:
        self.sample: tuple[int, ...] = ()
        self.is_found = False
        self._source = source
        self._heard: set[str | None] = set()  # since the last check
        self._recent: dict[int, tuple[str, float]] = {}  # by hash, each key and when it was heard

    def hear(self, keys: Iterable[str | None]) -> None:
        if len(self._heard) < MOST_HEARD:
            self._heard.update(keys)

    @property
    def has_keys(self) -> bool:
        return bool(self._recent) or any(self._heard)

    def check(self, samples: Mapping[TopicPartition, tuple[int, ...]]) -> None:
        now, source = time.monotonic(), self._source
        recent = {number: heard for number, heard in self._recent.items() if heard[1] > now - RECENT_SECONDS}
        recent |= {zlib.crc32(key.encode()): (key, now) for key in self._heard if key}
        self._recent, self._heard = dict(sorted(recent.items())[:COMPARED_KEYS]), set()
        self.sample = tuple(self._recent)[:SHOWN_KEYS]
        siblings = (other for other in samples if other.topic == source.topic and other != source)
        shared = [(number, other) for other in siblings for number in samples[other] if number in self._recent]
        if shared and not self.is_found:
            log.warning(
                "The key %.200r comes on both %s and %s, so each judges only a part of it, and a fault may page twice. "
                'Unless partitions were just added, make it the message key: in Telegraf, routing_tag = "host".',
                self._recent[shared[0][0]][0], name_of(source), name_of(shared[0][1]),
            )  # fmt: skip
        self.is_found = bool(shared)
