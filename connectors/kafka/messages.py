"""Kafka messages: those received, and alerts and dead letters that fit the size limit.

A batch's bytes are described at https://kafka.apache.org/documentation/#record.
"""

import gzip
import io
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from kafka.codec import snappy_decode
from kafka.record.util import decode_varint
from kafka.structs import TopicPartition

from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event

Headers = Sequence[tuple[str, bytes | None]]

# Unpacked, in bytes. A broker limits only the packed size, and JSON takes thirty times its size once it is parsed.
LARGEST_MESSAGE, LARGEST_BATCH = 8 << 20, 128 << 20

HEADER_PREFIX = "stream_ocsvm."
_HEADER_FRAMING = 10


def name_of(source: TopicPartition) -> str:
    return f"{source.topic}:{source.partition}"


def listed(sources: Collection[TopicPartition]) -> str:
    return ", ".join(map(name_of, sorted(sources))) or "no partitions"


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
    return messages if end <= LARGEST_MESSAGE else list(map(within_limit, messages))


def within_limit(message: Received) -> Received:
    if len(message.key or b"") + len(message.value or b"") <= LARGEST_MESSAGE:
        return message
    return message._replace(defect=f"it is larger than the limit of {LARGEST_MESSAGE >> 20} MiB; send less in each")


def uncompressed(data: bytes, codec: int) -> bytes:
    """`codec` is as a batch's attributes number it. Unlike the client's own, this stops at the limit."""
    if codec == 2:  # snappy cannot grow beyond about twenty times
        return snappy_decode(data)
    with {1: gzip.open, 3: lz4.frame.open, 4: _open_zstd}[codec](io.BytesIO(data)) as stream:
        whole = bytearray()
        while part := stream.read(1 << 20):
            whole += part
            if len(whole) > LARGEST_BATCH:
                raise ValueError(f"it holds more than the limit of {LARGEST_BATCH >> 20} MiB")
    return bytes(whole)


def _open_zstd(file: io.BytesIO) -> Any:
    return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)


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


class Message(NamedTuple):
    topic: str | None  # None is stdout
    key: bytes
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    partition: int | None = None

    @property
    def size(self) -> int:
        headers = sum(len(name.encode()) + len(value) + _HEADER_FRAMING for name, value in self.headers)
        return len(self.key) + len(self.value or b"") + headers


def alert_message(event: Event, topic: str | None, room: int) -> Message:
    """Keyed by its model, so that one model's alerts stay in order. One too large loses its bulkiest fields."""
    source = event["source"]
    key = f"{source.get('topic')}:{source.get('partition')}" if event["key"] is None else event["key"]
    message = Message(topic, key.encode(), encode_event(event))
    if topic is None or message.size <= room:
        return message
    trimmed: list[str] = []
    bulky = [name for name in ("record", "because", "labels", "time", "started", "ended") if name in event]
    for name in sorted(bulky, key=lambda name: -len(encode_event({name: event[name]}))):
        trimmed.append(name)
        event = event | {name: {"because": [], "labels": {}}.get(name), "trimmed": trimmed}
        message = message._replace(value=encode_event(event))
        if message.size <= room:
            break
    return message


def dead_letter(original: Received, cause: str, topic: str, room: int) -> Message:
    """The original's key, bytes and headers, with its origin and the cause as further headers."""

    def headers(**facts: object) -> list[tuple[str, bytes]]:
        return [(HEADER_PREFIX + name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]

    identity = f"{original.topic}:{original.partition}:{original.offset}"
    ours = headers(
        id=identity, topic=original.topic, partition=original.partition, offset=original.offset, cause=cause[:1000]
    )
    theirs = [(name, value or b"") for name, value in original.headers]  # the client cannot send a null header
    key = identity.encode() if original.key is None else original.key
    letter = Message(topic, key, original.value, theirs + ours)
    if letter.size <= room:
        return letter
    value = original.value or b""
    empty = Message(topic, key[: room // 4], b"", ours + headers(trimmed_from=len(value)))
    return empty._replace(value=value[: room - empty.size])
