"""The bootstrap, against its exact distribution and the variances that it estimates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

import glmstats as gs
from glmstats.errors import AliasingWarning, InferenceWarning, InputError


@pytest.mark.parametrize(("kind", "cov_type"), [("cases", "HC0"), ("parametric", "nonrobust")])
def test_it_estimates_the_standard_errors(table, model, kind, cov_type):
    res = gs.glm(f"{model[0]} ~ x", table, model[1], freq_weights="f", cov_type=cov_type)
    if kind == "parametric" and not res.family.has_likelihood:
        with pytest.raises(InputError, match="it has none"):
            res.bootstrap(kind=kind)
        return
    B = 100
    boot = res.bootstrap(B, kind)
    assert_allclose(boot.bse, res.bse, rtol=4 / np.sqrt(2 * B))
    bias = boot.replicates.mean().to_numpy() - boot.estimate.to_numpy()
    assert (np.abs(bias) < 4 / np.sqrt(B) * np.ravel(res.bse, "F")).all()


@pytest.mark.usefixtures("small_blocks")
def test_a_mean_is_resampled_across_blocks():
    data = pd.DataFrame({"y": np.arange(100) < 30})
    events = 100 * gs.glm("y ~ 1", data.astype(float)).bootstrap(300).replicates["Intercept"]
    assert_allclose(events, events.round(), atol=1e-8)
    assert stats.chi2(299).ppf(0.001) < 299 * events.var() / 21 < stats.chi2(299).ppf(0.999)


@pytest.mark.usefixtures("small_blocks")
def test_a_replicate_is_the_fit_to_whole_clusters(table, model):
    table["site"] = np.repeat(["north", "south"], 150)
    formula = f"{model[0]} ~ x + h"
    possible = [
        np.ravel(gs.glm(formula, rows, model[1]).params, "F")
        for rows in (table[:150], table[150:], table)
    ]
    boot = gs.glm(formula, table, model[1]).bootstrap(8, groups="site", seed=1)
    gaps = np.abs(boot.replicates.to_numpy()[:, None] - possible).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-7
    assert set(gaps.argmin(axis=1)) == {0, 1, 2}


@pytest.mark.usefixtures("small_blocks")
def test_the_seed_alone_decides(table):
    res = gs.glm("count ~ x", table, "poisson")
    with threadpool_limits(1):
        alone = res.bootstrap(4, seed=3).replicates
    assert_array_equal(alone, res.bootstrap(6, seed=3).replicates[:4])
    assert (alone != res.bootstrap(4, seed=4).replicates).all(axis=None)


def test_the_covariance_chooses_the_scheme(table):
    res = gs.glm("count ~ x", table, "poisson")
    clustered = res.fit(cov_type="cluster", cov_kwds={"groups": "f"})
    assert_array_equal(clustered.bootstrap(3).replicates, res.bootstrap(3, groups="f").replicates)
    with pytest.raises(InputError, match="autocorrelation"):
        res.fit(cov_type="HAC", cov_kwds={"maxlags": 2}).bootstrap()


def test_separated_resamples_are_infinite_not_dropped():
    res = gs.glm("y ~ 1", pd.DataFrame({"y": [1] + [0] * 19}), "binomial")
    with pytest.warns(InferenceWarning, match="no finite maximum"):
        boot = res.bootstrap(199)
    assert boot.separated == (boot.replicates["Intercept"] == -np.inf).sum()
    assert stats.binomtest(boot.separated, 199, 0.95**20).pvalue > 0.001
    assert boot.conf_int().iloc[0, 0] == -np.inf
    assert boot.bse["Intercept"] == np.inf
    assert boot.cov_params().isna().all(axis=None)


def test_a_missed_reference_level_leaves_its_contrasts_undetermined(table):
    table["g"] = ["a", *table.g[1:].replace("a", "b")]
    with pytest.warns(AliasingWarning):
        res = gs.glm("amount ~ g + x + I(2 * x)", table)
    with pytest.warns(InferenceWarning, match="undetermined"):
        boot = res.bootstrap(20)
    missed = boot.replicates.isna()
    assert 0 < missed["Intercept"].sum() < 20
    assert missed["g[T.b]"].equals(missed["Intercept"])
    assert missed["g[T.c]"].equals(missed["Intercept"])
    assert not missed["x"].any()


def test_intervals_are_order_statistics(table):
    boot = gs.glm("count ~ x", table, "poisson").bootstrap(39)
    x, estimate = np.sort(boot.replicates["x"]), boot.estimate["x"]
    assert_allclose(boot.conf_int(0.1).loc["x"], x[[1, -2]])
    assert_allclose(boot.conf_int(0.1, "basic").loc["x"], 2 * estimate - x[[-2, 1]])
    normal = stats.norm.interval(0.9, estimate, x.std(ddof=1))
    assert_allclose(boot.conf_int(0.1, "normal").loc["x"], normal)
    assert boot.conf_int(0.01).loc["x"].tolist() == [-np.inf, np.inf]
    assert_allclose(boot.apply(lambda b: np.exp(b["x"])).conf_int().iloc[0], np.exp(x[[0, -1]]))


def test_a_bad_request_is_explained(table):
    res = gs.glm("count ~ x", table, "poisson")
    with pytest.raises(InputError, match="needs groups"):
        res.bootstrap(kind="clusters")
    with pytest.raises(InputError, match="whole number"):
        res.bootstrap("cases")
