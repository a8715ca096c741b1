"""A key that has long been unheard closes its incidents, and keeps its models until the room is needed."""

import pytest

from stream_ocsvm import Monitor
from tests.library.samples import NEW_YEAR, calm, events_of, in_batches, reloaded, spike, stamped

DAY = 86_400


def days_of(host, days, start=0):
    return stamped(calm(days * 144, host=host), NEW_YEAR + start * DAY, step=600)


def test_a_key_that_has_gone_for_a_week_closes_its_incidents_and_comes_back_warm():
    monitor = Monitor(key="host", silence_after="1h").fit(calm(500, host="gone") + calm(500, host="stays"))
    outcome = monitor.process([spike(host="gone", time=NEW_YEAR), *days_of("stays", 9)], "incidents")
    closings = [(line["cause"], line["outcome"]) for line in outcome.events[2:]]
    assert closings == [("anomaly", "expired"), ("silence", "expired")]
    assert 7 * 144 < outcome.causes[-1] < 7.5 * 144
    assert (monitor.expirations, monitor.evictions, monitor.open_incidents()) == (1, 0, [])
    assert monitor.process([spike(host="gone", time=NEW_YEAR + 9 * DAY)]).alerts == 1


def test_an_idle_key_gives_its_place_to_a_newcomer():
    monitor = Monitor(key="host", max_keys=2, expire_after=100)
    monitor.process(stamped(calm(5, host="gone") + calm(190, host="stays") + calm(1, host="new"), step=20))
    assert (monitor.keys, monitor.refused, monitor.evictions) == (["stays", "new"], 0, 1)


@pytest.mark.parametrize("skew", [3600, -3600, 4e9])
def test_a_bad_clock_makes_no_key_silent_and_hides_no_silence(skew):
    records = [
        {"time": NEW_YEAR + 60 * minute + skew * (host == 7 and minute % 20 >= 10), "host": host, "cpu": 1.0}
        for minute in range(100)
        for host in range(40)
        if host != 3 or minute < 80
    ]
    lines = events_of(Monitor(key="host", silence_after="5m", algorithm="ocsvm"), records, "incidents")
    assert [(line["key"], line["cause"]) for line in lines] == [("3", "silence")]


@pytest.mark.parametrize(
    "records",
    [
        days_of("a", 1) + days_of("b", 6, start=1),
        days_of("a", 1) + days_of("b", 1, start=100),
        days_of("a", 1) + [record | {"time": 4e9} for record in calm(100, host="b")],
        calm(10, host="a") + [record | {"time": "soon"} for record in calm(3000, host="b")],
    ],
    ids=["six days", "a pause of all", "a wrong clock", "no readable time"],
)
def test_what_is_no_departure(records):
    monitor = Monitor(key="host")
    assert not monitor.process(records).rejected
    assert (monitor.keys, monitor.expirations) == (["a", "b"], 0)


def test_one_history_after_another_loses_no_model():
    monitor = Monitor(key="host")
    monitor.process(days_of("a", 20) + days_of("b", 20))
    assert [monitor.is_warm(key) for key in "ab"] == [True, True]


def test_none_keeps_every_key():
    monitor = Monitor(key="host", expire_after=None)
    monitor.process(days_of("a", 1) + days_of("b", 30, start=1))
    assert monitor.expirations == 0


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
    assert monitor.expirations == 1


def test_a_key_with_an_open_window_and_no_model_yet_is_stored():
    monitor = Monitor(key="host", window="1m")
    monitor.process(stamped(calm(5, host="a"), step=1))
    parts = map(monitor.dump_key, monitor.take_changed_keys())
    [line] = Monitor.restore(monitor.dump_header(), parts).flush("all").events
    assert (line["labels"], line["record"]["count"], line["source"]) == ({"host": "a"}, 5, {"line": 5})
