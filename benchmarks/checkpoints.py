"""What a checkpoint of many keys costs in time and memory, and what `fit` needs beside its numbers.

python -m benchmarks.checkpoints [--keys 10000] [--megabytes 40]
"""

import argparse
import resource
import tempfile
import time
import tomllib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from stream_ocsvm import Monitor

FIELDS = [f"f{column}" for column in range(10)]
PRESET = Path(__file__).parents[1] / "configs" / "metrics.toml"


def records(count: int) -> Iterator[dict[str, float]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        yield dict(zip(FIELDS, rng.normal(size=len(FIELDS)).tolist(), strict=True)) | {"time": 60.0 * number}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def checkpoints(keys: int) -> None:
    monitor = Monitor(seed=Monitor().fit(records(3000)), max_keys=keys)
    print(f"| Checkpoint of {keys:,} keys | Pause, s | File, MB | Peak memory, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        for step, changed in enumerate((keys, keys // 1000, keys // 100, keys // 10, keys)):
            monitor.process(list(records(changed)), keys=list(map(str, range(changed))))
            if not step:
                print(f"| before the first | | | {peak_megabytes():,.0f} |")
            started = time.perf_counter()
            monitor.save(path)
            pause, size = time.perf_counter() - started, path.stat().st_size / 1e6
            print(f"| {changed:,} changed | {pause:.3f} | {size:,.0f} | {peak_megabytes():,.0f} |", flush=True)


def fitting(megabytes: float) -> None:
    preset = tomllib.loads(PRESET.read_text())
    Monitor(**preset).fit(records(1000))
    before = peak_megabytes()
    Monitor(**preset).fit(records(int(megabytes * 1e6 / 8 / len(FIELDS))))
    print(f"\nFitting the metrics preset on {megabytes:g} MB of numbers adds {peak_megabytes() - before:,.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--megabytes", type=float, default=40)
    arguments = parser.parse_args()
    for measure, size in ((checkpoints, arguments.keys), (fitting, arguments.megabytes)):
        with ProcessPoolExecutor(1) as process:  # its own, so that each has its own peak
            process.submit(measure, size).result()


if __name__ == "__main__":
    main()
