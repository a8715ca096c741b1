"""A burst stays an anomaly, and a lasting shift becomes the new normal."""

import numpy as np
import pytest

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from stream_ocsvm.config.parameters import ADAPT_RECORDS
from tests.library.samples import NEW_YEAR, gaussian, shuttle

pytestmark = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])


def alerts(model, rows, times=None):
    return model.score_learn_many(rows, times).decision < 0


def settled(kind, count=10_000, **parameters):
    model = kind(**parameters)
    model.learn_many(gaussian(count))
    return model


def is_quiet(flags, model):
    return flags.mean() <= 3 * model.alert_rate


@pytest.mark.parametrize("history", [2_000, 30_000])
@pytest.mark.parametrize("distance", [6, 50])
def test_a_burst_is_alerted_throughout_and_the_stream_is_quiet_after_it(kind, history, distance):
    model = settled(kind, history)
    assert alerts(model, distance + 0.01 * gaussian(2000, seed=1)).mean() >= 0.99
    assert is_quiet(alerts(model, gaussian(5000, seed=2)), model)
    assert model.decision_many([[distance] * 3]) < 0


@pytest.mark.parametrize(
    "shift",
    [
        lambda rows: rows + 10,
        lambda rows: np.add(rows, [0, 6, 0]),
        lambda rows: rows * 5,
        lambda rows: rows * 1e3 + 1e6,
    ],
    ids=["all moved", "one moved", "wider", "other units"],
)
def test_a_lasting_shift_stops_alerting_within_twice_adapt_after(kind, shift):
    model = settled(kind)
    assert alerts(model, shift(gaussian(2 * ADAPT_RECORDS, seed=1)))[:200].mean() > 0.5
    assert is_quiet(alerts(model, shift(gaussian(10_000, seed=2))), model)
    assert model.decision_many(shift(np.array([[0, 25, 0]]))) < 0


def test_adapt_after_none_never_accepts_a_shift(kind):
    assert alerts(settled(kind, adapt_after=None), gaussian(30_000, seed=1) + 20).all()


def test_adapt_after_zero_learns_every_record(kind):
    model = settled(kind, adapt_after=0, half_life=None)
    model.learn_many(gaussian(500, seed=1) + 20)
    assert model.weights_.sum() == pytest.approx(10_500)


@pytest.mark.parametrize("step", [1, 10])
def test_adapt_after_as_a_duration_counts_the_records_own_time(kind, step):
    model = kind(adapt_after="2h")
    times = NEW_YEAR + step * np.arange(5000 + 6 * 3600 // step)
    model.learn_many(gaussian(5000), times[:5000])
    flags = alerts(model, gaussian(len(times) - 5000, seed=1) + 20, times[5000:])
    hours = (times[5000:] - times[5000]) / 3600
    assert flags[hours < 1.9].all()
    assert flags[hours > 4].mean() < 0.01


def test_half_life_as_a_duration_fades_by_time_not_by_count(kind):
    model = kind(half_life="7d", adapt_after=0, warmup=1)
    model.learn_many([[0.0]] + [[1.0]] * 14, NEW_YEAR + 86_400 * np.arange(15))
    assert model.weights_[model.points_[:, 0] == 0] == pytest.approx([1 / 4])


def test_slow_drift_is_followed_without_a_flood(kind):
    rows = gaussian(200_000) + np.linspace(0, 3, 200_000)[:, None]
    assert alerts(kind(), rows).mean() < 0.005


def test_shuttle_after_a_warm_start_has_high_recall_and_few_false_alarms(kind):
    records, labels = shuttle()
    model = kind().fit([record for record, label in zip(records[:10_000], labels, strict=False) if not label])
    flags, labels = alerts(model, records[10_000:]), labels[10_000:]
    assert flags[labels].mean() >= 0.9
    assert flags[~labels].mean() <= 0.01


def test_the_start_of_one_burst_does_not_lift_the_threshold_over_the_next(kind):
    model, undisturbed = settled(kind, 1500, alert_rate=1e-4), settled(kind, 1500, alert_rate=1e-4)
    direction = np.ones(3) / 3
    sizes = np.linspace(0, 100, 1000)
    just_alerting = sizes[np.argmax(model.decision_many(sizes[:, None] * direction) < 0)]
    assert alerts(model, np.linspace(1.1 * just_alerting, 3 * just_alerting, 30)[:, None] * direction).all()
    model.learn_many(gaussian(1000, seed=1))
    undisturbed.learn_many(gaussian(1000, seed=1))
    assert model.threshold_ < 1.05 * undisturbed.threshold_
