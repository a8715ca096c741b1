"""AUC and average precision of every detector on the tabular sets, over three shuffles."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from .detectors import DETECTORS, OURS
from .tabular import IN_FILE_ORDER, SEEDS, SETS, grade, stream

CACHE = Path(__file__).parent / ".cache"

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


def measure(folder: Path, detectors: list[str]) -> dict[Run, tuple[float, float]]:
    runs = [
        (detector, name, seed)
        for detector in detectors
        for name in SETS
        for seed in (SEEDS[:1] if name in IN_FILE_ORDER else SEEDS)
    ]
    with ProcessPoolExecutor() as pool:
        return dict(zip(runs, pool.map(partial(_graded, folder), runs), strict=True))
