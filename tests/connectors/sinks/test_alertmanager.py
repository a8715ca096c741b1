"""An open incident is a firing alert until it closes, as the real Alertmanager sees it."""

import time
from datetime import datetime

import pytest
from stream_ocsvm_connectors.http import backoff
from stream_ocsvm_connectors.sinks import alertmanager as alerts
from stream_ocsvm_connectors.sinks import delivery
from stream_ocsvm_connectors.sinks.pager import Pager
from stream_ocsvm_connectors.sinks.settings import PagingSettings

from stream_ocsvm import Monitor
from tests.connectors.commands import PATIENCE, wait_until
from tests.connectors.receivers import Hook
from tests.connectors.samples import Host, json_lines


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(alerts, "RESEND_SECONDS", 0.05)
    monkeypatch.setattr(delivery, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(backoff, "FIRST_SECONDS", 0.05)
    monkeypatch.setattr(backoff, "LONGEST_SECONDS", 0.2)
    monkeypatch.setattr(alerts, "SETTLE_SECONDS", 0.05)


def seconds_left(alert):
    return datetime.fromisoformat(alert["endsAt"]).timestamp() - time.time()


def judge(monitor, outbox, records):
    outbox.take(monitor.process(records).incidents)
    outbox.send()


def keyed_monitor():
    return Monitor(key="host", confirm="3/3", close_after=5)


def test_an_alert_fires_through_kill_9_and_resolves_once_when_its_incident_closes(start, alertmanager):
    host = Host()
    flags = (*Host.FLAGS, "--state", "state", "--alertmanager", alertmanager.url, "--labels", "team=db")
    process = start("watch", *flags)
    process.send(host.normal() + host.faulty())
    wait_until(lambda: alertmanager.notified("firing"))
    process.kill()
    process.wait()
    (alert,) = alertmanager.firing()
    expected = {"alertname": "StreamOcsvmAnomaly", "host": "web", "team": "db", "severity": "critical"}
    expected["ocsvm_metric"] = "cpu"
    assert expected.items() <= alert["labels"].items()
    assert alert["annotations"]["summary"].startswith("web: cpu is ")
    assert seconds_left(alert) > 3600

    process = start("watch", *flags)
    wait_until(lambda: alertmanager.firing()[0]["updatedAt"] != alert["updatedAt"])
    assert [(each["labels"], each["startsAt"]) for each in alertmanager.firing()] == [
        (alert["labels"], alert["startsAt"])
    ]
    assert alertmanager.notified("resolved") == []
    process.send(host.normal(20))
    wait_until(lambda: alertmanager.notified("resolved"))
    assert alertmanager.firing() == []
    assert [len(alertmanager.notified(status)) for status in ("firing", "resolved")] == [1, 1]


def test_an_alertmanager_that_was_down_learns_what_is_open_and_not_what_has_closed(alertmanager):
    monitor, (web, db, cache) = keyed_monitor(), map(Host, ("web", "db", "cache"))
    with Pager(PagingSettings(alertmanager=alertmanager.url, min_firing="1ms")) as pager:
        outbox = pager.outbox(monitor)
        judge(monitor, outbox, web.records(400) + db.records(400) + cache.records(400))
        judge(monitor, outbox, web.records(10, cpu=400) + db.records(10, cpu=400))
        wait_until(lambda: len(alertmanager.firing()) == 2)
        alertmanager.kill()
        judge(monitor, outbox, db.records(20) + cache.records(10, cpu=400))
        wait_until(pager.obstacles)
        alertmanager.start()
        wait_until(lambda: {alert["labels"]["host"] for alert in alertmanager.firing()} == {"web", "cache"})
        wait_until(lambda: not pager.obstacles())
    assert {alert["labels"]["host"] for alert in alertmanager.notified("resolved")} <= {"db"}


def test_a_warning_that_turns_critical_is_a_second_alert_and_both_end_together(alertmanager):
    line = {"incident": "a", "key": None, "labels": {}, "cause": "anomaly", "started": None, "because": []}
    with Pager(PagingSettings(alertmanager=alertmanager.url, min_firing="1ms")) as pager:
        outbox = pager.outbox(Monitor())

        def severities_after(event, severity):
            outbox.take([line | {"type": f"incident_{event}", "severity": severity, "ended": None, "outcome": None}])
            outbox.send()
            assert pager.drain(PATIENCE) == 0
            return sorted(alert["labels"]["severity"] for alert in alertmanager.firing())

        assert severities_after("opened", "warning") == ["warning"]
        assert severities_after("updated", "critical") == ["critical", "warning"]
        assert severities_after("closed", "critical") == []


def test_the_repeated_end_of_one_incident_does_not_resolve_the_next(hook):
    monitor, host = keyed_monitor(), Host()
    with Pager(PagingSettings(alertmanager=hook.url, min_firing="1ms")) as pager:
        outbox = pager.outbox(monitor)
        judge(monitor, outbox, host.records(400) + host.records(10, cpu=400) + host.records(20))
        wait_until(lambda: sum(seconds_left(body[0]) <= 0 for body in hook.taken) >= 2)
        judge(monitor, outbox, host.records(10, cpu=400))
        wait_until(lambda: seconds_left(hook.taken[-1][0]) > 0)
        since = len(hook.taken)
        wait_until(lambda: len(hook.taken) >= since + 3)
    assert all(seconds_left(alert) > 0 for body in hook.taken[since:] for alert in body)
    assert hook.taken[0][0]["labels"] == hook.taken[-1][0]["labels"]


def test_awkward_names_and_values_stay_apart_and_are_accepted(run, alertmanager):
    long = "é" * 600
    names = {"k8s.pod": 'a"\n{{.}}', "k8s_pod": "b", "9": "c", "severity": "low", "alertname": "mine", "team": "x"}
    hosts = [Host(long + ending) for ending in "12"]
    records = [names | record for host in hosts for record in host.records(400) + host.records(10, cpu=400)]
    flags = ("--key", ",".join([*names, "host"]), "--confirm", "3/3", "--labels", "team=db")
    run("watch", *flags, "--alertmanager", f"{alertmanager.url}/api/v2/alerts", stdin=json_lines(records))
    first, second = (alert["labels"] for alert in alertmanager.firing())
    assert first["host"] != second["host"]
    assert {first["k8s_pod"], first["exported_k8s_pod"]} == {names["k8s.pod"], "b"}
    assert (first["_9"], first["exported_severity"], first["exported_alertname"]) == ("c", "low", "mine")
    assert (first["severity"], first["team"], first["exported_team"]) == ("critical", "db", "x")


def test_two_streams_without_keys_do_not_resolve_each_other(run, alertmanager):
    ill, cured = Host(seed=1), Host(seed=2)
    flags = ("--confirm", "3/3", "--close-after", 5, "--alertmanager", alertmanager.url)
    run("watch", *flags, stdin=ill.normal() + ill.faulty())
    run("watch", *flags, stdin=cured.normal() + cured.faulty() + cured.normal(20))
    assert len(alertmanager.firing()) == 1


def test_each_of_several_alertmanagers_is_told_and_an_end_waits_for_one_that_is_down(run, hook):
    host = Host()
    with Hook() as other:
        flags = (*Host.FLAGS, "--state", "state", "--alertmanager", hook.url, "--alertmanager", f"{other.url}/am/")
        flags += ("--min-firing", "1ms")
        run("watch", *flags, stdin=host.normal() + host.faulty())
        other.status = 503
        run("watch", *flags, "--drain-timeout", 1, stdin=host.normal(20))
        assert seconds_left(hook.taken[-1][0]) <= 0 < seconds_left(other.taken[-1][0])
        other.status = 200
        run("watch", *flags, stdin=host.normal(1))
    assert seconds_left(other.taken[-1][0]) <= 0
    assert (hook.requests[0].path, other.requests[0].path) == ("/api/v2/alerts", "/am/api/v2/alerts")


def test_a_run_makes_up_for_those_that_did_not_page(run, hook):
    host, flags = Host(), (*Host.FLAGS, "--state", "state")
    run("watch", *flags, stdin=host.normal() + host.faulty())
    run("watch", *flags, "--alertmanager", hook.url, stdin=host.faulty(1))
    assert seconds_left(hook.taken[-1][0]) > 0
    run("watch", *flags, stdin=host.normal(20))
    run("watch", *flags, "--alertmanager", hook.url, stdin=host.normal(1))
    assert seconds_left(hook.taken[-1][0]) <= 0


def test_a_target_that_is_down_fires_until_its_address_is_corrected(start, hook):
    with Hook() as wrong, Hook() as other:  # neither answers a GET
        flags = ("--state", "state", "--alertmanager", hook.url, "--min-firing", "1ms")
        process = start("watch", "--scrape", wrong.url, "--every", "10ms", *flags)
        wait_until(lambda: hook.taken)
        process.kill()
        process.wait()
        start("watch", "--scrape", other.url, "--every", "1h", *flags)
        wait_until(lambda: seconds_left(hook.taken[-1][0]) <= 0)
    assert hook.taken[0][0]["labels"]["alertname"] == "StreamOcsvmTargetDown"
    assert hook.taken[0][0]["labels"] == hook.taken[-1][0]["labels"]


def test_an_alert_that_may_have_joined_a_group_fires_for_a_whole_group_interval(run, hook):
    hosts = [Host("web"), Host("db")]
    episodes = "".join(host.normal() + host.faulty() + host.normal(20) for host in hosts)
    run("watch", *Host.FLAGS, "--alertmanager", hook.url, stdin=episodes)
    last_word = {alert["labels"]["host"]: seconds_left(alert) for body in hook.taken for alert in body}
    assert 0 < last_word["web"] <= 45
    assert 240 < last_word["db"] <= 315


def test_a_short_incident_in_an_outage_fires_once_alertmanager_is_back_even_after_a_restart(run, hook):
    hook.status, host = 503, Host()
    flags = (*Host.FLAGS, "--state", "state", "--alertmanager", hook.url)
    run("watch", *flags, "--drain-timeout", 0, stdin=host.normal() + host.faulty() + host.normal(20))
    hook.status = 200
    run("watch", *flags)
    assert 0 < seconds_left(hook.taken[-1][0]) <= 45


def test_the_end_is_held_back_while_the_process_runs_but_not_after_an_answer(hook):
    monitor, (web, db) = keyed_monitor(), map(Host, ("web", "db"))

    def resolved():
        return {alert["labels"]["host"] for body in hook.taken for alert in body if seconds_left(alert) <= 0}

    with Pager(PagingSettings(alertmanager=hook.url, min_firing="1h")) as pager:
        outbox = pager.outbox(monitor)
        judge(monitor, outbox, web.records(400) + web.records(10, cpu=400) + web.records(20))
        judge(monitor, outbox, db.records(400) + db.records(10, cpu=400))
        outbox.take(monitor.accept("db"))
        outbox.send()
        wait_until(lambda: resolved() and len(hook.taken) > 3 and outbox.pending == 1)
    assert resolved() == {"db"}


def test_a_new_normal_says_in_every_page_that_the_value_has_not_come_back(run, alertmanager, hook):
    host, flags = Host(), ("--alertmanager", alertmanager.url, "--webhook", hook.url, "--adapt-after", 50)
    shown = run(
        "watch", *Host.FLAGS, *flags, "--emit", "incidents", "--style", "text", stdin=host.normal() + host.faulty(200)
    )
    wait_until(lambda: alertmanager.notified("resolved"))
    annotations = alertmanager.notified("resolved")[0]["annotations"]
    assert annotations["outcome"] == "new_normal"
    (closed,) = (post for post in hook.taken if post.get("outcome") == "new_normal")
    for text in (annotations["summary"], annotations["description"], closed["text"], shown.out):
        assert "has not come back" in text


def test_a_drift_and_a_field_that_stops_are_alerts_of_their_own_in_plain_words(run, hook):
    host = Host()
    run("fit", "-", "-o", "model", "--key", "host", stdin=host.normal(1000))
    creeping = [record for step in range(3000) for record in host.records(1, cpu=40 + step / 100)]
    lacking = [{"host": "web", "cpu": record["cpu"]} for record in host.records(500, cpu=70)]
    flags = ("--model", "model", "--confirm", "9999/9999")  # so that no anomaly stands in for the drift
    run("watch", *flags, "--alertmanager", hook.url, stdin=json_lines(creeping + lacking))
    told = {alert["labels"]["alertname"]: alert for body in hook.taken for alert in body}
    drift, silence = told["StreamOcsvmDrift"], told["StreamOcsvmSilence"]
    assert (drift["labels"]["severity"], silence["labels"]["ocsvm_metric"]) == ("warning", "load")
    assert drift["annotations"]["summary"].startswith("web: cpu has drifted to ")
    assert silence["annotations"]["summary"] == "web: load has stopped coming"
