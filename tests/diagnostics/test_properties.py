"""What the diagnostics must satisfy whatever the data: identities, invariances and refusals."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

import glmstats as gs
from glmstats.data import sources
from glmstats.diagnostics.observations import quantile_groups
from validation.diagnostics.study import CORRECT

DISTRIBUTED = [name for name in CORRECT if "Quasi" not in name and "HC3" not in name]
every_family = pytest.mark.parametrize("name", [name for name in CORRECT if "HC3" not in name])


def rows(name, n=150, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.integers(3, size=n)
    y = CORRECT[name][1](rng, 0.4 * x + 0.3 * (g - 1), x)
    columns = {"y": y, "x": x, "g": pd.Categorical(g), "trials": 8.0, "f": rng.integers(4, size=n)}
    return pd.DataFrame(columns, [f"r{i}" for i in range(n)])


def fit(name, data, formula="y ~ x + g", **options):
    family, _, *own = CORRECT[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GLMWarning)
        return gs.glm(formula, data, family, **(own[0] if own else {}), **options)


def figures(res):
    """Gather every number that is not row-wise, from the methods that apply."""
    found = [res.check().summary_frame()["pvalue"], res.vif().dropna()["gvif"]]
    tests = res.overdispersion_test, res.zero_inflation_test, res.link_test, res.hosmer_lemeshow
    for method in (*tests, res.auc, res.brier_score, res.classification_table):
        try:
            value = method()
        except gs.InputError:
            continue
        found.append([value.statistic, value.pvalue] if method in tests else np.ravel(value))
    return np.concatenate(found)


@every_family
def test_frequencies_equal_repeated_rows(name):
    data = rows(name)
    weighted = fit(name, data, freq_weights="f")
    repeated = fit(name, data.loc[data.index.repeat(data["f"])])
    assert_allclose(figures(weighted), figures(repeated), rtol=1e-6, atol=1e-9)
    ours, theirs = (res.get_influence().summary_frame() for res in (weighted, repeated))
    assert_allclose(ours.loc[theirs.index], theirs, rtol=1e-6, atol=1e-9)
    assert (ours[data["f"] == 0] == 0).all(axis=None)


@every_family
def test_blocks_and_threads_change_nothing(name, monkeypatch):
    data = rows(name)
    whole = fit(name, data)
    monkeypatch.setattr(sources, "BLOCK_ROWS", 40)
    with threadpool_limits(3):
        cut = fit(name, data)
        assert cut._fit.sample.source.sum(lambda block: 1) == 4
        assert_allclose(figures(cut), figures(whole), rtol=1e-6, atol=1e-9)
        assert_allclose(cut.get_influence().dfbetas, whole.get_influence().dfbetas, atol=1e-7)
        if name in DISTRIBUTED:
            assert_allclose(cut.resid_quantile(1), whole.resid_quantile(1), atol=1e-6)
            draws = cut.simulate(2, 1)
            with threadpool_limits(1):
                assert cut.simulate(2, 1).equals(draws)


@every_family
def test_aliased_and_ill_conditioned_columns_change_no_influence(name):
    data = rows(name)
    plain, awkward = fit(name, data), fit(name, data, "y ~ I(x + 1e5) + g + I(2 * x)")
    a, b = plain.get_influence(), awkward.get_influence()
    assert_allclose(a.hat_matrix_diag.sum(), plain.nobs - plain.df_resid)
    assert_allclose(b.cooks_distance[0], a.cooks_distance[0], rtol=1e-5, atol=1e-10)
    assert_array_equal(np.isnan(b.dfbetas).all(axis=0), np.isnan(np.ravel(awkward.params, "F")))
    assert_allclose(awkward.link_test().statistic, plain.link_test().statistic, rtol=1e-5)


@pytest.mark.parametrize("name", ["Binomial, 0/1", "Poisson", "Ordinal", "Multinomial"])
def test_separated_rows_have_no_influence_on_the_rest(name):
    data = rows(name)
    gone = (data["g"] == 2).to_numpy()
    data.loc[gone, "y"] = 0
    res, rest = fit(name, data), fit(name, data[~gone])
    h = res.get_hat_matrix_diag()
    assert_allclose(h[~gone], rest.get_hat_matrix_diag(), rtol=1e-6)
    assert_allclose(h[gone], 0, atol=1e-12)
    assert_allclose(res.link_test().statistic, rest.link_test().statistic, rtol=1e-6)
    assert (res.simulate(3, 0)[gone] == 0).all(axis=None)
    assert "no finite maximum" in res.check().cautions[0]


def test_gaussian_influence_is_exact_deletion():
    data = rows("Gaussian", 25)
    res = fit("Gaussian", data)
    without = [fit("Gaussian", data.drop(label)) for label in data.index]
    influence = res.get_influence()
    assert_allclose(influence.params_one, [other.params for other in without])
    sigma = np.sqrt(
        [other.scale * (1 - h) for other, h in zip(without, influence.hat_matrix_diag, strict=True)]
    )
    assert_allclose(influence.resid_studentized_external, res.resid_response / sigma)


def test_influence_has_the_names_and_shapes_of_statsmodels():
    data = rows("Gamma")
    X = sm.add_constant(data[["x", "f"]])
    theirs = sm.GLM(data["y"], X, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-14)
    theirs = theirs.get_influence(observed=False)
    res = gs.GLM(data["y"], X, gs.Gamma("log")).fit()
    ours = res.get_influence()
    for name in ("hat_matrix_diag", "cooks_distance", "resid_studentized", "d_params"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5, atol=1e-8)
    assert_allclose(ours.d_fittedvalues_scaled**2, 3 * theirs.cooks_distance[0], rtol=1e-5)
    assert_allclose(res.get_hat_matrix_diag(True), theirs.results.get_hat_matrix_diag(), rtol=1e-5)
    frames = ours.summary_frame(), theirs.summary_frame()
    assert all(a.equals(b) for a, b in zip(*(frame.axes for frame in frames), strict=True))


@pytest.mark.parametrize("name", ["Gaussian", "Poisson"])
def test_a_row_of_leverage_one_cannot_be_deleted(name):
    data = rows(name).assign(alone=lambda d: d.index == "r3")
    data.loc["r3", "y"] = 2
    influence = fit(name, data, "y ~ x + alone").get_influence()
    assert_allclose(influence.hat_matrix_diag[3], 1)
    assert np.flatnonzero(np.isnan(influence.cooks_distance[0])).tolist() == [3]


@pytest.mark.parametrize("name", DISTRIBUTED)
def test_quantile_residuals_are_normal_and_simulations_fit(name):
    data = rows(name, 3000)
    res = fit(name, data)
    assert stats.kstest(res.resid_quantile(2), "norm").pvalue > 0.01
    draws = res.simulate(2, seed=3)
    assert draws.index.equals(data.index)
    assert not draws["sim_1"].equals(draws["sim_2"])
    again = fit(name, data.assign(y=draws["sim_2"].astype(float)))
    assert (
        np.abs((np.asarray(again.params) - np.asarray(res.params)) / np.asarray(res.bse)).max() < 4
    )
    assert again.scale == pytest.approx(res.scale, rel=0.15)


def test_quantile_residuals_keep_their_size_far_in_the_tails():
    data = rows("Gaussian", 5000)
    data.loc[["r0", "r1"], "y"] = [500, -500]
    res = fit("Gaussian", data)
    assert_allclose(res.resid_quantile(), res.resid_response / res.scale**0.5, atol=1e-9)


def test_simulated_classes_are_labels_and_idle_rows_are_missing():
    data = rows("Multinomial").assign(y=lambda d: d["y"].map({0: "c", 1: "a", 2: "b"}))
    res = gs.glm("y ~ x", data, gs.Multinomial(reference="b"), freq_weights="f")
    draws = res.simulate(200, 0)
    assert_array_equal(draws.isna().all(axis=1), data["f"] == 0)
    assert_allclose(
        (draws.dropna() == "c").mean(axis=1), res.predict()["c"][data["f"] > 0], atol=0.15
    )


def test_vif_of_a_column_is_one_over_its_unexplained_share():
    data = rows("Gaussian").assign(z=lambda d: d["x"] + d["f"])
    r = data["x"].corr(data["z"])
    assert_allclose(gs.glm("y ~ x + z", data).vif()["gvif"], 1 / (1 - r**2))
    data["y"] = rows("Multinomial")["y"]
    a, b = (gs.glm("y ~ x + z + g", data, gs.Multinomial(reference=k)).vif() for k in (0, 2))
    assert_allclose(a, b, rtol=1e-6)


def test_clusters_of_copies_add_nothing_to_the_link_test():
    data = rows("Poisson").assign(id=range(150))
    once = fit("Poisson", data, cov_type="HC0").link_test()
    thrice = fit("Poisson", pd.concat([data] * 3), cov_type="cluster", cov_kwds={"groups": "id"})
    assert_allclose(thrice.link_test().statistic, once.statistic * 149 / 150, rtol=1e-6)


def test_the_robust_link_test_is_the_auxiliary_regressions():
    data = rows("Gaussian")
    res = fit("Gaussian", data, cov_type="HC3")
    Q = np.linalg.qr(res.model.exog)[0]
    terms = (res.mu**2 - Q @ (Q.T @ res.mu**2)) * res.resid_response
    expected = terms.sum() ** 2 / ((terms / (1 - (Q**2).sum(axis=1))) ** 2).sum()
    assert_allclose(res.link_test().statistic, expected)


def test_the_chance_of_one_stray_zero_is_about_its_expectation():
    y = np.random.default_rng(0).poisson(9, 100).clip(1)
    assert gs.glm("y ~ 1", {"y": y}, gs.Poisson()).zero_inflation_test("two-sided").pvalue > 0.9
    test = gs.glm("y ~ 1", {"y": np.append(y, 0)}, gs.Poisson()).zero_inflation_test()
    assert test.pvalue == pytest.approx(-np.expm1(-test.expected), rel=0.3)


def test_the_p_value_for_overdispersion_matches_a_parametric_bootstrap():
    y = np.repeat([0, 1, 2, 3, 4], [75, 26, 12, 5, 2])
    draws = np.random.default_rng(0).poisson(y.mean(), (40_000, len(y)))
    exact = np.mean(draws.var(axis=1) / draws.mean(axis=1) >= y.var() / y.mean())
    pvalue = gs.glm("y ~ 1", {"y": y}, gs.Poisson()).overdispersion_test().pvalue
    assert pvalue == pytest.approx(exact, rel=0.5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 4)), min_size=1), st.integers(2, 10))
def test_quantile_groups_are_those_of_the_repeated_rows(pairs, groups):
    key, f = np.array(pairs, dtype=float).T
    long = np.repeat(key, f.astype(int))
    edges = np.quantile(long, np.arange(1, groups) / groups).round(9)
    sizes = np.bincount(np.searchsorted(edges, long))
    blocks = sources.InMemory(np.array_split(np.array([key, f, f]), 3, axis=1))
    assert_array_equal(quantile_groups(blocks, groups)[0], sizes[sizes > 0])


@pytest.mark.parametrize(
    ("name", "formula", "call", "message"),
    [
        ("Binomial, 0/1", "y ~ x", lambda r: r.overdispersion_test(), "Single trials"),
        ("Binomial, 0/1", "y ~ x", lambda r: r.zero_inflation_test(), "single trials"),
        ("Binomial, 0/1", "y ~ g", lambda r: r.link_test(), "any link"),
        ("Binomial, 0/1", "y ~ 1", lambda r: r.hosmer_lemeshow(), "three distinct"),
        ("Binomial, 0/1", "y ~ x", lambda r: r.hosmer_lemeshow(2.5), "whole number"),
        ("Binomial, 0/1", "y ~ x", lambda r: r.classification_table(50), "between 0 and 1"),
        ("Negative binomial", "y ~ x", lambda r: r.overdispersion_test(), "estimates its"),
        ("Ordinal", "y ~ x", lambda r: r.overdispersion_test(), "for counts"),
        ("Ordinal", "y ~ x", lambda r: r.classification_table(0.5), "two classes"),
        ("Poisson", "I(y / 2) ~ x", lambda r: r.zero_inflation_test(), "whole counts"),
        ("Poisson", "y ~ x", lambda r: r.overdispersion_test("more"), "alternative"),
        ("Poisson", "y ~ x", lambda r: r.auc(), "for probabilities"),
        ("Poisson", "y ~ x", lambda r: r.simulate(0), "number of simulations"),
        ("Poisson", "y ~ x", lambda r: r.check(5), "alpha"),
        ("Poisson", "y ~ 1", lambda r: r.vif(), "no terms"),
        ("Quasi-Poisson", "y ~ x", lambda r: r.simulate(), "no distribution"),
        ("Gaussian", "I(1 + 3 * x) ~ x", lambda r: r.link_test(), "exactly"),
    ],
)
def test_what_has_no_meaning_says_why(name, formula, call, message):
    with pytest.raises(gs.InputError, match=message):
        call(fit(name, rows(name), formula))


def test_a_boundary_has_no_influence_measures_but_is_reported():
    data = rows("Poisson").assign(y=lambda d: d["y"].mask(d["g"] == 0, 0))
    with pytest.warns(gs.BoundaryWarning):
        res = gs.glm("y ~ g", data, gs.Poisson("identity"))
    with pytest.raises(gs.InputError, match="boundary"):
        res.get_hat_matrix_diag()
    assert "boundary" in res.check().cautions[0]
