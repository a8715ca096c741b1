"""A message as it is received, and how a batch of them is unpacked.

The bytes are described at https://kafka.apache.org/documentation/#record.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kafka.record.util import decode_varint
from kafka.structs import TopicPartition

Headers = Sequence[tuple[str, bytes | None]]


class Received(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    defect: str | None = None  # why it cannot be used, whatever its value holds


def unpack(source: TopicPartition, base_offset: int, count: int, data: bytes) -> list[Received]:
    """`data` is a batch's records, uncompressed. Raise `ValueError` or `IndexError` if it is not."""
    topic, partition = source
    messages, end = [], 0
    for _ in range(count):
        length, at = decode_varint(data, end)
        end = at + length
        at += 1  # attributes
        while data[at] & 0x80:  # the timestamp, which is of no use to us
            at += 1
        delta, at = decode_varint(data, at + 1)
        size, at = decode_varint(data, at)
        key = None if size < 0 else data[at : (at := at + size)]
        size, at = decode_varint(data, at)
        value = None if size < 0 else data[at : (at := at + size)]
        headers, defect = _headers(data, at) if data[at] else ((), None)
        # As Received(...), but without a call through Python for each message.
        messages.append(tuple.__new__(Received, (topic, partition, base_offset + delta, key, value, headers, defect)))
    if end != len(data):
        raise ValueError("its length does not match its records")
    return messages


def _headers(data: bytes, at: int) -> tuple[Headers, str | None]:
    count, at = decode_varint(data, at)
    headers, defect = [], None
    for _ in range(count):
        size, at = decode_varint(data, at)
        raw_name = data[at : (at := at + size)]
        name = raw_name.decode(errors="backslashreplace")
        if name.encode() != raw_name:
            defect = "the name of one of its headers is not UTF-8"
        size, at = decode_varint(data, at)
        headers.append((name, None if size < 0 else data[at : (at := at + size)]))
    return headers, defect
