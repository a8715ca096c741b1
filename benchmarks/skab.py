"""The Skoltech Anomaly Benchmark, for the alerts of the `sensors` preset."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .page import table
from .presets import monitor_for

HISTORY_ROWS = 400
NOT_SENSORS = ("datetime", "anomaly", "changepoint")


@dataclass
class Grade:
    f1: float
    false_alarms: float  # share of normal rows
    missed: float  # share of anomalous rows


def runs(folder: Path) -> Iterator[tuple[list[dict[str, Any]], np.ndarray]]:
    """Yield each run's records, without labels, and its labels."""
    for path in sorted(folder.rglob("*.csv")):
        if "anomaly-free" not in path.stem:
            with path.open(newline="") as file:
                rows = list(csv.DictReader(file, delimiter=";"))
            sensors = [name for name in rows[0] if name not in NOT_SENSORS]
            records = [{"datetime": row["datetime"]} | {name: float(row[name]) for name in sensors} for row in rows]
            yield records, np.array([float(row["anomaly"]) > 0 for row in rows])


def grade(alerts: np.ndarray, labels: np.ndarray) -> Grade:
    f1 = 2 * (alerts & labels).sum() / (alerts.sum() + labels.sum())
    return Grade(float(f1), float(alerts[~labels].mean()), float(1 - alerts[labels].mean()))


def measure(folder: Path, **settings: object) -> Grade:
    alerts, labels = [], []
    for records, truth in runs(folder):
        monitor = monitor_for("sensors", **settings).fit(records[:HISTORY_ROWS])
        alerts.append(monitor.process(records[HISTORY_ROWS:]).decision < 0)
        labels.append(truth[HISTORY_ROWS:])
    return grade(np.concatenate(alerts), np.concatenate(labels))


def section(folder: Path) -> str:
    found = measure(folder)
    return table(
        ["F1", "False alarms", "Missed"], [[f"{found.f1:.3f}", f"{found.false_alarms:.1%}", f"{found.missed:.1%}"]]
    )
