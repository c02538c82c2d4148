"""What the user wrote is what is fitted, and a row predicts the same in any batch."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from validation.formulas.cases import CASES, HERE, table

DATA = table()
ANSWERS = json.loads((HERE / "answers.json").read_text())


def poisson(formula, data=DATA, **options):
    return gs.glm(formula, data, gs.Poisson(), **options)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("formula", CASES)
def test_against_r(formula, dtype, tmp_path):
    data, right = DATA.astype({"dose": dtype}), ANSWERS[formula]
    res = gs.glm(formula, data, CASES[formula][1])
    assert_allclose(res.deviance, right["deviance"], 1e-9)
    assert_allclose(np.sort(res.params), np.sort(right["params"]), 1e-6, 1e-9)
    res.save(tmp_path / "model.json")
    for model in (res, gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        alone = [model.predict(data.iloc[[i]]).item() for i in range(8)]
        assert_allclose(alone, right["fitted"], 1e-7)


@pytest.mark.parametrize("formula", CASES)
def test_dask_agrees_or_refuses_a_summary(formula):
    lazy = dd.from_pandas(DATA.astype({"dose": "float32"}).sort_values("x", ignore_index=True), 3)
    if any(word in formula for word in ("quantile", "mean", "median", "breaks=3")):
        with pytest.raises(gs.FormulaError, match="depends on the other rows"):
            gs.glm(formula, lazy, CASES[formula][1])
    else:
        res = gs.glm(formula, lazy, CASES[formula][1])
        assert_allclose(np.sort(res.params), np.sort(ANSWERS[formula]["params"]), 1e-6, 1e-9)


@pytest.mark.parametrize(
    "terms", ["0 + flag", "flag / x", "flag * old * g + I(x * a)", "0 + flag + I(x)"]
)
@pytest.mark.parametrize("large", [False, True])
def test_a_boolean_is_a_factor_of_two_labels(terms, large, request):
    if large:
        request.getfixturevalue("small_blocks")
    labelled = DATA.assign(flag=np.where(DATA.flag, "yes", "no"), old=DATA.old.astype("category"))
    ours, theirs = (poisson(f"y ~ {terms}", data) for data in (DATA, labelled))
    assert_allclose(ours.params, theirs.params, atol=1e-9)
    assert_allclose(ours.anova(type=3).statistic, theirs.anova(type=3).statistic, 1e-7)
    assert_allclose(ours.get_margeff().margeff, theirs.get_margeff().margeff, 1e-7)
    assert_allclose(ours.relativities().relativity, theirs.relativities().relativity, 1e-7)
    assert_allclose(ours.predict(DATA.astype({"flag": int})), theirs.fittedvalues)


def test_the_names_of_a_boolean():
    assert list(poisson("y ~ flag * x").params.index) == ["Intercept", "flag", "x", "flag:x"]
    assert list(poisson("y ~ 0 + flag").params.index) == ["flag[False]", "flag[True]"]
    with pytest.raises(gs.DataError, match=r"0\.5"):
        poisson("y ~ flag").predict({"flag": [0.5]})


def test_the_response_keeps_the_order_that_it_is_given():
    by_family = gs.glm("g ~ x", DATA, gs.Ordinal(levels=list("bca")))
    assert_allclose(
        gs.glm("C(g, levels=['b', 'c', 'a']) ~ x", DATA, gs.Ordinal()).params, by_family.params
    )
    by_family = gs.glm("g ~ x", DATA, gs.Multinomial(reference="c"))
    assert_allclose(
        gs.glm("C(g, Treatment('c')) ~ x", DATA, gs.Multinomial()).params, by_family.params
    )


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("C(g, Sum)", gs.Multinomial(), "only a term"),
        ("C(g, levels=['a', 'b'])", gs.Multinomial(), "holds 'c'"),
        ("C(g, Treatment('z'))", gs.Multinomial(), "no level 'z'"),
        ("C(g, Treatment('b'))", gs.Multinomial(reference="c"), "two references"),
        ("C(k, Treatment(6))", gs.Ordinal(), "ordered classes"),
        ("C(k, levels=[8, 6, 4])", gs.Ordinal(levels=[4, 6, 8]), "one order"),
        ("offset(y)", gs.Poisson(), "not a response"),
    ],
)
def test_no_argument_of_the_response_is_ignored(left, family, message):
    with pytest.raises(gs.InputError, match=message):
        gs.glm(f"{left} ~ x", DATA, family)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x - offset(log(t))", r"offset\(-log"),
        ("I(x + offset(t))", "term by itself"),
        ("offset(x, t)", "one argument"),
        ("I(x, a)", "one argument"),
        ("np.maximum(x, a, b)", "too many"),
        ("sqrt(x, a)", "too many"),
        ("np.log(x, where=flag)", "no argument 'where'"),
        ("max(x, 3)", "pmax"),
        ("ns(x, df=5, knots=[4])", "either df or knots"),
        ("ns(x, df=0)", "at least 1"),
        ("ns(x, 2.5)", "whole number"),
        ("ns(x, Boundary.knots=c(1, 9))", "lower_bound"),
        ("bs(x, df=2)", "at least 3"),
        ("poly(k, 3)", "distinct values"),
        ("poly(x, a)", "whole number"),
        ("C(k, [8, 6, 4])", "levels="),
        ("C(g, levels='abc')", "list of values"),
        ("C(g, levels=['a', 'a', 'b', 'c'])", "twice"),
        ("C(g, Treatment('z'))", "no level 'z'"),
        ("C(k, Treatment('6'))", "given text"),
        ("relevel(factor(k), ref=2)", "place among"),
        ("C(g, sum)", "must be contrasts"),
        ("C(g, {'u': [1, 0, -1], 'v': [0, 1, -1, 7]})", "must be contrasts"),
        ("C(g, Poly(scores=['a', 'b', 'c']))", "3 scores"),
        ("I(k == '4')", "text with numbers"),
        ("I(~x > 0)", "in brackets"),
        ("I(k & flag)", "in brackets"),
        ("I(x * c(1, 2))", "2 values"),
        ("I(x / T)", "no column 'T'"),
        ("x + k == 4", r"I\(x > 2\)"),
        ("!flag", "~flag"),
        ("(x - 1) * g", "joins a number"),
        ("(x + a)^0", "whole order"),
        ("as.numeric(factor(g))", "cat.codes"),
        ("is.na(x)", "isna"),
        ("interaction(g, flag)", "a:b"),
        ("rcs(x, 4)", r"ns\(x"),
        ("log(d$x)", "without the table"),
        ("x a", "backticks"),
        ("log(x", "never closed"),
    ],
)
def test_what_cannot_be_obeyed_gets_the_right_spelling(terms, message):
    with pytest.raises(gs.InputError, match=message):
        poisson(f"y ~ {terms}")


@pytest.mark.parametrize(
    "terms",
    [
        *["ns(x, df=20000)", "bs(x, df=10**9)", "cr(x, df=20000)", "bs(x, degree=10**5)"],
        *["poly(x, 10**6, raw=True)", "cut(x, 10**9)", "ns(x, knots=np.linspace(2, 8, 9999))"],
        *["(" * 200 + "x" + ")" * 200, "I(" + " + ".join("x" * 2500) + ")", "x + " * 300_000 + "x"],
    ],
    ids=range(10),
)
def test_limits_come_before_the_work(terms):
    with pytest.raises(gs.LimitError):
        poisson(f"y ~ {terms}")


def test_long_and_wide_formulas(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 1501))).add_prefix("v")
    total = " + ".join(wide.columns[1:])
    res = gs.glm(f"v0 ~ I({total})", wide)
    assert res.params.index[1] == f"I({total})"
    assert_allclose(res.model.exog[:, 1], wide.iloc[:, 1:].sum(axis=1))
    res.save(tmp_path / "model.json")
    assert_allclose(gs.load(tmp_path / "model.json").predict(wide), res.fittedvalues)
    assert len(gs.glm("v0 ~ .^2", wide.iloc[:, :5]).params) == 1 + 4 + 6
    assert len(gs.glm("v0 ~ .^7", wide.iloc[:, :8]).params) == 2**7


@pytest.mark.parametrize(
    "label", ["(40,55]", "a)", "[", "}", "~", "a & b", "it's", "`", "_q0_", "^"]
)
def test_a_quoted_label_is_only_text(label):
    data = DATA.assign(g=DATA.g.replace("b", label)).rename(columns={"x": "x x"})
    res = poisson(f"y ~ C(g, Treatment({label!r})) + I(`x x` * (g == {label!r}))", data)
    assert_allclose(res.params, poisson("y ~ C(g, Treatment('b')) + I(x * (g == 'b'))").params)


@pytest.mark.parametrize(
    ("term", "values"),
    [
        (
            "x.apply(lambda v: v**2 if v > cut and v < 8 else 0)",
            lambda d: d.x**2 * d.x.between(4, 8, "neither"),
        ),
        ("g.map({'a': 1, 'b': 5, 'c': 2})", lambda d: d.g.map({"a": 1, "b": 5, "c": 2})),
        ("I(status.str[1] == 'o')", lambda d: d.status == "control"),
        ("np.max([x, a], axis=0)", lambda d: d[["x", "a"]].max(axis=1)),
        ("np.select([x > 6, x > 3], [2, 1])", lambda d: (d.x > 6) * 1 + (d.x > 3)),
        ("I(x - DATA['x'].mean())", lambda d: d.x - d.x.mean()),
        ("I(x - x[flag].mean())", lambda d: d.x - d.x[d.flag].mean()),
        ("x.where(flag, 0)", lambda d: d.x * d.flag),
        ("I(k & 2)", lambda d: d.k & 2),
        ("I(flag and not old)", lambda d: d.flag & ~d.old),
    ],
)
def test_python_in_a_formula(term, values):
    res = poisson(f"y ~ {term}", context={"cut": 4, "DATA": DATA})
    assert_allclose(res.model.exog[:, 1], values(DATA))
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(DATA.tail(1)), res.fittedvalues[-1:])


def test_the_callers_own_table_loses_the_same_rows():
    gappy = DATA.assign(x=DATA.x.mask(DATA.index < 9))
    for term in ("I(x * other.a)", "I(x * other['a'])"):
        res = poisson(f"y ~ {term}", gappy, context={"other": DATA[::-1]})
        assert_allclose(res.params, poisson("y ~ I(x * a)", gappy).params)


@pytest.mark.parametrize(
    "term", ["I(g.cat.codes)", "pd.qcut(x, 3)", "pd.cut(x, 3)", "I(x / np.std(x))"]
)
def test_a_summary_is_that_of_the_fitted_rows(term):
    data = DATA.astype({"g": "category"})
    res = poisson(f"y ~ {term}", data, context={"pd": pd})
    for i in data.x.argsort()[[0, 80, 159]]:
        row = pd.DataFrame({"g": pd.Categorical([data.g[i]]), "x": [data.x[i]]})
        assert_allclose(res.predict(row), res.fittedvalues[i])


def test_a_summary_counts_frequencies():
    counted = poisson("y ~ I(x - x.mean())", freq_weights="k")
    listed = poisson("y ~ I(x - x.mean())", DATA.loc[DATA.index.repeat(DATA.k)])
    assert_allclose(counted.params, listed.params)


def test_a_summary_in_the_response_is_not_learned_again():
    res = gs.glm("I(y > y.median()) ~ x", DATA, gs.Binomial())
    with pytest.raises(gs.FormulaError, match="new rows"):
        res.actual_vs_expected(data=DATA.head(20))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_function_that_has_changed_is_noticed(lazy, tmp_path):
    knot = 4.0

    def hinge(x):
        return np.maximum(x - knot, 0)

    res = poisson(
        "y ~ x + hinge(x)", dd.from_pandas(DATA, 2) if lazy else DATA, context={"hinge": hinge}
    )
    before, knot = res.predict(DATA), 4.01
    for use in (
        lambda: res.predict(DATA.head(1)),
        res.get_margeff,
        lambda: res.save(tmp_path / "m"),
    ):
        with pytest.raises(gs.FormulaError, match="has changed"):
            use()
    knot = 4.0
    assert_allclose(res.predict(DATA), before)
