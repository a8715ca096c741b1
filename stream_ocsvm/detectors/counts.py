"""Judges windows: their figures with the models, and each of their counts against what is usual for the key.

A model sees a share of 3 in 30 as it sees one of 300 in 3,000. So a gross departure of a count alerts by itself, and a
model's alert that chance explains is withdrawn.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import DEFAULTS, MAX_FEATURES
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.config.views import SURPRISE
from stream_ocsvm.gathering.figures import COUNT, HIGH, HIGH_LEVEL, MEAN, Window, figure_name
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.gathering.tallies import MOST_NAMES, OTHER, Distribution
from stream_ocsvm.gathering.windows import Windows
from stream_ocsvm.model.model import Model
from stream_ocsvm.records import History, Key, any_covers

from .categories import IdWarning
from .chance import NO_DEPARTURE, RUN, Departure, Rate, surprise
from .contract import Detector, Expectation, Findings, Objection, Reason, percent, reason
from .forecast import Forecast
from .tolerance import Tolerance
from .views import Views, ViewsState

SHORT_MEMORY, LONG_MEMORY = 30, 200  # windows; traffic drifts faster than its make-up does
HIGHEST_RATE = 0.001  # a higher `alert_rate` makes only the models keener
TESTS = 500  # each test gets `alert_rate` over this, which leaves nearly all of it to the models
FORESEEN = 0.6  # of a departure, by a forecast that excuses it
WITHIN_RANGE = 0.8  # the same, by the top of the forecast's usual range
HUGE = 2  # times the limit
DEEP_FALL, DEEP_FALL_WEIGHT = 3, 1.6  # to under a third; about how much more that is in logarithms than in roots
REGULAR_FROM = 5  # records a window, from which traffic can be told to be steadier than chance
PEAKS = 32  # windows whose largest values set the ceiling
CEILING_LEVEL = 0.8  # among those, so that one window in five reaches it however many values it has
LEAST_TAIL = 0.01  # of a window's values
WILDEST_VARIANCE = 25  # times the usual one; one wild value must not hide every change of the mean for long
NOVELTY_CHANCE = 0.05  # a new value alerts if it is less likely than this to be an old one that had not yet come
NOVELTY_EXCESS = 1.01  # of a value that alerts only for being new
FADED = 0.01  # of a record; a value with less gives up its place when room is needed


class Field(Struct, array_like=True):
    """What is usual for one numeric field of a key."""

    tail: Rate = msgspec.field(default_factory=Rate)  # of values above the ceiling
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
    count: Rate = msgspec.field(default_factory=Rate)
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


@dataclass(slots=True)
class CountsState:
    usual: Usual
    figures: ViewsState


class Counts(Detector[CountsState]):
    name = "counts"

    def __init__(self, settings: MonitorSettings, gatherer: Windows) -> None:
        super().__init__(settings, gatherer)
        self._figures, self._id_warning = gatherer.figures, IdWarning()
        self._views = (Forecast if Forecast.has_views(settings) else Views)(settings, gatherer)
        self._rules = Rules(settings, self.tolerance, gatherer.width)

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return isinstance(gatherer, Windows)

    def start(self, key: Key) -> CountsState:
        return CountsState(Usual(), self._views.start(key))

    def judge(self, rows: Rows, states: Sequence[CountsState], wants_bands: bool) -> Findings:
        has_forecasts = SURPRISE in self.settings.views
        found = self._views.judge(rows, [state.figures for state in states], wants_bands or has_forecasts)
        bands = found.bands if has_forecasts else None
        for row, (window, owner) in enumerate(zip(rows.gathered, rows.owners.tolist(), strict=True)):
            ranges = zip(bands.expected[row].tolist(), bands.high[row].tolist(), strict=True) if bands else ()
            usual = deepcopy(states[owner].usual) if self.settings.frozen else states[owner].usual
            review = self._review(window, usual, dict(zip(self.fields, ranges, strict=False)), may_alert=True)
            if row in found.because:
                if reasons := [own for own in found.because[row] if _stands(own, window, usual, review)]:
                    found.because[row] = list(map(self._worded, reasons))
                else:
                    found.withdraw(row, "chance")
            if review.objections:
                found.objections[row] = review.objections
            if review.has_adapted:
                found.adapted.add(row)
            elif row in found.adapted and any(rate.wary for rate in usual.rates()):
                found.adapted.remove(row)  # a model has got used to it, but the counts have not
        if wants_bands and found.bands:
            shares = [column for column, name in enumerate(self.fields) if self._figures.share_of(name)]
            for part in found.bands:
                part[:, shares] = part[:, shares].clip(0, 1)
        return found

    def _review(
        self, window: Window, usual: Usual, forecasts: Mapping[str, Sequence[float]], may_alert: bool
    ) -> "Review":
        """Test and then learn each count in a window."""
        review = Review(self._rules, forecasts, may_alert and usual.windows >= self._rules.warmup)
        usual.windows += 1
        if window.is_whole:
            _review_size(window.size, usual, review)
        for name, values in window.numbers.items():
            if name not in usual.fields and len(usual.fields) < MAX_FEATURES:
                usual.fields[name] = Field()
            if name in usual.fields:
                _review_tail(name, values, usual.fields[name], review)
        for name in window.names:
            if name not in usual.categories:
                usual.categories[name] = Category()
        for name, category in usual.categories.items():
            if window.size and not any_covers(self.settings.ignore, name):
                _review_shares(name, window.names.get(name, {}), window.size, category, review)
            if category.is_id:
                self._id_warning.tell(name, window.key, MOST_NAMES)
        return review

    def _worded(self, own: Reason) -> Reason:
        share = self._figures.share_of(own["feature"])
        return own | _share_reason(*share, own["value"], max(own["expected"], 0.0)) if share else own

    def study(self, rows: Rows, states: Sequence[CountsState]) -> None:
        for window, owner in zip(rows.gathered, rows.owners.tolist(), strict=True):
            self._review(window, states[owner].usual, {}, may_alert=False)

    def fit(self, state: CountsState, history: History) -> None:
        self._views.fit(state.figures, history)

    def is_warm(self, state: CountsState) -> bool:
        return self._views.is_warm(state.figures)

    def accept(self, state: CountsState, evidence: Sequence[Any]) -> None:
        self._views.accept(state.figures, evidence)
        state.usual.accept()

    def forget(self, state: CountsState, columns: Sequence[int]) -> None:
        self._views.forget(state.figures, columns)
        for column in columns:
            state.usual.fields.pop(self._figures.field_of(self.fields[column]) or "", None)

    def export(self, state: CountsState) -> Any:
        return {"usual": state.usual, "figures": self._views.export(state.figures)}

    def restore(self, saved: Any) -> CountsState:
        figures = self._views.restore(saved["figures"]) if saved["figures"] else self._views.start(None)
        return CountsState(msgspec.convert(saved["usual"], Usual), figures)

    def borrow(self, state: CountsState, is_same_key: bool) -> CountsState:
        return CountsState(deepcopy(state.usual), self._views.borrow(state.figures, is_same_key))

    def expectations(self, state: CountsState) -> list[Expectation]:
        return self._views.expectations(state.figures)

    def models(self, state: CountsState) -> Iterable[tuple[str, Model, list[str]]]:
        return self._views.models(state.figures)


class Rules:
    """The settings, counted in windows."""

    def __init__(self, settings: MonitorSettings, tolerance: Tolerance, width: float) -> None:
        self.settings, self.tolerance = settings, tolerance
        self.warmup = max(settings.warmup, 2 * RUN)
        rate = settings.alert_rate or HIGHEST_RATE
        chance = durations.per_second(rate) * width if isinstance(rate, str) else rate
        self.limit = -NormalDist().inv_cdf(min(chance, HIGHEST_RATE) / TESTS)  # of z
        windows, seconds = settings.adapt_limits()
        self.adapt_after = min(windows, seconds / width)


class Expected(NamedTuple):
    """What the time context expected of a figure."""

    expected: float = math.nan
    high: float = math.nan  # the top of its usual range


@dataclass(slots=True)
class Review:
    """Collects what the tests of one window find."""

    rules: Rules
    forecasts: Mapping[str, Sequence[float]]  # by figure, the parts of a `Expected`
    may_alert: bool
    objections: list[Objection] = field(default_factory=list)
    beyond_chance: set[str] = field(default_factory=set)  # figures, whether or not they alert
    has_adapted: bool = False

    def excess(self, departure: Departure) -> float:
        return abs(departure.z) / self.rules.limit

    def is_gross(self, departure: Departure) -> bool:
        return departure.is_gross and self.may_alert and self.excess(departure) > 1

    def forecast(self, name: str) -> Expected:
        return Expected(*self.forecasts.get(name, ()))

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
        return self.alerts(rate, foresight, self.rules.tolerance.excuses(name, rate.latest, rate.usual))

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


def _review_size(size: int, usual: Usual, review: Review) -> None:
    rate = usual.count
    departure = rate.see(size, 1, rate.usual >= REGULAR_FROM)
    if size * DEEP_FALL < rate.usual:
        # Restless traffic varies by a factor, so its dispersion overstates how often it falls deep.
        weighed = max(departure.z * DEEP_FALL_WEIGHT, min(departure.z, rate.recent[-1].z))
        departure = departure._replace(z=weighed)
    if review.figure_alerts(COUNT, rate, departure):
        text = f"count is {size}, expected {rate.usual:.{0 if rate.usual >= 10 else 1}f}"
        told = reason(COUNT, "value", float(size), rate.usual, text)
        review.objections.append(Objection(review.excess(departure), told))
    # Where departures persist, the level itself is moving, and is followed more closely.
    rate.learn(max(SHORT_MEMORY ** (1 - rate.persistence), RUN), review.rules.adapt_after)


def _review_tail(name: str, values: Distribution, field: Field, review: Review) -> None:
    """Test and then learn a field's values."""
    if len(field.peaks) >= 2 * RUN and not any_covers(review.rules.settings.counters, name):
        ceiling, rate = sorted(field.peaks)[int(CEILING_LEVEL * len(field.peaks))], field.tail
        departure = rate.see(values.count_above(ceiling), values.size)
        is_gross = departure.z > 0 and rate.latest >= LEAST_TAIL and review.is_gross(departure)
        if is_gross and _tail_alerts(figure_name(name, HIGH), values, ceiling, field, departure, review):
            text = f"{name} is above {ceiling:.3g} in {percent(rate.latest)} of records, expected {percent(rate.usual)}"
            told = reason(name, f"share above {ceiling:.3g}", rate.latest, rate.usual, text)
            review.objections.append(Objection(review.excess(departure), told))
        rate.learn(LONG_MEMORY, review.rules.adapt_after)
        if rate.is_held:
            return
    field.peaks = [*field.peaks[1 - PEAKS :], values.values[-1]]
    field.mean += (values.mean - field.mean) / len(field.peaks)
    variance = values.variance + (values.mean - field.mean) ** 2 / values.size
    field.variance += (min(variance, WILDEST_VARIANCE * field.variance or math.inf) - field.variance) / len(field.peaks)


