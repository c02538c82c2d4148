"""Each difference from statsmodels that docs/moving.md lists is just what the page says it is."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glmstats
from glmstats import Binomial, Gamma, Multinomial, NegativeBinomial, Ordinal, Poisson, glm

rng, n = np.random.default_rng(8), 250
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=n),
        "g": rng.choice(list("abc"), n),
        "id": rng.integers(0, 20, n),
        "w": rng.integers(1, 4, n),
        "cost": rng.gamma(3, size=n),
    }
)
DATA["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.4 * DATA.x)))
DATA["b"], DATA["k"] = 1 * (DATA.y > 1), DATA.y.clip(0, 3)


def close(a, b, rtol=1e-6):
    assert_allclose(a, b, rtol=rtol, atol=1e-9)


def both(formula, family, link=None, data=DATA, fit=None, **model):
    """Make the same calls to glmstats and to statsmodels."""

    def call(api, formulas):
        chosen = getattr(api.families, family)(link and getattr(api.families.links, link)())
        return formulas.glm(formula, data, family=chosen, **model).fit(tol=1e-13, **(fit or {}))

    ours = call(glmstats, glmstats)
    with warnings.catch_warnings(action="ignore"):
        return ours, call(sm, smf)


def test_the_order_and_names_of_columns():
    ours, theirs = both("y ~ x + g", "Poisson")
    assert list(ours.params.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]
    assert list(theirs.params.index) == ["Intercept", "g[T.b]", "g[T.c]", "x"]
    ours, theirs = both("y ~ C(g, Poly) + bs(x, df=4)", "Poisson")
    close(ours.params, theirs.params)
    assert list(ours.params.index[[1, 3]]) == ["C(g, Poly)[.L]", "bs(x, df=4)[1]"]
    assert list(theirs.params.index[[1, 3]]) == ["C(g, Poly).Linear", "bs(x, df=4)[0]"]


@pytest.mark.parametrize("response", [DATA.b == 1, DATA.b.map({0: "no", 1: "yes"})])
def test_the_event(response):
    ours, theirs = both("b ~ x", "Binomial", data=DATA.assign(b=response))
    close(ours.params, -theirs.params)


def test_t_where_the_dispersion_is_estimated():
    ours, theirs = both("cost ~ x", "Gamma", "Log")
    close(ours.pvalues, 2 * stats.t.sf(abs(theirs.tvalues), n - 2))
    close(ours.fit(use_t=False).pvalues, theirs.pvalues)


def test_the_likelihood_is_maximised_over_the_dispersion():
    ours, theirs = both("cost ~ x", "Gaussian")
    close(ours.llf, theirs.llf)
    close([ours.aic, ours.bic], [theirs.aic + 2, theirs.bic_llf + np.log(n)])
    ours, theirs = both("cost ~ x", "Gamma", "Log")

    def llf(phi):
        return theirs.family.loglike(DATA.cost.values, theirs.mu, scale=phi)

    close(theirs.llf, llf(theirs.scale))
    close(ours.llf, -optimize.minimize_scalar(lambda phi: -llf(phi), bounds=(0.1, 1)).fun)


def test_the_null_model_without_an_intercept():
    ours, theirs = both("y ~ 0 + x", "Poisson")
    deviance, y = theirs.family.deviance, DATA.y.values
    close([ours.null_deviance, theirs.null_deviance], [deviance(y, 1.0), deviance(y, y.mean())])
    assert (ours.df_model, theirs.df_model) == (1, 0)


def test_weights():
    ours, theirs = both("y ~ x", "Poisson", freq_weights=DATA.w)
    assert (ours.nobs, theirs.nobs) == (DATA.w.sum(), n)
    repeated = both("y ~ x", "Poisson", data=DATA.loc[DATA.index.repeat(DATA.w)])[1]
    close(ours.pseudo_rsquared(), repeated.pseudo_rsquared())
    close(1 - np.exp(2 * (ours.llnull - ours.llf) / n), theirs.pseudo_rsquared())
    ours, theirs = both("cost ~ x", "Gaussian", var_weights=DATA.w - 1)
    assert (ours.df_resid, theirs.df_resid) == ((DATA.w > 1).sum() - 2, n - 2)


def test_the_likelihood_with_variance_weights():
    ours, theirs = both("I(y / w) ~ x", "Poisson", var_weights=DATA.w)
    close(ours.llf, stats.poisson.logpmf(DATA.y, DATA.w * theirs.mu).sum())
    close(theirs.llf, theirs.family.loglike(DATA.y / DATA.w, theirs.mu, var_weights=DATA.w))
    assert abs(ours.llf - theirs.llf) > 1
    ours, theirs = both("I(y / (y + w)) ~ x", "Binomial", var_weights=DATA.y + DATA.w)
    close(ours.llf, stats.binom.logpmf(DATA.y, DATA.y + DATA.w, theirs.mu).sum())
    assert abs(ours.llf - theirs.llf) > 1


def test_binomial_counts():
    ours, theirs = both("y + w ~ x", "Binomial")
    trials = DATA.y + DATA.w
    close(ours.resid_response * trials, theirs.resid_response)
    close(ours.resid_working * trials**2, theirs.resid_working)


def test_sandwiches():
    ours, theirs = both("y ~ x", "Poisson", fit={"cov_type": "HC0"})
    for kind in ("HC1", "HC2", "HC3"):
        close(theirs.model.fit(cov_type=kind, tol=1e-13).bse, ours.bse)
        assert (ours.fit(cov_type=kind).bse > ours.bse).all()
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.id}}
    ours, theirs = both("y ~ x", "Poisson", fit=clusters)
    close(ours.bse * np.sqrt((n - 1) / (n - 2)), theirs.bse)
    assert (ours.use_t, theirs.use_t) == (True, False)


def test_information_off_the_canonical_link():
    ours, theirs = both("b ~ x", "Binomial", "Probit", fit={"cov_type": "HC0"})
    close(ours.fit(information="observed").bse, theirs.bse)
    assert not np.allclose(ours.bse, theirs.bse)
    ours, theirs = both("b ~ x", "Binomial", "Probit", fit={"method": "newton"})
    close(ours.fit(information="observed").bse, theirs.bse)
    close(ours.get_hat_matrix_diag(observed=True), theirs.get_hat_matrix_diag())
    close(ours.get_hat_matrix_diag(), theirs.get_hat_matrix_diag(observed=False))


def test_predictions_for_the_fitted_rows_keep_the_offset():
    ours, theirs = both("y ~ x", "Poisson", offset=DATA.w / 10)
    close(ours.get_prediction().predicted_mean, theirs.mu)
    close(theirs.get_prediction().predicted_mean, theirs.mu / np.exp(DATA.w / 10))


def test_limits_under_a_decreasing_link():
    ours, theirs = both("cost ~ x", "Gamma", fit={"use_t": False})
    with np.errstate(divide="ignore"):
        reversed_limits = theirs.get_prediction().conf_int()
    close(ours.get_prediction().conf_int(), reversed_limits[:, ::-1])


def test_cooks_distance_is_that_of_one_of_the_repeated_rows():
    ours = both("y ~ x", "Poisson", freq_weights=DATA.w)[0]
    repeated = both("y ~ x", "Poisson", data=DATA.loc[DATA.index.repeat(DATA.w)])[1]
    cooks = np.repeat(np.asarray(ours.get_influence().cooks_distance[0]), DATA.w)
    close(cooks, repeated.get_influence().cooks_distance[0])


def test_cubic_regression_splines_are_centred():
    ours = glm("y ~ cr(x, df=3)", DATA, Poisson())
    close(ours.deviance, both("y ~ cr(x, df=3, constraints='center')", "Poisson")[1].deviance)


def test_marginal_effects_of_levels():
    ours, theirs = both("b ~ g + x", "Binomial")
    close(ours.get_margeff().margeff[-1], theirs.get_margeff().margeff[-1])
    change = theirs.predict(DATA.assign(g="b")) - theirs.predict(DATA.assign(g="a"))
    close(ours.get_margeff().margeff[0], change.mean())
    slope = theirs.params["g[T.b]"] * np.mean(theirs.mu * (1 - theirs.mu))
    close(theirs.get_margeff().margeff[0], slope)


def test_penalties_spare_the_intercept():
    ours, theirs = both("y ~ x", "Poisson")
    expected = theirs.model.fit_regularized(alpha=np.array([0, 0.1]), L1_wt=1.0).params
    close(ours.fit_regularized(alpha=0.1).params, expected, 1e-3)
    assert not np.allclose(theirs.model.fit_regularized(alpha=0.1).params, expected, rtol=1e-2)


def test_aliasing_and_separation():
    with pytest.warns(glmstats.AliasingWarning):
        ours, theirs = both("y ~ x + I(x * 1)", "Poisson")
    close(ours.params, [theirs.params.iloc[0], 2 * theirs.params["x"], np.nan])
    with pytest.warns(glmstats.SeparationWarning):
        ours, theirs = both("y ~ g", "Poisson", data=DATA.assign(y=DATA.y * (DATA.g != "c")))
    assert ours.params["g[T.c]"] == -np.inf < theirs.params["g[T.c]"] < -15


def test_negative_binomial_and_tweedie_defaults():
    ours, theirs = both("y ~ x", "NegativeBinomial")
    close(glm("y ~ x", DATA, NegativeBinomial(alpha=1)).params, theirs.params)
    discrete = smf.negativebinomial("y ~ x", DATA).fit(disp=0, method="newton", tol=1e-12)
    close([*ours.params, ours.alpha, ours.aic], [*discrete.params, discrete.aic])
    close([*ours.fit(information="observed").bse], discrete.bse[:2])
    assert sm.families.Tweedie().var_power == 1


def test_logit_and_probit():
    for link, model in (("logit", smf.logit), ("probit", smf.probit)):
        ours = glm("b ~ g + x", DATA, Binomial(link), information="observed")
        theirs = model("b ~ g + x", DATA).fit(disp=0)
        for name in ("params", "bse", "llf", "aic", "bic", "prsquared"):
            close(getattr(ours, name), getattr(theirs, name))
        close(ours.predict(which="linear"), theirs.fittedvalues)
        close(ours.null_deviance - ours.deviance, theirs.llr)


def test_mnlogit():
    ours, theirs = glm("k ~ x", DATA, Multinomial()), smf.mnlogit("k ~ x", DATA).fit(disp=0)
    for name in ("params", "bse", "llf", "aic", "df_model"):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.predict(DATA), theirs.predict(DATA))
    close(ours.model.predict(ours.params, ours.model.exog), theirs.predict(DATA))
    assert (list(ours.params), list(theirs.params)) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordered_model(link):
    ours = glm("k ~ x", DATA, Ordinal(link))
    model = OrderedModel(DATA.k, DATA[["x"]], distr=link)
    theirs = model.fit(method="newton", disp=0)
    cuts = model.transform_threshold_params(theirs.params.values)[1:-1]
    close(ours.params, [theirs.params["x"], *cuts], 1e-4)
    close(np.log(np.diff(ours.params[1:])), theirs.params[2:], 1e-4)
    close([ours.bse["x"], ours.llf], [theirs.bse["x"], theirs.llf], 1e-4)
    close(ours.model.predict(ours.params, DATA[["x"]]), theirs.predict(), 1e-4)


def test_predicting_from_a_model_matrix_refuses_to_guess():
    res = glm("y ~ x", DATA, Poisson(), exposure="w")
    for arguments, message in [
        ((res.params, res.model.exog), "has an exposure"),
        (([1.0],), "params has 1 values"),
        ((res.params, np.ones((2, 3)), 1.0), "3 columns"),
        (([np.inf, 0],), "infinite"),
    ]:
        with pytest.raises(glmstats.InputError, match=message):
            res.model.predict(*arguments)
    with pytest.raises(glmstats.InputError, match="xname has 1 names"):
        glm("cost ~ x", DATA, Gamma()).summary(xname=["x"])


def test_formulas_and_columns_that_are_read_otherwise():
    data = DATA.assign(blank=DATA.g.replace("a", " "), boxed=DATA.w.astype(object))
    data["mixed"] = np.where(DATA.b, "a", "Z")

    def both(terms):
        return glm(f"cost ~ {terms}", data), smf.ols(f"cost ~ {terms}", data).fit()

    ours, theirs = both("C(g, Diff)")
    assert_allclose(ours.params["C(g, Diff)[D.b]"], theirs.params["C(g, Diff)[D.a]"])
    ours, theirs = both("scale(x)")
    assert_allclose(ours.params.iloc[1], theirs.params.iloc[1] * np.sqrt(n / (n - 1)))
    assert [res.nobs for res in both("blank")] == [(DATA.g != "a").sum(), n]
    assert [len(res.params) for res in both("boxed")] == [2, 3]
    assert [res.params.index[1] for res in both("mixed")] == ["mixed[T.a]"] * 2
