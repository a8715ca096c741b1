"""Counters are rates and histograms are a rate and a mean, whatever the format."""

import json
from functools import partial
from itertools import product

import pytest
from stream_ocsvm_connectors.formats import source

from stream_ocsvm import Monitor
from stream_ocsvm.records import epoch_seconds
from tests.connectors.formats.telemetry import spellings
from tests.connectors.formats.telemetry.spellings import FAULT, ROWS, START, STEP, STEPS
from tests.connectors.samples import written

AT_FAULT = ROWS[FAULT][1]
RATE, MEAN = AT_FAULT.new_requests / STEP, AT_FAULT.new_seconds / AT_FAULT.new_requests
BY_METRIC = {"load": {AT_FAULT.load}, "requests_total": {RATE}, "latency": {RATE, MEAN}}
BY_MEASUREMENT = {"system": {AT_FAULT.load}, "web": {RATE}}
FORMS = {
    "prometheus": (spellings.prometheus, BY_METRIC),
    "openmetrics": (spellings.openmetrics, BY_METRIC),
    "federated": (spellings.federated, BY_METRIC),
    "query_range": (spellings.query_range, BY_METRIC),
    "indented query_range": (partial(spellings.query_range, indent=2), BY_METRIC),
    "otlp": (spellings.otlp, BY_METRIC),
    "otlp deltas": (partial(spellings.otlp, is_delta=True), BY_METRIC),
    "influx": (spellings.influx, BY_MEASUREMENT),
    "telegraf": (spellings.telegraf, BY_MEASUREMENT),
    "telegraf batches": (spellings.telegraf_batches, BY_MEASUREMENT),
    "collectd": (spellings.collectd, BY_MEASUREMENT),
}


def keys(result):
    return {event["key"] for event in result.events}


@pytest.mark.parametrize("form", FORMS)
def test_with_no_flag_a_fault_is_one_incident_of_its_host(run, form):
    spell, expected = FORMS[form]
    opened, *_ = lines = run("watch", "--strict", "--emit", "incidents", stdin=spell()).events
    assert {line["incident"] for line in lines} == {opened["incident"]}
    assert (opened["labels"], epoch_seconds(opened["started"])) == ({"host": "b"}, AT_FAULT.time)
    true_values = sorted(value for own in expected.values() for value in own)
    assert sorted(reason["value"] for reason in opened["because"]) == pytest.approx(true_values)


