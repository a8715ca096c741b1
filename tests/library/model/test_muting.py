"""Nothing that came before hides a plain fault, and a fault alerts for as long as it should."""

import pickle

import numpy as np
import pytest

from stream_ocsvm import Monitor, OneClassEnsemble, OneClassSVM
from tests.library.samples import NEW_YEAR, as_dicts, events_of, gaussian, reloaded, stamped
from tests.scenarios.streams import wandering

DAY = 86_400

both_kinds = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])


def alerts(model, rows, step=None):
    times = None if step is None else NEW_YEAR + step * (model.n_records_ + np.arange(len(rows)))
    return model.score_learn_many(rows, times).decision < 0


def healthy(rng, count, width):
    """Fields near 100 with a deviation of about 3."""
    noise = rng.normal(size=(count, width))
    shapes = [
        noise,
        wandering(rng, count, width, 0.9),
        1.4 * np.sin(np.arange(count)[:, None] / rng.choice([4, 40]) + rng.uniform(0, 6, width)) + 0.2 * noise,
        rng.poisson(9, noise.shape) / 3 - 3,
    ]
    return 100 + 3 * shapes[rng.integers(len(shapes))]


def spoil(rng, rows):
    """Add glitches of one value or of many: in the warm-up, now and then, in a burst, or all along."""
    count = len(rows)
    places = [rng.choice(256, 5), rng.choice(count, 6), rng.integers(count - 8) + np.arange(8)]
    places.append(rng.choice(count, count // 150))
    for kind in rng.choice(len(places), rng.integers(3), replace=False):
        values = [9999, -9999, 2.0**64, 0, 400, 500 + rng.exponential(5000, len(places[kind]))]
        rows[places[kind], rng.integers(min(rows.shape[1], 2))] = values[rng.integers(len(values))]


@pytest.mark.parametrize(("kind", "widths"), [(OneClassSVM, [1, 2, 3]), (OneClassEnsemble, [1, 2, 6, 20])])
def test_a_gross_fault_alerts_after_any_mix_of_glitches_gaps_repeats_restarts_and_pauses(kind, widths):
    for seed in range(120):
        rng, model = np.random.default_rng(seed), kind()
        count, repeats = rng.choice([300, 700, 2000, 5000]), rng.choice([1, 1, 4, 15])
        rows = np.repeat(healthy(rng, count, rng.choice(widths))[::repeats], repeats, axis=0)[:count]
        fault = rows[-30:].copy()
        fault[:, 0] = rng.normal(rng.choice([10, 190]), 3, 30)
        spoil(rng, rows)
        rows[rng.random(rows.shape) < rng.choice([0, 0.1])] = np.nan
        steps = np.full(count + 30, rng.choice([1, 60, 300]))
        steps[rng.integers(count + 1)] = rng.choice([0, 3600, 8 * DAY])
        times, restart = NEW_YEAR + steps.cumsum(), rng.integers(1, count)

        model.learn_many(rows[:restart], times[:restart])
        model = pickle.loads(pickle.dumps(model))
        model.learn_many(rows[restart:], times[restart:count])
        assert (model.score_learn_many(fault, times[count:]).decision[2:] < 0).all(), seed


@both_kinds
@pytest.mark.parametrize("glitches", [[9999] * 5, [-1e19, 90, 300, 5e4, 5e4], [200] * 12])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_glitches_in_the_first_records_hide_no_later_spike(kind, glitches, is_fitted):
    for rng in map(np.random.default_rng, range(5)):
        rows, spikes = rng.normal([60, 2], [1, 0.1], (5000, 2)), np.arange(400, 5000, 400)
        rows[rng.choice(256, len(glitches), replace=False), 0], rows[spikes, 0] = glitches, 80
        model = kind()
        (model.fit if is_fitted else model.learn_many)(rows[:300])
        is_alert = alerts(model, rows[300:])
        assert is_alert[spikes - 300].all()
        assert is_alert.sum() <= len(spikes) + 25


@both_kinds
@pytest.mark.parametrize("width", [1, 3, 10])
@pytest.mark.parametrize("repeats", [15, 60])
def test_gauges_that_repeat_until_they_are_next_measured_are_quiet_until_a_fault(kind, width, repeats):
    shares = []
    for seed in range(5):
        rows = np.repeat(gaussian(6000 // repeats, width, seed), repeats, axis=0)
        rows[-60:, 0] += 40
        is_alert = alerts(kind(), rows)
        shares.append(is_alert[:-60].mean())
        assert is_alert[-60:].all()
    assert np.mean(shares) < 0.01


@both_kinds
def test_spikes_that_have_become_normal_do_not_hide_a_smaller_fault_that_lasts(kind):
    rng, model = np.random.default_rng(0), kind()
    rows = rng.normal(100, 3, (12_000, 2))
    rows[::80, 0] += rng.exponential(5000, 150)
    assert alerts(model, rows)[-6000:].mean() < 0.003
    assert alerts(model, rng.normal([160, 100], 3, (200, 2)))[2:].all()


@both_kinds
def test_bursts_that_the_fit_took_for_glitches_soon_become_normal(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 2))
    rows[50::100, 0] += rng.uniform(100, 200, 120)
    assert alerts(kind().fit(rows[:1200]), rows[1200:])[4000:].mean() < 0.003


@both_kinds
@pytest.mark.parametrize("start", [OneClassSVM.fit, OneClassSVM.learn_many])
def test_frequent_spikes_that_the_first_records_lacked_go_on_alerting(kind, start):
    model, rows = kind(), gaussian(3000, seed=1)
    rows[::10, 0] += 30
    start(model, gaussian(256))
    assert alerts(model, rows)[::10].all()


@both_kinds
@pytest.mark.parametrize(("step", "held"), [(None, 5000), (1, 5000), (300, 288), (3600, 24)])
def test_by_default_a_shift_alerts_for_5000_records_or_a_day(kind, step, held):
    model = kind()
    alerts(model, 14 + 0.5 * gaussian(1000, 1), step)
    is_alert = alerts(model, 28 + 0.5 * gaussian(held + 2000, 1, seed=1), step)
    assert is_alert[:held].all()
    assert is_alert[held + 2 :].mean() < 0.01


def test_the_monitor_counts_that_day_in_the_records_own_times():
    records = stamped(as_dicts(gaussian(3000, 1) + 30 * (np.arange(3000)[:, None] >= 1000)), step=300)
    assert 288 <= np.sum(Monitor().process(records).decision[1000:] < 0) <= 300


@both_kinds
def test_lone_spikes_in_a_slow_stream_do_not_add_up_to_a_day(kind):
    rows = gaussian(20_000, 2)
    rows[4000::200, 0] += 30
    assert alerts(kind(), rows, 3600)[4000::200].all()


@both_kinds
@pytest.mark.parametrize("adapt_after", ["auto", 500, "1h"])
def test_a_fall_to_nothing_alerts_for_a_day_even_if_it_flickers(kind, adapt_after):
    model, step = kind(adapt_after=adapt_after), 10
    alerts(model, [500, 40] + gaussian(2000, 2) * [20, 2], step)
    outage = np.abs(gaussian(DAY // step + 2000, 2, seed=1)) + np.array([0, 40])
    outage[6000] = 500, 40
    is_alert = alerts(model, outage, step)
    assert np.flatnonzero(~is_alert[: DAY // step]).tolist() == [6000]
    assert is_alert[-1900:].mean() < 0.01


def test_a_dead_service_is_one_incident_until_it_recovers():
    traffic = 500 + 20 * gaussian(9000, 1)
    traffic[1000:8200] = 0
    lines = events_of(Monitor(), stamped(as_dicts(traffic), step=10), "incidents")
    [closed] = [line for line in lines if line.get("duration", 0) > 3600]
    assert (closed["outcome"], closed["duration"]) == ("recovered", pytest.approx(20 * 3600, rel=0.01))


@pytest.mark.parametrize("algorithm", ["ensemble", "ocsvm"])
def test_what_was_accepted_alerts_no_more_but_worse_and_other_faults_do(algorithm, tmp_path):
    rows = [50, 10] + gaussian(30_000, 2) * [2, 1]
    again, worse, others = np.r_[3200:3240, 28_000:28_040], np.r_[28_500:28_540], np.r_[29_000:29_040]
    rows[np.r_[2900:2940, again, others], 0] *= 4
    rows[worse, 0] *= 20
    rows[others, 1] += 20
    rows[29_500:29_540, 0] /= 4
    records, monitor = stamped(as_dicts(rows), step=15), Monitor(algorithm=algorithm)
    monitor.process(records[:2950])
    monitor.accept(None)
    is_alert = np.r_[np.zeros(2950, bool), reloaded(monitor, tmp_path).process(records[2950:]).decision < 0]
    assert is_alert[again].sum() <= 1
    assert is_alert[np.r_[worse, others, 29_500:29_540]].all()


@both_kinds
def test_an_accepted_shift_that_goes_on_is_learned_so_that_the_next_fault_alerts(kind):
    monitor = Monitor(algorithm="ensemble" if kind is OneClassEnsemble else "ocsvm")
    rows = gaussian(6000, 2)
    rows[2000:, 0] += 100
    rows[5900:, 0] += 20
    monitor.process(as_dicts(rows[:2030]))
    monitor.accept(None)
    is_alert = monitor.process(as_dicts(rows[2030:])).decision < 0
    assert is_alert[:-100].mean() < 0.005
    assert is_alert[-100:].all()


@both_kinds
@pytest.mark.parametrize("start", [OneClassSVM.fit, OneClassSVM.learn_many])
def test_with_adapt_after_none_a_creep_alerts_however_slow(kind, start):
    model, rows = kind(adapt_after=None), gaussian(100_000, 2, seed=1)
    rows[:, 0] += np.linspace(0, 50, len(rows))
    start(model, gaussian(3000, 2))
    assert alerts(model, gaussian(20_000, 2, seed=2)).mean() < 0.003
    assert alerts(model, rows)[20_000:].mean() > 0.99


@pytest.mark.parametrize("algorithm", ["ensemble", "ocsvm"])
def test_a_frozen_monitor_judges_a_record_alike_whatever_came_between(algorithm):
    monitor = Monitor(algorithm=algorithm, frozen=True).fit(as_dicts(gaussian(2000)))
    probes = as_dicts(3 * gaussian(200, seed=1))
    before = monitor.process(probes).decision
    assert (monitor.process(as_dicts(gaussian(6000, seed=2) + 20)).decision < 0).all()
    np.testing.assert_array_equal(monitor.process(probes).decision, before)
