"""Takes rows through the compiled engine, and serves the requests that it stops for.

The engine knows a model only by its address. So an address is written into a job just before a run, by
code that keeps the model alive until the run is over. A request is served on a copy, which replaces the
model in one step. An interrupt at any point then leaves a model that has learned the rows before some row.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from stream_ocsvm.engine import arrival, state, tasks
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.state import Job, ModelState

CELLS_PER_JOB = 1 << 16
KEPT_ROOM, MOST_KEPT_JOBS = 16, 32  # setting up a job costs more than scoring a few rows, so small ones are kept

PRECISIONS = {"f4": ("float32", np.float32(0)), "f8": ("float64", 0.0)}
_EXPLAINING = tasks.EXPLAINING_ALL + tasks.EXPLAINING_ALERTS
_UNEXPLAINED = np.empty((0, 0))


@cache
def engine(real: str) -> tuple[Callable[[int, int, int, Any], float], Any]:
    """Return the engine's entry point for models of one precision, and its last argument."""
    name, marker = PRECISIONS[real]
    return entry_point(arrival.run, f"float64(int64, int64, int64, {name})"), marker


def maintain(model: ModelState, step: int, scores: Array | None = None) -> None:
    """Do one step of a warm start or a reload. `scores` has a row for each member."""
    count = 0 if scores is None else scores.shape[1]
    job = Job(room=count + 1)
    job.count, job.models[0] = count, model.address
    if scores is not None:
        job.member_scores[: len(scores), :count] = scores
    run, marker = engine(model.real)
    run(job.address, step, 0, marker)


class GrowingModel:
    """Holds a model, and replaces it with a larger one when it asks for room."""

    def __init__(self, model: ModelState) -> None:
        self.state = model

    def widen(self, features: int) -> None:
        known = self.state.features
        if features > known:
            model = self.state.resized(features=features)
            model.scales.sample[:, known:] = model.holding.rows[:, known:] = np.nan
            self.state = model

    def serve(self, width: int = 0) -> bool:
        """Meet the model's request. Return whether that brought a new normal."""
        model = self.state
        if model.request == state.MORE_FEATURES:
            self.widen(width)
        elif model.request == state.MORE_SAMPLE:
            self.state = model.resized(sample_room=max(min(4 * model.sample_room, model.warmup), model.sample_room + 1))
        self.make_room_for_points()
        self.state.request = state.NOTHING
        return False

    def make_room_for_points(self) -> None:
        model = self.state
        budget = model.bulk.machine.budget
        if model.capacity < budget and any(member.machine.size == model.capacity for member in members_of(model)):
            self.state = model.resized(capacity=min(max(2 * model.capacity, state.FIRST_CAPACITY), budget))


def members_of(model: ModelState) -> list[state.Member]:
    if model.members == 1:
        return [model.bulk]
    ensemble = model.ensemble
    return [model.bulk, ensemble.relations, ensemble.density]


@dataclass(slots=True)
class Scores:
    """The engine's answer for a batch. `expected` and `share` are filled in for explained rows only."""

    score: Array
    decision: Array
    excess: Array  # 0 for a typical score and 1 at the threshold, so it compares across models; NaN is no verdict
    interval: Array  # seconds since the same model's previous record
    expected: Array
    share: Array
    adapted: list[int]  # rows at which a new normal was accepted


class OpenJob:
    """A job with its arrays at hand."""

    def __init__(self, room: int, width: int, slack_rows: int = 0) -> None:
        self.job = job = Job(room=room, width=width, slack_rows=slack_rows)
        job.count, job.weight = room, 1.0
        self.address, self.models, self.times, self.rows = job.address, job.models, job.times, job.rows
        self.results, self.expected, self.share = job.results, job.expected, job.share

    def run(self, task: int, holders: Sequence[GrowingModel], owners: Array | None) -> list[int]:
        """Put each row through `holders[owners[row]]`, or the only one. Return the rows that brought a new normal."""
        models = [holder.state for holder in holders]
        if owners is None:
            self.models.fill(models[0].address)
        else:
            self.models[: len(owners)] = np.array([model.address for model in models])[owners]
        run, marker = engine(models[0].real)
        adapted, start, job = [], 0, self.job
        while math.isnan(run(self.address, task, start, marker)):
            start, owner = job.cursor, 0 if owners is None else owners[job.asking]
            if not models[owner].request:  # a score can be NaN only by a fault, which must not become a hang
                raise FloatingPointError("The engine gave a score that is not a number.")
            if holders[owner].serve(job.width) and start > job.asking:
                adapted.append(job.asking)
            self.models[self.models == models[owner].address] = (model := holders[owner].state).address
            models[owner] = model
        return adapted


