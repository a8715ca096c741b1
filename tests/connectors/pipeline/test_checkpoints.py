"""`watch --state` logs its input between snapshots, and a run that resumes from that log gives the same verdicts."""

import json
from pathlib import Path

import pytest
from stream_ocsvm_connectors.pipeline.checkpoints import Checkpoints

from stream_ocsvm import Monitor
from stream_ocsvm.snapshots import files
from tests.connectors.commands import wait_until
from tests.connectors.samples import table, written
from tests.fixtures.streams import json_lines, readings, scrape

HOSTS = [f"web-{number}" for number in range(12)]
KEPT = ("--emit", "all", "--state", "state")


def has_log():
    with files.opened("state") as file:
        return bool(file.log)


def without_sources(events):
    """A scrape's is the line that ended it, which is another where the file ended."""
    return sorted((event | {"source": None} for event in events), key=lambda event: event["id"])


def faulty(step):
    return HOSTS[:1] * (step >= 305)


def records(steps):
    return [record for step in steps for record in readings([step], HOSTS, faulty(step))]


def line_protocol(records):
    return "".join(f"cpu,host={one['host']} used={one['cpu']},free={one['memory']} {one['time']}\n" for one in records)


def telegraf(records):
    return json_lines(
        {
            "name": "cpu",
            "tags": {"host": one["host"]},
            "fields": {"used": one["cpu"], "free": one["memory"]},
            "timestamp": one["time"],
        }
        for one in records
    )


FORMATS = {
    "prometheus": (lambda steps: "".join(scrape(step, HOSTS, faulty(step)) for step in steps), ()),
    "influx": (lambda steps: line_protocol(records(steps)), ()),
    "telegraf": (lambda steps: telegraf(records(steps)), ()),
    "csv": (lambda steps: table(records(steps)), ("--key", "host")),
    "windows": (lambda steps: json_lines(records(steps)), ("--key", "host", "--window", "2m")),
}


@pytest.mark.parametrize(("text", "flags"), FORMATS.values(), ids=FORMATS)
def test_a_log_leads_to_the_same_verdicts_and_a_clean_end_leaves_none(run, monkeypatch, text, flags):
    events = run("watch", written("in", text(range(300))), *KEPT, *flags).events
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "finish", lambda _: None)
        events += run("watch", written("in", text(range(310))), *KEPT, *flags).events
    assert has_log()
    events += run("watch", written("in", text(range(320))), *KEPT, *flags).events
    assert not has_log()
    uninterrupted = run("watch", "in", "--emit", "all", "--state", "other", *flags).events
    assert without_sources(events) == without_sources(uninterrupted)
    assert any(event["alert"] for event in events[-len(HOSTS) :])


def test_after_kill_9_an_incident_that_only_the_log_has_is_closed(start, run):
    flags = ("--emit", "incidents", "--key", "host", "--confirm", "3/3", "--state", "state")
    run("watch", *flags, stdin=json_lines(readings(range(400), HOSTS)))
    before = Path("state").stat().st_size
    process = start("watch", *flags, "--checkpoint-every", 0.01)
    process.send(json_lines(readings(range(400, 405), HOSTS, faulty=HOSTS[:1])))
    opened = json.loads(process.out.until("\n"))
    wait_until(lambda: Monitor.load("state").count == 405 * len(HOSTS))
    process.kill()
    process.wait()
    assert has_log() and Path("state").stat().st_size < 1.05 * before
    (closed,) = run("watch", *flags, stdin=json_lines(readings(range(405, 440), HOSTS))).events
    assert (closed["incident"], closed["alerts"]) == (opened["incident"], 5)