def _tail_alerts(
    figure: str, values: Distribution, ceiling: float, field: Field, departure: Departure, review: Review
) -> bool:
    """The forecast and the tolerance are in the field's units, so they are those of its high percentile."""
    high, middle_of_tail = values.quantile(HIGH_LEVEL), values.quantile(1 - field.tail.latest / 2)
    is_foreseen = review.forecast(figure).expected > ceiling or (
        high > ceiling and review.foresight(figure, high, ceiling, departure) > FORESEEN
    )
    is_allowed = review.rules.tolerance.excuses(figure, middle_of_tail, ceiling)
    return review.alerts(field.tail, float(is_foreseen), is_allowed)


def _share_reason(name: str, value: str, share: float, expected: float, is_new: bool = False) -> Reason:
    text = f"share of {name} {value} is {percent(share)}, expected {percent(expected)}" + " (it is new)" * is_new
    return reason(figure_name(name, value), "share", share, expected, text) | {"category": value}


def _review_shares(name: str, counts: dict[str, int], size: int, category: Category, review: Review) -> None:
    """Test and then learn the values of a window that has `size` records."""
    new: list[str] = []
    if not counts.keys() <= category.by_value.keys():
        counts, new = _admit(counts, category)
    departures = {
        value: departure
        for value, rate in category.by_value.items()
        if (departure := rate.see(counts.get(value, 0), size)) is not NO_DEPARTURE or value in new
    }
    if new or any(review.excess(departure) > 1 for departure in departures.values()):
        _test_shares(name, departures, new, size, category, review)
    category.records += size
    for rate in category.by_value.values():
        rate.learn(LONG_MEMORY, review.rules.adapt_after)


