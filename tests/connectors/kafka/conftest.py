import dataclasses
import fcntl
import json
import os
from contextlib import ExitStack, closing

import pytest
from filelock import FileLock

from .brokers import Cluster, Listeners, StandIn, why_no_kafka
from .gateway import Gateway
from .pipeline import DELIVERIES, Pipeline

collect_ignore = ["preloaded.py"]

OWN_KAFKA = os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS")


@pytest.fixture(scope="session")
def obstacle():
    """Why Apache Kafka cannot run here, or None. In CI it must."""
    reason = why_no_kafka()
    assert not (reason and os.environ.get("CI")), f"Apache Kafka is required, but {reason}."
    return reason


@pytest.fixture(scope="session")
def apache_kafka(obstacle):
    """For a test that the stand-in cannot serve."""
    if obstacle:
        pytest.skip(f"needs Apache Kafka, but {obstacle}")


@pytest.fixture(scope="session")
def listeners(apache_kafka, tmp_path_factory):
    """Of the suite's one cluster. The first worker to need it starts it, and stops it when all have done with it."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    notice, cluster = folder / "kafka.json", None
    with (folder / "kafka.users").open("w") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        with FileLock(folder / "kafka.lock"):
            if not notice.exists():
                cluster = Cluster(tmp_path_factory.mktemp("kafka"), transactional_id_seconds=15)
                notice.write_text(json.dumps(dataclasses.asdict(cluster.listeners)))
        yield Listeners(**json.loads(notice.read_text()))
        if cluster:
            with closing(cluster):
                fcntl.flock(users, fcntl.LOCK_EX)
                notice.unlink()


@pytest.fixture
def address(request, obstacle, tmp_path):
    if OWN_KAFKA and "listeners" not in request.fixturenames:
        yield OWN_KAFKA
    elif obstacle:
        with closing(StandIn(tmp_path / "stand-in")) as stand_in:
            yield stand_in.address
    else:
        yield request.getfixturevalue("listeners").plaintext


@pytest.fixture
def gateway(address):
    with Gateway(address) as gateway:
        yield gateway


@pytest.fixture
def new_pipeline(address, tmp_path):
    with ExitStack() as cleanup:
        yield lambda partitions: cleanup.enter_context(closing(Pipeline(address, tmp_path, partitions)))


@pytest.fixture
def pipeline(new_pipeline):
    return new_pipeline(partitions=3)


@pytest.fixture
def single(new_pipeline):
    """A pipeline of one partition."""
    return new_pipeline(partitions=1)


@pytest.fixture
def learned(single):
    """A stopped group with three models, learned from the offsets up to 300."""
    single.feed(300)
    single.run()
    return single


@pytest.fixture(params=DELIVERIES)
def either(request, pipeline):
    """A pipeline in each delivery mode."""
    pipeline.delivery = request.param
    return pipeline
