"""The detector with scikit-learn's conventions, for its pipelines and searches. Needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .config.parameters import DEFAULTS
from .engine.runtime.structs import Array
from .errors import SettingsError
from .model.estimators import SVDD, OneClassEnsemble, OneClassSVM

_ALGORITHMS = {"ensemble": OneClassEnsemble, "ocsvm": OneClassSVM, "svdd": SVDD}


class OutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Fits in one pass and in bounded memory. As in scikit-learn, low scores and the label -1 mean an outlier.

    Parameters
    ----------
    algorithm
        "ensemble", "ocsvm" or "svdd".
    contamination
        The share of the training rows that `predict` calls outliers.
    budget
        The most points kept.

    Attributes
    ----------
    model_
        The fitted river estimator, which can explain a row or go on learning.
    offset_
        `decision_function` is `score_samples` less this.
    """

    def __init__(self, algorithm: str = "ensemble", contamination: float = 0.01, budget: int = DEFAULTS.budget) -> None:
        self.algorithm, self.contamination, self.budget = algorithm, contamination, budget

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, reset: bool) -> Array:
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the rows of `X`. `y` is ignored."""
        if self.algorithm not in _ALGORITHMS:
            raise SettingsError(f"algorithm cannot be {self.algorithm!r}: choose from {', '.join(_ALGORITHMS)}.")
        if not 0 < self.contamination < 0.5:
            raise SettingsError(f"contamination cannot be {self.contamination!r}: it must be above 0 and below 0.5.")
        rows = self._rows(X, reset=True)
        self.model_ = _ALGORITHMS[self.algorithm](budget=self.budget, half_life=None, alert_rate=self.contamination)
        self.offset_ = float(np.quantile(self.model_.fit(rows).decision_many(rows), self.contamination))
        return self

    def score_samples(self, X: Any) -> Array:
        """Return how normal each row is: the model's own decision value."""
        check_is_fitted(self)
        return self.model_.decision_many(self._rows(X, reset=False))

    def decision_function(self, X: Any) -> Array:
        """Return a value for each row that is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for each outlier and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)
