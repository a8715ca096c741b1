"""When a count's departure from its usual rate should alert, and for how long."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import MonitorSettings

from .chance import RUN, Departure, Rate
from .findings import Finding, is_tolerated

HIGHEST_RATE = 0.001  # a higher `alert_rate` makes only the models keener
TESTS = 500  # each test gets `alert_rate` over this, which leaves nearly all of it to the models
FORESEEN = 0.6  # of a departure, by a forecast that excuses it
WITHIN_RANGE = 0.8  # the same, by the top of the forecast's usual range
HUGE = 2  # times the limit


class Rules:
    """The settings, counted in windows."""

    def __init__(self, settings: MonitorSettings, width: float) -> None:
        self.settings = settings
        self.warmup = max(settings.warmup, 2 * RUN)
        rate = settings.alert_rate or HIGHEST_RATE
        chance = durations.per_second(rate) * width if isinstance(rate, str) else rate
        self.limit = -NormalDist().inv_cdf(min(chance, HIGHEST_RATE) / TESTS)  # of z
        span, is_timed = durations.amount(math.inf if settings.adapt_after is None else settings.adapt_after)
        self.adapt_after = span / width if is_timed else span


class Forecast(NamedTuple):
    """What the time context expected of a figure."""

    expected: float = math.nan
    high: float = math.nan  # the top of its usual range


@dataclass(slots=True)
class Review:
    """Collects what the tests of one window find."""

    rules: Rules
    forecasts: Mapping[str, Sequence[float]]  # by figure, the parts of a `Forecast`
    may_alert: bool
    findings: list[Finding] = field(default_factory=list)
    beyond_chance: set[str] = field(default_factory=set)  # figures, whether or not they alert
    has_adapted: bool = False

    def excess(self, departure: Departure) -> float:
        return abs(departure.z) / self.rules.limit

    def is_gross(self, departure: Departure) -> bool:
        return departure.is_gross and self.may_alert and self.excess(departure) > 1

    def forecast(self, name: str) -> Forecast:
        return Forecast(*self.forecasts.get(name, ()))

    def foresight(self, name: str, value: float, usual: float, departure: Departure) -> float:
        """Return the part of a figure's departure that was expected.

        A job that starts a little early is allowed for by the range alone. Since ordinary noise fills much of
        any range, and may take it down to 0, that counts only for a huge rise.
        """
        expected, high = self.forecast(name)
        if departure.z > HUGE * self.rules.limit and high - usual > WITHIN_RANGE * (value - usual):
            return 1.0
        return (expected - usual) / (value - usual)

    def figure_alerts(self, name: str, rate: Rate, departure: Departure) -> bool:
        """`alerts`, for a rate that is itself one of the window's figures."""
        if self.excess(departure) > 1:
            self.beyond_chance.add(name)
        if not self.is_gross(departure):
            return False
        foresight = self.foresight(name, rate.latest, rate.usual, departure)
        return self.alerts(rate, foresight, is_tolerated(self.rules.settings, name, rate.latest, rate.usual))

    def alerts(self, rate: Rate, foresight: float, is_allowed: bool) -> bool:
        """Whether a gross departure should alert. If so it is held back, for `adapt_after` in all.

        A forecast comes to follow a long fault, so it excuses nothing in one whose start it missed.
        """
        if not rate.is_held:
            rate.was_unforeseen = not foresight > 1 - FORESEEN
        elif rate.was_unforeseen:
            foresight = 0.0
        if foresight > FORESEEN or is_allowed or rate.is_accepted():
            rate.excuse()
            return False
        if self.rules.adapt_after:
            rate.hold()
            if rate.held >= self.rules.adapt_after:
                rate.accept()
                self.has_adapted = True
        return True
