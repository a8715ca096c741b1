"""Messages that cannot be read, and alerts that are too large to send."""

import json
from contextlib import closing

import confluent_kafka
import pytest
from kafka import KafkaConsumer, codec
from kafka.structs import TopicPartition
from stream_ocsvm_connectors.kafka import messages

from .gateway import FETCH
from .kills import STATIC_MEMBER
from .pipeline import EAGERLY_COMPACTED, by_id
from .waiting import wait_until

POISON = {
    b"\xff\xfe\x00": "not UTF-8",
    b"{": "not valid JSON",
    b"[]": "not a JSON object",
    b"": "not valid JSON",
    b"[" * 5000: "not valid JSON",
    b'{"host": "web-0"}': "no number",
    None: "tombstone",
}


def facts(letter):
    return {name.removeprefix("stream_ocsvm."): value.decode() for name, value in letter.headers}


def test_poison_is_set_aside_once_with_its_bytes_origin_and_cause_even_across_a_replay(either):
    for number, value in enumerate(POISON):
        either.send([*either.readings(100), (number % 3, b"poison", value)])
    doomed = either.start(consumer=STATIC_MEMBER)
    wait_until(lambda: doomed.metric("records_total") == 707, doomed)
    assert doomed.metric("bad_records_total") == len(POISON)
    doomed.kill()
    either.feed(300)
    either.run(consumer=STATIC_MEMBER)
    either.assert_as_if_uninterrupted()

    originals = {(str(each.partition), str(each.offset)): each for each in either.read(either.topic)}
    letters = either.read(either.dead_letter_topic)
    assert sorted((letter.value for letter in letters), key=repr) == sorted(POISON, key=repr)
    for letter in letters:
        told = facts(letter)
        original = originals[told["partition"], told["offset"]]
        assert (told["topic"], letter.key, letter.value) == (either.topic, original.key, original.value)
        assert POISON[letter.value] in told["cause"]


def test_a_topic_of_avro_fails_readiness_until_json_comes(single):
    single.send([(0, None, b"\x00\x00\x00\x00\x2a\x0aweb-\x81")] * 100)
    daemon = single.start(dead_letter_topic=None)
    single.wait_until_committed(daemon)
    complaint = f"Nearly all messages in {single.topic}:0 are unreadable"
    wait_until(lambda: daemon.get("/readyz") == (503, complaint + "\n"), daemon)
    assert f"error: {complaint}" in daemon.log
    assert "set kafka.schema_registry_url" in daemon.log
    assert 0 < daemon.log.count("Skipped") < 20

    single.feed(300)
    single.wait_until_committed(daemon)
    daemon.wait_until_ready()
    assert by_id(single.alerts()) == single.reference()


def test_what_is_too_large_to_send_is_trimmed_and_says_so(single):
    single.feed(300)
    bulky = {"host": "web-0", "cpu": 900.0, "memory": 50.0, "trace": "é" * 20_000}
    single.send([(0, None, bulky), (0, None, b"x" * 50_000)])
    single.run(producer={"max_request_size": 20_000})

    (expected,) = (alert for alert in single.reference() if alert["source"]["offset"] == 300)
    assert expected | {"record": None, "trimmed": ["record"]} in single.alerts()
    (letter,) = single.read(single.dead_letter_topic)
    assert facts(letter)["trimmed_from"] == "50000"
    assert 18_000 < len(letter.value) < 20_000


def test_a_small_message_that_unpacks_to_30_mb_is_set_aside_unread(single):
    single.feed(300)
    single.disconnect()
    single.connect(compression_type="gzip", max_request_size=64 << 20)
    single.send([(0, None, b'{"host": "web-0", "cpu": 1, "trace": [%s0]}' % (b"{}," * 10_000_000))])
    single.feed(300)
    single.run()
    assert by_id(single.alerts()) == single.reference()
    (letter,) = single.read(single.dead_letter_topic)
    assert "larger than the limit of 8 MiB" in facts(letter)["cause"]


@pytest.mark.parametrize(("number", "name"), [(1, "gzip"), (3, "lz4"), (4, "zstd")])
def test_unpacking_a_batch_stops_at_the_limit(number, name, monkeypatch):
    monkeypatch.setattr(messages, "LARGEST_BATCH", 3 << 20)
    pack = getattr(codec, f"{name}_encode")
    assert messages.uncompressed(pack(bytes(3 << 20)), number) == bytes(3 << 20)
    with pytest.raises(ValueError, match="limit of 3 MiB"):
        messages.uncompressed(pack(bytes(4 << 20)), number)


