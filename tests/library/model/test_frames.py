"""The estimators read data frames and answer in kind, and say so when input would hide a fault."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_ocsvm import InputError, OneClassEnsemble
from tests.library.samples import NEW_YEAR, as_dicts, gaussian

NAMES = ["vib", "Temperature", "flow"]

both_libraries = pytest.mark.parametrize("library", [pd, pl])


def frame_of(library, rows, names=NAMES, **others):
    return library.DataFrame(dict(zip(names, rows.T, strict=True)) | others)


@pytest.fixture(scope="module")
def model():
    return OneClassEnsemble().fit(as_dicts(gaussian(1000), NAMES))


@pytest.mark.parametrize("library", [pd, pl, None])
def test_explain_many_says_of_each_row_what_explain_one_does(model, library):
    rows = 4 * gaussian(30, seed=1)
    rows[3, 1] = np.nan
    table = rows if library is None else frame_of(library, rows[:, ::-1], NAMES[::-1])
    found = model.explain_many(table)
    for part in ("expected", "share"):
        told = [model.explain_one(record) for record in as_dicts(rows, NAMES)]
        wanted = [[one[name][part] if name in one else np.nan for name in NAMES] for one in told]
        assert type(getattr(found, part)) is type(table)
        np.testing.assert_array_equal(np.asarray(getattr(found, part)), wanted)


def test_explanations_keep_a_frames_index_and_name_its_features(model):
    frame = frame_of(pd, 9 * np.eye(3)).set_axis(pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"))
    share = model.explain_many(frame).share
    assert share.index.equals(frame.index)
    assert share.idxmax(axis=1).tolist() == NAMES


@pytest.mark.parametrize("place", ["pandas index", "pandas column", "polars column"])
def test_a_frames_own_times_count_as_given_ones(place):
    rows, seconds = gaussian(2000) + 30 * (np.arange(2000)[:, None] > 1000), NEW_YEAR + 300 * np.arange(2000)
    frame = frame_of(pl if "polars" in place else pd, rows, at=(seconds * 1000).astype("datetime64[ms]"))
    decision = OneClassEnsemble().score_learn_many(frame.set_index("at") if "index" in place else frame).decision
    np.testing.assert_array_equal(decision, OneClassEnsemble().score_learn_many(as_dicts(rows, NAMES), seconds)[1])
    assert np.sum(decision < 0) < 320


@pytest.mark.parametrize("method", ["score_many", "decision_many", "explain_many", "score_learn_many"])
@pytest.mark.parametrize("library", [pd, pl, None])
def test_a_feature_in_another_spelling_is_an_error_that_names_it(model, method, library):
    rows, names = gaussian(5), ["vib", "temperature", "flow"]
    with pytest.raises(InputError, match=r"'Temperature'.*Did you mean 'temperature'"):
        getattr(model, method)(frame_of(library, rows, names) if library else as_dicts(rows, names))
    assert model.feature_names_ == NAMES


@both_libraries
def test_a_frame_may_not_lack_a_column_but_a_record_may_lack_a_value(model, library):
    with pytest.raises(InputError, match="no column 'flow'"):
        model.score_many(frame_of(library, gaussian(5, 2), NAMES[:2]))
    assert model.decision_one({"vib": 20.0}) < 0


@pytest.mark.parametrize("method", ["score_many", "decision_many", "explain_many"])
def test_many_rows_given_to_a_model_that_is_not_warm_get_a_warning(method):
    with pytest.warns(UserWarning, match="still warming up"):
        getattr(OneClassEnsemble(), method)(gaussian(5))


@pytest.mark.parametrize("label", [0, 1, -1, True, np.int64(0), np.True_])
def test_a_label_in_place_of_a_time_gets_a_warning(label):
    with pytest.warns(UserWarning, match="times, not labels") as caught:
        OneClassEnsemble().learn_one({"a": 1.0}, label)
    assert caught[0].filename == __file__


def test_a_time_gets_no_warning():
    with warnings.catch_warnings(action="error"):
        OneClassEnsemble().learn_one({"a": 1.0}, NEW_YEAR)
        OneClassEnsemble().learn_many(gaussian(5), np.arange(5))
        OneClassEnsemble(half_life="1d").learn_one({"a": 1.0}, 0)
