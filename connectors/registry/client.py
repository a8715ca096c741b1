"""Fetches a schema, and all that it refers to, from the registry's REST API."""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

import msgspec

from stream_ocsvm import SettingsError

from ..http.client import Client, NoReply, ReplyTooLarge, TlsFailure, Token, tls_context
from .settings import RegistrySettings

TIMEOUT_SECONDS = 5.0
LARGEST_REPLY = 16 * 2**20
MOST_REFERENCES = 200

_CONTEXT = re.compile(r":\.[^:]*:")
_NOT_REGISTERED = range(40401, 40500)  # the registry's own codes; a proxy's or a wrong path's 404 has none of them
_CREDENTIALS = "Check kafka.schema_registry_username and the password or token, and that they may read schemas."
_ADDRESS = "Check kafka.schema_registry_url."
_CERTIFICATES = "See kafka.schema_registry_ssl_cafile, schema_registry_ssl_certfile, and its key and password."

SchemaId = int | UUID


class RegistryUnavailable(Exception):
    """No fault of the message: wait, and try it again. The text is whole sentences, and holds no secret."""


class NotRegistered(Exception):
    """The registry answers, and says that it has no such schema."""


class Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str  # for Protobuf, a FileDescriptorProto in base64
    schema_type: str | None = None
    references: list[Reference] | None = None
    subject: str | None = None  # an old registry does not say, if asked by id

    @property
    def kind(self) -> str:
        return self.schema_type or "AVRO"

    def qualified_references(self) -> list[Reference]:
        """A subject that names no context, as ":.prod:name" does, is in that of the schema which refers to it."""
        context = _CONTEXT.match(self.subject or "")
        return [
            Reference(each.name, context[0] + each.subject, each.version)
            if context and not _CONTEXT.match(each.subject)
            else each
            for each in self.references or ()
        ]


class _Refusal(msgspec.Struct):
    error_code: int


def _parsed(body: bytes, kind: type[Any]) -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError):
        return None


def _tls(settings: RegistrySettings, broker: Mapping[str, Any]) -> ssl.SSLContext:
    """Whatever has no setting of its own is as for the broker."""
    authority, certificate = settings.schema_registry_ssl_cafile, settings.schema_registry_ssl_certfile
    key, secret = settings.schema_registry_ssl_keyfile, settings.schema_registry_ssl_password
    password = secret.get_secret_value() if secret else None
    if not certificate:
        certificate, key, password = map(broker.get, ("ssl_certfile", "ssl_keyfile", "ssl_password"))
    try:
        tls = tls_context(authority, certificate, key, password or "")
    except SettingsError as error:
        raise SettingsError(f"{error} {_CERTIFICATES}") from None
    if authority is None and broker.get("ssl_cafile"):
        tls.load_verify_locations(broker["ssl_cafile"])
    tls.check_hostname = settings.schema_registry_ssl_check_hostname is not False
    return tls


class Registry:
    """`broker` holds the broker's TLS options. No redirect is followed: it could take the credentials elsewhere."""

    def __init__(self, settings: RegistrySettings, broker: Mapping[str, Any]) -> None:
        user, password = settings.schema_registry_username, settings.schema_registry_password
        token, tls = Token("kafka.schema_registry_token", settings.schema_registry_token), _tls(settings, broker)
        self._servers = [
            Client(
                url.rstrip("/"),
                token=token,
                login=None if user is None or password is None else (user, password.get_secret_value()),
                headers={"Accept": "application/vnd.schemaregistry.v1+json, application/json"},
                tls=tls,
                timeout=TIMEOUT_SECONDS,
                largest_reply=LARGEST_REPLY,
            )
            for url in settings.registry_urls()
        ]

    def schema(self, schema_id: SchemaId, subject: str | None) -> Schema:
        """An id is unique only within a context, which the registry finds by the subject. A GUID is unique."""
        if isinstance(schema_id, UUID):
            return self._whole(f"schemas/guids/{schema_id}")
        if subject:
            with suppress(NotRegistered):  # the producer may name its subjects after its records, not its topics
                return self._whole(f"schemas/ids/{schema_id}", subject=subject)
        return self._whole(f"schemas/ids/{schema_id}")

    def _whole(self, path: str, **query: str) -> Schema:
        schema = self._get(path, **query)
        # Some registries refuse this format for the other kinds.
        return self._get(path, **query, format="serialized") if schema.kind == "PROTOBUF" else schema

    def references(self, schema: Schema) -> dict[str, str]:
        """Every schema that this one needs, directly or not, by the name that it is referred to by."""
        query = {"deleted": "true"} | ({"format": "serialized"} if schema.kind == "PROTOBUF" else {})
        found: dict[str, str] = {}
        waiting = schema.qualified_references()
        while waiting:
            reference = waiting.pop(0)
            if reference.name in found:
                continue
            if len(found) == MOST_REFERENCES:
                raise ValueError(f"it refers to more than {MOST_REFERENCES} others")
            other = self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}", **query)
            found[reference.name] = other.schema
            waiting += other.qualified_references()
        return found

    def _get(self, path: str, **query: str) -> Schema:
        """Ask each server in turn, starting with the one that answered last."""
        failures = []
        for _ in self._servers:
            try:
                return _ask(self._servers[0], path, query)
            except RegistryUnavailable as failure:
                failures.append(str(failure))
                self._servers = [*self._servers[1:], self._servers[0]]
        raise RegistryUnavailable(" ".join(failures))


def _ask(server: Client, path: str, query: dict[str, str]) -> Schema:
    def unavailable(how: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"The Schema Registry at {server.name} {how}")

    try:
        reply = server.get(path, query)
    except ReplyTooLarge:
        raise unavailable(f"sent more than {LARGEST_REPLY >> 20} MiB for /{path}. {_ADDRESS}") from None
    except NoReply as failure:
        remedy = _CERTIFICATES if isinstance(failure, TlsFailure) else f"Is it up? {_ADDRESS}"
        raise unavailable(f"does not answer: {failure}. {remedy}") from None
    if reply.status == 200:
        if schema := _parsed(reply.body, Schema):
            return schema
        raise unavailable(f"sent something other than a schema for /{path}. {_ADDRESS}")
    if reply.status == 404 and (refusal := _parsed(reply.body, _Refusal)) and refusal.error_code in _NOT_REGISTERED:
        raise NotRegistered(f"/{path}")
    if reply.status in (401, 403):
        raise unavailable(f"refused access (HTTP {reply.status}). {_CREDENTIALS}")
    raise unavailable(
        f"answered HTTP {reply.status} for /{path}." + ("" if reply.is_worth_retrying else f" {_ADDRESS}")
    )
