"""Reads Protobuf: the indexes that pick one of the schema's messages, and then that message."""

import io
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from .descriptors import file_descriptor
from .values import from_bytes, from_decimal, from_epoch

Conversion = Callable[[Any], Any]

_LONGEST_VARINT = 5
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes", "List", "")
_UNWRAPPED = {"google.protobuf.Struct", *(f"google.protobuf.{kind}Value" for kind in _WRAPPERS)}
_AS_ONE_VALUE: dict[str, Conversion] = {
    "google.protobuf.Timestamp": lambda time: from_epoch(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda number: from_decimal(number.value, number.scale),
}


def _varint(stream: io.BytesIO) -> int:
    """The indexes are zigzag-coded, and never negative."""
    number = 0
    for place in range(_LONGEST_VARINT):
        if not (byte := stream.read(1)):
            raise ValueError("it ends too soon")
        number |= (byte[0] & 0x7F) << 7 * place
        if byte[0] < 0x80:
            break
    if byte[0] >= 0x80 or number & 1:
        raise ValueError("its message indexes are damaged")
    return number >> 1


class Reader:
    """A function from a payload to its value. Making it and calling it raise ValueError."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        self._written, self._file = file_descriptor(schema, references)
        self._for_message = cache(self._message_conversion)

    def __call__(self, payload: bytes) -> Any:
        stream = io.BytesIO(payload)
        descriptor = self._chosen(stream)
        try:
            message = GetMessageClass(descriptor).FromString(stream.read())
        except DecodeError:
            raise ValueError("it is cut short, damaged or nested too deep") from None
        return self._for_message(descriptor)(message)

    def _chosen(self, stream: io.BytesIO) -> Descriptor:
        count = _varint(stream)
        written, linked = self._written.message_type, self._file.message_types_by_name
        for _ in range(max(count, 1)):
            index = _varint(stream) if count else 0  # no indexes stand for the first message
            if index >= len(written):
                raise ValueError("its indexes name a message that the schema lacks")
            descriptor = linked[written[index].name]
            written, linked = written[index].nested_type, descriptor.nested_types_by_name
        return descriptor

    def _message_conversion(self, descriptor: Descriptor) -> Conversion:
        if descriptor.full_name in _AS_ONE_VALUE:
            return _AS_ONE_VALUE[descriptor.full_name]
        fields = [(field.name, field.has_presence, self._field_conversion(field)) for field in descriptor.fields]

        def as_dict(message: Any) -> dict[str, Any]:
            # proto3 does not send a plain 0, but it is a value. Only a field that tracks its presence can be missing.
            return {
                name: convert(getattr(message, name)) if convert else getattr(message, name)
                for name, has_presence, convert in fields
                if not has_presence or message.HasField(name)
            }

        if descriptor.full_name in _UNWRAPPED:
            return lambda message: next(iter(as_dict(message).values()), None)
        return as_dict

    def _field_conversion(self, field: FieldDescriptor) -> Conversion | None:
        """None if the value is plain as it is."""
        if not field.is_repeated:
            return self._value_conversion(field)
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert = self._value_conversion(field.message_type.fields_by_name["value"])
            # A map's own order changes from one process to the next, and a replay must not.
            return lambda items: {str(key): convert(items[key]) if convert else items[key] for key in sorted(items)}
        convert = self._value_conversion(field)
        return lambda items: list(map(convert, items) if convert else items)

    def _value_conversion(self, field: FieldDescriptor) -> Conversion | None:
        if inner := field.message_type:
            return lambda message: self._for_message(inner)(message)  # looked up late, since it may hold itself
        if enum := field.enum_type:
            names = {value.number: value.name for value in reversed(enum.values)}  # of aliases, the first
            is_null = enum.full_name == "google.protobuf.NullValue"
            return lambda number: None if is_null else names.get(number, f"UNKNOWN_{number}")
        if field.type == FieldDescriptor.TYPE_STRING:  # proto2 lets bytes through that are not UTF-8
            return lambda text: text if isinstance(text, str) else text.decode(errors="replace")
        return from_bytes if field.type == FieldDescriptor.TYPE_BYTES else None
