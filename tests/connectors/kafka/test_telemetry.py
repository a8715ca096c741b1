"""Telemetry with no flag: a key for each host, whose scrapes come in several messages."""

import json

from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings

from tests.fixtures.streams import scrape

from .kills import STATIC_MEMBER
from .pipeline import by_id
from .waiting import wait_until

HOSTS = ["web", "db"]


def send(pipeline, steps, faulty=()):
    """A message for each sample, in an order that changes. Return their text."""
    lines = [
        line.encode() for step in steps for line in scrape(step, HOSTS, faulty).splitlines()[1:][:: 1 - step % 2 * 2]
    ]
    pipeline.send([(0, None, line) for line in lines])
    return lines


def verdicts(lines):
    return [(line["id"], line["key"], line["alert"], line["score"]) for line in by_id(lines)]


def test_each_scrape_is_judged_once_through_idle_time_and_kills_with_no_more_snapshots(single):
    single.model, single.delivery, sent = {}, "exactly-once", []
    for steps, faulty in ((range(400), ()), (range(400, 401), ()), (range(401, 410), ["db"])):
        daemon = single.start("--emit", "all", consumer=STATIC_MEMBER | {"max_poll_records": 500})
        sent += send(single, steps, faulty)
        wait_until(lambda steps=steps: len(single.alerts()) >= 2 * steps.stop, daemon, pause=0.3)  # the last one too
        assert daemon.metric("snapshots_total") == (steps.start == 0)
        assert "A stored setting" not in daemon.log
        if faulty:
            wait_until(lambda daemon=daemon: daemon.metric("open_incidents") == 1, daemon)
            (incident,) = json.loads(daemon.get("/incidents")[1])
            series = daemon.get("/series")[1].splitlines()
        daemon.kill()
    assert (incident["labels"]["instance"], incident["because"][0]["metric"]) == ("db", "node_load1")
    (load,) = (line for line in series if line.startswith("stream_ocsvm_value") and "load1" in line and '"db"' in line)
    assert 39 < float(load.split()[-1]) < 41

    monitor, reader = single.monitor(), MessageReader(InputSettings())
    samples = [sample for message in sent for sample in reader.records(message)]
    expected = monitor.process(samples, "all").events + monitor.flush("all").events
    assert verdicts(single.alerts()) == verdicts(expected)


def test_a_narrower_choice_of_series_closes_an_incident_that_only_the_replay_knows(single):
    single.model, flags = {"emit": "incidents"}, ("--per-series",)
    send(single, range(400))
    single.run(*flags)
    send(single, range(400, 410), ["db"])
    doomed = single.start(*flags, consumer=STATIC_MEMBER)
    single.wait_until_committed(doomed)
    doomed.kill()
    single.run("--series", "requests_total", consumer=STATIC_MEMBER)
    opened, closed = (line for line in single.alerts() if line["key"] == 'node_load1{instance="db",job="node"}')
    assert (opened["type"], closed["type"]) == ("incident_opened", "incident_closed")
    assert closed["incident"] == opened["incident"]
