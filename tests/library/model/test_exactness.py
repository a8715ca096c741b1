"""The incremental solution is the batch solution."""

import numpy as np
import pytest

from stream_ocsvm import SVDD, OneClassSVM
from tests.library.model.oracles import kernel_of, qp_ball, qp_plane, sklearn_plane
from tests.library.samples import KERNELS, TEXTBOOK, as_dicts, gaussian

# A count that no ν here divides, so that there is a free vector and ρ is unique.
POINTS = gaussian(151) * [1.0, 0.5, 2.0] + [5.0, 4.0, 8.0]
PROBES = np.vstack([POINTS, 2 * gaussian(100, seed=1) + [5.0, 4.0, 8.0]])

every_kernel = pytest.mark.parametrize("kernel", KERNELS)
both_ways = pytest.mark.parametrize("way", ["fit", "row by row"])


def exact(kind, way, points=POINTS, **parameters):
    model = kind(**TEXTBOOK | {"gamma": 0.2, "coef0": 1.0, "budget": len(points), "warmup": 5} | parameters)
    if way == "fit":
        return model.fit(points)
    for record in as_dicts(points):
        model.learn_one(record)
    return model


def assert_matches(decisions, solution):
    np.testing.assert_allclose(decisions, solution.decision, rtol=0, atol=1e-3 * solution.offset)


@every_kernel
@both_ways
@pytest.mark.parametrize("nu", [0.05, 0.5, 0.9])
def test_plane_matches_scikit_learn(kernel, way, nu):
    model = exact(OneClassSVM, way, kernel=kernel, nu=nu)
    solution = sklearn_plane(kernel_of(model), POINTS, PROBES, nu)
    assert_matches(model.decision_many(PROBES), solution)
    assert model.rho_ == pytest.approx(solution.offset, rel=1e-3)


@every_kernel
@both_ways
@pytest.mark.parametrize("nu", [0.0, 0.05, 0.5])
def test_ball_matches_a_qp_solver(kernel, way, nu):
    model = exact(SVDD, way, kernel=kernel, nu=nu)
    solution = qp_ball(kernel_of(model), POINTS, PROBES, nu)
    assert_matches(model.decision_many(PROBES), solution)
    assert model.radius_**2 == pytest.approx(solution.offset, rel=1e-3)


@every_kernel
@both_ways
def test_hard_margin_plane_matches_a_qp_solver_and_leaves_no_point_outside(kernel, way):
    model = exact(OneClassSVM, way, kernel=kernel, nu=0)
    assert_matches(model.decision_many(PROBES), qp_plane(kernel_of(model), POINTS, PROBES, 0))
    assert model.decision_many(POINTS).min() >= -1e-4 * model.rho_


@every_kernel
@pytest.mark.parametrize("seed", range(1, 6))
def test_plane_matches_on_other_data_with_duplicates_and_a_large_budget(kernel, seed):
    points = np.round(gaussian(403, width=2, seed=seed), 1) + 6
    model = exact(OneClassSVM, "row by row", points, kernel=kernel, nu=0.3, degree=2, budget=1000)
    assert len(model.points_) == len(np.unique(points, axis=0))
    assert_matches(model.decision_many(points), sklearn_plane(kernel_of(model), points, points, 0.3))


@every_kernel
@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize("nu", [0.05, 0.3, 0.8])
def test_nu_bounds_the_outliers_from_above_and_the_support_vectors_from_below(kind, kernel, nu):
    model = exact(kind, "row by row", kernel=kernel, nu=nu)
    offset = model.rho_ if kind is OneClassSVM else model.radius_**2
    assert np.mean(model.decision_many(POINTS) < -1e-4 * offset) <= nu <= len(model.support_vectors_) / len(POINTS)


@every_kernel
def test_at_nu_one_the_offset_is_the_finite_end_of_its_interval(kernel):
    model = exact(OneClassSVM, "row by row", kernel=kernel, nu=1)
    np.testing.assert_allclose(model.alpha_, 1 / len(POINTS))
    assert model.rho_ == pytest.approx(kernel_of(model)(POINTS, POINTS).mean(axis=1).max(), rel=1e-4)


def test_without_a_free_vector_the_offset_is_the_middle_of_its_interval():
    model = exact(OneClassSVM, "fit", np.array([[1.0], [2.0], [4.0], [8.0]]), kernel="linear", nu=0.5)
    assert model.coef_ == pytest.approx([1.5])
    assert model.rho_ == pytest.approx(1.5 * (2 + 4) / 2)


@every_kernel
@pytest.mark.parametrize(("kind", "oracle"), [(OneClassSVM, sklearn_plane), (SVDD, qp_ball)])
def test_over_budget_with_forgetting_it_matches_the_weighted_summary(kind, oracle, kernel):
    stream = gaussian(3000) + 5 + np.linspace(0, 3, 3000)[:, None]
    model = kind(**TEXTBOOK | {"kernel": kernel, "gamma": 0.2, "coef0": 1.0, "budget": 40, "half_life": 500, "nu": 0.3})
    for part in np.split(stream, [301, 1234, 1235, 2500]):
        model.learn_many(part)
        assert len(model.points_) == 40
        solution = oracle(kernel_of(model), model.points_, stream[::20], 0.3, model.weights_)
        assert_matches(model.decision_many(stream[::20]), solution)


@pytest.mark.parametrize("kernel", ["laplacian", "rbf"])
def test_with_automatic_scale_and_bandwidth_it_matches_in_scaled_space(kernel):
    stream = gaussian(5000) * [1e-3, 1.0, 1e4] + [7.0, -300.0, 0.0]
    model = OneClassSVM(kernel=kernel, alert_rate=None, budget=50, half_life=1000, tol=1e-5)
    model.learn_many(stream)
    points, probes = ((rows - stream.mean(axis=0)) / model.scale_ for rows in (model.points_, stream[:200]))
    solution = sklearn_plane(kernel_of(model), points, probes, model.nu, model.weights_)
    assert_matches(model.decision_many(stream[:200]), solution)


@pytest.mark.parametrize("kernel", ["laplacian", "rbf"])
def test_plane_and_ball_agree_where_the_kernel_has_a_constant_diagonal(kernel):
    plane, ball = (kind(kernel=kernel).score_learn_many(gaussian(2000)) for kind in (OneClassSVM, SVDD))
    np.testing.assert_allclose(plane, ball, atol=1e-9)


def test_weights_halve_over_a_half_life():
    model = OneClassSVM(**TEXTBOOK | {"half_life": 100, "warmup": 1})
    model.learn_many([[0.0]] + [[1.0]] * 300)
    assert model.weights_[model.points_[:, 0] == 0] == pytest.approx([1 / 8])


def test_without_forgetting_the_weights_count_the_records():
    model = OneClassSVM(**TEXTBOOK | {"budget": 16})
    model.learn_many(gaussian(5000))
    assert model.weights_.sum() == pytest.approx(5000)
