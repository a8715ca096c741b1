"""The shipped presets, read as `--preset` reads them, and what `metrics` costs beside the one of release 0.1."""

import logging
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from stream_ocsvm_connectors.pipeline.settings import Settings

from stream_ocsvm import Monitor

from .meters import in_turns
from .page import table

RELEASED_METRICS = {
    "views": ["value+mean:32+spread:32", "mean:64+spread:64", "spread:16", "daily:64"],
    "algorithm": "ocsvm",
    "alert_rate": 0.0005,
    "budget": 64,
    "nu": 0.75,
    "warmup": 100,
    "adapt_after": 100,
    "close_after": 30,
}
BATCH = 4096
KEYS, WARM_RECORDS = 20, 1000  # for each key


def monitor_for(preset: str | None, **settings: object) -> Monitor:
    return Monitor(Settings.checked(preset=preset, **settings).for_monitor())


MONITORS = {"today": partial(monitor_for, "metrics"), "released": partial(Monitor, **RELEASED_METRICS)}


def _records(count: int, fields: int, step: int, keys: int = 1) -> list[dict[str, Any]]:
    rows = np.random.default_rng(0).normal(50, 5, (count, fields)).tolist()
    return [
        {"time": 1_700_000_000 + step * (at // keys), "host": f"web-{at % keys}"}
        | {f"metric_{field}": value for field, value in enumerate(row)}
        for at, row in enumerate(rows)
    ]


def _run(name: str, records: list[dict[str, Any]]) -> Monitor:
    monitor = MONITORS[name](key="host")
    for start in range(0, len(records), BATCH):
        monitor.process(records[start : start + BATCH])
    return monitor


def _kilobytes_a_key(name: str, fields: int) -> float:
    """What more keys add, so that what a monitor needs once is left out."""
    _run(name, _records(WARM_RECORDS, fields, 300))  # loads the engine
    sizes = []
    for keys in (KEYS, 2 * KEYS):
        records = _records(keys * WARM_RECORDS, fields, 300, keys)
        tracemalloc.start()
        monitor = _run(name, records)
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        del monitor
    return (sizes[1] - sizes[0]) / KEYS / 1000


def cost_section(count: int = 50_000) -> str:
    logging.disable()
    rows = []
    for fields in (1, 10, 100):
        for step in (15, 300, 3600):
            records = _records(count, fields, step)
            times = in_turns({name: partial(_run, name, records) for name in MONITORS}, rounds=3)
            rows.append([fields, step, f"{count / times['today']:,.0f}", f"{times['today'] / times['released']:.2f}×"])
        today, released = (_kilobytes_a_key(name, fields) for name in MONITORS)
        for row in rows[-3:]:
            row += [f"{today:,.0f}", f"{today / released:.2f}×"]
    return table(
        ["Fields", "Seconds a record", "Records/s", "Time against 0.1", "kB a key", "Memory against 0.1"], rows
    )
