"""Speed on Shuttle with the default settings, as ratios to peers in the same run."""

import time
from functools import cache, partial

import numpy as np
from river.datasets import Shuttle
from sklearn import svm
from sklearn.preprocessing import scale

from stream_ocsvm import OneClassSVM

from . import watch
from .detectors import DETECTORS, half_space_trees, one_by_one, river_svm
from .meters import in_turns, seconds
from .page import table

ROUNDS = 5
ROWS_FOR_SLOW_PEERS = 10_000


@cache
def shuttle() -> tuple[list[dict[str, float]], np.ndarray]:
    records = [record for record, _ in Shuttle()]
    rows = np.array([list(record.values()) for record in records], float)
    OneClassSVM().fit(rows[:1000])  # loads the engine
    return records, rows


def rates() -> dict[str, float]:
    """Every detector's records a second, scoring and learning."""
    rows = shuttle()[1][:ROWS_FOR_SLOW_PEERS]
    taken = in_turns({name: partial(detect, rows, 0) for name, detect in DETECTORS.items()}, 3)
    return {name: len(rows) / taken[name] for name in taken}


def section() -> str:
    records, rows = shuttle()
    fitted = OneClassSVM().fit(rows)
    taken = in_turns(
        {
            "many": lambda: OneClassSVM().score_learn_many(rows),
            "one": lambda: one_by_one(OneClassSVM(), records),
            "trees": lambda: one_by_one(half_space_trees(0), records),
            "svm": lambda: one_by_one(river_svm(0), records),
            "fit": lambda: OneClassSVM().fit(rows),
            "floor": lambda: fitted.score_many(rows),
        },
        ROUNDS,
    )
    taken["batch"] = seconds(lambda: svm.OneClassSVM().fit(scale(rows)))
    rate = {name: len(rows) / taken[name] for name in taken}
    process = watch.measure()
    rate["watch"], rate["script"] = process["watch_rate"], process["peer_rate"]
    pairs = [
        ("`score_learn_many`", "many", r"river `MinMaxScaler \| HalfSpaceTrees`", "trees"),
        ("`score_one` + `learn_one` on dicts", "one", "the same", "trees"),
        ("the same", "one", r"river `StandardScaler \| OneClassSVM`", "svm"),
        ("`watch` on a million JSON lines, whole process", "watch", "`json.loads` + HalfSpaceTrees", "script"),
        (f"`fit` on {len(rows):,} rows", "fit", "scikit-learn `OneClassSVM`, standardised", "batch"),
    ]
    ratios = table(
        ["Path", "Records/s", "Peer", "Records/s", "Ratio"],
        (
            [path, f"{rate[ours]:,.0f}", peer, f"{rate[theirs]:,.0f}", f"**{rate[ours] / rate[theirs]:,.1f}×**"]
            for path, ours, peer, theirs in pairs
        ),
    )
    return (
        f"{ratios}\n\n"
        f"The floor is scoring alone, one kernel row a record: `score_many` does {rate['floor']:,.0f} records/s. "
        f"Scoring and learning takes {taken['many'] / taken['floor']:.1f} times as long.\n\n"
        f"A whole run of `watch` on 1,000 lines takes {process['warm_start_seconds']:.1f} s. "
        f"The one-time compile adds {process['cold_compile_seconds']:.0f} s."
    )


def latency_section() -> str:
    records, _ = shuttle()
    rows = []
    for name, model in (("stream-ocsvm", OneClassSVM()), ("river HalfSpaceTrees", half_space_trees(0))):
        taken = np.empty(len(records))
        for index, record in enumerate(records):
            start = time.perf_counter_ns()
            model.score_one(record)
            model.learn_one(record)
            taken[index] = (time.perf_counter_ns() - start) / 1000
        rows.append([name, *(f"{value:,.1f}" for value in np.percentile(taken, [50, 99, 99.9, 100]))])
    return table(["Microseconds for one record", "p50", "p99", "p99.9", "Worst"], rows)
