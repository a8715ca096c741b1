"""AWS's Random Cut Forest, the Java library itself, through JPype. It needs Java and Maven.

Rows cross into Java as one array, so that a row costs only its calls: a few microseconds beside the forest's hundred.
"""

from functools import cache
from typing import Any

import numpy as np

from tests import maven

VERSION = "4.4.0"
SHINGLE = 8  # as in OpenSearch's anomaly detector

_ARTIFACTS = [f"software.amazon.randomcutforest:randomcutforest-{part}:{VERSION}" for part in ("core", "parkservices")]


@cache
def _library() -> Any:
    import jpype

    jpype.startJVM("-XX:+UseSerialGC", classpath=[f"{maven.jars(*_ARTIFACTS, alone=True)}/*"])
    return jpype.JPackage("com").amazon.randomcutforest


def _in_java(rows: np.ndarray, kind: type) -> Any:
    import jpype

    return jpype.JArray.of(np.ascontiguousarray(rows, kind))


def scores(rows: np.ndarray, seed: int) -> np.ndarray:
    """Score each row and then learn it, with the default 50 trees of 256 points."""
    forest = _library().RandomCutForest.builder().dimensions(rows.shape[1]).randomSeed(seed).build()
    score, learn, found = forest.getAnomalyScore, forest.update, []
    for point in _in_java(rows, np.float32):  # the forest's own precision
        found.append(score(point))
        learn(point)
    return np.array(found, float)


def thresholded(rows: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forest for time series, on shingles of normalised rows. Return its scores, and where it alerts."""
    library = _library()
    forest = (
        library.parkservices.ThresholdedRandomCutForest.builder()
        .dimensions(rows.shape[1] * SHINGLE)
        .shingleSize(SHINGLE)
        .internalShinglingEnabled(True)
        .transformMethod(library.config.TransformMethod.NORMALIZE)
        .randomSeed(0)
        .build()
    )
    verdicts = map(forest.process, _in_java(rows, np.float64), seconds.astype(int).tolist())
    score, grade = np.array([(verdict.getRCFScore(), verdict.getAnomalyGrade()) for verdict in verdicts], float).T
    return score, grade > 0
