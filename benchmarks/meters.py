"""Time and memory."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import psutil

Result = TypeVar("Result")


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turns(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each job's median seconds. They take turns, so that a slow spell of the machine hits them alike."""
    times = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(taken[name] for taken in times) for name in jobs}


def resident_megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """So that memory which other sections have used and freed hides nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
