"""One model's memory, and the rare work that compiled code hands back: growing, warming up, adapting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import Parameters
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.svm import state
from stream_ocsvm.engine.svm.state import Job, Model

from .driver import do_chore, engine

FIRST_SAMPLE_ROOM, SAMPLE_ROOM = 16, 128
FIRST_CAPACITY = 128
WARM_START_SAMPLE = 4096
HOLDING_RATE = 0.001  # stands in for `alert_rate=None`, since holding back needs a calibration
CELLS_PER_JOB = 1 << 16


@dataclass
class Scores:
    """The engine's answer for a batch. `expected` and `share` are filled in for explained rows only."""

    score: Array
    decision: Array
    excess: Array  # 0 for a typical score and 1 at the threshold, so it compares across models; NaN is no verdict
    interval: Array  # seconds since the same model's previous record
    expected: Array
    share: Array
    adapted: list[int]  # rows at which a new normal was accepted


def _configure(model: Model, parameters: Parameters, ball: bool) -> None:
    model.kernel = state.KERNELS[parameters.kernel]
    model.is_ball = ball
    model.nu = parameters.nu
    model.bound_per_weight = 1.0 if parameters.nu else 1e200
    model.fixed_gamma = parameters.gamma or 0.0
    model.degree, model.coef0 = parameters.degree, parameters.coef0
    model.budget, model.warmup = parameters.budget, parameters.warmup
    model.tol, model.scales = parameters.tol, parameters.scale
    model.half_life, model.half_life_timed = durations.amount(parameters.half_life or HUGE)
    model.growth = 1.0 if model.half_life_timed else 2 ** (1 / model.half_life)
    adapt_after, rate = parameters.adapt_after, parameters.alert_rate
    model.adapt_after, model.adapt_timed = durations.amount(HUGE if adapt_after is None else adapt_after)
    model.is_calibrated, model.rate_timed = rate is not None, isinstance(rate, str)
    model.alert_rate = durations.per_second(rate) if isinstance(rate, str) else rate or HOLDING_RATE


def _follow_alert_rate(model: Model) -> None:
    """Move the threshold at once if it was placed for another rate."""
    if model.size and model.placed_for != model.alert_rate:
        do_chore(model, state.RECONSIDER)


def _precision(parameters: Parameters) -> str:
    """Dot products of points far from the origin cancel too much for float32."""
    return "f4" if parameters.kernel in ("laplacian", "rbf") else "f8"


@lru_cache(maxsize=1)
def _shuffle(count: int) -> Array:
    return np.random.RandomState(0).permutation(count)  # the one generator whose stream NumPy keeps fixed


