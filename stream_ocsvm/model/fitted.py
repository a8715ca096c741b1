"""What an estimator has learned, in the user's units and column order."""

from collections.abc import Hashable

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.svm.state import LINEAR, Machine
from stream_ocsvm.records.columns import Columns

from .detector import Detector


class FittedAttributes:
    """All are copies. Those that need a solved model raise `AttributeError` during warm-up."""

    _detector: Detector
    _columns: Columns

    @property
    def _machine(self) -> Machine:
        return self._detector.model.bulk.machine

    @property
    def _warm_machine(self) -> Machine:
        if not self.is_warm_:
            raise AttributeError("The model is still warming up. Call fit, or let it learn `warmup` records.")
        return self._machine

    @property
    def is_warm_(self) -> bool:
        return self._detector.is_warm

    @property
    def n_records_(self) -> int:
        """Records given to `fit` and to the learning methods since, held back or not."""
        return self._detector.model.clock.records

    @property
    def feature_names_(self) -> list[Hashable]:
        return list(self._columns.names)

    @property
    def points_(self) -> Array:
        """The summary, one point to a row."""
        machine = self._machine
        points = np.zeros((machine.size, len(self._columns.order)))  # an interrupt can leave a name without a column
        points[:, : machine.features] = machine.points[:, : machine.size].T
        return self._columns.in_user_order(points)

    @property
    def weights_(self) -> Array:
        """How many records each point stands for, with the newest record counting 1."""
        machine = self._machine
        return machine.weight[: machine.size] / self._detector.model.unit

    @property
    def alpha_(self) -> Array:
        """Each point's dual coefficient. They add up to 1."""
        machine = self._machine
        return machine.alpha[: machine.size] / machine.mass

    @property
    def support_vectors_(self) -> Array:
        return self.points_[self.alpha_ > 0]

    @property
    def scale_(self) -> Array:
        """What each feature is divided by before the kernel; infinite while a new one is not yet in use."""
        scale = np.pad(self._detector.scales, (0, len(self._columns.order) - self._warm_machine.features))
        return self._columns.in_user_order(np.where(scale > 0, scale, np.inf))

    @property
    def gamma_(self) -> float:
        return self._warm_machine.gamma

    @property
    def threshold_(self) -> float:
        """The score above which a record alerts; infinite until there are scores to calibrate on."""
        model, machine = self._detector.model, self._machine
        if model.is_warm and not model.is_calibrated:
            return float(np.log(machine.mass / machine.level)) if machine.is_radial else 0.0
        threshold = model.bulk.calibration.threshold
        return threshold if threshold < HUGE else np.inf

    @property
    def _quadratic_term(self) -> float:
        """αᵀKα at Σα = 1."""
        machine = self._warm_machine
        return float(self.alpha_ @ machine.gradient[: machine.size]) / machine.mass

    def _mean_support_vector(self, name: str) -> Array:
        if self._warm_machine.kernel != LINEAR:
            raise AttributeError(f"{name} exists only with kernel='linear'.")
        return self.alpha_ @ self.points_ / self.scale_
