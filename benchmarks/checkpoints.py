"""What a checkpoint of many keys costs in time and memory, and what `fit` needs beside its numbers.

python -m benchmarks.checkpoints [--keys 10000] [--megabytes 40]
"""

import argparse
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stream_ocsvm import Monitor

from .meters import in_new_process, seconds
from .page import table
from .presets import monitor_for

FIELDS = [f"f{column}" for column in range(10)]


def records(count: int) -> Iterator[dict[str, float]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        yield dict(zip(FIELDS, rng.normal(size=len(FIELDS)).tolist(), strict=True)) | {"time": 60.0 * number}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _checkpoints(keys: int) -> str:
    monitor, rows = Monitor(seed=Monitor().fit(records(3000)), max_keys=keys), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        for changed in (keys, keys // 1000, keys // 100, keys // 10, keys):
            monitor.process(list(records(changed)), keys=list(map(str, range(changed))))
            rows = rows or [["before the first save", "", "", f"{peak_megabytes():,.0f}"]]
            pause, size = seconds(lambda: monitor.save(path)), path.stat().st_size / 1e6
            rows.append([f"{changed:,}", f"{pause:.3f}", f"{size:,.0f}", f"{peak_megabytes():,.0f}"])
    return table([f"Keys changed, of {keys:,}", "Pause, s", "File, MB", "Peak memory, MB"], rows)


def _fitting(megabytes: float) -> str:
    monitor_for("metrics").fit(records(1000))
    before = peak_megabytes()
    monitor_for("metrics").fit(records(int(megabytes * 1e6 / 8 / len(FIELDS))))
    return f"Fitting the `metrics` preset on {megabytes:g} MB of numbers takes {peak_megabytes() - before:,.0f} MB."


def section(keys: int = 10_000, megabytes: float = 40) -> str:
    return f"{in_new_process(_checkpoints, keys)}\n\n{in_new_process(_fitting, megabytes)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--megabytes", type=float, default=40)
    print(section(**vars(parser.parse_args())))