def _without_glitches(scores: Array, rate: float) -> Array:
    """Drop the few highest scores if a wide gap sets them apart: history is rarely spotless."""
    if len(scores) < 20:
        return scores
    ranked = np.sort(scores)[::-1]
    heights = ranked[: len(ranked) // 10] - ranked[len(ranked) // 2]
    few = np.arange(len(heights) - 1) < max(2, rate * len(scores) / 2)
    is_gap = (heights[:-1] > np.where(few, 3, 1000) * heights[1:]) & (heights[:-1] > 1e-3)
    return scores[scores < ranked[np.flatnonzero(is_gap)[-1]]] if is_gap.any() else scores


class Detector:
    """A model over numbered columns, in which NaN stands for a missing value."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def untrained(cls, parameters: Parameters, algorithm: str) -> Self:
        model = Model(_precision(parameters), sample_room=FIRST_SAMPLE_ROOM)
        _configure(model, parameters, algorithm == "svdd")
        model.unit, model.latest_time = 1.0, math.nan
        model.threshold = model.usual_threshold = model.tail_floor = HUGE
        model.surge_score = model.surge_floor = model.far_score = HUGE
        return cls(model)

    @classmethod
    def restore(cls, saved: dict[str, Any], parameters: Parameters, algorithm: str) -> Self:
        model = Model.restore(saved, _precision(parameters))
        _configure(model, parameters, algorithm == "svdd")
        # Compiled code does not check indices, so every number that becomes one is checked here.
        counts = (model.sampled, model.young_count, model.old_count, model.episode_count, model.random_state)
        is_warming = model.size == 0 and model.sampled < model.sample_room
        is_warm = 0 <= model.pivot < model.size < model.capacity + (model.size == model.budget)
        are_in_range = min(counts) >= 0 and max(counts) < 1 << 48 and 0 <= model.doubted_count <= state.DOUBTED_ROOM
        if not are_in_range or not (is_warming or is_warm):
            raise ValueError("its counts contradict each other")
        if model.size:
            gap = model.gap.copy()
            do_chore(model, state.RESTORE)
            model.gap = gap
        _follow_alert_rate(model)
        return cls(model)

    def copy(self, parameters: Parameters | None = None) -> Self:
        model = self.model.resized()
        if parameters is not None:
            _configure(model, parameters, bool(model.is_ball))
            _follow_alert_rate(model)
        return type(self)(model)

    def export(self) -> dict[str, Any]:
        return self.model.export()

    @property
    def is_warm(self) -> bool:
        return self.model.size > 0

    @property
    def features(self) -> int:
        return self.model.features

    @property
    def support_vectors(self) -> int:
        return int(np.count_nonzero(self.model.alpha))

    def warnings(self) -> dict[str, str]:
        """What keeps this model from alerting as asked, as a sentence under the name of its kind."""
        return {}

    def forget(self, features: Sequence[int]) -> None:
        """Stop using these columns and keep all else. A column that gets values again counts as new."""
        model = self.model.resized()
        gone = [feature for feature in features if feature < model.features]
        for statistic in (model.centre, model.deviation, model.evidence, model.scale, model.stretch, model.points):
            statistic[gone] = 0
        model.sample[:, gone] = model.episode[:, gone] = np.nan
        if model.size:
            do_chore(model, state.REBUILD)
        self.model = model

    def accept(self, rows: Array) -> None:
        """Make these rows, and records like them, normal at once."""
        if self.model.size and len(rows):
            self.widen(rows.shape[1])
            self.model.episode = np.resize(rows, self.model.episode.shape)
            self.model.episode_count = self.model.episode_room
            self._accept_episode()

    def widen(self, features: int) -> None:
        known = self.model.features
        if features > known:
            self.model = model = self.model.resized(features=features)
            model.sample[:, known:] = model.episode[:, known:] = np.nan

    def serve(self, width: int) -> int:
        """Meet the model's request, and return what it was."""
        model = self.model
        request, model.request = model.request, state.NOTHING
        if request == state.MORE_FEATURES:
            self.widen(width)
        elif request == state.MORE_SAMPLE:
            self.model = model.resized(sample_room=min(4 * model.sample_room, model.warmup))
        elif request == state.MORE_POINTS:
            self.model = model.resized(capacity=min(2 * model.capacity, model.budget))
        elif request == state.WARM_START:
            self._warm_start(model.sample[: model.sampled])
        elif request == state.NEW_NORMAL:
            self._accept_episode()
        return request

    def fit(self, rows: Array, times: Array | None = None) -> None:
        """Warm-start an untrained model on rows that each have a value."""
        self.widen(rows.shape[1])
        self.model.records = len(rows)
        if times is not None and len(known := times[np.isfinite(times)]):
            self.model.latest_time, self.model.elapsed = known.max(), np.ptp(known)
            self.model.intervals = len(rows)
        self._warm_start(rows)

    def _warm_start(self, rows: Array) -> None:
        # In random order, each row's score before it is learned is an out-of-sample score.
        rows = rows[_shuffle(len(rows))]
        self._estimate_scale(rows)
        capacity = min(self.model.budget, FIRST_CAPACITY)
        self.model = self.model.resized(capacity=capacity, sample_room=SAMPLE_ROOM, episode_room=SAMPLE_ROOM)
        self.model.refresh_period = SAMPLE_ROOM
        scores = run_rows([self], None, rows, state.FIT).score[min(len(rows) // 4, 1024) + 1 :]
        self._calibrate(_without_glitches(scores, self.model.alert_rate))

    def _estimate_scale(self, rows: Array) -> None:
        sample = rows[:WARM_START_SAMPLE]
        if self.model.sample_room < len(sample):
            self.model = self.model.resized(sample_room=len(sample))
        self.model.sample[: len(sample)] = np.where(np.isfinite(sample), sample.clip(-HUGE, HUGE), np.nan)
        self.model.sampled = len(rows)
        do_chore(self.model, state.RESCALE)

    def _calibrate(self, scores: Array) -> None:
        do_chore(self.model, state.CALIBRATE, scores)
        do_chore(self.model, state.REBUILD)

    def _accept_episode(self) -> None:
        """Make the episode normal, with as much weight as everything before it."""
        model = self.model
        length = model.episode_count
        rows = model.episode[:length].copy()
        model.held_count = model.episode_count = model.doubted_count = 0
        model.held_span = model.episode_span = model.quiet_span = model.suspicion = model.surge = 0.0
        model.unit = model.total_weight / length
        do_chore(model, state.REBUILD)
        # A short episode says too little about the spread, so the old scale and threshold stay.
        is_long = len(rows) >= SAMPLE_ROOM // 2
        if is_long:
            seen = np.isfinite(rows).any(axis=0)
            model.evidence[seen] = model.deviation[seen] = 0.0
            self._estimate_scale(rows)
            do_chore(model, state.REBUILD)
        rows = rows[_shuffle(len(rows))]
        founders = len(rows) // 3 if is_long else len(rows)
        model.unit = length / founders
        run_rows([self], None, rows[:founders], state.FIT)
        self.model.unit = 1.0
        if is_long:
            self._calibrate(run_rows([self], None, rows[founders:], state.FIT).score)
        else:
            do_chore(self.model, state.REBUILD)


def finish(job: Job, task: int, detectors: Sequence[Detector], owners: Array | None) -> list[int]:
    """Serve the request that stopped a job and run it to its end. Return the rows that brought a new normal."""
    run, marker = engine(detectors[0].model.real)
    adapted = []
    while True:
        row = job.cursor
        detector = detectors[0 if owners is None else owners[row]]
        address = detector.model.address
        request = detector.serve(job.width)
        if detector.model.address != address:
            addresses = job.models
            addresses[addresses == address] = detector.model.address
        if request == state.NEW_NORMAL:
            adapted.append(row)
        job.cursor = row + (request != state.MORE_FEATURES)
        run(job.address, task, marker)
        if not detectors[0 if owners is None else owners[job.cursor]].model.request:
            return adapted


def run_rows(
    detectors: Sequence[Detector],
    owners: Array | None,
    rows: Array,
    task: int,
    times: Array | None = None,
    slack: Array | None = None,
) -> Scores:
    """Put each row through `detectors[owners[row]]`, or through the only detector, in order."""
    count, width = rows.shape
    explained = count if task in (state.EXPLAIN, state.MONITOR) else 0
    score, decision, excess, interval = np.empty((4, count))
    expected, share = np.empty((2, explained, width))
    result = Scores(score, decision, excess, interval, expected, share, adapted=[])
    if not count:
        return result
    run, marker = engine(detectors[0].model.real)
    job = Job(room=min(count, max(CELLS_PER_JOB // max(width, 1), 64)), width=width)
    if slack is not None:
        job.is_forgiving, job.slack_below, job.slack_above = True, *slack
    # Models are independent, so each takes its rows in one go, while it is in the CPU's cache.
    order = np.arange(count) if owners is None or len(detectors) == 1 else owners.argsort(kind="stable")
    for start in range(0, count, job.room):
        stretch = slice(start, start + job.room)
        part: slice | Array = stretch if len(detectors) == 1 else order[stretch]
        size = job.count = min(job.room, count - start)
        addresses = [detector.model.address for detector in detectors]
        part_owners = None if owners is None else owners[part]
        job.models[:size] = addresses[0] if part_owners is None else np.array(addresses)[part_owners]
        job.rows[:size] = rows[part]
        job.times[:size] = np.nan if times is None else times[part]
        run(job.address, task, marker)
        if detectors[0 if part_owners is None else part_owners[job.cursor]].model.request:
            result.adapted += order[stretch][finish(job, task, detectors, part_owners)].tolist()
        score[part], decision[part], interval[part] = job.score[:size], job.decision[:size], job.interval[:size]
        excess[part] = job.excess[:size]
        if explained:
            expected[part], share[part] = job.expected[:size], job.share[:size]
    return result
