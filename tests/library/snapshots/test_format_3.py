"""Models of every detector, and journals with a log of calls, which every later release must still open."""

import pytest
from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings

from stream_ocsvm import Monitor
from tests.fixtures.streams import press, readings, scrapes, stored

HOSTS = ["web", "db", "cache"]


def samples(steps, hosts, faulty=()):
    return MessageReader(InputSettings()).records(scrapes(steps, hosts, faulty).encode())


@pytest.mark.parametrize(
    ("name", "stream", "each_step"), [("records.state", readings, 12), ("samples.state", samples, 36)]
)
def test_the_log_brings_back_its_incident_and_its_pause(tmp_path, name, stream, each_step):
    (path := tmp_path / name).write_bytes(stored(name, "format-3"))
    monitor = Monitor.load(path)
    assert (monitor.count, monitor.position) == (410 * each_step, {"step": 409})
    (incident,) = monitor.open_incidents()
    assert incident["key"] == monitor.matching("*web*")[0]
    (closed,) = monitor.process(stream(range(410, 600), HOSTS), "incidents").events
    assert closed["incident"] == incident["incident"]
    (opened,) = monitor.process(stream(range(600, 610), HOSTS, ["db", "cache"]), "incidents").events
    assert opened["key"] == monitor.matching("*db*")[0]


@pytest.mark.parametrize("name", ["defaults", "metrics", "sensors", "waveforms", "windows"])
def test_a_fitted_model_judges_with_no_warm_up(tmp_path, name):
    (path := tmp_path / name).write_bytes(stored(f"{name}.model", "format-3"))
    monitor = Monitor.load(path)
    assert not monitor.process(press(range(3000, 3040))).alerts
    alerts = monitor.process(press(range(3040, 3100), is_faulty=True)).events
    blamed = {reason["feature"][:4] for alert in alerts for reason in alert["because"]}
    assert blamed & {"forc", "heat"} and "stat" in blamed
