"""Makes the right kind of estimator from a snapshot, or from one model of a monitor."""

from typing import Any

from .ensemble import OneClassEnsemble
from .estimators import SVDD, OneClassSVM
from .streaming import KINDS, Parts, assemble, parts_of

__all__ = ["Estimator", "Parts", "estimator_from", "from_snapshot", "parts_of"]

Estimator = OneClassEnsemble | OneClassSVM | SVDD

_CLASSES: dict[str, type[Estimator]] = {kind.__name__: kind for kind in (OneClassEnsemble, OneClassSVM, SVDD)}


def _bare(kind: str) -> Estimator:
    if kind not in _CLASSES:
        raise ValueError(f"it holds a {kind!r}, which is no estimator")
    return _CLASSES[kind].__new__(_CLASSES[kind])


def estimator_from(parts: Parts) -> Estimator:
    estimator = _bare(KINDS[parts.algorithm])
    assemble(estimator, parts)
    return estimator


def from_snapshot(saved: dict[str, Any]) -> Estimator:
    estimator = _bare(saved["kind"])
    estimator.__setstate__(saved)
    return estimator
