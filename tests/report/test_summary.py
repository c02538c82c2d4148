import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats import datasets, glm
from glmstats.report import numbers

BIRTHS, CARS, HOMES = map(datasets.load, ["birthwt", "insurance", "housing"])
CHINESE = BIRTHS.assign(
    吸烟=BIRTHS.smoke.map({0: "否", 1: "每天吸烟"}),
    年龄=BIRTHS.age,
    体重=BIRTHS.low.map({0: "正常", 1: "偏低"}),
)
LONG = "the_weight_of_the_mother_in_pounds_at_her_last_menstrual_period_before_this_pregnancy"
MODELS = {
    "logistic": lambda: glm("low ~ lwt + smoke * race", BIRTHS, gs.Binomial()),
    "huge": lambda: glm("I(bwt * 1e12) ~ I(lwt / 1e90) + I(-age * 1e120)", BIRTHS),
    "tiny": lambda: glm("bwt ~ lwt * race", BIRTHS, gs.InverseGaussian()),
    "counts": lambda: glm("mdvis ~ lncoins + disea", datasets.load("randhie"), gs.Poisson()),
    "alpha": lambda: glm("Claims ~ Age", CARS, gs.NegativeBinomial(), offset=CARS.Holders / 1e3),
    "classes": lambda: glm("race ~ lwt + smoke", BIRTHS, gs.Multinomial(reference="other")),
    "ordered": lambda: glm("Sat ~ Infl * Cont", HOMES, gs.Ordinal(), freq_weights="Freq"),
    "long term": lambda: glm(f"bwt ~ {LONG} * race", BIRTHS.rename(columns={"lwt": LONG})),
    "long response": lambda: glm(f"{LONG} ~ age", BIRTHS.rename(columns={"lwt": LONG})),
    "Chinese": lambda: glm("体重 ~ 吸烟 * 年龄 + race", CHINESE, gs.Binomial()),
    "long Chinese": lambda: glm(f"low ~ {'龄' * 45}", BIRTHS.rename(columns={"age": "龄" * 45})),
}


def width(text):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def facts(res):
    """Read the pairs above the coefficients back from the printed text."""
    lines = str(res.summary()).split("\n\n")[1].splitlines()
    cells = [cell for line in lines for cell in re.split(" {2,}", line.strip())]
    return dict(zip(cells[::2], cells[1::2], strict=True))


def figures(text, name):
    line = next(line for line in str(text).splitlines() if line.startswith(f"{name} "))
    return [float(cell.lstrip("<")) for cell in line.removeprefix(name).split()]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("exponentiate", [False, True])
def test_fits_in_80_columns(name, exponentiate):
    text = str(MODELS[name]().summary(exponentiate=exponentiate))
    assert max(map(width, text.splitlines())) <= 80


@pytest.mark.parametrize("name", ["logistic", "huge", "tiny", "counts", "classes", "ordered"])
def test_prints_the_estimates_to_three_digits(name):
    res = MODELS[name]()
    rows = [row[1:] for row in res.summary(alpha=0.1).tables[1].rows if len(row) > 1]
    printed, exact = pd.DataFrame(rows).replace("<1e-300", 0).astype(float), res.tidy(alpha=0.1)
    assert_allclose(printed[[0, 1, 4, 5]], exact.iloc[:, [0, 1, 4, 5]], rtol=0.005)
    assert_allclose(printed[2], exact.statistic, atol=0.005)
    assert_allclose(printed[3], exact.pvalue, atol=0.0005)


def test_shows_the_model_and_its_fit():
    data = BIRTHS.assign(lwt=BIRTHS.lwt.mask(BIRTHS.index < 7))
    res = glm("low ~ lwt", data, gs.Binomial("probit"))
    text, shown = str(res.summary()), facts(res)
    assert text.splitlines()[:2] == ["Binomial regression, probit link", "low ~ lwt"]
    assert (shown["Rows used"], shown["Rows dropped"]) == ("182", "7")
    assert "lwt (7)" in text
    assert shown["Event"] == "1 (against 0)"
    assert shown["Dispersion"] == "1 (fixed)"
    assert shown["Converged"].startswith("yes")
    printed = [float(shown[key]) for key in ("Deviance", "Null deviance", "Log-likelihood", "AIC")]
    assert_allclose(printed, [res.deviance, res.null_deviance, res.llf, res.aic], atol=0.005)


def test_says_which_level_is_which():
    assert facts(MODELS["Chinese"]())["Event"] == "正常 (against 偏低)"
    assert facts(MODELS["classes"]())["Reference"] == "other"
    assert facts(MODELS["ordered"]())["Levels"] == "Low < Medium < High"
    assert re.findall("race = (.*)", str(MODELS["classes"]().summary())) == ["white", "black"]


