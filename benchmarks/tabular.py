"""The 17 ADBench sets as streams, and how a detector's scores on them are graded."""

from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

# These keep their file order, so their bursts and drift are real. The rest are often sorted by label.
IN_FILE_ORDER = ("http", "smtp", "cover", "shuttle")
SHUFFLED = (
    "annthyroid", "campaign", "cardio", "mammography", "musk",
    "PageBlocks", "pendigits", "satellite", "satimage-2", "thyroid",
)  # fmt: skip
FIRST_SETS = IN_FILE_ORDER + SHUFFLED  # on which the defaults of OneClassSVM were chosen
SETS = (*FIRST_SETS, "fault", "skin", "SpamBase")
SEEDS = (0, 1, 2)
MOST_SHUFFLED_ROWS = 50_000
UNGRADED_ROWS = 256


def stream(folder: Path, name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of one set in arrival order, and their labels."""
    [path] = folder.glob(f"*_{name}.npz")
    with np.load(path) as arrays:
        rows, labels = arrays["X"].astype(float), arrays["y"]
    if name in IN_FILE_ORDER:
        return rows, labels
    order = np.random.default_rng(seed).permutation(len(rows))[:MOST_SHUFFLED_ROWS]
    return rows[order], labels[order]


def grade(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return ROC AUC and average precision."""
    scores, labels = np.nan_to_num(scores[UNGRADED_ROWS:]), labels[UNGRADED_ROWS:]
    return float(roc_auc_score(labels, scores)), float(average_precision_score(labels, scores))