@pytest.mark.parametrize("form", ["prometheus", "otlp", "telegraf"])
def test_with_no_flag_fit_and_backtest_judge_hosts(run, form):
    lines = FORMS[form][0]().splitlines(keepends=True)
    cut = len(lines) * (FAULT - 10) // STEPS
    run("fit", written("history", "".join(lines[:cut])), "-o", "model")
    assert sorted(Monitor.load("model").keys) == ["host=a", "host=b"]
    assert keys(run("watch", "--model", "model", stdin="".join(lines[cut:]))) == {"host=b"}
    assert [event["key"] for event in run("backtest", written("all", "".join(lines))).events if "key" in event] == [
        "host=b"
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_fault_is_found_in_its_series_with_its_true_rate_or_mean(run, monkeypatch, form):
    spell, expected = FORMS[form]
    text = spell()
    result = run("watch", "--per-series", "--strict", "--emit", "all", stdin=text)
    assert {(event["labels"]["name"], event["labels"]["host"]) for event in result.events} == set(
        product(expected, "ab")
    )
    times = [epoch_seconds(event["time"]) for event in result.events]
    assert times == sorted(times)
    alerts = [event for event in result.events if event["alert"]]
    found = [event for event in alerts if epoch_seconds(event["time"]) == AT_FAULT.time and '"b"' in event["key"]]
    assert sorted(event["labels"]["name"] for event in found) == sorted(expected)
    for event in found:
        assert event["labels"]["host"] == "b"
        assert any(event["because"][0]["value"] == pytest.approx(one) for one in expected[event["labels"]["name"]])
    assert len(alerts) < 15
    assert len({event["id"] for event in result.events}) == len(result.events)
    assert "warning" not in result.err

    monkeypatch.setattr(source, "BLOCK", 9973)  # parts counts from their sums
    assert run("watch", "--per-series", "--emit", "all", stdin=text).events == result.events


@pytest.mark.parametrize(
    ("name", "form"),
    [("prometheus", "prometheus"), ("prometheus", "query_range"), ("influx", "influx"), ("otlp", "otlp")],
)
def test_the_format_may_be_named(run, name, form):
    text = FORMS[form][0]()
    named, recognised = (run("watch", "--emit", "all", *flags, stdin=text) for flags in (("--format", name), ()))
    assert named.verdicts == recognised.verdicts
    assert "Line 1: " in run("watch", "--format", name, stdin="a,b\n1,2\n", code=1).err


@pytest.mark.parametrize("form", ["prometheus", "query_range", "influx"])
def test_fit_and_backtest_read_series_too(run, form):
    spell, expected = FORMS[form]
    history = written("history", spell())
    run("fit", history, "--per-series", "-o", "model")
    assert len(Monitor.load("model").keys) == 2 * len(expected)
    assert {f'{name}{{host="b"}}' for name in expected} <= {
        event.get("key") for event in run("backtest", history, "--per-series").events
    }


@pytest.mark.parametrize("form", ["federated", "telegraf batches"])
def test_a_growing_file_resumes_with_its_counters(run, form):
    lines = FORMS[form][0]().splitlines(keepends=True)
    flags = ("--emit", "all", "--state", "state")
    before = run("watch", written("in", "".join(lines[: len(lines) * 3 // 4])), *flags)
    after = run("watch", written("in", "".join(lines)), *flags)
    resumed, whole = before.events + after.events, run("watch", "in", "--emit", "all").events
    assert len(resumed) >= len(whole) - 2  # the last scrapes may yet go on
    assert [event["series"] for event in resumed] == [event["series"] for event in whole[: len(resumed)]]


def test_scrapes_with_no_times_give_differences(run):
    alerts = run("watch", "--strict", stdin="".join(spellings.page(row, has_times=False) for row in ROWS)).events
    assert AT_FAULT.new_requests in [alert["because"][0]["value"] for alert in alerts]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ("l*", "latency load"),
        ("!l*", "requests_total"),
        ("l*,!load", "latency"),
        ("latency_sum,latency_count", "latency"),
    ],
)
def test_series_are_chosen_by_name(run, patterns, names):
    result = run("watch", "--emit", "all", "--series", patterns, stdin="".join(map(spellings.page, ROWS[:3])))
    watched = {name.partition(".")[0] for event in result.events for name in event["series"]}
    assert watched == set(names.split())


def test_a_misspelt_series_gets_a_suggestion(run):
    assert "Did you mean 'load'" in run("watch", "--series", "laod", stdin=spellings.page(ROWS[0]), code=2).err


ODD_PAGE = """\
# HELP rpc Latency, with a \\n in its help.
# TYPE rpc summary
rpc{quantile="0.5"} 0.1
rpc_sum 1.5e+01
rpc_count STEP
# TYPE jobs counter
jobs_total STEP # {trace_id="a b"} 1.0 17
jobs_created 1.7e9
# TYPE declared counter
declared STEP
# TYPE disks_total gauge
disks_total 4
threads_count 7
# TYPE build info
build_info{version="1"} 1
broken NaN
odd{path="C:\\\\a \\"b\\" {c},#",name="x",} \t-2.5
{"dotted.name",host="é"} 3
"""


def test_what_is_skipped_is_said_and_odd_names_survive(run):
    result = run(
        "watch",
        "--per-series",
        "--strict",
        "--emit",
        "all",
        stdin=ODD_PAGE.replace("STEP", "5") + ODD_PAGE.replace("STEP", "8"),
    )
    labels = [event["labels"] for event in result.events]
    assert {"__name__": "odd", "name": "x", "path": 'C:\\a "b" {c},#'} in labels
    assert {"name": "dotted.name", "host": "é"} in labels
    names = [each.get("__name__", each["name"]) for each in labels]
    assert set(names) == {"rpc", "jobs_total", "declared", "disks_total", "threads_count", "odd", "dotted.name"}
    for skipped in ("quantiles", "creation times", "info metrics", "NaN"):
        assert result.err.count(skipped) == 1


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("prometheus", 'load{host="a} 1'),
        ("prometheus", "load{host=a} 1"),
        ("prometheus", "load 1.2.3"),
        ("prometheus", "load{" + 'a="1",' * 50_000 + "} 1"),
        ("influx", "system,host=a load="),
        ("otlp", '{"resourceMetrics": [{"scopeMetrics": 7}]}'),
        ("otlp", '{"status": "error", "errorType": "bad_data", "error": "parse error"}'),
        ("otlp", '{"data": {"resultType": "matrix", "result": [{"values": [[1, "x"]]}]}}'),
        ("collectd", '[{"values": [1, 2], "dsnames": ["value"]}]'),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_costs_only_itself(run, form, line):
    lines = FORMS[form][0]().splitlines(keepends=True)[:40]
    result = run("watch", "--emit", "all", stdin="".join([*lines[:2], line, "\n", *lines[2:]]))
    assert "Line 3: " in result.err
    assert "1 bad line skipped" in result.err
    assert len(result.events) == len(run("watch", "--emit", "all", stdin="".join(lines)).events)


def test_an_answer_may_be_longer_than_a_line_up_to_its_own_limit(run, monkeypatch):
    values = [[START + second, "1.0000000000000000000000000000000000000000001"] for second in range(20_000)]
    answer = {"status": "success", "data": {"resultType": "matrix", "result": [{"metric": {}, "values": values}]}}
    text = json.dumps(answer)
    assert len(text) > source.MAX_LINE
    assert "20,000 records" in run("watch", stdin=text).err
    monkeypatch.setattr(source, "MAX_DOCUMENT", len(text) - 1)
    assert "ask for less" in run("watch", stdin=text, code=1).err


def test_a_named_key_takes_the_place_of_the_series(run):
    assert keys(run("watch", "--emit", "all", "--key", "host", stdin=spellings.influx())) == {"a", "b"}
    assert keys(run("watch", "--emit", "all", "--key", "tags.host", stdin=spellings.telegraf_batches())) == {"a", "b"}


def test_a_state_that_learned_telegraf_with_no_key_goes_on_without_one(run):
    lines = spellings.telegraf().splitlines(keepends=True)[::4]
    monitor = Monitor()
    monitor.process(list(map(json.loads, lines)))
    monitor.save("state")
    assert keys(run("watch", "--emit", "all", "--state", "state", stdin="".join(lines))) == {None}
    assert Monitor.load("state").count == 2 * STEPS
