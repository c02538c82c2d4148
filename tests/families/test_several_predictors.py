"""With several equations, each effect and diagnostic is right, or is refused by name."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats import Equation, MultiEquationFamily, links
from glmstats.families import Support
from glmstats.sklearn import GLMClassifier, GLMRegressor
from tests.families.two_parts import LocationScale, simulate


class LogNormal(LocationScale):
    """log y is normal, so the mean exp(mu + sigma²/2) depends on both equations."""

    support = Support(0.0, closed=False)

    def log_density(self, y, mu, sigma):
        return super().log_density(np.log(y), mu, sigma) - np.log(y)

    def derivatives(self, y, mu, sigma, expected):
        return super().derivatives(np.log(y), mu, sigma, expected)

    def variance(self, mu, sigma):
        return np.expm1(sigma**2) * np.exp(2 * mu + sigma**2)

    def guess(self, mean, variance):
        square = np.log1p(variance / mean**2)
        return np.log(mean) - square / 2, square**0.5

    def distribution(self, mu, sigma):
        return stats.lognorm(sigma, scale=np.exp(mu))

    def mean(self, eta):
        return np.exp(eta[:1] + np.exp(2 * eta[1:]) / 2)

    def mean_deriv(self, eta):
        return (self.mean(eta) * [np.ones(eta.shape[1]), np.exp(2 * eta[1])])[None]


class LogLocation(LocationScale):
    equations = (Equation("mean", links.Log()), Equation("sigma", links.Log()))

    def derivatives(self, y, mu, sigma, expected):
        (u, v), ((a, b), (_, c)) = super().derivatives(y, mu, sigma, expected)
        return [u * mu, v], [[a * mu**2 - (not expected) * u * mu, b * mu], [b * mu, c]]


NORMAL = simulate()
DATA = NORMAL.assign(y=np.exp(NORMAL.y / 2))
MEAN, SIGMA = "y ~ x + g + I(t**2)", "~ x + z + g + offset(log(t))"
RES = gs.glm(MEAN, DATA, LogNormal(), sigma=SIGMA)
PLAIN = gs.glm("y ~ x + g", NORMAL, LocationScale(), sigma="~ z + g")
THETA, V = RES.params.to_numpy(), RES.cov_params().to_numpy()
Z975 = stats.norm.ppf(0.975)


def parameters(theta, d):
    b, c = 1.0 * (d.g == "b"), 1.0 * (d.g == "c")
    mu = theta[0] + theta[1] * d.x + theta[2] * b + theta[3] * c + theta[4] * d.t**2
    log_sigma = theta[5] + theta[6] * d.x + theta[7] * d.z + theta[8] * b + theta[9] * c
    return mu.to_numpy(), (np.exp(log_sigma) * d.t).to_numpy()


def mean(theta, d):
    mu, sigma = parameters(theta, d)
    return np.exp(mu + sigma**2 / 2)


def delta(f):
    """Return f at the estimates, and its standard errors, with the gradient by complex steps."""
    G = np.array([np.atleast_1d(f(THETA + 1e-20j * e)).imag / 1e-20 for e in np.eye(len(THETA))])
    return f(THETA), np.sqrt(np.einsum("ji,jk,ki->i", G, V, G))


def slope(f, d, name, h=1e-4):
    above, below, far_above, far_below = (
        f(d.assign(**{name: d[name] + k * h})) for k in (1, -1, 2, -2)
    )
    return (8 * (above - below) - (far_above - far_below)) / (12 * h)


def test_predictions():
    value, se = delta(lambda theta: mean(theta, DATA))
    table = RES.get_prediction(DATA).summary_frame()
    assert_allclose(table["mean"], value)
    assert_allclose(table.mean_se, se)
    mu, sigma = parameters(THETA, DATA)
    variance = stats.lognorm(sigma, scale=np.exp(mu)).var()
    assert_allclose(RES.predict(DATA, "var_unscaled"), variance)
    assert_allclose(table.mean_ci_lower, value * np.exp(-Z975 * se / value))


@pytest.mark.parametrize("method", ["dydx", "eyex", "dyex", "eydx"])
@pytest.mark.parametrize("at", ["overall", "median"])
def test_slopes_pass_through_every_equation_and_offset(method, at):
    names, scale = ["x", "z", "t"], np.log if method.startswith("ey") else np.asarray
    d = DATA if at == "overall" else DATA[names].median().to_frame().T.assign(g=DATA.g.mode())

    def effects(predict):
        weights = {v: d[v].to_numpy() if method.endswith("ex") else 1 for v in names}
        return np.array(
            [np.mean(slope(lambda d: scale(predict(d)), d, v) * weights[v]) for v in names]
        )

    found = RES.get_margeff(at, method, variables=names)
    assert_allclose(found.margeff, effects(RES.predict), rtol=1e-7)
    assert_allclose(found.margeff_se, delta(lambda t: effects(lambda d: mean(t, d)))[1], rtol=1e-7)


def test_a_variable_that_is_a_later_offset_and_nothing_else():
    res = gs.glm("y ~ x", DATA.assign(z=DATA.z / 4), LogNormal(), sigma="~ offset(z)")
    expected = slope(res.predict, DATA.assign(z=DATA.z / 4), "z")
    assert_allclose(res.get_margeff(variables="z").margeff, expected.mean(), rtol=1e-7)


def test_slopes_where_a_predictor_is_zero():
    res = gs.glm("y ~ 0 + x", DATA, LogNormal(), sigma="~ 1")
    (b, s), V = res.params, res.cov_params().to_numpy()
    gradient = np.exp(np.exp(2 * s) / 2) * np.array([1, b * np.exp(2 * s)])
    assert_allclose(res.get_margeff("zero").margeff_se ** 2, gradient @ V @ gradient, rtol=1e-8)


def test_averages_and_contrasts():
    def means(theta):
        return np.array([mean(theta, DATA.assign(g=g, t=1.5)).mean() for g in "abc"])

    table = RES.average_predictions({"g": list("abc"), "t": 1.5})
    value, se = delta(means)
    assert_allclose([table.estimate, table.std_error], [value, se])
    assert_allclose(table.conf_high, value * np.exp(Z975 * se / value))
    table = RES.average_contrasts("g", at={"t": 1.5})
    assert_allclose([table.estimate, table.std_error], delta(lambda t: means(t)[1:] - means(t)[0]))


def test_effects_with_dask():
    res = gs.glm(MEAN, dd.from_pandas(DATA, npartitions=3), LogNormal(), sigma=SIGMA)
    assert_allclose(res.get_margeff().margeff_se, RES.get_margeff().margeff_se, rtol=1e-6)


def test_an_aliased_variable_of_a_later_equation_has_no_effect():
    with pytest.warns(gs.AliasingWarning):
        res = gs.glm(MEAN, DATA.assign(twice=2 * DATA.z), LogNormal(), sigma=SIGMA + " + twice")
    with pytest.warns(gs.InferenceWarning, match="aliased"):
        found = res.get_margeff(variables=["t", "z"]).margeff
    assert_allclose(found, [slope(RES.predict, DATA, "t").mean(), np.nan], rtol=1e-6)


def test_marginal_means_of_a_mean_without_a_link():
    grid = pd.DataFrame({"g": list("abc")}).assign(**DATA[["x", "z", "t"]].mean())
    means = RES.marginal_means("g", scale="response")
    table = means.summary_frame()
    assert_allclose([table.estimate, table.std_error], delta(lambda t: mean(t, grid)))
    pairs = means.pairwise()
    expected = delta(lambda t: mean(t, grid)[[0, 0, 1]] - mean(t, grid)[[1, 2, 2]])
    assert_allclose([pairs.estimate, pairs.std_error], expected)
    with pytest.raises(gs.InputError, match="LogNormal family's mean depends on several"):
        RES.marginal_means("g", scale="link")


@pytest.mark.parametrize("scale", ["link", "response"])
def test_marginal_means_of_a_mean_with_a_link(scale):
    L = np.zeros((3, 8))
    L[:, 0], L[:, 1], L[1:, 2:4] = 1, NORMAL.x.mean(), np.eye(2)
    table = PLAIN.marginal_means("g", scale=scale).summary_frame()
    se = np.sqrt(np.diag(L @ PLAIN.cov_params() @ L.T))
    assert_allclose([table.estimate, table.std_error], [L @ PLAIN.params, se])
    assert_allclose(table.conf_low, L @ PLAIN.params - Z975 * se)


def test_relativities_are_those_of_the_mean():
    data = NORMAL.assign(y=NORMAL.y + 10, h=NORMAL.id % 2 == 0)
    res = gs.glm("y ~ x + g", data, LogLocation(), sigma="~ z + g + h")
    table, names = res.relativities(), ["Intercept", "x", "g[T.b]", "g[T.c]"]
    assert list(table.index.unique("term")) == ["Intercept", "x", "g"]
    assert_allclose(table.relativity[~table.base], np.exp(res.params[names]))
    assert_allclose(table.conf_low[~table.base], np.exp(res.conf_int().loc[names].iloc[:, 0]))


def test_relativities_need_a_mean_that_the_link_multiplies():
    class Shifted(LogLocation):
        mean, mean_deriv = LogNormal.mean, LogNormal.mean_deriv

    with pytest.raises(gs.InputError, match="Relativities multiply one mean"):
        gs.glm("I(y + 10) ~ g", NORMAL, Shifted()).relativities()


def test_a_mean_needs_its_derivative():
    class Half(LogNormal):
        mean_deriv = MultiEquationFamily.mean_deriv

    with pytest.raises(gs.InputError, match="Half replaces mean, so it must replace mean_deriv"):
        gs.glm("y ~ x", DATA, Half())


@pytest.mark.parametrize("data", [None, DATA])
def test_actual_against_expected(data):
    table = RES.actual_vs_expected("g", data=data)
    sums = DATA.assign(mu=mean(THETA, DATA)).groupby("g")[["y", "mu"]].sum()
    assert_allclose(table[["actual", "expected"]], sums)


def test_quantile_residuals_are_exact_even_far_out():
    data = pd.concat([DATA] * 5, ignore_index=True)
    data.loc[0, "y"] *= 1e5
    res = gs.glm("y ~ x", data, LogNormal())
    a, b, log_sigma = res.params
    expected = (np.log(data.y) - a - b * data.x) / np.exp(log_sigma)
    assert expected[0] > 10
    assert_allclose(res.resid_quantile(), expected, rtol=1e-6)


def test_simulations_follow_both_equations():
    mu, sigma = parameters(THETA, DATA)
    z = (np.log(RES.simulate(50, seed=1).to_numpy().T) - mu) / sigma
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("method", ["simulate", "resid_quantile"])
def test_a_weighted_row_has_no_distribution(method):
    res = gs.glm("y ~ x", DATA, LogNormal(), var_weights="t")
    with pytest.raises(gs.InputError, match="LogNormal family has no distribution"):
        getattr(res, method)()


def normal_pieces():
    """Return PLAIN's two designs, its standardised errors, and sigma."""
    one, b, c = np.ones(len(NORMAL)), NORMAL.g == "b", NORMAL.g == "c"
    X, Z = (np.column_stack([one, NORMAL[v], b, c]) for v in "xz")
    sigma = np.exp(Z @ PLAIN.params[4:])
    return X, Z, (NORMAL.y.to_numpy() - X @ PLAIN.params[:4]) / sigma, sigma


