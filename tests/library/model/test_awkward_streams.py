"""Input on which other detectors have hurt their users, with the default settings."""

import pickle

import numpy as np
import pytest

from stream_ocsvm import SVDD, OneClassEnsemble, OneClassSVM
from tests.library.samples import KERNELS, as_dicts, gaussian

ORDINARY_ANOMALIES = 10 * np.vstack([np.eye(3), -np.eye(3)])
STEPS = np.arange(12_000)
BOUNDED = {
    "constant": 0.0 * STEPS,
    "coin": np.random.default_rng(0).integers(0, 2, len(STEPS)) * 1.0,
    "die": np.random.default_rng(1).integers(0, 6, len(STEPS)) / 5,
    "sawtooth": STEPS % 5 / 4,
    "square wave": STEPS // 50 % 2 * 1.0,
    "sine": np.sin(STEPS / 288 * 2 * np.pi),
}


@pytest.fixture(params=[OneClassSVM, SVDD, OneClassEnsemble])
def model(request):
    return request.param()


@pytest.fixture
def warm(model):
    model.learn_many(as_dicts(gaussian(3000)))
    return model


def assert_works(model):
    assert (model.decision_many(ORDINARY_ANOMALIES) < 0).all()
    assert np.mean(model.decision_many(gaussian(2000, seed=9)) < 0) < 0.01


def assert_alerts_on_outages_alone(model, rows):
    is_outage = np.isin(STEPS, np.r_[4000, 8000:8020])
    rows[4000], rows[8000:8020] = 2.0, 3.0
    is_alert = model.score_learn_many(rows).decision < 0
    assert is_alert[is_outage].all()
    assert is_alert[~is_outage].mean() <= 2 * model.alert_rate


@pytest.mark.parametrize("record", [{"a": 2.0, "b": -7.5}, {"a": 0.0}, {"a": 0.1, "b": 1e9}])
def test_the_same_record_over_and_over_is_one_quiet_point(model, record):
    verdicts = model.score_learn_many([record] * 1000)
    assert np.isfinite(verdicts).all()
    assert (verdicts.decision >= 0).all()
    assert model.points_.tolist() == [list(record.values())]


@pytest.mark.parametrize("others", [0, 2])
def test_any_change_in_a_constant_field_is_noticed_and_a_larger_one_more(model, others):
    rows = np.c_[[2.0] * 500 + [3.0, 300.0], gaussian(502, others)]
    score, decision = model.score_learn_many(rows)
    assert (decision[-2:] < 0).all()
    assert score[-1] > score[-2]


@pytest.mark.parametrize("is_fitted", [False, True], ids=["cold", "fitted"])
@pytest.mark.parametrize("alert_rate", [0.01, 0.001])
@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])
def test_a_bounded_stream_is_quiet_before_and_after_its_outages(kind, name, alert_rate, is_fitted):
    model, rows = kind(alert_rate=alert_rate), BOUNDED[name][:, None].copy()
    if is_fitted:
        model.fit(rows[:2000])
    assert_alerts_on_outages_alone(model, rows)


def test_a_lone_anomaly_does_not_make_a_constant_stream_alert():
    # A small nu makes one record a large share of the dual, more than the threshold's margin.
    assert_alerts_on_outages_alone(OneClassSVM(nu=0.05), BOUNDED["constant"][:, None].copy())


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("name", ["coin", "sawtooth", "square wave"])
def test_a_ball_of_dot_products_is_quiet_on_a_few_valued_stream(name, kernel):
    assert_alerts_on_outages_alone(SVDD(kernel=kernel), BOUNDED[name][:, None].copy())


@pytest.mark.parametrize(
    "untrained", [OneClassSVM(), OneClassSVM(kernel="rbf"), OneClassEnsemble()], ids=["laplacian", "rbf", "ensemble"]
)
def test_scores_keep_rising_with_distance(untrained):
    model = untrained.clone().fit(gaussian(2000))
    scores = model.score_many([[distance, 0, 0] for distance in (0, 10, 100, 1000, 1e6, 1e12, 1e100, 1e300)])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


