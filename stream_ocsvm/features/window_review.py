"""Weighs the models' verdict on a window against the number of records in it.

A model sees a share of 3 in 30 as it sees one of 300 in 3,000. So each count in a window is also tested against what is
usual for its key: a gross departure alerts by itself, and a model's alert that chance explains is withdrawn.
"""

import math

from stream_ocsvm.records import MAX_FEATURES
from stream_ocsvm.records.names import any_covers

from .chance import RUN, surprise
from .departures import Review
from .findings import Cause, Finding, cause_of
from .shares import review_shares
from .tails import review_tail
from .usual import LONG_MEMORY, SHORT_MEMORY, Category, Field, Usual
from .window_rows import COUNT, HIGH_LEVEL, MEAN
from .windows import Window

DEEP_FALL, DEEP_FALL_WEIGHT = 3, 1.6  # to under a third; about how much more that is in logarithms than in roots
REGULAR_FROM = 5  # records a window, from which traffic can be told to be steadier than chance


def review_counts(window: Window, usual: Usual, review: Review) -> None:
    """Test and then learn each count in a window."""
    usual.windows += 1
    if window.is_whole:
        _review_size(window.size, usual, review)
    for name, values in window.numbers.items():
        if name not in usual.fields and len(usual.fields) < MAX_FEATURES:
            usual.fields[name] = Field()
        if name in usual.fields:
            review_tail(name, values, usual.fields[name], review)
    for name in window.names:
        if name not in usual.categories:
            usual.categories[name] = Category()
    for name, category in usual.categories.items():
        if window.size and not any_covers(review.rules.settings.ignore, name):
            review_shares(name, window.names.get(name, {}), window.size, category, review)


def _review_size(size: int, usual: Usual, review: Review) -> None:
    rate = usual.count
    departure = rate.see(size, 1, rate.usual >= REGULAR_FROM)
    if size * DEEP_FALL < rate.usual:
        # Restless traffic varies by a factor, so its dispersion overstates how often it falls deep.
        weighed = max(departure.z * DEEP_FALL_WEIGHT, min(departure.z, rate.recent[-1].z))
        departure = departure._replace(z=weighed)
    if review.figure_alerts(COUNT, rate, departure):
        text = f"count is {size}, expected {rate.usual:.{0 if rate.usual >= 10 else 1}f}"
        cause = cause_of(COUNT, "value", float(size), rate.usual, text)
        review.findings.append(Finding(review.excess(departure), cause))
    # Where departures persist, the level itself is moving, and is followed more closely.
    rate.learn(max(SHORT_MEMORY ** (1 - rate.persistence), RUN), review.rules.adapt_after)


def stands(cause: Cause, window: Window, usual: Usual, review: Review) -> bool:
    """Whether one of the models' causes is further from what they expected than chance explains."""
    name, limit = cause["feature"], review.rules.limit
    value, expected = float(cause["value"]), float(cause["expected"])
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
