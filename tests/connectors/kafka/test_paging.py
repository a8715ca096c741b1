"""Pages across crashes and takeovers."""

import json

from .incidents import Hosts
from .kills import STATIC_MEMBER
from .waiting import wait_until


def kinds(hook):
    return [line["type"] for line in hook.taken]


def test_an_alert_fires_through_a_kill_and_resolves_under_the_next_owner(alertmanager, single):
    hosts, flags = Hosts(single), ("--alertmanager", alertmanager.url, "--labels", "team=ops")
    hosts.faulty()
    doomed = single.start(*flags, consumer=STATIC_MEMBER)
    (alert,) = wait_until(alertmanager.firing, doomed)
    assert alert["labels"].items() >= {("host", "web"), ("team", "ops")}
    (incident,) = wait_until(lambda: json.loads(doomed.get("/incidents")[1]), doomed)
    assert (incident["key"], doomed.metric("open_incidents")) == ("web", 1)
    doomed.kill()
    alertmanager.kill()  # it forgets its alerts
    alertmanager.start()

    heir = single.start(*flags, consumer=STATIC_MEMBER)
    (again,) = wait_until(alertmanager.firing, heir)
    assert again["labels"] == alert["labels"]
    assert alertmanager.notified("resolved") == []
    hosts.normal()
    wait_until(lambda: not alertmanager.firing() and heir.get("/incidents")[1] == "[]\n", heir)


def test_pages_that_had_not_arrived_survive_a_kill_from_the_snapshot_and_from_the_replay(hook, single):
    hosts, hook.status = Hosts(single), 503
    for snapshot_every in (0.001, 1000):
        hosts.faulty()
        hosts.normal()
        doomed = single.start("--webhook", hook.url, consumer=STATIC_MEMBER, snapshot_every=snapshot_every)
        single.wait_until_committed(doomed)
        wait_until(lambda doomed=doomed: "Trouble with webhook 1" in doomed.get("/readyz")[1], doomed)
        assert doomed.metric("page_failures_total") >= 1
        doomed.kill()
    hook.status = 200
    heir = single.start("--webhook", hook.url, consumer=STATIC_MEMBER)
    wait_until(lambda: heir.metric("pages_delivered_total") == 4, heir)
    assert kinds(hook) == ["incident_opened", "incident_closed"] * 2
    assert [line["id"] for line in hook.taken] == [
        line["id"] for line in single.judged(0, list(single.sent[0]), "incidents")
    ]


def test_pages_that_had_arrived_are_not_posted_again_by_a_replay(hook, single):
    hosts = Hosts(single)
    single.run("--webhook", hook.url)
    hosts.faulty()
    doomed = single.start("--webhook", hook.url, consumer=STATIC_MEMBER)
    wait_until(lambda: json.loads(single.commits()[0].metadata).get("paged_until") == 410, doomed)
    doomed.kill()
    hosts.normal()
    assert (
        "at offset 400; replaying silently up to 410" in single.run("--webhook", hook.url, consumer=STATIC_MEMBER).log
    )
    assert kinds(hook) == ["incident_opened", "incident_closed"]


def test_a_partition_that_is_given_up_takes_its_pages_along(hook, new_pipeline):
    pipeline, hook.status = new_pipeline(partitions=2), 503
    hosts = Hosts(pipeline, ("web", "db"))
    hosts.faulty("web")
    hosts.faulty("db")
    first = pipeline.start("--webhook", hook.url)
    wait_until(lambda: first.metric("pages_pending") == 2, first)
    second = pipeline.start("--webhook", hook.url)
    wait_until(lambda: first.metric("pages_pending") == second.metric("pages_pending") == 1, first, second)
    hook.status = 200
    first.stop()
    second.stop()
    assert sorted(line["key"] for line in hook.taken) == ["db", "web"]
