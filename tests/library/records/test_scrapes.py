"""How samples become the scrapes of hosts."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.records import Sample, SampleColumns
from tests.library.detectors.hosts import columns, host, lines_of, nth, series
from tests.library.samples import NEW_YEAR, reloaded


@pytest.mark.parametrize(
    ("labels", "key", "expected", "name"),
    [
        ({"job": "node", "instance": "a", "cpu": "0"}, None, "instance=a,job=node", 'load{cpu="0"}'),
        ({"host": "a", "cpu": "0"}, None, "host=a", 'load{cpu="0"}'),
        ({"host": "a", "instance": "C:"}, None, "host=a,instance=C:", "load"),
        (
            {"service.name": "shop", "host.name": "a", "pid": "7"},
            None,
            "host.name=a,service.name=shop",
            'load{pid="7"}',
        ),
        ({"cpu": "0"}, None, 'load{cpu="0"}', "load"),
        ({"instance": "a", "app": "shop"}, "app", "shop", 'load{instance="a"}'),
        ({"zone": "eu", "app": "shop", "pod": "p"}, "zone,app", "app=shop,zone=eu", 'load{pod="p"}'),
    ],
)
def test_a_key_is_a_target_a_host_or_the_labels_that_are_named(labels, key, expected, name):
    (line,) = lines_of(Monitor(key=key), [Sample({"time": NEW_YEAR, "value": 1}, "load", labels)], "all")
    assert (line["key"], list(line["series"])) == (expected, [name])


def test_many_series_that_name_no_host_draw_one_warning(caplog):
    Monitor().process(columns({series(f"metric_{n}"): np.ones(3) for n in range(120)}))
    assert caplog.text.count("each pages by itself") == 1


def watched(samples, **settings):
    lines = lines_of(Monitor(**settings), samples, "all")
    return [{name: own["value"] for name, own in line["series"].items()} for line in lines]


def test_a_counter_is_its_rate_through_gaps_repeats_and_resets():
    readings = [(100, 0, 1), (130, 10, 1), (135, 10, 1), (530, 110, 1), (7, 120, 1), (27, 130, 1), (900, 140, 2)]
    samples = [
        Sample({"time": NEW_YEAR + second, "value": value}, "sent", {"host": "a"}, ["value"], start=start)
        for value, second, start in readings
    ]
    assert [own["sent"] for own in watched(samples)] == [None, 3, 4, None, 2, None]


def test_a_histogram_is_its_rate_and_its_mean():
    samples = [
        Sample({"time": NEW_YEAR + 10 * step, "count": count, "sum": total}, "wait", {"host": "a"}, is_histogram=True)
        for step, (count, total) in enumerate([(10, 5.0), (30, 15.0), (30, 15.0)])
    ]
    assert watched(samples)[1:] == [{"wait.rate": 2, "wait.mean": 0.5}, {"wait.rate": 0, "wait.mean": None}]


def test_settings_choose_metrics_and_fields():
    samples = [Sample({"time": NEW_YEAR, "used": 1, "free": 2}, name, {"host": "a"}) for name in ("mem", "swap")]
    assert watched(samples, ignore="swap") == [{"mem.used": 1, "mem.free": 2}]
    assert watched(samples, fields="used") == [{"mem.used": 1, "swap.used": 1}]


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    values = host(rng, "a", 12, 200) | host(rng, "b", 12, 200)
    for number in range(3):
        nth(values, number)[150:160] *= 3 + number
    nth(values, 5)[:60] = nth(values, 6)[120:] = nth(values, 7)[::3] = np.nan
    return values


def verdicts(lines):
    assert any(line["alert"] for line in lines)
    parts = ("key", "time", "score", "because", "series")
    return sorted(([line.get(part) for part in parts] for line in lines), key=lambda own: own[:2])


def test_the_samples_of_a_scrape_may_come_in_any_order_and_in_any_messages(values):
    samples = columns(values)
    order = np.lexsort((np.random.default_rng(1).random(len(samples)), samples.times))
    shuffled = SampleColumns([samples.series[at] for at in order], samples.values[order], samples.times)
    expected = verdicts(lines_of(Monitor(), samples, "all"))
    assert verdicts(lines_of(Monitor(), shuffled, "all", 7)) == expected
    assert verdicts(lines_of(Monitor(), list(shuffled), "all", 100)) == expected


def test_a_restart_in_the_middle_of_a_scrape_changes_no_line(values, tmp_path):
    samples, monitor, lines = columns(values), Monitor(), []
    for start in range(0, len(samples), 401):
        lines += monitor.process(samples[start : start + 401], "all").events
        monitor = reloaded(monitor, tmp_path)
    assert lines + monitor.flush("all").events == lines_of(Monitor(), samples, "all")


def test_a_whole_scrape_is_judged_after_a_second_and_a_part_of_one_after_ten(values):
    monitor = Monitor()
    lines_of(monitor, columns(values, stop=2))
    monitor.process(columns(values, 2, 3)[:-1])
    judged = [[line["labels"]["instance"] for line in monitor.advance(wait, "all").events] for wait in (0.5, 1, 10)]
    assert judged == [[], ["a"], ["b"]]


def test_a_clock_that_is_years_ahead_ends_no_other_hosts_incident(values):
    monitor = Monitor()
    lines_of(monitor, columns(values, stop=155))
    wrong = [Sample({"time": 4e9 + step, "value": 1}, "up", {"job": "node", "instance": "b"}) for step in range(2)]
    assert not monitor.process(wrong).incidents
    assert len(monitor.open_incidents()) == 1
