"""Says why records alert: which fields, what about them, and what was expected."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ocsvm.config.views import Aspect
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.model.detector import Scores

MOST_CAUSES = 3
LEAST_SHARE = 0.05  # of any cause but the first

Cause = dict[str, Any]


def wording(aspect: Aspect, is_counter: bool) -> str:
    if not is_counter:
        return aspect.wording
    return aspect.wording.replace("value", "rate") if "value" in aspect.wording else f"rate's {aspect.wording}"


def causes_of(
    rows: Array,
    view: Sequence[Aspect],
    names: Sequence[tuple[str, str]],
    values: Array,
    features: Array,
    scored: Scores,
) -> list[list[Cause]]:
    """Return the causes of each of these rows. `names` has each feature's field and wording."""
    share = np.where(np.isfinite(features[rows]) & np.isfinite(scored.expected[rows]), scored.share[rows], -1.0)
    top = np.argsort(-share, axis=1, kind="stable")[:, :MOST_CAUSES]
    at = rows[:, None], top
    seen, expected = features[at], scored.expected[at]
    # A residual means little to a reader, so it is told as the field's value and the value expected.
    is_residual = np.array([aspect.is_residual for aspect in view])[top % len(view)]
    value = np.where(is_residual, values[rows[:, None], top // len(view)], seen)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = np.where(is_residual, value - (seen - expected), expected)
    columns = (top, value, expected, np.take_along_axis(share, top, axis=1))
    return [
        [
            {"feature": names[i][0], "aspect": names[i][1], "value": value, "expected": expected, "share": share}
            for i, value, expected, share in zip(*row, strict=True)
            if share >= LEAST_SHARE or i == row[0][0]
        ]
        for row in zip(*(column.tolist() for column in columns), strict=True)
    ]
