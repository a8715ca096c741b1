"""Says why records alert: which fields, what about them, and what was expected."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ocsvm.config.views import SURPRISE, Aspect
from stream_ocsvm.engine.context.forecaster import MISSED_JOB, MOVEMENT
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.features.context import Features
from stream_ocsvm.features.forecasts import Forecasts
from stream_ocsvm.model.detector import Scores

MOST_CAUSES = 3
LEAST_SHARE = 0.05  # of any cause but the first

Cause = dict[str, Any]


def _wording(wording: str, is_counter: bool) -> str:
    if not is_counter:
        return wording
    return wording.replace("value", "rate") if "value" in wording else f"rate's {wording}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"


def _surprise(field: str, is_counter: bool, value: float, made: Forecasts, at: tuple[int, int]) -> Cause:
    """Tell a surprise in the field's own units."""
    oddity, subject = made.oddity.item(at), f"{field}'s rate" if is_counter else field
    if oddity == MOVEMENT:
        moves, usual, factor = (part.item(at) for part in (made.movement, made.usual_movement, made.movement_factor))
        low, high, manner = usual / factor, usual * factor, "steadier" if moves < usual else "noisier"
        text = (
            f"{subject} is {_figure(value)} and {manner} than usual: it lately moved by "
            f"{_figure(moves)} a record, expected {_figure(usual)} (usually {_figure(low)} to {_figure(high)})"
        )
        aspect = _wording("variability", is_counter)
        return {"aspect": aspect, "value": moves, "expected": usual, "low": low, "high": high, "text": text}
    expected, low, high = (part.item(at) for part in (made.expected, made.low, made.high))
    cause = {"aspect": _wording("value", is_counter), "value": value, "expected": expected, "low": low, "high": high}
    if oddity == MISSED_JOB:
        cause["aspect"] += " on its schedule"
        cause["text"] = (
            f"{subject} is {_figure(value)}, and has missed its usual {'rise' if expected > value else 'fall'} at this "
            f"time, expected {_figure(expected)} (usually {_figure(low)} to {_figure(high)})"
        )
    return cause


def _shares(rows: Array, seen: Array, scored: Scores, notable: Array | None) -> Array:
    """Return each feature's share of the blame, or -1 if it can have none."""
    if notable is None:
        return np.where(np.isfinite(seen[rows]) & np.isfinite(scored.expected[rows]), scored.share[rows], -1.0)
    blame = np.where(notable[rows], seen[rows], 0.0)
    return np.where(notable[rows], blame / blame.sum(axis=1, keepdims=True), -1.0)


def causes_of(
    rows: Array,
    view: Sequence[Aspect],
    fields: Sequence[tuple[str, bool]],
    features: Features,
    seen: Array,
    scored: Scores,
    notable: Array | None,
) -> list[list[Cause]]:
    """Return the causes of each of these rows.

    `fields` has each field's name and whether it is a counter. `seen` is what the view's model was given. `notable`
    is for a view of surprises, and says which fields may be blamed.
    """
    share = _shares(rows, seen, scored, notable)
    top = np.argsort(-share, axis=1, kind="stable")[:, :MOST_CAUSES]
    at = rows[:, None], top
    # A residual means little to a reader, so it is told as the field's value and the value expected.
    is_residual = np.array([aspect.is_residual or aspect.kind == SURPRISE for aspect in view])[top % len(view)]
    values = np.where(is_residual, features.values[rows[:, None], top // len(view)], seen[at])
    with np.errstate(invalid="ignore", over="ignore"):
        expectations = np.where(is_residual, values - (seen[at] - scored.expected[at]), scored.expected[at])
    wordings = [aspect.wording for aspect in view]

    def cause(row: int, feature: int, value: float, expected: float, share: float) -> Cause:
        column, part = divmod(feature, len(view))
        field, is_counter = fields[column]
        if features.forecasts and view[part].kind == SURPRISE:
            told = _surprise(field, is_counter, value, features.forecasts, (row, column))
        else:
            told = {"aspect": _wording(wordings[part], is_counter), "value": value, "expected": expected}
        return {"feature": field, **told, "share": share}

    columns = (top, values, expectations, np.take_along_axis(share, top, axis=1))
    return [
        [
            cause(row, *figures)
            for place, figures in enumerate(zip(*own, strict=True))
            if figures[-1] >= LEAST_SHARE or place == 0
        ]
        for row, *own in zip(rows.tolist(), *(column.tolist() for column in columns), strict=True)
    ]
