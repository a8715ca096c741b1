"""Runs each recipe from its page, against servers of the test's own."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from stream_ocsvm import Monitor
from tests.connectors.commands import Result, Tap
from tests.connectors.formats.telemetry import servers
from tests.connectors.formats.web_log import FAULT_TIME, log_with_errors
from tests.connectors.kafka.brokers import StandIn
from tests.connectors.samples import written

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [(DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("telemetry", "kafka", "events")]
SECTIONS = [section for page in PAGES for section in page.split("\n## ")[1:]]
RECIPES = dict(section.split("\n", 1) for section in SECTIONS if section.startswith(("Watch ", "Telegraf ")))


def block(title, language="sh"):
    return re.search(f"```{language}\n(.*?)```", RECIPES[title], re.DOTALL)[1]


class Shell(subprocess.Popen):
    def __init__(self, script):
        assert "localhost" not in script
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        super().__init__(["sh", "-ec", script], env=os.environ | variables, start_new_session=True, **pipes)
        self.out, self.err = Tap(self.stdout.fileno()), Tap(self.stderr.fileno())

    def stop(self):
        os.killpg(self.pid, signal.SIGTERM)
        return Result(self.out.all(), self.err.all())

    def __exit__(self, *exception):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*exception)


@pytest.fixture
def follow(folder):
    """Starts a recipe, with the test's server in place of the page's."""
    with ExitStack() as cleanup:
        yield lambda title, address="": cleanup.enter_context(Shell(re.sub(r"localhost:\d+", address, block(title))))


def test_every_recipe_has_a_test():
    assert len(RECIPES) == 3


def test_an_exporter(follow, program):
    with servers.node_exporter(program) as address:
        shell = follow("Watch an exporter", address)
        shell.err.until("Watching")
        told = shell.stop().err
    assert re.search(r"\b0 of \d+ scrapes? failed", told)
    assert Monitor.load("node.state").keys == [f"instance={address}"]


def test_telegraf_through_kafka(follow, folder):
    (output,) = tomllib.loads(block("Telegraf through Kafka", "toml"))["outputs"]["kafka"]
    assert output["data_format"] == "influx"
    received = np.random.default_rng(0).normal(10_000, 100, 400) * np.where(np.arange(400) // 10 == 35, 20, 1)
    times = (1_714_521_600 + 10 * np.arange(400)) * 10**9
    with closing(StandIn(folder / "broker")) as broker:
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.create_topics({output["topic"]: {"num_partitions": 1}})
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            for total, at in zip(received.cumsum(), times, strict=True):
                producer.send(output["topic"], f"net,host=a bytes_recv={total:.0f}i {at}\n".encode(), b"a")
        shell = follow("Telegraf through Kafka", broker.address)
        shell.out.until("incident_opened")
        burst = shell.stop().events[0]
    assert times[350] <= burst["started"] <= times[355]
    assert (burst["labels"], burst["because"][0]["feature"]) == ({"host": "a"}, "net.bytes_recv")


def test_an_access_log(follow):
    log = log_with_errors()
    middle = log.index("\n", len(log) // 2) + 1
    written("access.log", log[:middle])
    shell = follow("Watch an access log")
    shell.err.until("Reading an access log")
    with open("access.log", "a") as file:
        file.write(log[middle:])
    shell.out.until(f'"started":"{FAULT_TIME}')
    burst = next(event for event in shell.stop().events if event["started"].startswith(FAULT_TIME))
    assert "500" in str(burst["because"])
