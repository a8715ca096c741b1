"""Goes once the monitor imports from `estimators`."""

from .estimators import Estimator, Parts, estimator_from, from_snapshot, parts_of

__all__ = ["Estimator", "Parts", "estimator_from", "from_snapshot", "parts_of"]
