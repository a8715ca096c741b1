"""The frozen tasks judge, explain and keep time, and learn nothing."""

import numpy as np
import pytest

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from stream_ocsvm.engine import tasks
from stream_ocsvm.model.driver import run_rows
from stream_ocsvm.model.estimators import parts_of
from tests.library.samples import NEW_YEAR, gaussian


@pytest.mark.parametrize("task", [tasks.FROZEN, tasks.FROZEN_ALL])
@pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])
def test_only_the_clock_moves(kind, task):
    estimator, rows = kind(adapt_after=100).fit(gaussian(1000)), gaussian(3000, seed=1)
    rows[1000:, 1] += 20
    model = parts_of(estimator).model
    before = model.export()
    scores = run_rows([model], None, rows, task, NEW_YEAR + 60.0 * np.arange(3000))
    np.testing.assert_array_equal(scores.decision, estimator.decision_many(rows))
    assert (scores.share[1000:].argmax(axis=1) == 1).all()
    assert (scores.interval[1:] == 60).all()
    after = model.export()
    assert after.pop("clock")["records"] == before.pop("clock")["records"] + 3000
    assert repr(after) == repr(before)
