import subprocess
import sys

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from stream_ocsvm_connectors.registry import Decoder, RegistrySettings, RegistryUnavailable, client, framed, looks_like
from stream_ocsvm_connectors.registry import decoder as decoding

from stream_ocsvm import InputError
from tests.connectors.registry.registries import Registry, avro_record, protobuf_record

SCHEMA, RECORD = avro_record(cpu="double"), {"cpu": 1.5}


def test_json_schema_messages_are_read(registry, read):
    record = {"cpu": 1.5, "tags": {"host": "a"}, "memory": None}
    message = registry.json({"title": "Reading", "type": "object"})(record)
    assert read(message) == record
    with pytest.raises(InputError, match="not valid JSON"):
        read(message[:-1])


def test_the_id_may_be_a_guid_in_a_header(registry, read):
    conf, reading = {"schema.id.serializer": header_schema_id_serializer}, protobuf_record(cpu="double")
    for write, value in (
        (registry.avro(SCHEMA, **conf), RECORD),
        (registry.protobuf(reading, **conf), reading(**RECORD)),
    ):
        headers = [("trace", b"1")]
        payload = write(value, headers)
        assert read(framed(payload, headers)) == RECORD
    assert registry.asked[0].startswith("/schemas/guids/")


def test_an_id_and_its_references_are_read_in_the_context_of_the_topics_subject(registry, decoder):
    with Registry() as prod:
        registry.contexts[".prod"] = prod
        for context, subject, name in ((registry, "trials-value", "wrong"), (prod, "readings-value", "cpu")):
            context.register("load", avro_record("Load", **{name: "double"}))
            assert context.register(subject, avro_record(load="Load"), references=[("Load", "load", 1)]) == 2
        message = b"\0\0\0\0\x02" + bytes(8)
        assert decoder.records([message], "readings-value") == [{"load": {"cpu": 0.0}}]
        for subject in ("trials-value", "unregistered-value"):
            assert decoder.records([message], subject) == [{"load": {"wrong": 0.0}}]


def test_only_framed_bytes_look_like_the_wire_format(registry, read):
    assert looks_like(registry.avro(SCHEMA)(RECORD))
    assert not any(map(looks_like, [b"", b"\0\0", b'{"cpu": 1}', b"cpu,host=a used=1"]))
    with pytest.raises(InputError, match="does not start with a schema's id"):
        read(b"\0\0")


def test_a_schema_is_fetched_once_and_outlasts_the_registry(registry, read):
    message = registry.avro(SCHEMA)(RECORD)
    read(message)
    registry.failure = 503, b""
    assert read(message) == RECORD
    assert registry.asked == ["/schemas/ids/1"]


def test_the_schema_longest_unused_is_dropped(registry, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_SCHEMAS", 2)
    decoder = Decoder(RegistrySettings(schema_registry_url=registry.url))
    messages = [registry.avro(avro_record(f"Reading{number}", cpu="double"))(RECORD) for number in range(3)]
    for at in (0, 1, 0, 2, 0, 1):
        assert decoder.records([messages[at]]) == [RECORD]
    assert [path[-1] for path in registry.asked] == ["1", "2", "3", "2"]


def test_an_unknown_id_is_asked_for_once_a_batch_until_it_is_registered(registry, decoder):
    message = b"\0\0\0\0\x01" + bytes(8)
    errors = decoder.records([message] * 50)
    assert all("names schema 1, and the registry has no /schemas/ids/1" in str(error) for error in errors)
    assert len(registry.asked) == 1
    registry.register("readings-value", SCHEMA)
    assert decoder.records([message]) == [{"cpu": 0.0}]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ((500, {"error_code": 50001}), "HTTP 500"),
        ((503, b""), "HTTP 503"),
        ((429, b""), "HTTP 429"),
        ((401, b""), "schema_registry_username"),
        ((403, {"error_code": 40301}), "schema_registry_username"),
        ((404, b"default backend - 404"), "Check kafka.schema_registry_url"),
        ((404, {"error_code": 404}), "Check kafka.schema_registry_url"),
        ((302, b""), "HTTP 302"),
        ((200, b"<html>Sign in</html>"), "something other than a schema"),
        ((200, b" " * (client.LARGEST_REPLY + 1)), "sent more than"),
        ((None, b""), "does not answer"),
    ],
)
def test_a_failing_registry_is_waited_for(registry, read, failure, words):
    message, registry.failure = registry.avro(SCHEMA)(RECORD), failure
    with pytest.raises(RegistryUnavailable, match=words):
        read(message)
    registry.failure = None
    assert read(message) == RECORD


def test_a_second_registry_stands_in_for_the_first(registry):
    with Registry() as failing:
        failing.failure = None, b""
        decoder = Decoder(RegistrySettings(schema_registry_url=[failing.url, registry.url + "/"]))
        for name in ("One", "Two"):
            assert decoder.records([registry.avro(avro_record(name, cpu="double"))(RECORD)]) == [RECORD]
        assert len(failing.asked) == 1


def test_without_the_extra_the_message_says_what_to_install(registry):
    script = (
        "import sys; sys.modules['fastavro'] = None\n"
        "from stream_ocsvm_connectors.registry import Decoder, RegistrySettings\n"
        "Decoder(RegistrySettings(schema_registry_url=sys.argv[1]))"
    )
    done = subprocess.run([sys.executable, "-c", script, registry.url], capture_output=True, text=True)
    assert "SettingsError" in done.stderr
    assert "pip install 'stream-ocsvm[registry]'" in done.stderr
