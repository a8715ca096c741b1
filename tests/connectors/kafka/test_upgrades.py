"""State that earlier releases wrote, and settings that may change under stored state."""

import base64
import io
import json
from pathlib import Path

import msgspec
import pytest
from kafka.structs import TopicPartition
from stream_ocsvm_connectors.kafka.layout import MANIFEST, ChunkKeys, Manifest, Part, SnapshotName

from stream_ocsvm import Monitor, MonitorSettings
from tests.fixtures.streams import readings, scrape, stored

from .kills import STATIC_MEMBER
from .pipeline import COMPACTED, by_id, survivors

RELEASED = json.loads((Path(__file__).parents[2] / "fixtures/format-1/kafka-partition.json").read_text())


def take_over(pipeline, left):
    """Put the state partition and commit that a release left under this pipeline's names."""
    pipeline.model = left["settings"]
    pipeline.create_topic(pipeline.state_topic, 1, COMPACTED)
    for message in left["state"]:
        key = message["key"].replace(left["group"], pipeline.group).encode()
        pipeline.producer.send(pipeline.state_topic, message["value"] and base64.b64decode(message["value"]), key).get()
    pipeline.reset_offset(**left["commit"])


def left_by_a_run(pipeline, *fixture):
    left = json.loads(stored(*fixture))
    pipeline.send([(0, None, value.encode()) for value in left["input"]])
    take_over(pipeline, left)
    return left


@pytest.fixture
def released(single):
    single.send([(0, each["key"].encode(), json.loads(each["value"])) for each in RELEASED["input"]])
    single.readings(len(RELEASED["input"]))  # moves the clock past them
    take_over(single, RELEASED)
    return single


def spike(host):
    return 0, None, {"host": f"web-{host}", "cpu": 100.0 * host + 60, "memory": 50.0}


def alerted(pipeline):
    return [(alert["source"]["offset"], alert["key"]) for alert in pipeline.alerts()]


def test_the_releases_state_is_resumed_also_once_its_snapshot_mixes_versions(released):
    released.send([spike(0)])
    assert "loaded 3 models" in released.run().log
    assert alerted(released) == [(330, "web-0")]  # warm at once, and no old alert again

    versions = [message.value[0] for message in survivors(released.read(released.state_topic))]
    assert set(versions) == {1, 3}
    released.send([spike(1), spike(2)])
    assert "loaded 3 models at offset 331" in released.run().log
    assert sorted(alerted(released)) == [(330, "web-0"), (331, "web-1"), (332, "web-2")]


def test_layout_2_sends_its_undelivered_pages_closes_its_incident_and_finds_the_next_fault(hook, single):
    left, hosts = left_by_a_run(single, "kafka-records.json"), ["web", "db"]
    single.send([(0, None, record) for record in readings(range(445, 500), hosts)])
    single.run("--webhook", hook.url)
    closed = f"{left['open'][0]['incident']}.closed"
    assert [line["id"] for line in hook.taken] == [*left["undelivered"], closed]
    single.send([(0, None, record) for record in readings(range(500, 505), hosts, faulty=["db"])])
    single.run()
    first, second = sorted(single.alerts(), key=lambda line: line["type"])
    assert (first["id"], second["type"], second["key"]) == (closed, "incident_opened", "db")


def test_layout_2_keeps_a_key_for_each_series(single):
    left, hosts = left_by_a_run(single, "kafka-series.json"), ["web", "db"]
    single.send([(0, None, scrape(step, hosts, ["db"] * (step >= 900)).encode()) for step in range(606, 910)])
    assert "loaded 6 models" in single.run().log
    first, second = sorted(single.alerts(), key=lambda line: line["type"])
    assert first["id"] == f"{left['open'][0]['incident']}.closed"
    assert (second["type"], second["key"]) == ("incident_opened", 'node_load1{instance="db",job="node"}')


def test_layout_3_replays_its_log_of_steps(single):
    left, hosts = left_by_a_run(single, "kafka-steps.json", "format-3"), ["web", "db", "cache"]
    faults = {step: ["db", "cache"] * (step >= 600) for step in range(410, 610)}
    single.send([(0, None, scrape(step, hosts, faulty).encode()) for step, faulty in faults.items()])
    assert "loaded 3 models at offset 400; replaying silently up to 410" in single.run().log
    closed, opened = sorted(single.alerts(), key=lambda line: line["type"])
    assert (closed["key"], opened["labels"]["instance"]) == (left["open"][0]["key"], "db")  # `cache` is paused


def test_a_preset_that_has_changed_resumes_the_stored_models(single):
    earlier = {"views": ["value", "mean:4"], "nu": 0.3}
    monitor = Monitor(MonitorSettings(**single.model, **earlier).from_preset("metrics", earlier))
    monitor.process([record for *_, record in single.readings(600)])
    name, keys = SnapshotName(1, "earlier", 1), ChunkKeys(single.group, TopicPartition(single.topic, 0))
    models = [(key, Part(name, number)) for number, key in enumerate(monitor.keys, 1)]
    parts = {part: monitor.dump_key(key) for key, part in models}
    parts[Part(name, MANIFEST)] = msgspec.msgpack.encode(Manifest(0, 0, False, monitor.dump_header(), models))
    single.create_topic(single.state_topic, 1, COMPACTED)
    for part, content in parts.items():
        for key, value in keys.split(part, io.BytesIO(content), len(content), 500_000):
            single.producer.send(single.state_topic, value, key).get()

    single.send([spike(0)])
    assert "as it was learned. New models get" in single.run("--preset", "metrics").log
    assert alerted(single) == [(0, "web-0")]


def test_a_field_can_be_ignored_and_the_rest_stays_learned(learned):
    delivered = learned.alerts()
    learned.send([(0, None, {"host": "web-1", "cpu": 100.0, "memory": 5000.0}), spike(2)])
    assert "loaded 3 models" in learned.run("--ignore", "memory").log
    (alert,) = (each for each in by_id(learned.alerts()) if each not in delivered)
    assert alert["key"] == "web-2"


def test_new_settings_apply_from_the_commit_on_and_not_from_the_snapshot(learned, tmp_path):
    monitor, expected = learned.monitor(), []
    for rate in (0.05, 0.2, 0.01):
        monitor.save(tmp_path / "model")
        monitor = Monitor.load(tmp_path / "model", MonitorSettings(alert_rate=rate))
        learned.feed(300)
        expected += learned.judged(0, range(monitor.count, len(learned.sent[0])), monitor=monitor)
        daemon = learned.start("--alert-rate", rate, consumer=STATIC_MEMBER)
        learned.wait_until_committed(daemon)
        daemon.kill()
    assert "at offset 600; replaying silently up to 900" in daemon.log
    assert by_id(learned.alerts()) == by_id(expected)
