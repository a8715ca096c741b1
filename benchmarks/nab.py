"""The Numenta Anomaly Benchmark's standard profile, for the incidents that the `metrics` preset opens."""

import csv
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .page import table
from .presets import monitor_for

FALSE_ALARM_WEIGHT = 0.11
PROBATION_SHARE, LONGEST_PROBATION = 0.15, 750


@dataclass
class Series:
    name: str
    records: list[dict[str, Any]]
    windows: list[tuple[int, int]]  # first and last row of each labelled anomaly


@dataclass
class Tally:
    windows: int = 0
    found: int = 0
    false_alarms: int = 0
    points: float = 0.0  # above what silence earns

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def score(self) -> float:
        return 100 * self.points / (2 * self.windows)


def corpus(folder: Path) -> Iterator[Series]:
    for name, spans in json.loads((folder / "labels" / "combined_windows.json").read_text()).items():
        with (folder / "data" / name).open(newline="") as file:
            records = [{"timestamp": row["timestamp"], "value": float(row["value"])} for row in csv.DictReader(file)]
        times = np.array([record["timestamp"] for record in records], "datetime64[us]")
        inside = (
            np.flatnonzero((times >= np.datetime64(start)) & (times <= np.datetime64(end))) for start, end in spans
        )
        yield Series(name, records, [(int(rows[0]), int(rows[-1])) for rows in inside])


def _sigmoid(position: float) -> float:
    """NAB's weighting by position, counted in window lengths from a window's end."""
    return -1.0 if position > 3 else 2 / (1 + math.exp(5 * position)) - 1


def tally(detections: list[int], length: int, windows: list[tuple[int, int]]) -> Tally:
    """A window's earliest detection earns up to 1, a miss costs 1, and any other detection costs up to 0.11."""
    result, found = Tally(windows=len(windows)), set()
    probation = min(int(PROBATION_SHARE * length), LONGEST_PROBATION)
    for row in sorted(row for row in detections if row >= probation):
        first, last = max((window for window in windows if window[0] <= row), default=(-1, -1))
        if row > last:
            result.false_alarms += 1
            result.points += FALSE_ALARM_WEIGHT * (_sigmoid((row - last) / (last - first)) if last >= 0 else -1.0)
        elif first not in found:
            found.add(first)
            result.points += 1 + _sigmoid((row - last - 1) / (last - first + 1)) / _sigmoid(-1.0)
    result.found = len(found)
    return result


def opening_rows(series: Series) -> list[int]:
    outcome = monitor_for("metrics").process(series.records, emit="incidents")
    told = zip(outcome.causes, outcome.events, strict=True)
    return [row for row, event in told if event["type"] == "incident_opened"]


def section(folder: Path) -> str:
    tallies: dict[str, Tally] = {}
    for series in corpus(folder):
        category = series.name.partition("/")[0]
        own = tally(opening_rows(series), len(series.records), series.windows)
        tallies[category] = tallies.get(category, Tally()) + own
    tallies["**All**"] = sum(tallies.values(), Tally())
    return table(
        ["Series", "Score", "Anomalies found", "False incidents"],
        (
            [name, f"{own.score:.1f}" if own.windows else "", f"{own.found} of {own.windows}", own.false_alarms]
            for name, own in tallies.items()
        ),
    )
