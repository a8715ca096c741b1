"""Verdicts depend on the records alone: not on batch size, key order, the input's form, or a reload."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import SVDD, OneClassEnsemble, OneClassSVM, load
from tests.library.samples import NEW_YEAR, as_dicts, eventful, in_batches

ROWS = eventful()
TIMES = NEW_YEAR + np.random.default_rng(0).integers(-1, 20, len(ROWS)).cumsum()
MODELS = {
    "default kernel": OneClassSVM(adapt_after=200),
    "hard margin": OneClassSVM(nu=0, kernel="rbf", budget=20, adapt_after=200, alert_rate=None),
    "growing summary": OneClassSVM(budget=300, warmup=20, adapt_after=0, half_life=100),
    "linear ball": SVDD(kernel="linear", budget=30, adapt_after=200),
    "ensemble": OneClassEnsemble(adapt_after=200),
    "growing ensemble in time": OneClassEnsemble(budget=200, warmup=20, adapt_after="30m", alert_rate="1/h"),
    "in time": OneClassSVM(half_life="2h", adapt_after="30m", alert_rate="1/h"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param].clone()


@pytest.fixture
def reference(model):
    verdicts = np.array(model.clone().score_learn_many(ROWS, TIMES))
    assert (verdicts[1] < 0).any()
    return verdicts


def row_by_row(model, records):
    verdicts = []
    for record, time in zip(records, TIMES.tolist(), strict=True):
        verdicts.append((model.score_one(record), model.decision_one(record)))
        model.learn_one(record, t=time)
    return np.transpose(verdicts)


def batched(model, size, between=lambda model: model):
    verdicts = []
    for rows, times in zip(in_batches(ROWS, size), in_batches(TIMES, size), strict=True):
        verdicts.append(model.score_learn_many(rows, times))
        model = between(model)
    return np.hstack(verdicts)


def test_a_batch_equals_scoring_then_learning_row_by_row(model, reference):
    np.testing.assert_array_equal(row_by_row(model, as_dicts(ROWS)), reference)


@pytest.mark.parametrize("size", [1, 7, 256])
def test_batch_size_does_not_matter(model, reference, size):
    np.testing.assert_array_equal(batched(model, size), reference)


def test_key_order_and_the_spelling_of_a_gap_do_not_matter(model, reference):
    rng = random.Random(0)
    records = [
        {name: value for name, value in rng.sample(list(record.items()), 3) if not np.isnan(value)}
        for record in as_dicts(ROWS)
    ]
    np.testing.assert_array_equal(row_by_row(model, records), reference)


def test_a_data_frame_in_any_column_order_equals_the_array(model, reference):
    frame = pd.DataFrame(ROWS, columns=list("abc"))[list("cab")]
    np.testing.assert_array_equal(model.score_learn_many(frame, pd.to_datetime(TIMES, unit="s")), reference)


def test_a_saved_model_continues_bit_for_bit(model, reference, tmp_path):
    def through_a_file(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    np.testing.assert_array_equal(batched(model, 101, through_a_file), reference)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copied_model_continues_bit_for_bit(model, reference, duplicate):
    np.testing.assert_array_equal(batched(model, 101, duplicate), reference)


@pytest.mark.filterwarnings("ignore:The second argument of fit")
def test_fit_forgets_what_came_before(model):
    fresh = model.clone().fit(ROWS[:500], TIMES[:500])
    model.learn_many(as_dicts(ROWS[-700:]), TIMES[-700:])
    assert pickle.dumps(model.fit(ROWS[:500], TIMES[:500])) == pickle.dumps(fresh)
