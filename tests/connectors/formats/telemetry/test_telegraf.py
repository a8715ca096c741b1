"""Telegraf declares no types, and its strings may hold line breaks."""

import json

import numpy as np
import pytest
from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings
from stream_ocsvm_connectors.formats.telemetry.selection import Selection
from stream_ocsvm_connectors.formats.telemetry.telegraf import MAX_POINT_LINES, LineProtocolReader


def records(text):
    return MessageReader(InputSettings()).records(text.encode())


@pytest.mark.parametrize(
    ("name", "counters", "gauges"),
    [
        ("mem", "", "swap_total total huge_pages_total"),
        ("disk", "", "inodes_total"),
        ("nvidia_smi", "", "memory_total"),
        ("pool", "requests_total", "slots_total slots_free"),
        ("net", "bytes_recv drop_in err_in tcp_insegs icmpmsg_intype3", "speed tcp_currestab ip_forwarding"),
        ("diskio", "reads write_bytes weighted_io_time", "iops_in_progress io_util"),
        ("swap", "in out", "used"),
        ("door", "", "in out"),
        ("http_requests", "counter", "gauge"),
        ("prometheus", "node_vmstat_pgfault freed_memory_total", "node_load1"),
    ],
)
def test_counters_are_told_from_gauges(name, counters, gauges):
    fields = dict.fromkeys(f"{counters} {gauges}".split(), 1)
    [point] = records(f"{name} " + ",".join(f"{field}=1i" for field in fields))
    [metric] = records(json.dumps({"name": name, "fields": fields}))
    assert list(point.counters or ()) == counters.split()
    assert list(metric.counters or ()) == [f"fields.{field}" for field in counters.split()]


def late_incidents(run, line, values, *flags):
    text = "".join(f"{line}={value}i {(1_714_521_600 + 10 * step) * 10**9}\n" for step, value in enumerate(values))
    events = run("watch", "--emit", "incidents", *flags, stdin=text).events
    return [event for event in events if event["type"] == "incident_opened" and event["source"]["line"] > 300]


@pytest.mark.parametrize(
    ("line", "flags"), [("mem,host=a swap_total", []), ("hall,host=a seats_total", ["--counters", "!seats_total"])]
)
def test_a_capacity_that_falls_to_nothing_is_an_incident(run, line, flags):
    [incident] = late_incidents(run, line, [2**31] * 300 + [0] * 20, *flags)
    assert (incident["because"][0]["value"], incident["because"][0]["expected"]) == (0, 2**31)


@pytest.mark.parametrize(
    ("line", "flags"),
    [("net,host=a drop_in", []), ("mysql,host=a questions", []), ("disk,host=a used", ["--counters", "used"])],
)
def test_an_undeclared_counter_is_watched_as_its_rate(run, line, flags):
    rises = np.random.default_rng(0).poisson([1000] * 320 + [20_000] * 20)
    [incident] = late_incidents(run, line, rises.cumsum(), *flags)
    assert incident["because"][0]["expected"] == pytest.approx(100, rel=0.1)


def test_housekeeping_is_left_out():
    text = "internal_gather gather_time_ns=5i\nprometheus go_goroutines=8\nprometheus go_threads=8,node_load1=2"
    assert records(text) == [{"node_load1": 2}]


def read(lines, size):
    reader = LineProtocolReader(Selection())
    starts = range(0, len(lines), size)
    batches = [batch for at in starts for batch in reader.read(lines[at : at + size], at == starts[-1])]
    found = [pair for batch in batches for pair in zip(batch.lines, batch.records, strict=True)]
    return found, [line for batch in batches for line, _ in batch.bad]


@pytest.mark.parametrize("size", [1, 100])
def test_a_string_may_hold_line_breaks(size):
    text = 'log,tag="a n=1,first="one\n# \\"two\\"\n\n cpu idle=9\n",second="3\n4" 5\ncpu idle=8'
    fields = {"n": 1, "first": 'one\n# "two"\n\n cpu idle=9\n', "second": "3\n4", "timestamp": 5}
    assert read(text.split("\n"), size) == ([(1, fields), (7, {"idle": 8})], [])
    assert records(text) == [fields, {"idle": 8}]


def test_a_message_may_be_one_point_with_a_long_string():
    assert records('log n=1,trace="' + "at line\n" * 50 + '"') == [{"n": 1, "trace": "at line\n" * 50}]


@pytest.mark.parametrize("following", [["cpu n=1"] * 3, ['cpu n=1,s="x"'] * 3, ["cpu n=1"] * (MAX_POINT_LINES + 5)])
@pytest.mark.parametrize("size", [2, 10_000])
def test_a_string_that_is_never_closed_costs_only_its_line(following, size):
    found, bad = read(['log n=1,s="cut', *following], size)
    assert (len(found), bad) == (len(following), [1])
