"""The estimators' methods, attributes and errors."""

import pickle
import subprocess
import sys
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn import svm

from stream_ocsvm import SVDD, InputError, OneClassSVM, SettingsError
from tests.library.model.oracles import kernel_of
from tests.library.samples import NEW_YEAR, TEXTBOOK, as_dicts, gaussian

NAMES = ["z", "f10", "f2"]  # in no sorted order
CENTRE, SPREAD = np.array([1000.0, 5.0, -40.0]), np.array([100.0, 0.1, 3.0])
ROWS = CENTRE + SPREAD * gaussian(1500)
RECORDS = as_dicts(ROWS, NAMES)


@pytest.fixture
def model():
    return OneClassSVM().fit(RECORDS)


@pytest.mark.parametrize(
    "table",
    [ROWS, ROWS.tolist(), np.asfortranarray(ROWS), pd.DataFrame(ROWS), as_dicts(ROWS, range(3))],
    ids=["array", "lists", "column-major", "frame", "dicts"],
)
def test_every_form_of_a_table_gives_the_same_model(table):
    model = OneClassSVM()
    assert model.fit(table) is model
    np.testing.assert_array_equal(model.score_many(table), OneClassSVM().fit(ROWS).score_many(ROWS))


def test_fit_takes_a_generator_and_needs_no_warm_up():
    model = OneClassSVM(warmup=10_000).fit(record for record in RECORDS)
    assert model.n_records_ == len(RECORDS)
    assert model.decision_many([CENTRE + 20 * SPREAD]) < 0


def test_arrays_and_attributes_follow_feature_names(model):
    assert model.feature_names_ == NAMES
    np.testing.assert_array_equal(model.score_many(ROWS), model.score_many(RECORDS))
    assert (np.abs(model.points_ - CENTRE) < 5 * SPREAD).all()
    np.testing.assert_allclose(model.scale_ / SPREAD, np.mean(model.scale_ / SPREAD), rtol=0.15)


def test_the_summary_is_consistent_and_a_copy(model):
    assert len(model.points_) == len(model.weights_) == len(model.alpha_) == model.budget
    np.testing.assert_array_equal(model.support_vectors_, model.points_[model.alpha_ > 0])
    before = pickle.dumps(model)
    for name in ("points_", "weights_", "alpha_", "support_vectors_", "scale_"):
        getattr(model, name)[:] = 0
    model.feature_names_.clear()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize("kernel", ["laplacian", "linear"])
@pytest.mark.parametrize("alert_rate", [0.05, None])
def test_a_record_alerts_exactly_when_its_score_is_above_the_threshold(kind, kernel, alert_rate):
    model = kind(kernel=kernel, alert_rate=alert_rate).fit(ROWS)
    is_alert = model.decision_many(ROWS) < 0
    assert 0 < is_alert.mean() < 1
    np.testing.assert_array_equal(is_alert, model.score_many(ROWS) > model.threshold_)


def test_the_calibrated_decision_is_the_threshold_less_the_score(model):
    np.testing.assert_allclose(model.decision_many(ROWS), model.threshold_ - model.score_many(ROWS))


def test_the_linear_plane_has_scikit_learns_normal_and_offset():
    points = gaussian(101) + 5
    model = OneClassSVM(**TEXTBOOK, kernel="linear", nu=0.3).fit(points)
    oracle = svm.OneClassSVM(kernel="linear", nu=0.3, tol=1e-9).fit(points)
    np.testing.assert_allclose(model.coef_, oracle.coef_[0] / (0.3 * len(points)), rtol=1e-3)
    assert model.weight_norm_ == pytest.approx(np.linalg.norm(model.coef_))
    np.testing.assert_allclose(model.decision_many(points), points @ model.coef_ - model.rho_, atol=1e-8)


def test_the_weight_norm_is_that_of_the_kernel_expansion():
    model = OneClassSVM().fit(gaussian(500))
    points = model.points_ / model.scale_
    assert model.weight_norm_**2 == pytest.approx(model.alpha_ @ kernel_of(model)(points, points) @ model.alpha_, 1e-4)


def test_the_hard_linear_ball_is_the_smallest_that_holds_the_points():
    points = np.array([[7.0, 2.0], [13.0, 10.0], [10.0, 5.0], [9.0, 8.0]])
    model = SVDD(**TEXTBOOK, kernel="linear", nu=0).fit(points)
    assert (*model.center_, model.radius_) == pytest.approx((10, 6, 5), rel=1e-3)
    assert model.decision_many([[10, 6], [10, 16]]) == pytest.approx([25, 25 - 100], rel=1e-3)


def test_attributes_that_do_not_exist_say_why(model):
    with pytest.raises(AttributeError, match="warming up"):
        OneClassSVM().rho_  # noqa: B018
    with pytest.raises(AttributeError, match="kernel='linear'"):
        model.coef_  # noqa: B018


@pytest.mark.parametrize("column", range(3))
def test_an_explanation_leads_with_the_odd_feature_and_its_usual_value(model, column):
    record = dict(zip(NAMES, CENTRE + 12 * SPREAD * np.eye(3)[column], strict=True))
    explanation = model.explain_one(record)
    name, leading = next(iter(explanation.items()))
    assert (name, leading["value"]) == (NAMES[column], record[name])
    assert leading["share"] > 0.9
    assert abs(leading["expected"] - CENTRE[column]) < 3 * SPREAD[column]
    assert sum(part["share"] for part in explanation.values()) == pytest.approx(1)


