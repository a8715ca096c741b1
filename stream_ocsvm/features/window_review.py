"""Weighs the models' verdict on a window against the number of records in it.

A model sees a share of 3 in 30 as it sees one of 300 in 3,000. So each count in a window is also tested against what is
usual for its key: a gross departure alerts by itself, and a model's alert that chance explains is withdrawn.
"""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from statistics import NormalDist

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import DEFAULTS
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.records import MAX_FEATURES, Key
from stream_ocsvm.records.names import any_covers

from .categories import IdWarning
from .chance import LEAST_PART, RUN, Departure, Rate, surprise
from .findings import Cause, Finding, is_tolerated, percent
from .tallies import MOST_NAMES, OTHER, Distribution
from .usual import Category, Field, Usual
from .window_rows import COUNT, HIGH, HIGH_LEVEL, MEAN, figure_name
from .windows import Window

COUNT_MEMORY, SHARE_MEMORY = 30, 200  # windows; traffic drifts faster than its make-up does
PEAKS = 32  # windows whose largest values set a field's ceiling
CEILING_LEVEL = 0.8  # among those
LEAST_TAIL = 0.01  # of a window's values, above the ceiling
HIGHEST_RATE = 0.001  # a higher `alert_rate` makes only the models keener
TESTS = 500  # each test gets `alert_rate` over this, which leaves nearly all of it to the models
NOVELTY_CHANCE = 0.05  # a new value alerts if it is less likely than this to be an old one that had not yet come
FORESEEN = 0.6  # of a departure, by a forecast that excuses it
FADED = 0.01  # of a record; a value with less gives up its place when room is needed
REGULAR_FROM = 5  # records a window, from which traffic can be told to be steadier than chance


@dataclass
class Review:
    """Of one window."""

    forecast: Mapping[str, float]  # what the time context expected of each figure
    may_alert: bool
    findings: list[Finding] = field(default_factory=list)
    departures: dict[str, float] = field(default_factory=dict)  # of the count and shares; 1 is the limit
    has_adapted: bool = False


