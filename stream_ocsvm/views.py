"""What a view such as "mean:8+spread:8" means: the aspects of each field that one model looks at."""

from dataclasses import dataclass
from functools import lru_cache

from . import durations
from .parameters import suggestion

MAX_LAG = 1024

# The kinds of aspect, in the engine's order, and how an explanation words each.
WORDING = {
    "value": "value",
    "mean": "mean over {}",
    "spread": "variability over {}",
    "change": "change over {}",
    "lag": "value {} earlier",
    "settled": "mean over {}, allowing for drift",
    "daily": "value for the time of day",
    "weekly": "value for the time of week",
}


@dataclass(frozen=True)
class Aspect:
    name: str  # as written, such as "mean:8"
    kind: str
    horizon: float = 0.0
    is_timed: bool = False  # the horizon counts seconds

    @property
    def needs_time(self) -> bool:
        return self.is_timed or self.kind in ("daily", "weekly")

    @property
    def wording(self) -> str:
        horizon = self.name.partition(":")[2]
        return WORDING[self.kind].format(horizon if self.is_timed else f"{horizon} record{'s' * (horizon != '1')}")


def _aspect(name: str) -> Aspect:
    kind, _, horizon = name.partition(":")
    if kind not in WORDING:
        raise ValueError(f"there is no aspect {kind!r}; choose from {', '.join(WORDING)}.{suggestion(kind, WORDING)}")
    if "{}" not in WORDING[kind]:
        if horizon:
            raise ValueError(f"{kind!r} takes no horizon")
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
