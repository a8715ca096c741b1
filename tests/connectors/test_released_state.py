"""What running programs stored in format 2 opens whole, and goes on as a user expects. Scores may differ."""

import json
import pickle
from pathlib import Path

import pytest

from stream_ocsvm import Monitor, MonitorSettings
from tests.connectors.receivers import Hook
from tests.fixtures.streams import FOLDER, json_lines, readings, requests, scrapes, stored

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
HOSTS = ["web", "db"]


@pytest.fixture
def resume(run):
    """Runs the command line that wrote a state, on more input. Returns the incident lines."""

    def resume(name, text, *flags):
        if not Path(name).exists():
            Path(name).write_bytes(stored(name))
        return run("watch", "--state", name, "--emit", "incidents", *EXPECTED[name]["flags"], *flags, stdin=text).events

    return resume


def summary(monitor):
    lines = [{name: line[name] for name in ("incident", "key", "cause")} for line in monitor.open_incidents()]
    return {"count": monitor.count, "keys": len(monitor.keys), "open": lines}


def ids(lines):
    return [line["id"] for line in lines]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".state")])
def test_a_state_has_its_keys_and_incidents_also_once_saved_again(name, folder):
    Path(name).write_bytes(stored(name))
    for _ in range(2):
        monitor = Monitor.load(name)
        assert {"flags": EXPECTED[name]["flags"]} | summary(monitor) == {
            part: EXPECTED[name][part] for part in ("flags", "count", "keys", "open")
        }
        assert all(map(monitor.is_warm, monitor.keys))
        monitor.save(name)


@pytest.mark.parametrize(
    ("name", "step", "hosts", "faulty_key"),
    [
        ("series.state", 606, HOSTS, 'node_load1{instance="db",job="node"}'),
        ("pooled.state", 406, HOSTS, "db"),
        ("journal.state", 156, ["web-0", "web-1"], 'node_load1{instance="web-1",job="node"}'),
    ],
)
def test_telemetry_keeps_its_keys_closes_its_incident_and_finds_the_next_fault(resume, name, step, hosts, faulty_key):
    (incident,) = EXPECTED[name]["open"]
    assert resume(name, scrapes(range(step, step + 2), hosts, faulty=hosts[:1])) == []
    assert ids(resume(name, scrapes(range(step + 2, step + 300), hosts))) == [f"{incident['incident']}.closed"]
    (opened,) = resume(name, scrapes(range(step + 300, step + 310), hosts, faulty=hosts[1:]))
    assert (opened["type"], opened["key"]) == ("incident_opened", faulty_key)
    assert len(Monitor.load(name).keys) == EXPECTED[name]["keys"]


def test_an_open_window_keeps_its_records_and_the_categories_stay_learned(resume, run):
    Path("windows.state").write_bytes(stored("windows.state"))
    flags = ("--state", "windows.state", "--emit", "all", *EXPECTED["windows.state"]["flags"])
    rows = run("watch", *flags, stdin=json_lines(requests(range(24_030, 24_600)))).events
    assert [(row["record"]["count"], row["alert"]) for row in rows] == [(30, False)] * 10
    (opened,) = resume("windows.state", json_lines(requests(range(24_600, 24_900), is_failing=True)))
    assert "status" in json.dumps(opened["because"])


def test_undelivered_pages_are_sent_and_firing_alerts_resolve_under_their_labels(resume, hook):
    expected = EXPECTED["pages.state"]
    with Hook() as alertmanager:
        receivers = ("--webhook", hook.url, "--alertmanager", alertmanager.url)
        assert resume("pages.state", json_lines(readings([445], HOSTS, faulty=["web"])), *receivers) == []
        assert ids(hook.taken)[:4] == expected["undelivered"]
        firing = [alert["labels"] for alerts in alertmanager.taken for alert in alerts]
        assert all(labels in firing for labels in expected["firing"])

        alertmanager.requests.clear()
        closed = resume("pages.state", json_lines(readings(range(446, 490), [*HOSTS, "old"])), *receivers)
        assert sorted(ids(closed)) == [f"{line['incident']}.closed" for line in expected["open"]]
        assert ids(hook.taken)[-2:] == ids(closed)
        told = [alert["labels"] for alerts in alertmanager.taken for alert in alerts]
        assert all(labels in told for labels in expected["firing"])


def test_a_pickled_monitor_closes_its_incident_and_finds_the_next_fault():
    monitor, expected = pickle.loads(stored("monitor.pickle")), EXPECTED["monitor.pickle"]
    assert summary(monitor) == expected
    closed = monitor.process(readings(range(405, 480), HOSTS), "incidents").events
    assert ids(closed) == [f"{expected['open'][0]['incident']}.closed"]
    (opened,) = monitor.process(readings(range(480, 485), HOSTS, faulty=["db"]), "incidents").events
    assert (opened["type"], opened["key"]) == ("incident_opened", "db")


def test_pickled_settings_start_a_monitor():
    settings = Monitor(pickle.loads(stored("settings.pickle"))).settings
    given = MonitorSettings(key="host", confirm="3/5", tolerance={"cpu": "5%"}, half_life="2d")
    assert all(getattr(settings, name) == getattr(given, name) for name in given.model_fields_set)


def test_a_pickled_time_context_remembers_its_past():
    context, expected = pickle.loads(stored("context.pickle")), EXPECTED["context.pickle"]
    (record,) = readings([300], ["web"])
    del record["host"]
    features = context.transform_one(record)
    assert features.keys() == expected.keys()
    assert features["cpu:mean:4"] == pytest.approx(expected["cpu:mean:4"])
    assert context.transform_one(record | {"cpu": 95})["cpu:surprise"] > 2 * features["cpu:surprise"] > 0
