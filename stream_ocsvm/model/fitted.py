"""What an estimator has learned, in the user's units and column order."""

from collections.abc import Hashable

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.svm import state
from stream_ocsvm.engine.svm.state import Model
from stream_ocsvm.records.columns import Columns

from .detector import Detector


class FittedAttributes:
    """All are copies. Those that need a solved model raise `AttributeError` during warm-up."""

    _detector: Detector
    _columns: Columns

    @property
    def _warm_model(self) -> Model:
        if not self.is_warm_:
            raise AttributeError("The model is still warming up. Call fit, or let it learn `warmup` records.")
        return self._detector.model

    @property
    def is_warm_(self) -> bool:
        return self._detector.model.size > 0

    @property
    def n_records_(self) -> int:
        """Records given to `fit` and to the learning methods since, held back or not."""
        return self._detector.model.records

    @property
    def feature_names_(self) -> list[Hashable]:
        return list(self._columns.names)

    @property
    def points_(self) -> Array:
        """The summary, one point to a row."""
        model = self._detector.model
        return self._columns.in_user_order(model.points[:, : model.size].T)

    @property
    def weights_(self) -> Array:
        """How many records each point stands for, with the newest record counting 1."""
        model = self._detector.model
        return model.weight[: model.size] / model.unit

    @property
    def alpha_(self) -> Array:
        """Each point's dual coefficient. They add up to 1."""
        model = self._detector.model
        return model.alpha[: model.size] / model.mass

    @property
    def support_vectors_(self) -> Array:
        return self.points_[self.alpha_ > 0]

    @property
    def scale_(self) -> Array:
        """What each feature is divided by before the kernel; infinite while a new one is not yet in use."""
        scale = self._warm_model.scale
        return self._columns.in_user_order(np.where(scale > 0, scale, np.inf))

    @property
    def gamma_(self) -> float:
        return self._warm_model.gamma

    @property
    def threshold_(self) -> float:
        """The score above which a record alerts; infinite until there are scores to calibrate on."""
        model = self._detector.model
        if model.size and not model.is_calibrated:
            return 0.0 if model.kernel > state.RBF else float(np.log(model.mass / model.level))
        return model.threshold if model.threshold < HUGE else np.inf

    @property
    def _quadratic_term(self) -> float:
        """αᵀKα at Σα = 1."""
        model = self._warm_model
        return float(self.alpha_ @ model.gradient[: model.size]) / model.mass

    def _mean_support_vector(self, name: str) -> Array:
        if self._warm_model.kernel != state.LINEAR:
            raise AttributeError(f"{name} exists only with kernel='linear'.")
        return self.alpha_ @ self.points_ / self.scale_
