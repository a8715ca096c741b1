"""Daemons that join, leave, stall and come back as zombies."""

import json
import re
import signal
import threading

from .daemons import wait_until
from .pipeline import by_id, without_repeats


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


def test_sigterm_in_mid_stream_snapshots_commits_and_leaves(pipeline):
    pipeline.feed(3000)
    daemon = pipeline.start(consumer={"max_poll_records": 10}, is_cold=True)
    wait_until(lambda: pipeline.backlog() < 2700, daemon)
    daemon.stop()
    assert pipeline.members() == []

    loads = re.findall(r"at offset (\d+); replaying silently up to (\d+)", pipeline.run().log)
    assert len(loads) == 3
    assert all(snapshot == commit for snapshot, commit in loads)
    assert by_id(pipeline.alerts()) == pipeline.reference()
