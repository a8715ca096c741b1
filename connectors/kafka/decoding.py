"""Turns messages into a batch of records, by their format or their schema."""

from collections.abc import Sequence
from typing import Any

from stream_ocsvm import InputError

from .. import registry
from ..formats.batch import Batch, Record
from ..formats.json_lines import encode_event
from ..formats.messages import MessageReader, joined
from ..formats.settings import InputSettings
from .layout import Reading
from .messages import Received
from .settings import KafkaSettings

_NEEDS_REGISTRY = "it is in Confluent's wire format (Avro, Protobuf or JSON Schema); set kafka.schema_registry_url"


class MessageDecoder:
    """Its methods raise `RegistryUnavailable` if a schema cannot be had just now."""

    def __init__(self, settings: InputSettings, kafka: KafkaSettings) -> None:
        self.reading = Reading(settings.format, settings.series)
        self._reader = MessageReader(settings)
        self._registry = registry.Decoder(kafka, kafka.admin_options()) if kafka.schema_registry_url else None

    def batch(self, messages: Sequence[Received], has_own_keys: bool) -> Batch:
        """The batch's `lines` are offsets. Several records may share one."""
        _, _, places, _, values, _, defects = zip(*messages, strict=True)
        if None not in values and not any(defects) and (plain := self._reader.plain_records(list(values))):
            return Batch(plain, places, [], places[-1])
        return self._one_by_one(messages, has_own_keys)

    def _one_by_one(self, messages: Sequence[Received], has_own_keys: bool) -> Batch:
        parts: list[Sequence[Record]] = []
        offsets: list[int] = []
        bad = []
        by_schema = self._by_schema(messages, "value", registry.VALUE_HEADER)
        read = self._reader.records
        for message in messages:
            try:
                if message.defect or message.value is None:
                    raise InputError(message.defect or "it is a tombstone, with no value")
                found = by_schema.get(message.offset)
                found = read(message.value, has_own_keys) if found is None else [_as_record(found)]
            except InputError as error:
                is_unregistered = not self._registry and _framed(message, "value", registry.VALUE_HEADER)
                bad.append((message.offset, _NEEDS_REGISTRY if is_unregistered else str(error)))
            else:
                parts.append(found)
                offsets += [message.offset] * len(found)
        return Batch(joined(parts), offsets, bad, messages[-1].offset)

    def keys(self, messages: Sequence[Received], batch: Batch) -> list[str | None]:
        """The message key of each record, as text."""
        by_schema = self._by_schema(messages, "key", registry.KEY_HEADER)
        texts = {message.offset: _text(message.key, by_schema.get(message.offset)) for message in messages}
        return [texts[offset] for offset in batch.lines]

    def _by_schema(self, messages: Sequence[Received], part: str, header: str) -> dict[int, Any]:
        """By offset, the keys or values that name a schema, decoded. One that cannot be is an `InputError`."""
        if self._registry is None:
            return {}
        framed = {message.offset: data for message in messages if (data := _framed(message, part, header))}
        decode = self._registry.records if part == "value" else self._registry.values
        return dict(zip(framed, decode(framed.values(), f"{messages[0].topic}-{part}"), strict=True))


def _framed(message: Received, part: str, header: str) -> bytes | None:
    data = getattr(message, part)
    if data is not None and message.headers:
        data = registry.framed(data, message.headers, header)
    return data if data and registry.looks_like(data) else None


def _as_record(decoded: Record | InputError) -> Record:
    if isinstance(decoded, InputError):
        raise decoded
    return decoded


def _text(key: bytes | None, decoded: Any) -> str | None:
    if decoded is None or isinstance(decoded, InputError):  # a binary number may well look like a schema's id
        return None if key is None else key.decode(errors="backslashreplace")
    return decoded if isinstance(decoded, str) else encode_event(decoded).decode()
