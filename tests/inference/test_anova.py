"""Tables by term, against models that are fitted separately."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.errors import (
    AliasingWarning,
    DataError,
    InferenceWarning,
    InputError,
    SeparationWarning,
)


def fall(small, big):
    """Twice the gain in log-likelihood, at unit dispersion."""
    return 2 * (big.llf - small.llf) if big.model.family.n_shape else small.deviance - big.deviance


def test_types_1_and_2_are_differences_of_separate_fits(table, model):
    def fit(terms):
        options = {"var_weights": "z", "offset": table.z / 50, "cov_type": "nonrobust"}
        return gs.glm(f"{model[0]} ~ {terms}", table, model[1], **options)

    path = [fit(terms) for terms in ("1", "x", "x + g", "x + g + h", "x + g * h")]
    res, steps = path[-1], list(map(fall, path, path[1:]))
    assert_allclose(res.anova(1, "lr").statistic * res.scale, steps, atol=1e-8)
    assert_allclose(res.anova(1).deviance, [m.deviance for m in path[1:]])
    second = [fall(fit("g * h"), res), fall(fit("x + h"), path[3]), *steps[2:]]
    assert_allclose(res.anova(2, "lr").statistic * res.scale, second, atol=1e-8)
    assert_allclose(res.drop1().aic, [fit("g * h").aic, path[3].aic])
    added = path[3].add1("g * h", "lr")
    assert_allclose(added.loc["g:h", ["deviance", "aic"]], [res.deviance, res.aic])
    assert_allclose(added.statistic * res.scale, steps[-1], atol=1e-8)


@pytest.mark.parametrize(
    "terms", ["{g} * {h} * x", "{h} + {g} * bs(z, df=3)", "{g} + {g}:{h} + x:{h} + x:{g}:{h}"]
)
@pytest.mark.parametrize("coding", ["g", "C(g, contr.treatment('c'))"])
@pytest.mark.parametrize(
    "model", [("count", gs.Poisson()), ("choice", gs.Multinomial()), ("rating", gs.Ordinal())]
)
def test_type_3_drops_columns_of_the_sum_coding(table, model, terms, coding):
    res, summed = (
        gs.glm(f"{model[0]} ~ {terms.format(g=g, h=h)}", table, model[1])
        for g, h in [(coding, "h"), ("C(g, contr.sum)", "C(h, contr.sum)")]
    )
    for test in ("lr", "wald"):
        ours = res.anova(3, test)
        theirs = summed.drop1(summed.anova(test="wald").index, test)
        assert_allclose(ours[["df", "statistic"]], theirs[["df", "statistic"]], atol=1e-7)


def test_all_the_tests_agree_in_a_linear_model(table):
    res = gs.glm("amount ~ x * g + h", table)
    for kind in (1, 2, 3):
        F = res.anova(kind)
        assert_allclose(
            res.anova(kind, "wald")[["statistic", "pvalue"]], F[["statistic", "pvalue"]]
        )
        assert_allclose(res.anova(kind, "score").statistic, F.statistic * F.df)
        assert_allclose(F.pvalue, stats.f.sf(F.statistic, F.df, res.df_resid))


@pytest.mark.usefixtures("small_blocks")
def test_frequencies_are_repeated_rows(table, model):
    formula, repeated = f"{model[0]} ~ x + g * h", table.loc[table.index.repeat(table.f)]
    a, b = gs.glm(formula, table, model[1], freq_weights="f"), gs.glm(formula, repeated, model[1])
    for test in (None, "score"):
        assert_allclose(a.anova(3, test), b.anova(3, test), atol=1e-7)
    assert_allclose(a.add1(["bs(z, df=4)"]), b.add1(["bs(z, df=4)"]), atol=1e-7)


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_a_term_that_others_stand_in_for_has_no_df(table, test):
    with pytest.warns(AliasingWarning):
        res = gs.glm(
            "count ~ g + x + b + big", table.assign(b=table.g == "b", big=1e7 * table.x), "poisson"
        )
    assert res.anova(2, test).df.tolist() == [1, 0, 0, 0]
    assert res.anova(1, test).df.tolist() == [2, 1, 0, 0]
    plain = gs.glm("count ~ x + b + c", table.assign(b=table.g == "b", c=table.g == "c"), "poisson")
    assert_allclose(res.anova(2, test).statistic["g"], plain.anova(2, test).statistic["c"])


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_ill_conditioning_changes_nothing(table, test):
    raw, centred = (
        gs.glm("count ~ t + I(t**2) + g", table.assign(t=table.z + shift), "poisson").anova(1, test)
        for shift in (2000, 0)
    )
    assert_allclose(raw, centred, rtol=1e-6)


def test_separation_leaves_the_likelihood_tests(table):
    table["event"] |= table.g == "c"
    with pytest.warns(SeparationWarning):
        res = gs.glm("event ~ x + g", table, "binomial")
    rest = gs.glm("event ~ x + g", table[table.g != "c"], "binomial")
    for test in ("lr", "score"):
        assert_allclose(res.anova(test=test).statistic["x"], rest.anova(test=test).statistic["x"])
    assert_allclose(res.anova().statistic["g"], fall(gs.glm("event ~ x", table, "binomial"), res))
    with pytest.warns(InferenceWarning, match="no Wald test of 'g': separation"):
        wald = res.anova(test="wald")
    assert_allclose(wald.statistic, [rest.tvalues["x"] ** 2, np.nan])


def test_a_sandwich_is_never_ignored(table):
    res = gs.glm("count ~ x + g", table, "poisson", cov_type="HC1")
    assert_allclose(res.anova().statistic["x"], res.tvalues["x"] ** 2)
    assert_allclose(res.anova(test="f").statistic["g"], res.f_test("g[T.b], g[T.c]").statistic)
    assert "HC1" in repr(res.drop1())
    requests = [
        lambda: res.anova(test="lr"),
        lambda: res.drop1(test="score"),
        lambda: res.add1("z", "lr"),
        lambda: res.lr_test("x"),
        lambda: res.score_test("x"),
        lambda: res.conf_int(method="profile"),
    ]
    for request in requests:
        with pytest.raises(InputError, match="would ignore cov_type='HC1'"):
            request()


def test_too_few_clusters_are_explained(table):
    res = gs.glm("count ~ x + g", table, "poisson", cov_type="cluster", cov_kwds={"groups": "h"})
    with pytest.warns(InferenceWarning, match="'g'.*outnumber the clusters"):
        assert res.anova().pvalue.isna().tolist() == [False, True]


def test_firth_without_a_penalty_has_only_wald_tests(table):
    res = gs.glm("event ~ x + g", table, gs.Binomial("probit"), firth=True)
    assert_allclose(res.anova().statistic["x"], res.tvalues["x"] ** 2)
    for request in (lambda: res.anova(test="lr"), res.profile):
        with pytest.raises(InputError, match="not the gradient"):
            request()


def test_wald_tables_need_no_rows(table, model, tmp_path):
    res = gs.glm(f"{model[0]} ~ x + g * h", table, model[1])
    res.save(tmp_path / "model")
    loaded = gs.load(tmp_path / "model")
    for kind in (1, 2, 3):
        assert_allclose(loaded.anova(kind, "wald"), res.anova(kind, "wald"))
    assert_allclose(loaded.wald_test_terms(), res.wald_test_terms())
    assert_allclose(loaded.drop1(test="wald"), res.drop1(test="wald"))
    with pytest.raises(InputError, match="rows"):
        loaded.anova(test="lr")


def test_wald_test_terms_is_that_of_statsmodels(table):
    options = {"combine_terms": ["g"], "extra_constraints": [("same", "g[T.b] = g[T.c]")]}
    ours = gs.glm("count ~ g * x", table, "poisson").wald_test_terms(**options)
    res = smf.glm("count ~ g * x", table, family=sm.families.Poisson()).fit(tol=1e-13)
    theirs = res.wald_test_terms(combine_terms=["g"], scalar=True)
    assert list(ours.index) == ["Intercept", "g", "x", "g:x", "g (all terms)", "same"]
    assert list(ours.table) == list(theirs.table)
    assert list(ours.summary_frame()) == list(theirs.summary_frame())
    assert_allclose(ours.table[:5], theirs.table.to_numpy(float), rtol=1e-6)
    assert_allclose(ours.statistic["same"], res.t_test("g[T.b] = g[T.c]").tvalue.item() ** 2, 1e-6)


def test_each_column_of_a_matrix_is_a_term(table):
    res = gs.GLM(
        table["count"].to_numpy(), gs.add_constant(table[["x", "z"]].to_numpy()), "poisson"
    ).fit()
    assert list(res.anova(3).index) == ["x1", "x2"]
    assert_allclose(res.anova(3), gs.glm("count ~ x + z", table, "poisson").anova())
    with pytest.raises(InputError, match="Fit the larger model"):
        res.add1("g")


def test_add1_keeps_the_rows_and_the_values_beside_them(table):
    table.loc[::7, "x"] = np.nan
    table["odd name"] = table.z**2
    keywords = {"exposure": table.z.to_numpy(), "var_weights": table.f, "subset": table.z < 2.8}
    small, big = (
        gs.glm(f, table, "poisson", **keywords) for f in ("count ~ x", "count ~ x + `odd name`")
    )
    assert_allclose(small.add1(["`odd name`"]).statistic, fall(small, big))
    assert list(small.add1("(x + g + h)**2").index) == ["g", "h"]
    with pytest.raises(DataError, match="'x' is missing in 43 rows"):
        gs.glm("count ~ z", table, "poisson").add1("x")


def test_a_tiny_pvalue_prints_as_one():
    data = pd.DataFrame({"y": [10, 12, 9000, 9100], "g": list("aabb"), "x": [0, 1, 1, 0]})
    table = gs.glm("y ~ g + x", data, "poisson").anova()
    assert isinstance(table, pd.DataFrame)
    for text in (repr(table), repr(table[["pvalue"]]), table._repr_html_()):
        assert "1e-300" in text


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda res: res.anova(4), "type must be"),
        (lambda res: res.anova(test="t"), "test must be"),
        (lambda res: res.anova(test="f"), "fixed at 1"),
        (lambda res: res.drop1("gg"), "Did you mean 'g'"),
        (lambda res: res.add1("x"), "already has"),
    ],
)
def test_a_bad_request_is_explained(table, request_, message):
    with pytest.raises(InputError, match=message):
        request_(gs.glm("count ~ x + g", table, "poisson"))
