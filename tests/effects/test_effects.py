"""Effects against predictions on changed data, statsmodels, and identities."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import glmstats as gs
from glmstats.errors import GLMWarning, InferenceWarning, InputError

TERMS = "x * g + log(z) + h"


def quietly(formula, data, family, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GLMWarning)
        return gs.glm(formula, data, family, **options)


def everything(res):
    means = res.marginal_means("g", by="h", scale="response")
    return [
        *(res.get_margeff(at).tidy() for at in ("overall", "mean", "median")),
        res.get_margeff(method="eyex", by="h").tidy(),
        res.average_predictions({"x": [0, 1]}, by=["g", "h"]),
        res.average_contrasts("g", kind="ratio", pairs="all"),
        res.marginal_means("g", weights="proportional").tidy(),
        means.tidy(),
        means.pairwise(),
    ]


def assert_same(a, b):
    for ours, theirs in zip(everything(a), everything(b), strict=True):
        assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-9)


def differenced(res, data, name, h=1e-5):
    up, down = (res.predict(data.assign(**{name: data[name] + s})) for s in (h, -h))
    return np.asarray(up - down) / (2 * h)


def test_effects_are_those_of_the_predictions(table, model, small_blocks):
    res = gs.glm(f"{model[0]} ~ {TERMS} + f", table, model[1])
    change = res.predict(table.assign(g="c")) - res.predict(table.assign(g="a"))
    rows = [differenced(res, table, "x"), np.asarray(change), differenced(res, table, "f")]
    effects = res.get_margeff(variables=["x", "g", "f"])
    assert_allclose(effects.margeff[[0, 2, 3]], np.mean(rows, axis=1), atol=1e-8)
    each = res.get_margeff("all", variables=["x", "g", "f"]).margeff
    assert_allclose(each[:, [0, 2, 3]], np.swapaxes(rows, 0, 1), atol=1e-8)


@pytest.mark.parametrize("method", ["dydx", "eyex"])
@pytest.mark.parametrize("at", ["overall", "mean"])
def test_a_plain_column_has_the_effect_that_it_has_inside_a_transform(table, model, method, at):
    a, b = (
        gs.glm(f"{model[0]} ~ {terms} + g", table, model[1]).get_margeff(at, method)
        for terms in ("x + z", "I(x) + I(z)")
    )
    assert_frame_equal(a.tidy(), b.tidy(), rtol=1e-7)


def test_frequencies_are_repeated_rows(table, model):
    formula, repeated = f"{model[0]} ~ {TERMS}", table.loc[table.index.repeat(table.f)]
    assert_same(
        gs.glm(formula, table, model[1], freq_weights="f"), gs.glm(formula, repeated, model[1])
    )


@pytest.mark.parametrize(("y", "family"), [("count", gs.Poisson()), ("rating", gs.Ordinal())])
def test_coding_blocks_and_aliased_copies_do_not_matter(table, y, family, request):
    plain = gs.glm(f"{y} ~ {TERMS}", table, family)
    request.getfixturevalue("small_blocks")
    assert_same(plain, gs.glm(f"{y} ~ x * C(g, Sum) + log(z) + h", table, family))
    assert_same(plain, quietly(f"{y} ~ {TERMS} + I(2 * x)", table, family))


@pytest.mark.parametrize(
    "family",
    [
        gs.Ordinal(nonparallel=["x"]),
        gs.Ordinal(gs.links.AdjacentCategory()),
        gs.Ordinal(gs.links.ContinuationRatio("cloglog")),
        gs.Multinomial(reference=2),
    ],
)
def test_class_effects_add_to_zero_and_match_the_predictions(table, family):
    res = gs.glm("rating ~ x + g", table, family, offset="z")
    effects = res.get_margeff()
    assert_allclose(effects.margeff[0], differenced(res, table, "x").mean(axis=0), atol=1e-9)
    assert_allclose(effects.margeff_cov[:4, :4].sum(axis=0), 0, atol=1e-12)
    assert_allclose(res.marginal_means("g", scale="response").estimate.sum(), 3)


def test_one_typical_row_is_a_prediction(table, model):
    res = gs.glm(f"{model[0]} ~ {TERMS}", table, model[1])
    row = {"x": [1.0], "z": [table.z.median()], "g": table.g.mode()[:1], "h": table.h.mode()[:1]}
    ours = res.average_predictions({"x": 1.0}, others="median").iloc[:, -4:]
    assert_allclose(ours.T.to_numpy().ravel(), res.get_prediction(row).summary_frame().iloc[0])


@pytest.mark.parametrize(
    "options",
    [
        *({"at": at} for at in ("overall", "mean", "median", "zero")),
        *({"method": method} for method in ("eyex", "dyex", "eydx")),
        {"at": "mean", "method": "eyex"},
        {"dummy": True, "count": True},
        {"at": "mean", "dummy": True, "count": True},
        {"at": "mean", "atexog": {1: 0.5, 3: 1.0}},
        {"atexog": {2: 2.0}},
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_matrix_agrees_with_statsmodels(table, options, wrap):
    X = np.column_stack([np.ones(300), table.x, table.z, table.x > 1, table.f])
    y = table.event.to_numpy(float)
    theirs = sm.Logit(y, X).fit(disp=0, tol=1e-13).get_margeff(**options)
    ours = gs.GLM(y, wrap(X), gs.Binomial()).fit(tol=1e-12).get_margeff(**options)
    assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-6)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-6)
    assert_allclose(ours.margeff_cov, theirs.margeff_cov, rtol=1e-5, atol=1e-10)


def test_classes_are_laid_out_as_in_statsmodels(table):
    X = gs.add_constant(table[["x", "z"]])
    theirs = sm.MNLogit(table.rating, X).fit(disp=0).get_margeff()
    ours = gs.GLM(table.rating, X, gs.Multinomial()).fit().get_margeff()
    for name in ("margeff", "margeff_se", "pvalues"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-5)
    assert_allclose(ours.summary_frame(), theirs.summary_frame(), rtol=1e-5)


def test_at_the_mean_factors_keep_their_shares(table):
    dummies = gs.add_constant(pd.get_dummies(table[["x", "g"]], drop_first=True, dtype=float))
    theirs = sm.Poisson(table["count"], dummies).fit(disp=0).get_margeff("mean")
    ours = gs.glm("count ~ x + g", table, gs.Poisson()).get_margeff("mean")
    assert_allclose(
        [ours.margeff[0], ours.margeff_se[0]], [theirs.margeff[0], theirs.margeff_se[0]]
    )


def test_in_a_linear_model_changes_are_the_coefficients(table):
    data = table.assign(flag=table.z > 2, k=table.f + 0.5)
    res = gs.glm("amount ~ C(g, Treatment('b')) + flag + I(x > 0) + C(k) + I(h == 'v')", data)
    frame = res.get_margeff().summary_frame()
    names = ["g[T.a]", "g[T.c]", "flag", "I(x > 0)", "k[T.1.5]", "k[T.2.5]", "k[T.3.5]", "h[T.v]"]
    assert frame.index.tolist() == names
    assert_allclose(frame.iloc[:, :4], res.tidy().iloc[1:, :4], rtol=1e-9)


def test_bands_of_a_number_are_compared_as_levels(table):
    res = gs.glm("amount ~ pd.cut(z, [0, 1.5, 2, 4])", table)
    assert_allclose(res.get_margeff().margeff, res.params.iloc[1:])


@pytest.mark.parametrize(
    ("offset", "options"),
    [("", {"exposure": "z"}), ("", {"offset": "logz"}), ("+ offset(log(z))", {})],
)
def test_offsets_count_in_the_averages(table, offset, options):
    data = table.assign(logz=np.log(table.z))
    res = gs.glm(f"count ~ x {offset}", data, gs.Poisson(), **options)
    assert_allclose(res.get_margeff().margeff, res.params["x"] * data["count"].mean())
    rate = res.average_predictions(
        {"x": 0, "z": 1} if offset else {"x": 0, next(iter(options)): int("exposure" in options)}
    )
    assert_allclose(rate.estimate, np.exp(res.params["Intercept"]))


def test_a_variable_that_is_also_the_exposure_acts_through_both(table):
    res = gs.glm("count ~ log(z)", table, gs.Poisson(), exposure="z")
    assert_allclose(res.get_margeff(method="eyex").margeff, res.params.iloc[1] + 1, rtol=1e-9)


def test_trials_as_weights_give_the_average_over_people(table):
    cells = table.groupby(["g", "h"], as_index=False).event.agg(["sum", "size"])
    grouped = gs.glm(
        "cbind(s, n - s) ~ g + h", cells.assign(s=cells["sum"], n=cells["size"]), gs.Binomial()
    )
    people = gs.glm("event ~ g + h", table, gs.Binomial())
    assert_frame_equal(grouped.average_contrasts("g", weighted=True), people.average_contrasts("g"))


def test_groups_keep_their_labels_and_their_order(table, small_blocks):
    data = table.assign(site=pd.Categorical.from_codes(table.f, ["w", "n", "s", "e"]))
    data.loc[:9, "x"] = np.nan
    res = gs.glm("count ~ x", data, gs.Poisson())
    expected = res.fittedvalues.groupby(data.site, observed=True).mean()
    for by in ("site", data.site[::-1]):
        found = res.average_predictions(by=by)
        assert found.site.tolist() == ["w", "n", "s", "e"]
        assert_allclose(found.estimate, expected)


def test_what_aliasing_leaves_open_is_nan(table):
    res = quietly("count ~ x + twice + z", table.assign(twice=2 * table.x), gs.Poisson())
    with pytest.warns(InferenceWarning, match="aliased"):
        effects = res.get_margeff()
    sound = gs.glm("count ~ x + z", table, gs.Poisson()).get_margeff()
    assert_allclose(effects.margeff, [np.nan, np.nan, sound.margeff[1]])
    assert_allclose(effects.margeff_se, [np.nan, np.nan, sound.margeff_se[1]])


def test_an_empty_cell_spoils_only_the_means_that_need_it(table):
    data = table[(table.g != "c") | (table.h != "v")]
    with pytest.warns(InferenceWarning, match="aliased"):
        means = quietly("amount ~ g * h", data, gs.Gaussian()).marginal_means("g")
    cells = data.groupby(["g", "h"]).amount.mean().unstack()
    assert_allclose(means.estimate, cells.mean(axis=1, skipna=False))
    with pytest.warns(InferenceWarning, match="aliased"):
        assert means.pairwise().pvalue.notna().tolist() == [True, False, False]


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(("y", "family"), [("count", gs.Poisson()), ("event", gs.Binomial())])
def test_separation_gives_the_limits(table, y, family, level):
    data = table.assign(**{y: table[y] * (table.g != level)})
    res, rest = quietly(f"{y} ~ x + g", data, family), data[data.g != level]
    sound, share = gs.glm(f"{y} ~ x + g", rest, family), len(rest) / len(data)
    ours, theirs = res.get_margeff(variables="x"), sound.get_margeff(variables="x")
    assert_allclose(
        [ours.margeff, ours.margeff_se], share * np.array([theirs.margeff, theirs.margeff_se]), 1e-6
    )
    relative = res.get_margeff(method="eydx", variables="x").margeff
    assert_allclose(relative, res.params["x"] * (1 - (y == "event") * res.fittedvalues.mean()))
    with pytest.warns(InferenceWarning, match="limits under separation"):
        risks = res.average_predictions({"g": ["b", level]})
    assert_allclose(risks.estimate, [sound.predict(data.assign(g="b")).mean(), 0], 1e-6)
    assert risks.std_error.isna().tolist() == [False, True]
    with pytest.warns(InferenceWarning, match="limits under separation"):
        pairs = res.marginal_means("g", scale="response").pairwise().dropna()
    assert_frame_equal(
        pairs.reset_index(drop=True),
        sound.marginal_means("g", scale="response").pairwise(),
        rtol=1e-5,
    )


def test_a_class_that_a_level_never_takes(table):
    data = table[(table.g != "b") | (table.choice != "A")]
    res = quietly("choice ~ x + g", data, gs.Multinomial())
    effects = res.get_margeff(variables="x")
    assert_allclose(effects.margeff[0], differenced(res, data, "x").mean(axis=0), atol=1e-9)
    assert (effects.margeff_se > 0).all()
    relative = res.get_margeff(method="eydx", variables="x")
    B = np.append(0, res.params.loc["x"])
    assert_allclose(relative.margeff[0], B - (res.fittedvalues @ B).mean(), atol=1e-9)


def test_a_boundary_withholds_the_errors_that_it_affects(table):
    data = table.assign(y=table["count"] * (table.g != "c"))
    res = quietly("y ~ g", data, gs.Poisson("identity"))
    with pytest.warns(InferenceWarning, match="boundary"):
        effects = res.get_margeff()
    assert_allclose(effects.margeff, res.params.iloc[1:])
    assert_allclose(effects.margeff_se, res.bse.iloc[1:])


def test_many_factors_need_no_full_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcde"), (400, 20))).add_prefix("g")
    res = gs.glm("y ~ .", data.assign(y=rng.normal(size=400)))
    pairs = res.marginal_means("g0").pairwise("none", reverse=True).set_index("contrast")
    assert_allclose(pairs.loc["b - a"], res.tidy().loc["g0[T.b]"])


def test_results_print_and_pickle(table):
    data = table.assign(g=table.g.replace("b", "b<i>"))
    res = gs.glm("rating ~ x + g", data, gs.Ordinal())
    effects = pickle.loads(pickle.dumps(res.get_margeff({"x": [0, 1]})))
    assert "x = 1, outcome = 3" in repr(effects)
    assert "g[T.b&lt;i&gt;]" in effects._repr_html_()
    means = res.marginal_means("g")
    assert_frame_equal(pickle.loads(pickle.dumps(means)).pairwise(), means.pairwise())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.get_margeff("means"), "at must be"),
        (lambda res: res.get_margeff(method="dy/dx"), "method must be"),
        (lambda res: res.get_margeff(variables="zz"), "Did you mean 'z'"),
        (lambda res: res.get_margeff("zero"), r"'log\(z\)' is not defined at z = 0"),
        (lambda res: res.get_margeff({"g": "d"}), "no level 'd'"),
        (lambda res: res.get_margeff({"x": "high"}), "must hold numbers"),
        (lambda res: res.get_margeff({"x": np.nan}), "missing"),
        (lambda res: res.get_margeff({"x": np.inf}), "not defined"),
        (lambda res: res.get_margeff(method="eyex", dummy=True), "discrete"),
        (lambda res: res.get_margeff(by="nowhere"), "no column"),
        (lambda res: res.average_predictions({"g": "a"}, by="g"), "two columns"),
        (lambda res: res.average_predictions("mean"), "at must map"),
        (lambda res: res.average_predictions(alpha=95), "alpha"),
        (lambda res: res.average_contrasts("x"), "values="),
        (lambda res: res.average_contrasts("g", kind="odds_ratio"), "probabilities"),
        (lambda res: res.marginal_means("g", by="g"), "both"),
        (lambda res: res.marginal_means("x").pairwise(), "only one mean"),
        (lambda res: res.marginal_means("g").pairwise("tuckey"), "Did you mean 'tukey'"),
    ],
)
def test_bad_requests_are_explained(table, call, message):
    with pytest.raises(InputError, match=message):
        call(gs.glm(f"count ~ {TERMS}", table, gs.Poisson()))


def test_partitions_give_the_same_effects(table):
    parts = dd.from_pandas(table.sort_values("g", ignore_index=True), npartitions=3)
    a, b = (gs.glm("count ~ x * g + h", d, gs.Poisson(), exposure="z") for d in (table, parts))
    for call in (
        lambda res: res.get_margeff(by="choice").tidy(),
        lambda res: res.average_predictions({"x": 0}, by="g", others="mean"),
    ):
        assert_frame_equal(call(a), call(b), rtol=1e-6)
    assert_allclose(b.get_margeff("all").margeff.mean(axis=0), a.get_margeff().margeff)


def test_too_many_comparisons_are_refused(table):
    means = gs.glm("amount ~ x", table).marginal_means("x", at={"x": range(500)})
    with pytest.raises(InputError, match="124,750 comparisons"):
        means.pairwise()


def test_a_ratio_has_one_standard_error_in_every_table(table):
    res = gs.glm("count ~ h", table, gs.Poisson())
    a, b = table.groupby("h")["count"].sum()
    ratio = np.exp(res.params.iloc[1])
    expected = ratio * np.sqrt(1 / a + 1 / b)
    for found in (
        res.tidy(exponentiate=True),
        res.average_contrasts("h", kind="ratio"),
        res.marginal_means("h", scale="response").pairwise(reverse=True),
        res.delta_method(np.exp).tidy(),
    ):
        assert_allclose(found[["estimate", "std_error"]].iloc[-1], [ratio, expected], rtol=1e-6)
    assert f"({expected:.5f})" in str(gs.compare(res, exponentiate=True, show="se", digits=5))
