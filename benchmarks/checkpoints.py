"""What `--state` costs on telemetry, in bytes and in pauses, and what `fit` needs beside its numbers.

python -m benchmarks.checkpoints [--scrapes 5760] [--megabytes 40]
"""

import argparse
import resource
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import psutil

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import CheckpointedMonitor
from stream_ocsvm.records import SampleColumns, Series

from .meters import in_new_process, seconds
from .page import table

FIELDS = [f"f{column}" for column in range(10)]
SERIES_A_HOST, STEP, SCRAPES_A_DAY, SCRAPES_A_CHECKPOINT = 1000, 15, 5760, 2
HISTORY, HISTORY_STEP = 260, 7200  # three weeks, after which the models have their full size


def scrapes(hosts: int) -> Iterator[SampleColumns]:
    """Half of each host's series are constant, a quarter are noisy gauges, and a quarter are counters.

    The first `HISTORY` scrapes are far apart.
    """
    numbers = np.tile(np.arange(SERIES_A_HOST), hosts)
    is_gauge, is_counter = numbers % 4 == 1, numbers % 4 == 3
    series = [
        Series(
            f"node_part{number // 20}_{('size', 'used', 'limit', 'total')[number % 4]}",
            {"device": f"dev{number % 20 // 4}", "instance": f"web-{place // SERIES_A_HOST}:9100", "job": "node"},
            ("value",) if number % 4 == 3 else (),
        )
        for place, number in enumerate(numbers.tolist())
    ]
    rng = np.random.default_rng(0)
    levels, totals = rng.uniform(10, 1e6, len(series)).round(), np.zeros(len(series))
    now = 1_700_000_000.0
    for step in chain(repeat(HISTORY_STEP, HISTORY), repeat(STEP)):
        noisy = levels * rng.normal(1, 0.02, len(series))
        now, totals = now + step, totals + step * noisy
        values = np.where(is_counter, totals, np.where(is_gauge, noisy, levels))
        yield SampleColumns(series, values, [now] * len(series))


def records(count: int) -> Iterator[dict[str, float]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        yield dict(zip(FIELDS, rng.normal(size=len(FIELDS)).tolist(), strict=True)) | {"time": 60.0 * number}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _written() -> int:
    """Linux adds what a child wrote once it has ended."""
    return psutil.Process().io_counters().write_chars


def _checkpoints(hosts: int, length: int) -> list[str]:
    monitor, stream, pauses = CheckpointedMonitor(), scrapes(hosts), []
    for scrape in islice(stream, HISTORY):
        monitor.process(scrape)
    with tempfile.TemporaryDirectory() as folder:
        monitor.save(path := Path(folder, "state"))
        before = _written()
        for step, scrape in enumerate(islice(stream, length)):
            monitor.process(scrape, "incidents")
            if step % SCRAPES_A_CHECKPOINT == 0:
                pauses.append(seconds(partial(monitor.checkpoint, path)))
        a_day = (_written() - before) * SCRAPES_A_DAY / length
        restart = seconds(partial(Monitor.load, path))
        stop = seconds(partial(monitor.save, path))
    size = sum(len(monitor.dump_key(key)) for key in monitor.keys)
    return [
        f"{hosts * SERIES_A_HOST:,}", f"{length:,}", f"{size / 1e6:,.0f}", f"**{a_day / 1e9:.2f}**",
        f"{np.median(pauses):.3f}", f"**{max(pauses):.2f}**", f"{stop:.2f}", f"{restart:.1f}",
    ]  # fmt: skip


def _fitting(megabytes: float) -> str:
    Monitor(preset="metrics").fit(records(1000))
    before = peak_megabytes()
    Monitor(preset="metrics").fit(records(int(megabytes * 1e6 / 8 / len(FIELDS))))
    return f"Fitting the `metrics` preset on {megabytes:g} MB of numbers takes {peak_megabytes() - before:,.0f} MB."


def section(scrapes: int = SCRAPES_A_DAY, megabytes: float = 40) -> str:
    header = [
        "Series", "Scrapes", "State, MB", "Written, GB a day", "Median pause, s", "Longest", "Clean stop, s",
        "Load after a kill, s",
    ]  # fmt: skip
    rows = [in_new_process(_checkpoints, 1, scrapes), in_new_process(_checkpoints, 10, scrapes // 5)]
    return f"{table(header, rows)}\n\n{in_new_process(_fitting, megabytes)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scrapes", type=int, default=SCRAPES_A_DAY)
    parser.add_argument("--megabytes", type=float, default=40)
    print(section(**vars(parser.parse_args())))
