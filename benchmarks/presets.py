"""What the `metrics` preset costs, beside its own SVM without the forecaster."""

import logging
from functools import partial
from typing import Any

import numpy as np

from stream_ocsvm import Monitor

from .meters import in_turns
from .page import table

BATCH = 4096
THREE_WEEKS = 22 * 24  # hourly records, which fill a forecaster's history


def monitor_for(preset: str | None, **settings: Any) -> Monitor:
    return Monitor(preset=preset, **settings)


def _records(count: int, fields: int, step: int) -> list[dict[str, Any]]:
    names = [f"metric_{field}" for field in range(fields)]
    rows = np.random.default_rng(0).normal(50, 5, (count, fields)).tolist()
    return [{"time": 1_700_000_000 + step * at} | dict(zip(names, row, strict=True)) for at, row in enumerate(rows)]


def _run(records: list[dict[str, Any]], view: str = "surprise") -> Monitor:
    monitor = monitor_for("metrics", views=view)
    for start in range(0, len(records), BATCH):
        monitor.process(records[start : start + BATCH])
    return monitor


def cost_section(count: int = 30_000) -> str:
    logging.disable()
    rows = []
    for fields in (1, 10, 100):
        kilobytes = len(_run(_records(THREE_WEEKS, fields, 3600)).dump_key(None)) / 1000
        for step in (15, 300, 3600):
            records = _records(count, fields, step)
            times = in_turns({view: partial(_run, records, view) for view in ("surprise", "value")}, rounds=3)
            speed, ratio = count / times["surprise"], times["surprise"] / times["value"]
            rows.append([fields, step, f"{speed:,.0f}", f"{ratio:.2f}×", f"{kilobytes:,.0f}"])
    return table(["Fields", "Seconds a record", "Records/s", "Time against the SVM alone", "kB stored"], rows)
