"""Keeps an eye on the topics and the group. To `poll`, an outage or a deleted topic looks like a quiet one."""

import logging
import time
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from . import workarounds
from .admin import Admin
from .backoff import Backoff
from .failures import TopicsChanged
from .ownership import listed
from .settings import KafkaSettings
from .topics import Topics, partitions_of

log = logging.getLogger(__name__)

EVERY_SECONDS = 3.0


class TopicWatch:
    def __init__(self, settings: KafkaSettings, admin: Admin, topics: Topics) -> None:
        self.unassigned: set[TopicPartition] = set()
        self._settings, self._admin, self._facts = settings, admin, topics.facts
        self._checked_at = self._may_ask_at = 0.0
        self._backoff = Backoff()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._checked_at + EVERY_SECONDS

    def require_same_topics(self) -> None:
        """Raise `TopicsChanged` if one has gone. A cluster that does not answer raises the client's errors."""
        try:
            facts = self._admin.topics(list(self._facts))
        except errors.TopicAuthorizationFailedError as error:
            raise TopicsChanged(f"Access to the topic {error.args[0]!r} has been withdrawn.") from None
        for name, before in self._facts.items():
            if name not in facts or facts[name].id != before.id:
                raise TopicsChanged(f"The topic {name!r} has been deleted.")
        self._facts, self._checked_at = facts, time.monotonic()

    def require_all_assigned(self, consumer: Any) -> None:
        """Start a rebalance if a partition has no owner."""
        assigned = self._admin.assigned()
        self.unassigned = set() if assigned is None else partitions_of(self._settings.topics, self._facts) - assigned
        if self.unassigned and time.monotonic() >= self._may_ask_at:
            self._may_ask_at = time.monotonic() + self._backoff.next_wait()
            log.info("No daemon has been assigned %s. Asking for a rebalance.", listed(self.unassigned))
            workarounds.rebalance(consumer)
        elif assigned is not None and not self.unassigned:
            self._backoff.reset()
