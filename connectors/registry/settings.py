"""How to reach the registry: a part of the [kafka] table. No error raised here repeats a value."""

from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, FilePath, SecretStr, field_validator, model_validator

from ..http.settings import is_web_address

_SECRETS = ("schema_registry_password", "schema_registry_token", "schema_registry_ssl_password")


def _is_plain_address(url: str) -> bool:
    """An @ after the host means that a password holds a /, and a part of it would be logged as the address."""
    return is_web_address(url) and not ({"?", "#"} & set(url) or "@" in urlsplit(url).path)


def _listed(urls: SecretStr | None) -> list[str]:
    return [] if urls is None else [url.strip() for url in urls.get_secret_value().split(",")]


class RegistrySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)
    secrets_with_files: ClassVar[tuple[str, ...]] = _SECRETS  # each may be given as NAME_file instead

    schema_registry_url: SecretStr | None = None  # it may hold a password
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: FilePath | None = None
    schema_registry_token: SecretStr | None = None
    schema_registry_token_file: FilePath | None = None
    schema_registry_ssl_cafile: FilePath | None = None
    schema_registry_ssl_certfile: FilePath | None = None
    schema_registry_ssl_keyfile: FilePath | None = None
    schema_registry_ssl_password: SecretStr | None = None
    schema_registry_ssl_password_file: FilePath | None = None
    schema_registry_ssl_check_hostname: bool | None = None

    @field_validator("schema_registry_url", mode="before")
    @classmethod
    def _registry_list_joined(cls, urls: object) -> object:
        return ",".join(map(str, urls)) if isinstance(urls, list) else urls

    @field_validator("schema_registry_url")
    @classmethod
    def _registry_addresses(cls, urls: SecretStr | None) -> SecretStr | None:
        if not all(map(_is_plain_address, _listed(urls))):
            raise ValueError("write it as https://host:port or http://host:port, and percent-encode a password in it")
        return urls

    @model_validator(mode="after")
    def _secret_files_read(self) -> Self:
        for name in self.secrets_with_files:
            file: Path | None = getattr(self, f"{name}_file")
            if file is None:
                continue
            if getattr(self, name) is not None:
                raise ValueError(f"{name} and {name}_file are both set; keep one")
            try:
                setattr(self, name, SecretStr(file.read_text(encoding="utf-8-sig").rstrip("\r\n")))
            except (OSError, UnicodeDecodeError):
                raise ValueError(f"cannot read {name}_file, {file}; it must be readable UTF-8 text") from None
        return self

    @model_validator(mode="after")
    def _registry_usable(self) -> Self:
        given = [name for name in RegistrySettings.model_fields if getattr(self, name) is not None]
        if given and self.schema_registry_url is None:
            raise ValueError(f"{given[0]} needs schema_registry_url")
        if (self.schema_registry_username is None) != (self.schema_registry_password is None):
            raise ValueError("schema_registry_username and schema_registry_password (or its _file) go together")
        if token := self.schema_registry_token:
            if self.schema_registry_username:
                raise ValueError("schema_registry_token and schema_registry_username are both set; keep one")
            if not (token.get_secret_value().isascii() and token.get_secret_value().isprintable()):
                raise ValueError("schema_registry_token must be one line of ASCII")
        if self.schema_registry_ssl_keyfile and not self.schema_registry_ssl_certfile:
            raise ValueError("schema_registry_ssl_keyfile needs schema_registry_ssl_certfile")
        uses_tls = any(urlsplit(url).scheme == "https" for url in self.registry_urls())
        if not uses_tls and any("_ssl_" in name for name in given):
            raise ValueError("the registry's certificates are set but TLS is off; start schema_registry_url with https")
        return self

    def registry_urls(self) -> list[str]:
        """With any credentials that they hold."""
        return _listed(self.schema_registry_url)

    def registry_secrets(self) -> set[str]:
        """What must never reach a log."""
        in_urls = [urlsplit(url).password or "" for url in self.registry_urls()]
        own = [secret.get_secret_value() for name in _SECRETS if (secret := getattr(self, name))]
        return {*own, *in_urls, *map(unquote, in_urls)} - {""}
