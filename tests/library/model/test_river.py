"""The estimators are at home in river."""

import pickle

import numpy as np
import pytest
from river import anomaly, base, checks, compose, datasets, evaluate, metrics, preprocessing
from sklearn.metrics import roc_auc_score

from stream_ocsvm import SVDD, InputError, OneClassEnsemble, OneClassSVM, SettingsError, SettingsMismatch
from tests.library.samples import NEW_YEAR, as_dicts, gaussian, shuttle

RECORDS = as_dicts(gaussian(3000))
NORMAL, ODD = {"a": 0.1, "b": 0.0, "c": -0.2}, {"a": 0.1, "b": 15.0, "c": -0.2}

pytestmark = pytest.mark.parametrize("kind", [OneClassSVM, SVDD, OneClassEnsemble])


def taught(model, records=RECORDS):
    for record in records:
        model.learn_one(record)
    return model


@pytest.mark.parametrize("parameters", [{}, {"warmup": 10}], ids=["defaults", "warm almost at once"])
def test_every_river_check_passes_and_none_is_skipped(kind, parameters, monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    model = kind(**parameters)
    assert isinstance(model, base.AnomalyDetector)
    assert not model._unit_test_skips()
    assert {"check_roc_auc", "check_emerging_features"} <= {check.__name__ for check in checks.yield_checks(model)}
    checks.check_estimator(model)


def test_a_pipeline_gives_the_scores_and_decisions_of_the_bare_model(kind):
    pipeline = taught(compose.Discard("note") | kind(), [record | {"note": "text"} for record in RECORDS])
    bare, record = taught(kind()), ODD | {"note": "text"}
    assert pipeline.score_one(record) == bare.score_one(ODD)
    assert pipeline[-1].decision_one(pipeline.transform_one(record)) == bare.decision_one(ODD) < 0


def test_it_works_behind_a_scaler_and_a_one_hot_encoder(kind):
    numbers = compose.SelectType(float) | preprocessing.StandardScaler()
    words = compose.SelectType(str) | preprocessing.OneHotEncoder()
    records = [record | {"zone": "xyz"[number % 3]} for number, record in enumerate(RECORDS[:1000])]
    pipeline = taught((numbers + words) | kind(), records)
    assert pipeline.score_one(ODD | {"zone": "x"}) > pipeline[-1].threshold_ > pipeline.score_one(records[0])


def test_a_pipeline_that_cannot_hand_on_the_time_says_so(kind):
    with pytest.raises(InputError, match="pipeline does not hand t on"):
        (compose.Select("a") | kind(half_life="1h")).learn_one(NORMAL, t=NEW_YEAR)


@pytest.mark.parametrize("protects", [True, False])
@pytest.mark.parametrize("q", [0.5, 0.95, 0.995])
def test_inside_a_quantile_filter_it_warms_up_and_is_not_muted(kind, q, protects):
    guard = anomaly.QuantileFilter(kind(), q=q, protect_anomaly_detector=protects)
    assert guard.score_one(NORMAL) == 0.0
    taught(guard)
    assert guard.anomaly_detector.is_warm_
    assert guard.classify(guard.score_one(ODD))
    assert not guard.classify(guard.score_one(NORMAL))
    assert all(guard.score_one(record) != 0 for record in RECORDS[:200])


def test_a_threshold_filter_keeps_anomalies_from_the_model(kind):
    threshold = taught(kind()).threshold_
    guard = taught(anomaly.ThresholdFilter(kind(adapt_after=0), threshold=threshold))
    learned = guard.anomaly_detector.n_records_
    taught(guard, [ODD] * 100)
    assert guard.anomaly_detector.n_records_ == learned > 0.95 * len(RECORDS)
    assert guard.classify(guard.score_one(ODD))


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: compose.Discard("none") | model])
def test_progressive_validation_with_the_rolling_auc_is_the_exact_auc(kind, wrap):
    records, labels = (part[:4000] for part in shuttle())
    dataset = zip(records, labels.tolist(), strict=True)
    metric = evaluate.progressive_val_score(dataset, wrap(kind()), metrics.RollingROCAUC(window_size=3000))
    exact = roc_auc_score(labels[-3000:], kind().score_learn_many(records).score[-3000:])
    assert metric.get() == pytest.approx(exact)
    assert exact > 0.95


def test_a_clone_has_the_parameters_and_none_of_the_learning(kind):
    given = {"half_life": None} if kind is OneClassEnsemble else {"nu": 0.2, "kernel": "rbf", "alert_rate": None}
    clone = taught(kind(**given)).clone({"budget": 7})
    assert {name: getattr(clone, name) for name in [*given, "budget"]} == given | {"budget": 7}
    assert not clone.is_warm_
    assert len(taught(clone).points_) == 7


def test_a_pickled_pipeline_continues_like_the_original(kind):
    pipeline = taught(preprocessing.StandardScaler() | kind(), RECORDS[:500])
    twin = pickle.loads(pickle.dumps(pipeline))
    assert taught(twin, RECORDS[500:900]).score_one(ODD) == taught(pipeline, RECORDS[500:900]).score_one(ODD)


def test_mutating_the_alert_rate_takes_effect_and_keeps_what_was_learned(kind):
    model = taught(kind())
    points = model.points_
    model.mutate({"alert_rate": 0.02})
    np.testing.assert_array_equal(model.points_, points)
    flags = []
    for record in as_dicts(gaussian(10_000, seed=1)):
        flags.append(model.decision_one(record) < 0)
        model.learn_one(record)
    assert 0.01 <= np.mean(flags) <= 0.04
    assert model.clone().alert_rate == pickle.loads(pickle.dumps(model)).alert_rate == 0.02


@pytest.mark.parametrize(
    ("name", "value", "error"), [("budget", 9, SettingsMismatch), ("alert_rate", 7, SettingsError)]
)
def test_an_assignment_that_cannot_take_effect_is_refused(kind, name, value, error):
    model = kind()
    with pytest.raises(error, match=name):
        setattr(model, name, value)
    assert repr(model) == repr(kind())
