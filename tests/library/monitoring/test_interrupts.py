"""Ctrl-C at any point, and calls from several threads."""

import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import stream_ocsvm
from stream_ocsvm import Monitor
from tests.library.samples import NEW_YEAR, as_dicts, calm, gaussian, reloaded, spike, stamped

SOURCE = str(Path(stream_ocsvm.__file__).parent)
COMMON = {"warmup": 20, "adapt_after": 20, "key": "host", "max_keys": 3, "silence_after": 15, "expire_after": 60}
SETTINGS = {
    "a growing summary": {"algorithm": "ocsvm", "budget": 512},
    "time context": {"views": "value,mean:4+daily", "counters": "sent", "confirm": "2/3"},
    "windows": {"window": "2m", "categories": "status", "silence_after": None, "expire_after": "30m"},
}
TRIALS = 60


@contextmanager
def tracing(on_line):
    """Calls `on_line(place)` before each line of the library."""

    def trace(frame, event, argument):
        if event == "line":
            on_line((frame.f_code, frame.f_lineno))
        return trace if frame.f_code.co_filename.startswith(SOURCE) else None

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


def interrupt_at(steps):
    remaining = iter(range(steps))

    def on_line(place):
        if next(remaining, None) is None:
            raise KeyboardInterrupt

    return tracing(on_line)


def eventful_batch():
    """Warm-ups end, a field and a key come, keys go, and an incident opens and becomes the new normal."""
    records = [
        record | {"host": "abacabad"[n % 8 if n < 60 else 0]} for n, record in enumerate(as_dicts(gaussian(260)))
    ]
    for n, record in enumerate(records):
        record |= {"sent": 10 * n, "status": "xy"[n % 7 == 0], "a": record["a"] + 50 * (n > 200)}
        record |= {"late": record["b"] * 2} if n > 100 else {}
    return stamped(records)


@pytest.mark.parametrize("name", SETTINGS)
def test_after_an_interrupt_at_any_line_the_monitor_works_saves_and_loads(name, tmp_path):
    records, places = eventful_batch(), []
    later = stamped([record | {"host": "z"} for record in as_dicts(gaussian(400, seed=1))], NEW_YEAR + 260 * 60)

    def begun():
        monitor = Monitor(**COMMON | SETTINGS[name])
        monitor.process(records[:10])
        return monitor

    begun().process(records[10:])  # compiles
    monitor = begun()
    with tracing(places.append):
        monitor.process(records[10:], "updates")
    # Each distinct line is as likely as any other, so that loops do not take all the trials.
    steps_by_place, rng = {}, random.Random(0)
    for step, place in enumerate(places):
        steps_by_place.setdefault(place, []).append(step)
    interrupted = 0
    for steps in rng.sample(list(steps_by_place.values()), TRIALS):
        monitor = begun()
        with suppress(KeyboardInterrupt), interrupt_at(rng.choice(steps)):
            monitor.process(records[10:], "updates")
            interrupted -= 1
        interrupted += 1
        for survivor in (reloaded(monitor, tmp_path), monitor):
            survivor.process(records[-20:] + later[:-20])
            assert survivor.process([record | {"a": 1e6} for record in later[-20:]]).alerts
            assert len(survivor.keys) <= 2 * 3  # models and open windows are each bounded by max_keys
            assert {line["key"] for line in survivor.open_incidents()} <= set(survivor.keys)
    assert interrupted > 0.9 * TRIALS


def test_threads_take_turns(tmp_path):
    monitor = Monitor(key="host", warmup=50, views="value,mean:4")
    streams = {host: [*calm(400, seed, host=host), spike(host=host)] for seed, host in enumerate("abcd")}

    def feed(host):
        return np.concatenate([monitor.process([record]).decision for record in streams[host]])

    def look_on(_):
        for _ in range(20):
            monitor.save(tmp_path / "state")
            pickle.dumps((monitor, monitor.status(), monitor.support_vectors()))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(5) as pool:
            onlooker = pool.submit(look_on, None)
            decisions = list(pool.map(feed, streams))
            onlooker.result()
    finally:
        sys.setswitchinterval(interval)
    assert monitor.count == 4 * 401
    for records, decision in zip(streams.values(), decisions, strict=True):
        np.testing.assert_array_equal(decision, Monitor(monitor.settings).process(records).decision)
