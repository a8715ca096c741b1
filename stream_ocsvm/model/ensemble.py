"""Goes once the package imports from `estimators`."""

from .estimators import OneClassEnsemble

__all__ = ["OneClassEnsemble"]
