"""Streams whose right result nobody would dispute, for us and for the peers, all with default settings."""

from collections.abc import Iterator

import numpy as np

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from tests.scenarios.streams import PLAIN, QUIET

from . import peers
from .detectors import ENSEMBLE, FOREST, SINGLE, TREES
from .page import table

SEED = 0
LEAST_FOUND, MOST_FALSE, UNGRADED_ROWS = 0.9, 0.003, 4000
MOST_WHEN_QUIET = 0.005

PEERS = (TREES, "PySAD LODA", FOREST)
OURS = {ENSEMBLE: OneClassEnsemble, SINGLE: OneClassSVM}


def _our_alerts(rows: np.ndarray) -> list[np.ndarray]:
    return [model().score_learn_many(rows).decision < 0 for model in OURS.values()]


def _cell(figures: str, has_passed: bool) -> str:
    return f"**{figures}**" if has_passed else figures


def _plain(rows: np.ndarray, planted: np.ndarray) -> Iterator[str]:
    normal = np.setdiff1d(np.arange(UNGRADED_ROWS, len(rows)), planted)
    # A running quantile would be raised by the anomalies themselves, and so be unfair to the peers.
    scores = (peers.alerting(peer, rows)[0] for peer in PEERS)
    theirs = [own > np.quantile(own[normal], 1 - MOST_FALSE, method="higher") for own in scores]
    for alerts in _our_alerts(rows) + theirs:
        found, false = alerts[planted].mean(), alerts[normal].mean()
        yield _cell(f"{found:.0%} / {false:.2%}", found >= LEAST_FOUND and false <= MOST_FALSE)


def _quiet(rows: np.ndarray) -> Iterator[str]:
    for alerts in _our_alerts(rows) + [peers.alerting(peer, rows)[1] for peer in PEERS]:
        share = alerts[len(rows) // 2 :].mean()
        yield _cell(f"{share:.2%}", share <= MOST_WHEN_QUIET)


def section() -> str:
    plain = ([name, *_plain(*draw(np.random.default_rng(SEED)))] for name, draw in PLAIN.items())
    quiet = ([name, *_quiet(draw(np.random.default_rng(SEED)))] for name, draw in QUIET.items())
    return "\n\n".join(
        [
            f"Bold is a pass: at least {LEAST_FOUND:.0%} found with at most {MOST_FALSE:.1%} false alerts, or at most "
            f"{MOST_WHEN_QUIET:.1%} alerts where nothing is wrong. The peers have no threshold. In the first table "
            "each gets, in hindsight, the lowest one that keeps to the limit of false alerts. In the second each "
            f"alerts above the {peers.QUANTILE:.1%} quantile of its last {peers.RECENT_SCORES:,} scores.",
            table(["Anomalies found / false alerts", *OURS, *PEERS], plain),
            table(["Alerts where nothing is wrong", *OURS, *PEERS], quiet),
        ]
    )
