"""Nothing that keeps recurring, cycling or drifting is held back for ever."""

import numpy as np
import pytest

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from tests.library.samples import gaussian

ADAPT_AFTER, LENGTH = 500, 24_000
STEPS = np.arange(LENGTH)

both_kinds = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])


def phase(period, start):
    return (STEPS / period + start) % 1


# Each is a function of a period, a starting phase, and the share of the time for which it is on.
RECURRING = {
    "square wave": lambda period, start, on: phase(period, start) < on,
    "sine": lambda period, start, on: np.sin(2 * np.pi * phase(period, start)),
    "sawtooth": lambda period, start, on: phase(period, start),
    "step": lambda period, start, on: np.ones(LENGTH),
    "mixture": lambda period, start, on: np.random.default_rng(0).random(LENGTH) < on,
}
MOVING = {
    "trend": lambda period, start, on: STEPS / period,
    "staircase": lambda period, start, on: np.floor(STEPS / period + start),
}


def drawn(shape, rng):
    return shape(np.exp(rng.uniform(np.log(50), np.log(3000))), rng.random(), rng.uniform(0.1, 0.9))


def alerts_on(kind, history, rows):
    """No more than `adapt_after` for each side of a cycle, as much again for a trend to show, and a few by chance."""
    model = kind(adapt_after=ADAPT_AFTER)
    model.learn_many(history)
    is_alert = model.score_learn_many(rows).decision < 0
    assert is_alert.sum() <= 4 * ADAPT_AFTER + 0.005 * LENGTH
    return is_alert


@both_kinds
@pytest.mark.parametrize("name", RECURRING | MOVING)
def test_a_pattern_of_any_size_width_and_phase_is_held_for_a_bounded_time(kind, name):
    for rng in map(np.random.default_rng, range(15)):
        history, width, size = rng.choice([0, 300, 5000]), rng.choice([1, 2, 8]), rng.choice([5, 12, 100, 1e4])
        rows = rng.normal(size=(history + LENGTH, width)) * np.r_[rng.integers(2), np.ones(width - 1)]
        pattern = rng.choice([-size, size]) * drawn((RECURRING | MOVING)[name], rng)
        rows[history:, : rng.integers(width) + 1] += pattern[:, None]
        is_alert = alerts_on(kind, rows[:history], rows[history:])
        if name in RECURRING:  # what keeps moving can pass the threshold for a while without being held
            assert is_alert[-8000:].mean() <= 0.02


@both_kinds
@pytest.mark.parametrize("width", [1, 3, 40])
def test_noise_that_keeps_widening_in_spells_stops_alerting(kind, width):
    for rng in map(np.random.default_rng, range(5)):
        spread = np.where(drawn(RECURRING["square wave"], rng), rng.choice([2, 5, 1000]), 1)
        is_alert = alerts_on(kind, gaussian(3000, width), rng.normal(size=(LENGTH, width)) * spread[:, None])
        assert is_alert[-8000:].mean() <= 0.02


def settled(kind):
    model = kind(adapt_after=ADAPT_AFTER)
    model.learn_many(gaussian(5000, 4))
    return model


@both_kinds
def test_bursts_of_different_kinds_do_not_add_up(kind):
    model = settled(kind)
    for seed, direction in enumerate([*np.eye(4), *-np.eye(4)[:3]], 1):
        assert (model.score_learn_many(gaussian(400, 4, seed) + 15 * direction).decision < 0).all()
        model.learn_many(gaussian(500, 4, seed=seed + 10))


@both_kinds
def test_accepting_one_pattern_does_not_accept_an_earlier_outage(kind):
    model, outage = settled(kind), gaussian(300, 4, seed=1) + np.array([0, 0, 30, 0])
    model.learn_many(outage)
    rows = gaussian(6000, 4, seed=2)
    rows[phase(300, 0.5)[:6000] < 0.4, 0] += 20
    assert np.mean(model.score_learn_many(rows).decision[-3000:] < 0) < 0.01
    assert (model.decision_many(outage) < 0).all()


@both_kinds
def test_a_pattern_that_stays_away_for_a_half_life_starts_from_nothing(kind):
    model = kind(adapt_after=ADAPT_AFTER, half_life=3000)
    for seed in range(4):
        model.learn_many(gaussian(4000, seed=seed))
        assert (model.score_learn_many(gaussian(400, seed=9) + 20).decision < 0).all()


@both_kinds
def test_after_a_shift_a_second_one_is_held_as_long_as_the_first(kind):
    model = settled(kind)
    model.learn_many(gaussian(5000, 4, seed=1) + np.array([20, 0, 0, 0]))
    assert (model.score_learn_many(gaussian(400, 4, seed=2) + np.array([45, 0, 0, 0])).decision < 0).all()


@both_kinds
def test_a_gauge_that_climbs_by_steps_still_alerts_on_a_leap(kind):
    model = kind(adapt_after=ADAPT_AFTER)
    model.learn_many(STEPS[:, None] // 1000)
    assert (model.score_learn_many(np.full((400, 1), 200)).decision < 0).all()
