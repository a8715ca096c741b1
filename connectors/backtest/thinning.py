"""Cuts a long series down to what a chart can show, without losing a spike."""

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

COLUMNS = 1100  # about one for each pixel


def _columns(x: Array, limits: tuple[float, float]) -> Array:
    left, right = limits
    return np.clip(((x - left) / (right - left) * COLUMNS).astype(np.intp), 0, COLUMNS - 1)


def extremes(x: Array, y: Array, limits: tuple[float, float]) -> tuple[Array, Array]:
    """Keep the lowest and the highest point in each column of the chart. `x` must be sorted."""
    known = np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) <= 2 * COLUMNS:
        return x, y
    starts = np.flatnonzero(np.diff(_columns(x, limits))) + 1
    kept = np.unique(
        [
            start + index
            for start, part in zip([0, *starts], np.split(y, starts), strict=True)
            for index in (part.argmin(), part.argmax())
        ]
    )
    return x[kept], y[kept]


def bands(starts: Array, ends: Array, limits: tuple[float, float]) -> list[tuple[float, float]]:
    """Merge spans into bands of whole columns, each as its left edge and its width. None is too thin to see."""
    opened = np.bincount(_columns(np.minimum(starts, ends), limits), minlength=COLUMNS + 1)
    closed = np.bincount(_columns(np.maximum(starts, ends), limits) + 1, minlength=COLUMNS + 1)
    edges = np.flatnonzero(np.diff(np.cumsum(opened - closed) > 0, prepend=False))
    step = (limits[1] - limits[0]) / COLUMNS
    return [(limits[0] + left * step, (right - left) * step) for left, right in edges.reshape(-1, 2).tolist()]
