"""Time and memory of the monitor as features, budget, keys and records grow, and with each preset."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from .meters import in_new_process, resident_megabytes, seconds
from .page import table
from .presets import monitor_for

BATCH = 20_000
WARM_RECORDS = 500  # for each key


@dataclass(frozen=True)
class Load:
    features: int = 10
    budget: int | None = None
    keys: int = 1
    records: int = 500_000
    preset: str | None = None


def _batch(load: Load, number: int) -> list[dict[str, object]]:
    names = [f"metric_{feature}" for feature in range(load.features)]
    rows = np.random.default_rng(number).normal(50, 5, (BATCH, load.features)).tolist()
    return [
        {"time": 1_700_000_000 + 300 * (at // load.keys), "host": f"web-{at % load.keys}"}
        | dict(zip(names, row, strict=True))
        for at, row in enumerate(rows, number * BATCH)
    ]


def _cost(load: Load) -> tuple[float, float, float]:
    """Return the microseconds for a record once all keys are warm, and the megabytes before and after."""
    logging.disable()
    settings = {"key": "host"} | ({"budget": load.budget} if load.budget else {})
    monitor_for(load.preset, **settings).process(_batch(replace(load, keys=1), 0))  # loads the engine
    before, monitor = resident_megabytes(), monitor_for(load.preset, **settings)
    warming, taken = -(-WARM_RECORDS * load.keys // BATCH), 0.0
    for number in range(warming + load.records // BATCH):
        records = _batch(load, number)
        taken += seconds(lambda records=records: monitor.process(records)) * (number >= warming)
        del records
    return 1e6 * taken / load.records, before, resident_megabytes()


def section() -> str:
    loads = {
        "10 features, budget 128, one key, 500,000 records": Load(),
        "100 features": Load(features=100),
        "1,000 features": Load(features=1000, records=2 * BATCH),
        "budget 1,280": Load(budget=1280),
        "5 million records": Load(records=5_000_000),
        "100 keys": Load(keys=100),
        "1,000 keys": Load(keys=1000),
        "10,000 keys": Load(keys=10_000),
    }
    costs = {name: in_new_process(_cost, load) for name, load in loads.items()}
    usual = next(iter(costs.values()))[0]
    return table(
        ["Load", "µs a record", "Time against the first", "Process, MB"],
        ([name, f"{time:.2f}", f"{time / usual:.1f}×", f"{after:,.0f}"] for name, (time, _, after) in costs.items()),
    )


def presets_section() -> str:
    rows = []
    for preset in (None, "metrics", "sensors"):
        row = [f"`{preset}`" if preset else "defaults"]
        for features in (1, 10):
            time, _, _ = in_new_process(_cost, Load(features, preset=preset))
            _, before, after = in_new_process(_cost, Load(features, keys=1000, records=BATCH, preset=preset))
            row += [f"{1e6 / time:,.0f}", f"{after - before:,.0f}"]  # megabytes for 1,000 are kilobytes for one
        rows.append(row)
    return table(["Preset", "1 field: records/s", "kB a key", "10 fields: records/s", "kB a key"], rows)
