"""Fetches a schema, and all that it refers to, from the registry's REST API."""

import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
import urllib3

from .settings import RegistrySettings
from .wire import SchemaId

TIMEOUT_SECONDS = 5.0
LARGEST_REPLY = 16 * 2**20
MOST_REFERENCES = 200

_NOT_REGISTERED = range(40401, 40500)  # the registry's own codes; a proxy's or a wrong path's 404 has none of them
_CREDENTIALS = "Check kafka.schema_registry_username and the password or token, and that they may read schemas."
_ADDRESS = "Check kafka.schema_registry_url."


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

    @property
    def kind(self) -> str:
        return self.schema_type or "AVRO"


class _Refusal(msgspec.Struct):
    error_code: int


def _parsed(body: bytes, kind: type[Any]) -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError):
        return None


def _explained(error: urllib3.exceptions.HTTPError) -> str:
    if isinstance(error, urllib3.exceptions.SSLError):
        return f"cannot be reached over TLS ({error}). Check kafka.schema_registry_ssl_cafile and _ssl_certfile."
    cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
    return f"does not answer ({cause}). Check that it is up, and kafka.schema_registry_url."


@dataclass
class _Server:
    address: str  # without credentials
    headers: dict[str, str]

    @classmethod
    def at(cls, url: str, settings: RegistrySettings) -> "_Server":
        parts, headers = urlsplit(url), {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if token := settings.schema_registry_token:
            headers["Authorization"] = f"Bearer {token.get_secret_value()}"
        elif (password := settings.schema_registry_password) is not None:
            pair = f"{settings.schema_registry_username}:{password.get_secret_value()}"
            headers |= urllib3.make_headers(basic_auth=pair.encode().decode("latin-1"))  # so it goes out as UTF-8
        elif parts.username is not None:
            headers |= urllib3.make_headers(basic_auth=unquote(f"{parts.username}:{parts.password or ''}", "latin-1"))
        return cls(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}", headers)

    def unavailable(self, how: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"The Schema Registry at {self.address} {how}")


class Client:
    def __init__(self, settings: RegistrySettings, tls: ssl.SSLContext) -> None:
        self._servers = [_Server.at(url, settings) for url in settings.registry_urls()]
        # The caller retries, and no redirect is followed: it could take the credentials elsewhere.
        self._pool = urllib3.PoolManager(
            timeout=TIMEOUT_SECONDS,
            retries=False,
            ssl_context=tls,
            assert_hostname=None if tls.check_hostname else False,
        )

    def schema(self, schema_id: SchemaId) -> Schema:
        path = f"schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"
        schema = self._get(path)
        # Some registries refuse this format for the other kinds.
        return self._get(path, format="serialized") if schema.kind == "PROTOBUF" else schema

    def references(self, schema: Schema) -> dict[str, str]:
        """Every schema that this one needs, directly or not, by the name that it is referred to by."""
        query = {"deleted": "true"} | ({"format": "serialized"} if schema.kind == "PROTOBUF" else {})
        found: dict[str, str] = {}
        waiting = list(schema.references or ())
        while waiting:
            reference = waiting.pop(0)
            if reference.name in found:
                continue
            if len(found) == MOST_REFERENCES:
                raise ValueError(f"it refers to more than {MOST_REFERENCES} others")
            other = self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}", **query)
            found[reference.name] = other.schema
            waiting += other.references or ()
        return found

    def _get(self, path: str, **query: str) -> Schema:
        """Ask each server in turn, starting with the one that answered last."""
        failures = []
        for _ in self._servers:
            try:
                return self._ask(self._servers[0], path, query)
            except RegistryUnavailable as failure:
                failures.append(str(failure))
                self._servers = [*self._servers[1:], self._servers[0]]
        raise RegistryUnavailable(" ".join(failures))

    def _ask(self, server: _Server, path: str, query: dict[str, str]) -> Schema:
        try:
            with self._pool.request(
                "GET", f"{server.address}/{path}", fields=query, headers=server.headers, preload_content=False
            ) as reply:
                body = reply.read(LARGEST_REPLY + 1)
        except urllib3.exceptions.HTTPError as error:
            raise server.unavailable(_explained(error)) from None
        if len(body) > LARGEST_REPLY:
            raise server.unavailable(f"sent more than {LARGEST_REPLY >> 20} MiB for /{path}. {_ADDRESS}")
        if reply.status == 200:
            if schema := _parsed(body, Schema):
                return schema
            raise server.unavailable(f"sent something other than a schema for /{path}. {_ADDRESS}")
        if reply.status == 404 and (refusal := _parsed(body, _Refusal)) and refusal.error_code in _NOT_REGISTERED:
            raise NotRegistered(f"/{path}")
        if reply.status in (401, 403):
            raise server.unavailable(f"refused access (HTTP {reply.status}). {_CREDENTIALS}")
        is_busy = reply.status == 429 or reply.status >= 500
        raise server.unavailable(f"answered HTTP {reply.status} for /{path}." + ("" if is_busy else f" {_ADDRESS}"))
