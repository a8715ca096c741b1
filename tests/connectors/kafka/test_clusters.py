"""Tests that need a cluster of their own, or a large topic. `make test-slow` runs them."""

from contextlib import closing

import pytest

from .brokers import Cluster
from .kills import kill_repeatedly
from .pipeline import DELIVERIES, Pipeline

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def three(apache_kafka, tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("three"), size=3)) as cluster:
        yield cluster


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_the_daemon_goes_on_when_one_of_three_brokers_is_killed(three, tmp_path, delivery):
    with closing(Pipeline(three.address, tmp_path, replicas=3)) as pipeline:
        pipeline.delivery = delivery
        pipeline.feed(900)
        daemon = pipeline.start(snapshot_every=0.2, consumer={"max_poll_records": 40, "session_timeout_ms": 30_000})
        pipeline.wait_until_committed(daemon)
        (state,) = pipeline.admin.describe_topics([pipeline.state_topic])
        assert [len(partition["replica_nodes"]) for partition in state["partitions"]] == [3, 3, 3]
        assert "replica" not in daemon.log

        for node in three.nodes:  # so that the coordinators and the controller each die once
            pipeline.wait_until_in_sync()
            pipeline.feed(900)
            node.kill()
            pipeline.feed(300)
            pipeline.wait_until_committed(daemon)
            node.start()
            node.wait_until_up()
        daemon.wait_until_ready()
        assert daemon.metric("outages_total") == 0, daemon.log
        daemon.stop()
        pipeline.feed(900)
        pipeline.run()
        pipeline.assert_as_if_uninterrupted()


def test_a_state_topic_with_fewer_replicas_than_it_could_have_is_warned_of(three, tmp_path):
    with closing(Pipeline(three.address, tmp_path, replicas=3)) as pipeline:
        assert "replica" not in pipeline.run(state_replicas=2).log
        assert "has only 2 replicas" in pipeline.run().log


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_kills_among_rebalances_and_a_restart_of_the_broker(apache_kafka, tmp_path, delivery):
    with closing(Cluster(tmp_path / "kafka")) as cluster, closing(Pipeline(cluster.address, tmp_path)) as pipeline:
        pipeline.delivery = delivery
        assert kill_repeatedly(pipeline, kills=20, seed=2, restart_broker=cluster.restart)["broker restarts"] == 1
        pipeline.assert_as_if_uninterrupted()


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_daemon_serves_200_partitions_and_resumes_them(new_pipeline, delivery):
    pipeline = new_pipeline(partitions=200)
    pipeline.delivery = delivery
    for _ in range(2):
        pipeline.feed(8000, hosts=range(200))
        log = pipeline.run().log
    assert log.count("loaded 1 models") == 200
    pipeline.assert_as_if_uninterrupted()
