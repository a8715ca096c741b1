"""Calls into the compiled engine."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_ocsvm.engine import arrival
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.svm.state import Job, Model

_PRECISIONS = {"f4": ("float32", np.float32(0)), "f8": ("float64", 0.0)}


def engine(real: str) -> tuple[Callable[[int, int, Any], float], Any]:
    """Return the engine's entry point for models of one precision, and its last argument."""
    name, marker = _PRECISIONS[real]
    return entry_point(arrival.run, f"float64(int64, int64, {name})"), marker


def do_chore(model: Model, task: int, scores: Array | None = None) -> None:
    job = Job(room=1 if scores is None else len(scores) + 1)
    job.models[0] = model.address
    if scores is not None:
        job.count = len(scores)
        job.score[:-1] = scores
    run, marker = engine(model.real)
    run(job.address, task, marker)
