"""Whenever a daemon dies, the alerts are those of an uninterrupted run."""

import pytest

from .daemons import wait_until
from .gateway import END_TXN, OFFSET_COMMIT, PRODUCE
from .kills import STATIC_MEMBER, die_waiting_for, kill_repeatedly
from .pipeline import by_id, without_repeats


def test_repeated_kills_lose_no_alert(either):
    kill_repeatedly(either, kills=5, seed=1)
    either.assert_as_if_uninterrupted()


def test_takeover_on_an_empty_disk_replays_silently_and_keeps_incidents_context_and_evictions(pipeline):
    views = ["value", "mean:8", "spread:1m", "daily"]
    pipeline.model |= {"max_keys": 3, "close_after": "30s", "silence_after": "20s", "views": views}
    pipeline.feed(900)
    pipeline.run("--emit", "incidents")
    pipeline.feed(3, hosts=[9, 10, 11])
    pipeline.feed(600)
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
