"""Keeps what watch shows over HTTP in step with the run."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..formats.batch import Batch
from ..formats.inputs import Polling
from ..http.metrics import Health, Metrics
from ..http.server import serving
from ..pipeline.checkpoints import Checkpoints
from ..pipeline.feed import Feed
from ..sinks.pager import Pager

# Publishing walks over every key, so with many of them it is done less often.
MOST_TIME_PUBLISHING = 0.02

_SCRAPES = {"scrapes": "Polls of the --scrape targets.", "scrape_failures": "Polls that gave nothing."}


class WatchStatus:
    def __init__(self, pager: Pager, polling: Polling | None = None) -> None:
        self.health, self.metrics = Health(), Metrics(pager, counters=_SCRAPES)
        if polling:
            self.metrics.registry.register(polling)
        self._pager, self._polling, self._started = pager, polling, time.time()
        self._totals: Counter[str] = Counter()
        self._publish_at = 0.0

    def update(
        self, feed: Feed, checkpoints: Checkpoints | None, batch: Batch, took: float, obstacles: list[str]
    ) -> None:
        totals = Counter(
            records=feed.records + feed.bad_records.skipped,
            alerts=feed.alerts,
            bad_records=feed.bad_records.skipped,
            flawed_records=feed.bad_records.flawed,
            evictions=feed.monitor.evictions,
            snapshots=checkpoints.count if checkpoints else 0,
            scrapes=self._totals["scrapes"] + bool(batch.scrape),
            scrape_failures=self._totals["scrape_failures"] + bool(batch.scrape and batch.scrape.failure),
        )
        share_done = self._polling.share_done if self._polling else None
        if (started := time.monotonic()) >= self._publish_at:
            saved_at = checkpoints.latest if checkpoints else self._started
            self.metrics.publish(feed.monitor, saved_at, is_past=share_done is not None)
            self._publish_at = started + (time.monotonic() - started) / MOST_TIME_PUBLISHING
        self.metrics.count(totals - self._totals)
        self._totals = totals
        if batch.records:
            self.metrics.batch_seconds.observe(took)
        if share_done is not None:
            obstacles = [*obstacles, f"Reading history: {share_done:.0%}"]
        self.health.report(obstacles + self.metrics.obstacles() + self._pager.obstacles())

    def stopping(self) -> None:
        self.health.report(["Stopping"])


@contextmanager
def served(host: str, port: int, pager: Pager, polling: Polling | None) -> Iterator[WatchStatus]:
    status = WatchStatus(pager, polling)
    with serving(host, port, status.health, status.metrics, "--http-host or --http-port"):
        yield status
