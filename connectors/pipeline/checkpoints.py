"""Decides when a run saves its state."""

import logging
import time
from pathlib import Path

from stream_ocsvm import Monitor, SnapshotError
from stream_ocsvm.monitoring import CheckpointedMonitor

from ..sinks.outbox import Outbox
from . import storage

log = logging.getLogger(__name__)

# A change in what is paged is saved at once, unless saves are so slow that they would take over a tenth of the time.
QUICK_SAVE_SECONDS, MOST_TIME_SAVING = 0.1, 0.1


class Checkpoints:
    def __init__(self, path: Path, every: float, monitor: Monitor, outbox: Outbox) -> None:
        assert isinstance(monitor, CheckpointedMonitor)
        self.has_changes = False  # set by whoever changes the monitor
        self.count, self.latest = 0, time.time()
        self._path, self._every, self._monitor, self._outbox = path, every, monitor, outbox
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def is_due(self, has_new_pages: bool) -> bool:
        since = time.monotonic() - self._saved_at
        # The first is a snapshot, after which a log can begin. So it comes while a new state is still small.
        if since >= self._every or (self.has_changes and not self.count):
            return True
        is_affordable = since * MOST_TIME_SAVING >= self._save_seconds
        if has_new_pages:
            return is_affordable or self._save_seconds <= QUICK_SAVE_SECONDS
        return is_affordable and self._outbox.is_unsaved

    def save(self) -> None:
        if self.has_changes or self._outbox.is_unsaved:
            started = time.monotonic()
            self._outbox.store()
            with storage.saving(self._path):
                self._monitor.checkpoint(self._path)
            self._save_seconds = time.monotonic() - started if self.count else 0.0
            self.count, self.latest = self.count + 1, time.time()
        self.has_changes, self._saved_at = False, time.monotonic()

    def finish(self) -> None:
        """After the last save of a run: spare the next one a replay."""
        try:
            if self._monitor.has_log:
                with storage.saving(self._path):
                    self._monitor.save(self._path)
        except SnapshotError as error:
            log.warning("Nothing is lost, but the next start will take longer. %s", error)
