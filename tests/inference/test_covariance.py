"""What a covariance withholds, warns of, and chooses by default."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import AliasingWarning, InferenceWarning, InputError, SeparationWarning
from tests.conftest import simulate


@pytest.fixture
def panel(table):
    """Thirty sites, each seen in ten years."""
    site = table.index // 10
    return table.assign(site=site, year=table.index % 10, one=1.0 * (site == 3), size=site % 7)


def withheld(res):
    return list(res.bse.index[res.bse.isna()])


def test_fixed_effects_have_no_errors_when_clustered_by_themselves(panel):
    res = gs.glm("amount ~ x + C(site)", panel, cluster="site")
    assert withheld(res) == [name for name in res.params.index if name != "x"]
    with pytest.warns(InferenceWarning, match="leverage 1"):
        assert res.anova().pvalue.isna().tolist() == [False, True]
    assert res.get_prediction(panel[:3]).summary_frame().mean_se.isna().all()
    assert "withheld" in str(res.summary())
    # The slope's error is that of the regression within sites.
    x, y = (panel[c] - panel.groupby("site")[c].transform("mean") for c in ("x", "amount"))
    scores = (x * (y - res.params["x"] * x)).groupby(panel.site).sum()
    assert_allclose(res.bse["x"], np.sqrt(30 / 29 * scores @ scores) / (x @ x))


@pytest.mark.parametrize("formula", ["amount ~ C(site)", "amount ~ 0 + one"])
def test_a_sandwich_with_no_meat_at_all_has_no_errors(panel, formula):
    assert gs.glm(formula, panel, cluster="site").bse.isna().all()


def test_one_treated_cluster_has_no_error_in_any_family(panel, model):
    panel["choice"] = np.array(list("ABC"))[panel.index % 3]  # every class at every site
    bse = gs.glm(f"{model[0]} ~ x + one", panel, model[1], cluster="site").bse
    assert np.isnan(bse.loc["one"]).all()
    assert np.all(bse.loc["x"] > 0)


@given(st.sampled_from([1e-8, 1, 1e8]), st.sampled_from([0, 1e3]), st.integers(0, 99))
def test_what_is_withheld_does_not_depend_on_units_or_origins(unit, origin, seed):
    data = simulate(seed).assign(site=lambda d: d.index // 10)
    data["one"] = unit * ((data.site == 3) + origin)
    res = gs.glm("count ~ x + one", data, "poisson", cluster="site")
    assert withheld(res) == ["Intercept", "one"][not origin :]


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
def test_a_row_of_leverage_one_leaves_the_other_errors_as_they_were(table, cov_type):
    res = gs.glm("amount ~ x + lone", table.assign(lone=table.index == 0), cov_type=cov_type)
    rest = gs.glm("amount ~ x", table[1:], cov_type=cov_type)
    assert withheld(res) == ["lone"]
    rows = (300 / 299) ** 0.5 if cov_type == "HC1" else 1
    assert_allclose(res.bse[:2], rest.bse * rows)


def test_partitions_and_files_withhold_the_same(panel, tmp_path):
    res = gs.glm("amount ~ x + one", dd.from_pandas(panel, 4), cluster="site")
    res.save(tmp_path / "model.json")
    loaded = gs.load(tmp_path / "model.json")
    assert withheld(res) == withheld(loaded) == ["one"]
    with pytest.warns(InferenceWarning, match="leverage 1"):
        assert np.isnan(loaded.t_test("one + x").pvalue).all()


def test_labels_are_one_cluster_whatever_their_type_in_a_partition(panel):
    parts = [panel[:155], panel[155:].astype({"site": float})]
    lazy = dd.from_map(lambda i: parts[i], [0, 1], meta=panel[:0], enforce_metadata=False)
    ours, theirs = (gs.glm("amount ~ x", data, cluster="site:f") for data in (lazy, panel))
    assert_allclose(ours.bse, theirs.bse)


def test_two_treated_clusters_get_a_warning_whose_remedy_works(panel):
    panel["two"] = panel.site < 2
    with pytest.warns(InferenceWarning, match="few clusters determine 'two'.*Average"):
        res = gs.glm("amount ~ x + two", panel, cluster="site")
    assert "few clusters" in str(res.summary())
    assert gs.glm("amount ~ two", panel.groupby("site")[["amount", "two"]].mean()).bse["two"] > 0


@pytest.mark.parametrize("n", [300, 30_000])
def test_two_rows_get_a_warning_unless_they_stand_for_many(n):
    data = simulate(n=n).assign(rare=lambda d: d.index.isin([5, 7]), f=9)
    with pytest.warns(InferenceWarning, match="few rows determine 'rare': in effect 2"):
        gs.glm("amount ~ x + g + rare", data, cov_type="HC1")
    assert gs.glm("amount ~ x + rare", data, freq_weights="f", cov_type="HC1").bse["rare"] > 0


def test_a_lone_mean_a_late_level_and_a_short_run_get_the_warning_too(table):
    with pytest.warns(InferenceWarning, match="few clusters determine 'Intercept'"):
        gs.glm("amount ~ 1", table, cluster=np.minimum(table.index, 30))
    with pytest.warns(InferenceWarning, match=r"few rows determine 'C\(k\)\[T.150\]'"):
        gs.glm("x ~ C(k)", simulate(n=3002).assign(k=lambda d: d.index // 20), cov_type="HC1")
    hac = {"cov_type": "HAC", "cov_kwds": {"maxlags": 8}}
    with pytest.warns(InferenceWarning, match="few runs of .* determine 'late':"):
        gs.glm("amount ~ x + late", table.assign(late=table.index >= 290), **hac)


def test_the_bootstrap_withholds_what_the_sandwich_does(panel):
    with pytest.warns(InferenceWarning, match="no bootstrap of 'one'"):
        boot = gs.glm("amount ~ x + one", panel, cluster="site").bootstrap(20, seed=0)
    assert withheld(boot) == ["one"]


def test_large_weights_do_not_pass_money_or_shares_off_as_counts(table):
    data = table.assign(cents=(200 * table.amount).round(2), share=(table.z / 4).round(2))
    assert gs.glm("cents ~ x", data, "poisson", var_weights=200 + data.f).cov_type == "HC0"
    assert gs.glm("share ~ x", data, "binomial", var_weights=200 * data.z).cov_type == "HC0"


def test_only_the_level_that_a_factor_absorbs_loses_its_test(panel):
    panel["h"] = panel.h.where(panel.site < 20, "w")
    with pytest.warns(AliasingWarning, match="^The effect of 'h'"):
        assert withheld(gs.glm("amount ~ h + C(site)", panel)) == ["h[T.w]", "C(site)[T.29]"]


def test_many_treated_clusters_get_no_warning(panel):
    assert not withheld(gs.glm("amount ~ x + I(site < 15) + size", panel, cluster="site"))


@pytest.mark.filterwarnings("ignore:Only a few clusters")
def test_crossed_clusters_give_the_sum_and_difference_of_three_sandwiches(panel):
    formula, panel["year"] = "amount ~ x + z + g * h", panel.year % 4
    both = gs.glm(formula, panel, cluster=["site", "year"])
    site, year, cell = (
        gs.glm(formula, panel, cluster=way).cov_params() for way in ("site", "year", "site:year")
    )
    V = (site + year - cell).to_numpy()
    assert np.linalg.eigvalsh(V).min() < 0
    assert_allclose(both.bse**2, np.where(V.diagonal() > 0, V.diagonal(), np.nan))
    other = gs.glm("amount ~ x + I(1e4 * z + 5) + C(g, Sum) * h", panel, cluster=["site", "year"])
    assert_allclose(other.bse["x"], both.bse["x"])


def test_cluster_is_short_for_its_cov_type(panel):
    long = gs.glm("amount ~ x", panel, cov_type="cluster", cov_kwds={"groups": "site"})
    for res in (
        gs.glm("amount ~ x", panel, cluster="site"),
        gs.glm("amount ~ x", panel).fit(cluster=panel.site),
    ):
        pd.testing.assert_frame_equal(res.tidy(), long.tidy())
    assert long.fit(cluster=None).cov_type == "nonrobust"
    with pytest.raises(InputError, match="cluster= sets"):
        gs.glm("amount ~ x", panel, cluster="site", cov_type="HC0")


def test_poisson_on_money_has_the_same_errors_in_any_currency(table):
    one, other = (gs.glm(f"I({c} * amount) ~ x + g", table, "poisson") for c in (1, 1234.5))
    assert one.cov_type == "HC0"
    assert_allclose(one.bse, other.bse)
    assert "not made of whole counts" in " ".join(str(one.summary()).split())
    for options in ({"cov_type": "nonrobust"}, {"scale": "X2"}):
        assert gs.glm("amount ~ x", table, "poisson", **options).cov_type == "nonrobust"


@pytest.mark.parametrize("digits", [3, 6, 15])
def test_a_printed_rate_with_its_trials_is_still_a_count(table, digits):
    n = table["count"] + 7 + table.f
    data = table.assign(n=n, share=(table["count"] / n).round(digits))
    assert gs.glm("share ~ x", data, "binomial", var_weights="n").cov_type == "nonrobust"
    assert gs.glm("share ~ x", data, "binomial").cov_type == "HC0"


def test_the_summary_says_when_counts_are_overdispersed(table):
    res = gs.glm("count ~ x", table, "poisson")
    ratio = np.sum((table["count"] - res.fittedvalues) ** 2 / res.fittedvalues) / 298
    assert f"{ratio:.3f}"[:4] in str(res.summary())
    assert "overdispersed" in str(res.summary())
    assert "overdispersed" not in str(gs.glm("count ~ x", table, gs.NegativeBinomial()).summary())
    table["count"] = np.random.default_rng(0).poisson(3, len(table))
    assert "overdispersed" not in str(gs.glm("count ~ x", table, "poisson").summary())
    assert "chi2/df" not in str(gs.glm("event ~ x", table, "binomial").summary())


@pytest.mark.parametrize("seed", range(3))
def test_person_time_is_not_called_overdispersed(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=1000)
    t = rng.exponential(np.exp(-0.3 * x))
    data = {"x": x, "died": 1 * (t < 1), "t": np.minimum(t, 1)}
    res = gs.glm("died ~ x", data, "poisson", exposure="t")
    assert res.pearson_chi2 > 1.5 * res.df_resid
    assert "overdispersed" not in str(res.summary())
    data["visits"] = rng.negative_binomial(1, 1 / (1 + 3 * data["t"]))
    assert "overdispersed" in str(gs.glm("visits ~ x", data, "poisson", exposure="t").summary())


@pytest.mark.parametrize("options", [{}, {"scale": "dev"}, {"cov_type": "HC1"}])
def test_separated_rows_do_not_count_towards_a_dispersion(table, options):
    table["count"] *= table.g != "c"
    with pytest.warns(SeparationWarning):
        res = gs.glm("count ~ x + g", table, gs.QuasiPoisson(), **options)
    rest = gs.glm("count ~ x + g", table[table.g != "c"], gs.QuasiPoisson(), **options)
    assert_allclose(res.tidy().loc["x"], rest.tidy().loc["x"], rtol=1e-6)


def test_a_regressor_within_a_factor_is_named_and_not_tested(panel):
    with pytest.warns(AliasingWarning, match="^The effect of 'size'"):
        res = gs.glm("amount ~ x + size + C(site)", panel)
    assert np.isnan(res.pvalues["size"])
    assert_allclose(res.bse["x"], gs.glm("amount ~ x + C(site)", panel).bse["x"])
