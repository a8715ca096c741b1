"""The `waveforms` preset on signals of the UCR Anomaly Archive, beside the matrix profile and Random Cut Forest.

The folder has a .npz file for each signal: its values `x`, the `start` before which it is normal, and the first and
last row of its one anomaly as `event`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from stream_ocsvm import Monitor

from . import meters, peers
from .page import table
from .series import stretches

EARLY, LATE = 100, 300  # rows by which a detection may miss the anomaly
SAME_PAGE = 200  # alerts with no more rows than this between them wake someone once
RECORD_BY = 1.1  # the matrix profile has no threshold, so it alerts at this many times its highest score so far
PERIOD, PAST, TIMED, BATCH = 100, 30_000, 1000, 1000

Verdicts = tuple[np.ndarray, np.ndarray]  # each row's score, and whether it alerts


def _records(values: np.ndarray) -> list[dict[str, float]]:
    return [{"x": value} for value in values.tolist()]


def _left_profile(values: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Each stretch's distance from the nearest earlier one, at the row where it ends. `stumpi` gives the same."""
    import stumpy

    nearest = stumpy.stump(values, int(length)).left_I_.astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(values, int(length))
    shapes = (windows - windows.mean(axis=1, keepdims=True)) / np.maximum(windows.std(axis=1, keepdims=True), 1e-12)
    distances = np.where(nearest >= 0, np.linalg.norm(shapes - shapes[nearest], axis=1), 0.0)
    return np.pad(distances, (int(length) - 1, 0))


def matrix_profile(values: np.ndarray, length: int) -> Verdicts:
    """Its first cycles have nothing to match, and so set no record."""
    scores = peers.cached("stumpy", _left_profile, values, np.array(length))
    settled = pd.Series(scores).where(np.arange(len(scores)) >= 5 * length)
    return scores, scores > RECORD_BY * settled.cummax().shift(length).to_numpy()


def _verdicts(values: np.ndarray) -> dict[str, Verdicts]:
    monitor = Monitor(preset="waveforms")
    outcome = monitor.process(_records(values), "incidents")
    return {
        "`--preset waveforms`": (outcome.score, outcome.decision < 0),
        "stumpy, left matrix profile": matrix_profile(values, round(monitor.periods()["x"] or PERIOD)),
        "AWS Random Cut Forest, thresholded": peers.thresholded_forest(values[:, None], np.arange(len(values))),
    }


def grade(scores: np.ndarray, alerts: np.ndarray, event: np.ndarray) -> tuple[bool, bool, int]:
    """Whether the top score is on the anomaly, whether it alerts, and the false pages."""
    first, last = event[0] - EARLY, event[1] + LATE
    are_true = [begin <= last and end >= first for begin, end in stretches(alerts, SAME_PAGE)]
    return first <= scores.argmax() <= last, any(are_true), are_true.count(False)


def section(folder: Path) -> str:
    grades: dict[str, list[tuple[bool, bool, int]]] = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as signal:
            start = int(signal["start"])
            for name, (scores, alerts) in _verdicts(signal["x"].astype(float)).items():
                grades.setdefault(name, []).append(grade(scores[start:], alerts[start:], signal["event"] - start))
    return table(
        ["Detector", "Top score on the anomaly", "Anomaly found", "False pages a signal"],
        ([name, *(f"{mean:.3f}" for mean in np.mean(own, axis=0))] for name, own in grades.items()),
    )


def _signal(first: int, count: int) -> np.ndarray:
    turn = 2 * np.pi * np.arange(first, first + count) / PERIOD
    return np.random.default_rng(first).normal(np.sin(turn + 0.3 * np.sin(turn / 7.3)) + 0.4 * np.sin(3 * turn), 0.05)


def _stream(monitor: Monitor, values: np.ndarray, batch: int = BATCH) -> None:
    for start in range(0, len(values), batch):
        monitor.process(_records(values[start : start + batch]))


def _memory(lengths: list[int]) -> list[list[str]]:
    monitor, rows = Monitor(preset="waveforms"), []
    for length in lengths:
        while monitor.count < length:
            _stream(monitor, _signal(monitor.count, 10 * BATCH))
        sizes = f"{len(monitor.dump_key(None)) / 1e3:,.0f}", f"{meters.resident_megabytes():,.0f}"
        rows.append([f"{length:,}", *sizes])
    return rows


def speed_section(rounds: int = 3) -> str:
    """Each has seen `PAST` points when the clock starts. stumpy keeps its window at that length."""
    import stumpy

    past, profile = _signal(0, PAST), stumpy.stumpi(_signal(0, PAST), PERIOD)
    feeds: dict[str, Callable[[np.ndarray], object]] = {"stumpy's `stumpi`": lambda own: list(map(profile.update, own))}
    for name, batch in ((f"in batches of {BATCH:,}", BATCH), ("a record at a time", 1)):
        _stream(monitor := Monitor(preset="waveforms"), past)
        feeds[f"`--preset waveforms`, {name}"] = partial(_stream, monitor, batch=batch)
    jobs = {}
    for name, feed in feeds.items():
        pieces = iter(np.split(_signal(PAST, TIMED * (rounds + 1)), rounds + 1))
        feed(next(pieces))  # compiles
        jobs[name] = lambda feed=feed, pieces=pieces: feed(next(pieces))
    seconds = meters.in_turns(jobs, rounds)
    slowest = next(iter(seconds.values()))
    speeds = ([name, f"{TIMED / own:,.0f}", f"{slowest / own:.1f}"] for name, own in seconds.items())
    memory = meters.in_new_process(_memory, [30_000, 300_000, 1_000_000])
    return "\n\n".join(
        [
            table(["Detector", "Records/s", "Times stumpy"], speeds),
            table(["After records", "Saved state, kB", "Process, MB"], memory),
        ]
    )
