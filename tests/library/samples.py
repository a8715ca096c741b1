"""Seeded streams, and ways to feed them, that the library's tests share."""

from functools import cache

import numpy as np
from river import datasets

from stream_ocsvm import Monitor, MonitorSettings

# With these, a model is the textbook machine on the raw data.
TEXTBOOK = {"alert_rate": None, "half_life": None, "adapt_after": 0, "scale": False, "tol": 1e-5}
KERNELS = ("laplacian", "rbf", "linear", "poly")
NEW_YEAR = 1_704_067_200  # 2024-01-01T00:00:00Z


def gaussian(count, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width))


def as_dicts(rows, names="abcdefghijkl"):
    return [dict(zip(names, row, strict=False)) for row in np.asarray(rows).tolist()]


def eventful(count=3000, seed=0):
    """Normal rows with lone outliers, gaps, a burst, and a lasting shift in the last quarter."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 3))
    rows[count // 5 :: 97, 0] += 15
    rows[count // 2 : count // 2 + 40, 1] -= 25
    rows[-count // 4 :] += 30
    rows[rng.random(rows.shape) < 0.02] = np.nan
    return rows


@cache
def shuttle():
    records, labels = zip(*datasets.Shuttle(), strict=True)
    return list(records), np.array(labels, bool)


def calm(count, seed=0, **constants):
    """Records from a few fixed values near cpu 50 and latency 20, so that none alerts by chance."""
    steps = np.random.default_rng(seed).integers(-1, 2, size=(count, 2)).tolist()
    return [{"cpu": 50.0 + cpu, "latency": 20.0 + latency, **constants} for cpu, latency in steps]


def spike(**fields):
    return {"cpu": 50.0, "latency": 200.0, **fields}


def stamped(records, start=NEW_YEAR, step=60):
    return [record | {"time": start + step * number} for number, record in enumerate(records)]


def in_batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def events_of(monitor, records, emit="alerts", batch=1000):
    return [event for part in in_batches(records, batch) for event in monitor.process(part, emit).events]


def reloaded(monitor, folder, **settings):
    monitor.save(folder / "state")
    return Monitor.load(folder / "state", MonitorSettings.checked(**settings))