def test_shows_what_else_was_estimated():
    counts, amounts = MODELS["alpha"](), glm("bwt ~ lwt", BIRTHS, gs.Gamma())
    assert_allclose(float(facts(counts)["Alpha"].split()[0]), counts.alpha, rtol=1e-4)
    assert_allclose(float(facts(amounts)["Dispersion"]), amounts.scale, rtol=0.005)
    assert "P>|t|" in str(amounts.summary())
    assert "P>|z|" in str(counts.summary())


def test_chinese_labels_keep_the_columns_aligned():
    _, above, table, _ = str(MODELS["Chinese"]().summary()).split("\n\n")
    rows = [line for line in table.splitlines() if not line.startswith("-")][1:]
    edges = {tuple(width(row[: m.end()]) for m in re.finditer(r"\S+", row))[1:] for row in rows}
    assert len(rows) == 6
    assert len(edges) == 1
    assert len({width(line) for line in above.splitlines()[:4]}) == 1


@settings(max_examples=100, derandomize=True)
@given(st.floats(0, 1) | st.floats(0, 0.002))
def test_a_p_value_is_never_zero(p):
    text = numbers.pvalue(p)
    assert float(text.lstrip("<")) > 0
    assert p < float(text[1:]) if text[0] == "<" else abs(float(text) - p) <= min(5.1e-4, p / 2)


@settings(max_examples=200, derandomize=True)
@given(st.floats(-1e300, 1e300) | st.floats(-2, 2) | st.floats(-1e8, 1e8))
def test_a_number_keeps_three_digits_in_ten_characters(x):
    assert len(numbers.number(x)) <= 10
    assert float(numbers.number(x)) == pytest.approx(x, rel=0.005, abs=0)


@pytest.mark.parametrize("form", ["as_text", "as_markdown", "as_html", "as_latex"])
def test_a_p_value_that_underflows_is_printed_as_a_bound(form):
    res = MODELS["counts"]()
    text = getattr(res.summary(), form)()
    assert res.pvalues["disea"] == 0
    assert "1e-300" in text
    assert not re.search(r"\b0\.000\b", text)


def test_an_odds_ratio_is_the_cross_product_with_woolfs_interval():
    (a, b), (c, d) = counts = pd.crosstab(BIRTHS.smoke, BIRTHS.low).to_numpy()
    text = glm("low ~ smoke", BIRTHS, gs.Binomial()).summary(exponentiate=True)
    expected = (
        a * d / (b * c) * np.exp(np.array([0, -1.959964, 1.959964]) * np.sum(1 / counts) ** 0.5)
    )
    ratio, *_, low, high = figures(text, "smoke")
    assert_allclose([ratio, low, high], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "heading"),
    [
        (gs.Binomial(), "odds ratio"),
        (gs.Binomial("log"), "risk ratio"),
        (gs.Binomial("probit"), "exp(coef)"),
        (gs.Poisson(), "rate ratio"),
        (gs.Gaussian("log"), "mean ratio"),
    ],
)
def test_a_ratio_is_called_what_it_is(family, heading):
    assert heading in str(glm("low ~ smoke", BIRTHS, family).summary(exponentiate=True))


def test_cut_points_are_not_exponentiated():
    res = MODELS["ordered"]()
    text = res.summary(exponentiate=True)
    assert_allclose(figures(text, "Low/Medium")[0], res.params["Low/Medium"], atol=1e-4)
    assert_allclose(figures(text, "Cont[T.High]")[0], np.exp(res.params["Cont[T.High]"]), atol=1e-4)


@pytest.mark.parametrize(
    ("term", "warning", "cell"),
    [
        ("I(2 * lwt)", gs.AliasingWarning, "aliased"),
        ("I(bwt < 1500)", gs.SeparationWarning, "+inf"),
    ],
)
def test_repeats_the_warnings_of_the_fit(term, warning, cell):
    with pytest.warns(warning) as caught:
        res = glm(f"low ~ lwt + {term}", BIRTHS, gs.Binomial())
    text = " ".join(str(res.summary()).split())
    assert f"{term} {cell}" in text
    assert str(caught[0].message) in text


def test_prints_itself_in_a_terminal_and_a_notebook():
    summary = glm("Claims ~ Age + Group", CARS, gs.Poisson()).summary(title="Claims & cars")
    assert repr(summary) == str(summary) == summary.as_text()
    assert summary._repr_html_() == summary.as_html()
    assert "Claims &amp; cars" in summary.as_html()
    assert "Group[T.&gt;2l]" in summary.as_html()
