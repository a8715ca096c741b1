"""Tests how many of a field's values in a window are above a ceiling. That needs no model of their spread."""

import math

from stream_ocsvm.records.names import any_covers

from .chance import RUN, Departure
from .departures import FORESEEN, Review
from .findings import Finding, cause_of, is_tolerated, percent
from .tallies import Distribution
from .usual import LONG_MEMORY, Field
from .window_rows import HIGH, HIGH_LEVEL, figure_name

PEAKS = 32  # windows whose largest values set the ceiling
CEILING_LEVEL = 0.8  # among those, so that one window in five reaches it however many values it has
LEAST_TAIL = 0.01  # of a window's values
WILDEST_VARIANCE = 25  # times the usual one; one wild value must not hide every change of the mean for long


def review_tail(name: str, values: Distribution, field: Field, review: Review) -> None:
    """Test and then learn a field's values."""
    if len(field.peaks) >= 2 * RUN and not any_covers(review.rules.settings.counters, name):
        ceiling, rate = sorted(field.peaks)[int(CEILING_LEVEL * len(field.peaks))], field.tail
        departure = rate.see(values.count_above(ceiling), values.size)
        is_gross = departure.z > 0 and rate.latest >= LEAST_TAIL and review.is_gross(departure)
        if is_gross and _alerts(figure_name(name, HIGH), values, ceiling, field, departure, review):
            text = f"{name} is above {ceiling:.3g} in {percent(rate.latest)} of records, expected {percent(rate.usual)}"
            cause = cause_of(name, f"share above {ceiling:.3g}", rate.latest, rate.usual, text)
            review.findings.append(Finding(review.excess(departure), cause))
        rate.learn(LONG_MEMORY, review.rules.adapt_after)
        if rate.is_held:
            return
    field.peaks = [*field.peaks[1 - PEAKS :], values.values[-1]]
    field.mean += (values.mean - field.mean) / len(field.peaks)
    variance = values.variance + (values.mean - field.mean) ** 2 / values.size
    field.variance += (min(variance, WILDEST_VARIANCE * field.variance or math.inf) - field.variance) / len(field.peaks)


def _alerts(
    figure: str, values: Distribution, ceiling: float, field: Field, departure: Departure, review: Review
) -> bool:
    """The forecast and the tolerance are in the field's units, so they are those of its high percentile."""
    high, middle_of_tail = values.quantile(HIGH_LEVEL), values.quantile(1 - field.tail.latest / 2)
    is_foreseen = review.forecast(figure).expected > ceiling or (
        high > ceiling and review.foresight(figure, high, ceiling, departure) > FORESEEN
    )
    is_allowed = is_tolerated(review.rules.settings, figure, middle_of_tail, ceiling)
    return review.alerts(field.tail, float(is_foreseen), is_allowed)
