"""Preparing a model that has a formula for each of its parts, in memory and in partitions.

The expected values maximise the likelihood written out here, with columns made by hand.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmstats as gs
from glmstats.data import limits
from tests.families.two_parts import LocationScale, simulate

DATA = simulate().sort_values("g", ignore_index=True).assign(f=lambda d: 1 + d.id % 3)
y, x, z, t = (DATA[name].to_numpy() for name in "yxzt")
ONE, A, B, C = np.ones(len(DATA)), *((DATA.g == level).to_numpy(float) for level in "abc")


@pytest.fixture(params=["memory", "dask"])
def fit(request):
    def fit(formula, sigma, data=DATA, **options):
        data = dd.from_pandas(data, npartitions=4) if request.param == "dask" else data
        return gs.glm(formula, data, LocationScale(), sigma=sigma, **options)

    return fit


def in_memory(formula, sigma, **options):
    return gs.glm(formula, DATA, LocationScale(), sigma=sigma, **options)


def maximum(X, Z, offsets=(0, 0)):
    """Return the estimates, the log-likelihood and the two linear predictors."""
    X, Z = (np.reshape(columns, (-1, len(y))).T for columns in (X, Z))

    def eta(theta):
        return X @ theta[: X.shape[1]] + offsets[0], Z @ theta[X.shape[1] :] + offsets[1]

    def minus_loglike(theta):
        mu, log_sigma = eta(theta)
        r = (y - mu) * np.exp(-log_sigma)
        score = np.append(X.T @ (r * np.exp(-log_sigma)), Z.T @ (r**2 - 1))
        return -stats.norm.logpdf(y, mu, np.exp(log_sigma)).sum(), -score

    rough = optimize.minimize(minus_loglike, np.zeros(X.shape[1] + Z.shape[1]), jac=True).x
    theta = optimize.root(lambda theta: minus_loglike(theta)[1], rough, tol=1e-13).x
    return theta, -minus_loglike(theta)[0], np.column_stack(eta(theta))


CASES = {
    "own transforms": (
        ("y ~ center(x)", "~ scale(z) + log(t)"),
        ([ONE, x - x.mean()], [ONE, stats.zscore(z, ddof=1), np.log(t)]),
    ),
    "one factor, coded twice": (("y ~ x + g", "~ 0 + g"), ([ONE, x, B, C], [A, B, C])),
    "own contrasts": (("y ~ g", "~ C(g, Sum)"), ([ONE, B, C], [ONE, A - C, B - C])),
    "shared, in another order": (("y ~ x + z", "~ z + x"), ([ONE, x, z], [ONE, z, x])),
    "an intercept only later": (("y ~ 0 + x", "~ z"), ([x], [ONE, z])),
    "an intercept only first": (("y ~ x", "~ 0 + z"), ([ONE, x], [z])),
    "no intercept": (("y ~ 0 + x", "~ 0 + z"), ([x], [z])),
    "nothing later": (("y ~ x", "~ 0"), ([ONE, x], [])),
    "an interaction": (("y ~ x", "~ g / z"), ([ONE, x], [ONE, B, C, A * z, B * z, C * z])),
    "offsets": (
        ("y ~ x + offset(z)", "~ z + offset(log(t)) + offset(x / 9)"),
        ([ONE, x], [ONE, z], (z, np.log(t) + x / 9)),
    ),
    "an offset that is also a term": (("y ~ z", "~ z + offset(z)"), ([ONE, z], [ONE, z], (0, z))),
}


@pytest.mark.parametrize("case", CASES)
def test_each_formula_has_its_own_columns(fit, case):
    res, (theta, llf, eta) = fit(*CASES[case][0]), maximum(*CASES[case][1])
    assert_allclose(res.params, theta, atol=1e-8)
    assert res.llf == pytest.approx(llf)
    assert_allclose(res.predict(DATA[5:8], "linear"), eta[5:8], atol=1e-8)


def test_a_spline_is_centred_only_beside_an_intercept(fit):
    res = fit("y ~ cr(z, df=3)", "~ 0 + cr(z, df=3)")
    X, Z = (gs.glm(f"y ~ {own}cr(z, df=3)", DATA).model.exog.T for own in ("", "0 + "))
    assert_allclose(res.params, maximum(X, Z)[0], atol=1e-8)


def test_a_factor_with_the_callers_constants_is_stored_once(fit):
    res = fit("y ~ ns(z, knots=k)", "~ ns(z, knots=k)", context={"k": [-0.5, 0.5]})
    assert (len(res.model.exog_names), len(res.params)) == (4, 8)


def test_a_later_transform_counts_frequencies(fit):
    res = fit("y ~ x", "~ poly(z, 2)", freq_weights="f")
    assert_allclose(
        res.params, fit("y ~ x", "~ poly(z, 2)", DATA.loc[DATA.index.repeat(DATA.f)]).params
    )


def test_a_dot_leaves_out_the_response_the_weights_and_every_offset(fit):
    data = DATA[["y", "x", "z", "t", "f", "id"]]
    res = fit("y ~ . + offset(id / 99)", "~ . - x + offset(log(t))", data, var_weights="f")
    assert list(res.params.index) == ["Intercept", "x", "z", "sigma_Intercept", "sigma_z"]


def test_the_specification_keeps_the_text(fit):
    assert fit("y ~ x", "~ z").model._spec.formulas == {"sigma": "~ z"}
    assert fit("y ~ x", None).model._spec.formulas == {}


@pytest.mark.parametrize(
    ("sigma", "message"),
    [
        ("~ y", "'y' is also a term"),
        ("~ zz", "no column 'zz'"),
        ("~ offset(g)", "must be one column of numbers"),
        ("~ I(z / (id - 3))", "inf"),
        ("~ C(id > 99)", "single level"),
    ],
)
def test_a_later_formula_gets_the_same_checks(fit, sigma, message):
    with pytest.raises(gs.InputError, match=message):
        fit("y ~ x", sigma)


def test_the_limit_counts_the_coefficients_of_all_parts(fit, monkeypatch):
    monkeypatch.setattr(limits, "COEFFICIENTS", 42)
    with pytest.raises(gs.LimitError, match=r"44 coefficients.*'sigma_C\(id\)', has 39"):
        fit("y ~ x + g", "~ C(id)")


def test_keywords_that_the_family_lacks():
    with pytest.raises(TypeError, match="no option 'sigma'"):
        gs.glm("y ~ x", DATA, sigma="~ z")
    for make in (gs.glm, gs.GLM.from_formula):
        with pytest.raises(TypeError, match=r"no option 'sgima'\. Did you mean 'sigma'"):
            make("y ~ x", DATA, LocationScale(), sgima="~ z")


def test_with_a_matrix_the_later_part_is_a_constant():
    X = np.column_stack([ONE, x])
    assert_allclose(gs.GLM(y, X, LocationScale()).fit().params, maximum(X.T, [ONE])[0], atol=1e-8)
    with pytest.raises(gs.InputError, match="sigma= is a formula, which needs a table"):
        gs.GLM(y, X, LocationScale(), sigma="~ z")


def test_add1_extends_the_first_formula_and_keeps_the_others():
    table = in_memory("y ~ x", "~ z + g").add1(["g", "z"])
    Z = [ONE, z, B, C]
    small = maximum([ONE, x], Z)[1]
    rises = [2 * (maximum([ONE, x, *more], Z)[1] - small) for more in ([B, C], [z])]
    assert_allclose(table.statistic[["g", "z"]], rises)


def test_exog_extra_joins_the_first_formula():
    mu, log_sigma = maximum([ONE, x], [ONE, z])[2].T
    X, w = np.column_stack([ONE, x, t]), np.exp(-2 * log_sigma)
    score = X.T @ (w * (y - mu))
    # The expected information has no terms across the two parts.
    res = in_memory("y ~ x", "~ z", information="expected")
    assert res.score_test(exog_extra=t).statistic == pytest.approx(
        score @ np.linalg.solve(X.T * w @ X, score)
    )


def test_a_model_matrix_holds_the_columns_of_all_parts():
    res = in_memory("y ~ x", "~ z + x")
    eta = res.predict(np.column_stack([ONE, x, z]), "linear", transform=False)
    assert_allclose(eta, maximum([ONE, x], [ONE, z, x])[2], atol=1e-8)
    with pytest.raises(gs.InputError, match=r"does not hold 'offset\(log\(t\)\)'"):
        in_memory("y ~ x", "~ offset(log(t))").predict(np.ones((1, 2)), transform=False)


def test_a_variable_may_be_named_as_a_role():
    data = pd.DataFrame({"y": y, "offset": x})
    res = gs.glm("y ~ offset", data, offset=z)
    slope = np.polyfit(x, y - z, 1)[0]
    assert res.params["offset"] == pytest.approx(slope)
    assert res.get_margeff().margeff[0] == pytest.approx(slope)
    assert_allclose(res.model.offset, z)
