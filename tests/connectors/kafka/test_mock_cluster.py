"""The same daemon on a second implementation of the protocol, with three brokers and no admin API."""

from contextlib import closing

import pytest

from .brokers import MockCluster
from .pipeline import Pipeline, by_id

OLDER = {"api_version": "2.3", "session_timeout_ms": 3000}


@pytest.fixture
def cluster():
    with closing(MockCluster()) as cluster:
        yield cluster


def test_records_become_alerts_and_state_outlives_the_daemon(cluster, tmp_path):
    with closing(Pipeline(cluster.address, tmp_path, 3, cluster.create_topic, api_version=(2, 3))) as pipeline:
        refused = pipeline.start(consumer=OLDER)
        assert refused.exit_status() == 1
        assert f"--create --topic {pipeline.state_topic} --partitions 3 --config cleanup.policy=compact" in refused.log

        cluster.create_topic(pipeline.state_topic, 3)
        for _ in range(2):
            pipeline.feed(900)
            daemon = pipeline.run(consumer=OLDER)
        assert daemon.log.count("loaded 3 models") == 3
        assert by_id(pipeline.alerts()) == pipeline.reference()
