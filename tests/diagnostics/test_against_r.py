"""Influence measures and tests of fit against validation/diagnostics/answers.json."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs

FROZEN = json.loads((Path(__file__).parents[2] / "validation/diagnostics/answers.json").read_text())
DATA, R = pd.DataFrame(FROZEN["data"]).rename(columns={"class": "k"}), FROZEN["answers"]
MODELS = {
    "gaussian": ("real ~ x + z + g", gs.Gaussian(), "w"),
    "zero_weights": ("real ~ x + z + g", gs.Gaussian(), "w0"),
    "logit": ("event ~ x + z + g", gs.Binomial(), None),
    "cloglog": ("event ~ x * g + z", gs.Binomial("cloglog"), None),
    "trials": ("share ~ x + z + g", gs.Binomial(), "w"),
    "probit": ("share ~ x + z + g", gs.Binomial("probit"), "w"),
    "poisson": ("count ~ x + z + g + offset(log(t))", gs.Poisson(), None),
    "aliased": ("count ~ x + z + I(x - z) + g", gs.Poisson(), None),
    "quasi": ("count ~ poly(x, 2) + z + g", gs.QuasiPoisson(), None),
    "negative_binomial": ("count ~ x + z + g", gs.NegativeBinomial(), None),
    "gamma": ("amount ~ x + z + g", gs.Gamma("log"), "w"),
    "inverse_gaussian": ("amount ~ x + z + g", gs.InverseGaussian("log"), None),
    "tweedie": ("cost ~ x + z + g", gs.Tweedie(var_power=1.5), None),
    "multinomial": ("k ~ x + z + g", gs.Multinomial(), None),
    "ordinal": ("k ~ x + z + g", gs.Ordinal(), None),
}


@cache
def fitted(name):
    formula, family, weights = MODELS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.AliasingWarning)
        return gs.glm(formula, DATA, family, var_weights=weights)


def having(key):
    return pytest.mark.parametrize("name", [name for name in R if key in R[name]])


def agree(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


@having("rstudent")
def test_influence(name):
    res, r = fitted(name), R[name]
    rows = (DATA["w0"] > 0).to_numpy() if name == "zero_weights" else slice(None)
    influence = res.get_influence()
    agree(influence.hat_matrix_diag[rows], r["hat"])
    agree(influence.cooks_distance[0][rows], r["cooks"])
    agree(influence.dfbetas[rows][:, res.params.notna()], r["dfbetas"])
    agree(influence.resid_studentized[rows], r["pearson"])
    agree(influence.resid_studentized_deviance[rows], r["rstandard"])
    # rstudent knows that the dispersion is 1 only for the binomial and Poisson families.
    sigma = 1.0
    if name == "negative_binomial":
        sigma = np.sqrt((res.deviance - np.square(r["rstandard"])) / (res.df_resid - 1))
    agree(influence.resid_studentized_external[rows] / sigma, r["rstudent"])


@having("d_params")
def test_influence_of_classes(name):
    influence, r = fitted(name).get_influence(), R[name]
    agree(influence.hat_matrix_diag, r["hat"])
    agree(influence.d_params, r["d_params"])
    agree(influence.cooks_distance[0], r["cooks"])


@having("vif")
def test_vif(name):
    # polr's Hessian comes from differences with a step of 0.001.
    assert_allclose(fitted(name).vif(), R[name]["vif"], rtol=1e-5 if name == "ordinal" else 1e-7)


@having("link")
def test_link(name):
    agree(fitted(name).link_test().statistic, R[name]["link"])


@having("quantile")
def test_quantile_residuals(name):
    agree(fitted(name).resid_quantile(), R[name]["quantile"])


@having("dean")
def test_overdispersion(name):
    agree(fitted(name).overdispersion_test().statistic, R[name]["dean"])


@having("zeros")
def test_zeros(name):
    test = fitted(name).zero_inflation_test()
    agree([test.observed, test.expected, test.statistic], R[name]["zeros"])


@having("auc")
def test_binary_forecasts(name):
    res, r = fitted(name), R[name]
    test = res.hosmer_lemeshow()
    agree([res.auc(), res.brier_score(), test.statistic], [r["auc"], r["brier"], r["hosmer"]])
    assert test.df == 8
    assert res.classification_table(0.4).to_numpy().tolist() == r["table"]


@pytest.mark.parametrize(
    ("name", "auc", "df"), [("multinomial", "hand_till", 6), ("ordinal", "harrell", 7)]
)
def test_class_forecasts(name, auc, df):
    res, r = fitted(name), R[name]
    test = res.hosmer_lemeshow(5)
    agree([res.auc(), res.brier_score(), test.statistic], [r[auc], r["brier"], r["hosmer"]])
    assert test.df == df
