"""The figures draw the numbers that the results report."""

import sys
import warnings

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import glmstats as gs
from validation.diagnostics.study import CORRECT

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def rows(name, n=200):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=n), rng.integers(3, size=n)
    y = CORRECT[name][1](rng, 0.4 * x + 0.3 * (g - 1), x)
    return pd.DataFrame({"y": y, "x": x, "g": np.array(list("abc"))[g], "f": 1 + g % 2})


def fit(name, data=None, formula="y ~ x + g", **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GLMWarning)
        return gs.glm(formula, rows(name) if data is None else data, CORRECT[name][0], **options)


def texts(drawn):
    return [text.get_text() for text in drawn.figure.findobj(Text)]


@pytest.mark.parametrize(
    "name",
    ["Binomial, 0/1", "Negative binomial", "Quasi-Poisson", "Tweedie", "Multinomial", "Ordinal"],
)
def test_every_plot_draws_for_every_kind_of_family(name):
    res = fit(name)
    assert all(ax.has_data() for ax in res.plot_diagnostics().axes)
    figure, (a, b, c, d, e, f) = plt.subplots(1, 6)
    assert res.plot_coefficients(ax=a) is a
    assert res.plot_effects("x", ax=b) is b
    assert res.plot_calibration(ax=c) is c
    assert res.plot_partial_residuals("g", ax=d) is figure
    assert res.plot_profile(res._fit.spec.names[1], ax=e) is e
    assert res.get_influence().plot_index(ax=f) is figure
    assert all(ax.has_data() for ax in figure.axes)
    assert len(plt.get_fignums()) == 2


def test_the_forest_shows_the_ratios_and_their_limits():
    res = fit("Poisson")
    ax, table = res.plot_coefficients(["g", "x"], exponentiate=True), res.tidy(exponentiate=True)
    table = table.loc[[label.get_text() for label in ax.get_yticklabels()]]
    assert list(table.index) == ["g[T.b]", "g[T.c]", "x"]
    assert_allclose(ax.lines[1].get_xdata(), table["estimate"])
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, table[["conf_low", "conf_high"]])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Rate ratio, with 95% interval")


def test_the_forest_marks_infinite_and_aliased_coefficients():
    data = rows("Poisson").assign(y=lambda d: d["y"].mask(d["g"] == "c", 0))
    ax = fit("Poisson", data, "y ~ x + I(2 * x) + g").plot_coefficients()
    assert {"aliased", "−∞"} <= set(texts(ax))
    assert [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "<"] == [3]
    assert np.isfinite(ax.get_xlim()).all()


def test_effect_curves_are_the_average_predictions():
    res, at = fit("Binomial, 0/1"), {"x": [-1.0, 0.0, 2.0]}
    ax = res.plot_effects("x", by="g", at=at)
    table = res.average_predictions({"g": list("abc"), **at})
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), table["estimate"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [table["conf_low"][0], table["conf_high"][2]])


def test_a_column_outside_the_model_splits_the_rows():
    res = fit("Poisson", formula="y ~ x")
    assert {"a", "b", "c"} <= set(texts(res.plot_effects("x", by="g")))


def test_classes_in_groups_get_a_panel_each_that_holds_its_curves():
    figure = fit("Ordinal").plot_effects("x", by="g")
    assert [ax.get_title() for ax in figure.axes] == ["g = a", "g = b", "g = c"]
    for ax in figure.axes:
        pi, (low, high) = np.array([line.get_ydata() for line in ax.lines]), ax.get_ylim()
        assert_allclose(pi.sum(axis=0), 1)
        assert low < pi.min() < pi.max() < high


@pytest.mark.parametrize("name", ["Binomial, 0/1", "Gamma"])
def test_calibration_shows_the_means_by_quantile(name):
    data = rows(name)
    res = fit(name, data)
    means = data.assign(mu=res.mu).groupby(pd.qcut(res.mu, 5), observed=True)[["mu", "y"]].mean()
    assert_allclose(res.plot_calibration(5).lines[0].get_xydata(), means)


def test_partial_residuals_add_the_whole_component():
    data = rows("Gaussian")
    res = fit("Gaussian", data, "y ~ x + I(x**2) + g")
    square = res.params["I(x ** 2)"] * data["x"] ** 2
    for focus, x, part in [
        ("x", data["x"], square + res.params["x"] * data["x"]),
        (2, data["x"] ** 2, square),
    ]:
        points = res.plot_partial_residuals(focus).axes[0].collections[0].get_offsets()
        assert_allclose(points, np.column_stack([x, part + res.resid_working]), atol=1e-12)


def test_a_profile_crosses_the_line_at_its_limits():
    res = fit("Poisson")
    ax = res.plot_profile("x")
    limits = res.conf_int(method="profile").loc["x"].to_numpy()
    assert_allclose(np.interp(limits, *ax.lines[0].get_data()), ax.lines[-1].get_ydata(), rtol=1e-3)


def test_frequencies_draw_as_repeated_rows():
    data = rows("Poisson")
    both = (
        fit("Poisson", data, freq_weights="f"),
        fit("Poisson", data.loc[data.index.repeat(data["f"])]),
    )
    assert_allclose(
        *(r.plot_diagnostics().axes[0].collections[0].get_offsets() for r in both), atol=1e-7
    )


def test_many_rows_make_few_points_and_keep_the_outlier():
    data = rows("Gaussian", 100_000)
    data.loc[777, "y"] = 40
    figure = fit("Gaussian", data).plot_diagnostics()
    for ax in figure.axes:
        assert sum(len(points.get_offsets()) for points in ax.collections) < 12_000
    assert figure.axes[0].collections[0].get_offsets()[:, 1].max() > 35
    assert "777" in texts(figure)


def test_labels_stay_text():
    data = rows("Multinomial").rename(columns={"x": "$x^$"})
    data["y"] = data["y"].map({0: "_a", 1: r"$\bad$", 2: "_nolegend_"})
    data["g"] = data["g"].map({"a": "$0_$5", "b": "_b", "c": "c"})
    res = fit("Multinomial", data.set_axis([f"${i}^$" for i in data.index]), "y ~ `$x^$` + g")
    effects = res.plot_effects("g")
    others = res.plot_coefficients(), res.plot_partial_residuals("$x^$"), res.plot_diagnostics()
    for drawn in (effects, *others):
        drawn.figure.draw_without_rendering()  # bad mathematics would raise
    assert [t.get_text() for t in effects.get_legend().get_texts()] == [
        r"\$\bad\$",
        "_a",
        "_nolegend_",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.plot_coefficients("xx"), "Did you mean 'x'"),
        (lambda r: r.plot_partial_residuals("xx"), "Did you mean 'x'"),
        (lambda r: r.plot_partial_residuals(9), "no column 9"),
        (lambda r: r.plot_effects("xx"), "Did you mean 'x'"),
        (lambda r: r.plot_effects("g", at={"x": [0, 1]}), "several values"),
        (lambda r: r.plot_effects("g", by="x", at={"x": range(50)}), "too many"),
        (lambda r: r.plot_effects("x", by="g", ax=plt.gca()), "panel for each"),
        (lambda r: r.plot_profile(ax=plt.gca()), "one profile"),
        (lambda r: r.plot_calibration(0), "groups"),
    ],
)
def test_a_bad_request_says_what_to_change(call, message):
    with pytest.raises(gs.InputError, match=message):
        call(fit("Ordinal"))


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"glmstats\[plot\]"):
        fit("Poisson").plot_coefficients()
