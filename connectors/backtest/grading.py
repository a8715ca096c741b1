"""How well scores and alerts agree with the labels. A figure that the labels cannot give is None."""

from dataclasses import dataclass

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

from .history import History


@dataclass
class Grades:
    graded: int  # records; warm-up is left out
    anomalies: int
    auc: float | None
    average_precision: float | None
    precision: float | None
    recall: float | None
    false_alarm_rate: float | None
    episodes: int  # unbroken runs of one key's anomalous records
    episodes_detected: int
    delay_records: float | None  # the median, from an episode's start to its first alert
    delay_seconds: float | None


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def ranking(score: Array, labels: Array) -> tuple[float | None, float | None]:
    """ROC AUC and average precision, with equal scores sharing one threshold."""
    if labels.all() or not labels.any():
        return None, None
    order = np.argsort(-score)
    last_of_ties = np.flatnonzero(np.append(score[order][1:] != score[order][:-1], True))
    found = np.append(0, np.cumsum(labels[order])[last_of_ties])
    false = np.append(0, last_of_ties + 1) - found
    auc = np.trapezoid(found / found[-1], false / false[-1])
    return float(auc), float(np.diff(found) @ (found[1:] / (last_of_ties + 1)) / found[-1])


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


def _delays(history: History, labels: Array) -> tuple[int, Array, Array]:
    """Return the number of episodes, and the delay in records and in seconds of each that was detected."""
    judged = np.flatnonzero(history.is_judged)
    order = judged[np.argsort(history.owners[judged], kind="stable")]
    labels, owners, seconds = labels[order], history.owners[order], history.seconds[order]
    is_start = labels.copy()
    is_start[1:] &= ~labels[:-1] | (owners[1:] != owners[:-1])
    hits = np.flatnonzero(labels & history.alerts[order])
    episodes, first = np.unique(np.cumsum(is_start)[hits] - 1, return_index=True)
    starts = np.flatnonzero(is_start)[episodes]
    return int(is_start.sum()), hits[first] - starts, seconds[hits[first]] - seconds[starts]


def grade(history: History, all_labels: Array) -> Grades:
    judged = history.is_judged
    labels, alerts = all_labels[judged], history.alerts[judged]
    anomalies, hits = int(labels.sum()), int((labels & alerts).sum())
    episodes, records, seconds = _delays(history, all_labels)
    return Grades(
        len(labels),
        anomalies,
        *ranking(history.score[judged], labels),
        precision=ratio(hits, alerts.sum()),
        recall=ratio(hits, anomalies),
        false_alarm_rate=ratio(alerts.sum() - hits, len(labels) - anomalies),
        episodes=episodes,
        episodes_detected=len(records),
        delay_records=_median(records),
        delay_seconds=_median(seconds),
    )
