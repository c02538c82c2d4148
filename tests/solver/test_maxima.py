"""Likelihoods with several maxima. A search that shares no code with ours gives the highest."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmstats as gs
from glmstats.solver import search
from validation.stress import highest
from validation.stress.certify import certify
from validation.stress.problems import problem

pytestmark = pytest.mark.filterwarnings("ignore:The likelihood has more than one maximum")
FORMULA, SKEWED = "y ~ x + z + g", gs.InverseGaussian("log")


def amounts(seed, n):
    rng = np.random.default_rng([seed, n])
    x, z, g = rng.normal(size=n), rng.lognormal(0, 0.7, n), rng.integers(0, 2, n)
    y = np.exp(0.6 * (0.5 * x + 0.3 * z + 0.4 * g)) * rng.gamma(1, 1, n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y})


def counts(seed, n=50):
    rng = np.random.default_rng([seed, n])
    x, g = rng.normal(size=n), rng.integers(0, 2, n)
    y = rng.poisson(np.exp(2 * x + 0.5 * g) * rng.gamma(10, 0.1, n))
    return pd.DataFrame({"x": x, "g": g, "y": y})


def least_deviance(data, columns="xzg", offset=0.0):
    X, ones = np.column_stack([np.ones(len(data)), data[list(columns)]]), np.ones(len(data))
    y, offset = data.y.to_numpy(), np.asarray(offset * ones)
    return 2 * highest.least_loss("InverseGaussian", "log", X, y, ones, offset)


@pytest.fixture
def no_search(monkeypatch):
    """Leave the first fit, but not its refits, at the maximum that its start leads to."""
    monkeypatch.setattr("glmstats.solver.solution.other_maxima", lambda *_: [])


def test_alpha_leaves_a_false_boundary():
    data = counts(28)
    X = np.column_stack([np.ones(50), data.x, data.g])

    def loss(t):
        return -stats.nbinom.logpmf(data.y, np.exp(-t[3]), 1 / (1 + np.exp(t[3] + X @ t[:3]))).sum()

    best = optimize.minimize(loss, [0, 2, 0.5, -3])
    res = gs.glm("y ~ x + g", data, gs.NegativeBinomial())
    assert_allclose([res.llf, res.alpha], [-best.fun, np.exp(best.x[3])], rtol=1e-4)
    assert res.llf > gs.glm("y ~ x + g", data, gs.Poisson()).llf


def test_alpha_leaves_a_false_boundary_among_many_rows():
    data = counts(28)
    many = gs.glm("y ~ x + g", pd.concat([data] * 60, ignore_index=True), gs.NegativeBinomial())
    assert_allclose(many.alpha, gs.glm("y ~ x + g", data, gs.NegativeBinomial()).alpha, rtol=1e-6)


@pytest.mark.parametrize(("seed", "n"), [(80, 30), (394, 100), (20, 15)])
def test_inverse_gaussian_reaches_the_least_deviance(seed, n):
    data = amounts(seed, n)
    assert gs.glm(FORMULA, data, SKEWED).deviance < least_deviance(data) * (1 + 1e-6)


@pytest.mark.parametrize("seed", [30401, 43204, 100523])
def test_random_problem_has_no_higher_maximum(seed):
    certify(problem(seed))


def test_the_certificate_rejects_a_lower_maximum(no_search):
    with pytest.raises(AssertionError, match="higher elsewhere"):
        certify(problem(30401))


@pytest.mark.parametrize("partitions", [0, 3])
def test_many_rows_are_searched_on_a_sketch(partitions):
    data = amounts(80, 30)
    many = pd.concat([data] * 100, ignore_index=True)
    res = gs.glm(FORMULA, dd.from_pandas(many, partitions) if partitions else many, SKEWED)
    assert_allclose(res.deviance, 100 * least_deviance(data), rtol=1e-6)


def test_a_start_at_a_lower_maximum_changes_nothing(monkeypatch):
    data = amounts(80, 30)
    with monkeypatch.context() as patch:
        patch.setattr("glmstats.solver.solution.other_maxima", lambda *_: [])
        lower = gs.glm(FORMULA, data, SKEWED)
    assert lower.deviance > 500
    assert_allclose(lower.fit(start_params=lower.params).deviance, least_deviance(data), rtol=1e-6)


def test_a_family_of_ones_own_is_searched():
    class Wald(gs.Family):
        support, default_link = gs.Support(0, np.inf, closed=False), gs.links.Log

        def variance(self, mu):
            return mu**3

        def unit_deviance(self, y, mu):
            return (y / mu - 1) ** 2 / y

    data = amounts(80, 30)
    assert_allclose(gs.glm(FORMULA, data, Wald()).deviance, least_deviance(data), rtol=1e-6)


def test_a_close_rival_is_told_once_and_saved(tmp_path):
    with pytest.warns(gs.InferenceWarning, match="more than one maximum") as caught:
        res = gs.glm(FORMULA, amounts(80, 30), SKEWED)
    assert len(caught) == 1
    res.save(tmp_path / "model.json")
    for fitted in (res, gs.load(tmp_path / "model.json")):
        assert str(fitted.summary()).count("InferenceWarning: The likelihood has more") == 1


def test_a_model_that_suits_the_data_is_silent():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    with warnings.catch_warnings(action="error"):
        gs.glm("y ~ x", {"x": x, "y": rng.wald(np.exp(0.3 * x), 2)}, SKEWED)


def test_a_tail_that_levels_off_is_no_rival():
    data = {"g": list("aaabbb"), "y": [3, 5, 4, 0.1, 0.2, 1.5]}
    with warnings.catch_warnings(action="error"):
        assert_allclose(gs.glm("y ~ 0 + g", data, gs.Gaussian("log")).params, np.log([4, 0.6]))


def test_submodels_are_at_their_highest_maxima():
    data = amounts(80, 30)
    table = gs.glm(FORMULA, data, SKEWED).drop1()
    least = [least_deviance(data, columns) for columns in ("zg", "xg", "xz")]
    assert_allclose(table["deviance"], least, rtol=1e-5)


def test_profile_limits_are_on_the_highest_branch():
    data = amounts(5, 30)
    res = gs.glm("y ~ x + z", data, SKEWED)
    limits = res.profile("x").conf_int().loc["x"]
    falls = [least_deviance(data, "z", b * data.x) - res.deviance for b in limits]
    assert_allclose(falls, res.scale * stats.t.isf(0.025, 27) ** 2, rtol=1e-3)


@pytest.mark.parametrize("ask", ["drop1", "anova", "profile", "pair"])
def test_a_submodel_that_fits_better_is_an_error(no_search, monkeypatch, ask):
    data = amounts(80, 30)
    res = gs.glm(FORMULA, data, SKEWED)
    monkeypatch.undo()
    small = res.fit_constrained("g = 0") if ask == "pair" else None
    questions = {
        "profile": lambda: res.conf_int(method="profile"),
        "pair": lambda: gs.anova(small, res),
    }
    with pytest.raises(gs.ConvergenceError, match="smaller model fits better") as caught:
        (questions.get(ask) or getattr(res, ask))()
    if ask != "pair":
        mu = np.exp(res.model.exog @ caught.value.params)
        assert ((data.y / mu - 1) ** 2 / data.y).sum() < res.deviance


LINKS = ["log", "identity", "sqrt", "inverse", "1/mu^2"]
PROBABILITIES = ["logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity", "sqrt"]


@pytest.mark.parametrize(
    "family",
    [
        *(gs.Tweedie(link, p) for link in LINKS for p in (0, 1, 1.5, 2, 3)),
        *(gs.NegativeBinomial(link, alpha) for link in LINKS[:3] for alpha in (0, 2)),
        *(gs.Binomial(link) for link in PROBABILITIES),
    ],
    ids=repr,
)
def test_a_family_is_concave_when_it_says_so(family):
    is_binary = family.support.high == 1
    means = np.linspace(0.01, 0.99, 40) if is_binary else np.geomspace(1e-2, 1e2, 40)
    responses = np.array([-1e4, 0, 1e-4, 1, 1e4])
    eta = np.sort(family.link(means))
    bends = []
    for y in responses[family.support.holds(responses)]:
        slopes = np.diff(family.unit_deviance(np.full(40, y), family.link.inverse(eta)))
        slopes /= np.diff(eta)
        bends.append((np.diff(slopes) / np.abs(slopes).max()).min())
    assert family.is_concave == (min(bends) > -1e-9)


def test_a_concave_likelihood_is_not_searched(monkeypatch):
    monkeypatch.setattr(search, "sketch", None)
    assert gs.glm(FORMULA, amounts(0, 30), gs.Gamma("log")).drop1()["pvalue"].notna().all()
