"""The monitor's speed beside that of an earlier release, in the same run.

python -m benchmarks.release PYTHON [--scale 1]

PYTHON is the interpreter of an environment in which that release is installed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from .page import table

PROBE = Path(__file__).with_name("release_probe.py")
ROUNDS = 3
SINGLE = {"algorithm": "ocsvm"}
KEYED = SINGLE | {"key": "host"}
CASES = {
    "One record a call, one machine": {"settings": SINGLE, "keys": 1, "batch": 1, "count": 10_000},
    "One record a call, defaults": {"settings": {}, "keys": 1, "batch": 1, "count": 10_000},
    "One record a call, 50 keys": {"settings": KEYED, "keys": 50, "batch": 1, "count": 10_000},
    "Batches, one machine": {"settings": SINGLE, "keys": 1, "batch": 4096, "count": 200_000},
    "Batches, defaults": {"settings": {}, "keys": 1, "batch": 4096, "count": 200_000},
    "Batches, 50 keys": {"settings": KEYED, "keys": 50, "batch": 4096, "count": 200_000},
    "Batches, a line a record": {"settings": SINGLE, "keys": 1, "batch": 4096, "count": 100_000, "emit": "all"},
}


def probe(python: str, case: dict[str, object]) -> float:
    # -P keeps this folder's modules from hiding the interpreter's own.
    return float(subprocess.check_output([python, "-P", PROBE, json.dumps({"emit": "alerts"} | case)]))


def section(python: str, scale: float = 1) -> str:
    rows = []
    for name, case in CASES.items():
        case = case | {"count": int(case["count"] * scale)}
        rounds = [(probe(python, case), probe(sys.executable, case)) for _ in range(ROUNDS)]
        before, now = map(min, zip(*rounds, strict=True))
        rows.append([name, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}"])
    return table(["`Monitor.process`, 10 fields", "The release, µs a record", "This, µs a record", "Ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--scale", type=float, default=1, help="share of the usual number of records")
    print(section(**vars(parser.parse_args())))
