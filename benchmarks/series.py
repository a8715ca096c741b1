"""The `metrics` preset and its peers on labelled series from real servers and services.

The folder has a folder for each data set, and in it a .npz file for each series: `X` (rows × fields), `y` (labels),
`t` (epoch seconds) and `start`, the first row that is graded. There is no point adjustment, and no threshold is
chosen in hindsight.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from .page import table
from .peers import FOR_SERIES
from .presets import monitor_for

SAME_PAGE = 30  # paged rows with no more than this between them wake someone once
LEEWAY = 10  # rows by which a page may miss a labelled event
BATCH = 4096

Detector = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # rows and times to ranks and pages


@dataclass
class Result:
    """One detector on the graded rows of one series."""

    average_precision: float
    normal_rows_paged: float
    events: int
    events_found: int
    pages: int
    true_pages: int


def stretches(flags: np.ndarray, longest_lull: int = 0) -> list[tuple[int, int]]:
    """Return the first and last row of each run of flags."""
    rows = np.flatnonzero(flags)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > longest_lull + 1) + 1)
    return [(run[0], run[-1]) for run in runs if len(run)]


def grade(labels: np.ndarray, ranks: np.ndarray, paged: np.ndarray) -> Result:
    events, pages = stretches(labels), stretches(paged, SAME_PAGE)
    return Result(
        float(average_precision_score(labels, ranks)),
        float(paged[~labels].mean()),
        len(events),
        sum(paged[first : last + LEEWAY + 1].any() for first, last in events),
        len(pages),
        sum(labels[max(first - LEEWAY, 0) : last + LEEWAY + 1].any() for first, last in pages),
    )


def summarise(results: Sequence[Result]) -> list[float]:
    """Return a data set's AP, events found, true pages, page F1 and normal rows paged."""
    precision, noise, events, found, pages, true = np.mean([astuple(result) for result in results], axis=0)
    recall, truth = found / events, true / pages if pages else 0.0
    return [precision, recall, truth, 2 * recall * truth / (recall + truth) if found else 0.0, noise]


def preset(rows: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the preset's `confirm`, every alert belongs to an incident."""
    monitor, decision = monitor_for("metrics"), np.ones(len(rows))  # a row with no value ranks lowest
    frame = pd.DataFrame(rows, dtype=float).add_prefix("field_").assign(time=seconds)
    for start in range(0, len(frame), BATCH):
        outcome = monitor.process(frame[start : start + BATCH].to_dict("records"), "incidents")
        decision[start + outcome.table.used] = outcome.decision
    return -decision, decision < 0


def z_score(rows: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root mean square z-score of each field's distance from its recent mean, which pages above 4."""
    values = pd.DataFrame(rows)
    distance = values - values.ewm(span=10).mean().shift()
    usual = distance.ewm(halflife=1000, min_periods=100)
    scores = (distance - usual.mean().shift()) / (usual.std().shift() + 1e-3)
    ranks = np.sqrt(scores.fillna(0).pow(2).mean(axis=1).to_numpy())
    return ranks, ranks > 4


DETECTORS: dict[str, Detector] = {"`--preset metrics`": preset, "z-score": z_score, **FOR_SERIES}


def _results(detector: Detector, data_set: Path) -> Iterator[Result]:
    for path in sorted(data_set.glob("*.npz")):
        with np.load(path) as series:
            graded = slice(int(series["start"]), None)
            ranks, paged = detector(series["X"], series["t"])
            yield grade(series["y"][graded] > 0, ranks[graded], paged[graded])


def _row(name: str, by_set: list[list[Result]]) -> list[str]:
    figures = np.array([summarise(results) for results in by_set])
    precision, found, true, f1, noise = figures.mean(axis=0)
    own = [f"{value:.3f}" for value in (*figures[:, 0], precision)]
    return [name, *own, f"{found:.0%}", f"{true:.0%}", f"{f1:.3f}", f"{noise:.1%}"]


def section(folder: Path, detectors: dict[str, Detector] = DETECTORS) -> str:
    sets = sorted(path for path in folder.iterdir() if path.is_dir())
    results = {name: [list(_results(detector, path)) for path in sets] for name, detector in detectors.items()}
    header = [
        *(f"AP: {path.name}" for path in sets),
        "AP",
        "Events found",
        "Pages true",
        "Page F1",
        "Normal rows paged",
    ]
    return table(["Detector", *header], (_row(name, by_set) for name, by_set in results.items()))
