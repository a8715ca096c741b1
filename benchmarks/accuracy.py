"""AUC and average precision of every detector on the tabular sets, over three shuffles."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from . import plot, speed
from .detectors import DETECTORS, OURS
from .page import table
from .tabular import IN_FILE_ORDER, SEEDS, SETS, grade, stream

CACHE = Path(__file__).parent / ".cache"
MEASURES = ("ROC AUC", "Average precision")

Run = tuple[str, str, int]


def _graded(folder: Path, run: Run) -> tuple[float, float]:
    detector, name, seed = run
    # The peers take most of an hour, and their result depends only on their release.
    cached = CACHE / f"river-{version('river')}-pysad-{version('pysad')}" / f"{detector} {name} {seed}.json"
    if cached.exists():
        auc, precision = json.loads(cached.read_text())
        return auc, precision
    rows, labels = stream(folder, name, seed)
    result = grade(DETECTORS[detector](rows, seed), labels)
    if detector != OURS:
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.write_text(json.dumps(result))
    return result


def measure(folder: Path) -> dict[str, np.ndarray]:
    """Return each detector's grades by seed, set and measure. A set in file order is run once."""
    runs = {
        (detector, name, seed): (detector, name, SEEDS[0] if name in IN_FILE_ORDER else seed)
        for detector in DETECTORS
        for name in SETS
        for seed in SEEDS
    }
    distinct = list(dict.fromkeys(runs.values()))
    with ProcessPoolExecutor() as pool:
        graded = dict(zip(distinct, pool.map(partial(_graded, folder), distinct), strict=True))
    return {
        detector: np.array([[graded[runs[detector, name, seed]] for name in SETS] for seed in SEEDS])
        for detector in DETECTORS
    }


def _by_set(grades: dict[str, np.ndarray], measure: int) -> str:
    means = np.array([own[:, :, measure].mean(axis=0) for own in grades.values()]).round(3).T
    rows = (
        [name, *(f"**{mean:.3f}**" if mean == row.max() else f"{mean:.3f}" for mean in row)]
        for name, row in zip(SETS, means, strict=True)
    )
    return table([MEASURES[measure], *grades], rows)


def _summary(name: str, own: np.ndarray, rate: float) -> list[str]:
    by_seed = own.mean(axis=1).T
    spreads = (f"{means.mean():.3f} ({means.min():.3f} to {means.max():.3f})" for means in by_seed)
    return [name, *spreads, f"{rate:,.0f}"]


def section(folder: Path) -> str:
    grades, rates = measure(folder), speed.rates()
    plot.draw(rates, {name: own.mean(axis=(0, 1)) for name, own in grades.items()})
    summary = table(
        ["Detector", *MEASURES, "Records/s"], (_summary(name, grades[name], rates[name]) for name in grades)
    )
    return "\n\n".join([summary, _by_set(grades, 0), _by_set(grades, 1)])
