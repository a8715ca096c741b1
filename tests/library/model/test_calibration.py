"""A stationary stream alerts at the rate asked for."""

import numpy as np
import pytest

from stream_ocsvm import SVDD, OneClassEnsemble, OneClassSVM
from tests.library.samples import NEW_YEAR, gaussian
from tests.scenarios.streams import wandering

STREAMS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "student": lambda rng, shape: rng.standard_t(3, size=shape),
    "poisson": lambda rng, shape: rng.poisson(5, size=shape),
}
DUE_ALERTS = 100  # enough that chance alone stays well within a factor of two

both_kinds = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])


def assert_near(decisions, rate):
    assert 0.5 <= np.mean(decisions < 0) / rate <= 2


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-4])
@both_kinds
def test_the_realised_rate_is_within_a_factor_of_two(kind, stream, rate):
    rows = STREAMS[stream](np.random.default_rng(1), (max(int(DUE_ALERTS / rate), 50_000), 4))
    assert_near(kind(alert_rate=rate).score_learn_many(rows).decision, rate)


@both_kinds
@pytest.mark.parametrize(("width", "correlation", "count"), [(1, 0.99, 500_000), (4, 0.99, 500_000), (100, 0, 100_000)])
def test_the_rate_holds_on_streams_that_wander_or_are_wide(kind, width, correlation, count):
    rows = wandering(np.random.default_rng(3), count, width, correlation)
    assert_near(kind().score_learn_many(rows).decision, 1e-3)


@pytest.mark.parametrize(
    ("kind", "kernel"), [(OneClassSVM, "rbf"), (OneClassSVM, "linear"), (SVDD, "linear"), (SVDD, "poly")]
)
def test_the_rate_holds_with_other_kernels(kind, kernel):
    model = kind(kernel=kernel, alert_rate=0.01)
    assert_near(model.score_learn_many(gaussian(30_000) + 8).decision, 0.01)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("rate", [1e-2, 1e-3])
@both_kinds
def test_after_fit_the_rate_is_right_from_the_first_record(kind, stream, rate):
    rng = np.random.default_rng(2)
    thresholds = 3 if kind is OneClassEnsemble else 1  # each needs its share of the history's alerts
    model = kind(alert_rate=rate).fit(STREAMS[stream](rng, (20_000 * thresholds, 4)))
    assert_near(model.decision_many(STREAMS[stream](rng, (100_000, 4))), rate)
    assert_near(model.score_learn_many(STREAMS[stream](rng, (int(DUE_ALERTS / rate), 4))).decision, rate)


@pytest.mark.parametrize("step", [30, 300])
@both_kinds
def test_a_rate_in_time_gives_as_many_alerts_a_day_at_any_pace(kind, step):
    days = 100
    times = NEW_YEAR + np.arange(0, days * 86_400, step)
    decisions = kind(alert_rate="1/day").score_learn_many(gaussian(len(times)), times).decision
    assert 0.5 * days <= np.sum(decisions < 0) <= 2 * days


def test_the_decision_is_the_threshold_less_the_score():
    model, probes = OneClassSVM().fit(gaussian(2000)), 3 * gaussian(100, seed=1)
    np.testing.assert_allclose(model.decision_many(probes), model.threshold_ - model.score_many(probes))
