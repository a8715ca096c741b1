"""An open incident speaks again when there is news, and seldom otherwise."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.samples import as_dicts, events_of, gaussian


def warm(width=4, **settings):
    return Monitor(adapt_after=None, **settings).fit(as_dicts(gaussian(2000, width)))


def shifted(count, seed, *by):
    return as_dicts(gaussian(count, len(by), seed) + by)


def updates(lines):
    return [(line["change"], line["because"][0]["feature"]) for line in lines if line["type"] == "incident_updated"]


def test_each_of_six_faults_shows_through_an_incident_that_never_closes():
    faults = [(30, 300, 0, 0), (30, 0, 300, 0), (30, 300, 0, 0), (30, 300, 0, 0), (600, 0, 0, 0), (600, 0, 0, 0)]
    monitor = warm()
    assert [line["type"] for line in events_of(monitor, shifted(100, 0, 30, 0, 0, 0), "updates")] == ["incident_opened"]
    for number, fault in enumerate(faults):
        [line] = events_of(monitor, shifted(10, number, *fault), "updates")
        assert updates([line]) == [("worse" if fault[0] > 30 else "lead", "abcd"[np.argmax(fault)])]
        assert events_of(monitor, shifted(100, number, 30, 0, 0, 0), "updates") == []


@pytest.mark.parametrize("shift", [(30, 0, 0, 0), (30, 30, 0, 0), (8,) * 10, (3,) * 10], ids=str)
def test_a_steady_anomaly_says_little_however_its_fields_jostle(shift):
    lines = events_of(warm(len(shift)), shifted(3000, 1, *shift), "updates")
    assert lines[0]["type"] == "incident_opened"
    assert len(updates(lines)) <= 5


def test_a_narrow_lead_is_told_once_it_lasts():
    lines = events_of(warm(), shifted(50, 1, 100, 0, 0, 0) + shifted(50, 2, 100, 130, 0, 0), "updates")
    assert updates(lines) == [("lead", "b")]


def test_a_growing_anomaly_is_told_a_few_times_and_its_severity_rises_with_a_line():
    records = [{"a": level, "b": 0, "c": 0, "d": 0} for level in np.geomspace(3, 300, 1000).tolist()]
    lines = events_of(warm(algorithm="ocsvm"), records, "updates")
    assert 2 <= len(updates(lines)) <= 6
    assert set(updates(lines)) == {("worse", "a")}
    assert [line["severity"] for line in lines] == ["warning"] + ["critical"] * (len(lines) - 1)
    assert 3 <= lines[1]["peak_excess"] < 3.1
    assert len({line["id"] for line in lines}) == len(lines)


def test_emit_chooses_among_lines_that_the_outcome_always_has():
    records = shifted(30, 1, 30, 0, 0, 0) + shifted(5, 2, 0, 300, 0, 0) + as_dicts(np.zeros((30, 4)))
    outcomes = {emit: warm().process(records, emit) for emit in ("alerts", "all", "incidents", "updates")}
    opened, updated, closed = outcomes["updates"].events
    assert outcomes["incidents"].events == [opened, closed]
    assert updated["last_source"] == {"line": 31}
    for outcome in outcomes.values():
        assert (outcome.incidents, outcome.incident_causes) == ([opened, updated, closed], [0, 30, 54])


def test_severity_compares_across_keys_of_any_scale():
    def host(name, rows):
        return [{"host": name, "a": value} for value in rows]

    noise = gaussian(3000, 1)[:, 0]
    monitor = Monitor(key="host").fit(host("small", noise * 1e-3) + host("large", noise * 1e6))
    mild = events_of(monitor, host("small", [3.8e-3]) + host("large", [3.8e6]), "incidents")
    assert [(line["labels"], line["severity"]) for line in mild] == [
        ({"host": name}, "warning") for name in monitor.keys
    ]
    assert mild[0]["peak_excess"] == pytest.approx(mild[1]["peak_excess"], rel=0.01)
    monitor.process(host("small", [0.1]))
    assert [line["severity"] for line in monitor.open_incidents()] == ["warning", "critical"]
