"""Nothing that keeps recurring, cycling or drifting is held back for ever."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from tests.library.samples import gaussian

ADAPT_AFTER, LENGTH = 500, 24_000
STEPS = np.arange(LENGTH)

both_kinds = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])
sizes = st.sampled_from([5.0, 12.0, 100.0, 1e4]).flatmap(lambda size: st.sampled_from([size, -size]))
periods, shares = st.integers(50, 3000), st.floats(0.1, 0.9)


def phase(period, start):
    return (STEPS / period + start) % 1


SHAPES = {
    "square wave": st.builds(lambda p, start, on: 1.0 * (phase(p, start) < on), periods, st.floats(0, 1), shares),
    "sine": st.builds(lambda p, start: np.sin(2 * np.pi * phase(p, start)), periods, st.floats(0, 1)),
    "sawtooth": st.builds(phase, periods, st.floats(0, 1)),
    "trend": st.builds(lambda p: STEPS / p, periods),
    "staircase": st.builds(lambda p, start: np.floor(STEPS / p + start), periods, st.floats(0, 1)),
    "step": st.just(np.ones(LENGTH)),
    "mixture": st.builds(lambda on: 1.0 * (np.random.default_rng(0).random(LENGTH) < on), shares),
}


def assert_ends(model, history, rows):
    """`adapt_after` for each side of a cycle, the same again for a trend to show itself, and the due alerts."""
    model.learn_many(history)
    is_alert = model.score_learn_many(rows).decision < 0
    assert is_alert.sum() <= 4 * ADAPT_AFTER + 0.005 * LENGTH
    assert is_alert[-8000:].mean() <= 0.02


@both_kinds
@pytest.mark.parametrize("name", SHAPES)
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(data=st.data(), size=sizes, width=st.sampled_from([1, 2, 8]), noise=st.sampled_from([0, 1]))
def test_a_pattern_stops_alerting_whenever_it_begins(kind, name, data, size, width, noise):
    history = data.draw(st.sampled_from([0, 300, 5000]))
    rows = gaussian(history + LENGTH, width) * np.r_[noise, np.ones(width - 1)]
    rows[history:, : data.draw(st.integers(1, width))] += size * data.draw(SHAPES[name])[:, None]
    assert_ends(kind(adapt_after=ADAPT_AFTER), rows[:history], rows[history:])


@both_kinds
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(SHAPES["square wave"], st.sampled_from([2, 5, 1000]), st.sampled_from([1, 3, 40]))
def test_noise_that_keeps_widening_in_spells_stops_alerting(kind, is_on, factor, width):
    rows = gaussian(LENGTH, width, seed=1) * np.where(is_on, factor, 1)[:, None]
    assert_ends(kind(adapt_after=ADAPT_AFTER), gaussian(3000, width), rows)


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
