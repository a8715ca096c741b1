import random

import orjson
import pytest
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pb2, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2
from google.type import latlng_pb2
from stream_ocsvm_connectors.registry import RegistryUnavailable

from stream_ocsvm import InputError
from tests.connectors.registry.registries import protobuf_class, protobuf_fields, protobuf_record

KNOWN = (descriptor_pb2, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2, latlng_pb2, meta_pb2, decimal_pb2)
PARTS = f"""
name: "shop/parts.proto" package: "shop" syntax: "proto3"
message_type {{ name: "Item" {protobuf_fields(price="double", inner=".shop.Item")} }}
enum_type {{ name: "State" value {{ name: "NEW" number: 0 }} value {{ name: "PAID" number: 1 }} }}
"""
ORDER_FIELDS = protobuf_fields(
    count="int64",
    discount="double proto3_optional: true oneof_index: 0",
    state=".shop.State",
    item=".shop.Item",
    items=".shop.Item label: LABEL_REPEATED",
    stock=".shop.Order.StockEntry label: LABEL_REPEATED",
    digest="bytes",
    time=".google.protobuf.Timestamp",
    took=".google.protobuf.Duration",
    weight=".google.protobuf.DoubleValue",
    extra=".google.protobuf.Struct",
    total=".confluent.type.Decimal",
    place=".google.type.LatLng",
)
ORDERS = f"""
name: "shop/orders.proto" package: "shop" syntax: "proto3"
dependency: {["shop/parts.proto", *(module.DESCRIPTOR.name for module in KNOWN)]}
message_type {{ name: "First" {protobuf_fields(first="int32")} }}
message_type {{
  name: "Order" {ORDER_FIELDS} oneof_decl {{ name: "_discount" }}
  nested_type {{ name: "StockEntry" options {{ map_entry: true }} {protobuf_fields(key="int32", value="uint64")} }}
  nested_type {{ name: "Note" {protobuf_fields(text="string")} }}
}}
"""


def shop(name):
    return protobuf_class(f"shop.{name}", *KNOWN, PARTS, ORDERS)


def full_order():
    order = shop("Order")(
        count=2**62,
        discount=0,
        state=1,
        item={"price": 2.5},
        items=[{"price": 1}, {}],
        stock={2: 2**64 - 1, 1: 0},
        digest=b"\xff\x00",
        time={"seconds": 1714566615, "nanos": 250_000_000},
        took={"seconds": 1, "nanos": 500_000_000},
        weight={"value": 0},
        total={"value": (-123456).to_bytes(3, signed=True), "scale": 2},
        place={"latitude": 1},
    )
    order.extra.update({"a": 1.5, "b": [None, "x"], "c": {"d": True}})
    return order


def test_every_kind_of_value_comes_out_plain(registry, read):
    order = full_order()
    assert read(registry.protobuf(type(order))(order)) == {
        "count": 2**62,
        "discount": 0.0,
        "state": "PAID",
        "item": {"price": 2.5},
        "items": [{"price": 1.0}, {"price": 0.0}],
        "stock": {"1": 0, "2": 2**64 - 1},
        "digest": "/wA=",
        "time": "2024-05-01T12:30:15.250000+00:00",
        "took": 1.5,
        "weight": 0.0,
        "extra": {"a": 1.5, "b": [None, "x"], "c": {"d": True}},
        "total": -1234.56,
        "place": {"latitude": 1.0, "longitude": 0.0},
    }


def test_a_zero_that_is_not_sent_is_a_value_and_an_unset_optional_is_missing(registry, read):
    order = shop("Order")
    assert read(registry.protobuf(order)(order())) == {
        "count": 0,
        "state": "NEW",
        "items": [],
        "stock": {},
        "digest": "",
    }


@pytest.mark.parametrize(("name", "record"), [("First", {"first": 3}), ("Order.Note", {"text": "a"})])
def test_the_indexes_pick_the_message(registry, read, name, record):
    message = shop(name)
    assert read(registry.protobuf(message)(message(**record))) == record


def test_versions_of_a_message_may_share_their_name(registry, decoder):
    first, second = protobuf_record(cpu="double"), protobuf_record(cpu="double", memory="int32")
    messages = [registry.protobuf(first)(first(cpu=1)), registry.protobuf(second)(second(cpu=2, memory=3))]
    assert decoder.records(messages) == [{"cpu": 1}, {"cpu": 2, "memory": 3}]


def test_proto2_fields_that_are_unset_are_missing(registry, read):
    fields = protobuf_fields(cpu="double", memory='int32 default_value: "5"', name="string")
    old = protobuf_class("Old", f'name: "old.proto" message_type {{ name: "Old" {fields} }}')
    assert read(registry.protobuf(old)(old(cpu=0)) + b"\x1a\x01\xff") == {"cpu": 0, "name": "\ufffd"}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "ends too soon"),
        (b"\x02\x7e", "a message that the schema lacks"),
        (b"\xfe\xff\xff\xff\x0f" + bytes(100), "a message that the schema lacks"),
        (b"\xff" * 100, "indexes are damaged"),
        (b"\x00\x09\x00", "cut short"),
        (b"\x00\x12\xff\xff\xff\xff\x07", "cut short"),
    ],
)
def test_a_damaged_message_is_refused_with_its_cause(registry, read, payload, cause):
    item = shop("Item")
    with pytest.raises(InputError, match=cause):
        read(registry.protobuf(item)(item())[:5] + payload)


def test_deep_nesting_is_refused(registry, read):
    item = innermost = shop("Item")()
    for _ in range(150):
        innermost = innermost.inner
    innermost.price = 1
    with pytest.raises(InputError, match="nested too deep"):
        read(registry.protobuf(type(item))(item))


def test_any_damage_gives_a_plain_record_or_an_error(registry, decoder):
    order, chance = full_order(), random.Random(0)
    whole = registry.protobuf(type(order))(order)
    places = [chance.randrange(5, len(whole)) for _ in range(3000)]
    results = decoder.records(whole[:at] + chance.randbytes(2) + whole[at + 2 :] for at in places)
    records = [result for result in results if not isinstance(result, InputError)]
    assert 0 < len(records) < len(results)
    assert orjson.dumps(records)


def test_a_registry_without_descriptors_costs_no_message(registry, read):
    reading = protobuf_record(cpu="double")
    message, registry.serves_descriptors = registry.protobuf(reading)(reading()), False
    with pytest.raises(RegistryUnavailable, match="format=serialized"):
        read(message)
