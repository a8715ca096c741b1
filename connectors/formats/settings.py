"""The settings that say where records come from and how they are written."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, SecretStr, field_validator

from stream_ocsvm.config import Names, OrNone, durations

Format = Literal["auto", "json", "csv", "spaces", "prometheus", "influx", "otlp", "access-log"]

# Flags that are given once for each value, since a value may hold commas.
REPEATED = ("scrape", "query")

_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")


class InputSettings(BaseModel):
    format: Format = Field(default="auto", description="How the input is written. Default: detected.")
    delimiter: str | None = Field(default=None, description="Character between cells, or 'tab'. Default: detected.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark. Default: detected.")
    header: bool | None = Field(default=None, description="Whether a row names the columns. Default: detected.")
    skip_lines: int = Field(default=0, ge=0, description="Lines to pass over at the top of the input.")
    encoding: str = Field(default="utf-8", description="Text encoding of the input.")
    series: Names = Field(
        default=(), description="Metrics to watch, by name: node_load*. A leading ! leaves them out. Default: all."
    )
    scrape: tuple[SecretStr, ...] = Field(
        default=(), description="URL of an exporter, or of /federate, to poll. It may be repeated."
    )
    every: str = Field(default="15s", description="Time between scrapes, and the step of queries.")
    scrape_token: SecretStr | None = Field(default=None, description="Bearer token to send with each scrape.")
    scrape_token_file: Path | None = Field(default=None, description="File that holds a bearer token for --scrape.")
    prometheus: SecretStr | None = Field(default=None, description="URL of Prometheus, Mimir or Thanos, to query.")
    query: dict[str, str] = Field(default={}, description="NAME=EXPR: PromQL to watch, by name. It may be repeated.")
    backfill: Annotated[str | None, OrNone] = Field(
        default=None, description="How much of the queries' history to read first, such as 21d."
    )
    query_delay: str | None = Field(
        default=None, description="How far in the past to query. Default: two steps, between 5s and 1m."
    )
    query_timeout: str = Field(default="30s", description="Longest time for one query.")
    prometheus_token: SecretStr | None = Field(default=None, description="Bearer token to send with each query.")
    prometheus_token_file: Path | None = Field(default=None, description="File that holds a bearer token for queries.")
    prometheus_tenant: SecretStr | None = Field(default=None, description="Tenant of Mimir or Thanos to query.")
    prometheus_tenant_header: Names = Field(
        default=("X-Scope-OrgID", "THANOS-TENANT"), description="Headers that carry the tenant."
    )
    prometheus_ca_file: Path | None = Field(default=None, description="Certificates to trust, in PEM, for queries.")
    prometheus_cert_file: Path | None = Field(default=None, description="Client certificate, in PEM, for queries.")
    prometheus_key_file: Path | None = Field(default=None, description="Its key, unless that is in the same file.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("it must be one character other than a quote, or 'tab'")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("it must be a text encoding, such as utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("every", "backfill", "query_delay", "query_timeout")
    @classmethod
    def _polling_duration(cls, duration: str | None) -> str | None:
        if duration is not None:
            durations.seconds(duration)
        return duration

    @field_validator("scrape", mode="before")
    @classmethod
    def _addresses(cls, given: Any) -> Any:
        """A variable holds several with spaces between them."""
        return re.split(r"\s+(?=https?://)", given.strip()) if isinstance(given, str) else given or ()

    @field_validator("query", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        texts = [given] if isinstance(given, str) else given
        if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
            return given
        queries = {name.strip(): expression for name, _, expression in (text.partition("=") for text in texts)}
        if len(queries) < len(texts):
            raise ValueError("each query needs a name of its own")
        return queries

    @field_validator("query")
    @classmethod
    def _named_queries(cls, queries: dict[str, str]) -> dict[str, str]:
        for name, expression in queries.items():
            if not _METRIC_NAME.fullmatch(name) or expression.strip()[:1] in ("", "="):
                raise ValueError(
                    "write NAME=EXPR, as in 'load=node_load1', with only letters, digits and _ in the name"
                )
        return {name: expression.strip() for name, expression in queries.items()}

    @field_validator("prometheus_tenant")
    @classmethod
    def _fits_a_header(cls, tenant: SecretStr | None) -> SecretStr | None:
        if tenant and not re.fullmatch("[!-~]+", tenant.get_secret_value()):
            raise ValueError("it must be one word of ASCII text")
        return tenant

    @field_validator("prometheus_ca_file", "prometheus_cert_file", "prometheus_key_file")
    @classmethod
    def _certificates_at_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @property
    def is_polled(self) -> bool:
        return bool(self.scrape or self.prometheus or self.query or self.backfill)
