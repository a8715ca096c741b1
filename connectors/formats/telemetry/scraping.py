"""Polls an exporter, or Prometheus's /federate, and gives each reply as batches."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from stream_ocsvm import SettingsError
from stream_ocsvm.config import durations
from stream_ocsvm.records import Sample

from ...http.client import Client, NoReply, Token
from ...http.settings import require_showable_address
from ...text.wording import counted
from ..batch import Batch, Record, Scrape
from ..settings import InputSettings
from ..source import MOST_LINES, PAUSE, lines_of
from .prometheus import PrometheusReader, has_samples
from .selection import Selection

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

log = logging.getLogger(__name__)

FAILURES_UNTIL_DOWN = 3  # in a row
SHORTEST_TIMEOUT, LONGEST_TIMEOUT = 1.0, 10.0  # seconds; between these, a scrape may take until the next is due
MAX_REPLY = 32 << 20  # bytes, once unpacked

_ACCEPT = {"Accept": "text/plain;version=0.0.4,application/openmetrics-text;q=0.5,*/*;q=0.1"}
_REMEDIES = {401: "; check the credentials", 403: "; check the credentials", 404: "; the path is usually /metrics"}


class ScrapeInput:
    """A record's line is its line in the reply."""

    status = size = polling = None
    has_ended = is_terminal = is_table = False
    may_be_empty = True

    def __init__(self, url: str, settings: InputSettings) -> None:
        if settings.format not in ("auto", "prometheus"):
            raise SettingsError(f"--scrape reads Prometheus text, not {settings.format}. Leave out --format.")
        self._every, self._interval = settings.every, durations.seconds(settings.every)
        require_showable_address(url.strip(), "--scrape", "http://localhost:9100/metrics")
        self._target = Client(
            url.strip(),
            token=Token("scrape_token", settings.scrape_token, settings.scrape_token_file),
            headers=_ACCEPT,
            timeout=min(max(self._interval, SHORTEST_TIMEOUT), LONGEST_TIMEOUT),
            largest_reply=MAX_REPLY,
            redirects=3,
        )
        self._selection = Selection(settings.series)
        self.name, self.bytes_read = self._target.name, 0
        self._scrapes = self._failures = self._failures_in_a_row = 0
        self._times: dict[str, object] = {}  # of each series in the last reply

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        log.info("Scraping %s every %s.", self.name, self._every)
        due = time.monotonic()
        while not should_stop():
            if (early := due - time.monotonic()) > 0:
                time.sleep(min(early, PAUSE))
                yield Batch()
                continue
            due = max(due + self._interval, time.monotonic() + self._interval / 2)  # no rush to catch up
            started = datetime.now(UTC).isoformat(timespec="milliseconds")
            try:
                lines = yield from self._reply(should_stop)
            except NoReply as failure:
                yield Batch(scrape=self._count(started, str(failure)))
            else:
                yield from self._read(lines, started, monitor.settings.max_keys) if lines else ()

    def _reply(self, should_stop: Callable[[], bool]) -> Generator[Batch, None, list[str]]:
        """Yield empty batches while waiting. Return the reply's lines, or none if told to stop first."""
        call = self._target.start("GET")
        while not call.is_over(PAUSE):
            if should_stop():
                return []
            yield Batch()
        if (reply := call.result()).status != 200:
            raise NoReply(reply.complaint + _REMEDIES.get(reply.status, ""))
        self.bytes_read += len(reply.body)
        if not has_samples(lines := lines_of(reply.body)):
            remedy = "check its match[]" if self.name.endswith("/federate") else "the path is usually /metrics"
            raise NoReply(f"its reply holds no metrics; {remedy}")
        return lines

    def _read(self, lines: list[str], started: str, most_keys: int) -> Iterator[Batch]:
        reader = PrometheusReader(self._selection, time=started)
        before, self._times = self._times, {}
        scrape: Scrape | None = self._count(started, None)
        for start in range(0, len(lines), MOST_LINES):
            for batch in reader.read(lines[start : start + MOST_LINES], is_last=start + MOST_LINES >= len(lines)):
                yield Batch(*self._fresh(batch, before), batch.bad, batch.end, scrape)
                scrape = None
        if self._scrapes - self._failures == 1:
            self._selection.warn_of_unmatched()
        if len(before) <= most_keys < len(self._times):
            log.warning(
                "%s has %s series, more than --max-keys, so they push each other out before they are warm. "
                "Choose some with --series, or raise --max-keys.",
                self.name, f"{len(self._times):,}",
            )  # fmt: skip

    def _fresh(self, batch: Batch, before: dict[str, object]) -> tuple[list[Record], list[int]]:
        """/federate repeats a sample until Prometheus has a newer one, and it should be judged once."""
        records: list[Record] = []
        lines = []
        for record, line in zip(batch.records, batch.lines, strict=True):
            assert isinstance(record, Sample)
            self._times[record.key] = record["timestamp"]
            if before.get(record.key) != record["timestamp"]:
                records.append(record)
                lines.append(line)
        return records, lines

    def _count(self, started: str, failure: str | None) -> Scrape:
        self._scrapes += 1
        if failure is None and self._failures_in_a_row:
            log.info("%s answers again, after %s.", self.name, counted(self._failures_in_a_row, "failed scrape"))
        self._failures += failure is not None
        self._failures_in_a_row = 0 if failure is None else self._failures_in_a_row + 1
        if 0 < self._failures_in_a_row <= FAILURES_UNTIL_DOWN:
            is_last_said = self._failures_in_a_row == FAILURES_UNTIL_DOWN
            effect = "It counts as down, and further failures are only counted" if is_last_said else "That leaves a gap"
            log.warning("A scrape of %s failed: %s. %s.", self.name, failure, effect)
        return Scrape(self.name, started, failure, self._failures_in_a_row >= FAILURES_UNTIL_DOWN)

    def advance(self, line: int) -> bool:
        return line > 0

    def summary(self) -> list[str]:
        return [f"{self._failures:,} of {counted(self._scrapes, 'scrape')} failed"]
