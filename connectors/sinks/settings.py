"""The settings that say where incidents are paged. An address may be a secret, so no error here repeats one."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator

from stream_ocsvm.config import OrNone, durations, pairs

from ..http.settings import is_web_address

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


def _split_urls(value: Any) -> Any:
    """A comma may be part of a URL, so it parts two only where another scheme follows."""
    if not isinstance(value, str):
        return value
    return [] if value.strip().lower() == "none" else re.split(r"\s*,\s*(?=\w+://)", value.strip())


def _web_address(url: SecretStr) -> SecretStr:
    if not is_web_address(url.get_secret_value()):
        raise ValueError("it must be a URL that starts with http:// or https://, such as http://localhost:9093")
    return url


def _duration(text: str) -> str:
    durations.seconds(text)
    return text


Urls = Annotated[tuple[Annotated[SecretStr, AfterValidator(_web_address)], ...], BeforeValidator(_split_urls)]
Duration = Annotated[str, AfterValidator(_duration)]


class PagingSettings(BaseModel):
    alertmanager: Urls = Field(default=(), description="URL of each Alertmanager that is told of incidents.")
    webhook: Urls = Field(default=(), description="Each URL to which incident lines are posted as JSON.")
    webhook_style: Literal["json", "chat"] = Field(
        default="json", description="Post the whole line, or only a text, as Mattermost and Google Chat need."
    )
    labels: Annotated[dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]], BeforeValidator(pairs)] = Field(
        default={}, description="Labels to add to every page, as name=value."
    )
    alertmanager_token: SecretStr | None = Field(default=None, description="Bearer token for Alertmanager.")
    alertmanager_token_file: Path | None = Field(default=None, description="File with Alertmanager's bearer token.")
    webhook_token: SecretStr | None = Field(default=None, description="Bearer token for the webhook.")
    webhook_token_file: Path | None = Field(default=None, description="File with the webhook's bearer token.")
    resolve_timeout: Duration = Field(
        default="4h", description="How long Alertmanager keeps an alert firing without word from this process."
    )
    min_firing: Annotated[Duration | None, OrNone] = Field(
        default=None,
        description="Least time that an alert fires, so that Alertmanager notifies. Default: to suit its own defaults.",
    )
    page_max_age: Annotated[Duration | None, OrNone] = Field(
        default="1h", description="An incident that ended longer ago than this is history, and is not paged."
    )
    drain_timeout: float = Field(
        default=10, ge=0, le=3600, description="Most seconds to wait, before exiting, for pages to be delivered."
    )

    @field_validator("labels")
    @classmethod
    def _label_names(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not LABEL_NAME.fullmatch(name):
                raise ValueError(f"a label's name is letters, digits and underscores, which {name!r} is not")
        return labels

    @field_validator("resolve_timeout")
    @classmethod
    def _outlasts_resending(cls, timeout: str) -> str:
        if not 60 <= durations.seconds(timeout) <= durations.seconds("365d"):
            raise ValueError("it must be from 1m to 365d")
        return timeout

    @model_validator(mode="after")
    def _one_token_each(self) -> Self:
        for name in ("alertmanager_token", "webhook_token"):
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise ValueError(f"{name} and {name}_file are both set; keep one")
        return self