class WindowReviewer:
    def __init__(self, settings: MonitorSettings, width: float) -> None:
        self._settings, self._id_warning = settings, IdWarning()
        self._warmup = max(settings.warmup, 2 * RUN)
        rate = settings.alert_rate or HIGHEST_RATE
        chance = durations.per_second(rate) * width if isinstance(rate, str) else rate
        self._limit = -NormalDist().inv_cdf(min(chance, HIGHEST_RATE) / TESTS)
        span, is_timed = durations.amount(math.inf if settings.adapt_after is None else settings.adapt_after)
        self._adapt_after = span / width if is_timed else span

    def review(self, window: Window, usual: Usual, forecast: Mapping[str, float], is_history: bool = False) -> Review:
        """Test and then learn each count in a window."""
        review = Review(forecast, usual.windows >= self._warmup and not is_history)
        usual.windows += 1
        if window.is_whole:
            self._test_count(window, usual.count, review)
        if window.size:
            for name, values in window.numbers.items():
                if name in usual.fields or len(usual.fields) < MAX_FEATURES:
                    self._test_tail(
                        name, values, usual.fields.get(name) or usual.fields.setdefault(name, Field()), review
                    )
            for name in window.names:
                if name not in usual.categories:
                    usual.categories[name] = Category()
            for name, category in usual.categories.items():
                if not any_covers(self._settings.ignore, name):
                    self._test_shares(name, window, category, review)
        return review

    def _is_gross(self, departure: Departure, review: Review) -> bool:
        return departure.is_gross and abs(departure.z) > self._limit and review.may_alert

    def _figure_departs(self, name: str, rate: Rate, departure: Departure, review: Review) -> bool:
        if not self._is_gross(departure, review):
            return False
        value = rate.recent[-1].k / rate.recent[-1].n
        foresight = (review.forecast.get(name, math.nan) - rate.usual) / (value - rate.usual)
        return self._departs(rate, review, foresight, is_tolerated(self._settings, name, value, rate.usual))

    def _departs(self, rate: Rate, review: Review, foresight: float, is_allowed: bool) -> bool:
        """Whether the latest window of a rate should alert. If so it is held back, for `adapt_after` in all.

        `foresight` is the part of the departure that a forecast expected. A forecast comes to follow a long fault,
        so it excuses nothing in one whose start it missed.
        """
        if not rate.recent[-1].is_held:
            rate.was_unforeseen = not foresight > 1 - FORESEEN
        elif rate.was_unforeseen:
            foresight = 0.0
        if foresight > FORESEEN or is_allowed or rate.is_accepted():
            rate.excuse()
            return False
        if self._adapt_after:
            rate.hold()
            if rate.held >= self._adapt_after:
                rate.accept()
                review.has_adapted = True
        return True

    def _test_count(self, window: Window, rate: Rate, review: Review) -> None:
        departure = rate.see(window.size, 1, rate.usual >= REGULAR_FROM)
        review.departures[COUNT] = abs(departure.z) / self._limit
        if self._figure_departs(COUNT, rate, departure, review):
            text = f"count is {window.size}, expected {rate.usual:.{0 if rate.usual >= 10 else 1}f}"
            cause = _cause(COUNT, "value", float(window.size), rate.usual, text)
            review.findings.append(Finding(abs(departure.z) / self._limit, cause))
        rate.learn(COUNT_MEMORY, self._adapt_after)

    def _test_tail(self, name: str, values: Distribution, own: Field, review: Review) -> None:
        """Count the values above a ceiling that one window in five reaches. That needs no model of their spread."""
        if len(own.peaks) >= 2 * RUN and not any_covers(self._settings.counters, name):
            ceiling, rate = sorted(own.peaks)[int(CEILING_LEVEL * len(own.peaks))], own.tail
            above = values.count_above(ceiling)
            departure, share = rate.see(above, values.size), above / values.size
            is_gross = departure.z > 0 and share >= LEAST_TAIL and self._is_gross(departure, review)
            if is_gross and self._tail_departs(figure_name(name, HIGH), values, ceiling, rate, review):
                text = f"{name} is above {ceiling:.3g} in {percent(share)} of records, expected {percent(rate.usual)}"
                cause = _cause(name, f"share above {ceiling:.3g}", share, rate.usual, text)
                review.findings.append(Finding(departure.z / self._limit, cause))
            rate.learn(SHARE_MEMORY, self._adapt_after)
            if rate.recent[-1].is_held:
                return
        own.peaks = [*own.peaks[1 - PEAKS :], values.values[-1]]
        # One wild value must not hide every change of the mean for long.
        own.mean += (values.mean - own.mean) / len(own.peaks)
        variance = values.variance + (values.mean - own.mean) ** 2 / values.size
        own.variance += (min(variance, 25 * own.variance or math.inf) - own.variance) / len(own.peaks)

    def _tail_departs(self, name: str, values: Distribution, ceiling: float, rate: Rate, review: Review) -> bool:
        middle = values.quantile(1 - values.count_above(ceiling) / values.size / 2)
        is_foreseen = review.forecast.get(name, math.nan) > ceiling
        return self._departs(rate, review, float(is_foreseen), is_tolerated(self._settings, name, middle, ceiling))

    def _test_shares(self, name: str, window: Window, category: Category, review: Review) -> None:
        counts, size = window.names.get(name, {}), window.size
        new: list[str] = []
        if not counts.keys() <= category.by_value.keys():
            counts, new = self._admit(name, window.key, counts, category)
        is_id = OTHER in category.by_value
        for value, rate in category.by_value.items():
            count = counts.get(value, 0)
            departure = rate.see(count, size)
            if abs(departure.z) > LEAST_PART or value in new:
                figure, excess = figure_name(name, value), abs(departure.z) / self._limit
                review.departures[figure] = excess
                is_judged = value != OTHER and not (is_id and rate.total < MOST_NAMES)
                if is_judged and (
                    self._figure_departs(figure, rate, departure, review)
                    or (value in new and review.may_alert and self._is_novel(figure, count, size, category, len(new)))
                ):
                    cause = share_cause(name, value, count / size, rate.usual, value in new)
                    review.findings.append(Finding(max(excess, 1.01), cause))
            rate.learn(SHARE_MEMORY, self._adapt_after)
        category.records += size
        category.unseen.see(0, size)
        category.unseen.learn(SHARE_MEMORY, self._adapt_after)

    def _is_novel(self, name: str, count: int, size: int, category: Category, new: int) -> bool:
        """Values that have come only once tell how many more are yet to come (Good and Turing)."""
        one_offs = max(sum(rate.total == 1 for rate in category.by_value.values()) - new, 0)
        chance = min(size / category.records * (1 + one_offs), 1.0) if category.records >= DEFAULTS.warmup else 1.0
        return chance**count <= NOVELTY_CHANCE and not is_tolerated(self._settings, name, count / size, 0.0)

    def _admit(
        self, name: str, key: Key, counts: dict[str, int], category: Category
    ) -> tuple[dict[str, int], list[str]]:
        """Give new values their rates. Return the counts, with those that found no room as one, and the new values."""
        known = category.by_value
        if len(known) >= MOST_NAMES:
            for value in [value for value, rate in known.items() if rate.k < FADED and rate.calm > SHARE_MEMORY]:
                if not any(seen.k for seen in known[value].recent) and value not in counts:
                    del known[value]
        admitted: dict[str, int] = {}
        new = []
        for value, count in counts.items():
            own = value if value in known or len(known) < MOST_NAMES else OTHER
            admitted[own] = admitted.get(own, 0) + count
            if own not in known:
                known[own] = deepcopy(category.unseen)
                new.append(own)
        if OTHER in admitted:
            self._id_warning.tell(name, key, MOST_NAMES)
        return admitted, new

    def stands(self, cause: Cause, window: Window, usual: Usual, review: Review) -> bool:
        """Whether one of the models' causes is further from what they expected than chance explains."""
        name, value, expected = cause["feature"], cause["value"], cause["expected"]
        owner, _, part = name.rpartition(".")
        if any_covers(self._settings.counters, name):
            return True
        is_off_its_own_rate = review.departures.get(name, 0.0) > 1
        if name == COUNT:
            if not review.forecast:  # traffic rises and falls by the hour, which only a forecaster knows to expect
                return is_off_its_own_rate
            dispersion = min(usual.count.dispersion(usual.count.squares, expected >= REGULAR_FROM), 1.0)
            return abs(_against(value, expected)) > self._limit * math.sqrt(dispersion)
        if owner not in window.numbers or owner not in usual.fields:
            return is_off_its_own_rate and abs(_against(value * window.size, expected * window.size)) > self._limit
        values = window.numbers[owner]
        if part == MEAN:
            error = math.sqrt(max(values.variance, usual.fields[owner].variance) / values.size)
            skew = 1 + 1 / math.sqrt(values.size)  # the mean of few values keeps much of their long tail
            return bool(abs(value - expected) > self._limit * skew * error)
        z = _against(values.count_above(expected), (1 - HIGH_LEVEL) * values.size)
        return bool(math.copysign(1, value - expected) * z > self._limit)


def _against(count: float, expected: float) -> float:
    """The surprise of a count whose expectation is as good as known."""
    return surprise(max(count, 0.0), 1, SHARE_MEMORY * max(expected, 0.0), SHARE_MEMORY)


def _cause(feature: str, aspect: str, value: float, expected: float, text: str) -> Cause:
    return {"feature": feature, "aspect": aspect, "value": value, "expected": expected, "text": text}


def share_cause(name: str, value: str, share: float, expected: float, is_new: bool = False) -> Cause:
    text = f"share of {name} {value} is {percent(share)}, expected {percent(expected)}" + " (it is new)" * is_new
    return _cause(figure_name(name, value), "share", share, expected, text) | {"category": value}
