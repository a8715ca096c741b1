"""A backfill from a real Prometheus, beside fetching and decoding the same replies. It needs promtool too."""

import gc
import json
import os
import shutil
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import urllib3
from stream_ocsvm_connectors.cli import watch
from stream_ocsvm_connectors.pipeline.settings import Settings
from stream_ocsvm_connectors.pipeline.stopping import Stop
from stream_ocsvm_connectors.prometheus.querying import QueryInput

from tests.connectors.formats.telemetry.servers import prometheus_with_history
from tests.connectors.prometheus import shop

from .page import table

ROUNDS = 3
_RATE = "sum by (service) (rate(http_{}_total[5m]))"
_BY_HOST = 'label_replace(http_{}_total, "host", "$1", "service", "(.*)-.*")'


class Case(NamedTuple):
    services: dict[str, int]
    stored_every: int  # seconds
    days: int
    settings: dict[str, Any]


CASES = {
    "5 keys of 2 series, 21 days at 15 s": Case(
        shop.SERVICES,
        150,
        21,
        {
            "key": "service",
            "query": {"traffic": _RATE.format("requests"), "errors": f"{_RATE} / {_RATE}".format("errors", "requests")},
        },
    ),
    "5 keys of 100 series, 7 days at 5 min": Case(
        {f"{host}-{number}": 20 + number for host in "abcde" for number in range(50)},
        300,
        7,
        {"every": "5m", "query": {name: _BY_HOST.format(name) for name in ("requests", "errors")}},
    ),
}


class _AtThePresent(Stop):
    def __init__(self, source: QueryInput) -> None:
        super().__init__()
        self._source, self._has_begun = source, False

    def is_asked(self) -> bool:
        self._has_begun |= self._source.is_backfilling
        self.by = signal.SIGTERM if self._has_begun and not self._source.is_backfilling else None
        return self.by is not None


@contextmanager
def served(case: Case) -> Iterator[tuple[Settings, Path]]:
    """Yield the settings for a backfill, and a folder in which the server logs its queries."""
    now = int(time.time())
    times = np.arange((now - case.days * shop.DAY) // 300 * 300 - shop.HOUR, now, shop.SCRAPE)
    history = shop.openmetrics(times, times % case.stored_every == 0, services=case.services)
    with tempfile.TemporaryDirectory() as name:
        logged = f"global: {{query_log_file: {name}/queries}}"
        with prometheus_with_history(shutil.which, Path(name), history, logged) as address:
            yield (
                Settings.checked(
                    prometheus=f"http://{address}", backfill=f"{case.days}d", emit="incidents", **case.settings
                ),
                Path(name),
            )


def backfill(settings: Settings, folder: Path) -> None:
    """As `watch --state` does it."""
    (folder / "queries").write_text("")
    settings = settings.model_copy(update={"state": Path(tempfile.mkdtemp(dir=folder)) / "state"})
    with open(os.dup(1), "wb") as stdout, (folder / "incidents").open("wb") as results:
        os.dup2(results.fileno(), 1)  # watch writes to the descriptor itself
        try:
            watch.run(source := QueryInput(settings, is_live=True), settings, _AtThePresent(source))
        finally:
            os.dup2(stdout.fileno(), 1)


def fetch(settings: Settings, folder: Path) -> int:
    """Ask again for what the backfill asked, and make numbers of it with the standard library. Return how many."""
    assert settings.prometheus
    url, samples = f"{settings.prometheus.get_secret_value()}/api/v1/query_range", 0
    for line in (folder / "queries").read_text().splitlines():
        form = {name: str(value) for name, value in json.loads(line)["params"].items()}
        reply = urllib3.request("GET", url, fields=form, headers={"Accept-Encoding": "gzip"}, timeout=60)
        for series in json.loads(reply.data)["data"]["result"]:
            samples += len([(when, float(value)) for when, value in series["values"]])
    return samples


def _cpu_seconds(job: Callable[[Settings, Path], object], settings: Settings, folder: Path) -> tuple[float, float]:
    """Ours, and the server's."""
    [server] = [child for child in psutil.Process().children() if child.name() == "prometheus"]
    ours, theirs = time.process_time(), sum(server.cpu_times()[:2])
    job(settings, folder)
    return time.process_time() - ours, sum(server.cpu_times()[:2]) - theirs


def section(rounds: int = ROUNDS) -> str:
    rows, thresholds = [], gc.get_threshold()
    gc.set_threshold(100_000)  # as the command does. It speeds up the plain decoding most.
    for name, case in CASES.items():
        with served(case) as (settings, folder):
            backfill(settings, folder)  # loads the engine
            samples = fetch(settings, folder)
            taken = [
                (*_cpu_seconds(backfill, settings, folder), *_cpu_seconds(fetch, settings, folder))
                for _ in range(rounds)
            ]
        ours, server, peer, _ = (1e6 * statistics.median(own) / samples for own in zip(*taken, strict=True))
        rows.append([name, f"{samples:,}", f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.1f}×", f"{server:.2f}"])
    gc.set_threshold(*thresholds)
    headings = ["Backfill, µs of CPU a sample", "Fetching and decoding, µs", "Ratio", "Prometheus itself, µs"]
    return table(["History", "Samples", *headings], rows)
