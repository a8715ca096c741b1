"""Reads Protobuf: links the schema's files, picks the message that the payload's indexes name, and converts it."""

import base64
import importlib
import io
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from .client import RegistryUnavailable
from .values import from_bytes, from_decimal, from_epoch

_ROOT = "stream-ocsvm/root.proto"
_GOOGLES = re.compile(r"google/(protobuf|type)/\w+\.proto")
_DECIMAL, _DECIMAL_ALIAS = "confluent/type/decimal.proto", "confluent/types/decimal.proto"

Conversion = Callable[[Any], Any]

_LONGEST_VARINT = 5
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes", "List", "")
_UNWRAPPED = {"google.protobuf.Struct", *(f"google.protobuf.{kind}Value" for kind in _WRAPPERS)}
_AS_ONE_VALUE: dict[str, Conversion] = {
    "google.protobuf.Timestamp": lambda time: from_epoch(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda number: from_decimal(number.value, number.scale),
}


def _served(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        # Every message of the topic would be set aside, through no fault of its own.
        raise RegistryUnavailable(
            "The Schema Registry did not send a Protobuf descriptor. Use one that supports format=serialized."
        ) from None


def _decimal() -> FileDescriptorProto:
    file = FileDescriptorProto(package="confluent.type", syntax="proto3")
    message, kinds = file.message_type.add(name="Decimal"), FieldDescriptorProto
    fields = {"value": kinds.TYPE_BYTES, "precision": kinds.TYPE_UINT32, "scale": kinds.TYPE_INT32}
    for number, (name, kind) in enumerate(fields.items(), 1):
        message.field.add(name=name, number=number, type=kind, label=kinds.LABEL_OPTIONAL)
    return file


def _known(name: str) -> FileDescriptorProto:
    if name == _DECIMAL:
        return _decimal()
    if name == _DECIMAL_ALIAS:
        return FileDescriptorProto(dependency=[_DECIMAL], public_dependency=[0])
    if _GOOGLES.fullmatch(name):
        module = importlib.import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return FileDescriptorProto()  # enough for a file that only declares options, such as confluent/meta.proto


def _file_descriptor(schema: str, references: Mapping[str, str]) -> tuple[FileDescriptorProto, FileDescriptor]:
    """Return the schema as written, which keeps its messages' order, and as linked."""
    served = {name: _served(text) for name, text in {**references, _ROOT: schema}.items()}
    pool, added = DescriptorPool(), set()  # a pool of its own, since versions of a schema share their names

    def add(name: str) -> None:
        if name not in added:
            added.add(name)
            file = served[name] if name in served else _known(name)
            file.name = name
            for dependency in file.dependency:
                add(dependency)
            pool.Add(file)

    try:
        add(_ROOT)
        return served[_ROOT], pool.FindFileByName(_ROOT)
    except (TypeError, KeyError, ImportError) as error:
        raise ValueError(f"{error!s:.200}") from None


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


class ProtobufReader:
    """A function from a payload to its value. Making it and calling it raise ValueError."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        self._written, self._file = _file_descriptor(schema, references)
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
