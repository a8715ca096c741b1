"""Reads Avro, Protobuf and JSON Schema messages in Confluent's wire format, with schemas from a Schema Registry."""

from .client import RegistryUnavailable
from .decoder import KEY_HEADER, VALUE_HEADER, Decoder, framed, looks_like
from .settings import RegistrySettings

__all__ = ["KEY_HEADER", "VALUE_HEADER", "Decoder", "RegistrySettings", "RegistryUnavailable", "framed", "looks_like"]
