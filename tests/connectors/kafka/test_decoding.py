"""Messages that are not one bare JSON object: schemas, telemetry formats, and windows over events."""

import json
import time

import pytest

from tests.connectors.registry.registries import Registry, avro_record, protobuf_record

from .kills import STATIC_MEMBER
from .pipeline import by_id
from .waiting import wait_until

FIELDS = {"time": "long", "host": "string", "cpu": "double", "memory": "double"}


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


def send_encoded(pipeline, encode, count):
    """The reference still judges the records themselves."""
    first, readings = len(pipeline.sent[0]), pipeline.readings(count)
    pipeline.send([(0, key, encode(record)) for _, key, record in readings])
    pipeline.sent[0] |= {offset: record for offset, (*_, record) in enumerate(readings, first)}


def test_avro_protobuf_json_schema_and_bare_json_in_one_topic(registry, single):
    message_type = protobuf_record(**FIELDS | {"time": "int64"})
    write_protobuf = registry.protobuf(message_type)
    send_encoded(single, registry.avro(avro_record(**FIELDS)), 200)
    send_encoded(single, lambda record: write_protobuf(message_type(**record)), 200)
    send_encoded(single, registry.json({"title": "Reading", "type": "object"}), 200)
    single.feed(200)
    single.run(schema_registry_url=registry.url)
    assert by_id(single.alerts()) == single.reference()
    assert single.read(single.dead_letter_topic) == []


def test_messages_wait_while_the_registry_is_down_and_the_daemon_keeps_its_place(registry, single):
    single.feed(100)
    send_encoded(single, registry.avro(avro_record(**FIELDS)), 300)
    registry.failure = (503, b"")
    daemon = single.start(schema_registry_url=registry.url, consumer={"max_poll_interval_ms": 2000})
    wait_until(lambda: daemon.log.count("the messages wait") >= 4, daemon)  # well past the poll interval
    assert daemon.get("/readyz") == (503, "Waiting for the Schema Registry\n")
    assert daemon.metric("registry_unavailable") == 1
    registry.failure = None
    single.wait_until_committed(daemon)
    daemon.wait_until_ready()
    assert daemon.log.count("Assigned") == 1
    assert by_id(single.alerts()) == single.reference()
    assert single.read(single.dead_letter_topic) == []


def test_a_message_key_with_a_schema_is_read_by_it(registry, single):
    single.model = {"warmup": 32}
    write_key = registry.avro({"type": "string"})
    single.send([(0, write_key(record["host"]), {"cpu": record["cpu"]}) for *_, record in single.readings(30)])
    daemon = single.run("--emit", "all", alert_topic=None, use_message_key=True, schema_registry_url=registry.url)
    assert {line["key"] for line in daemon.output} == {"web-0", "web-1", "web-2"}


def test_each_record_of_a_message_has_its_own_id_which_a_replay_keeps(single, new_pipeline):
    def as_lines(messages):
        lines = [f"load,host={each['host']} cpu={each['cpu']} {each['time']}000000000" for *_, each in messages]
        return [(0, None, "\n".join(lines[first : first + 5]).encode()) for first in range(0, len(lines), 5)]

    interrupted, messages = new_pipeline(partitions=1), as_lines(single.readings(900))
    single.model = interrupted.model = {"warmup": 32, "alert_rate": 0.05, "per_series": True}
    single.send(messages)
    single.run("--emit", "all")
    for part in (messages[:100], messages[100:]):
        interrupted.send(part)
        daemon = interrupted.start("--emit", "all", consumer=STATIC_MEMBER)
        interrupted.wait_until_committed(daemon)
        daemon.kill()

    expected = by_id(single.alerts())
    assert len({line["id"] for line in expected}) == 900
    assert {line["labels"]["host"] for line in expected} == {"web-0", "web-1", "web-2"}
    assert json.loads(json.dumps(by_id(interrupted.alerts())).replace(interrupted.topic, single.topic)) == expected


def requests(start, seconds):
    """Ten a second, of which a few fail."""
    return [
        (0, None, {"time": start + tick / 10, "host": "web", "status": 500 if tick % 37 == 0 else 200, "ms": tick % 11})
        for tick in range(10 * seconds)
    ]


def test_open_windows_survive_a_takeover(single):
    single.model = {"key": "host", "warmup": 16, "window": "1h", "categories": ["status"]}
    hours = [(0, None, record | {"time": 1_700_000_000 + 600 * record["time"]}) for *_, record in requests(0, 180)]
    for part, has_snapshots in ((hours[:700], True), (hours[700:1210], False), (hours[1210:], True)):
        single.send(part)
        daemon = single.start("--emit", "all", consumer=STATIC_MEMBER, snapshot_every=0.001 if has_snapshots else 1000)
        single.wait_until_committed(daemon)
        daemon.kill()
    assert len(single.alerts()) >= 28
    single.assert_as_if_uninterrupted("all")


def test_the_wall_clock_closes_the_windows_of_an_idle_partition_once(single):
    single.model, single.delivery = {"warmup": 16, "window": "1s"}, "exactly-once"
    single.send(requests(int(time.time()) - 40, 40))

    def empty_windows():
        return [line for line in single.alerts() if (line.get("record") or {}).get("count") == 0]

    for wanted in (1, 3):
        daemon = single.start("--emit", "all", consumer=STATIC_MEMBER)
        wait_until(lambda wanted=wanted: len(empty_windows()) >= wanted, daemon, pause=0.3)
        assert daemon.metric("snapshots_total") == (wanted == 1)
        daemon.kill()
    lines = single.alerts()
    assert empty_windows()[0]["alert"]
    assert len({line["id"] for line in lines}) == len({line["time"] for line in lines}) == len(lines)
