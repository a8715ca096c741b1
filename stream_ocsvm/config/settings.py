"""The monitor's settings: the model's parameters, and how records become features and incidents."""

import math
import re
from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, ValidationInfo, field_validator, model_validator

from . import durations, zones
from .parameters import OF_ONE_MACHINE, OrNone, Parameters, Span, require_ensemble
from .presets import PRESETS, Preset
from .views import SURPRISE, aspects_of, checked_period, parameters_of

Emit = Literal["alerts", "incidents", "updates", "all"]

# What has been learned depends on these, so saved state cannot go on under other values.
STRUCTURAL = (
    "algorithm", "nu", "kernel", "gamma", "degree", "coef0", "budget", "scale",
    "fields", "key", "views", "counters", "window", "categories",
)  # fmt: skip

# With the view "surprise", records that have no time count as this many seconds apart, which paces these spans.
PACE = 60.0
PACED_SPANS = ("adapt_after", "close_after")


def _split(value: Any) -> Any:
    """A list may be written as "a,b"."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def pairs(value: Any) -> Any:
    """And a table as "a=1,b=2". TOML reads the dotted name a.b as a table within a table."""
    if isinstance(value, str):
        if value.strip().lower() == "none":
            return {}
        if not all("=" in part for part in _split(value)):
            raise ValueError("write it as field=value, with commas between fields, or as none")
        return {name.strip(): given.strip() for name, _, given in (part.rpartition("=") for part in _split(value))}
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for name, given in value.items():
        flat |= (
            {f"{name}.{part}": leaf for part, leaf in pairs(given).items()}
            if isinstance(given, dict)
            else {name: given}
        )
    return flat


def _amount_or_percentage(value: Any) -> float | str:
    is_percentage = isinstance(value, str) and value.strip().endswith("%")
    try:
        number = float(value.strip()[:-1] if is_percentage else value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("it must be 0 or more, in the field's units or as a percentage such as '5%'")
    return f"{number:g}%" if is_percentage else number


def _periods(value: Any) -> Any:
    """A period that names no field is that of all."""
    is_table = isinstance(value, dict) or (isinstance(value, str) and ("=" in value or not value.strip()))
    return pairs(value) if is_table else {"*": value}


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Tolerance = Annotated[float | str, BeforeValidator(_amount_or_percentage)]
Period = Annotated[float | str, BeforeValidator(checked_period)]


class MonitorSettings(Parameters):
    __module__ = "stream_ocsvm"  # what a pickle names

    preset: Annotated[Preset | None, OrNone] = Field(
        default=None, description="Start from settings made for this kind of data."
    )
    algorithm: Literal["ensemble", "ocsvm", "svdd"] = Field(
        default="ensemble",
        description="Three one-class SVMs, one, or SVDD. Giving nu, kernel, gamma or the like makes the default ocsvm.",
    )
    fields: Names = Field(default=(), description="Fields to watch, nested ones by dotted name. Default: all numeric.")
    ignore: Names = Field(default=(), description="Fields to leave out.")
    key: Annotated[str | None, OrNone] = Field(
        default=None, description="Field or label, or several as a,b, whose every value gets its own model."
    )
    per_series: bool = Field(
        default=False, description="On telemetry, make each series a key, and not each host or target."
    )
    max_keys: int = Field(default=10_000, ge=1, description="Most keys kept; a new one then needs an idle one to go.")
    expire_after: Span = Field(
        default="7d", description="A duration, or a number of records, after which an unheard key or field is idle."
    )
    time: Annotated[str | None, OrNone] = Field(
        default=None, description="Field that holds each record's time. Default: found by its name or form."
    )
    time_format: Annotated[str | None, OrNone] = Field(
        default=None,
        description="strptime format of the time, if it is neither ISO 8601 nor an epoch. "
        "'day-first' or 'month-first' settles a date's order, and 'spreadsheet' reads serial dates.",
    )
    timezone: Annotated[str | None, OrNone] = Field(
        default=None,
        description="Zone that seasons follow and that a time with no zone is read in, such as Europe/Paris.",
    )
    window: Annotated[str | None, OrNone] = Field(
        default=None, description="Judge one row for each key and window of this duration, not each record."
    )
    lateness: Annotated[str | None, OrNone] = Field(
        default=None,
        description="How long a window waits for late records, as a duration or 0. Default: one window, at most 10s.",
    )
    categories: Names = Field(default=(), description="Fields to watch as names, not numbers.")
    views: Names = Field(
        default=("value",),
        min_length=1,
        max_length=16,
        description="One model for each view of the fields, such as value, mean:8, spread:1h or daily.",
    )
    period: Annotated[dict[str, Period], BeforeValidator(_periods)] = Field(
        default={},
        description="A waveform's cycle, in records or as a duration, or field=length for each. Default: found.",
    )
    counters: Names = Field(default=(), description="Fields that count upward and are watched as a rate.")
    tolerance: Annotated[dict[str, Tolerance], BeforeValidator(pairs)] = Field(
        default={},
        description="How far from its expected value a field may be without alerting, as field=amount or field=5%.",
    )
    direction: Annotated[dict[str, Literal["up", "down", "both"]], BeforeValidator(pairs)] = Field(
        default={}, description="The way in which a field must move to alert, as field=up or field=down."
    )
    confirm: str = Field(default="1/1", description="k/n opens an incident once k of a key's last n records alert.")
    close_after: Span = Field(
        default=20, description="Records, or a duration, without an alert that close an incident."
    )
    silence_after: Span = Field(
        default=None,
        description="Open an incident for a key unheard for this duration, or this many records of others.",
    )

    frozen: bool = Field(
        default=False, description="Judge against the fitted or stored models, and teach them nothing."
    )

    _preset: str | None = None
    _from_preset: frozenset[str] = frozenset()

    @field_validator("views")
    @classmethod
    def _known_views(cls, views: tuple[str, ...]) -> tuple[str, ...]:
        return tuple("+".join(aspect.name for aspect in aspects_of(view)) for view in views)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            zones.named(name)
        return name

    @field_validator("window", "lateness", mode="before")
    @classmethod
    def _duration(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name == "lateness" and re.fullmatch(r"0+\s*[a-z]*", str(value)):
            return "0s"
        if str(value).strip().lower() not in ("none", "null", "never"):
            durations.seconds(str(value))
        return value

    @field_validator("confirm")
    @classmethod
    def _k_of_n(cls, confirm: str) -> str:
        match = re.fullmatch(r"\s*(\d{1,5})\s*(?:/|of)\s*(\d{1,5})\s*", confirm)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= 10_000:
            raise ValueError("write it as k/n, such as 3/5, with 1 ≤ k ≤ n ≤ 10000")
        return f"{match[1]}/{match[2]}"

    @model_validator(mode="after")
    def _algorithm_fits(self) -> Self:
        is_one_machine = self.alert_rate is None or self.model_fields_set.intersection(OF_ONE_MACHINE)
        if is_one_machine and "algorithm" not in self.model_fields_set:
            vars(self)["algorithm"] = "ocsvm"  # still as a default, which stored state overrides
        elif self.algorithm == "ensemble":
            require_ensemble(self)
        return self

    @model_validator(mode="after")
    def _no_contradiction(self) -> Self:
        if both := set(self.fields) & {*self.ignore, *self.key_fields(), self.time}:
            raise ValueError(f"{both.pop()!r} is in fields, but is also ignored, the key or the time; keep it in one")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _under_preset(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        name = given.get("preset") if isinstance(given, dict) else None
        if not isinstance(name, str) or name not in PRESETS:
            return validate(given)
        settings = validate(PRESETS[name] | given)
        settings._preset, settings._from_preset = name, frozenset(PRESETS[name].keys() - given.keys())
        return settings

    def key_fields(self) -> list[str]:
        return list(_split(self.key or ""))

    def confirmation(self) -> tuple[int, int]:
        """Return k and n of `confirm`."""
        needed, among = self.confirm.split("/")
        return int(needed), int(among)

    def zone(self) -> tzinfo | None:
        return zones.named(self.timezone) if self.timezone else None

    def window_seconds(self) -> float | None:
        return durations.seconds(self.window) if self.window else None

    def lateness_seconds(self) -> float | None:
        """None leaves the allowance to its default."""
        if self.lateness is None:
            return None
        return 0.0 if self.lateness == "0s" else durations.seconds(self.lateness)

    def timed(self) -> list[str]:
        """`expire_after` is not among them: without times it is merely idle."""
        spans = [name for name in ("window", "close_after", "silence_after") if isinstance(getattr(self, name), str)]
        views = [f"the view {view!r}" for view in self.views if any(part.uses_time for part in aspects_of(view))]
        return super().timed() + spans + views

    def can_do_without_time(self) -> bool:
        """Whether records with no time are still judged as the settings ask, by some view at least."""
        views = list(map(aspects_of, self.views))
        spans = set(self.timed()) & set(MonitorSettings.model_fields)
        if SURPRISE in self.views:
            spans -= set(PACED_SPANS)
        has_duration = any(part.is_timed for view in views for part in view)
        is_any_timeless = any(not any(part.needs_time for part in view) for view in views)
        return not spans and not has_duration and is_any_timeless

    def per_view(self) -> list[Parameters]:
        """The parameters of each view's model. The views share `alert_rate` evenly."""
        values = {name: getattr(self, name) for name in Parameters.model_fields}
        rate, views = self.alert_rate, len(self.views)
        if rate is not None and views > 1:
            values["alert_rate"] = (
                f"1/{views / durations.per_second(rate):.9f}s" if isinstance(rate, str) else rate / views
            )
        return [parameters_of(view, values) for view in self.views]

    def from_preset(self, preset: str, names: Iterable[str]) -> Self:
        """Return a copy that knows these settings to be a preset's, so that stored models outlast a change to it."""
        copy = self.model_copy()
        copy._preset, copy._from_preset = preset, frozenset(names)
        return copy

    def preset_name(self) -> str | None:
        return self._preset

    def overridden(self, **values: Any) -> "MonitorSettings":
        if self.preset is not None and self.preset == self._preset:
            return MonitorSettings.checked(**self.chosen() | values)
        settings = MonitorSettings.checked(**self.given() | values)
        return settings.from_preset(self._preset, self._from_preset - values.keys()) if self._preset else settings

    def given(self) -> dict[str, Any]:
        """The settings that were not left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set & set(MonitorSettings.model_fields)}

    def chosen(self) -> dict[str, Any]:
        """Those of them that did not come from a preset."""
        return {name: value for name, value in self.given().items() if name not in self._from_preset}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An older pickle lacks the settings that came later."""
        blank = self.model_construct().__getstate__()
        state = state | {name: blank[name] | (state[name] or {}) for name in ("__dict__", "__pydantic_private__")}
        super().__setstate__(state)
