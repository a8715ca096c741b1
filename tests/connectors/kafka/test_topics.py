"""The topics that the daemon creates, and topics that are deleted under it."""

import shlex
import signal
import subprocess

import pytest
from kafka.admin import ConfigResource, ConfigResourceType

from .brokers import java
from .kills import STATIC_MEMBER
from .pipeline import by_id
from .waiting import wait_until

pytestmark = pytest.mark.usefixtures("apache_kafka")


def config_of(pipeline, topic):
    found = pipeline.admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])["topic"][topic]
    return {name: entry["value"] for name, entry in found.items()}


def test_the_state_topic_is_compacted_and_one_replica_is_warned_of_until_accepted(pipeline):
    assert "has only 1 replica" in pipeline.run().log
    assert len(pipeline.admin.describe_topics([pipeline.state_topic])[0]["partitions"]) == 3
    assert config_of(pipeline, pipeline.state_topic).items() >= {("cleanup.policy", "compact")}
    assert "replica" not in pipeline.run(state_replicas=1).log


def test_more_replicas_than_brokers_are_refused(listeners, single):
    assert "3 replicas on 1 broker. Change kafka.state_replicas" in single.start(state_replicas=3).last_words()


def test_a_state_topic_that_retention_would_empty_is_refused_with_a_remedy_that_works(single):
    single.create_topic(single.state_topic, 1, {"cleanup.policy": "delete"})
    tool, *arguments = shlex.split(single.start("--check").last_words().partition("Change it with: ")[2])
    assert tool == "kafka-configs.sh"
    subprocess.run(java("org.apache.kafka.tools.ConfigCommand", *arguments), check=True, capture_output=True)
    wait_until(lambda: config_of(single, single.state_topic)["cleanup.policy"] == "compact")
    assert single.start("--check").exit_status() == 0


@pytest.mark.parametrize("is_running", [False, True])
def test_an_input_created_anew_is_read_from_its_start_with_the_models_kept(single, is_running):
    single.feed(500)
    daemon = single.start(snapshot_every=0.001, consumer=STATIC_MEMBER)
    wait_until(lambda: daemon.metric("records_total") == 500, daemon)
    monitor = single.monitor()
    before = single.judged(0, range(500), monitor=monitor)
    daemon.signal(signal.SIGSTOP) if is_running else daemon.stop()
    single.create_input_anew()
    single.feed(400 if is_running else 800)
    if is_running:
        daemon.signal(signal.SIGCONT)
    else:
        daemon = single.start(consumer=STATIC_MEMBER)
    daemon.wait_for_log("deleted and created anew")
    single.wait_until_committed(daemon)
    after = single.judged(0, list(single.sent[0]), monitor=monitor)
    assert sorted(single.alerts(), key=repr) == sorted(before + after, key=repr)


@pytest.mark.parametrize("role", ["topic", "state_topic", "alert_topic"])
def test_a_topic_deleted_under_a_daemon_stops_it_and_stays_deleted(single, role):
    single.feed(300)
    daemon = single.start()
    wait_until(lambda: daemon.metric("records_total") == 300, daemon)
    topic = getattr(single, role)
    single.disconnect()
    single.connect()  # or our own producer would bring it back
    single.admin.delete_topics([topic])
    assert repr(topic) in daemon.last_words()
    assert not single.has_topic(topic)


def test_a_misspelt_key_stops_the_daemon_before_any_state_is_stored(single):
    single.feed(30)
    single.run(settings={"key": "hots"})  # too few records to be sure
    single.run(settings={"key": "hots"})
    single.feed(600)
    assert "Did you mean 'host'" in single.start(settings={"key": "hots"}).last_words(status=2)
    assert single.read(single.state_topic) == []
    single.run()
    assert by_id(single.alerts()) == single.reference()
