"""Telemetry with no flag: its pages on labelled hosts, and its cost.

The hosts are those of the server metrics that have several fields (see series.py). Each is written as Prometheus text
and read by `stream-ocsvm watch`. Every incident counts as a page.
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from .page import table
from .series import LEEWAY, stretches

SETS = ("asd", "smd")
START = 1_704_067_200
SAME_PAGE = 1800  # seconds without an alert that end a page of the rule's, as they do one of ours

Spans = list[tuple[int, int]]  # the first and last row of each page
Pager = Callable[[np.ndarray, np.ndarray], Spans]


def exposition(names: list[str], rows: np.ndarray, seconds: np.ndarray) -> Iterator[str]:
    for second, row in zip(seconds.tolist(), rows.tolist(), strict=True):
        yield "".join(f"{name} {value:.9g} {second:.0f}000\n" for name, value in zip(names, row, strict=True))


def watch(scrapes: Iterable[str], *flags: str) -> tuple[list[dict], float]:
    """Return the incidents' lines, and the CPU seconds that it took."""
    with tempfile.NamedTemporaryFile("w") as text:
        text.writelines(scrapes)
        text.flush()
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = [Path(sys.executable).with_name("stream-ocsvm"), "watch", text.name, "--emit", "incidents", *flags]
        lines = subprocess.run(words, capture_output=True, check=True).stdout.splitlines()
    return list(map(json.loads, lines)), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def ours(rows: np.ndarray, seconds: np.ndarray) -> Spans:
    names = [f'metric_{column}{{job="node",instance="host"}}' for column in range(rows.shape[1])]
    latest = {line["incident"]: line for line in watch(exposition(names, rows, seconds))[0]}.values()
    return [tuple((1000 * seconds).searchsorted([line["started"], line.get("ended", np.inf)])) for line in latest]


def three_deviations(lasting: int) -> Pager:
    """A series alerts when it is three deviations from its mean of the last day, for `lasting` seconds."""

    def pages(rows: np.ndarray, seconds: np.ndarray) -> Spans:
        step, values = int(np.median(np.diff(seconds))), pd.DataFrame(rows, dtype=float)
        day = values.rolling(86400 // step, min_periods=64)
        is_out = (values - day.mean().shift()).abs() > 3 * day.std().shift() + 1e-9
        is_firing = is_out.rolling(lasting // step + 1).min().any(axis=1)
        return stretches(is_firing.to_numpy(), SAME_PAGE // step)

    return pages


PAGERS: dict[str, Pager] = {
    "`stream-ocsvm watch`": ours,
    "Three deviations": three_deviations(0),
    "The same, `for: 5m`": three_deviations(300),
    "The same, `for: 15m`": three_deviations(900),
}


def _counts(pager: Pager, path: Path) -> list[float]:
    """A host's events, those found, its pages, the false ones, and its days."""
    with np.load(path) as host:
        seconds, start = START + host["t"] - host["t"][0], int(host["start"])
        events = np.array(stretches(host["y"] > 0))
        pages = np.array([span for span in pager(host["X"], seconds) if span[0] >= start]).reshape(-1, 2)
    meets = (pages[:, :1] <= events[:, 1] + LEEWAY) & (pages[:, 1:] >= events[:, 0] - LEEWAY)
    days = (seconds[-1] - seconds[start]) / 86400
    return [len(events), meets.any(axis=0).sum(), len(pages), (~meets.any(axis=1)).sum(), days]


def _figures(pager: Pager, data_set: Path) -> list[float]:
    """Only the first page for an event is of use."""
    events, found, pages, false, days = np.sum([_counts(pager, path) for path in sorted(data_set.glob("*.npz"))], 0)
    recall, precision = found / events, min(found, pages - false) / max(pages, 1)
    f1 = 2 * recall * precision / (recall + precision) if found else 0.0
    return [f1, recall, (pages - false) / max(found, 1), false / days]


def section(folder: Path) -> str:
    rows = []
    for name, pager in PAGERS.items():
        by_set = np.array([_figures(pager, folder / data_set) for data_set in SETS])
        f1, found, repeats, false = by_set.mean(axis=0)
        rows.append([name, f"{found:.0%}", *(f"{figure:.2f}" for figure in (repeats, false, *by_set[:, 0], f1))])
    header = ["Events found", "Pages an event", "False pages a host a day", *(f"F1: {name}" for name in SETS), "F1"]
    return table(["Pager", *header], rows)


def _exporter(scrapes: int, count: int = 500) -> Iterator[str]:
    """A third each of counters, gauges and series that never change."""
    rng, kinds = np.random.default_rng(0), np.arange(count) % 3
    noise = rng.normal(1000, 30, (scrapes, count)).round()
    rows = np.select([kinds == 0, kinds == 1], [noise.cumsum(axis=0), noise], 1.0)
    names = [
        f'node_metric_{n // 12}_{("total", "bytes", "limit")[kind]}{{job="node",instance="a:9100",device="d{n % 12}"}}'
        for n, kind in enumerate(kinds)
    ]
    return exposition(names, rows, START + 15 * np.arange(scrapes))


def _microseconds(*flags: str) -> float:
    """The difference between a long run and a short one, so that starting up does not count."""
    watch(_exporter(2), *flags)  # it may have to compile
    short, long = (watch(_exporter(scrapes), *flags)[1] for scrapes in (200, 2200))
    return 1e6 * (long - short) / (2000 * 500)


def cost_section() -> str:
    rows = [
        ["A sample, from Prometheus text to verdict", f"{_microseconds():.1f} µs of CPU"],
        ["The same with `--per-series`", f"{_microseconds('--per-series'):.1f} µs"],
    ]
    for count in (10_000, 100_000):
        megabytes = float(subprocess.check_output([sys.executable, "-m", f"{__package__}.fleet_memory", str(count)]))
        rows.append([f"{count:,} series with three weeks of history, half of them constant", f"{megabytes:,.0f} MB"])
    return table(["Telemetry", "Cost"], rows)
