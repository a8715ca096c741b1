"""What a view such as "mean:8+spread:8" means: the aspects of each field that one model looks at."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from . import durations
from .parameters import suggestion

MAX_LAG = 1024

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
}
SEASONAL = ("daily", "weekly")  # these may be smoothed, and so take a horizon or none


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
        raise ValueError(f"there is no aspect {kind!r}; choose from {', '.join(WORDING)}.{suggestion(kind, WORDING)}")
    if kind == "value" and horizon:
        raise ValueError("'value' takes no horizon")
    if kind in ("value", *SEASONAL) and not horizon:
        return Aspect(name, kind)
    records = int(horizon) if horizon.isdecimal() else 0
    if kind in ("change", "lag") and not 1 <= records <= MAX_LAG:
        raise ValueError(f"{kind!r} takes 1 to {MAX_LAG} records, as in '{kind}:1'")
    if not horizon or (horizon.isdecimal() and not records):
        raise ValueError(f"{kind!r} takes a number of records or a duration, as in '{kind}:8' or '{kind}:5m'")
    return Aspect(name, kind, *durations.amount(records or horizon))


@lru_cache(maxsize=256)
def aspects_of(view: str) -> tuple[Aspect, ...]:
    return tuple(_aspect(name.strip().lower()) for name in view.split("+"))
