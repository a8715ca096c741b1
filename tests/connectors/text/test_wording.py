"""Lines in words."""

import pytest
from stream_ocsvm_connectors.text.wording import reasons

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
