"""The peers' results. They take hours in all and depend only on a peer's release, so only missing ones are computed."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from . import forest
from .detectors import FOREST, PEERS, TREES, release

GRADES = Path(__file__).with_suffix(".json")  # in the repository; take an entry out to measure it again
CACHE = Path(__file__).parent / ".cache"

QUANTILE, RECENT_SCORES, FEWEST_SCORES = 0.999, 5000, 256


def grades(peer: str, name: str, measure: Callable[[], list[float]]) -> list[float]:
    """A peer's ROC AUC and average precision on one tabular set."""
    known = json.loads(GRADES.read_text())
    own = known.setdefault(f"{peer} {release(peer)}", {})
    if name not in own:
        own[name] = [round(grade, 3) for grade in measure()]
        GRADES.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(known[key])}' for key in known) + "\n}\n")
    return own[name]


def cached(peer: str, compute: Callable[..., object], *inputs: np.ndarray) -> np.ndarray:
    digest = hashlib.sha256(repr([part.shape for part in inputs]).encode())
    for part in inputs:
        digest.update(part.astype(float).tobytes())
    path = CACHE / f"{peer} {release(peer)}" / f"{digest.hexdigest()[:20]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), np.array(compute(*inputs), float))
        unfinished.rename(path)
    return np.load(path)


def _filled(rows: np.ndarray) -> np.ndarray:
    """The peers cannot take a missing value, so they get the one before it."""
    return pd.DataFrame(rows, dtype=float).ffill().fillna(0).to_numpy()


def alerting(peer: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores and alerts. These peers have no threshold, so they get a quantile of their own recent scores."""
    scores = cached(peer, lambda rows: PEERS[peer](rows, 0), _filled(rows))
    threshold = pd.Series(scores).rolling(RECENT_SCORES, FEWEST_SCORES).quantile(QUANTILE).shift()
    return scores, scores > threshold.to_numpy()


def thresholded_forest(rows: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores, alerts = cached(FOREST, forest.thresholded, _filled(rows), seconds)
    return scores, alerts > 0


# From a series' rows and times to each row's score, and whether it pages.
FOR_SERIES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    TREES: lambda rows, seconds: alerting(TREES, rows),
    f"{FOREST}, thresholded": thresholded_forest,
}
