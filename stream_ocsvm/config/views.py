"""What a view such as "mean:8+spread:8" means: the aspects of each field that one model looks at."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from . import durations
from .parameters import Parameters, SmoothedParameters, SurpriseParameters, suggestion

MAX_LAG = 1024
MAX_PERIOD = 65_536  # records

# The kinds of aspect, in the engine's order, and how an explanation words each.
WORDING = {
    "value": "value",
    "mean": "mean over {}",
    "spread": "variability over {}",
    "deviation": "value against its mean over {}",
    "change": "change over {}",
    "lag": "value {} earlier",
    "settled": "mean over {}, allowing for drift",
    "daily": "value for the time of day",
    "weekly": "value for the time of week",
    "surprise": "value",
}
SEASONAL = ("daily", "weekly")  # these may be smoothed, and so take a horizon or none
SURPRISE = "surprise"
MODES = "modes"
CYCLE, SPECTRUM = WAVEFORM_VIEWS = ("cycle", "spectrum")  # a stretch of one field, as one point
WHOLE_VIEWS = (MODES, *WAVEFORM_VIEWS)  # these are no aspects of single fields, and have detectors of their own

# Surprises come in their own units, and it is the forecaster that accepts a new normal.
SURPRISE_PARAMETERS = {"scale": False, "gamma": 0.01, "adapt_after": None}


@dataclass(frozen=True)
class Aspect:
    name: str  # as written, such as "mean:8"
    kind: str
    horizon: float = 0.0
    is_timed: bool = False  # the horizon counts seconds

    @property
    def needs_time(self) -> bool:
        return self.is_timed or self.kind in SEASONAL

    @property
    def uses_time(self) -> bool:
        return self.needs_time or self.kind == SURPRISE

    @property
    def is_residual(self) -> bool:
        """Whether it is the distance of the field from some baseline."""
        return self.kind in ("deviation", "settled", *SEASONAL)

    def feature_name(self, field: Any) -> Any:
        return field if self.kind == "value" else f"{field}:{self.name}"

    @property
    def wording(self) -> str:
        horizon = self.name.partition(":")[2]
        wording = WORDING[self.kind] + (", over {}" if horizon and self.kind in SEASONAL else "")
        return wording.format(horizon if self.is_timed else f"{horizon} record{'s' * (horizon != '1')}")


def _aspect(name: str) -> Aspect:
    kind, _, horizon = name.partition(":")
    if kind not in WORDING:
        known = [*WORDING, *WHOLE_VIEWS]
        remedy = "give it a view of its own." if kind in known else f"choose from {', '.join(known)}."
        raise ValueError(f"there is no aspect {kind!r}; {remedy}{suggestion(kind, set(known) - {kind})}")
    if kind in ("value", SURPRISE) and horizon:
        raise ValueError(f"{kind!r} takes no horizon")
    if kind in ("value", SURPRISE, *SEASONAL) and not horizon:
        return Aspect(name, kind)
    records = int(horizon) if horizon.isdecimal() else 0
    if kind in ("change", "lag") and not 1 <= records <= MAX_LAG:
        raise ValueError(f"{kind!r} takes 1 to {MAX_LAG} records, as in '{kind}:1'")
    if not horizon or (horizon.isdecimal() and not records):
        raise ValueError(f"{kind!r} takes a number of records or a duration, as in '{kind}:8' or '{kind}:5m'")
    return Aspect(name, kind, *durations.amount(records or horizon))


@lru_cache(maxsize=256)
def aspects_of(view: str) -> tuple[Aspect, ...]:
    if (name := view.strip().lower()) in WHOLE_VIEWS:
        return (Aspect(name, name),)
    return tuple(_aspect(name.strip().lower()) for name in view.split("+"))


def is_smoothed(view: str) -> bool:
    means = ("mean", "spread", "settled", *SEASONAL)
    return view == SURPRISE or any(aspect.horizon and aspect.kind in means for aspect in aspects_of(view))


def parameters_of(view: str, values: dict[str, Any]) -> Parameters:
    """The parameters of a view's model, some of which it has whatever the settings say."""
    if view == SURPRISE:
        return SurpriseParameters.checked(**values | SURPRISE_PARAMETERS)
    return (SmoothedParameters if is_smoothed(view) else Parameters).checked(**values)


def checked_period(period: Any) -> float | str:
    """Return a number of records or a duration."""
    try:
        records = float(period)
    except (TypeError, ValueError):
        durations.seconds(str(period))
        return str(period).strip()
    if not 2 <= records <= MAX_PERIOD:
        raise ValueError(f"a period is 2 to {MAX_PERIOD:,} records, or a duration such as '1.5s'")
    return records