@pytest.mark.parametrize("value", [1e300, -1e300, 1e12, np.finfo(float).max])
@pytest.mark.parametrize("place", [0, 100, 255, 260, 2000])
def test_one_huge_value_does_not_hide_later_anomalies(model, value, place):
    rows = gaussian(max(place + 10, 600))
    rows[place, 0] = value
    assert np.isfinite(model.score_learn_many(rows)).all()
    assert_works(model)


@pytest.mark.parametrize("value", [1e300, 1e12])
def test_one_huge_value_in_the_history_does_not_hide_later_anomalies(model, value):
    rows = gaussian(2000)
    rows[1500, 1] = value
    assert_works(model.fit(rows))


@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9), (1e6, 1e9)])
def test_a_fields_units_do_not_change_the_alerts(model, factor, offset):
    assert_same_alerts_in_other_units(model, factor, offset)


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_a_fields_sign_does_not_change_a_single_machines_alerts(kind):
    assert_same_alerts_in_other_units(kind(), -1e6, 1e9)


def assert_same_alerts_in_other_units(model, factor, offset):
    rows = gaussian(5000)
    rows[1000::500, 0] += 12
    converted = rows * [factor, 1, 1] + [offset, 0, 0]
    before, after = (np.flatnonzero(model.clone().score_learn_many(x).decision < 0) for x in (rows, converted))
    assert set(range(1000, 5000, 500)) <= set(before)
    assert before.tolist() == after.tolist()


def test_a_new_model_scores_zero_and_never_alerts_until_its_warm_up_is_over(model):
    assert (model.score_one({"a": 1.0}), model.decision_one({"a": 1.0})) == (0.0, 0.0)
    rows = gaussian(model.warmup + 1)
    rows[-2:] = [[1e3] * 3, [-1e3] * 3]
    score, decision = model.score_learn_many(rows)
    assert not score[:-1].any()
    assert not decision[:-1].any()
    assert decision[-1] < 0


def test_scoring_changes_nothing(warm):
    before = pickle.dumps(warm)
    for record in [*as_dicts(50 * gaussian(98)), {"a": 1.0}, {"a": 1.0, "unheard of": 2.0}]:
        assert warm.score_one(record) == warm.score_many([record])[0]
        assert warm.decision_one(record) == warm.decision_many([record])[0]
        warm.explain_one(record)
    assert pickle.dumps(warm) == before


@pytest.mark.parametrize("gap", [np.nan, np.inf, -np.inf, None, "", 10**400])
def test_a_gap_counts_as_missing_and_the_record_is_still_judged(warm, gap):
    assert warm.score_one({"a": gap, "b": 0.3, "c": 0.1}) == warm.score_one({"b": 0.3, "c": 0.1})
    assert warm.decision_one({"a": gap, "b": 0.3, "c": 0.1}) > 0
    assert warm.decision_one({"a": gap, "b": 12.0, "c": 0.1}) < 0
    for record in as_dicts(gaussian(300, seed=1)):
        warm.learn_one(record | {"a": gap})
    assert np.isfinite(warm.points_).all()
    assert_works(warm)


def test_a_record_with_no_value_is_neither_an_alert_nor_learned(warm):
    weights = warm.weights_
    assert np.array(warm.score_learn_many([{}, {"a": None}])).tolist() == [[0, 0], [0, 0]]
    np.testing.assert_array_equal(warm.weights_, weights)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e6, 1e3), (5, 1e-3)])
def test_a_new_field_is_taken_in_without_a_flood(warm, centre, spread):
    rows = gaussian(5000, width=4, seed=1) * [1, 1, 1, spread] + [0, 0, 0, centre]
    assert np.mean(warm.score_learn_many(as_dicts(rows)).decision < 0) < 0.01
    assert warm.feature_names_ == list("abcd")
    assert warm.decision_one({"a": 0, "b": 0, "c": 0, "d": centre + 20 * spread}) < 0


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("nu", [0, 1])
@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_the_ends_of_nu_give_a_finite_model(kind, kernel, nu):
    model = kind(kernel=kernel, nu=nu)
    assert np.isfinite(model.score_learn_many(gaussian(1500) + 5)).all()
    assert model.alpha_.sum() == pytest.approx(1)
