"""What is usual for one key's windows."""

from collections.abc import Iterator

from msgspec import Struct, field

from .chance import RUN, Rate
from .tallies import OTHER

SHORT_MEMORY, LONG_MEMORY = 30, 200  # windows; traffic drifts faster than its make-up does


class Field(Struct, array_like=True):
    """What is usual for one numeric field of a key."""

    tail: Rate = field(default_factory=Rate)  # of values above the ceiling
    peaks: list[float] = []
    mean: float = 0.0  # of single values, as is the variance
    variance: float = 0.0


class Category(Struct, array_like=True):
    """What is usual for one category of a key."""

    by_value: dict[str, Rate] = {}
    records: int = 0

    @property
    def is_id(self) -> bool:
        return OTHER in self.by_value


class Usual(Struct):
    """What is usual for one key's windows."""

    windows: int = 0
    count: Rate = field(default_factory=Rate)
    fields: dict[str, Field] = {}
    categories: dict[str, Category] = {}

    def rates(self) -> Iterator[Rate]:
        yield self.count
        yield from (own.tail for own in self.fields.values())
        yield from (rate for own in self.categories.values() for rate in own.by_value.values())

    def accept(self) -> None:
        """Accept the departures that came last."""
        held = [rate for rate in self.rates() if rate.held]
        for rate in held:
            if rate.calm <= min(other.calm for other in held) + RUN:
                rate.accept()
