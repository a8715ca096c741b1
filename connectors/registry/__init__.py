"""Reads Avro, Protobuf and JSON Schema messages in Confluent's wire format, with schemas from a Schema Registry."""

from .client import RegistryUnavailable
from .decoder import Decoder
from .settings import RegistrySettings
from .wire import KEY_HEADER, VALUE_HEADER, framed, looks_like

__all__ = ["KEY_HEADER", "VALUE_HEADER", "Decoder", "RegistrySettings", "RegistryUnavailable", "framed", "looks_like"]