def _admit(counts: dict[str, int], category: Category) -> tuple[dict[str, int], list[str]]:
    """Give new values their rates. Return the counts, with those that found no room as one, and the new values."""
    known = category.by_value
    longest = max(known.values(), key=lambda rate: rate.n, default=Rate())
    if len(known) >= MOST_NAMES:
        for value in [value for value, rate in known.items() if rate.k < FADED and rate.calm > LONG_MEMORY]:
            if value not in counts and not any(seen.k for seen in known[value].recent):
                del known[value]
    admitted: dict[str, int] = {}
    new = []
    for value, count in counts.items():
        own = value if value in known or len(known) < MOST_NAMES else OTHER
        admitted[own] = admitted.get(own, 0) + count
        if own not in known:
            known[own] = longest.without_events()  # it has had a share of 0 all along
            new.append(own)
    return admitted, new


def _test_shares(
    name: str, departures: dict[str, Departure], new: list[str], size: int, category: Category, review: Review
) -> None:
    """Shares add up to 1, so rises are taken first: one that is harmless excuses the falls that it brings."""
    for value, departure in sorted(departures.items(), key=lambda item: -item[1].z):
        rate, figure = category.by_value[value], figure_name(name, value)
        if value == OTHER or (category.is_id and rate.total < MOST_NAMES):
            continue
        if departure.z < 0 and review.is_gross(departure) and _is_displaced(rate, category):
            rate.excuse()
        elif review.figure_alerts(figure, rate, departure) or (
            value in new and _is_novel(figure, rate.total, size, len(new), category, review)
        ):
            told = _share_reason(name, value, rate.latest, rate.usual, value in new)
            review.objections.append(Objection(max(review.excess(departure), NOVELTY_EXCESS), told))


