"""AUC and average precision of every detector on the tabular sets, as the mean over three shuffles."""

from functools import partial
from pathlib import Path

import numpy as np

from . import peers, plot, speed
from .detectors import DETECTORS, FOREST, OURS
from .page import table
from .tabular import FIRST_SETS, IN_FILE_ORDER, SEEDS, SETS, grade, stream

MEASURES = ("ROC AUC", "Average precision")


def _graded(folder: Path, detector: str, name: str) -> list[float]:
    seeds = SEEDS[:1] if name in IN_FILE_ORDER or detector == FOREST else SEEDS
    grades = []
    for seed in seeds:
        rows, labels = stream(folder, name, seed)
        grades.append(grade(DETECTORS[detector](rows, seed), labels))
    return np.mean(grades, axis=0).tolist()


def measure(folder: Path, detector: str) -> np.ndarray:
    """Grades by set and measure. Ours are always measured afresh."""
    if detector in OURS:
        return np.array([_graded(folder, detector, name) for name in SETS])
    return np.array([peers.grades(detector, name, partial(_graded, folder, detector, name)) for name in SETS])


def _by_set(grades: dict[str, np.ndarray], measure: int) -> str:
    by_set = np.array([own[:, measure] for own in grades.values()]).round(3).T
    rows = (
        [name, *(f"**{value:.3f}**" if value == row.max() else f"{value:.3f}" for value in row)]
        for name, row in zip(SETS, by_set, strict=True)
    )
    return table([MEASURES[measure], *grades], rows)


def _summary(name: str, own: np.ndarray, rate: float) -> list[str]:
    on_first = " / ".join(f"{mean:.3f}" for mean in own[: len(FIRST_SETS)].mean(axis=0))
    return [name, *(f"{mean:.3f}" for mean in own.mean(axis=0)), on_first, f"{rate:,.0f}"]


def section(folder: Path) -> str:
    grades, rates = {detector: measure(folder, detector) for detector in DETECTORS}, speed.rates()
    plot.draw(rates, {name: own.mean(axis=0) for name, own in grades.items()})
    header = ["Detector", *MEASURES, f"Both, on the first {len(FIRST_SETS)} sets", "Records/s"]
    summary = table(header, (_summary(name, grades[name], rates[name]) for name in grades))
    return "\n\n".join([summary, _by_set(grades, 0), _by_set(grades, 1)])
