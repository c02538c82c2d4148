"""The delta method, against gradients worked out by hand."""

import math

import numpy as np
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
