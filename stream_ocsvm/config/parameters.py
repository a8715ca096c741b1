"""Each model parameter's range, default and help text, shared by the estimators, settings and flags."""

import difflib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stream_ocsvm.errors import SettingsError

from . import durations

MAX_BUDGET = 16_384  # its Gram matrix takes 1 GiB
MAX_FEATURES = 1024
MAX_WARMUP = 1_000_000

# `adapt_after="auto"` is this many records or, where they have times, this many seconds if that comes first.
AUTO, ADAPT_RECORDS, ADAPT_SECONDS = "auto", 5_000, 86_400.0


def _none_if_spelt(value: Any) -> Any:
    """TOML, flags and environment variables have no null."""
    return None if isinstance(value, str) and value.strip().lower() in ("none", "null", "never") else value


def _number_or(read_text: Callable[[str], float], accepts: Callable[[float], bool], wanted: str) -> BeforeValidator:
    def validate(value: Any) -> Any:
        if (value := _none_if_spelt(value)) is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError):
            read_text(str(value))
            return value
        if not accepts(number):
            raise ValueError(f"it must be {wanted}")
        return int(number) if number.is_integer() else number

    return BeforeValidator(validate)


Span = Annotated[
    int | float | str | None,
    _number_or(durations.seconds, lambda n: 1 <= n < 1e18, "at least 1 record, a duration such as '2h', or none"),
]
Patience = Annotated[
    int | float | str | None,
    _number_or(
        lambda text: text == AUTO or durations.seconds(text),
        lambda n: 0 <= n < 1e18,
        "0 or more records, a duration such as '2h', auto or none",
    ),
]
Rate = Annotated[
    float | str | None,
    _number_or(durations.per_second, lambda n: 0 < n < 0.5, "above 0 and below 0.5, a rate such as '1/day', or none"),
]
OrNone = BeforeValidator(_none_if_spelt)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name that is closest, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def describe(error: ValidationError, known: Iterable[str]) -> str:
    """Put pydantic's findings into sentences."""
    sentences = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "extra_forbidden":
            sentences.append(f"There is no setting {name!r}.{suggestion(name, known)}")
        else:
            sentences.append(f"{name} cannot be {problem['input']!r}: {cause}." if name else f"{cause.rstrip('.')}.")
    return " ".join(sentences)


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    is_smoothed: ClassVar[bool] = False
    is_forecast: ClassVar[bool] = False

    nu: float = Field(
        default=0.5, ge=0, le=1, description="Most weight left outside the boundary; 0 is the hard margin."
    )
    kernel: Literal["laplacian", "rbf", "linear", "poly"] = Field(default="laplacian", description="The kernel.")
    gamma: Annotated[Annotated[float, Field(gt=0)] | None, OrNone] = Field(
        default=None, description="The kernel's γ, applied to the scaled features; none takes it from the data."
    )
    degree: int = Field(default=3, ge=1, le=10, description="Degree of the polynomial kernel.")
    coef0: float = Field(default=0.0, ge=0, le=1e6, description="Constant term of the polynomial kernel.")
    budget: int = Field(default=128, ge=2, le=MAX_BUDGET, description="Most points kept, so most support vectors.")
    half_life: Span = Field(
        default=50_000, description="Records, or a duration, after which a record counts half; none never forgets."
    )
    alert_rate: Rate = Field(
        default=0.001,
        description="Share of a normal stream that alerts, or a rate such as 1/day; none keeps the textbook offset.",
    )
    adapt_after: Patience = Field(
        default=AUTO,
        description="Records, or a duration, of anomalies that make a new normal. auto is 5000 records or a day; "
        "0 learns all; none follows no change, however slow.",
    )
    warmup: int = Field(default=256, ge=0, le=MAX_WARMUP, description="Records learned before the first verdict.")
    scale: bool = Field(default=True, description="Divide each feature by its typical deviation.")
    tol: float = Field(default=1e-3, ge=1e-10, le=0.1, description="Relative tolerance of the KKT conditions.")

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build from values, raising `SettingsError` with a readable message."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise SettingsError(describe(error, cls.model_fields)) from None

    def timed(self) -> list[str]:
        """Name the settings that cannot do without the records' own time."""
        values = {"half_life": self.half_life, "alert_rate": self.alert_rate, "adapt_after": self.adapt_after}
        return [name for name, value in values.items() if isinstance(value, str) and value != AUTO]

    def adapt_limits(self) -> tuple[float, float]:
        """`adapt_after` in records and in seconds. The first to be reached counts, and either may be infinite."""
        return (ADAPT_RECORDS, ADAPT_SECONDS) if self.adapt_after == AUTO else durations.limits(self.adapt_after)


class SmoothedParameters(Parameters):
    """For a model of running means. Those move by small steps even in a fault, so that is no sign of wandering."""

    is_smoothed = True


class SurpriseParameters(SmoothedParameters):
    """For a model of a forecaster's surprises, with `adapt_after=None`.

    The forecaster decides on new normals. The model accepts none, yet goes on learning how large surprises are.
    """

    is_forecast = True


DEFAULTS = Parameters.model_construct()

# These describe a single machine. An ensemble chooses them for each of its members.
OF_ONE_MACHINE = ("nu", "kernel", "gamma", "degree", "coef0", "scale")


def require_ensemble(parameters: Parameters) -> None:
    """Raise `SettingsError` unless an ensemble can have these parameters."""
    for name in OF_ONE_MACHINE:
        if (value := getattr(parameters, name)) != getattr(DEFAULTS, name):
            raise SettingsError(
                f"{name} cannot be {value!r} in an ensemble, whose members choose their own. "
                "Leave it out, or use OneClassSVM or `algorithm=ocsvm`."
            )
    if parameters.alert_rate is None:
        raise SettingsError(
            "alert_rate cannot be none in an ensemble, which has no textbook offset. "
            "Give a rate, or use OneClassSVM or `algorithm=ocsvm`."
        )
