"""Diagnostics of fits with a sandwich covariance or sampling weights, from their definitions."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from validation.diagnostics.study import CORRECT, covariates, sampled


def rows(name, n=200, seed=2):
    rng = np.random.default_rng(seed)
    data, eta = covariates(rng, n)
    y = CORRECT[name][1](rng, eta, data["x"].to_numpy())
    return data.assign(y=y, w=rng.lognormal(3, 0.7, n), site=np.arange(n) % 25)


@pytest.mark.parametrize("name", ["Poisson", "Negative binomial", "Multinomial", "Ordinal"])
@pytest.mark.parametrize(
    "options", [{"cov_type": "HC1"}, {"cluster": "site"}, {"sample_weights": "w"}], ids=str
)
def test_influence_is_in_the_fits_own_standard_errors(name, options):
    res = gs.glm("y ~ x + z", rows(name), CORRECT[name][0], **options)
    influence, V = res.get_influence(), np.asarray(res.cov_params())
    steps = influence.d_params
    distances = np.einsum("ij,ji->i", steps, np.linalg.solve(V, steps.T)) / len(V)
    assert_allclose(influence.cooks_distance[0], distances, rtol=1e-6)
    assert_allclose(influence.dfbetas, steps / np.sqrt(V.diagonal()))
    if np.ndim(res.fittedvalues) == 1:
        X = res.model.exog
        dffits = (X * steps).sum(axis=1) / np.sqrt((X @ V * X).sum(axis=1))
        assert_allclose(influence.d_fittedvalues_scaled, dffits, rtol=1e-6)


def test_cooks_distance_leaves_out_what_a_sandwich_cannot_see():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GLMWarning)
        res = gs.glm("y ~ C(site) + x", rows("Gaussian"), cluster="site")
    influence = res.get_influence()
    assert_allclose(influence.cooks_distance[0], (influence.d_params[:, -1] / res.bse["x"]) ** 2)
    assert np.isnan(influence.d_fittedvalues_scaled).all()


@pytest.mark.filterwarnings("ignore:Only a few rows")
def test_a_sampled_row_is_deleted_with_all_its_weight():
    data = rows("Gaussian", 25)
    influence = gs.glm("y ~ x + z", data, sample_weights="w").get_influence()
    without = [gs.glm("y ~ x + z", data.drop(i), sample_weights="w").params for i in data.index]
    assert_allclose(influence.params_one, without)
    X = np.c_[np.ones(25), data[["x", "z"]]] * np.sqrt(data[["w"]].to_numpy())
    assert_allclose(influence.hat_matrix_diag, (np.linalg.qr(X)[0] ** 2).sum(axis=1))


def robust_score(res, Z, w):
    """Return the score statistic for some columns added to a weighted logit, by HC0."""
    X, mu = res.model.exog, res.mu
    root = np.sqrt(w * mu * (1 - mu))[:, None]
    terms = (Z - X @ np.linalg.lstsq(X * root, Z * root)[0]) * (w * (res.model.endog - mu))[:, None]
    return terms.sum(axis=0) @ np.linalg.solve(terms.T @ terms, terms.sum(axis=0))


def test_score_tests_of_a_sample_square_the_weights():
    data = rows("Binomial, 0/1")
    res, w = gs.glm("y ~ x + z", data, gs.Binomial(), sample_weights="w"), data["w"].to_numpy()
    eta = res.predict(which="linear").to_numpy()
    assert_allclose(res.link_test().statistic, robust_score(res, eta[:, None] ** 2, w), rtol=1e-6)
    # As for equal weights, a group ends with the row that holds the order statistic's weight.
    ends = np.quantile(eta, np.array([50, 100, 150]) / 200, weights=w, method="inverted_cdf")
    test = res.hosmer_lemeshow(4)
    assert test.df == 3
    assert_allclose(3 * test.statistic, robust_score(res, 1.0 * (eta[:, None] > ends), w), 1e-6)


def test_the_calibration_of_a_sample_is_tested_at_its_level():
    def pvalue(seed, curve=0.0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=1000)
        y = 1 * (rng.logistic(size=1000) < x + curve * x**2 - 0.5)
        res = gs.glm("y ~ x", {"x": x, "y": y}, gs.Binomial(), sample_weights=sampled(rng, y))
        return res.hosmer_lemeshow().pvalue

    assert stats.kstest([pvalue(seed) for seed in range(60)], "uniform").pvalue > 0.01
    assert pvalue(0, curve=0.7) < 0.001


def test_clusters_of_copies_add_nothing_to_the_test_of_calibration():
    data = rows("Binomial, 0/1").assign(id=range(200))
    once = gs.glm("y ~ x + z", data, gs.Binomial(), cov_type="HC0").hosmer_lemeshow()
    thrice = gs.glm("y ~ x + z", pd.concat([data] * 3), gs.Binomial(), cluster="id")
    assert_allclose(9 * thrice.hosmer_lemeshow().statistic, once.statistic * 199 / 200, rtol=1e-6)


def test_measures_of_a_sample_are_those_of_its_population():
    data = rows("Binomial, 0/1").assign(w=lambda d: np.ceil(d["w"] / 10))
    sample = gs.glm("y ~ x + z", data, gs.Binomial(), sample_weights="w")
    whole = gs.glm("y ~ x + z", data.loc[data.index.repeat(data["w"])], gs.Binomial())
    assert_allclose([sample.auc(), sample.brier_score()], [whole.auc(), whole.brier_score()])
    assert_allclose(sample.vif(), whole.vif(), rtol=1e-6)
    assert_allclose(sample.classification_table() * data["w"].mean(), whole.classification_table())


@pytest.mark.parametrize("method", ["overdispersion_test", "zero_inflation_test"])
def test_tests_of_the_distribution_refuse_a_sample(method):
    res = gs.glm("y ~ x", rows("Poisson"), gs.Poisson(), sample_weights="w")
    with pytest.raises(gs.InputError, match="weighted sample"):
        getattr(res, method)()


def test_a_sampled_row_is_drawn_once():
    res = gs.glm("y ~ x", rows("Gaussian"), sample_weights="w")
    figure = res.plot_diagnostics()
    plt.close(figure)
    assert_allclose(figure.axes[0].collections[0].get_offsets()[:, 1], res.resid_quantile())


@pytest.mark.parametrize("name", ["Poisson", "Binomial, 0/1"])
def test_calibration_bars_of_a_sample_have_its_own_variance(name):
    data = rows(name, 4000)
    res = gs.glm("y ~ C(g)", data[data["g"] != 1], CORRECT[name][0], sample_weights="w")
    ax = res.plot_calibration(groups=10)
    plt.close(ax.figure)
    widths = [np.ptp(bar[:, 1]) for bar in ax.collections[0].get_segments()]
    se = res.get_prediction(pd.DataFrame({"g": [0, 2]})).se_mean
    assert_allclose(widths, 2 * 1.96 * se, rtol=0.01)


def test_a_negative_variance_gives_no_distance_and_no_test():
    # Residuals in a checkerboard cancel within each firm and each year, but not in a cell.
    firm, year, x = np.indices((4, 4, 3)).reshape(3, -1)
    data = {"firm": firm, "year": year, "x": x, "y": x + (x == 1) * (-1.0) ** (firm + year)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GLMWarning)
        res = gs.glm("y ~ x", data, cluster=["firm", "year"])
    assert np.isnan(res.get_influence().cooks_distance[0]).all()
    assert res.check().summary_frame().empty
    with pytest.raises(gs.InputError, match="not positive"):
        res.link_test()