# A job is taken out while it is in use, so no two threads share one.
_kept_jobs: dict[tuple[int, int, int], OpenJob] = {}


def run_rows(
    holders: Sequence[GrowingModel],
    owners: Array | None,
    rows: Array,
    task: int,
    times: Array | None = None,
    slack: Array | None = None,
) -> Scores:
    """Put each row through `holders[owners[row]]`, or through the only model, in order.

    `slack` says how far below and above its expected value each feature may be, in all rows or in each.
    """
    count, width = rows.shape
    if len(holders) == 1:
        owners = None
    if not 0 < count <= KEPT_ROOM:
        return _run_many(holders, owners, rows, task, times, slack)
    sizes = count, width, 0 if slack is None else count
    opened = _kept_jobs.pop(sizes, None) or OpenJob(*sizes)
    opened.rows[...] = rows
    opened.times[...] = math.nan if times is None else times
    if slack is not None:
        opened.job.slack_below, opened.job.slack_above = slack
    adapted = opened.run(task, holders, owners)
    results = opened.results.copy()
    expected, share = (opened.expected.copy(), opened.share.copy()) if task in _EXPLAINING else (_UNEXPLAINED,) * 2
    if len(_kept_jobs) >= MOST_KEPT_JOBS:
        _kept_jobs.clear()
    _kept_jobs[sizes] = opened
    return Scores(results[0], results[1], results[2], results[3], expected, share, adapted)


def _run_many(
    holders: Sequence[GrowingModel],
    owners: Array | None,
    rows: Array,
    task: int,
    times: Array | None,
    slack: Array | None,
) -> Scores:
    count, width = rows.shape
    results = np.empty((4, count))
    expected, share = np.empty((2, count if task in _EXPLAINING else 0, width))
    adapted: list[int] = []
    room = max(min(count, max(CELLS_PER_JOB // max(width, 1), 64)), 1)
    opened = OpenJob(room, width, 0 if slack is None else 1 if slack.ndim == 2 else room)
    job = opened.job
    if slack is not None and slack.ndim == 2:
        job.slack_below, job.slack_above = slack
    # Models are independent, so each takes its rows in one go, while it is in the CPU's cache.
    order = None if owners is None else owners.argsort(kind="stable")
    for start in range(0, count, room):
        part: slice | Array = slice(start, start + room) if order is None else order[start : start + room]
        size = job.count = min(room, count - start)
        opened.rows[:size] = rows[part]
        opened.times[:size] = np.nan if times is None else times[part]
        if slack is not None and slack.ndim == 3:
            job.slack_below[:size], job.slack_above[:size] = slack[:, part]
        for row in opened.run(task, holders, None if owners is None else owners[part]):
            adapted.append(start + row if order is None else order.item(start + row))
        results[:, part] = opened.results[:, :size]
        if len(share):
            expected[part], share[part] = opened.expected[:size], opened.share[:size]
    return Scores(results[0], results[1], results[2], results[3], expected, share, adapted)


def member_scores(holder: GrowingModel, rows: Array, task: int, weight: float = 1.0) -> Array:
    """Score or fit rows, each as `weight` records, and return each member's scores."""
    opened = OpenJob(*rows.shape)
    opened.rows[...], opened.job.weight = rows, weight
    opened.run(task, [holder], None)
    return opened.job.member_scores[: holder.state.members]
