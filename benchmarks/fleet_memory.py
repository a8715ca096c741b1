"""The memory of many series. It imports no more than a user's program would, since the whole process counts."""

import sys
from pathlib import Path

import numpy as np

from stream_ocsvm import Monitor
from stream_ocsvm.records import SampleColumns, Series

START, WEEKS, SERIES_A_HOST = 1_704_067_200, 3, 1000


def peak_megabytes(count: int) -> float:
    """A series' room depends on its age and not on its step, so a scrape in two hours will do."""
    rng, monitor = np.random.default_rng(0), Monitor()
    series = [
        Series(f"node_metric_{n % SERIES_A_HOST // 10}", {"instance": f"h{n // SERIES_A_HOST}", "device": f"d{n % 10}"})
        for n in range(count)
    ]
    for second in range(START, START + WEEKS * 7 * 86400, 7200):
        values = np.where(np.arange(count) % 2, rng.normal(100, 3, count), 1.0)
        samples = SampleColumns(series, values, [second] * count)
        for start in range(0, count, 10_000):
            monitor.process(samples[start : start + 10_000], "incidents")
    assert sum(len(monitor.expectations(key).fields) for key in monitor.keys) == count
    # Not getrusage, whose peak a process inherits from its parent.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    print(peak_megabytes(int(sys.argv[1])))
