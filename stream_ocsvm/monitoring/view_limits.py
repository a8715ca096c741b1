"""A floor and a ceiling for the threshold of a model of surprises, which is possible because surprises have units.

The floor: a model alerts on the rarest share of any stream, even one of plain noise. So some field must also be well
past its usual errors, and outside its usual range at this very record.

The ceiling: a young model takes its threshold from few scores, among them those of a first weekend or an early outage.
But by Gauss's inequality, errors with one peak pass k times their root mean square at a rate of 4 / 9k² at most.
"""

import math

import numpy as np

from stream_ocsvm.engine.context.forecaster import USUAL
from stream_ocsvm.engine.context.surprise import SUDDEN
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.forecasts import Forecasts
from stream_ocsvm.model.detector import Scores

FLOOR = 14.0  # squared units
JUST_INSIDE = 1e-6


def ceiling_for(alert_rate: float | str | None) -> float:
    """Return the mean surprise of a record's fields that is rarer than this rate, whatever their noise."""
    return SUDDEN * 4 / (9 * alert_rate) if isinstance(alert_rate, float) else math.inf


def notable_fields(forecasts: Forecasts) -> Array:
    """Return, by row and field, whether it is above the floor."""
    # The largest of n squared normal errors grows as 2 ln n.
    fields = np.isfinite(forecasts.surprise).sum(axis=1, keepdims=True)
    floor = FLOOR + 2 * SUDDEN * np.log(np.maximum(fields, 1))
    notable: Array = (forecasts.surprise > floor) & (abs(forecasts.oddness) > USUAL)
    return notable


def apply_limits(scored: Scores, surprise: Array, notable: Array, ceiling: float) -> None:
    """Settle which rows alert, and make the decisions on either side of zero fall as the scores rise.

    The threshold moves with the stream, so distances from it would rank one day's surprises above another's.
    """
    size = np.maximum(scored.score, 0.0) + JUST_INSIDE
    is_judged, is_alert = ~np.isnan(scored.excess), notable.any(axis=1)
    if is_alert.any():
        is_gross = np.where(notable, surprise, 0.0).sum(axis=1) > ceiling * np.isfinite(surprise).sum(axis=1).clip(1)
        is_alert &= is_judged & ((scored.decision < 0) | is_gross)
    scored.decision[:] = np.where(is_alert, -size, is_judged / (1 + size))
    scored.excess[:] = np.where(is_alert, np.maximum(scored.excess, 1.0), np.minimum(scored.excess, 1 - JUST_INSIDE))
