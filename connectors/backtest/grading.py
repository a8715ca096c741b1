"""How well scores, alerts and pages agree with the labels. A figure that the labels cannot give is None."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .history import Array, History, Page, Span

LEEWAY = 10  # rows of a key, since people label the edges of an event loosely

Tally = dict[str, Any]  # the figures by which replays with different settings are compared


@dataclass
class Events:
    """Unbroken runs of one key's rows that are labelled anomalous, after its warm-up."""

    starts: list[Array]  # by owner, and counted among its rows
    ends: list[Array]

    @classmethod
    def of(cls, history: History, labels: Array) -> "Events":
        starts, ends = [], []
        for rows in history.by_key:
            judged = np.flatnonzero(history.is_judged[rows])
            edges = np.flatnonzero(np.diff(labels[rows[judged]], prepend=False, append=False))
            starts.append(judged[edges[::2]])
            ends.append(judged[edges[1::2] - 1])
        return cls(starts, ends)

    def __len__(self) -> int:
        return sum(map(len, self.starts))

    def of_key(self, owner: int) -> list[Span]:
        return [Span(owner, *ends) for ends in zip(self.starts[owner].tolist(), self.ends[owner].tolist(), strict=True)]

    def _near(self, span: Span, ahead: int) -> range:
        """The numbers of the key's events that meet a span, ended within the leeway before it, or start soon after."""
        owner, first, last = span
        return range(self.ends[owner].searchsorted(first - LEEWAY), self.starts[owner].searchsorted(last + ahead + 1))

    def is_false(self, page: Page) -> bool:
        return not self._near(page.span, LEEWAY)

    def missed_by(self, pages: Sequence[Page]) -> list[Span]:
        """A page that is over before an event begins has not found it."""
        found = {(page.span.owner, at) for page in pages for at in self._near(page.span, 0)}
        owners = range(len(self.starts))
        return [span for owner in owners for at, span in enumerate(self.of_key(owner)) if (owner, at) not in found]


@dataclass
class Grades:
    graded: int  # rows; warm-up is left out
    anomalies: int
    auc: float | None
    average_precision: float | None
    precision: float | None
    recall: float | None
    false_alarm_rate: float | None
    episodes: int  # labelled events
    episodes_detected: int  # those with an alert, whether or not it paged
    delay_records: float | None  # the median, from an event's start to its first alert
    delay_seconds: float | None


def ratio(part: float, whole: float | None) -> float | None:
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


def _delays(history: History, events: Events) -> tuple[Array, Array]:
    """Return the delay in rows and in seconds of each event that has an alert."""
    records, seconds = [], []
    for rows, starts, ends in zip(history.by_key, events.starts, events.ends, strict=True):
        alerts = np.append(np.flatnonzero(history.alerts[rows]), len(rows))
        hits = alerts[np.searchsorted(alerts, starts)]
        starts, hits = starts[hits <= ends], hits[hits <= ends]
        records.append(hits - starts)
        seconds.append(history.seconds[rows[hits]] - history.seconds[rows[starts]])
    return np.concatenate(records), np.concatenate(seconds)


def _f1(precision: float | None, recall: float | None) -> float | None:
    if recall is None:
        return None
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0


class Truth:
    """The labels of a history's rows."""

    def __init__(self, history: History, labels: Array) -> None:
        self._history, self._labels = history, labels & history.is_judged
        self.events = Events.of(history, labels)

    def grades(self) -> Grades:
        history = self._history
        labels, alerts = self._labels[history.is_judged], history.alerts[history.is_judged]
        anomalies, hits = int(labels.sum()), int((labels & alerts).sum())
        records, seconds = _delays(history, self.events)
        return Grades(
            len(labels),
            anomalies,
            *ranking(history.score[history.is_judged], labels),
            precision=ratio(hits, alerts.sum()),
            recall=ratio(hits, anomalies),
            false_alarm_rate=ratio(alerts.sum() - hits, len(labels) - anomalies),
            episodes=len(self.events),
            episodes_detected=len(records),
            delay_records=_median(records),
            delay_seconds=_median(seconds),
        )

    def tally(self, alerts: Array, pages: Sequence[Page]) -> Tally:
        hits, found = self._labels[alerts].sum(), len(self.events) - len(self.events.missed_by(pages))
        false = sum(map(self.events.is_false, pages))
        return {
            "precision": ratio(hits, alerts.sum()),
            "recall": ratio(hits, self._labels.sum()),
            "events_found": found,
            "false_pages": false,
            "false_pages_per_day": ratio(false, self._history.days),
            "page_f1": _f1(ratio(len(pages) - false, len(pages)), ratio(found, len(self.events))),
        }


def tally(history: History, truth: Truth | None, alerts: Array, pages: Sequence[Page]) -> Tally:
    counts = {"alerts": int(alerts.sum()), "incidents": len(pages), "pages_per_day": ratio(len(pages), history.days)}
    return counts | (truth.tally(alerts, pages) if truth else {})
