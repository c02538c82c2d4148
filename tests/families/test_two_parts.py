"""A family with two equations needs no other code. Its likelihood is written out again here."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmstats as gs
from tests.families.two_parts import LocationScale, simulate

DATA = simulate()
ONE, B, C = np.ones(len(DATA)), DATA.g == "b", DATA.g == "c"
X, Z = np.column_stack([ONE, DATA.x, B, C]), np.column_stack([ONE, DATA.z, B, C])


def fit(formula="y ~ x + g", sigma="~ z + g", data=DATA, **options):
    return gs.glm(formula, data, LocationScale(), sigma=sigma, **options)


def loglike(theta):
    log_sigma = Z @ theta[4:]
    z = (DATA.y.to_numpy() - X @ theta[:4]) * np.exp(-log_sigma)
    return -0.5 * (z**2 + np.log(2 * np.pi)) - log_sigma


def scores(theta):
    return np.array([loglike(theta + 1e-20j * e).imag / 1e-20 for e in np.eye(8)]).T


def maximum(held=None):
    """Solve the score equations, with some parameters held at given values."""
    held = held or {}
    free, theta = [j for j in range(8) if j not in held], np.zeros(8)
    theta[list(held)] = list(held.values())

    def at(values):
        theta[free] = values
        return theta

    rough = optimize.minimize(lambda v: -loglike(at(v)).sum(), np.zeros(len(free))).x
    return at(optimize.root(lambda v: scores(at(v)).sum(axis=0)[free], rough, tol=1e-13).x)


THETA = maximum()
STEPS = 1e-5 * np.eye(8)
V = np.linalg.inv([(scores(THETA - e) - scores(THETA + e)).sum(axis=0) / 2e-5 for e in STEPS])
RES = fit()


def fall(held):
    return 2 * (loglike(THETA).sum() - loglike(maximum(held)).sum())


def test_estimates_and_summary():
    names = ["Intercept", "x", "g[T.b]", "g[T.c]"]
    assert list(RES.params.index) == names + [f"sigma_{n}".replace("_x", "_z") for n in names]
    assert_allclose(RES.params, THETA, atol=1e-9)
    assert_allclose(RES.cov_params(), V, rtol=1e-6, atol=1e-12)
    assert RES.aic == pytest.approx(-2 * loglike(THETA).sum() + 16)
    assert RES.llnull == pytest.approx(gs.glm("y ~ 1", DATA).llf)
    assert RES.df_model == 6
    assert "sigma_g[T.c]" in str(RES.summary())


def test_a_column_that_both_formulas_use_is_stored_once():
    assert RES.model.exog_names == ["Intercept", "x", "g[T.b]", "g[T.c]", "z"]


def test_tests_by_part_and_term():
    table = RES.anova()
    assert list(table.index) == ["x", "g", "sigma_z", "sigma_g"]
    assert table.statistic["sigma_g"] == pytest.approx(fall({6: 0, 7: 0}))
    assert RES.lr_test("sigma_z = 0.3").statistic == pytest.approx(fall({5: 0.3}))
    assert RES.wald_test("sigma_z = 0").statistic == pytest.approx(THETA[5] ** 2 / V[5, 5])
    assert gs.anova(fit(sigma="~ z"), RES).statistic[1] == pytest.approx(fall({6: 0, 7: 0}))


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_type_3_does_not_depend_on_the_coding(test):
    a, b = (fit(sigma=f"~ z * {g}").anova(3, test=test) for g in ("g", "C(g, Sum)"))
    assert_allclose(a.statistic, b.statistic, rtol=1e-6)


def test_profile_intervals():
    for limit in RES.conf_int(method="profile").loc["sigma_z"]:
        assert fall({5: limit}) == pytest.approx(stats.chi2.ppf(0.95, 1))


def test_sandwiches():
    S = scores(THETA)
    assert_allclose(RES.fit(cov_type="HC0").cov_params(), V @ S.T @ S @ V, rtol=1e-5, atol=1e-10)
    G = S.reshape(40, 10, 8).sum(axis=1)
    assert_allclose(fit(cluster="id").bse ** 2, np.diag(V @ G.T @ G @ V) * 40 / 39, rtol=1e-6)


def test_predictions_and_effects():
    assert_allclose(RES.predict(DATA), X @ THETA[:4], atol=1e-8)
    assert_allclose(RES.predict(DATA, "linear")["sigma"], Z @ THETA[4:], atol=1e-8)
    se = np.sqrt(np.einsum("ij,jk,ik->i", X, V[:4, :4], X))
    assert_allclose(RES.get_prediction(DATA).se_mean, se, rtol=1e-6)
    effects = RES.get_margeff(variables=["x", "z"])
    assert_allclose(effects.margeff, [THETA[1], 0], atol=1e-8)
    assert effects.margeff_se[0] == pytest.approx(V[1, 1] ** 0.5)


def test_dask():
    res = fit(data=dd.from_pandas(DATA, npartitions=3))
    assert_allclose(res.params, THETA, atol=1e-9)
    assert_allclose(res.bse, np.diag(V) ** 0.5, rtol=1e-6)


def test_without_its_formula_the_second_equation_is_a_constant():
    plain = gs.glm("y ~ x + g", DATA)
    for res in (gs.glm("y ~ x + g", DATA, LocationScale()), fit(sigma="~ 1")):
        assert_allclose(res.params[:4], plain.params)
        assert res.params["sigma_Intercept"] == pytest.approx(np.log(plain.deviance / 400) / 2)
        assert res.llf == pytest.approx(plain.llf)


def test_each_formula_has_its_own_offset():
    res = fit("y ~ x + offset(z)", "~ offset(log(t))")
    weighted = gs.glm("y ~ x + offset(z)", DATA, var_weights=DATA.t**-2)
    assert_allclose(res.params[:2], weighted.params)
    assert (res.llf, res.llnull) == pytest.approx((weighted.llf, weighted.llnull))
    assert_allclose(res.predict(DATA), weighted.predict(DATA))


def test_aliasing_is_judged_in_each_equation():
    with pytest.warns(gs.AliasingWarning, match=r"sigma_I\(2 \* z\)"):
        res = fit("y ~ x + g", "~ z + g + I(2 * z)")
    assert_allclose(res.params, [*THETA, np.nan], atol=1e-9)
    apart = fit("y ~ x + g", "~ I(x + 1e8)").params
    assert_allclose(
        apart.drop("sigma_Intercept"), fit(sigma="~ x").params.drop("sigma_Intercept"), 1e-6
    )


def test_rows_are_dropped_for_all_parts_together():
    gaps = DATA.assign(z=DATA.z.mask(DATA.id == 0))
    assert_allclose(fit(data=gaps).params, fit(data=DATA[10:]).params)


def test_a_negative_deviance_is_kept():
    res = fit("I(y / 1000) ~ x + g")
    assert res.deviance == pytest.approx(-2 * res.llf)
    assert res.llf == pytest.approx(RES.llf + 400 * np.log(1000))


@pytest.mark.parametrize("sigma", ["z", "y ~ z", 3])
def test_a_later_formula_has_no_left_side(sigma):
    with pytest.raises(gs.FormulaError, match="sigma= takes a formula"):
        fit(sigma=sigma)


def test_a_later_equation_has_one_predictor():
    family = LocationScale().evolve(equations=(gs.Equation(), gs.Equation("s", labels=("a", "b"))))
    with pytest.raises(gs.InputError, match="first equation"):
        gs.glm("y ~ x", DATA, family)
