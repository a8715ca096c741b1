"""Twenty million drifting records: memory, the KKT conditions and the alert rate along the way."""

import numpy as np
from sklearn.metrics.pairwise import laplacian_kernel

from stream_ocsvm import OneClassEnsemble, OneClassSVM

from .meters import in_new_process, resident_megabytes
from .page import table

FEATURES, BATCH = 10, 100_000
CHECKPOINTS = (1, 2, 5, 10, 15, 20)  # millions


def _drifting(rng: np.random.Generator, first: int) -> np.ndarray:
    """Each mean moves by 0.5 to 2 deviations a million records, and each spread swells and shrinks by a third."""
    millions = np.arange(first, first + BATCH)[:, None] / 1e6
    spread = 1 + np.sin(millions + np.arange(FEATURES)) / 3
    return millions * np.linspace(0.5, 2, FEATURES) + spread * rng.normal(size=(BATCH, FEATURES))


def kkt_violation(model: OneClassSVM) -> float:
    """Relative to ρ, from a Gram matrix computed afresh in float64."""
    alpha, bounds = model.alpha_, model.weights_ / (model.nu * model.weights_.sum())
    gradient = laplacian_kernel(model.points_ / model.scale_, gamma=model.gamma_) @ alpha
    return max(gradient[alpha > 0].max() - gradient[alpha < bounds * (1 - 1e-9)].min(), 0) / model.rho_


def _run() -> list[list[str]]:
    model, rng, rows, done = OneClassEnsemble(), np.random.default_rng(0), [], 0
    for millions in CHECKPOINTS:
        starts, alerts, worst = range(done, millions * 1_000_000, BATCH), 0, 0.0
        for first in starts:
            alerts += (model.score_learn_many(_drifting(rng, first)).decision < 0).sum()
            worst = max(worst, kkt_violation(model))
        rate, done = alerts / (len(starts) * BATCH), starts.stop
        rows.append([f"{millions} million", f"{resident_megabytes():.0f}", f"{worst:.1e}", f"{rate:.5f}"])
    return rows


def section() -> str:
    return table(["Records", "Process, MB", "Worst KKT violation", "Alert rate"], in_new_process(_run))
