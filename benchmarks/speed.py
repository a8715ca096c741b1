"""Speed on Shuttle with the default settings, as ratios to peers in the same run."""

import time
from functools import cache, partial

import numpy as np
from river.datasets import Shuttle

from stream_ocsvm import OneClassEnsemble, OneClassSVM

from . import forest, watch
from .detectors import DETECTORS, ENSEMBLE, FOREST, SINGLE, TREES, half_space_trees, one_by_one, river_svm
from .meters import in_turns
from .page import table

ROUNDS = 5
ROWS_FOR_SLOW_PEERS, ROWS_TO_WARM_UP = 10_000, 2000


@cache
def shuttle() -> tuple[list[dict[str, float]], np.ndarray]:
    records = [record for record, _ in Shuttle()]
    rows = np.array([list(record.values()) for record in records], float)
    for detect in DETECTORS.values():  # loads our engine and Java, and lets Java compile its loops
        detect(rows[:ROWS_TO_WARM_UP], 0)
    return records, rows


def rates() -> dict[str, float]:
    """Every detector's records a second, scoring and learning."""
    rows = shuttle()[1][:ROWS_FOR_SLOW_PEERS]
    taken = in_turns({name: partial(detect, rows, 0) for name, detect in DETECTORS.items()}, 3)
    return {name: len(rows) / taken[name] for name in taken}


def _ratios(rates: dict[str, float], peers: dict[str, float]) -> str:
    """A row for each of our paths and then for each peer, with a column of ratios for each peer."""
    rows = (
        [path, f"{rate:,.0f}", *(f"{rate / theirs:,.1f}×" if path in rates else "" for theirs in peers.values())]
        for path, rate in (rates | peers).items()
    )
    return table(["Path", "Records/s", *(f"Against {peer}" for peer in peers)], rows)


def section() -> str:
    records, rows = shuttle()
    ours = {
        "`OneClassEnsemble.score_learn_many`": lambda: OneClassEnsemble().score_learn_many(rows),
        "`OneClassEnsemble`, `score_one` + `learn_one` on dicts": lambda: one_by_one(OneClassEnsemble(), records),
        "`OneClassSVM.score_learn_many`": lambda: OneClassSVM().score_learn_many(rows),
        "`OneClassSVM`, `score_one` + `learn_one` on dicts": lambda: one_by_one(OneClassSVM(), records),
    }
    peers = {
        TREES: lambda: one_by_one(half_space_trees(0), records),
        FOREST: lambda: forest.scores(rows, 0),
        "river OneClassSVM": lambda: one_by_one(river_svm(0), records),
    }
    taken = in_turns(ours | peers, ROUNDS)
    in_process = _ratios(*({name: len(rows) / taken[name] for name in jobs} for jobs in (ours, peers)))
    process = watch.measure()
    whole = _ratios(
        {"`watch`": process["watch_rate"], "`watch --algorithm ocsvm`": process["ocsvm_rate"]},
        {"`json.loads` + HalfSpaceTrees": process["peer_rate"]},
    )
    return (
        f"{in_process}\n\nAs whole processes, on {process['lines']:,} JSON lines:\n\n{whole}\n\n"
        f"A whole run of `watch` on 1,000 lines takes {process['warm_start_seconds']:.1f} s. "
        f"The one-time compile adds {process['cold_compile_seconds']:.0f} s."
    )


def latency_section() -> str:
    records, _ = shuttle()
    rows = []
    for name, model in ((ENSEMBLE, OneClassEnsemble()), (SINGLE, OneClassSVM()), (TREES, half_space_trees(0))):
        taken = np.empty(len(records))
        for index, record in enumerate(records):
            start = time.perf_counter_ns()
            model.score_one(record)
            model.learn_one(record)
            taken[index] = (time.perf_counter_ns() - start) / 1000
        rows.append([name, *(f"{value:,.1f}" for value in np.percentile(taken, [50, 99, 99.9, 100]))])
    return table(["Microseconds for one record", "p50", "p99", "p99.9", "Worst"], rows)