def test_the_link_test_is_of_the_first_equation():
    X, _, e, sigma = normal_pieces()
    wider = np.column_stack([X, (X @ PLAIN.params[:4]) ** 2]) / sigma[:, None]
    assert PLAIN.link_test().statistic == pytest.approx(e @ wider @ np.linalg.pinv(wider) @ e)


def test_inflation_is_of_the_first_equation():
    R = np.linalg.det
    V = PLAIN.cov_params().to_numpy()[1:4, 1:4]
    table = PLAIN.vif()
    assert list(table.df) == [1, 2]
    assert_allclose(table.gvif, V[0, 0] * R(V[1:, 1:]) / R(V))


def test_influence():
    X, Z, e, sigma = normal_pieces()
    steps, leverage, cooks = [], 0, 0
    for A, u in ((X / sigma[:, None], e), (Z * 2**0.5, (e**2 - 1) / 2**0.5)):
        h = np.diag(A @ np.linalg.pinv(A))
        steps.append((np.linalg.pinv(A) * u / (1 - h)).T)
        leverage, cooks = leverage + h, cooks + u**2 * h / (1 - h) ** 2 / 8
    influence = PLAIN.get_influence()
    assert_allclose(influence.hat_matrix_diag, leverage)
    assert_allclose(influence.cooks_distance[0], cooks)
    assert_allclose(influence.d_params, np.hstack(steps), atol=1e-12)


