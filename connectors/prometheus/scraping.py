"""Polls exporters, or Prometheus's /federate, and gives each reply as a batch."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from stream_ocsvm import SettingsError
from stream_ocsvm.config import durations
from stream_ocsvm.records import Sample

from ..formats.batch import Batch, Record
from ..formats.inputs import Polling
from ..formats.settings import InputSettings
from ..formats.source import lines_of
from ..formats.telemetry.prometheus import PrometheusReader, has_samples
from ..formats.telemetry.selection import Selection
from ..http.client import Call, Client, NoReply, Token
from ..http.settings import require_showable_address
from ..text.wording import counted
from .targets import Target, now, pause, until_over

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

log = logging.getLogger(__name__)

SHORTEST_TIMEOUT, LONGEST_TIMEOUT = 1.0, 10.0  # seconds; between these, a scrape may take until the next is due
MAX_REPLY = 32 << 20  # bytes, once unpacked

_ACCEPT = {"Accept": "text/plain;version=0.0.4,application/openmetrics-text;q=0.5,*/*;q=0.1"}
_REMEDIES = {401: "; check the credentials", 403: "; check the credentials", 404: "; the path is usually /metrics"}


class _Exporter:
    def __init__(self, url: str, settings: InputSettings, selection: Selection) -> None:
        require_showable_address(url, "--scrape", "http://localhost:9100/metrics")
        self.client = Client(
            url,
            token=Token("scrape_token", settings.scrape_token, settings.scrape_token_file),
            headers=_ACCEPT,
            timeout=min(max(durations.seconds(settings.every), SHORTEST_TIMEOUT), LONGEST_TIMEOUT),
            largest_reply=MAX_REPLY,
            redirects=3,
        )
        self.target = Target(self.client.name, "scrape", "That leaves a gap")
        self._selection = selection
        self._is_federation = self.client.name.endswith("/federate")
        self._times: dict[str, object] = {}  # of each series in the last reply

    def _lines(self, call: Call) -> list[str]:
        if (reply := call.result()).status != 200:
            raise NoReply(reply.complaint + _REMEDIES.get(reply.status, ""))
        if not has_samples(lines := lines_of(reply.body)):
            remedy = "check its match[]" if self._is_federation else "the path is usually /metrics"
            raise NoReply(f"its reply holds no metrics; {remedy}")
        return lines

    def read(self, call: Call, started: str) -> Batch:
        try:
            lines = self._lines(call)
        except NoReply as failure:
            return Batch(scrape=self.target.failed(started, str(failure)))
        (batch,) = PrometheusReader(self._selection, time=started).read(lines, is_last=True)
        return Batch(*self._fresh(batch), batch.bad, batch.end, self.target.answered(started))

    def _fresh(self, batch: Batch) -> tuple[list[Record], list[int]]:
        """/federate repeats a sample until Prometheus has a newer one, and it should be judged once."""
        before, self._times = self._times, {}
        records: list[Record] = []
        lines = []
        for record, line in zip(batch.records, batch.lines, strict=True):
            assert isinstance(record, Sample)
            self._times[record.key] = record["timestamp"]
            if before.get(record.key) != record["timestamp"]:
                records.append(record)
                lines.append(line)
        return records, lines


class ScrapeInput(Polling):
    """All targets are asked at once. A record's line is its line in the reply."""

    def __init__(self, settings: InputSettings) -> None:
        self._every, self._selection = settings.every, Selection(settings.series)
        self._exporters = [_Exporter(url.get_secret_value(), settings, self._selection) for url in settings.scrape]
        self.targets = [exporter.target.name for exporter in self._exporters]
        self.name = self.targets[0] if len(self.targets) == 1 else counted(len(self.targets), "target")
        for name, count in Counter(self.targets).items():
            if count > 1:
                raise SettingsError(
                    f"--scrape names {name} more than once, and what follows a ? cannot tell targets apart. "
                    "Give it once, or query such targets through --prometheus."
                )

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        log.info("Scraping %s every %s.", self.name, self._every)
        for batch in self._polls():
            yield batch
            if self.is_between_polls and should_stop():
                return

    def _polls(self) -> Iterator[Batch]:
        interval, due = durations.seconds(self._every), time.monotonic()
        while True:
            due = max(due + interval, time.monotonic() + interval / 2)  # no rush to catch up
            started = now()
            calls = [exporter.client.start("GET") for exporter in self._exporters]
            for call in calls:
                yield from until_over(call)
            for exporter, call in zip(self._exporters, calls, strict=True):
                self.is_between_polls = call is calls[-1]
                yield exporter.read(call, started)
            self._selection.warn_of_unmatched()
            yield from pause(due - time.monotonic())

    def advance(self, line: int) -> bool:
        return line > 0

    def summary(self) -> list[str]:
        targets = [exporter.target for exporter in self._exporters]
        failures, scrapes = sum(each.failures for each in targets), sum(each.polls for each in targets)
        return [f"{failures:,} of {counted(scrapes, 'scrape')} failed"]
