"""Keys that have gone for good are dropped, and those that merely pause are not."""

import pytest

from stream_ocsvm import Monitor
from tests.library.samples import NEW_YEAR, calm, events_of, in_batches, reloaded, spike, stamped

DAY = 86_400


def days_of(host, days, start=0):
    return stamped(calm(days * 144, host=host), NEW_YEAR + start * DAY, step=600)


def test_a_key_that_has_gone_for_a_week_is_dropped_and_its_incidents_close():
    monitor = Monitor(key="host", silence_after="1h").fit(calm(500, host="gone") + calm(500, host="stays"))
    outcome = monitor.process([spike(host="gone", time=NEW_YEAR), *days_of("stays", 9)], "incidents")
    closings = [(line["cause"], line["outcome"]) for line in outcome.events[2:]]
    assert closings == [("anomaly", "expired"), ("silence", "expired")]
    assert 7 * 144 < outcome.causes[-1] < 7.5 * 144
    assert (monitor.keys, monitor.expirations, monitor.evictions, monitor.open_incidents()) == (["stays"], 1, 0, [])


@pytest.mark.parametrize(
    "records",
    [
        days_of("a", 1) + days_of("b", 6, start=1),
        days_of("a", 1) + days_of("b", 1, start=100),
        days_of("a", 20) + days_of("b", 20),
        days_of("a", 1) + [record | {"time": 4e9} for record in calm(100, host="b")],
        calm(10, host="a") + [record | {"time": "soon"} for record in calm(3000, host="b")],
    ],
    ids=["six days", "a pause of all", "one history after another", "a wrong clock", "no readable time"],
)
def test_what_is_no_departure(records):
    monitor = Monitor(key="host")
    assert not monitor.process(records).rejected
    assert monitor.keys == ["a", "b"]


def test_none_keeps_every_key():
    monitor = Monitor(key="host", expire_after=None)
    monitor.process(days_of("a", 1) + days_of("b", 30, start=1))
    assert monitor.keys == ["a", "b"]


@pytest.mark.parametrize("after", [150, "150m"])
def test_keys_that_come_and_go_give_the_same_lines_however_they_are_batched_or_restarted(after, tmp_path):
    hosts = [f"pod-{number // 120 % 4}" for number in range(1200)]
    records = stamped(
        [spike(host=host) if n % 120 == 119 else calm(1, n, host=host)[0] for n, host in enumerate(hosts)]
    )

    def fresh():
        return Monitor(key="host", expire_after=after, warmup=60, algorithm="ocsvm")

    expected = events_of(fresh(), records, "incidents", batch=len(records))
    assert sum(line.get("outcome") == "expired" for line in expected) == 8
    assert events_of(fresh(), records, "incidents", batch=1) == expected
    monitor, lines = fresh(), []
    for batch in in_batches(records, 101):
        lines += monitor.process(batch, "incidents").events
        monitor = reloaded(monitor, tmp_path)
    assert lines == expected


def test_a_key_whose_windows_stay_empty_expires_too():
    both = [record | {"host": "ab"[number % 2]} for number, record in enumerate(stamped(calm(6000), step=1))]
    alone = stamped(calm(2000, host="a"), NEW_YEAR + 6000, step=2)
    monitor = Monitor(key="host", window="1m", expire_after="30m", adapt_after=None)
    lines = events_of(monitor, both + alone, "incidents")
    assert [line.get("outcome") for line in lines if line["key"] == "b"][-2:] == [None, "expired"]
    assert (monitor.keys, monitor.expirations) == (["a"], 1)


def test_a_key_with_an_open_window_and_no_model_yet_is_stored():
    monitor = Monitor(key="host", window="1m")
    monitor.process(stamped(calm(5, host="a"), step=1))
    parts = map(monitor.dump_key, monitor.take_changed_keys())
    [line] = Monitor.restore(monitor.dump_header(), parts).flush("all").events
    assert (line["labels"], line["record"]["count"], line["source"]) == ({"host": "a"}, 5, {"line": 5})
