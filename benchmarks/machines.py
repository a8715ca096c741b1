"""The `sensors` preset on SKAB's pump and on the Tennessee Eastman plant, beside the methods that engineers use.

The plant's folder holds runs.npz, with a normal `history`, a `normal` run, a `faulty` run for each fault, and the row
of their `onset`. These are d00.dat, d00_te.dat and d01_te.dat to d21_te.dat of Braatz's simulation.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stream_ocsvm import Monitor

from . import peers
from .page import table

SKAB_HISTORY, PLANT_STEP = 400, 180
EXPLAINED, CONFIDENCE = 0.9, 0.999  # of PCA: the share of the variance that it keeps, and the level of each limit

Judge = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # from a history, a run and their step to the run's alerts


def _records(rows: np.ndarray, step: int, first: int = 0) -> list[dict[str, Any]]:
    names = [f"sensor{column}" for column in range(rows.shape[1])]
    return [
        dict(zip(names, row, strict=True), time=1_700_000_000 + step * at)
        for at, row in enumerate(rows.tolist(), first)
    ]


def fitted(history: np.ndarray, run: np.ndarray, step: int) -> np.ndarray:
    """The run is a new key, which starts from the fitted model."""
    monitor = Monitor(seed=Monitor(preset="sensors").fit(_records(history, step)))
    return monitor.process(_records(run, step, len(history)), keys=["run"] * len(run)).decision < 0


def warmed_up(history: np.ndarray, run: np.ndarray, step: int) -> np.ndarray:
    monitor = Monitor(preset="sensors", warmup=len(history))
    return monitor.process(_records(np.vstack([history, run]), step)).decision[len(history) :] < 0


def pca(history: np.ndarray, run: np.ndarray, step: int) -> np.ndarray:
    """Hotelling's T² with its F limit, or the squared residual Q with Box's χ² limit."""
    mean, deviation, count = history.mean(axis=0), history.std(axis=0, ddof=1), len(history)
    known, new = ((rows - mean) / np.where(deviation > 0, deviation, 1) for rows in (history, run))
    _, singular, axes = np.linalg.svd(known, full_matrices=False)
    variance = singular**2 / (count - 1)
    kept = min(int(np.searchsorted(variance.cumsum(), EXPLAINED * variance.sum())) + 1, len(axes) - 1)
    t_square = ((new @ axes[:kept].T) ** 2 / variance[:kept]).sum(axis=1)
    t_limit = kept * (count**2 - 1) / (count * (count - kept)) * stats.f.ppf(CONFIDENCE, kept, count - kept)
    usual_q, q = (((rows @ axes[kept:].T) ** 2).sum(axis=1) for rows in (known, new))
    q_limit = usual_q.var() / (2 * usual_q.mean()) * stats.chi2.ppf(CONFIDENCE, 2 * usual_q.mean() ** 2 / usual_q.var())
    return (t_square > t_limit) | (q > q_limit)


def forest(history: np.ndarray, run: np.ndarray, step: int) -> np.ndarray:
    rows = np.vstack([history, run])
    return peers.thresholded_forest(rows, 1_700_000_000 + step * np.arange(len(rows)))[1][len(history) :]


JUDGES: dict[str, Judge] = {
    "`--preset sensors`, fitted": fitted,
    "`--preset sensors`, warmed up": warmed_up,
    "PCA with T² and Q": pca,
    "AWS Random Cut Forest, thresholded": forest,
}


def skab_section(folder: Path) -> str:
    runs = {path: pd.read_csv(path, sep=";") for path in sorted(folder.rglob("*.csv"))}
    [healthy] = [path for path in runs if "anomaly" not in runs[path]]
    labels = np.concatenate([run.anomaly[SKAB_HISTORY:] > 0 for path, run in runs.items() if path != healthy])
    rows = []
    for name, judge in JUDGES.items():
        by_run = {}
        for path, run in runs.items():
            sensors = run.drop(columns=["datetime", "anomaly", "changepoint"], errors="ignore").to_numpy()
            by_run[path] = judge(sensors[:SKAB_HISTORY], sensors[SKAB_HISTORY:], 1)
        quiet, alerts = by_run.pop(healthy), np.concatenate(list(by_run.values()))
        f1 = 2 * (alerts & labels).sum() / (alerts.sum() + labels.sum())
        shares = alerts[~labels].mean(), 1 - alerts[labels].mean(), quiet.mean()
        rows.append([name, f"{f1:.3f}", *(f"{share:.1%}" for share in shares)])
    return table(["Detector", "F1", "False alarms", "Missed", "Alerts on the healthy run"], rows)


def plant_section(folder: Path) -> str:
    data, rows = np.load(folder / "runs.npz"), []
    for name, judge in JUDGES.items():
        normal, *faulty = (judge(data["history"], run, PLANT_STEP) for run in [data["normal"], *data["faulty"]])
        before, during = np.split(np.array(faulty), [data["onset"]], axis=1)
        rows.append([name, f"{during.mean():.1%}", f"{np.r_[normal, before.ravel()].mean():.1%}"])
    return table(["Detector", "Faulty rows that alert", "Normal rows that alert"], rows)
