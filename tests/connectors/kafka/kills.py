"""Kills daemons at chosen or seeded points, for the tests and for the long run in benchmarks/."""

import random
import time
from collections import Counter

from .pipeline import EAGERLY_COMPACTED
from .waiting import wait_until

RECORDS_PER_KILL = 300
KILLS_PER_REBALANCE, KILLS_PER_RESTART = 3, 100
STATIC_MEMBER = {"group_instance_id": "only", "max_poll_records": 40}  # its successor need not wait for a timeout


def kill_repeatedly(pipeline, kills, seed, restart_broker=None):
    """Feed and `kill -9` one daemon after another, then let a last one finish. Return what else was done, counted.

    Meanwhile the state topic is compacted, and a second daemon keeps joining and leaving.
    """
    chance, companion, done = random.Random(seed), None, Counter()
    pipeline.create_topic(pipeline.state_topic, pipeline.partitions, EAGERLY_COMPACTED)
    for number in range(kills):
        pipeline.feed(RECORDS_PER_KILL)
        # Snapshots after every batch, now and then, or never: so kills fall in snapshots, and in long replays.
        daemon = pipeline.start(consumer=STATIC_MEMBER, snapshot_every=chance.choice((0.001, 0.05, 1000)))
        if number % KILLS_PER_REBALANCE == 1:
            daemon.wait_for_log("Assigned")
            companion = _join_or_leave(pipeline, companion)
            done["rebalances"] += 1
        if number % 5 == 4:
            daemon.wait_for_log("replaying silently|Assigned no partitions")
        else:
            left = chance.randrange(RECORDS_PER_KILL // 5, RECORDS_PER_KILL * 9 // 10)
            wait_until(lambda left=left: pipeline.backlog() <= left, daemon, pause=0.005)
        if restart_broker and number % KILLS_PER_RESTART == 10:
            pipeline.feed(RECORDS_PER_KILL)
            restart_broker()
            done["broker restarts"] += 1
        time.sleep(chance.uniform(0, 0.01))  # spreads the kills over the steps of a commit
        daemon.kill()
    pipeline.feed(RECORDS_PER_KILL)
    pipeline.run(consumer=STATIC_MEMBER)
    return done


def _join_or_leave(pipeline, companion):
    if companion:
        companion.wait_for_log("Assigned")
        return companion.stop()
    return pipeline.start(consumer={"max_poll_records": 40}, snapshot_every=0.05)


def die_waiting_for(gateway, pipeline, is_withheld, **options):
    """Let a daemon catch up, then kill it while a request of the next batch has not reached the broker."""
    pipeline.feed(300)
    daemon = pipeline.start(bootstrap_servers=gateway.address, consumer=STATIC_MEMBER, **options)
    wait_until(lambda: daemon.metric("records_total") == 300, daemon)
    gateway.withhold = is_withheld
    pipeline.send([(0, None, {"host": "web-0", "cpu": 900.0, "memory": 50.0}), *pipeline.readings(300)])
    wait_until(gateway.has_withheld.is_set, daemon)
    daemon.kill()
