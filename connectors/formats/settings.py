"""The settings that say where records come from and how they are written."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, SecretStr, field_validator

from stream_ocsvm.config import Names, durations

Format = Literal["auto", "json", "csv", "spaces", "prometheus", "influx", "otlp", "access-log"]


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
    scrape: SecretStr | None = Field(default=None, description="URL of an exporter, or of /federate, to poll.")
    every: str = Field(default="15s", description="Time between scrapes.")
    scrape_token: SecretStr | None = Field(default=None, description="Bearer token to send with each scrape.")
    scrape_token_file: Path | None = Field(default=None, description="File that holds a bearer token for --scrape.")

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

    @field_validator("every")
    @classmethod
    def _every_is_a_duration(cls, every: str) -> str:
        durations.seconds(every)
        return every
