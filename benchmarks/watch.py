"""`watch` on JSON lines of Shuttle, as a whole process, against a plain script around river's HalfSpaceTrees.

Run it with `python -m benchmarks.watch`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from river.datasets import Shuttle

WATCH = (sys.executable, "-m", "stream_ocsvm_connectors", "watch")
RUNS = 3

# It writes its few alerts without explaining them, which favours it.
PEER_SCRIPT = """
import json, sys
from river import anomaly, preprocessing

model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
for line in sys.stdin:
    record = json.loads(line)
    score = model.score_one(record)
    model.learn_one(record)
    if score > 0.99:
        print(json.dumps({"score": score, "record": record}))
"""


def _seconds(command: Sequence[str], source: Path, environment: dict[str, str]) -> float:
    with source.open("rb") as stdin, source.with_suffix(".out").open("wb") as stdout:
        started = time.perf_counter()
        done = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"A timed process failed: {done.stderr}")
    return seconds


def measure(lines: int = 1_000_000) -> dict[str, float]:
    """Rates are in lines a second, start-up included. A start is a whole run on 1,000 lines."""
    shuttle = [json.dumps(record) + "\n" for record, _ in Shuttle()]
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.jsonl"), Path(folder, "long.jsonl")
        short.write_text("".join(shuttle[:1000]))
        long.write_text("".join(islice(cycle(shuttle), lines)))
        # Both sides keep their bytecode, as installed packages do. An empty cache makes the first start compile.
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTHONDONTWRITEBYTECODE": ""}
        peer = (sys.executable, "-c", PEER_SCRIPT)

        cold = _seconds(WATCH, short, environment)
        warm = statistics.median(_seconds(WATCH, short, environment) for _ in range(RUNS))
        ours = statistics.median(_seconds(WATCH, long, environment) for _ in range(RUNS))
        alerts = long.with_suffix(".out").read_bytes().count(b"\n")
        single = statistics.median(_seconds((*WATCH, "--algorithm", "ocsvm"), long, environment) for _ in range(RUNS))
        _seconds(peer, short, environment)
        theirs = _seconds(peer, long, environment)
    return {
        "lines": lines,
        "alerts": alerts,
        "watch_rate": lines / ours,
        "ocsvm_rate": lines / single,
        "peer_rate": lines / theirs,
        "ratio": theirs / ours,
        "ocsvm_ratio": theirs / single,
        "warm_start_seconds": warm,
        "cold_compile_seconds": cold - warm,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    print(json.dumps(measure(parser.parse_args().lines), indent=2))
