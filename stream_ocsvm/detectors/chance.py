"""Whether a count is further from its usual rate than chance explains.

A window has k events in an exposure n: records in one window, or errors among n records. Earlier windows had K in N.
If the rate is the same, the signed root of the likelihood ratio for two Poisson counts,

    z = ±√(2 [k ln(k / e) + K ln(K / E)]),   e = n (k + K) / (n + N),   E = k + K − e,

is close to a standard normal even for small counts, and allows for K being 0. Real traffic varies more than that,
so z is divided by the root of its own mean square, the dispersion.
"""

from math import log, sqrt
from typing import NamedTuple

from msgspec import Struct

RUN = 3  # windows that are also judged together, for a change too small for one to show
LEAST_RATIO = 1.5  # to the usual rate, either way; what is subtler is left to the models
LEAST_PART = 1.5  # the z that a run's last window must have itself
KEEP_DISPERSION = 0.99  # from one window to the next
LARGEST_SQUARE = 25  # times the dispersion
LAPSE = 10  # times `adapt_after` without a departure, after which earlier ones are forgotten


def surprise(k: float, n: float, usual_k: float, usual_n: float) -> float:
    """Return z, as above."""
    expected = n * (k + usual_k) / (n + usual_n)
    deviance = k * log(k / expected) if k else 0.0
    if usual_k > 1e-9:
        deviance += usual_k * log(usual_k * (n + usual_n) / (usual_n * (k + usual_k)))
    if deviance <= 0:
        return 0.0
    return sqrt(2 * deviance) if k > expected else -sqrt(2 * deviance)


class Seen(Struct, array_like=True, gc=False):
    """A window that waits to be learned, since the next ones may show it to be the start of a fault."""

    k: int
    n: int
    z: float = 0.0
    run_z: float = 0.0
    is_held: bool = False
    is_plain: bool = True  # neither it nor its run departed, so it tells of the dispersion


class Departure(NamedTuple):
    z: float  # allowing for the dispersion
    is_gross: bool  # by at least `LEAST_RATIO`


NO_DEPARTURE = Departure(0.0, False)


class Rate(Struct, array_like=True):
    """What is usual for one count of one key."""

    k: float = 0.0  # K and N, which fade
    n: float = 0.0
    total: int = 0  # all events ever
    weight: float = 0.0  # of the two sums of squares
    squares: float = 0.0
    run_squares: float = 0.0
    recent: list[Seen] = []
    held: int = 0  # windows that alerted
    span: tuple[float, float] | None = None  # of their rates
    accepted: tuple[float, float] | None = None
    calm: int = 0  # windows since the last departure
    wary: int = 0  # windows still to be held after it, since a fault does not show in every one
    was_unforeseen: bool = False  # the start of that fault

    @property
    def usual(self) -> float:
        return self.k / self.n if self.n else 0.0

    @property
    def latest(self) -> float:
        return self.recent[-1].k / self.recent[-1].n

    @property
    def is_held(self) -> bool:
        return self.recent[-1].is_held

    @property
    def persistence(self) -> float:
        """0 if windows depart independently, and up to `RUN` - 1 if neighbours depart alike."""
        return max(self.run_squares / self.squares - 1, 0.0) if self.squares > self.weight else 0.0

    def dispersion(self, squares: float, may_be_regular: bool) -> float:
        """An excess over Poisson counts beyond its standard error, and is padded while few windows have shown it.

        A shortfall counts only if it is large.
        """
        if not self.weight:
            return 1.0
        mean = squares / self.weight
        if mean > 1:
            return 1 + max(mean - 1 - sqrt(2 / self.weight), 0.0) * (1 + 20 / self.weight)
        return min(max(3 * mean, 0.1), 1.0) if may_be_regular else 1.0

    def see(self, k: int, n: int, may_be_regular: bool = False) -> Departure:
        """Take in a window, and return how far it departs, alone or with those just before it."""
        self.total += k
        self.calm += 1
        if is_held := self.wary > 0:
            self.wary -= 1
        usual_k, usual_n, recent = self.k, self.n, self.recent
        if not usual_n:
            recent.append(Seen(k, n, is_plain=False))
            return NO_DEPARTURE
        run_k, run_n, is_plain = k, n, True
        for earlier in recent:
            run_k += earlier.k
            run_n += earlier.n
            if earlier.is_held:
                is_plain = False
        z = surprise(k, n, usual_k, usual_n)
        recent.append(Seen(k, n, z, surprise(run_k, run_n, usual_k, usual_n), is_held, is_plain))
        return self._departure(may_be_regular) if may_be_regular or abs(z) >= LEAST_PART else NO_DEPARTURE

    def _departure(self, may_be_regular: bool) -> Departure:
        seen = self.recent[-1]
        z = seen.z / sqrt(self.dispersion(self.squares, may_be_regular))
        if abs(z) < LEAST_PART:
            return NO_DEPARTURE
        if abs(seen.z) >= max(abs(earlier.z) for earlier in self.recent) / 2:  # or else a fault has just ended
            run_z = seen.run_z / sqrt(self.dispersion(self.run_squares, may_be_regular))
            z = run_z if run_z / z > 1 else z
        return Departure(z, not self.usual / LEAST_RATIO < self.latest < self.usual * LEAST_RATIO)

    def without_events(self) -> "Rate":
        """Return the rate of something that has never come in the same windows."""
        return Rate(n=self.n, recent=[Seen(0, seen.n, is_plain=False) for seen in self.recent])

    def is_accepted(self) -> bool:
        return self.accepted is not None and self.accepted[0] <= self.latest <= self.accepted[1]

    def excuse(self) -> None:
        """The latest window departed, but as it often does. It moves the usual rate, and not the dispersion."""
        self.calm = self.wary = 0
        for seen in self.recent:
            seen.is_plain = False

    def hold(self) -> None:
        """Keep the latest windows from being learned."""
        low, high = self.span or (self.usual, self.usual)
        self.held, self.span, self.calm = self.held + 1, (min(low, self.latest), max(high, self.latest)), 0
        self.wary = 2 * RUN
        for seen in self.recent:
            seen.is_held = True

    def accept(self) -> None:
        """Let the rates that were held, and those between them and the usual one, pass from now on."""
        if self.span:
            low, high = self.accepted or self.span
            self.accepted = min(low, self.span[0] / LEAST_RATIO), max(high, self.span[1] * LEAST_RATIO)
            self.held, self.span, self.wary = 0, None, 0

    def learn(self, memory: float, adapt_after: float) -> None:
        """Learn the window that no later run will include."""
        if self.calm > LAPSE * adapt_after:
            self.held, self.span, self.accepted = 0, None, None
        recent = self.recent
        while len(recent) >= RUN:
            seen = recent.pop(0)
            if not seen.is_held:
                keep = 1 - 1 / memory
                self.k, self.n = keep * self.k + seen.k, keep * self.n + seen.n
                if seen.is_plain:
                    self._learn_dispersion(seen.z * seen.z, seen.run_z * seen.run_z)

    def _learn_dispersion(self, square: float, run_square: float) -> None:
        if square > LARGEST_SQUARE or run_square > LARGEST_SQUARE:
            # One wild window in the warm-up counts for little, but bursts that keep coming raise the cap in turn.
            cap = LARGEST_SQUARE * max(max(self.squares, self.run_squares) / (self.weight or 1.0), 1.0)
            square, run_square = min(square, cap), min(run_square, cap)
        self.weight = KEEP_DISPERSION * self.weight + 1
        self.squares = KEEP_DISPERSION * self.squares + square
        self.run_squares = KEEP_DISPERSION * self.run_squares + run_square
