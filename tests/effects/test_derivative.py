"""Slopes through transforms, against derivatives worked by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import InferenceWarning

U = np.random.default_rng(1).uniform(size=200)
CASES = {
    "log over 24 orders": ("log(x)", 10 ** (24 * U - 12), lambda x: 1 / x),
    "log of years": ("log(x)", 2000 + 10 * U, lambda x: 1 / x),
    "square of timestamps": ("I(x**2)", 1.7e9 + 1e5 * U, lambda x: 2 * x),
    "root near zero": ("sqrt(x)", U**20, lambda x: 0.5 / np.sqrt(x)),
    "root near one": ("sqrt(1 - x)", 1 - 10 ** (-8 * U), lambda x: -0.5 / np.sqrt(1 - x)),
    "on the edge": ("I(x**1.5 + x)", np.maximum(U - 0.2, 0), lambda x: 1.5 * np.sqrt(x) + 1),
    "inverse": ("I(1 / x)", (U - 0.5) ** 3, lambda x: -1 / x**2),
    "log1p of zeros": ("log1p(x)", np.floor(U**8 * 1e6), lambda x: 1 / (1 + x)),
    "exp near zero": ("exp(x)", U**30, np.exp),
    "short period": ("sin(2 * np.pi * x)", 4096 * U, lambda x: 2 * np.pi * np.cos(2 * np.pi * x)),
    "hinge": ("np.maximum(x - 0.5, 0)", np.append(U, 0.5 + 1e-9), lambda x: 1.0 * (x > 0.5)),
    "outlier": ("np.tanh(x)", np.append(U, 1e9), lambda x: 1 - np.tanh(x) ** 2),
}


def slopes(term, x):
    """Return the derivative of a one-column term in each row."""
    y = np.random.default_rng(0).normal(size=len(x))
    res = gs.glm(f"y ~ 0 + {term}", {"x": x, "y": y})
    return res.get_margeff("all").margeff[:, 0] / res.params.iloc[0]


@pytest.mark.parametrize("case", CASES)
def test_each_row_is_accurate(case):
    term, x, exact = CASES[case]
    assert_allclose(slopes(term, x), exact(x), rtol=1e-8, atol=1e-8 * np.median(np.abs(exact(x))))


@given(st.floats(-30, 30), st.sampled_from(["log(x)", "bs(x, df=6)", "ns(x, df=4)", "poly(x, 3)"]))
def test_units_do_not_matter(power, term):
    data, unit = pd.DataFrame({"x": U + 0.01, "y": np.sin(5 * U) + U[::-1]}), 10.0**power
    a, b = (gs.glm(f"y ~ {term}", d).get_margeff() for d in (data, data.assign(x=data.x * unit)))
    assert_allclose([b.margeff * unit, b.margeff_se * unit], [a.margeff, a.margeff_se], rtol=1e-8)


@pytest.mark.parametrize("term", ["bs(x, df=6)", "bs(x, df=6, extrapolation='raise')"])
def test_a_spline_that_holds_a_cubic_has_its_slope_at_the_knots_and_the_ends(term):
    x = np.linspace(0, 4, 41)
    res = gs.glm(f"y ~ {term}", {"x": x, "y": x**3 + x})
    assert_allclose(res.get_margeff("all").margeff[:, 0], 3 * x**2 + 1, rtol=1e-8)


def test_an_infinite_slope_is_nan_but_its_elasticity_has_a_limit():
    x = np.floor(5 * U)
    res = gs.glm("y ~ sqrt(x)", {"x": x, "y": U})
    with pytest.warns(InferenceWarning, match="no finite derivative"):
        assert np.isnan(res.get_margeff().margeff).all()
    exact = res.params.iloc[1] * np.sqrt(x).mean() / 2
    assert_allclose(res.get_margeff(method="dyex").margeff, exact, rtol=1e-8)


def test_a_flat_transform_is_not_reported_as_no_effect_in_silence():
    with pytest.warns(InferenceWarning, match="flat"):
        gs.glm("y ~ np.floor(x)", {"x": 5 * U, "y": U}).get_margeff()
