"""With its default settings the monitor's model finds plain faults, and is quiet when nothing is wrong."""

import numpy as np
import pytest
from river.datasets import Shuttle

from stream_ocsvm import OneClassEnsemble
from tests.library.samples import NEW_YEAR, gaussian
from tests.scenarios.streams import MINUTES, PLAIN, QUIET

five_seeds = pytest.mark.parametrize("seed", range(5))


@five_seeds
@pytest.mark.parametrize("name", PLAIN)
def test_lone_anomalies_alert_and_little_else_does(name, seed):
    rows, planted = PLAIN[name](np.random.default_rng(seed))
    is_alert = OneClassEnsemble().score_learn_many(rows).decision < 0
    assert is_alert[planted].mean() >= 0.9
    assert np.delete(is_alert, planted)[4000:].mean() <= 0.003


@five_seeds
@pytest.mark.parametrize("name", QUIET)
def test_a_stream_with_nothing_wrong_is_quiet_in_its_second_half(name, seed):
    rows = QUIET[name](np.random.default_rng(seed))
    assert np.mean(OneClassEnsemble().score_learn_many(rows).decision[len(rows) // 2 :] < 0) <= 0.005


@five_seeds
def test_a_gap_is_seen_beside_features_that_have_none(seed):
    rows = gaussian(12_000, 6, seed)
    rows[:, 0] += np.random.default_rng(seed).choice([-8, 8], len(rows))
    rows[6000::200, 0] = 0
    assert np.mean(OneClassEnsemble().score_learn_many(rows).decision[6000::200] < 0) >= 0.9


@pytest.mark.parametrize("place", [0, 100, 9000])
@pytest.mark.parametrize("date", [4_102_444_800, 0], ids=["2100", "1970"])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_one_wrong_date_does_not_multiply_a_rate_in_time(date, place, is_fitted):
    rows, times, model = gaussian(len(MINUTES), 2), NEW_YEAR + 60 * MINUTES, OneClassEnsemble(alert_rate="1/day")
    times[place], start = date, 10_000 * is_fitted
    if is_fitted:
        model.fit(rows[:start], times[:start])
    assert 10 <= np.sum(model.score_learn_many(rows[start:], times[start:]).decision < 0) <= 75


@pytest.mark.parametrize("history", [1000, 2000, 3000])
def test_harmless_spikes_that_a_short_history_lacked_hide_no_fault(history):
    records, is_fault = zip(*Shuttle().take(12_000), strict=True)
    rows, is_fault = np.array([list(record.values()) for record in records], float), np.array(is_fault, bool)
    model = OneClassEnsemble().fit(rows[:history][~is_fault[:history]])
    assert np.mean(model.score_learn_many(rows[history:]).decision[is_fault[history:]] < 0) >= 0.8