def test_check_finds_a_curve_and_passes_a_right_model():
    assert PLAIN.check().ok
    curved = NORMAL.assign(y=NORMAL.y + NORMAL.x**2)
    checks = gs.glm("y ~ x + g", curved, LocationScale(), sigma="~ z + g").check()
    assert "The effect of 'x' is curved" in str(checks).replace("\n", " ")


REFUSED = {
    "overdispersion_test": lambda res: res.overdispersion_test(),
    "zero_inflation_test": lambda res: res.zero_inflation_test(),
    "hosmer_lemeshow": lambda res: res.hosmer_lemeshow(),
    "auc": lambda res: res.auc(),
    "brier_score": lambda res: res.brier_score(),
    "classification_table": lambda res: res.classification_table(),
    "parallel_lines_test": lambda res: res.parallel_lines_test(),
    "relativities": lambda res: res.relativities(),
    "standardised": lambda res: res.get_influence().resid_studentized,
    "studentised": lambda res: res.get_influence().resid_studentized_external,
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("res", [PLAIN, RES], ids=["normal", "lognormal"])
def test_refusals_name_the_family(res, name):
    with pytest.raises(gs.InputError, match=res.family.name):
        REFUSED[name](res)


def test_scikit_learn():
    X, options = DATA.drop(columns="y"), {"fit_options": {"sigma": "~ z + g"}}
    model = GLMRegressor("x", LogNormal(), **options).fit(X, DATA.y)
    assert_allclose(model.predict(X), gs.glm("y ~ x", DATA, LogNormal(), sigma="~ z + g").predict())
    with pytest.raises(gs.InputError, match="LogNormal predicts numbers"):
        GLMClassifier("x", LogNormal()).fit(X, DATA.g)
