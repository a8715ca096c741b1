"""Alerts and dead letters as messages that fit the size limit."""

from collections.abc import Sequence
from typing import NamedTuple

from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event
from .received import Received

Headers = list[tuple[str, bytes]]

HEADER_PREFIX = "stream_ocsvm."
_HEADER_FRAMING = 10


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


def record_id(message: Received) -> str:
    return f"{message.topic}:{message.partition}:{message.offset}"


def alert(event: Event, topic: str | None, room: int) -> Message:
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

    def headers(**facts: object) -> Headers:
        return [(HEADER_PREFIX + name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]

    identity = record_id(original)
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
