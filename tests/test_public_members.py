"""Public members that no other test reaches. .ci/coverage_report.py fails if one is left."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import glmstats as gs
from tests.conftest import simulate
from tests.families.two_parts import LocationScale

DATA = simulate()
X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.z])
Y = DATA.amount.to_numpy()
BETA, (RSS,) = np.linalg.lstsq(X, Y)[:2]
SE = np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * RSS / (len(Y) - 3))
RES = gs.glm("amount ~ x + z", DATA)


def test_a_contrast_has_statsmodels_names():
    test = RES.t_test(np.eye(3))
    assert_allclose([test.effect, test.sd, test.tvalue], [BETA, SE, BETA / SE])


def test_some_estimates_keep_their_own_names_and_hypotheses():
    whole = RES.t_test("Intercept = 1, x = 0, z = 2")
    some = whole.take(np.array([2, 0]))
    assert_allclose(some.tvalue, [(BETA[2] - 2) / SE[2], (BETA[0] - 1) / SE[0]])
    assert list(some.names) == [whole.names[2], whole.names[0]]


def test_the_results_show_the_models_data():
    res = gs.glm("count ~ x + z", DATA, "poisson", offset="x", exposure="z", var_weights="amount")
    assert_array_equal(res.endog, DATA["count"])
    assert_array_equal(res.exog, X)
    assert_array_equal(res.offset, DATA.x)
    assert_array_equal(res.var_weights, Y)


@pytest.mark.parametrize(
    ("method", "mark"),
    [("as_text", "\nx "), ("as_markdown", "| x"), ("as_html", "<table"), ("as_latex", r"\begin")],
)
def test_summary2_is_written_in_each_format(method, mark):
    text = getattr(RES.summary2(), method)()
    assert mark in text
    assert text == getattr(RES.summary(), method)()


def test_the_effects_in_each_row_as_a_frame():
    data = DATA.set_index(DATA.index[::-1])
    res = gs.glm("count ~ x", data, "poisson")
    frame = res.get_margeff(at="all").summary_frame()
    assert_array_equal(frame.index, data.index)
    assert_allclose(frame["x"], res.params["x"] * res.fittedvalues, 1e-6)


def test_the_multinomial_is_in_exponential_form():
    family, theta = gs.Multinomial(), np.array([[0.3], [-1.2]])
    log_p = theta[1] - family.log_partition(theta) + family.log_base_measure(np.array([2]))
    assert_allclose(np.exp(log_p), special.softmax([0, 0.3, -1.2])[2])


class MeanOnly(gs.Family):
    """Least squares, with no more than a family must define."""

    def variance(self, mu):
        return np.ones_like(mu)

    def unit_deviance(self, y, mu):
        return (y - mu) ** 2


@pytest.mark.parametrize("family", [MeanOnly(), gs.QuasiPoisson()], ids=repr)
def test_a_mean_and_a_variance_give_no_density_and_no_draws(family):
    assert np.isnan(family.log_density(Y, Y, 1.0)).all()
    with pytest.raises(gs.InputError, match="distribution to draw from"):
        family.distribution(Y, 1.0)


class NoDraws(LocationScale):
    distribution = gs.MultiEquationFamily.distribution


def test_the_defaults_of_a_family_claim_nothing():
    family, eta, base = LocationScale(), np.zeros((2, len(Y))), gs.families.BaseFamily
    assert not base.is_stranded(family, Y, eta).any()
    assert not base.escapes(family, Y, eta)[1].any()
    assert base.explain_failure(family, family.tally(Y, None), "y") is None
    assert (base.shape_grid(family, Y).size, base.shape_cost(family, Y, None, 1.0)) == (0, 0)
    for law in (base.law, NoDraws.law):
        with pytest.raises(gs.InputError, match="distribution to draw from"):
            law(NoDraws(), eta, 1.0, 1.0)
    with pytest.raises(gs.InputError, match="no bias reduction"):
        base.bias_score(family, eta, eta)


def test_residuals_and_quantiles_with_two_equations():
    family, eta = LocationScale(), np.array([DATA.x, np.log(DATA.z)])
    z = (Y - DATA.x) / DATA.z
    assert_allclose(family.residuals("response", Y, eta), Y - DATA.x)
    assert_allclose(family.residuals("pearson", Y, eta), z)
    assert_allclose(family.law(eta, 1.0, 1.0).cdf(Y), stats.norm.cdf(z))