def test_what_is_expected_depends_on_the_other_features():
    level = np.random.default_rng(0).choice([0.0, 50.0], 2000)
    model = OneClassSVM().fit(as_dicts(level[:, None] + gaussian(2000)))
    for usual, odd in ((0, 50), (50, 0)):
        assert model.explain_one({"a": usual, "b": odd, "c": usual})["b"]["expected"] == pytest.approx(usual, abs=3)


def test_an_explanation_leaves_out_what_is_missing_or_not_yet_known(model):
    assert list(model.explain_one({"z": 1e4, "f2": None, "new": 1.0})) == ["z"]
    assert OneClassSVM().explain_one({"z": 1.0}) == {}


@pytest.mark.parametrize("spell", [np.float32, np.int64, Decimal, str, bool])
def test_any_spelling_of_a_number_is_that_number(model, spell):
    value = spell(1)
    assert model.score_one(RECORDS[0] | {"f2": value}) == model.score_one(RECORDS[0] | {"f2": 1.0})


def test_other_mappings_and_a_frames_row_are_read_by_name(model):
    record = {"f2": -38.0, "z": 900.0}
    inventive = defaultdict(float, record)
    assert model.score_one(record) == model.score_one(inventive) == model.score_one(pd.Series(record))
    assert inventive == record


def test_masks_and_pandas_gaps_count_as_missing(model):
    expected = model.score_one({"z": 900.0, "f2": -38.0})
    assert model.score_many(np.ma.array([[900, 7, -38]], mask=[[0, 1, 0]])) == expected
    assert model.score_many(pd.DataFrame({"z": [900], "f10": [pd.NA], "f2": [-38]})) == expected


def test_a_record_that_swaps_a_feature_for_a_new_one_adds_it(model):
    model.learn_one(RECORDS[0])
    model.learn_one({"z": 900.0, "f2": -38.0, "new": 1.0})
    model.learn_many([RECORDS[0] | {"new": 1.0}, RECORDS[1] | {"newer": 1.0}])
    assert model.feature_names_ == [*NAMES, "new", "newer"]


def test_no_rows_give_no_verdicts(model):
    assert model.score_many([]).shape == model.score_learn_many(np.empty((0, 3))).decision.shape == (0,)


@pytest.mark.parametrize("method", ["score_one", "learn_one", "decision_one", "explain_one"])
def test_named_features_are_an_error_for_a_model_of_a_bare_array(method):
    model = OneClassSVM().fit(ROWS)
    assert model.score_one(dict(enumerate(ROWS[0]))) == model.score_many(ROWS[:1])
    with pytest.raises(InputError, match=r"bare array.*enumerate"):
        getattr(model, method)(RECORDS[0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([{"new": 1.0}, {"z": "high"}], "'z' holds 'high', which is not a number"),
        ([RECORDS[0], [1, 2, 3]], "Record 1"),
        (RECORDS[0], "one mapping"),
        (7, "Expected an array"),
        (ROWS[0], r"reshape\(-1, 1\)"),
        (ROWS[:, :2], "2 columns, but the model has 3"),
        ([[1, 2, 3], [4]], "all of one length"),
        (pd.DataFrame(ROWS, columns=list("zzy")), "same name"),
        (pd.DataFrame({"z": [1.0], "host": ["web"]}), "'host' holds 'web'"),
        ([dict.fromkeys(range(1025), 1.0)], "limit of 1024"),
    ],
)
def test_a_bad_table_is_explained_and_leaves_no_trace(model, table, message):
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=message):
        model.learn_many(table)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("table", [[], [{"z": None}], np.full((5, 2), np.nan)])
def test_fit_without_a_value_fails_and_keeps_the_old_model(model, table):
    with pytest.raises(InputError, match="no row with a finite value"):
        model.fit(table)
    assert model.n_records_ == len(RECORDS)


@pytest.mark.parametrize(
    ("times", "message"),
    [(None, "half_life counts in time"), ([1], "1 times for 2"), (7, "for each record"), (["soon"] * 2, "'soon'")],
)
def test_a_duration_needs_a_time_for_each_record(times, message):
    model = OneClassSVM(half_life="1d")
    model.learn_one(RECORDS[0], t=NEW_YEAR)
    with pytest.raises(InputError, match=message):
        model.learn_many(RECORDS[:2], times)
    with pytest.raises(InputError, match="Pass t="):
        model.learn_one(RECORDS[0])
    assert model.n_records_ == 1


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("nu", -0.1, "greater than or equal to 0"),
        ("nu", 1.1, "less than or equal to 1"),
        ("nu", np.nan, "finite|less than"),
        ("kernel", "gauss", "'rbf'"),
        ("gamma", 0, "greater than 0"),
        ("budget", 1, "2"),
        ("budget", 10**9, "16384"),
        ("half_life", 0, "at least 1 record"),
        ("half_life", "2 fortnights", "such as '2h'"),
        ("alert_rate", 0, "above 0"),
        ("alert_rate", "daily", "such as '1/day'"),
        ("adapt_after", -1, "0 or more"),
        ("warmup", 10**9, "1000000"),
    ],
)
def test_a_parameter_out_of_range_is_named_with_its_range(kind, name, value, remedy):
    with pytest.raises(SettingsError, match=f"{name} cannot be .*: .*({remedy})"):
        kind(**{name: value})


def test_settings_and_errors_can_be_imported_without_numba():
    program = "import sys; from stream_ocsvm import MonitorSettings, InputError; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
