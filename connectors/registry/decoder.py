"""From messages in Confluent's wire format to records. Each has a magic byte, a schema's id and a payload."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any
from uuid import UUID

from stream_ocsvm import InputError, SettingsError

from ..formats.json_lines import parse_object
from .client import NotRegistered, Registry, SchemaId
from .settings import RegistrySettings

# A producer may put the prefix in one of these headers, and leave the payload bare.
KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"

_PREFIX_LENGTHS = {b"\x00": 5, b"\x01": 17}  # by magic byte: a number follows, or a GUID

MOST_SCHEMAS = 1000

Read = Callable[[bytes], Any]  # raises ValueError


def framed(data: bytes, headers: Iterable[tuple[str, bytes | None]], header: str = VALUE_HEADER) -> bytes:
    """Return a message's value or key with its prefix in front, wherever the producer put that."""
    return (dict(headers).get(header) or b"") + data


def looks_like(data: bytes) -> bool:
    """Whether these bytes start with a schema's id. No text format does."""
    length = _PREFIX_LENGTHS.get(data[:1])
    return length is not None and len(data) >= length


def _split(data: bytes) -> tuple[SchemaId, bytes]:
    """Return the schema's id and the payload of bytes that `looks_like` accepts."""
    length = _PREFIX_LENGTHS[data[:1]]
    return UUID(bytes=data[1:length]) if data[0] else int.from_bytes(data[1:length]), data[length:]


def _binary_readers() -> dict[str, Callable[[str, Mapping[str, str]], Read]]:
    try:
        from . import avro, protobuf
    except ImportError as error:
        raise SettingsError(
            f"kafka.schema_registry_url needs a package that is missing ({error}). "
            "Install it with: pip install 'stream-ocsvm[registry]'"
        ) from None
    return {"AVRO": avro.reader, "PROTOBUF": protobuf.ProtobufReader}


class Decoder:
    """`broker` holds the broker's TLS options, which serve the registry too unless it has its own."""

    def __init__(self, settings: RegistrySettings, broker: Mapping[str, Any] | None = None) -> None:
        self._readers = _binary_readers()
        self._registry = Registry(settings, broker or {})
        self._cached = lru_cache(MOST_SCHEMAS)(self._fetch)

    def records(self, messages: Iterable[bytes], subject: str | None = None) -> list[dict[str, Any] | InputError]:
        """As `values`, but what is not a record is an error too."""
        return [
            value
            if isinstance(value, dict | InputError)
            else InputError(f"it is {value!r:.40}, not a record; give the topic a schema with named fields")
            for value in self.values(messages, subject)
        ]

    def values(self, messages: Iterable[bytes], subject: str | None = None) -> list[Any]:
        """Return each message's value, or an `InputError` whose text reads on from "Offset 7: ".

        `subject` is the topic's name with "-value" or "-key".
        Raise `RegistryUnavailable` if a schema cannot be had just now. The same messages can then be given again.
        """
        # These messages were all written before we ask, so an id that is unknown for one is unknown for all. It is
        # asked for again next time, since it may have been registered by then.
        readers: dict[SchemaId, Read | str] = {}
        values = []
        for data in messages:
            if not looks_like(data):
                values.append(InputError("it does not start with a schema's id; write it with a registry's serializer"))
                continue
            schema_id, payload = _split(data)
            if schema_id not in readers:
                readers[schema_id] = self._reader(schema_id, subject)
            values.append(_value(readers[schema_id], schema_id, payload))
        return values

    def _reader(self, schema_id: SchemaId, subject: str | None) -> Read | str:
        """Or else why there is none."""
        try:
            return self._cached(schema_id, subject)
        except NotRegistered as missing:
            return (
                f"it names schema {schema_id}, and the registry has no {missing}; "
                "check that kafka.schema_registry_url is the registry that its producer uses"
            )

    def _fetch(self, schema_id: SchemaId, subject: str | None) -> Read | str:
        schema = self._registry.schema(schema_id, subject)
        if schema.kind == "JSON":
            return parse_object
        if schema.kind not in self._readers:
            return f"its schema {schema_id} is of the type {schema.kind!r:.40}; use Avro, Protobuf or JSON Schema"
        try:
            return self._readers[schema.kind](schema.schema, self._registry.references(schema))
        except ValueError as error:
            return f"its schema {schema_id} cannot be used ({error}); register a corrected one"


def _value(read: Read | str, schema_id: SchemaId, payload: bytes) -> Any:
    if isinstance(read, str):
        return InputError(read)
    try:
        return read(payload)
    except InputError as error:
        return error
    except ValueError as error:
        return InputError(f"it does not fit its schema {schema_id} ({error!s:.120}); check its producer")
