"""Times `Monitor.process` under whichever interpreter runs this file. It uses only what release 0.1 has."""

import json
import sys
import time

import numpy as np

from stream_ocsvm import Monitor

FIELDS = 10
WARM_UP = 2000  # records for each key


def microseconds(settings: dict[str, object], keys: int, batch: int, count: int, emit: str) -> float:
    """Return the CPU time that a record takes once every key is warm."""
    rows = np.random.default_rng(0).normal(size=(WARM_UP * keys + count, FIELDS)).tolist()
    records = [
        {f"f{column}": value for column, value in enumerate(row)} | {"time": 1_700_000_000 + n, "host": f"h{n % keys}"}
        for n, row in enumerate(rows)
    ]
    monitor = Monitor(**settings)
    monitor.process(records[:-count])
    batches = [records[start : start + batch] for start in range(len(records) - count, len(records), batch)]
    started = time.process_time()
    for part in batches:
        monitor.process(part, emit)
    return (time.process_time() - started) / count * 1e6


if __name__ == "__main__":
    print(microseconds(**json.loads(sys.argv[1])))
