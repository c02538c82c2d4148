"""Constrained fits, and tests that refit under restrictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.errors import AliasingWarning, InferenceWarning, InputError, SeparationWarning


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3", "tol": 1e-9}])
def test_a_constrained_fit_is_the_model_written_another_way(table, model, options):
    held = (
        gs.glm(f"{model[0]} ~ x + z + h", table, model[1]).fit_constrained("x = z").fit(**options)
    )
    plain = gs.glm(f"{model[0]} ~ I(x + z) + h", table, model[1], **options)
    for name in ("deviance", "llf", "aic", "df_resid", "df_model", "scale", "fittedvalues"):
        assert_allclose(getattr(held, name), getattr(plain, name), rtol=1e-7)
    for name in ("params", "bse"):
        assert_allclose(getattr(held, name).drop("z"), getattr(plain, name), rtol=1e-6)
    for test in ("wald", None):
        assert_allclose(held.anova(test=test).loc["h"], plain.anova(test=test).loc["h"], rtol=1e-6)
        assert_allclose(held.anova(test=test).loc["z"], plain.anova(test=test).iloc[0], rtol=1e-6)


def test_it_is_that_of_statsmodels(table):
    constraints = "x = 0.25, g[T.b] = 2 * g[T.c]"
    ours = gs.GLM.from_formula("count ~ x + g", table, "poisson").fit_constrained(constraints)
    model = smf.glm("count ~ x + g", table, family=sm.families.Poisson())
    theirs = model.fit_constrained(constraints, tol=1e-13)
    for name in ("params", "bse"):
        assert_allclose(getattr(ours, name), getattr(theirs, name)[ours.params.index], atol=1e-7)
    assert np.isnan(ours.pvalues["x"])
    assert "x = 0.25" in str(ours.summary())


def test_everything_else_keeps_the_constraints(table):
    res = gs.glm("count ~ x + z + g", table, "poisson").fit_constrained("z = 0.1")
    plain = gs.glm("count ~ x + g", table, "poisson", offset=0.1 * table.z)
    profile = res.conf_int(method="profile")
    assert_allclose(profile.drop("z"), plain.conf_int(method="profile"), atol=1e-8)
    assert profile.loc["z"].tolist() == [0.1, 0.1]
    assert_allclose(
        res.bootstrap(5).replicates.drop(columns="z"), plain.bootstrap(5).replicates, atol=1e-7
    )
    assert_allclose(res.fit_constrained("x = 0").deviance, plain.drop1("x").deviance["x"])
    with pytest.raises(InputError, match="contradicts"):
        res.fit_constrained("z = 0")


def test_every_coefficient_can_be_fixed(table):
    res = gs.glm("count ~ x", table, "poisson").fit_constrained("Intercept = 1, x = 0.2")
    assert_allclose(res.llf, stats.poisson.logpmf(table["count"], np.exp(1 + 0.2 * table.x)).sum())
    assert res.df_resid == len(table)


def test_a_constraint_can_end_separation(table):
    table["event"] |= table.g == "c"
    with pytest.warns(SeparationWarning):
        res = gs.glm("event ~ x + g", table, "binomial")
    merged = gs.glm("event ~ x + I(g != 'a')", table, "binomial")
    assert_allclose(res.fit_constrained("g[T.b] = g[T.c]").bse[:3], merged.bse)
    assert_allclose(res.lr_test("g[T.b] = g[T.c]").statistic, merged.deviance - res.deviance)


def test_the_score_test_of_a_table_is_pearson_s():
    counts = np.array([[12, 5, 9], [7, 15, 4]])
    data = pd.DataFrame({"g": list("aaabbb"), "y": list("ABCABC"), "n": counts.ravel()})
    res = gs.glm("y ~ g", data, gs.Multinomial(), freq_weights="n")
    assert_allclose(res.score_test("g[T.b]").pvalue, stats.chi2_contingency(counts).pvalue)
    G = stats.chi2_contingency(counts, lambda_="log-likelihood")
    assert_allclose(res.lr_test("g[T.b]").pvalue, G.pvalue)


def test_impossible_values_are_rejected_outright(table):
    res = gs.glm("amount ~ h", table, gs.Gamma("identity"))
    assert res.lr_test("Intercept = -1").pvalue == 0
    with pytest.raises(InputError, match="valid mean"):
        res.fit_constrained("Intercept = -1")


def test_only_what_is_estimable_is_restricted(table):
    with pytest.warns(AliasingWarning):
        res = gs.glm("count ~ x + I(2 * x) + z", table, "poisson")
    plain = gs.glm("count ~ x + z", table, "poisson")
    assert_allclose(res.lr_test("x + 2 * I(2 * x) = 0.1").pvalue, plain.lr_test("x = 0.1").pvalue)
    with pytest.warns(InferenceWarning, match="Only 1 of these 2"):
        assert_allclose(res.lr_test("x, z").pvalue, plain.lr_test("z").pvalue)
    with pytest.raises(InputError, match="aliased"):
        res.fit_constrained("x = 1")


def test_the_score_of_columns_that_the_model_lacks(table, model):
    table.loc[::9, "x"] = np.nan
    small, big = (gs.glm(f"{model[0]} ~ x{more}", table, model[1]) for more in ("", " + z + f"))
    expected, extra = big.score_test("z, f"), table[["z", "f"]]
    kept = extra[table.x.notna()]
    for given in (extra[::-1], extra.to_numpy(), kept[::-1], kept.to_numpy()):
        statistic, _, df = small.score_test(exog_extra=given)
        assert_allclose([statistic * small.scale, df], [expected[0] * big.scale, expected.df])


def test_one_contrast_gives_plain_numbers(table):
    res = gs.glm("count ~ x", table, "poisson")
    assert f"{res.t_test('x = 0').pvalue:.6g}" == f"{res.pvalues['x']:.6g}"
    t = res.t_test("x = 0", use_t=True, adjust="holm")
    assert_allclose(float(t.pvalue), 2 * stats.t.sf(res.tvalues["x"], res.df_resid))
    with pytest.warns(InferenceWarning, match="gives 5% intervals"):
        res.conf_int(0.95)
