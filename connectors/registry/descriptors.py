"""Builds a Protobuf schema's descriptors from the files that the registry serves and those that it takes as known."""

import base64
import importlib
import re
from collections.abc import Mapping

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from .client import RegistryUnavailable

_ROOT = "stream-ocsvm/root.proto"
_GOOGLES = re.compile(r"google/(protobuf|type)/\w+\.proto")
_DECIMAL, _DECIMAL_ALIAS = "confluent/type/decimal.proto", "confluent/types/decimal.proto"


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


def file_descriptor(schema: str, references: Mapping[str, str]) -> tuple[FileDescriptorProto, FileDescriptor]:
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
