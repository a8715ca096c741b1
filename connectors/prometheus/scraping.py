"""Polls exporters, or Prometheus's /federate, and gives each reply as a batch."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stream_ocsvm import SettingsError
from stream_ocsvm.config import durations
from stream_ocsvm.records import SampleColumns

from ..formats.batch import Batch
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
        self._selection, self._reader = selection, PrometheusReader(selection)
        address = urlsplit(self.client.name)
        self.instance = address.netloc + ("" if address.port else ":443" if address.scheme == "https" else ":80")
        self._is_federation = self.client.name.endswith("/federate")
        self._times: dict[str, object] = {}  # of each series in the last reply

    def lend_labels(self, shares_instance: bool) -> None:
        """Say whose its samples are, as Prometheus would. Those of /federate say so themselves."""
        job = {"job": urlsplit(self.client.name).path} if shares_instance else {}
        if not self._is_federation:
            self._reader = PrometheusReader(self._selection, labels={"instance": self.instance} | job)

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
        batch = self._reader.read_page(lines, started)
        batch.scrape = self.target.answered(started)
        return self._fresh(batch, started)

    def _fresh(self, batch: Batch, started: str) -> Batch:
        """/federate repeats a sample until Prometheus has a newer one, and it should be judged once."""
        before, self._times, samples = self._times, {}, batch.records
        if not isinstance(samples, SampleColumns) or samples.times.count(started) == len(samples):
            return batch
        timed = [(series.key, time) for series, time in zip(samples.series, samples.times, strict=True)]
        self._times = dict(timed)
        return batch.only([before.get(key) != time for key, time in timed])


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
        # Where each series is a key, a label would rename the keys of a stored state, so it is left out if it can be.
        if len(self._exporters) > 1 or monitor.would_be_by_scrape():
            instances = Counter(exporter.instance for exporter in self._exporters)
            for exporter in self._exporters:
                exporter.lend_labels(instances[exporter.instance] > 1)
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
