"""Every setting of the command line, and where each may come from: flags, variables, a file, a preset."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from stream_ocsvm import SettingsError
from stream_ocsvm.config import Emit, MonitorSettings, OrNone, describe, suggestion

from ..formats.settings import InputSettings
from ..http.settings import HttpSettings
from ..sinks.settings import PagingSettings

ENV_PREFIX = "STREAM_OCSVM_"


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings in {file}: {error.strerror}. Check --config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{file} is not valid TOML: {error}. Write each setting as name = value.") from None
    for name in values:
        if name not in Settings.model_fields or name == "config":
            hint = suggestion(name, Settings.model_fields.keys() - {"config"}) or " See docs/reference.md."
            raise SettingsError(f"There is no setting {name!r}, which {file} gives.{hint}")
    return values


class _File(PydanticBaseSettingsSource):
    """The TOML file that a source of higher rank has named."""

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        return self().get(field_name), field_name, False

    def __call__(self) -> dict[str, Any]:
        name = self.current_state.get("config")
        return _read_toml(Path(name).expanduser()) if name else {}


class RunSettings(BaseModel):
    config: Path | None = Field(default=None, description="TOML file of settings, named as the flags are.")
    model: Annotated[Path | None, OrNone] = Field(default=None, description="Saved model to start from.")
    state: Annotated[Path | None, OrNone] = Field(default=None, description="File to resume from and checkpoint to.")
    checkpoint_every: float = Field(default=30, gt=0, le=86_400, description="Seconds between checkpoints.")
    emit: Emit = Field(
        default="alerts", description="A line for each alert, each incident's start and end, its updates too, or all."
    )
    style: Literal["auto", "json", "text"] = Field(
        default="auto", description="JSON Lines or readable text; auto gives text on a terminal."
    )
    strict: bool = Field(default=False, description="Stop at the first bad record instead of skipping it.")

    @field_validator("model", "state")
    @classmethod
    def _home_expanded(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path))


class Settings(MonitorSettings, RunSettings, InputSettings, PagingSettings, HttpSettings, BaseSettings):
    """Only what was given is in `model_fields_set`, so a default never overrides a saved model's value."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        enable_decoding=False,  # a variable gives a list as a flag does: "a,b"
        hide_input_in_errors=True,
    )

    kafka: dict[str, Any] = Field(default={}, repr=False, description="The Kafka daemon's table, which it validates.")

    def for_monitor(self) -> MonitorSettings:
        """The monitor's part of what was given."""
        return self.overridden()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, _File(settings_cls)

    @classmethod
    def checked(cls, **flags: Any) -> Self:
        """Gather the settings from all sources, raising `SettingsError` with a readable message."""
        _refuse_misspelt_variables()
        try:
            return cls(**flags)
        except ValidationError as error:
            raise SettingsError(_without_secrets(error)) from None


def _without_secrets(error: ValidationError) -> str:
    """A message usually repeats the wrong value, which it must not do for these."""
    for problem in error.errors():
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if name == "kafka":
            return f"kafka must be a table: write [kafka] in the file, or set {ENV_PREFIX}KAFKA__TOPICS and the like."
        if name in Settings.model_fields and SecretStr in types_in(Settings.model_fields[name].annotation):
            return f"{name} cannot be used: {problem['msg'].removeprefix('Value error, ')}."
    return describe(error, Settings.model_fields)


def types_in(annotation: Any) -> list[Any]:
    """An annotation, and all those within it."""
    return [annotation, *(inner for part in get_args(annotation) for inner in types_in(part))]


def _refuse_misspelt_variables() -> None:
    """Only near misses count, since Kubernetes sets variables such as STREAM_OCSVM_PORT by itself."""
    for variable in os.environ:
        name = variable.upper().removeprefix(ENV_PREFIX).lower().partition("__")[0]
        if not variable.upper().startswith(ENV_PREFIX) or name in Settings.model_fields:
            continue
        for close in difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0.8):
            raise SettingsError(f"There is no setting for {variable}. Did you mean {ENV_PREFIX}{close.upper()}?")
