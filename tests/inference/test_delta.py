"""The delta method, against gradients worked out by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import InferenceWarning, InputError, SeparationWarning
from glmstats.inference.delta import derivative
from tests.conftest import simulate


def test_the_identity_gives_the_covariance(table, model):
    res = gs.glm(f"{model[0]} ~ x + h", table, model[1], cov_type="HC1")
    estimate = res.delta_method(lambda b: b)
    assert_allclose(estimate.cov(), res.cov_params(), rtol=1e-9)
    assert_allclose(estimate.tidy(), res.tidy(), rtol=1e-8)
    assert list(estimate.names) == list(res.tidy().index)


@given(st.floats(-6, 6), st.floats(-7, 0))
def test_a_ratio_in_any_units_and_near_its_pole(power, nearness):
    data = simulate(n=60)
    res = gs.glm("event ~ x", data.assign(x=data.x * 10**power), "binomial")
    (a, b), gap = res.params, res.bse["x"] * 10**nearness
    estimate = res.delta_method(lambda p: -p["Intercept"] / (p["x"] - b + gap))
    g = np.array([-1 / gap, a / gap**2])
    assert_allclose(estimate.se, np.sqrt(g @ res.cov_params() @ g), rtol=1e-7)


@given(st.floats(-3, 3), st.floats(-2, 2))
def test_derivatives_of_several_functions_at_once(x, power):
    def f(t):
        return np.array([np.exp(x + t), (x + t) ** 3 + x + t, 5.0, np.arctan(x + t)])

    with np.errstate(all="ignore"):
        found = derivative(f, f(0), 10**power)
    assert_allclose(found, [np.exp(x), 3 * x**2 + 1, 0, 1 / (1 + x**2)], rtol=1e-10)


def test_a_step_may_leave_the_domain(table):
    res = gs.glm("count ~ x", table, "poisson")
    edge = res.params["x"] - 1e-5
    estimate = res.delta_method(lambda b: {"log": math.log(b["x"] - edge)}, null=1)
    assert_allclose(estimate.se, res.bse["x"] / 1e-5, rtol=1e-8)
    assert_allclose(estimate.statistic, (np.log(1e-5) - 1) / estimate.se)
    assert estimate.names == ["log"]


def test_an_infinite_coefficient_spoils_only_what_uses_it(table):
    table["count"] *= table.g != "c"
    with pytest.warns(SeparationWarning):
        res = gs.glm("count ~ x + g", table, "poisson")
    with pytest.warns(InferenceWarning, match="'g\\[T.c\\]': separation"):
        estimate = res.delta_method(np.exp)
    assert_allclose(estimate.se, np.exp(res.params) * res.bse)


def test_a_bad_function_is_explained(table):
    res = gs.glm("count ~ x", table, "poisson")
    with pytest.raises(InputError, match="takes a function"):
        res.delta_method("x / Intercept")
    with pytest.raises(InputError, match="must return"):
        res.delta_method(lambda b: None)


@pytest.fixture
def triangle():
    """Increments by accident year and development year; those in the future are NaN."""
    rng, (year, lag) = np.random.default_rng(1), np.indices((6, 6)).reshape(2, -1)
    paid = np.where(year + lag < 6, rng.gamma(9, 1e5 * 0.7**lag), np.nan)
    return pd.DataFrame({"year": year, "lag": lag, "paid": paid})


def separated(triangle, zero, terms="C(year) + C(lag)"):
    data = triangle.assign(paid=triangle.paid.mask(triangle.eval(zero), 0 * triangle.paid))
    with pytest.warns(SeparationWarning):
        return gs.glm(f"paid ~ {terms}", data, gs.QuasiPoisson(), scale=1e4)


def cells(names, rows):
    """Write out X for a model with an intercept and dummies."""
    X = pd.get_dummies(rows[["year", "lag"]].astype(str), prefix_sep=")[T.", dtype=float)
    return X.rename(columns="C({}]".format).assign(Intercept=1.0).reindex(columns=names).fillna(0)


@pytest.mark.parametrize("zero", ["lag == 5", "lag == 5 | year == 5", "lag >= 3", "year == 5"])
@pytest.mark.parametrize("reference", [0, 5])
def test_a_finite_function_of_infinite_coefficients_has_its_error(triangle, zero, reference):
    triangle["lag"] = pd.Categorical(triangle.lag, np.roll(range(6), -reference))
    zero = triangle.astype(float).eval(zero)
    res = separated(triangle.assign(zero=zero), "zero")
    X = cells(res.params.index, triangle[triangle.paid.isna()])
    reserve = res.delta_method(lambda b: np.exp(X @ b).sum())

    rest = triangle[~zero]
    sound = gs.glm("paid ~ C(year) + C(lag)", rest, gs.QuasiPoisson(), scale=1e4)
    future = rest[rest.paid.isna()]
    mu = sound.predict(future).to_numpy()
    g = mu @ cells(sound.params.index, future)
    assert_allclose([*reserve.value, *reserve.se], [mu.sum(), (g @ sound.cov_params() @ g) ** 0.5])


def test_a_function_without_one_limit_has_no_value(triangle):
    res = separated(triangle, "lag >= 4")
    late, last = "C(lag)[T.4]", "C(lag)[T.5]"

    def functions(b):
        ratio = np.exp(b[late] - b[last])
        return [ratio, 1 + ratio, b[late] / b[last], b[late], 1 / b[late], 1 + np.exp(b[late])]

    with pytest.warns(InferenceWarning, match="separation"):
        estimate = res.delta_method(functions)
    assert_allclose(estimate.value, [np.nan, np.nan, np.nan, -np.inf, 0, 1])
    assert np.isnan(estimate.se).all()
