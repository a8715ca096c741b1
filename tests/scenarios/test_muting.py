"""Under the metrics preset, nothing that came before may hide a plain fault or make usual records alert."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.scenarios.metrics import DAY, HOUR, MINUTE, PRESET, WEEK, Run, alerts, between, clock, records_of, traffic


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def daily(t, night, noon):
    return night + (noon - night) * np.sin(np.pi * t / DAY) ** 4


def delay(alerted):
    """Records until the first alert."""
    return np.r_[alerted, True].argmax()


# Outliers


@pytest.mark.parametrize("step", [15, 300, HOUR])
@pytest.mark.parametrize("glitch", [0, 5000, 2.0**64])
@pytest.mark.parametrize("among", [60, 2500], ids=["in the warm-up", "later"])
def test_glitches_hide_neither_a_spike_nor_a_shift_and_have_no_echo(rng, step, glitch, among):
    t = clock(3000 * step, step)
    values, glitches = rng.normal(200, 4, len(t)), rng.choice(among, 5, replace=False)
    values[glitches] = glitch
    values[among + 100] += 100
    values[among + 200 : among + 215] += 120
    alerted = alerts(t, values)
    assert alerted[among + 100]
    assert alerted[among + 202 : among + 215].all()
    assert np.delete(alerted, np.r_[glitches, among + 100, among + 200 : among + 215]).sum() <= 8


@pytest.mark.parametrize("length", [2, 3, 6])
def test_a_run_of_wrapped_readings_does_not_move_the_forecast(rng, length):
    t = clock(4 * DAY, 60)
    values, wrapped = rng.normal(4e9, 1e8, len(t)), np.add.outer([700, 1500, 2100, 3333, 4100], np.arange(length))
    values[wrapped], values[5000:5030] = 2.0**64, rng.normal(6e9, 1e8, 30)
    alerted = alerts(t, values)
    assert alerted[5000:5030].sum() >= 20
    assert np.delete(alerted, np.r_[wrapped.ravel(), 5000:5030]).sum() <= 10


def test_bursts_that_keep_coming_are_learned_and_hide_no_outage(rng):
    t = clock(2 * WEEK, 60)
    values = rng.normal(20, 1, len(t)) + (rng.random(len(t)) < 0.005) * rng.uniform(100, 200, len(t))
    values[-100:-60] += 40
    alerted = alerts(t, values)
    assert alerted[5 * 1440 : -100].sum() <= 5
    assert delay(alerted[-100:-60]) <= 5


# Noise by time and level


@pytest.mark.parametrize("day", [2, 5, 16])
@pytest.mark.parametrize("step", [60, 300])
def test_a_ratio_that_is_jumpy_at_night_is_judged_closely_at_noon(rng, day, step):
    t = clock((day + 1) * DAY, step)
    requests, is_fault = 1 + rng.poisson(daily(t, 2, 800)), between(t, day * DAY + 12 * HOUR, HOUR)
    ratio = rng.binomial(requests, np.where(is_fault, 0.25, 0.01)) / requests
    assert alerts(t, np.c_[requests, ratio])[is_fault].mean() >= 0.5


@pytest.mark.parametrize("start", [9 * HOUR, 15 * HOUR, DAY + 3 * HOUR, 2.5 * DAY, 5 * DAY, 9 * DAY + 7 * HOUR])
@pytest.mark.parametrize(
    "make",
    [
        lambda t, rng: rng.poisson(daily(t, 8, 15)),
        lambda t, rng: rng.poisson(daily(t, 30, 2000)),
        traffic,
        lambda t, rng: rng.lognormal(3, 0.5, len(t)),
    ],
    ids=["orders", "requests", "traffic", "skewed"],
)
def test_a_fall_to_zero_is_seen_at_any_hour_and_age(rng, make, start):
    t = clock(start + 3 * HOUR, 300)
    alerted = alerts(t, make(t, rng) * (t < start))[t >= start]
    assert delay(alerted) <= 6
    assert alerted[6:].all()


@pytest.mark.parametrize(("age", "step"), [(100, 15), (100, 60), (400, 15), (400, 300), (4000, 15), (4000, 300)])
@pytest.mark.parametrize(("length", "factor"), [(30, 3), (120, 3), (120, 0), (400, 5)])
def test_a_ramp_is_seen_before_it_is_two_thirds_done(rng, age, step, length, factor):
    t = clock((age + 2 * length // 3) * step, step)
    level = np.interp(t, [age * step, (age + length) * step], [100, 100 * factor])
    assert alerts(t, level + rng.normal(0, 4, len(t)))[age:].any()


@pytest.mark.parametrize("length", [3 * HOUR, 10 * HOUR])
def test_a_slow_fall_on_the_first_day_may_be_an_evening_but_alerts_once_it_reaches_zero(rng, length):
    t = clock(10 * HOUR + length, 300)
    level = np.interp(t, [8 * HOUR, 8 * HOUR + length], [100, 0])
    assert alerts(t, level * rng.normal(1, 0.04, len(t)))[t >= 8.5 * HOUR + length].all()


def test_noise_that_grows_with_its_level_is_quiet(rng):
    t = clock(3 * WEEK, 300)
    assert alerts(t, 10 * 2 ** (t / (4 * DAY)) * rng.normal(1, 0.05, len(t))).mean() < 0.003


# Gauges


@pytest.mark.parametrize("hold", [2, 4, 20, 60])
@pytest.mark.parametrize(
    "measure",
    [
        lambda rng, shape: rng.normal(50, 2, shape),
        lambda rng, shape: rng.gamma(12, 0.01, shape),
        lambda rng, shape: 3e8 + 4096 * rng.integers(-200, 201, shape).cumsum(axis=0),
    ],
    ids=["steady", "noisy", "wandering"],
)
def test_a_gauge_that_repeats_until_it_is_measured_again_is_quiet_and_finds_a_fault(rng, hold, measure):
    t = clock(DAY, 15)
    measured, taken = measure(rng, (len(t), 6)), (rng.uniform(0.7, 1.3, (len(t), 6)) * hold).cumsum(axis=0)
    values = np.array([own[at.searchsorted(t / 15)] for own, at in zip(measured.T, taken.T, strict=True)]).T
    values[-40:, 0] += 6 * values[:, 0].mean()
    alerted = alerts(t, values)
    assert alerted[:-40].mean() <= 0.005
    assert alerted[-40:].mean() >= 0.9


@pytest.mark.parametrize("step", [15, 300])
@pytest.mark.parametrize(("before", "after"), [(2e9, 2e9 + 4096), (800, 812), (40, 42), (9, 10)])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_constant_gauge_gets_over_a_small_step(rng, step, before, after, noise):
    t = clock(2000 * step, step)
    values = np.where(t < 300 * step, before, after + (after - before) * rng.normal(0, noise, len(t)))
    values[1900:1915] *= 3
    alerted = alerts(t, values)
    assert alerted[:1900].sum() <= 10
    assert alerted[1900:1915].all()


def test_a_constant_gauge_pages_for_the_same_outage_again():
    t = clock(2 * DAY, 60)
    is_down = (t > 8 * HOUR) & (t % (11 * HOUR) < 30 * MINUTE)
    assert alerts(t, np.where(is_down, 160, 100))[is_down].all()


# A dead service


@pytest.mark.parametrize("step", [60, 300])
@pytest.mark.parametrize("others", [0, 12])
@pytest.mark.parametrize(
    "make",
    [traffic, lambda t, rng: rng.poisson(10, len(t)), lambda t, rng: np.ones(len(t))],
    ids=["traffic", "orders", "up"],
)
def test_a_dead_service_alerts_until_it_recovers(rng, step, others, make):
    t = clock(5 * DAY, step)
    is_dead = between(t, 3 * DAY + 10 * HOUR, 22 * HOUR)
    alerted = alerts(t, np.c_[make(t, rng) * ~is_dead, rng.lognormal(0, 0.7, (len(t), others))])
    assert alerted[is_dead][6:].all()
    assert alerted[t >= 4 * DAY + 8 * HOUR].sum() <= 10


def test_a_dead_service_is_given_up_after_a_day(rng):
    t = clock(2 * WEEK, 300)
    [page] = Run(t, traffic(t, rng) * (t < 9.5 * DAY)).pages(9 * DAY)
    assert page["outcome"] == "new_normal"
    assert page["duration"] == pytest.approx(DAY, abs=600)


@pytest.mark.parametrize(
    "make",
    [
        lambda t, rng: rng.poisson(daily(t, 0, 20)),
        lambda t, rng: rng.poisson(2, len(t)),
        lambda t, rng: rng.normal(80, 5, len(t)) * between(t % DAY, 8 * HOUR, 10 * HOUR),
        lambda t, rng: rng.normal(80, 5, len(t)) * between(t % DAY, 8 * HOUR, 10 * HOUR) * (t % WEEK < 5 * DAY),
        lambda t, rng: rng.normal(80, 5, len(t)) * (np.cumsum(rng.random(len(t)) < 0.05) % 2),
    ],
    ids=["closed at night", "few", "office hours", "weekdays", "on and off"],
)
def test_a_series_that_is_often_zero_is_not_dead(rng, make):
    t = clock(5 * WEEK, 300)
    assert alerts(t, make(t, rng))[t > 3 * WEEK].mean() <= 0.003


# An operator's answers, and other histories


@pytest.mark.parametrize("is_over", [False, True])
@pytest.mark.parametrize("length", [1, 30])
@pytest.mark.parametrize(("fault", "worse"), [(3, 15), (8, 40), (0.6, 0), (0, 10)])
def test_an_accepted_fault_does_not_page_again_and_a_far_worse_one_does(rng, is_over, length, fault, worse):
    t = clock(12 * DAY, 300)
    values, answered = rng.normal(50, 1, len(t)), 1000 + length + 20 * is_over
    values[np.add.outer([1000, 1200, 3000], np.arange(length))] *= fault
    values[3300:3330] *= worse
    records, monitor = records_of(t, values), Monitor(**PRESET)
    assert monitor.process(records[:answered]).decision[1000] < 0
    monitor.accept(None)
    alerted = monitor.process(records[answered:]).decision < 0
    assert alerted[: 3300 - answered].sum() <= 1
    assert alerted[3305 - answered : 3330 - answered].all()


@pytest.mark.parametrize(("before", "after"), [(300, 15), (HOUR, 60), (60, 15), (30, 300)])
def test_a_history_at_another_step_keeps_its_seasons_and_learns_the_noise_anew(rng, before, after):
    t = np.r_[clock(8.4 * DAY, before), 8.4 * DAY + clock(1.2 * DAY, after)]
    span, is_fault = np.diff(t, prepend=-before), t > 9.5 * DAY
    rate = daily(t, 2, 40)
    alerted = alerts(t, rng.poisson(span * np.where(is_fault, 8, rate)) / span)  # a night's rate at noon
    assert alerted[(t >= 8.4 * DAY) & ~is_fault].mean() <= 0.003
    assert alerted[is_fault].mean() >= 0.9


def test_a_frozen_forecaster_follows_the_seasons_and_learns_no_shift(rng):
    t = clock(8 * WEEK, 600)
    records = records_of(t, traffic(t, rng) + 2000 * between(t, 6 * WEEK, WEEK))
    fitted = Monitor(**PRESET).fit(records[: 3 * 1008])
    frozen = Monitor(**PRESET, frozen=True, seed=fitted)
    by_week = (frozen.process(records[3 * 1008 :]).decision < 0).reshape(5, -1).mean(axis=1)
    assert by_week[3] == 1
    assert np.delete(by_week, 3).max() < 0.01


# Any mix


def troubled(rng):
    """A healthy stream with glitches, gaps, repeats and wrong times, and its level."""
    step, level = rng.choice([1, 15, 60, 300, 1800]), 10 ** rng.uniform(-3, 9)
    t = clock(rng.integers(300, 2500) * step, step).astype(float)
    for at in rng.integers(len(t), size=rng.integers(4)):
        t[at:] += rng.choice([10 * step, 5 * HOUR, 9 * DAY])
    values = level * daily(t, rng.uniform(0.6, 1), 1) * rng.normal(1, rng.uniform(0, 0.05), len(t))
    values = values[np.arange(len(t)) // (hold := rng.choice([1, 1, 3, 12])) * hold]
    for at in rng.integers(len(t) - 150, size=rng.integers(3)):
        values[at : at + rng.integers(60)] = values[at]
    for at in rng.integers(len(t) - 60, size=rng.integers(8)):
        values[at : at + rng.choice([1, 1, 1, 2])] = rng.choice([0, -1, 40 * level, 2.0**64, 1e300])
    for at in rng.integers(1, len(t) - 60, size=rng.integers(3)):
        t[at] = rng.choice([t[at - 1], t[at] - DAY, t[at] + 70 * 365 * DAY])
    return t, values, level


@pytest.mark.parametrize("fault", [0, 10])
def test_a_gross_fault_alerts_after_any_mix_of_troubles(rng, fault):
    for _ in range(12):
        t, values, level = troubled(rng)
        values[-15:] = fault * level
        assert alerts(t, values)[-15:].any()


@pytest.mark.parametrize("seed", range(16))
def test_a_gross_fault_alerts_after_restarts_and_pauses_too(seed):
    rng = np.random.default_rng(seed)
    t, values, level = troubled(rng)
    values[-15:] = rng.choice([0, 10 * level])
    records, monitor = records_of(t, values), Monitor(**PRESET)
    cuts = [0, *np.sort(rng.integers(100, len(t) - 15, 4)).tolist(), len(t) - 15]
    for start, stop in pairwise(cuts):
        monitor.process(records[start:stop])
        if is_paused := rng.random() < 0.5:
            monitor.pause(None, DAY)
            monitor.process([record | {"f0": 500 * level} for record in records[stop - 1 : stop]])
        monitor = pickle.loads(pickle.dumps(monitor))
        if is_paused:
            monitor.pause(None, 0)
    assert monitor.process(records[-15:]).alerts
