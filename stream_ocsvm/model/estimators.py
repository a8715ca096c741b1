"""The river estimators that are a single kernel machine."""

import math

from stream_ocsvm.engine.runtime.structs import Array

from .streaming import StreamingMachine, Verdicts

__all__ = ["SVDD", "OneClassSVM", "Verdicts"]


class OneClassSVM(StreamingMachine):
    """An incremental one-class SVM: the plane that parts the records from the origin by the widest margin.

    It scales its input and needs no preprocessing. Set `alert_rate` to the share of normal records
    that may alert and leave `nu` alone: `nu` shapes the model, and a small one ranks anomalies badly.
    docs/reference.md describes every parameter.

    Examples
    --------
    >>> from river import datasets
    >>> from sklearn.metrics import roc_auc_score
    >>> from stream_ocsvm import OneClassSVM
    >>> model, scores, labels = OneClassSVM(), [], []
    >>> for x, y in datasets.Shuttle().take(5000):
    ...     scores.append(model.score_one(x))
    ...     labels.append(y)
    ...     model.learn_one(x)
    >>> roc_auc_score(labels[256:], scores[256:]) > 0.98
    True
    """

    _algorithm = "ocsvm"

    @property
    def rho_(self) -> float:
        """The textbook offset ρ, at Σα = 1."""
        machine = self._warm_machine
        return machine.level / machine.mass

    @property
    def weight_norm_(self) -> float:
        """‖w‖. The textbook decision value divided by it is the signed distance to the plane."""
        return math.sqrt(max(self._quadratic_term, 0.0))

    @property
    def coef_(self) -> Array:
        """The plane's normal w in scaled space. Linear kernel only."""
        return self._mean_support_vector("coef_")


class SVDD(StreamingMachine):
    """Incremental support vector data description: the smallest ball around the records.

    With the Laplacian and RBF kernels it gives the scores of `OneClassSVM`, whose parameters it
    shares. With the linear and polynomial kernels it differs, and is usually the one to choose.
    """

    _algorithm = "svdd"

    @property
    def radius_(self) -> float:
        """The ball's radius R in the kernel's feature space."""
        machine = self._warm_machine
        diagonal = machine.is_radial  # dot-product kernels already have it subtracted
        return math.sqrt(max(diagonal - 2 * machine.level / machine.mass + self._quadratic_term, 0.0))

    @property
    def center_(self) -> Array:
        """The ball's centre in scaled space. Linear kernel only."""
        return self._mean_support_vector("center_")
