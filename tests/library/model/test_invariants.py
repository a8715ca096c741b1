"""What holds of the dual after any sequence of arrivals."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ocsvm import SVDD, Monitor, OneClassEnsemble, OneClassSVM
from tests.library.model.oracles import kernel_of
from tests.library.samples import KERNELS, as_dicts

TOLERANCE = 1e-3
ROUNDING = 1e-5  # of the largest kernel value, which float32 holds

repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def arrivals(values):
    """Runs of one row each, so that duplicates and refreshes are common."""
    runs = st.lists(st.tuples(st.tuples(values, values), st.sampled_from([1, 1, 1, 2, 70])), min_size=4, max_size=30)
    return runs.map(lambda runs: [np.array([row] * count) for row, count in runs])


def models(**fixed):
    parameters = {
        "kernel": st.sampled_from(KERNELS),
        "nu": st.sampled_from([0, 0.01, 0.2, 0.5, 0.99, 1]),
        "budget": st.integers(2, 12),
        "half_life": st.sampled_from([None, 2, 50]),
        "adapt_after": st.sampled_from([0, 3, 100, None]),
        "alert_rate": st.sampled_from([None, 0.1]),
        "warmup": st.integers(0, 5),
        "scale": st.booleans(),
        "tol": st.just(TOLERANCE),
    }
    return st.one_of(st.builds(kind, **parameters | fixed) for kind in (OneClassSVM, SVDD))


def bounds_of(model):
    return model.weights_ / (model.nu * model.weights_.sum()) if model.nu else np.full(len(model.alpha_), np.inf)


def assert_feasible(model):
    assert 1 <= len(model.points_) <= model.budget
    assert abs(model.alpha_.sum() - 1) < 1e-6
    assert (model.alpha_ >= 0).all()
    assert (model.alpha_ <= bounds_of(model) * (1 + 1e-6) + 1e-9).all()


def assert_optimal(model):
    points, alpha = model.points_ / model.scale_, model.alpha_
    gram = kernel_of(model)(points, points)
    is_ball = isinstance(model, SVDD) and model.kernel in ("linear", "poly")
    gradient = gram @ alpha - is_ball * np.diag(gram) / 2
    can_take, can_give = alpha < bounds_of(model) * (1 - 1e-6) - 1e-9, alpha > 1e-9
    if can_take.any():
        size = model.radius_**2 if is_ball else abs(gradient[can_give].max())
        violation = gradient[can_give].max() - gradient[can_take].min()
        assert violation <= TOLERANCE * size + ROUNDING * np.abs(gram).max()


@repeatable
@given(models(scale=st.just(False)), arrivals(st.integers(-400, 400).map(lambda step: step / 8)))
def test_the_dual_stays_solved_within_the_budget(model, runs):
    for rows in runs:
        model.learn_many(rows)
        if model.is_warm_:
            assert_feasible(model)
            assert_optimal(model)


@repeatable
@given(models(), st.integers(0, 1000))
def test_the_dual_stays_solved_while_the_scale_moves(model, seed):
    rng = np.random.default_rng(seed)
    for spread in rng.lognormal(size=6):
        model.learn_many(spread * rng.normal(3, 1, size=(rng.integers(20, 150), 2)))
        assert_feasible(model)
        assert_optimal(model)


@repeatable
@given(models(), arrivals(st.floats()))
def test_any_floats_at_all_leave_the_dual_feasible_and_the_verdicts_finite(model, runs):
    for rows in runs:
        assert np.isfinite(model.score_learn_many(rows)).all()
        if model.is_warm_:
            assert_feasible(model)


ENSEMBLES = {
    "budget": st.sampled_from([2, 5, 40, 140]),
    "half_life": st.sampled_from([None, 2, 50]),
    "adapt_after": st.sampled_from([0, 3, 100, None]),
    "alert_rate": st.sampled_from([0.001, 0.3]),
    "warmup": st.sampled_from([0, 3, 40]),
}


@repeatable
@given(st.builds(OneClassEnsemble, **ENSEMBLES), arrivals(st.floats()))
def test_any_floats_at_all_leave_each_member_feasible_and_the_reasons_finite(model, runs):
    for rows in runs:
        assert np.isfinite(model.score_learn_many(rows)).all()
        explanation = model.explain_one(dict(enumerate(runs[-1][0])))
        assert np.isfinite([list(cause.values()) for cause in explanation.values()]).all()
    for member in model.members_.values() if model.is_warm_ else ():
        assert_feasible(member)


@settings(repeatable, max_examples=40)
@given(st.fixed_dictionaries(ENSEMBLES), st.integers(0, 1000))
def test_the_members_stay_solved_as_fields_come_and_go_and_values_are_forgiven(parameters, seed):
    rng, monitor = np.random.default_rng(seed), Monitor(**parameters, tolerance={"f1": 2}, direction={"f0": "up"})
    for width in rng.choice([1, 3, 130], size=4):
        rows = rng.lognormal() * rng.standard_t(2, (rng.integers(30, 150), width)) + rng.normal(0, 5)
        rows[:, 1:][rng.random(rows[:, 1:].shape) < 0.1] = np.nan
        assert np.isfinite(monitor.process(as_dicts(rows, [f"f{n}" for n in range(width)])).decision).all()
    for member in monitor.estimator().members_.values():
        assert_feasible(member)
        assert_optimal(member)
