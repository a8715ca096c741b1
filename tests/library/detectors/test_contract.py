"""What every detector must do. Each is run in the first of these monitors that has it, so most need no line here."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.config.presets import PRESETS
from stream_ocsvm.detectors import DETECTORS
from stream_ocsvm.records import Sample

START, COUNT, FITTED, FAULT = 1_700_000_000, 3600, 2400, slice(3000, 3300)


def plain(rng, key):
    """A cycle and a level, and a word. In the fault all three are off, and a field is missing."""
    at, is_fault = np.arange(COUNT), np.zeros(COUNT, bool)
    is_fault[FAULT] = True
    cycle = np.where(is_fault, 6 * np.sign(np.sin(at)), np.sin(at * 2 * np.pi / 40)) + rng.normal(0, 0.05, COUNT)
    level = rng.normal(50, 1, COUNT) + 400 * is_fault
    words = np.where(is_fault, "error", rng.choice(["ok", "moved"], COUNT))
    return [
        {"time": START + n, "host": key, "cycle": x, "level": y, "word": word} | ({} if is_fault[n] else {"spare": 1.0})
        for n, x, y, word in zip(at.tolist(), cycle.tolist(), level.tolist(), words.tolist(), strict=True)
    ]


def as_samples(records):
    """The same as telemetry, with a series for each number."""
    return [
        Sample({"value": value, "time": record["time"]}, name, {"host": record["host"]})
        for record in records
        for name, value in record.items()
        if name != "time" and not isinstance(value, str)
    ]


MONITORS = [
    *(({"preset": preset, "ignore": ["word"]}, list) for preset in (None, *PRESETS)),
    ({"categories": ["word"]}, list),
    ({"window": "10s", "categories": ["word"], "warmup": 64}, list),
    ({}, as_samples),
]


def has(kind, settings, shape):
    monitor = Monitor(**settings)
    monitor.process(shape([{"time": START, "host": "a", "level": 1.0}]))
    return any(type(detector) is kind for detector in monitor._pipeline.detectors)


@pytest.fixture(params=DETECTORS, ids=lambda kind: kind.__name__)
def make(request, monkeypatch):
    """Makes monitors that have this detector alone, and gives them records in the shape that it takes."""
    settings, shape = next(own for own in MONITORS if has(request.param, *own))
    monkeypatch.setattr("stream_ocsvm.monitoring.pipeline.DETECTORS", [request.param])
    for name in ("process", "fit"):
        call = getattr(Monitor, name)
        monkeypatch.setattr(Monitor, name, lambda self, records, *more, call=call: call(self, shape(records), *more))
    return lambda **more: Monitor(key="host", **settings | more)


@pytest.fixture(scope="module")
def streams():
    return {key: plain(np.random.default_rng(seed), key) for seed, key in enumerate("ab")}


@pytest.fixture
def fitted(make, streams):
    return lambda **more: make(**more).fit(mixed(streams)[: 2 * FITTED])


def mixed(streams):
    return [record for pair in zip(streams["a"], streams["b"], strict=True) for record in pair]


def key_of(monitor, host):
    return next(key for key in monitor.keys if monitor.expectations(key).labels["host"] == host)


def told(monitor, records, size=COUNT, between=lambda monitor: monitor):
    """Every verdict, and what each incident says."""
    verdicts, lines = [], []
    for start in range(0, len(records), size):
        monitor = between(monitor)
        outcome = monitor.process(records[start : start + size], "all")
        verdicts += [(line["key"], line["time"], line["decision"], line.get("because")) for line in outcome.events]
        lines += [
            (line["key"], line["type"], line["cause"], line["started"], line["because"]) for line in outcome.incidents
        ]
    return verdicts, lines


def test_it_finds_the_fault_and_says_why(fitted, streams):
    verdicts, lines = told(fitted(), streams["a"][FITTED:])
    assert any(started >= START + FAULT.start for *_, started, _ in map(with_seconds, lines))
    assert all((decision < 0) == bool(because) and np.isfinite(decision) for *_, decision, because in verdicts)
    for *_, because in lines:
        assert because and all({"feature", "aspect", "value", "expected", "share"} <= set(own) for own in because)
        assert 0 < sum(own["share"] for own in because) <= 1 + 1e-9


def with_seconds(line):
    key, kind, cause, started, because = line
    return key, kind, cause, Monitor().seconds_of(started), because


def test_batch_sizes_do_not_matter(fitted, streams):
    records = streams["a"][FITTED:]
    assert told(fitted(), records, 1) == told(fitted(), records, 37) == told(fitted(), records)


def test_a_warm_up_does_not_depend_on_batch_sizes_or_on_being_stored(make, streams):
    assert told(make(), streams["a"], 173, restored) == told(make(), streams["a"])


def restored(monitor):
    return Monitor.restore(monitor.dump_header(), map(monitor.dump_key, monitor.keys))


def test_being_stored_does_not_matter(fitted, streams):
    records = streams["a"][FITTED:]
    assert told(fitted(), records, 101, restored) == told(fitted(), records)


def test_other_keys_do_not_matter(fitted, streams):
    key = key_of(fitted(), "a")
    alone, among_others = (
        [[own for own in part if own[0] == key] for part in told(fitted(), records, 250)]
        for records in (streams["a"][FITTED:], mixed(streams)[2 * FITTED :])
    )
    assert alone == among_others


def test_a_seed_is_not_changed_by_those_who_borrow_from_it(fitted, streams):
    seed = fitted()
    before = seed.dump_key(key_of(seed, "a"))
    assert told(Monitor(seed=seed), streams["a"][FITTED:])[1]
    assert seed.dump_key(key_of(seed, "a")) == before


def test_what_is_accepted_does_not_page_again(fitted, streams):
    monitor, records = fitted(), streams["a"]
    assert told(monitor, records[FITTED : FAULT.stop])[1]
    monitor.accept(key_of(monitor, "a"))
    again = [record | {"time": record["time"] + FAULT.stop - FAULT.start} for record in records[FAULT]]
    assert not told(monitor, again)[1]


def test_a_field_that_is_forgotten_is_not_blamed(fitted, streams):
    monitor = fitted()
    ignoring = type(monitor.settings)(ignore=[*monitor.settings.ignore, "level", "spare"])
    monitor = Monitor.restore(monitor.dump_header(), map(monitor.dump_key, monitor.keys), ignoring)
    _, lines = told(monitor, streams["a"][FITTED:])
    assert not [own for *_, because in lines for own in because if own["feature"].startswith(("level", "spare"))]


def test_when_frozen_the_fault_teaches_nothing(fitted, streams):
    """After the fault and a stretch to settle in, it is told as it was the first time."""
    monitor, records = Monitor(seed=fitted(), frozen=True, adapt_after=50, close_after=20), streams["a"][FITTED:]
    again = [record | {"time": record["time"] + len(records)} for record in records]
    first, second = (told(monitor, own) for own in (records, again))
    alerts = [sum(decision < 0 for *_, decision, _ in verdicts) for verdicts, _ in (first, second)]
    assert second[1] and alerts[1] >= 0.95 * alerts[0]


def test_values_that_are_not_finite_or_are_huge_leave_it_working(fitted, streams):
    records = [dict(record) for record in streams["a"][FITTED:]]
    for record, value in zip(records[10::20], [np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, None], strict=False):
        record["cycle"] = record["level"] = value
    verdicts, lines = told(fitted(close_after=20), records)  # so that the fault is an incident of its own
    assert not any(np.isnan(decision) for *_, decision, _ in verdicts)
    assert any(started >= START + FAULT.start for *_, started, _ in map(with_seconds, lines))


@pytest.mark.slow
def test_all_this_holds_with_every_index_checked():
    words = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", str(Path(__file__).parent)]
    subprocess.run(words, check=True, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"})
