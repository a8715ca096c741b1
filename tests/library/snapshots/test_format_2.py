"""Files of format 2 open, and give the verdicts that they gave when they were written."""

import json
import pickle
from pathlib import Path

import pytest

from stream_ocsvm import Monitor, load

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-2"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def opened(name, read):
    return pickle.loads((FIXTURES / name).read_bytes()) if name.endswith(".pickle") else read(FIXTURES / name)


def test_every_fixture_is_opened():
    names = {*EXPECTED["estimators"], *EXPECTED["monitors"], "expected.json", "SHA256SUMS"}
    assert {path.name for path in FIXTURES.iterdir()} == names


@pytest.mark.parametrize("name", EXPECTED["estimators"])
def test_an_estimator_gives_the_same_next_verdicts(name):
    score, decision = opened(name, load).score_learn_many(EXPECTED["probes"])
    assert [*score, *decision] == pytest.approx(EXPECTED["estimators"][name], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", EXPECTED["monitors"])
def test_a_monitor_has_its_keys_and_incidents_and_gives_the_same_next_verdicts(name):
    expected, monitor = EXPECTED["monitors"][name], opened(name, Monitor.load)
    assert (monitor.count, monitor.keys) == (expected["count"], expected["keys"])
    assert [line["incident"] for line in monitor.open_incidents()] == expected["open_incidents"]
    # The forecaster was replaced, and its surprise is no longer divided by 100.
    scale, error = (100, 1e-2) if name == "metrics.ocsvm" else (1, 1e-3)
    decision = monitor.process(expected["next"]).decision / scale
    assert decision == pytest.approx(expected["decision"], rel=error, abs=1e-3)


def test_a_forecaster_expects_what_it_did_when_it_was_written():
    following = EXPECTED["monitors"]["metrics.ocsvm"]["next"]
    bands = opened("metrics.ocsvm", Monitor.load).process(following, bands=True).bands
    cpu, latency = ([part[0, column] for part in (bands.low, bands.expected, bands.high)] for column in (0, 1))
    assert cpu == pytest.approx([43.73, 49.99, 56.24], abs=0.2)
    assert latency == pytest.approx([17.18, 20.33, 23.47], abs=0.1)
