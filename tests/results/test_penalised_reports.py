"""A penalised fit's tables and plots hold its own estimates, and no errors, tests or limits."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from validation.toolbox.frozen import DATA, R

matplotlib.use("agg")

GLMNET = next(r for r in R["glmnet"] if (r["family"], r["L1_wt"]) == ("poisson", 1))
B = np.array(GLMNET["coef"])
X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])
MU, Y = np.exp(X @ B + DATA.o), DATA[GLMNET["y"]]
MODEL = gs.GLM.from_formula(
    f"{GLMNET['y']} ~ x + z + g", DATA, gs.Poisson(), offset="o", freq_weights="w"
)
RES = MODEL.fit_regularized(GLMNET["alpha"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(params=["fitted", "loaded"])
def res(request, tmp_path):
    RES.save(tmp_path / "model.json")
    return RES if request.param == "fitted" else gs.load(tmp_path / "model.json")


def cells(document):
    return {row[0]: row[1:] for row in document.tables[-1].data}


def test_tidy(res):
    for table, expected in ((res.tidy(), B), (res.tidy(exponentiate=True), np.exp(B))):
        assert_allclose(table.pop("estimate"), expected, atol=1e-5)
        assert table.isna().all(axis=None)


def test_relativities(res):
    table = res.relativities({"g": "b"})
    assert_allclose(table.relativity["g"], np.exp(np.array([0, *B[3:]]) - B[3]), atol=1e-5)
    assert table.loc[~table.base, ["conf_low", "conf_high", "pvalue"]].isna().all(axis=None)


def test_actual_against_expected():
    table = RES.actual_vs_expected("g")
    assert_allclose(table.actual, (DATA.w * Y).groupby(DATA.g).sum())
    assert_allclose(table.expected, (DATA.w * MU).groupby(DATA.g).sum(), 1e-5)


def test_the_history_ends_at_the_penalised_minimum():
    deviance = 2 * DATA.w @ (stats.poisson.logpmf(Y, Y) - stats.poisson.logpmf(Y, MU))
    penalty = 2 * DATA.w.sum() * GLMNET["alpha"] * np.abs(B[1:]).sum()
    assert_allclose(RES.fit_history["params"][-1], B, atol=1e-6)
    assert RES.fit_history["deviance"][-1] == pytest.approx(deviance + penalty)


@pytest.mark.parametrize("show", ["se", "ci", "t", "p"])
def test_compare_shows_the_penalty_and_no_stars_or_errors(res, show):
    alone = gs.compare(res, stars=True, show=show)
    beside = gs.compare(MODEL.fit(), res, stars=True, show=show)
    assert cells(alone)["x"] == cells(beside)["x"][1:] == [f"{B[1]:.3f}"]
    assert cells(beside)["x"][0].endswith("***")
    assert cells(beside)["Penalty"] == ["", "lasso"]
    assert [row[2] for row in beside.tables[0].rows if not row[0]] == [""] * 5
    assert alone.notes == ["Standard errors: none (the penalty invalidates them)."]
    assert "none (the penalty invalidates them) in (2)" in beside.notes[-1]


def test_the_forest_has_points_alone(res):
    ax = res.plot_coefficients(exponentiate=True)
    assert_allclose(ax.lines[1].get_xdata(), np.exp(B[1:]), atol=1e-5)
    assert not any(len(segment) for segment in ax.collections[0].get_segments())
    assert ax.get_xlabel() == "Rate ratio, penalised"
    with pytest.raises(gs.InputError, match="penalty biases"):
        res.plot_coefficients(method="profile")


def test_effects_are_curves_without_bands():
    ax = RES.plot_effects("x")
    x, y = ax.lines[0].get_data()
    rest = np.average(MU * np.exp(-B[1] * DATA.x), weights=DATA.w)
    assert_allclose(y, rest * np.exp(B[1] * x), 1e-5)
    assert not any(len(path) for band in ax.collections for path in band.get_paths())


def test_residual_plots_have_no_leverages():
    titles = [ax.get_title() for ax in RES.plot_diagnostics().axes]
    assert titles == ["Residuals against the fit", "Normal quantiles", "Spread against the fit"]
    x, y = RES.plot_partial_residuals("x").axes[0].lines[0].get_data()
    assert_allclose(y, B[1] * x, atol=1e-5)


def test_calibration_bars_of_a_weighted_sample_use_the_rows_own_variance():
    model = gs.GLM.from_formula("count ~ x", DATA, gs.Poisson(), sample_weights="w")
    plain, free = (r.plot_calibration(4) for r in (model.fit(), model.fit_regularized(0)))
    assert_allclose(*(ax.collections[0].get_segments() for ax in (plain, free)), 1e-6)


def test_separation_is_shown_and_not_blamed_for_the_missing_errors():
    data = DATA.assign(event=DATA.event * (DATA.g != "c"))
    with pytest.warns(gs.SeparationWarning):
        res = gs.GLM.from_formula("event ~ x + g", data, gs.Binomial()).fit_regularized({"x": 9})
    summary = res.summary()
    assert cells(summary)["g[T.c]"] == ["-inf", "unpenalised"]
    assert summary.tables[0].data[0][-2:] == ["Non-zero slopes", "2"]
    assert summary.notes[-1].startswith("SeparationWarning")
    shares = [point for line in res.plot_effects("g").lines for point in line.get_ydata()]
    assert_allclose(shares, data.groupby("g").event.mean())


def test_classes_have_their_blocks():
    res = gs.GLM.from_formula("rating ~ x", DATA, gs.Multinomial()).fit_regularized(0.03)
    assert [k for k, row in cells(res.summary()).items() if not row] == [
        f"rating = {level}" for level in (2, 3, 4)
    ]
    assert isinstance(res.tidy().index, pd.MultiIndex)


@pytest.mark.parametrize(
    "name", ["bse", "pvalues", "conf_int", "lr_test", "anova", "get_margeff", "plot_profile"]
)
def test_inference_is_refused(res, name):
    assert not hasattr(res, name)
    with pytest.raises(gs.InputError, match="penalty biases"):
        getattr(res, name)


def test_nested_tests_are_refused():
    with pytest.raises(gs.InputError, match="penalty biases"):
        gs.anova(RES, MODEL.fit())
