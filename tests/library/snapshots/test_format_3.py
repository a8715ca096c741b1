"""Journals with a log of calls, which every later release must still replay."""

import pytest
from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings

from stream_ocsvm import Monitor
from tests.fixtures.streams import readings, scrapes, stored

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
