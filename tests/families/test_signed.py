"""A negative response under a quasi family. The answers are the chain ladder's, and identities."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs

pytestmark = pytest.mark.filterwarnings("ignore:.*is negative in")
INCREMENTS = [[50, 30, 12, 6, 2], [60, 41, -3, 9], [55, 28, 17], [70, 44], [66]]
FORMULA = "paid ~ C(year) + C(lag)"
TRIANGLE = pd.DataFrame(
    [(i, j, paid) for i, row in enumerate(INCREMENTS) for j, paid in enumerate(row)],
    columns=["year", "lag", "paid"],
)


@pytest.fixture(scope="module")
def res():
    with pytest.warns(gs.DataWarning, match="'paid' is negative in 1 row") as caught:
        res = gs.glm(FORMULA, TRIANGLE, gs.QuasiPoisson())
    assert len(caught) == 1
    return res


def test_the_reserve_is_the_chain_ladders(res):
    totals = [np.cumsum(row) for row in INCREMENTS]
    factors = [
        sum(t[j + 1] for t in totals[: 4 - j]) / sum(t[j] for t in totals[: 4 - j])
        for j in range(4)
    ]
    reserve = sum(t[-1] * (np.prod(factors[len(t) - 1 :]) - 1) for t in totals)
    future = pd.DataFrame([(i, j) for i in range(5) for j in range(5 - i, 5)])
    assert_allclose(res.predict(future.set_axis(["year", "lag"], axis=1)).sum(), reserve)


def test_errors_rest_on_pearsons_dispersion(res):
    X, mu = res.model.exog, res.fittedvalues.to_numpy()
    phi = ((TRIANGLE.paid - mu) ** 2 / mu).sum() / 6
    assert_allclose(res.scale, phi)
    assert_allclose(res.cov_params(), phi * np.linalg.inv(X.T * mu @ X), atol=1e-12)
    assert_allclose(res.anova()["pvalue"], res.anova(test="wald")["pvalue"], equal_nan=False)


def test_what_needs_a_deviance_is_nan(res):
    assert np.isnan([res.deviance, res.null_deviance, res.fit(scale="dev").scale]).all()
    assert (res.resid_deviance.isna() == (TRIANGLE.paid < 0)).all()
    with pytest.warns(gs.InferenceWarning, match="no deviance"):
        assert res.drop1(test="f")["pvalue"].isna().all()
    with pytest.warns(gs.InferenceWarning, match="no deviance"):
        assert res.conf_int(method="profile").isna().all(axis=None)


def test_it_is_saved_and_partitioned_alike(res, tmp_path):
    res.save(tmp_path / "model.json")
    assert str(gs.load(tmp_path / "model.json").summary()) == str(res.summary())
    with pytest.warns(gs.DataWarning, match="negative in 1 row"):
        lazy = gs.glm(FORMULA, dd.from_pandas(TRIANGLE, 3), gs.QuasiPoisson())
    assert_allclose(lazy.params, res.params)


@pytest.mark.parametrize(
    "family",
    [
        gs.QuasiPoisson("sqrt"),
        gs.QuasiBinomial(),
        gs.QuasiBinomial("probit"),
        gs.Quasi(variance=1.5),
        gs.Quasi("log", "mu^2"),
        gs.Quasi(variance=lambda mu: mu + mu**2),
    ],
)
def test_the_estimating_equations_are_met(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    y = np.minimum(0.3 * np.exp(0.2 * x) + rng.normal(0, 0.2, 40), 1)
    with pytest.warns(gs.DataWarning, match="is negative in"):
        res = gs.glm("y ~ x", {"x": x, "y": y}, family)
    eta = res.params["Intercept"] + res.params["x"] * x
    mu = family.link.inverse(eta)
    u = (y - mu) * family.link.inverse_deriv(eta) / family.variance(mu)
    assert_allclose([u.sum(), u @ x], 0, atol=1e-7)


@pytest.mark.parametrize("y", [[5, -6, 3, 4], [5, -5, 3, 4], [5, -5, 3e6, 1e6], [-1, -1, -2, -3]])
def test_no_root_is_an_error(y):
    with pytest.raises(gs.DataError, match="no root"):
        gs.glm("y ~ g", {"y": y, "g": list("aabb")}, gs.QuasiPoisson())


def test_a_level_of_zeros_still_takes_its_limit():
    with pytest.warns(gs.SeparationWarning):
        res = gs.glm("y ~ 0 + g", {"y": [0, 0, 5, -1], "g": list("aabb")}, gs.QuasiPoisson())
    assert_allclose(res.params, [-np.inf, np.log(2)])


def test_a_likelihood_still_refuses_it():
    with pytest.raises(gs.DataError, match="at least 0"):
        gs.glm(FORMULA, TRIANGLE, gs.Poisson())
