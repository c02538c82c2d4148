"""A penalty that is not diagonal counts in the rank, in separation and in the covariance."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import glmstats as gs
from glmstats.arrays import dense
from glmstats.parallel import numerics
from glmstats.solver.maximum import Control
from glmstats.solver.objective import objective_for
from glmstats.solver.outer import OuterLoop, peak
from glmstats.solver.penalty import Penalty
from glmstats.solver.solution import solve

RNG = np.random.default_rng(0)
LEVEL = RNG.choice([0, 1, 2, 3, 5, 6, 7], 300)  # no row has level 4
X = np.eye(8)[LEVEL]
SECOND_DIFFERENCES = np.diff(np.eye(8), 2, axis=0)  # which leave a line unpenalised


def smoothed(y, X, family, lam, D=SECOND_DIFFERENCES, start=None):
    model = gs.GLM(y, X, family)
    D = np.pad(D, ((0, 0), (0, X.shape[1] - D.shape[1])))
    with numerics():
        f = objective_for(model._rows, model.family, model._spec.parameters)
        f = replace(f, penalty=Penalty(D, np.full(len(D), lam), np.zeros(X.shape[1])))
        return solve(f, Control(report="expected"), start), lam * D.T @ D


def test_the_penalty_fills_a_gap_and_enters_the_covariance():
    y = RNG.poisson(np.exp(np.sin(LEVEL)))
    solution, S = smoothed(y, X, gs.Poisson(), 3.0)
    mu = np.exp(X @ solution.theta)
    assert not len(solution.basis.aliased)
    assert_allclose(X.T @ (y - mu), S @ solution.theta, atol=1e-9)
    root = dense(solution.covariance_root("expected", np.arange(8)))
    assert_allclose(root @ root.T, V := np.linalg.inv(X.T * mu @ X + S), atol=1e-10)
    few = solution.covariance_root("expected", np.array([1, 4]))
    assert few.shape == (2, 2)
    assert_allclose(few @ few.T, V[np.ix_([1, 4], [1, 4])], atol=1e-10)


@pytest.mark.parametrize(("power", "aliased"), [(1, [8]), (2, [])])
def test_only_what_the_penalty_leaves_free_is_aliased(power, aliased):
    y, wide = RNG.normal(np.sin(LEVEL)), np.column_stack([X, LEVEL**power])
    solution, S = smoothed(y, wide, gs.Gaussian(), 3.0)
    assert solution.basis.aliased.tolist() == aliased
    assert_allclose(
        wide @ solution.theta, wide @ np.linalg.pinv(wide.T @ wide + S, 1e-12) @ wide.T @ y
    )


def test_only_what_the_penalty_leaves_free_can_separate():
    bump, _ = smoothed(1.0 * (LEVEL == 3), X, gs.Binomial(), 1.0)
    assert bump.maximum.separation is None
    step, _ = smoothed(1.0 * (LEVEL > 4), X, gs.Binomial(), 1.0)
    assert step.maximum.separation.rows == len(X)
    assert_allclose(SECOND_DIFFERENCES @ dense(step.maximum.separation.cone.null), 0, atol=1e-12)


def test_a_tiny_ridge_splits_copied_columns_evenly():
    x = RNG.normal(size=300)
    y = 1.0 * (RNG.random(300) < special.expit(x))
    res = gs.GLM(y, gs.add_constant(np.c_[x, x]), gs.Binomial()).fit_regularized(1e-13, 0)
    slope = gs.GLM(y, gs.add_constant(x), gs.Binomial()).fit().params[1]
    assert_allclose(res.params[1:], slope / 2, rtol=1e-3)
    assert res.params[1:].sum() == pytest.approx(slope, rel=1e-9)


def test_the_outer_loop_finds_a_variance_component():
    """With unit noise and effects of precision λ, y is normal with covariance I + XXᵀ/λ."""
    y = RNG.normal(RNG.normal(size=8)[LEVEL])

    def exact(log_lam):
        V = np.eye(len(y)) + X @ X.T / np.exp(log_lam)
        return (np.linalg.slogdet(V)[1] + y @ np.linalg.solve(V, y)) / 2

    def marginal(solution):
        log_det = solution.maximum.factor("expected").log_determinant
        return (np.log(solution.objective.penalty.lam).sum() - log_det) / 2 - solution.maximum.loss

    def fit(log_lam, start):
        return smoothed(y, X, gs.Gaussian(), np.exp(log_lam), np.eye(8), start)[0]

    found, _ = peak(OuterLoop(fit, marginal), -5, 5)
    assert found == pytest.approx(optimize.minimize_scalar(exact).x, abs=1e-4)
