import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import orjson
import pytest

from stream_ocsvm import InputError
from tests.connectors.registry.registries import avro_record

MOMENT = datetime(2024, 5, 1, 12, 30, 15, 250_000, tzinfo=UTC)
ID = UUID("12345678-1234-5678-1234-567812345678")
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"  # about 2**62, as an Avro long


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


def prefix(number):
    return b"\0" + number.to_bytes(4)


VALUES = [
    ("double", 1.5, 1.5),
    ("long", -(2**63), -(2**63)),
    ("boolean", True, True),
    ("string", "Zoë", "Zoë"),
    (["null", "double"], None, None),
    (["null", "string", "double"], 2.5, 2.5),
    (["null", avro_record("Inner", load="int")], {"load": 3}, {"load": 3}),
    ({"type": "enum", "name": "State", "symbols": ["UP", "DOWN"]}, "DOWN", "DOWN"),
    ("bytes", b"\xff\x00", "/wA="),
    ({"type": "fixed", "name": "Pair", "size": 2}, b"\xff\x00", "/wA="),
    ({"type": "array", "items": ["null", "bytes"]}, [None, b"a"], [None, "YQ=="]),
    ({"type": "map", "values": "double"}, {"a": 1.0}, {"a": 1.0}),
    (logical("bytes", "decimal", precision=9, scale=2), Decimal("-1234.56"), -1234.56),
    (logical("bytes", "big-decimal"), b"\x06\xfe\x1d\xc0\x04", -1234.56),  # 3 bytes of -123456, then the scale 2
    (["null", logical("bytes", "decimal", precision=9)], Decimal(7), 7.0),
    (logical("fixed", "decimal", name="Money", size=8, precision=12, scale=3), Decimal("0.001"), 0.001),
    (logical("long", "timestamp-millis"), MOMENT, "2024-05-01T12:30:15.250000+00:00"),
    (["null", logical("long", "timestamp-micros")], MOMENT, "2024-05-01T12:30:15.250000+00:00"),
    (logical("long", "timestamp-nanos"), 1714566615_250_000_999, "2024-05-01T12:30:15.250000+00:00"),
    (logical("long", "timestamp-millis"), 2**63 - 1, None),
    (logical("long", "local-timestamp-millis"), MOMENT.replace(tzinfo=None), "2024-05-01T12:30:15.250000"),
    (logical("int", "date"), date(1969, 12, 31), "1969-12-31"),
    (logical("int", "time-millis"), time(12, 30), "12:30:00"),
    (logical("string", "uuid"), ID, str(ID)),
    (logical("long", "made-up"), 5, 5),
]


def test_every_kind_of_value_comes_out_plain(registry, read):
    names = [f"field{at}" for at in range(len(VALUES))]
    kinds, written, expected = (dict(zip(names, column, strict=True)) for column in zip(*VALUES, strict=True))
    assert read(registry.avro(avro_record(**kinds))(written)) == expected


def test_each_version_of_a_schema_is_read_as_it_was_written(registry, decoder):
    first = registry.avro(avro_record(cpu="int", old="string"))
    second = registry.avro(avro_record(memory=["null", "long"], cpu="double"))
    records = [{"cpu": 1, "old": "a"}, {"memory": 5, "cpu": 2.5}, {"cpu": 3, "old": "b"}]
    assert decoder.records([first(records[0]), second(records[1]), first(records[2])]) == records


def test_references_are_followed_through_namespaces(registry, read):
    registry.register("unit", {"type": "enum", "name": "Unit", "namespace": "lab", "symbols": ["C", "F"]})
    registry.register(
        "lab/probe", avro_record("lab.Probe", unit="Unit", value="double"), references=[("lab.Unit", "unit", 1)]
    )
    schema = avro_record("plant.Reading", inlet="lab.Probe", outlet=["null", "lab.Probe"])
    record = {"inlet": {"unit": "C", "value": 1.0}, "outlet": {"unit": "F", "value": 2.0}}
    assert read(registry.avro(schema, references=[("lab.Probe", "lab/probe", 1)])(record)) == record


def test_a_topic_may_hold_a_union_of_records(registry, read):
    write = registry.avro([avro_record("Order", total="double"), avro_record("Refund", amount="double")])
    assert read(write({"amount": 4.0})) == {"amount": 4.0}


def test_a_record_may_hold_itself_but_not_without_end(registry, read):
    write = registry.avro(avro_record("Node", left=["null", "Node"], right=["null", "Node"]))
    tree = {"left": {"left": None, "right": None}, "right": None}
    assert read(write(tree)) == tree
    with pytest.raises(InputError, match="nested more than 32 levels"):
        read(write(tree)[:5] + b"\x02" * 1_000_000)


@pytest.mark.parametrize(
    ("kind", "payload", "cause"),
    [
        ("double", b"\0\0\0", "ends too soon"),
        ("double", bytes(9), "left over"),
        ("string", HUGE + b"abc", "ends too soon"),
        ("string", b"\x02\xff", "utf-8"),
        (["null", "int"], b"\x08", "out of range"),
        ({"type": "array", "items": "int"}, HUGE + b"\0", "ends too soon"),
        ({"type": "array", "items": "null"}, HUGE, "items are empty"),
        ({"type": "array", "items": avro_record("Empty", nothing="null")}, HUGE, "items are empty"),
        (logical("bytes", "decimal", precision=9), b"\x80\x89\x7a" + b"\x55" * 1_000_000, "digits"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_message_is_refused_with_its_cause(registry, read, kind, payload, cause):
    number = registry.register("readings-value", avro_record(value=kind))
    with pytest.raises(InputError, match=f"does not fit its schema {number} .*{cause}"):
        read(prefix(number) + payload)


def test_any_damage_gives_a_plain_record_or_an_error(registry, decoder):
    names = [f"field{at}" for at in range(len(VALUES))]
    kinds, written, _ = (dict(zip(names, column, strict=True)) for column in zip(*VALUES, strict=True))
    whole, chance = registry.avro(avro_record(**kinds))(written), random.Random(0)
    places = [chance.randrange(5, len(whole)) for _ in range(3000)]
    results = decoder.records(whole[:at] + chance.randbytes(2) + whole[at + 2 :] for at in places)
    records = [result for result in results if not isinstance(result, InputError)]
    assert 0 < len(records) < len(results)
    assert orjson.dumps(records)
    assert all(isinstance(result, InputError) for result in decoder.records(whole[:at] for at in range(len(whole))))


@pytest.mark.parametrize("schema", ["{", avro_record(value="Missing"), {"type": "record"}, "7"])
def test_a_schema_that_cannot_be_used_sets_its_messages_aside(registry, read, schema):
    with pytest.raises(InputError, match="its schema 1 cannot be used"):
        read(prefix(registry.register("readings-value", schema)) + b"\0")


def test_a_bare_value_serves_as_a_key_but_not_as_a_record(registry, decoder, read):
    message = registry.avro({"type": "string"})("host-1")
    assert decoder.values([message]) == ["host-1"]
    with pytest.raises(InputError, match="'host-1', not a record"):
        read(message)
