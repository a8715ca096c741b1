import os
from contextlib import ExitStack, closing

import pytest

from .brokers import Broker
from .gateway import Gateway
from .pipeline import DELIVERIES, Pipeline

collect_ignore = ["preloaded.py"]

OWN_KAFKA = os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS")


@pytest.fixture
def broker(tmp_path):
    """A broker process that the test may pause or stop. A test that names it never runs on `OWN_KAFKA`."""
    with closing(Broker(tmp_path / "broker")) as broker:
        yield broker


@pytest.fixture
def gateway(broker):
    with Gateway(broker) as gateway:
        yield gateway


@pytest.fixture
def new_pipeline(request, tmp_path):
    is_external = OWN_KAFKA and "broker" not in request.fixturenames
    address = OWN_KAFKA if is_external else request.getfixturevalue("broker").address
    with ExitStack() as cleanup:
        yield lambda partitions: cleanup.enter_context(closing(Pipeline(address, tmp_path, partitions)))


@pytest.fixture
def pipeline(new_pipeline):
    return new_pipeline(partitions=3)


@pytest.fixture
def single(new_pipeline):
    """A pipeline of one partition."""
    return new_pipeline(partitions=1)


@pytest.fixture(params=DELIVERIES)
def either(request, pipeline):
    """A pipeline in each delivery mode."""
    pipeline.delivery = request.param
    return pipeline
