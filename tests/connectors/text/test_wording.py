"""Lines in words."""

import pytest
from stream_ocsvm_connectors.text.wording import headline, sentence

from stream_ocsvm.monitoring.wording import explanation, quantity, reasons
from tests.connectors.samples import Host, json_lines

CAUSE = {"feature": "latency", "aspect": "value", "value": 95.0, "expected": 21.0, "share": 1.0}


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({}, "latency is 95, expected 21"),
        ({"low": 17.0, "high": 25.0}, "latency is 95, expected 21 (usually 17 to 25)"),
        ({"low": None, "high": 25.0}, "latency is 95, expected 21"),
        ({"low": 21.0, "high": 21.0}, "latency is 95, expected 21"),
        ({"aspect": "rate"}, "latency (rate) is 95, expected 21"),
        ({"value": 1000.02, "expected": 1000.01}, "latency is 1000.02, expected 1000.01"),
        (
            {"value": 20.06 * 2**30, "expected": 20.08 * 2**30, "metric": "a_bytes"},
            "latency is 20.06 GiB, expected 20.08 GiB",
        ),
        ({"text": "share of status 500 is 10%, expected 0.5%"}, "share of status 500 is 10%, expected 0.5%"),
    ],
)
def test_a_cause_is_told_with_its_usual_range_or_in_its_own_words(more, words):
    assert reasons({"because": [CAUSE | more]}) == [words]


def test_an_incident_tells_its_severity_and_a_change_of_the_leading_field(run):
    host = Host()
    records = host.normal() + host.faulty(40) + json_lines(host.records(40, load=900)) + host.normal(20)
    shown = {
        emit: run("watch", *Host.FLAGS, "--emit", emit, "--style", "text", stdin=records).out.splitlines()
        for emit in ("incidents", "updates")
    }
    opened, *updates, closed = shown["updates"]
    assert shown["incidents"] == [opened, closed]
    assert opened.startswith("OPENED line 401  [web]  cpu is ")
    assert opened.endswith("[critical]")
    assert any(update.startswith("UPDATE line ") and ": load is " in update for update in updates)


@pytest.mark.parametrize(
    ("value", "metric", "is_rate", "words"),
    [
        (3.4 * 2**30, "node_memory_AnonPages_bytes", False, "3.4 GiB"),
        (1010, "free_bytes", False, "1010 B"),
        (0, "free_bytes", False, "0 B"),
        (-2048, "free_bytes", False, "-2 KiB"),
        (12.5 * 2**20, "node_network_receive_bytes_total", True, "12.5 MiB/s"),
        (2048, "disk_bytes_per_second", False, "2 KiB/s"),
        (0.0123, "http_request_duration_seconds.mean", False, "12.3 ms"),
        (40, "http_request_duration_seconds.rate", True, "40/s"),
        (0.95, "node_cpu_seconds_total", True, "0.95 s/s"),
        (2500, "latency_milliseconds", False, "2.5 s"),
        (1714521600, "node_boot_time_seconds", False, "1,714,521,600"),
        (0.031, "errors:ratio", False, "3.1%"),
        (5000, "node_filefd_allocated", False, "5000"),
    ],
)
def test_a_series_is_told_in_the_unit_of_its_name(value, metric, is_rate, words):
    assert quantity(value, metric, is_rate) == words


def test_a_fault_of_thousands_of_series_with_long_labels_is_told_in_a_few_lines():
    series = CAUSE | {"metric": "rss_bytes", "feature": f'rss_bytes{{id="{"x" * 5000}"}}', "value": 2**30}
    told = explanation({"because": [series | {"moved": 2005}, *[series] * 4]})
    assert told.endswith("… is 1 GiB, expected 21 B; and 2,000 more series")
    assert len(told) < 1500


def test_a_silence_is_told_as_a_length_of_time(run):
    records = [
        {"time": 1714521600 + 60 * minute, "host": host, "cpu": 1}
        for minute in range(30)
        for host in "ab"[: 2 - (5 < minute < 20)]
    ]
    flags = ("--key", "host", "--silence-after", "5m", "--emit", "incidents")
    opened, closed = run("watch", *flags, stdin=json_lines(records)).events
    assert headline(opened) == "b: nothing heard for 6 min"
    assert "heard again after 15 min" in sentence(closed)
