"""Confluent's wire format: a magic byte and the schema's id, then the payload."""

from collections.abc import Iterable
from uuid import UUID

SchemaId = int | UUID

# A producer may put the prefix in one of these headers, and leave the payload bare.
KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"

_PREFIX_LENGTHS = {b"\x00": 5, b"\x01": 17}  # by magic byte: a number follows, or a GUID


def framed(data: bytes, headers: Iterable[tuple[str, bytes | None]], header: str = VALUE_HEADER) -> bytes:
    """Return a message's value or key with its prefix in front, wherever the producer put that."""
    return (dict(headers).get(header) or b"") + data


def looks_like(data: bytes) -> bool:
    """Whether these bytes start with a schema's id. No text format does."""
    length = _PREFIX_LENGTHS.get(data[:1])
    return length is not None and len(data) >= length


def split(data: bytes) -> tuple[SchemaId, bytes]:
    """Return the schema's id and the payload of bytes that `looks_like` accepts."""
    length = _PREFIX_LENGTHS[data[:1]]
    return UUID(bytes=data[1:length]) if data[0] else int.from_bytes(data[1:length]), data[length:]
