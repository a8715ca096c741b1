"""Counting an access log into windows, beside judging each of its records."""

import time
from typing import Any

from stream_ocsvm import Monitor
from tests.library.features.access_log import WINDOW, requests

from .page import table

BATCH = 4096
RATES = (3, 15, 100, 1000)  # requests a second


def microseconds(records: list[dict[str, Any]], **settings: Any) -> float:
    """For each record, at the best of three runs."""
    runs = []
    for _ in range(3):
        monitor, start = Monitor(**settings), time.process_time()
        for first in range(0, len(records), BATCH):
            monitor.process(records[first : first + BATCH])
        runs.append(time.process_time() - start)
    return min(runs) / len(records) * 1e6


def section(count: int = 200_000) -> str:
    rows = []
    for rate in RATES:
        records = requests(rate, max(count // (rate * WINDOW), 1))
        each = microseconds(records, categories="status,method")
        windowed = microseconds(records, categories="status,method", window=f"{WINDOW}s")
        rows.append([f"{rate * WINDOW:,}", f"{each:.2f}", f"{windowed:.2f}", f"{each / windowed:.1f}×"])
    return table(["Records a window", "Judging each record, µs", "In windows, µs", "Speed-up"], rows)
