"""The monitor's lines do not depend on batch size, the order of fields, or a save and reload."""

import pickle
import random
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.samples import NEW_YEAR, as_dicts, eventful, events_of, in_batches, reloaded

COMMON = {"warmup": 60, "budget": 24, "alert_rate": 0.01, "adapt_after": 60}
SETTINGS = {
    "one key": {},
    "keys that come and go": {"key": "host", "max_keys": 4, "confirm": "2/4", "silence_after": 25},
    "in time": {
        "key": "host",
        "half_life": "6h",
        "adapt_after": "30m",
        "alert_rate": "1/h",
        "close_after": "5m",
        "silence_after": "4m",
        "tolerance": {"c": 1.0},
        "direction": {"b": "down"},
    },
    "time context": {"key": "host", "views": "value,mean:4+spread:5m,change:1", "counters": "sent"},
    "windows": {"key": "host", "window": "1m", "warmup": 30, "expire_after": "20m", "alert_rate": 0.05},
}

pytestmark = [pytest.mark.parametrize("name", SETTINGS), pytest.mark.parametrize("emit", ["all", "updates"])]


def unruly_records(count=2000):
    """With gaps, late and repeated times, rare keys, bad records, and fields that come late."""
    rng = np.random.default_rng(0)
    hosts = rng.choice(list("pqrstu"), count, p=[0.4, 0.3, 0.27, 0.01, 0.01, 0.01]).tolist()
    times = (NEW_YEAR + rng.integers(-5, 25, count).cumsum()).tolist()
    records = [
        {name: value for name, value in record.items() if not np.isnan(value)}
        | {"host": hosts[n], "time": datetime.fromtimestamp(times[n], UTC).isoformat()}
        | ({"extra": {"load": rng.normal()}} if n > 700 and hosts[n] != "q" else {})
        | ({"sent": n % 500 * 10} if n > 30 else {})
        for n, record in enumerate(as_dicts(eventful(count)))
    ]
    for n in range(50, count, 171):
        records[n] = [{}, records[n] | {"a": "oops"}, records[n] | {"time": None}][n % 4 % 3]
    return records


RECORDS = unruly_records()


def fresh(name):
    return Monitor(**COMMON | SETTINGS[name])


@cache
def reference(name, emit):
    lines = events_of(fresh(name), RECORDS, emit, batch=len(RECORDS))
    assert len({line["incident"] for line in lines}) > 5
    assert len({line["id"] for line in lines}) == len(lines)
    return lines


def interrupted(name, emit, revive):
    monitor, lines = fresh(name), []
    for records in in_batches(RECORDS, 47):
        lines += monitor.process(records, emit).events
        monitor = revive(monitor)
    return lines


@pytest.mark.parametrize("batch", [1, 13, 300])
def test_batch_size_does_not_matter(name, emit, batch):
    assert events_of(fresh(name), RECORDS, emit, batch) == reference(name, emit)


def test_the_order_of_fields_does_not_matter(name, emit):
    rng = random.Random(0)
    shuffled = [dict(rng.sample(list(record.items()), len(record))) for record in RECORDS]
    assert events_of(fresh(name), shuffled, emit) == reference(name, emit)


def test_a_save_and_reload_does_not_matter(name, emit, tmp_path):
    assert interrupted(name, emit, lambda monitor: reloaded(monitor, tmp_path)) == reference(name, emit)


def test_pickling_does_not_matter(name, emit):
    assert interrupted(name, emit, lambda monitor: pickle.loads(pickle.dumps(monitor))) == reference(name, emit)


def test_a_store_that_writes_only_changed_keys_loses_nothing(name, emit):
    store = {}

    def through_the_store(monitor):
        store.update({key: monitor.dump_key(key) for key in monitor.take_changed_keys()})
        return Monitor.restore(monitor.dump_header(), [store[key] for key in sorted(monitor.keys, key=str)])

    assert interrupted(name, emit, through_the_store) == reference(name, emit)
