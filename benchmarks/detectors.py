"""Every detector compared, with its default settings, as a function from rows to scores.

Each scores a row and then learns it.
"""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
from river import anomaly, feature_extraction, preprocessing

from . import forest
from .tabular import UNGRADED_ROWS

Detector = Callable[[np.ndarray, int], np.ndarray]

ENSEMBLE, SINGLE = "stream-ocsvm", "stream-ocsvm OneClassSVM"
TREES, FOREST = "river HalfSpaceTrees", "AWS Random Cut Forest"
RANDOM_FEATURES = 100


def one_by_one(model: Any, records: Iterable[dict[Any, float]]) -> np.ndarray:
    scores = []
    for record in records:
        scores.append(model.score_one(record))
        model.learn_one(record)
    return np.array(scores)


def half_space_trees(seed: int) -> Any:
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=seed)


def river_loda(seed: int) -> Any:
    return preprocessing.StandardScaler() | anomaly.LODA(seed=seed)


def river_svm(seed: int) -> Any:
    return preprocessing.StandardScaler() | anomaly.OneClassSVM()


def _records(rows: np.ndarray) -> Iterator[dict[int, float]]:
    return (dict(enumerate(row.tolist())) for row in rows)


def _from_river(build: Callable[[int], Any]) -> Detector:
    return lambda rows, seed: one_by_one(build(seed), _records(rows))


def _river_rbf_svm(rows: np.ndarray, seed: int) -> np.ndarray:
    # river's default is this many for each feature, which takes hours on the wide sets.
    sampler = feature_extraction.RBFSampler(n_components=-(-RANDOM_FEATURES // rows.shape[1]), seed=seed)
    model = preprocessing.StandardScaler() | sampler | anomaly.OneClassSVM()
    # Its score is w·x, which in this feature space is highest for the most normal rows.
    return -one_by_one(model, _records(rows))


def _from_pysad(name: str) -> Detector:
    def detect(rows: np.ndarray, seed: int) -> np.ndarray:
        from pysad import models

        model = getattr(models, name)(random_state=seed)
        first = rows[:UNGRADED_ROWS]
        spread = first.std(axis=0)
        scaled = (rows - first.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
        scores = []
        for row in scaled:
            scores.append(np.asarray(model.score_partial(row)).item())
            model.fit_partial(row)
        return np.array(scores)

    return detect


def _ours(name: str) -> Detector:
    def detect(rows: np.ndarray, seed: int) -> np.ndarray:
        import stream_ocsvm

        return getattr(stream_ocsvm, name)().score_learn_many(rows).score

    return detect


def release(peer: str) -> str:
    """What a peer's results depend on. The first word of its name is its package."""
    return forest.VERSION if peer == FOREST else version(peer.split()[0])


OURS: dict[str, Detector] = {ENSEMBLE: _ours("OneClassEnsemble"), SINGLE: _ours("OneClassSVM")}
PEERS: dict[str, Detector] = {
    TREES: _from_river(half_space_trees),
    "river LODA": _from_river(river_loda),
    "river OneClassSVM": _from_river(river_svm),
    "river RBFSampler + OneClassSVM": _river_rbf_svm,
    "PySAD LODA": _from_pysad("LODA"),
    "PySAD KitNet": _from_pysad("KitNet"),
    FOREST: forest.scores,
}
DETECTORS = OURS | PEERS