def _is_displaced(fallen: Rate, category: Category) -> bool:
    """Whether another value has risen yet further, in a way that did not alert."""
    depth = -fallen.recent[-1].z
    return any(rate.recent[-1].z > depth and not rate.is_held for rate in category.by_value.values())


def _is_novel(figure: str, count: int, size: int, new: int, category: Category, review: Review) -> bool:
    """Values that have come only once tell how many more are yet to come (Good and Turing)."""
    if not review.may_alert or category.records < DEFAULTS.warmup:
        return False
    one_offs = max(sum(rate.total == 1 for rate in category.by_value.values()) - new, 0)
    chance = min(size / category.records * (1 + one_offs), 1.0) ** count
    return chance <= NOVELTY_CHANCE and not review.rules.tolerance.excuses(figure, count / size, 0.0)


def _stands(told: Reason, window: Window, usual: Usual, review: Review) -> bool:
    """Whether one of the models' reasons is further from what they expected than chance explains."""
    name, limit = told["feature"], review.rules.limit
    value, expected = float(told["value"]), float(told["expected"])
    field, _, part = name.rpartition(".")
    if any_covers(review.rules.settings.counters, name):
        return True
    if name == COUNT:
        if not review.forecasts:  # traffic rises and falls by the hour, which only a forecaster knows to expect
            return name in review.beyond_chance
        dispersion = min(usual.count.dispersion(usual.count.squares, expected >= REGULAR_FROM), 1.0)
        return abs(_against(value, expected)) > limit * math.sqrt(dispersion)
    if field not in window.numbers or field not in usual.fields:  # a share
        return name in review.beyond_chance and abs(_against(value * window.size, expected * window.size)) > limit
    values = window.numbers[field]
    if part == MEAN:
        error = math.sqrt(max(values.variance, usual.fields[field].variance) / values.size)
        skew = 1 + 1 / math.sqrt(values.size)  # the mean of few values keeps much of their long tail
        return abs(value - expected) > limit * skew * error
    z = _against(values.count_above(expected), (1 - HIGH_LEVEL) * values.size)
    return math.copysign(1, value - expected) * z > limit


def _against(count: float, expected: float) -> float:
    """The surprise of a count whose expectation is as good as known."""
    return surprise(max(count, 0.0), 1, LONG_MEMORY * max(expected, 0.0), LONG_MEMORY)
