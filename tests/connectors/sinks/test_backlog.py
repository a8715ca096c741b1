"""Old history pages nobody, but a stream whose clock is wrong still does."""

import time

import pytest
from stream_ocsvm_connectors.sinks import outbox as outboxes
from stream_ocsvm_connectors.sinks.pager import Pager
from stream_ocsvm_connectors.sinks.settings import PagingSettings

from stream_ocsvm import Monitor
from tests.connectors.commands import PATIENCE, wait_until
from tests.connectors.samples import Host, json_lines, written

DAY = 86_400


def timed(records, ending_ago, step=60):
    end = int(time.time()) - ending_ago
    return [{"time": end - step * (len(records) - index)} | record for index, record in enumerate(records, 1)]


def two_incidents(quiet_after):
    host = Host()
    parts = ((400, 40), (10, 400), (200, 40), (10, 400), (quiet_after, 40))
    return [record for count, cpu in parts for record in host.records(count, cpu)]


@pytest.mark.parametrize(
    ("ending_ago", "quiet_after", "flags", "paged"),
    [
        (DAY, 20, (), []),
        (DAY, 0, (), [("opened", 611)]),
        (0, 20, (), [("opened", 611), ("closed", 611)]),
        (0, 55, (), [("opened", 611), ("closed", 611)]),  # it began over an hour ago, but ended within it
        (DAY, 20, ("--page-max-age", "none"), [("opened", 401), ("closed", 401), ("opened", 611), ("closed", 611)]),
    ],
)
def test_a_file_pages_only_what_is_recent_or_still_open(run, hook, ending_ago, quiet_after, flags, paged):
    history = written("in", json_lines(timed(two_incidents(quiet_after), ending_ago)))
    run("watch", history, *Host.FLAGS, *flags, "--webhook", hook.url)
    posts = [(post["type"].removeprefix("incident_"), post["source"]["line"]) for post in hook.taken]
    assert [post for post in posts if post[0] != "updated"] == paged


def test_age_is_read_in_the_given_time_zone(run, hook):
    records = timed(two_incidents(20), ending_ago=10 * 3600)
    for record in records:
        record["time"] = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record["time"]))
    run("watch", *Host.FLAGS, "--timezone", "Pacific/Honolulu", "--webhook", hook.url, stdin=json_lines(records))
    assert {post["source"]["line"] for post in hook.taken} == {611}


def test_an_old_incident_waits_while_the_stream_races_and_pages_once_it_slows(hook, monkeypatch):
    monkeypatch.setattr(outboxes, "PACE_SECONDS", 0.001)
    host, monitor = Host(), Monitor(confirm="3/3", close_after=5, adapt_after="7d")
    records = timed(host.records(400) + host.records(30, cpu=400) + host.records(20), DAY, step=3600)
    with Pager(PagingSettings(webhook=hook.url)) as pager:
        outbox = pager.outbox(monitor)
        for record in records[:430]:
            outcome = monitor.process([record])
            assert not outbox.take(outcome.incidents)
            assert not outbox.follow_pace(outcome)
        wait_until(outbox.follow_pace)
        outbox.take(monitor.process(records[430:]).incidents)
        outbox.send()
        assert pager.drain(PATIENCE) == 0
    assert (hook.taken[0]["type"], hook.taken[-1]["type"]) == ("incident_opened", "incident_closed")


@pytest.mark.parametrize("flags", [(), ("--window", "1m")], ids=["records", "windows"])
@pytest.mark.parametrize(
    ("time_format", "days_ago", "is_paged"),
    [("%H:%M:%S", 0, True), ("%b %d %H:%M:%S", 0, True), ("%b %d %H:%M:%S", 30, False), ("%b %d %H:%M:%S", 330, False)],
)
def test_a_time_without_a_year_is_the_latest_that_fits(run, hook, flags, time_format, days_ago, is_paged):
    host = Host()
    records = timed(host.records(400) + host.records(10, cpu=400) + host.records(20), days_ago * DAY + 8 * 3600)
    spelt = [record | {"time": time.strftime(time_format, time.gmtime(record["time"]))} for record in records]
    result = run("watch", *Host.FLAGS, *flags, "--emit", "incidents", "--webhook", hook.url, stdin=json_lines(spelt))
    assert result.events[-1]["type"] == "incident_closed"
    assert bool(hook.taken) == is_paged


def test_a_fault_that_ended_in_a_backfill_pages_nobody_but_one_that_goes_on_does(hook):
    monitor, hosts = Monitor(key="host", confirm="3/3", close_after=15), {"over": 40, "lasting": 400}
    with Pager(PagingSettings(webhook=hook.url)) as pager:
        outbox = pager.outbox(monitor)
        for name in hosts:
            host = Host(name)
            outcome = monitor.process(timed(host.records(400) + host.records(5, cpu=400), 30, step=1))
            outbox.note_backfill(outcome)
            assert not outbox.take(outcome.incidents)
        outbox.store()
        outbox = pager.outbox(monitor)
        assert (len(monitor.open_incidents()), outbox.follow_pace()) == (2, False)
        for name, cpu in hosts.items():
            for record in timed(Host(name).records(20, cpu), 0, step=1):
                outbox.take((outcome := monitor.process([record])).incidents)
                outbox.follow_pace(outcome)
        outbox.send()
        assert pager.drain(PATIENCE) == 0
    assert {post["key"] for post in hook.taken} == {"lasting"}
