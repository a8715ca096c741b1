"""Batch solvers that share no code with ours."""

from dataclasses import dataclass

import cvxopt
import numpy as np
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels


def kernel_of(model):
    """The model's kernel as scikit-learn defines it, on features that are already scaled."""
    options = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    return lambda left, right: pairwise_kernels(left, right, model.kernel, filter_params=True, **options)


@dataclass
class Solution:
    decision: np.ndarray  # of the probes, at Σα = 1
    offset: float  # ρ or R²
    alpha: np.ndarray


def sklearn_plane(kernel, points, probes, nu, weights=None):
    machine = svm.OneClassSVM(kernel="precomputed", nu=nu, tol=1e-9).fit(kernel(points, points), sample_weight=weights)
    mass = machine.dual_coef_.sum()
    alpha = np.zeros(len(points))
    alpha[machine.support_] = machine.dual_coef_[0] / mass
    return Solution(machine.decision_function(kernel(probes, points)) / mass, machine.offset_[0] / mass, alpha)


def _solve(gram, linear, bounds):
    """Minimise ½ αᵀKα + pᵀα over the capped simplex. Return α and the gradient on the boundary."""
    count, size = len(gram), np.abs(gram).mean()
    problem = (gram / size, linear / size, np.vstack([-np.eye(count), np.eye(count)]))
    problem += (np.r_[np.zeros(count), bounds], np.ones((1, count)), np.ones(1))
    options = {"show_progress": False, "abstol": 1e-11, "reltol": 1e-11, "feastol": 1e-11}
    result = cvxopt.solvers.qp(*map(cvxopt.matrix, problem), options=options)
    assert result["gap"] < 1e-8
    return np.ravel(result["x"]), -result["y"][0] * size


def _bounds(count, nu, weights):
    weights = np.ones(count) if weights is None else weights
    return weights / (nu * weights.sum()) if nu else np.full(count, 2.0)


def qp_plane(kernel, points, probes, nu, weights=None):
    alpha, rho = _solve(kernel(points, points), np.zeros(len(points)), _bounds(len(points), nu, weights))
    return Solution(kernel(probes, points) @ alpha - rho, rho, alpha)


def qp_ball(kernel, points, probes, nu, weights=None):
    gram = kernel(points, points)
    alpha, level = _solve(gram, -np.diag(gram) / 2, _bounds(len(points), nu, weights))
    centre = alpha @ gram @ alpha
    squared_radius = centre - 2 * level
    distance = np.diag(kernel(probes, probes)) - 2 * kernel(probes, points) @ alpha + centre
    return Solution(squared_radius - distance, squared_radius, alpha)
