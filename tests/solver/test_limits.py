"""Aliasing, separation and boundaries: what is determined equals a fit that avoids the trouble."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmstats as gs
from glmstats.solver import separation
from tests.conftest import simulate

SEPARABLE = [
    *(("event", gs.Binomial(link)) for link in ["logit", "probit", "cloglog", "cauchit", "log"]),
    ("count", gs.Poisson()),
    ("count", gs.NegativeBinomial()),
    ("cost", gs.Tweedie(var_power=1.9)),
    ("rating", gs.Ordinal()),
    ("rating", gs.Ordinal("continuation")),
    ("rating", gs.Ordinal("adjacent")),
    ("rating", gs.Multinomial()),
]


@pytest.fixture(params=["whole", "in blocks"], autouse=True)
def _both_storages(request):
    if request.param == "in blocks":
        request.getfixturevalue("small_blocks")


@pytest.mark.parametrize("empty", ["a", "c"])
@pytest.mark.parametrize(("y", "family"), SEPARABLE, ids=repr)
def test_a_level_with_one_outcome(y, family, empty, table):
    table[y] = table[y].astype(float).mask(table.g == empty, 0)
    with pytest.warns(gs.SeparationWarning, match=f" {(table.g == empty).sum()} of 300 rows"):
        res = gs.glm(f"{y} ~ x + g", table, family, scale=1.0)
    others = table[table.g != empty]
    rest = gs.glm(f"{y} ~ x + g", others, family, scale=1.0)
    assert_allclose(res.params.loc["x"], rest.params.loc["x"], atol=1e-8)
    assert_allclose(res.bse.loc["x"], rest.bse.loc["x"], rtol=1e-6)
    assert_allclose(res.deviance, rest.deviance, rtol=1e-10)
    assert_allclose(*(r.get_prediction(others).summary_frame() for r in (res, rest)), rtol=1e-6)
    limit = np.asarray(res.predict(table[table.g == empty]))
    assert_array_equal(limit, np.broadcast_to([1, 0, 0, 0] if y == "rating" else 0, limit.shape))
    assert_allclose(res.fittedvalues, res.predict(table), atol=1e-12)
    assert np.all(res.params.loc["g[T.c]"] == (np.inf if empty == "a" else -np.inf))
    if empty == "a":  # both coefficients are infinite, but their difference is not
        assert_allclose(res.t_test("g[T.c] - g[T.b]").sd, np.ravel(rest.bse.loc["g[T.c]"]), 1e-6)
    with pytest.warns(gs.InferenceWarning, match="separation"):
        assert np.isnan(res.t_test("g[T.c] = 0").pvalue).all()


def test_separation_that_no_column_shows(table):
    table["u"] = table.x + (table["count"] == 0) * (table.h == "u") * table.z
    with pytest.warns(gs.SeparationWarning):
        res = gs.glm("count ~ x + u + z", table, gs.Poisson())
    rest = gs.glm("count ~ x + z", table[table.u == table.x], gs.Poisson())
    assert list(res.params[["x", "u"]]) == [np.inf, -np.inf]
    assert_allclose(res.t_test("x + u").effect, rest.params["x"])
    assert_allclose(res.bse["z"], rest.bse["z"])


def test_complete_separation_leaves_the_gap_and_other_signs_undetermined():
    data = pd.DataFrame({"x": [1, 2, 3, 7, 8, 9], "z": [0, 1, 0, 1, 0, 1], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(gs.SeparationWarning, match="'z' is undetermined"):
        res = gs.glm("y ~ x + z", data, gs.Binomial())
    assert_array_equal(res.params, [-np.inf, np.inf, np.nan])
    assert res.deviance == 0
    with pytest.warns(gs.InferenceWarning, match="1 row.*separation"):
        assert_array_equal(res.predict({"x": [0, 5, 20], "z": [0, 0, 0]}), [0, np.nan, 1])


def test_signs_are_exact_when_only_some_rows_are_gathered(monkeypatch):
    data = simulate(1, 1500).assign(y=lambda d: d.x + 0.01 * d.z > 0.3, u=lambda d: d.amount)
    with pytest.warns(gs.SeparationWarning):
        exact = gs.glm("y ~ x + z + u", data, gs.Binomial()).params
    monkeypatch.setattr(separation, "_FACETS", 0)
    monkeypatch.setattr(separation, "_PER_BLOCK", 1)
    with pytest.warns(gs.SeparationWarning):
        assert_array_equal(gs.glm("y ~ x + z + u", data, gs.Binomial()).params, exact)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
def test_a_far_outlier_is_not_separation(link, table):
    far = pd.concat([table, pd.DataFrame({"x": [1e9, -1e9], "event": [True, False]})])
    res, rest = (gs.glm("event ~ x", data, gs.Binomial(link)) for data in (far, table))
    assert_allclose(res.params, rest.params, atol=1e-8)
    assert_allclose(res.bse, rest.bse, rtol=1e-6)


@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-8])
def test_one_close_pair_makes_the_maximum_finite(gap):
    x = np.r_[np.arange(5.0), 5 + gap, 5 - gap, 6 + np.arange(5.0)]
    res = gs.glm("y ~ x", {"x": x, "y": [0] * 6 + [1] * 6}, gs.Binomial())
    # By symmetry the curve crosses one half at 5, and the score in the slope is zero.
    assert_allclose(-res.params["Intercept"] / res.params["x"], 5, rtol=1e-9)
    assert abs((x - 5) @ res.resid_response) < 1e-5 * gap


def test_aliased_columns_go_from_the_right(model, table):
    y, family = model
    table = table.assign(total=table.x + table.z, same=table.g.str.upper())
    with pytest.warns(gs.AliasingWarning, match="total"):
        res = gs.glm(f"{y} ~ x + z + total + g + same", table, family)
    rest = gs.glm(f"{y} ~ x + z + g", table, family)
    assert_allclose(res.params.dropna(), rest.params, atol=1e-8)
    assert_allclose(res.bse.dropna(), rest.bse, rtol=1e-6)
    assert_allclose([res.df_resid, res.df_model, res.aic], [rest.df_resid, rest.df_model, rest.aic])
    new = table.head(3).assign(total=lambda d: d.total + np.array([0, 1e-3, 0]))
    with pytest.warns(gs.InferenceWarning, match="aliased"):
        predicted = res.predict(new)
    assert np.isnan(predicted.iloc[1]).all()
    assert_allclose(predicted.iloc[[0, 2]], rest.predict(new).iloc[[0, 2]], rtol=1e-7)
    with pytest.warns(gs.InferenceWarning, match="aliased"):
        assert np.isnan(res.t_test("x = 0").effect).all()
    assert_allclose(res.t_test("x + total").sd, np.ravel(rest.bse.loc["x"]), rtol=1e-6)


def test_an_empty_cell_is_not_predicted(table):
    full = table[~((table.g == "a") & (table.h == "u"))]
    with pytest.warns(gs.AliasingWarning):
        res = gs.glm("amount ~ g * h", full)
    with pytest.warns(gs.InferenceWarning):
        predicted = res.predict({"g": ["a", "c"], "h": ["u", "v"]})
    assert_allclose(predicted, [np.nan, full.query("g == 'c' and h == 'v'").amount.mean()])


def test_nested_factors_with_many_levels():
    rng = np.random.default_rng(0)
    town = rng.permutation(np.arange(3000) % 600)
    data = pd.DataFrame({"town": town, "state": town // 100, "x": rng.normal(size=3000)})
    data["y"] = data.x + rng.normal(size=3000)
    with pytest.warns(gs.AliasingWarning):
        res = gs.glm("y ~ C(state) + C(town) + x", data)
    dropped = [f"C(town)[T.{level}]" for level in (199, 299, 399, 499, 599)]
    assert list(res.params.index[res.params.isna()]) == dropped
    x, y = (data[v] - data.groupby("town")[v].transform("mean") for v in "xy")
    assert_allclose(res.params["x"], x @ y / (x @ x))
    assert_allclose(res.bse["x"], np.sqrt(res.scale / (x @ x)))


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 12)), rng.normal(size=5)
    with pytest.warns(gs.AliasingWarning, match=r"more coefficients \(12\) than rows \(5\)"):
        res = gs.GLM(y, X).fit()
    assert_allclose(res.params[:5], np.linalg.solve(X[:, :5], y))
    assert np.isnan([*res.params[5:], *res.bse, res.scale]).all()
    assert "no residual degrees of freedom" in " ".join(str(res.summary()).split())


def test_a_saturated_model_is_sound():
    res = gs.glm("y ~ g", {"y": [3, 10, 7], "g": list("abc")}, gs.Poisson())
    assert_allclose(res.fittedvalues, [3, 10, 7])
    assert_allclose(res.bse**2, [1 / 3, 1 / 3 + 1 / 10, 1 / 3 + 1 / 7])


def test_a_rate_of_zero_withholds_only_what_it_affects(table):
    table["count"] = table["count"].mask(table.g == "c", 0)
    with pytest.warns(gs.BoundaryWarning, match=r"withheld for 'g\[T.c\]'\."):
        res = gs.glm("count ~ g", table, gs.Poisson("identity"))
    cells = table.groupby("g")["count"].agg(["mean", "size"])
    assert_allclose(res.fittedvalues, table.g.map(cells["mean"]), atol=1e-12)
    variance = cells["mean"] / cells["size"]
    assert_allclose(res.bse**2, [variance["a"], variance["a"] + variance["b"], np.nan])


def test_a_ridge_of_maxima_is_reported():
    data = {"x": [-1, 0, 1], "y": [0, 6, 0]}
    with pytest.warns(gs.BoundaryWarning, match="one of many maxima"):
        res = gs.glm("y ~ x", data, gs.Poisson("identity"))
    assert_allclose(res.params["Intercept"], 2)
    assert np.isnan(res.bse["x"])


def test_a_negative_binomial_that_is_poisson_keeps_its_errors(table):
    table["count"] = np.random.default_rng(0).binomial(6, 0.5, len(table))
    with pytest.warns(gs.BoundaryWarning, match="Poisson"):
        res = gs.glm("count ~ x + g", table, gs.NegativeBinomial())
    poisson = gs.glm("count ~ x + g", table, gs.Poisson())
    assert (res.alpha, res.theta) == (0, np.inf)
    assert np.isnan(res.alpha_bse)
    assert_allclose([*res.bse, res.llf, res.aic], [*poisson.bse, poisson.llf, poisson.aic + 2])


def test_no_valid_coefficients_is_said_plainly():
    with pytest.raises(gs.InputError, match="No coefficients give every row a valid mean"):
        gs.glm("y ~ 0 + x", {"x": [-1, 1, 2], "y": [1, 2, 3]}, gs.Gamma("identity"))
