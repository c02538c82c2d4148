"""The results of a family with two equations give a right answer, or refuse."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from tests.families.test_two_parts import DATA, RES, THETA, V, X, Z, fit

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def cells(document):
    return {row[0]: row[1:] for row in document.tables[-1].data}


def test_the_summary_has_each_formula_and_a_block_for_each_equation():
    summary = RES.summary()
    assert summary.subtitle == "y ~ x + g; sigma ~ z + g"
    rows = summary.tables[1].rows
    assert (rows[0], rows[5]) == (["mean, identity link"], ["sigma, log link"])
    assert "Dispersion" not in str(summary)
    assert_allclose(RES.summary2().tables[1]["Coef."], THETA, atol=1e-8)


def test_only_the_first_equation_is_exponentiated():
    summary, table = RES.summary(exponentiate=True), gs.compare(RES, exponentiate=True, digits=4)
    for shown in map(cells, (summary, table)):
        assert (shown["x"][0], shown["sigma_z"][0]) == (
            f"{np.exp(THETA[1]):.4f}",
            f"{THETA[5]:.4f}",
        )
    assert "sigma, log link, on the link scale" in cells(summary)
    assert "after the first stay on the link scale" in table.notes[0]
    ax = RES.plot_coefficients(exponentiate=True)
    assert_allclose(ax.lines[1].get_xdata(), np.exp(THETA[1:4]))
    with pytest.raises(gs.InputError, match="'sigma_z' is not in the first equation"):
        RES.plot_coefficients(["x", "sigma_z"], exponentiate=True)


@pytest.mark.parametrize("wide", [False, True])
def test_compare_lines_up_the_means_and_tells_the_equations_terms_apart(wide):
    table = gs.compare(RES, gs.glm("y ~ x", DATA), keep=["x", "sigma_g"], show=None, wide=wide)
    names = [row[0] for row in table.tables[0].rows[:5]]
    assert names == ["x", "sigma, log link", "sigma_g[T.b]", "sigma_g[T.c]", "Response"]
    assert all(cells(table)["x"])


def test_the_forest_has_a_later_term():
    ax, margin = RES.plot_coefficients("sigma_z"), 1.959964 * V[5, 5] ** 0.5
    ends = ax.collections[0].get_segments()[0][:, 0]
    assert_allclose(ends, [THETA[5] - margin, THETA[5] + margin], 1e-5)


def test_the_model_predicts_both_equations():
    for exog in (None, RES.exog):
        assert_allclose(RES.model.predict(THETA, exog), X @ THETA[:4])
        both = RES.model.predict(THETA, exog, which="linear")
        assert_allclose(both, np.column_stack([X @ THETA[:4], Z @ THETA[4:]]))
    assert (RES.model.df_model, RES.model.df_resid) == (6, 392)
    assert (RES.k_constant, fit("y ~ 0 + x").k_constant) == (1, 0)
    res = fit(sigma="~ offset(log(t))")
    with pytest.raises(gs.InputError, match="offset of sigma"):
        res.model.predict(res.params, res.exog)


def test_add1_keeps_the_later_formulas():
    assert RES.add1("t").deviance["t"] == pytest.approx(fit("y ~ x + g + t").deviance)


def test_residuals_and_their_plots():
    error = DATA.y - X @ THETA[:4]
    z = error / np.exp(Z @ THETA[4:])
    assert_allclose(RES.resid_pearson, z, atol=1e-7)
    first, _, _ = RES.plot_diagnostics().axes
    assert_allclose(first.collections[0].get_offsets()[:, 1], z, atol=1e-7)
    (_, low), (_, high) = RES.plot_calibration(2).collections[0].get_segments()[0]
    lower = error[RES.mu <= np.median(RES.mu)]
    assert high - low == pytest.approx(2 * 1.959964 * np.linalg.norm(lower) / len(lower))
    with pytest.raises(gs.InputError, match="LocationScale family has no partial residuals"):
        RES.plot_partial_residuals("x")
