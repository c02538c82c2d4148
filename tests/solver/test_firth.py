import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats import glm, links
from validation.toolbox.frozen import DATA, R


@pytest.mark.parametrize("r", R["firth"], ids=lambda r: f"{r['y']} {r['link']}")
def test_agrees_with_brglm2(r):
    family = (gs.Binomial if r["family"] == "binomial" else gs.Poisson)(r["link"])
    offset = "o" if r["offset"] else None
    res = glm(f"{r['y']} ~ x + z + g", DATA, family, offset=offset, var_weights="w", firth=True)
    assert_allclose(res.params, r["coef"], rtol=1e-7, atol=1e-7)
    assert_allclose(res.bse, r["se"], rtol=1e-6)
    assert_allclose(res.deviance, r["deviance"], rtol=1e-7)


@pytest.mark.parametrize("y", ["rating", "top"])
def test_classes_agree_with_brglm2(y):
    def fit(family):
        return glm(f"{y} ~ x + z + g", DATA, family, freq_weights="w", firth=True)

    res, r = fit(gs.Multinomial()), R["firth_classes"][y]["multinomial"]
    assert_allclose(res.params.T.values.ravel(), r["coef"], atol=1e-7)
    assert_allclose(res.bse.T.values.ravel(), r["se"], rtol=1e-7)
    res, r = fit(gs.Ordinal("adjacent")), R["firth_classes"][y]["adjacent"]
    assert_allclose(res.params, np.roll(r["coef"], -3) * np.repeat([-1, 1], [4, 3]), atol=1e-7)
    assert_allclose(res.bse, np.roll(r["se"], -3), rtol=1e-7)


def adjusted_score(probabilities, theta, y, w, h=1e-4):
    """U + A with Aₜ = ½ tr(F⁻¹(Pₜ + Qₜ)), from Firth (1993), by differences of log π."""
    steps = h * np.eye(len(theta))

    def scores(t):
        return np.array(
            [np.log(probabilities(t + e) / probabilities(t - e)) / (2 * h) for e in steps]
        )

    s, pi = scores(theta), probabilities(theta) * w
    hessian = np.array([(scores(theta + e) - scores(theta - e)) / (2 * h) for e in steps])
    inverse = np.linalg.inv(np.einsum("akn,bkn,kn->ab", s, s, pi))
    trace = np.einsum("ab,abkn->kn", inverse, s * s[:, None] + hessian)
    return s[:, y, np.arange(len(y))] @ w + 0.5 * np.einsum("tkn,kn->t", s, trace * pi)


@pytest.mark.parametrize("y", ["rating", "top"])
@pytest.mark.parametrize("stopping", [False, True])
@pytest.mark.parametrize(
    ("link", "law"), [("logit", stats.logistic), ("probit", stats.norm), ("loglog", stats.gumbel_r)]
)
def test_ordinal_fits_solve_firths_equations(y, stopping, link, law):
    family = gs.Ordinal(links.ContinuationRatio(link) if stopping else link)
    data = DATA[:80].assign(c=1.0 * (DATA.g == "c"))
    res = glm(f"{y} ~ z + c", data, family, offset="o", freq_weights="w", firth=True)

    def probabilities(theta):
        eta = theta[2:, None] - data[["z", "c"]].values @ theta[:2] - data.o.values
        F = -np.expm1(np.cumsum(law.logsf(eta), axis=0)) if stopping else law.cdf(eta)
        return np.diff(F, axis=0, prepend=0, append=1)

    score = adjusted_score(probabilities, res.params.values, data[y].values - 1, data.w.values)
    assert_allclose(score, 0, atol=1e-5)


def test_a_saturated_table_gains_a_half_in_each_cell():
    table = pd.DataFrame({"x": [0, 1], "s": [0, 7], "f": [9, 0]})
    res = glm("cbind(s, f) ~ x", table, gs.Binomial(), firth=True)
    assert_allclose(res.params, [np.log(0.5 / 9.5), np.log(7.5 / 0.5 * 9.5 / 0.5)])


@pytest.mark.parametrize(
    ("y", "family"),
    [("sure", gs.Binomial("probit")), ("none", gs.Poisson()), ("top", gs.Ordinal())],
)
def test_aliased_columns_and_frequencies(y, family):
    with pytest.warns(gs.AliasingWarning):
        res = glm(f"{y} ~ x + I(2 * x) + g", DATA, family, freq_weights="w", firth=True)
    long = glm(f"{y} ~ x + g", DATA.loc[DATA.index.repeat(DATA.w)], family, firth=True)
    assert_allclose(res.params.dropna(), long.params, atol=1e-6)
    assert_allclose(res.bse.dropna(), long.bse, rtol=1e-6)


def test_a_root_close_to_a_wall_is_found():
    # With no counts in a group of n, −2nη + 1/2η = 0 under the square-root link.
    res = glm("none ~ g - 1", DATA, gs.Poisson("sqrt"), firth=True)
    assert_allclose(res.params.iloc[2], (4 * (DATA.g == "c").sum()) ** -0.5, rtol=1e-6)


def test_a_root_on_a_wall_is_an_error():
    with pytest.raises(gs.ConvergenceError, match="no solution here"):
        glm("none ~ g", DATA, gs.Poisson("identity"), firth=True)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_small_separated_problems_converge(link):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = gs.add_constant(rng.normal(size=(rng.integers(8, 30), 3)))
        y = X @ rng.normal(size=4) > 0
        res = gs.GLM(y, X, gs.Binomial(link)).fit(firth=True)
        family, eta = res.family, X @ res.params
        mu, slope = family.link.inverse(eta), family.link.inverse_deriv(eta)
        h = np.einsum("ij,jk,ik->i", X, res.cov_params(), X)
        ratio = slope / np.maximum(mu * family.link.complement(eta), 1e-300)
        u = ratio * (y - mu + h * family.link.inverse_deriv2(eta) / 2)
        assert_allclose(res.bse * (X.T @ u), 0, atol=1e-6)


def test_a_dispersion_is_refused():
    with pytest.raises(gs.InputError, match="firth=True is for"):
        glm("amount ~ x", DATA, gs.Tweedie(), firth=True)
