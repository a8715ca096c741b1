"""Warnings that name the setting when the choice of fields or key is doubtful."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.features.access_log import requests
from tests.library.samples import NEW_YEAR, calm, events_of, stamped


def stacked(count, levels, name="series", with_time=True, **extra):
    rng = np.random.default_rng(0)
    return [
        {name: series, "value": rng.normal(level), **extra} | ({"time": NEW_YEAR + step} if with_time else {})
        for step in range(count)
        for series, level in levels.items()
    ]


def warnings_in(caplog):
    return [entry.getMessage() for entry in caplog.records if entry.name.startswith("stream_ocsvm.records")]


def shuffled(records):
    return [records[index] for index in np.random.default_rng(0).permutation(len(records))]


def with_own_times(records):
    return [record | {"time": record["time"] + 0.5 * (record["series"] == "b")} for record in records]


def sorted_by_series(records):
    return sorted(records, key=lambda record: record["series"])


@pytest.mark.parametrize(
    ("records", "chosen", "remedy"),
    [
        (stacked(100, {"a": 0, "b": 0}), {}, "`key=series`"),
        (stacked(100, {"a": 0, "b": 50}, with_time=False), {}, "`key=series`"),
        (stacked(100, {0: 0, 1: 0}, "index"), {}, "`key=index`"),
        (stacked(10, {f"s{n}": 0 for n in range(400)}), {}, "`key=series`"),
        (sorted_by_series(stacked(300, {"a": 0, "b": 0})), {}, "`key=series`"),
        (sorted_by_series(stacked(4000, {"a": 0, "b": 0})), {}, "`key=series`"),
        (sorted_by_series(stacked(300, {"a": 0, "b": 50}, with_time=False)), {}, "`key=series`"),
        (sorted_by_series(stacked(300, {0: 0, 1: 0})), {}, "`key=series`"),
        (sorted_by_series(with_own_times(stacked(300, {"a": 0, "b": 0}))), {}, "`key=series`"),
        (sorted_by_series(stacked(20, {f"s{n}": 0 for n in range(50)})), {}, "`key=series`"),
        (sorted_by_series(stacked(300, {"a": 0, "b": 0}, host="h")), {"key": "host"}, "`key=host,series`"),
        (shuffled(stacked(10_000, {"a": 0, "b": 0})), {}, "`key=series`"),
        (stamped(calm(200))[::-1], {}, "The newest record comes first"),
        (stacked(10, {"a": 0, "b": 0}), {}, "`key=series`"),
        (stacked(100, {"a": 0, "b": 0}, host="h"), {"key": "host"}, "`key=host,series`"),
        (calm(200, host=None), {"key": "host"}, "all share one model. Name another field with `key`"),
        ([{"values": [n], "interval": 1} for n in range(200)], {}, "Nothing that is watched ('interval') has changed"),
        ([{"host": "ab"[n % 2], "cores": 4 + n % 2} for n in range(200)], {"key": "host"}, "with `fields`"),
    ],
    ids=[
        "same times", "own levels", "numbered", "hundreds", "one after another", "long ones after another",
        "after another with no times", "numbered after another", "after another at other times",
        "short ones after another", "after another within a key", "shuffled", "newest first",
        "a short file", "too coarse a key", "an empty key", "a constant", "a constant for each key",
    ],
)  # fmt: skip
@pytest.mark.parametrize("batch", [37, 10_000])
def test_a_doubtful_choice_draws_one_warning(records, chosen, remedy, batch, caplog):
    monitor = Monitor(warmup=100_000, **chosen)
    events_of(monitor, records, batch=batch)
    monitor.flush()
    [warning] = warnings_in(caplog)
    assert remedy in warning


@pytest.mark.parametrize(
    ("records", "chosen"),
    [
        (stacked(200, {"a": 0, "b": 50}), {"key": "series"}),
        (stamped(calm(400, host="only")), {}),
        (stamped(calm(400, host="only")), {"key": "host"}),
        (stamped(sorted_by_series(stacked(300, {"idle": 0, "run": 50}, with_time=False))), {}),
        (requests(2, 200), {}),
        (requests(50, 10), {}),
    ],
    ids=["keyed", "one host", "one key", "two phases in time", "a quiet log", "a busy log"],
)
def test_a_sound_choice_draws_none(records, chosen, caplog):
    monitor = Monitor(warmup=100_000, **chosen)
    monitor.process(records)
    monitor.flush()
    assert not warnings_in(caplog)


def test_each_key_that_only_counts_upward_is_named(caplog):
    records = stacked(80, dict.fromkeys(["load", "sent", "heat", "received"], 0))
    for record in records:
        if record["series"] in ("sent", "received"):
            record["value"] += 10 * record["time"]
    Monitor(key="series").process(records)
    assert [message.split("'")[3] for message in warnings_in(caplog)] == ["sent", "received"]
    assert "naming the key in `counters`" in caplog.text
    caplog.clear()
    Monitor(key="series", counters="sent,received").process(records)
    assert not warnings_in(caplog)