def test_strict_stops_at_the_bad_message_with_all_before_it_delivered(single):
    single.send([*single.readings(300), (0, None, b"{"), *single.readings(300)])
    daemon = single.start("--strict")
    assert daemon.exit_status() == 1
    assert "offset 300: it is not valid JSON" in daemon.log
    assert by_id(single.alerts()) == by_id(single.judged(0, range(300)))
    single.run()
    assert by_id(single.alerts()) == single.reference()


def test_records_of_an_aborted_transaction_are_never_seen(single):
    single.disconnect()
    single.connect(transactional_id=f"{single.group}.writer")
    single.producer.init_transactions()
    for is_kept in (True, False, True):
        single.producer.begin_transaction()
        single.feed(300)
        if is_kept:
            single.producer.commit_transaction()
        else:
            single.producer.abort_transaction()
    daemon = single.start()
    wait_until(lambda: daemon.metric("records_total") == 600 and daemon.metric("lag") == 0, daemon)
    offsets = list(single.sent[0])
    assert by_id(single.alerts()) == by_id(single.judged(0, offsets[:300] + offsets[600:]))


def test_text_from_a_message_cannot_forge_a_log_line(single):
    forgery = "cpu\n2000-01-01 error: forged\x1b[2J"
    single.send([(0, None, json.dumps({"host": "web-0", forgery: 1}).encode())])
    log = single.run().log
    assert "forged" in log
    assert "\n2000" not in log
    assert "\x1b" not in log


def test_a_header_name_that_is_not_utf8_is_set_aside_and_is_no_outage(apache_kafka, single):
    class Name(str):
        def encode(self, *_):
            return b"\xff\xfe"

    single.feed(300)
    single.producer.send(single.topic, b'{"cpu": 1}', b"odd", [("trace", b"1"), (Name("xx"), b"2")]).get()
    single.feed(300)
    daemon = single.start()
    single.wait_until_committed(daemon)
    assert daemon.metric("outages_total") == 0
    assert by_id(single.alerts()) == single.reference()
    (letter,) = single.read(single.dead_letter_topic)
    assert (letter.key, letter.value, letter.headers[0]) == (b"odd", b'{"cpu": 1}', ("trace", b"1"))
    assert "headers is not UTF-8" in facts(letter)["cause"]


def test_a_transaction_marker_that_compaction_has_emptied_is_passed_over(apache_kafka, single):
    single.delete_topic(single.topic)
    single.create_topic(single.topic, 1, EAGERLY_COMPACTED)
    options = {"bootstrap.servers": single.address, "transactional.id": single.group}
    writer = confluent_kafka.Producer(options)
    writer.init_transactions()
    writer.begin_transaction()
    writer.produce(single.topic, b'{"host": "web-0", "cpu": 1}', b"aborted")
    writer.flush()
    confluent_kafka.Producer(options).init_transactions()  # aborts that, with a marker of a later epoch
    reader = KafkaConsumer(bootstrap_servers=single.address, isolation_level="read_committed")

    def has_empty_marker():
        """The broker keeps the last batch of each producer, even with nothing left in it."""
        single.send([(0, b"replaced", {"host": "web-0", "cpu": 1.0})])
        reader.assign([TopicPartition(single.topic, 0)])
        reader.seek_to_beginning()
        try:
            reader.poll(300)
        except RuntimeError:  # as the client does without the daemon's workaround
            return True

    with closing(reader):
        wait_until(has_empty_marker, pause=0.2)
    single.send([(0, str(number).encode(), record) for number, (*_, record) in enumerate(single.readings(300))])
    single.run()
    assert single.alerts()


def test_a_batch_that_fails_its_checksum_stops_the_daemon_and_loses_nothing(gateway, single):
    single.feed(300)
    gateway.alter = lambda api, answer: answer.replace(b'"cpu"', b'"gpu"') if api == FETCH else answer
    assert "offset 0: a batch fails its checksum" in single.start(bootstrap_servers=gateway.address).last_words()
    single.run()
    assert by_id(single.alerts()) == single.reference()


def test_keys_that_are_row_ids_are_warned_of_and_shown(single):
    single.model = {"warmup": 32}
    single.send([(0, f"row-{number}".encode(), {"cpu": number % 7}) for number in range(600)])
    daemon = single.start(use_message_key=True)
    wait_until(lambda: daemon.metric("keys_never_warm"), daemon)
    assert daemon.log.count("they are ids") == 1
    assert (daemon.metric("warm_keys"), daemon.metric("warming_keys")) == (0, 600)
    single.send([(0, b"web-0", {"cpu": number % 7}) for number in range(100)])
    wait_until(lambda: daemon.metric("keys_never_warm") == 0, daemon)
