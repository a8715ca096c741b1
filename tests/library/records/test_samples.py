"""Samples with a key for each series: their rates, and settings that name them."""

from functools import partial

import numpy as np
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.records import Sample
from tests.library.samples import NEW_YEAR, events_of, reloaded

NAN = float("nan")
PerSeries = partial(Monitor, per_series=True)


def gauge(name, value, second=0, **labels):
    return Sample({"time": NEW_YEAR + second, "value": value}, name, labels)


def counter(name, value, second, **labels):
    return Sample({"time": NEW_YEAR + second, "value": value}, name, labels, ["value"])


def scrapes(count, seed=0):
    rng, total, records = np.random.default_rng(seed), 0.0, []
    for step in range(count):
        total += rng.normal(150, 5)
        records += [gauge("load", rng.normal(1, 0.1), 15 * step), counter("sent_total", total, 15 * step)]
    return records


def assert_rows(outcome, expected):
    assert not outcome.rejected
    np.testing.assert_array_equal(outcome.table.rows, np.reshape(expected, outcome.table.rows.shape))


def test_a_series_is_its_own_key_and_its_labels_reach_the_line():
    lines = events_of(PerSeries(), [gauge("load", 1, host="a", dc="x"), gauge("up", 1)], "all")
    assert [(line["key"], line["labels"]) for line in lines] == [
        ('load{dc="x",host="a"}', {"name": "load", "dc": "x", "host": "a"}),
        ("up", {"name": "up"}),
    ]
    assert Sample({}, "io", {"name": "sda"}).labels == {"__name__": "io", "name": "sda"}


def test_a_counter_becomes_its_rate_through_gaps_repeats_and_resets():
    readings = [(100, 0), (130, 10), (135, 10), (530, 110), (7, 120), (27, 130)]
    outcome = PerSeries().process([counter("sent_total", *reading) for reading in readings])
    assert_rows(outcome, [NAN, 3, NAN, 4, NAN, 2])


def test_without_times_a_counter_becomes_its_rise():
    assert_rows(PerSeries().process([Sample({"value": n}, "c", {}, ["value"]) for n in (1, 4, 9)]), [NAN, 3, 5])


def test_a_histogram_becomes_its_rate_and_mean():
    totals = [(10, 5.0), (30, 15.0), (30, 15.0), (2, 1.0), (12, 21.0)]
    monitor = PerSeries()
    samples = [
        Sample({"time": NEW_YEAR + 10 * step, "count": count, "sum": total}, "latency", {}, is_histogram=True)
        for step, (count, total) in enumerate(totals)
    ]
    assert_rows(monitor.process(samples), [[NAN, NAN], [0.5, 2], [NAN, 0], [NAN, NAN], [2, 1]])
    assert monitor.fields == ["mean", "rate"]


def test_a_key_of_labels_keeps_each_series_counter_apart():
    samples = [
        Sample({"time": NEW_YEAR + step, "sent": step * pace}, "net", {"host": "a", "nic": nic}, ["sent"])
        for step in range(2)
        for nic, pace in (("eth0", 3), ("eth1", 700))
    ]
    monitor = PerSeries(key="host")
    assert_rows(monitor.process(samples), [NAN, NAN, 3, 700])
    assert monitor.keys == ["a"]


def test_verdicts_survive_any_batching_and_a_restart(tmp_path):
    records = scrapes(400)
    records[-1]["value"] += 5000
    whole = events_of(PerSeries(), records, "all")
    monitor = PerSeries()
    assert (
        events_of(monitor, records[:601], "all", 1) + events_of(reloaded(monitor, tmp_path), records[601:], "all")
        == whole
    )
    assert (whole[-1]["alert"], whole[-1]["key"], whole[-1]["because"][0]["aspect"]) == (True, "sent_total", "rate")


@pytest.mark.parametrize("chosen", [{"fields": "lo*"}, {"ignore": "*_total"}], ids=str)
def test_settings_choose_series_by_name(chosen, tmp_path, caplog):
    monitor = PerSeries(**chosen)
    outcome = monitor.process(scrapes(5), strict=True)
    assert (monitor.keys, monitor.count, outcome.rejected, monitor.name_problems()) == (["load"], 10, [], [])
    assert len(reloaded(monitor, tmp_path).process(scrapes(5)).score) == 5
    assert "no series" not in caplog.text


def test_counters_may_name_a_series_or_a_key():
    samples = [gauge(name, 10 * step, step) for step in range(2) for name in ("vm_faults", "load")]
    assert_rows(PerSeries(counters="vm_*").process(samples), [NAN, 0, 10, 10])
    monitor = Monitor(key="series", counters="vm_*")
    assert_rows(monitor.process([{"series": sample.name, **sample} for sample in samples]), [NAN, 0, 10, 10])
    assert not monitor.name_problems()


@pytest.mark.parametrize(
    ("chosen", "alerts"), [({"tolerance": "load=1"}, 1), ({"tolerance": "load=5"}, 0), ({"direction": "load=down"}, 0)]
)
def test_tolerance_and_direction_may_name_a_series(chosen, alerts):
    assert PerSeries(**chosen).fit(scrapes(400)).process([gauge("load", 4, 6000)]).alerts == alerts


def test_undeclared_counters_share_one_warning(caplog):
    PerSeries().process([gauge(name, step, step, cpu=cpu) for step in range(60) for name in "ab" for cpu in "01"])
    [warning] = [message for message in caplog.messages if "upward" in message]
    assert "`counters=a,b`" in warning


def test_a_name_that_no_series_has_draws_a_warning(caplog):
    PerSeries(fields="laod").process(scrapes(5))
    assert "no series or field is called 'laod', named in `fields`. Did you mean 'load'?" in caplog.text
