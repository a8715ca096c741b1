"""Each field's expected value and usual range at every row, for drawing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config.views import Aspect
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Features
from stream_ocsvm.model.detector import Scores

from .keys import KeyedRows

USUAL_SCALES = 3.75  # three standard deviations, if the noise is Gaussian


class Bands(NamedTuple):
    """By row and field, in the fields' own units. NaN where nothing is expected yet."""

    value: Array  # as it is watched, so a counter's rate
    expected: Array
    low: Array
    high: Array


def _scales(keyed: KeyedRows, view: int, features: int) -> Array:
    scales = np.full((len(keyed.streams), features), np.nan)
    for own, stream in zip(scales, keyed.streams, strict=True):
        known = stream.detectors[view].scales[:features]
        own[: len(known)] = known
    return scales[keyed.owners]


def bands_of(
    views: Sequence[Sequence[Aspect]],
    positions: Sequence[Sequence[int]],
    keyed: KeyedRows,
    features: Features,
    by_view: Sequence[Scores],
) -> Bands:
    """Take the forecaster's bands. Without one, use the first aspect that is the value or its distance from a baseline.

    A model's scales are those at the end of the batch.
    """
    values, made = features.values.copy(), features.forecasts
    if made is not None:
        return Bands(values, made.expected.copy(), made.low.copy(), made.high.copy())
    for view, (aspects, scored) in enumerate(zip(views, by_view, strict=True)):
        for part, aspect in enumerate(aspects):
            if aspect.kind == "value" or aspect.is_residual:
                own = slice(part, None, len(aspects))
                with np.errstate(invalid="ignore", over="ignore"):
                    expected = values - features.aspects[:, :, positions[view][part]] + scored.expected[:, own]
                    expected[np.isnan(scored.excess)] = np.nan
                    reach = USUAL_SCALES * _scales(keyed, view, scored.expected.shape[1])[:, own]
                    return Bands(values, expected, expected - reach, expected + reach)
    return Bands(values, *np.full((3, *values.shape), np.nan))
