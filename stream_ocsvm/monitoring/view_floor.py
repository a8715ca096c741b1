"""Keeps a model of surprises from alerting on a record in which nothing is surprising.

A model alerts on the rarest share of any stream, even one of plain noise. Surprises have units, so a floor can be
put under that: some field must be well past its usual errors, and outside its usual range at this very record.
"""

import numpy as np

from stream_ocsvm.engine.context.forecaster import USUAL
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.forecasts import Forecasts
from stream_ocsvm.model.detector import Scores

LEAST_SURPRISE = 20.0  # squared units
JUST_INSIDE = 1e-6


def notable_fields(forecasts: Forecasts) -> Array:
    """Return, by row and field, whether it is above the floor."""
    notable: Array = (forecasts.surprise > LEAST_SURPRISE) & (abs(forecasts.oddness) > USUAL)
    return notable


def apply_floor(scored: Scores, notable: Array) -> None:
    """Let only rows with a notable field alert, and make every decision fall as the score rises.

    The threshold moves with the stream, so its distance from a score would rank one day's surprises above another's.
    """
    is_alert = (scored.decision < 0) & notable.any(axis=1)
    size = np.maximum(scored.score, 0.0) + JUST_INSIDE
    scored.decision[:] = np.where(is_alert, -size, 1 / (1 + size))
    scored.decision[np.isnan(scored.excess)] = 0.0
    scored.excess[~is_alert & (scored.excess >= 1)] = 1 - JUST_INSIDE
