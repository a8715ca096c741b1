"""Decides when a run saves its state."""

import time
from pathlib import Path

from stream_ocsvm import Monitor

from ..sinks.outbox import Outbox
from . import storage

# A change in what is paged is saved at once, unless saves are so slow that they would take over a tenth of the time.
QUICK_SAVE_SECONDS, MOST_TIME_SAVING = 0.1, 0.1


class Checkpoints:
    def __init__(self, path: Path, every: float, monitor: Monitor, outbox: Outbox) -> None:
        self.has_changes = False  # set by whoever changes the monitor
        self.count, self.latest = 0, time.time()
        self._path, self._every, self._monitor, self._outbox = path, every, monitor, outbox
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def is_due(self, has_new_pages: bool) -> bool:
        since = time.monotonic() - self._saved_at
        if since >= self._every:
            return True
        is_affordable = since * MOST_TIME_SAVING >= self._save_seconds
        if has_new_pages:
            return is_affordable or self._save_seconds <= QUICK_SAVE_SECONDS
        return is_affordable and self._outbox.is_unsaved

    def save(self) -> None:
        if self.has_changes or self._outbox.is_unsaved:
            started = time.monotonic()
            self._outbox.store()
            storage.save(self._monitor, self._path)
            self._save_seconds = time.monotonic() - started
            self.count, self.latest = self.count + 1, time.time()
        self.has_changes, self._saved_at = False, time.monotonic()
