"""Profile likelihoods, against closed forms and fits with an offset."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmstats as gs
from glmstats.errors import AliasingWarning, BoundaryWarning, InputError, SeparationWarning

CHI2 = stats.chi2.ppf(0.95, 1)


def test_a_limit_is_where_the_test_just_rejects(table, model):
    res = gs.glm(f"{model[0]} ~ x + h", table, model[1], var_weights="z", cov_type="nonrobust")
    limits = res.conf_int(0.1, "profile")
    assert limits.index.equals(res.conf_int().index)
    for row, ends in zip(np.eye(len(limits)), limits.to_numpy(), strict=True):
        assert_allclose([res.lr_test((row, b)).pvalue for b in ends], 0.1, rtol=1e-7)


def test_a_linear_model_has_its_exact_t_intervals(table):
    res = gs.glm("amount ~ x + g", table[:12])
    assert_allclose(res.conf_int(method="profile"), res.conf_int(), rtol=1e-8)
    curve = res.profile("x", points=3).table
    assert_allclose(curve.z, (curve.value - res.params["x"]) / res.bse["x"], atol=1e-8)
    assert_allclose(curve.z.iloc[-1], stats.t.ppf(0.995, res.df_resid))


@pytest.mark.filterwarnings("ignore::glmstats.errors.SeparationWarning")
@pytest.mark.filterwarnings("ignore::glmstats.errors.BoundaryWarning")
@given(
    st.integers(0, 12), st.integers(0, 12), st.sampled_from(["logit", "log", "identity", "cauchit"])
)
def test_a_proportion_has_one_interval_under_every_link(events, others, link):
    data = pd.DataFrame({"y": [1] * events + [0] * others})
    if not len(data):
        return
    n, res = len(data), gs.glm("y ~ 1", data, gs.Binomial(link))

    def excess(p):
        return (
            2 * (stats.binom.logpmf(events, n, events / n) - stats.binom.logpmf(events, n, p))
            - CHI2
        )

    low = optimize.brentq(excess, 1e-12, events / n, xtol=1e-14) if events else 0
    high = optimize.brentq(excess, events / n, 1 - 1e-12, xtol=1e-14) if others else 1
    ours = res.family.link.inverse(res.conf_int(method="profile").to_numpy()[0])
    assert_allclose(ours, [low, high], atol=1e-8)


def test_separation_gives_one_limit_or_none():
    data = pd.DataFrame({"x": [-3, -2, -1, 1, 2, 3.0], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(SeparationWarning):
        res = gs.glm("y ~ x", data, "binomial")
    limits = res.conf_int(method="profile")
    assert limits.loc["Intercept"].tolist() == [-np.inf, np.inf]
    assert limits.loc["x", 1] == np.inf
    assert_allclose(
        gs.glm("y ~ 1", data, "binomial", offset=limits.loc["x", 0] * data.x).deviance, CHI2
    )
    curve = res.profile("x").table
    assert curve.z.is_monotonic_increasing
    assert -0.1 < curve.z.iloc[-1] < 0


def test_a_boundary_gives_the_constrained_profile():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0, 1, 1, 4, 3, 6, 8]})
    with pytest.warns(BoundaryWarning):
        res = gs.glm("y ~ x", data, gs.Poisson("identity"))
    limits = res.conf_int(method="profile")
    assert limits.loc["Intercept", 0] == 0
    held = gs.glm("y ~ 0 + x", data, res.family, offset=limits.loc["Intercept", 1])
    assert_allclose(held.deviance - res.deviance, CHI2)


def test_an_aliased_column_is_left_out(table):
    with pytest.warns(AliasingWarning):
        res = gs.glm("count ~ x + I(2 * x) + h", table, "poisson")
    limits = res.conf_int(method="profile")
    assert limits.loc["I(2 * x)"].isna().all()
    assert_allclose(limits.dropna(), gs.glm("count ~ x + h", table, "poisson").profile().conf_int())


@pytest.mark.parametrize(("shift", "factor"), [(2000, 1), (0, 1e-9), (0, 1e9)])
def test_units_and_conditioning_do_not_matter(table, shift, factor):
    plain, moved = (
        gs.glm("event ~ t + I(t**2)", table.assign(t=t), "binomial").conf_int(method="profile")
        for t in (table.z, table.z * factor + shift)
    )
    assert_allclose(moved.iloc[2] * factor**2, plain.iloc[2], rtol=1e-6)


def test_terms_and_coefficients_can_be_chosen(table):
    res = gs.glm("choice ~ x + h", table, gs.Multinomial())
    assert res.profile("h").names == ["B::h[T.v]", "C::h[T.v]", "D::h[T.v]"]
    assert list(res.profile([("C", "x")]).table.term.unique()) == ["C::x"]
    with pytest.raises(InputError, match="not a coefficient or a term"):
        res.profile("z")


def test_a_profile_that_levels_off_has_no_limit():
    data = pd.DataFrame({"g": list("aaabbb"), "y": [3, 5, 4, 0.1, 0.2, 1.5]})
    res = gs.glm("y ~ 0 + g", data, gs.Gaussian("log"))
    # The means' own intervals are those of a linear model, cut off at zero.
    means = gs.glm("y ~ 0 + g", data).conf_int().clip(lower=0)
    limits = res.conf_int(method="profile")
    assert_allclose(np.exp(limits), means)
    assert limits.loc["g[b]", 0] == -np.inf
