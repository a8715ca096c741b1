"""Daemons that join, leave, stall and come back as zombies."""

import json
import re
import signal
import threading

import pytest

from .gateway import END_TXN
from .kills import STATIC_MEMBER
from .pipeline import by_id, without_repeats
from .waiting import PATIENCE, wait_until


def feed_until(pipeline, condition, *daemons):
    wait_until(lambda: pipeline.feed(60) or condition(), *daemons, pause=0.05)


def test_a_second_daemon_shares_the_work_and_hands_it_back(either):
    either.feed(900)
    first = either.start(snapshot_every=0.5)
    either.wait_until_committed(first)
    second = either.start(snapshot_every=0.5)
    feed_until(either, lambda: (second.metric("records_total") or 0) > 200, first, second)
    assert len(either.members()) == 2
    second.stop()
    either.feed(900)
    either.wait_until_committed(first)
    first.stop()
    either.assert_as_if_uninterrupted()


def test_partitions_that_stay_through_a_rebalance_are_not_loaded_again(pipeline):
    pipeline.feed(300)
    first = pipeline.start()
    wait_until(lambda: first.metric("records_total") == 300, first)
    pipeline.start().wait_until_ready()
    first.wait_for_log(r"(?s)Assigned.*Assigned")
    pipeline.feed(600)
    pipeline.wait_until_committed(first)
    assert "loaded" not in first.log
    assert by_id(pipeline.alerts()) == pipeline.reference()


def test_a_zombie_that_wakes_up_changes_nothing(either):
    either.feed(3000)
    zombie = either.start(snapshot_every=0.001, consumer={"max_poll_records": 20})
    wait_until(lambda: either.backlog() < 2500, zombie, pause=0.002)
    zombie.signal(signal.SIGSTOP)
    either.expel_members()
    heir = either.start(snapshot_every=0.05)
    either.feed(300)
    either.wait_until_committed(heir)

    zombie.signal(signal.SIGCONT)
    feed_until(either, lambda: re.search(r"(?s)Lost .*Assigned", zombie.log), zombie, heir)
    either.wait_until_committed(zombie, heir)
    zombie.stop()
    heir.stop()
    either.feed(600)
    either.run()
    either.assert_as_if_uninterrupted()


def test_a_stall_past_the_poll_interval_while_another_joins_loses_no_alert(pipeline):
    pipeline.feed(3000)
    options = {"alert_topic": None, "consumer": {"max_poll_interval_ms": 3000}}
    stalled = pipeline.start("--emit", "all", is_piped=True, **options)  # until the pipe is read
    lines = [stalled.pipe.readline()]
    joiner = pipeline.start("--emit", "all", alert_topic=None)
    pipeline.wait_until_committed(stalled, joiner)

    reader = threading.Thread(target=lambda: lines.extend(stalled.pipe))
    reader.start()
    stalled.wait_for_log(r"(?s)Lost .*Assigned")
    pipeline.feed(600)
    pipeline.wait_until_committed(stalled, joiner)
    stalled.stop()
    joiner.stop()
    reader.join()
    stalled.pipe.close()
    events = [*map(json.loads, lines), *joiner.output]
    assert len(events) > 3600
    assert by_id(without_repeats(events)) == pipeline.reference("all")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_mid_stream_snapshots_commits_and_leaves(pipeline, number):
    pipeline.feed(3000)
    daemon = pipeline.start(consumer={"max_poll_records": 10})
    wait_until(lambda: pipeline.backlog() < 2700 and daemon.get("/readyz")[0] == 200, daemon)
    daemon.signal(number)
    assert daemon.exit_status() == 0, daemon.log
    assert pipeline.members() == []

    loads = re.findall(r"at offset (\d+); replaying silently up to (\d+)", pipeline.run().log)
    assert loads
    assert all(snapshot == commit for snapshot, commit in loads)
    assert by_id(pipeline.alerts()) == pipeline.reference()


def test_a_killed_member_is_evicted_and_another_takes_its_partitions(apache_kafka, either):
    either.feed(900)
    doomed, survivor = (either.start(consumer={"session_timeout_ms": 3000}) for _ in range(2))
    feed_until(either, lambda: doomed.metric("keys") and survivor.metric("keys"), doomed, survivor)
    doomed.kill()
    either.feed(900)
    either.wait_until_committed(survivor)
    assert len(either.members()) == 1
    either.assert_as_if_uninterrupted()


def test_a_zombies_transaction_is_fenced_by_the_next_owner(apache_kafka, gateway, single):
    is_held, may_go_on = threading.Event(), threading.Event()

    def delay_commit(api, request):
        if api == END_TXN:
            is_held.set()
            may_go_on.wait(PATIENCE)

    single.delivery = "exactly-once"
    zombie = single.start(bootstrap_servers=gateway.address, consumer={"request_timeout_ms": PATIENCE * 1000})
    zombie.wait_until_ready()
    gateway.withhold = delay_commit
    single.feed(600)
    wait_until(is_held.is_set, zombie)
    single.expel_members()
    single.run()

    may_go_on.set()
    zombie.wait_for_log(r"(?s)Fenced off from .*ProducerFenced.*loaded 3 models")
    assert zombie.metric("outages_total") == 0
    single.assert_as_if_uninterrupted()


def test_a_static_member_gets_a_topic_added_before_its_restart_and_a_partition_added_after(
    apache_kafka, single, new_pipeline
):
    other = new_pipeline(partitions=1)
    single.feed(300)
    single.run(consumer=STATIC_MEMBER)
    other.feed(300)
    daemon = single.start(topics=[single.topic, other.topic], consumer=STATIC_MEMBER)
    wait_until(lambda: daemon.metric("records_total") == 300, daemon)
    daemon.stop()

    daemon = single.start(topics=[single.topic, other.topic], consumer=STATIC_MEMBER)
    daemon.wait_until_ready()
    single.add_partition()
    single.feed(300, hosts=[3])
    single.wait_until_committed(daemon)
    assert by_id(single.alerts()) == by_id(single.reference() + other.reference())


def test_a_static_follower_can_be_restarted_with_fewer_topics(apache_kafka, single, new_pipeline):
    other = new_pipeline(partitions=3)
    topics = [single.topic, other.topic]
    leader = single.start(topics=topics, consumer={"group_instance_id": "leader"})
    leader.wait_until_ready()
    follower = single.start(topics=topics, consumer={"group_instance_id": "follower"})
    follower.wait_for_log(f"Assigned .*{other.topic}")
    follower.stop()
    single.start(consumer={"group_instance_id": "follower"}).wait_until_ready()
    leader.wait_for_log(f"(?s)Assigned.*Assigned.*Assigned [^\n]*{other.topic}:0, {other.topic}:1, {other.topic}:2")


def test_a_key_that_comes_on_the_partitions_of_two_daemons_is_told_of(new_pipeline):
    pipeline = new_pipeline(partitions=2)
    daemons = pipeline.start(), pipeline.start()
    wait_until(lambda: all(len(daemon.partitions()) == 1 for daemon in daemons), *daemons)
    pipeline.feed(100)
    wait_until(lambda: sum("key_hashes" in each.metadata for each in pipeline.commits().values()) == 2, *daemons)
    assert not any(daemon.metric("split_keys") for daemon in daemons)
    pipeline.send([(1, None, record) for *_, record in pipeline.readings(10, hosts=[0])])
    wait_until(lambda: any(daemon.metric("split_keys") for daemon in daemons), *daemons)
    assert any("The key 'web-0' comes on both" in daemon.log for daemon in daemons)
