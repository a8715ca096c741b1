"""Whenever a daemon dies, the alerts are those of an uninterrupted run."""

import pytest

from .gateway import END_TXN, OFFSET_COMMIT, PRODUCE
from .kills import STATIC_MEMBER, die_waiting_for, kill_repeatedly
from .pipeline import IMPATIENT, by_id, without_repeats
from .waiting import wait_until


def test_repeated_kills_lose_no_alert_while_the_state_is_compacted(either):
    kill_repeatedly(either, kills=6, seed=1)
    either.assert_as_if_uninterrupted()


def test_takeover_on_an_empty_disk_replays_silently_and_keeps_incidents_context_and_evictions(pipeline):
    views = ["value", "mean:8", "spread:1m", "daily"]
    pipeline.model |= {"max_keys": 3, "expire_after": 100, "close_after": "30s", "silence_after": "20s", "views": views}
    pipeline.feed(900)
    pipeline.run("--emit", "incidents")
    pipeline.feed(450, hosts=range(6))  # the other three go idle
    pipeline.feed(153, hosts=[*range(6), 9, 10, 11])
    doomed = pipeline.start("--emit", "incidents", snapshot_every=1000)
    pipeline.wait_until_committed(doomed)
    assert doomed.metric("evictions_total") > 0
    assert "Evicted the key" in doomed.log
    doomed.kill()
    pipeline.expel_members()

    pipeline.feed(900)
    heir = pipeline.start("--emit", "incidents")
    wait_until(lambda: heir.metric("records_total") == 900, heir)
    assert heir.metric("replayed_records_total") == 603
    assert by_id(pipeline.alerts()) == pipeline.reference("incidents")


def test_an_offset_is_not_committed_before_its_alert_is_acknowledged(gateway, single):
    die_waiting_for(gateway, single, lambda api, request: api == PRODUCE and single.alert_topic.encode() in request)
    assert single.commits()[0].offset == 300
    single.run(consumer=STATIC_MEMBER)
    assert by_id(single.alerts()) == single.reference()


@pytest.mark.parametrize(("delivery", "last_step"), [("at-least-once", OFFSET_COMMIT), ("exactly-once", END_TXN)])
def test_a_kill_between_alert_and_commit_repeats_it_only_at_least_once(gateway, single, delivery, last_step):
    single.delivery = delivery
    die_waiting_for(gateway, single, lambda api, _: api == last_step)
    single.run(consumer=STATIC_MEMBER)
    alerts = single.alerts()
    assert (len(alerts) > len(without_repeats(alerts))) == (delivery == "at-least-once")
    single.assert_as_if_uninterrupted()


def test_a_transaction_that_a_killed_owner_left_open_stalls_nobody_else(apache_kafka, gateway, new_pipeline):
    pipeline = new_pipeline(partitions=2)
    pipeline.delivery = "exactly-once"
    static = {name: {"group_instance_id": name, "session_timeout_ms": 60_000} for name in "ab"}
    daemons = {
        name: pipeline.start(bootstrap_servers=gateway.address, consumer=static[name] | IMPATIENT) for name in "ab"
    }
    wait_until(lambda: all(len(each.partitions()) == 1 for each in daemons.values()), *daemons.values())
    doomed = next(name for name, each in daemons.items() if each.partitions() == ["0"])
    (healthy,) = (each for name, each in daemons.items() if name != doomed)

    gateway.withhold = lambda api, request: api == END_TXN and f"{pipeline.topic}:0".encode() in request
    pipeline.feed(300, hosts=[0])
    wait_until(gateway.has_withheld.is_set, *daemons.values())
    daemons[doomed].kill()
    age = healthy.metric("snapshot_age_seconds")
    assert pipeline.start("--check", consumer=IMPATIENT).exit_status() == 0
    wait_until(
        lambda: (healthy.metric("snapshot_age_seconds") or 0) > age + 6 or healthy.metric("outages_total"), healthy
    )
    assert healthy.metric("outages_total") == 0

    pipeline.feed(300, hosts=[1])
    pipeline.run(consumer=static[doomed])
    pipeline.assert_as_if_uninterrupted()
