"""The adapter is at home in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_ocsvm import SettingsError
from stream_ocsvm.sklearn import OutlierDetector
from tests.library.samples import gaussian


@parametrize_with_checks([OutlierDetector(), OutlierDetector("ocsvm")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_finds_the_algorithm_that_sees_a_broken_relation():
    rows, labels = gaussian(4000, 2), np.ones(4000)
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    rows[::100], labels[::100] = [0.6, -0.6], -1
    grid = {"outlierdetector__algorithm": ["ocsvm", "ensemble"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), OutlierDetector()), grid, scoring="roc_auc", cv=2)
    search.fit(pd.DataFrame(rows, columns=["a", "b"]), labels)
    assert search.best_params_ == {"outlierdetector__algorithm": "ensemble"}
    assert roc_auc_score(labels, search.decision_function(pd.DataFrame(rows, columns=["a", "b"]))) > 0.95


@pytest.mark.parametrize("wrong", [{"algorithm": "forest"}, {"contamination": 0.7}])
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(SettingsError, match=next(iter(wrong))):
        OutlierDetector(**wrong).fit(gaussian(50))
