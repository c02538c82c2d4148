"""Comparing models that were fitted apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.errors import AliasingWarning, BoundaryWarning, InputError, SeparationWarning


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("test", [None, "wald", "score"])
def test_two_fits_give_the_test_of_the_term(table, model, test):
    small, big = (gs.glm(f"{model[0]} ~ {terms}", table, model[1]) for terms in ("x", "g + x"))
    columns = ["df", "statistic", "pvalue"]
    for pair in ((small, big), (big, small)):
        ours = gs.anova(*pair, test=test).loc[1, columns]
        assert_allclose(ours, big.anova(test=test).loc["g", columns], rtol=1e-7)


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
@pytest.mark.parametrize(
    ("small", "big", "restriction"),
    [
        ("I(x + z)", "x + z", "x = z"),
        ("offset(0.1 * z) + x", "x + z", "z = 0.1"),
        ("I(g == 'a')", "g", "g[T.b] = g[T.c]"),
        ("0 + x", "x", "Intercept = 0"),
        ("I(z + 2000)", "I(z + 2000) + I((z + 2000) ** 2)", [0, 0, 1]),
    ],
)
def test_nesting_is_of_column_spaces(table, small, big, restriction, test):
    small, big = (gs.glm(f"count ~ {terms}", table, "poisson") for terms in (small, big))
    expected = getattr(big, f"{test}_test")(restriction)
    row = gs.anova(small, big, test=test).loc[1]
    assert_allclose([row.df, row.statistic], [expected.df, expected.statistic], rtol=1e-6)
    assert_allclose(gs.anova(big.fit_constrained(restriction), big, test=test).loc[1], row, 1e-6)


def test_a_line_is_within_a_spline(table):
    small, big = (gs.glm(f"amount ~ {terms}", table) for terms in ("z", "bs(z, df=5)"))
    F = (small.deviance - big.deviance) / 4 / big.scale
    assert_allclose(gs.anova(small, big).pvalue[1], stats.f.sf(F, 4, big.df_resid))


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_aliased_and_separated_columns_do_not_disturb_it(table, test):
    table["count"] *= table.g != "c"
    with pytest.warns((AliasingWarning, SeparationWarning)):
        small, big = [
            gs.glm(f"count ~ g + z + I(2 * z){t}", table, "poisson") for t in ("", " + x")
        ]
    rest = gs.glm("count ~ g + z + x", table[table.g != "c"], "poisson").anova(test=test)
    assert_allclose(gs.anova(small, big, test=test).statistic[1], rest.statistic["x"])


def one_row_changed(data):
    return data.assign(x=data.x + 1e-4 * (np.arange(len(data)) == 5))


@pytest.mark.parametrize(
    ("formula", "change", "keywords", "reason"),
    [
        ("count ~ z + g", None, {}, "not nested: each has"),
        ("count ~ x + g", one_row_changed, {}, "not nested: each has"),
        ("count ~ x + g", None, {"offset": "z"}, "offsets"),
        ("count ~ x + g", lambda d: d[1:], {}, "different rows: 300 and 299"),
        ("count ~ x + g", lambda d: d[::-1], {}, "another order"),
        ("rating ~ x + g", None, {}, "different responses"),
        ("count ~ x + g", None, {"var_weights": "z"}, "var_weights differ"),
        ("count ~ x + g", None, {"freq_weights": np.full(300, 2)}, "freq_weights differ"),
        ("count ~ x + g", None, {"family": gs.Poisson("sqrt")}, "families or links"),
        ("count ~ x + g", None, {"family": gs.NegativeBinomial(alpha=1)}, "families or links"),
        ("count ~ x + g", None, {"family": gs.NegativeBinomial("sqrt")}, "families or links"),
        ("count ~ x + g", None, {"cov_type": "HC0"}, "different cov_type"),
        ("count ~ x + g", None, {"firth": True}, "different firth"),
    ],
)
def test_what_is_not_nested_is_refused(table, formula, change, keywords, reason):
    small = gs.glm("count ~ x", table, "poisson")
    big = gs.glm(formula, change(table) if change else table, **{"family": "poisson", **keywords})
    with pytest.raises(InputError, match=f"Models 0 and 1 .*{reason}"):
        gs.anova(small, big)


def test_poisson_is_on_the_boundary_of_the_negative_binomial(table):
    data = table[:25]
    poisson, fixed = (
        gs.glm("count ~ x", data, family) for family in ("poisson", gs.NegativeBinomial(alpha=2))
    )
    same, wider = (gs.glm(f, data, gs.NegativeBinomial()) for f in ("count ~ x", "count ~ x + g"))
    for small, big, df in ((poisson, same, [1]), (poisson, wider, [2, 3])):
        tails = stats.chi2.sf(2 * (big.llf - small.llf), df)
        assert_allclose(gs.anova(small, big).pvalue[1], tails.sum() / 2)
    assert_allclose(gs.anova(fixed, same).pvalue[1], stats.chi2.sf(2 * (same.llf - fixed.llf), 1))
    with pytest.raises(InputError, match="only the likelihood ratio"):
        gs.anova(poisson, same, test="wald")


def test_no_overdispersion_is_no_evidence(table):
    with pytest.warns(BoundaryWarning):
        big = gs.glm("f ~ x", table, gs.NegativeBinomial())
    row = gs.anova(gs.glm("f ~ x", table, "poisson"), big).loc[1]
    assert (row.statistic, row.pvalue) == (0, 1)


def test_one_family_may_be_written_in_two_ways(table):
    small = gs.glm("rating ~ x", table, gs.Ordinal(levels=range(4)))
    big = gs.glm("rating ~ x + g", table, gs.Ordinal())
    assert_allclose(gs.anova(small, big).statistic[1], small.deviance - big.deviance)


def test_proportional_odds_by_wald(table):
    small, big = (gs.glm("rating ~ x + g", table, gs.Ordinal(nonparallel=t)) for t in ((), "x"))
    expected = big.wald_test("x[0/1] = x[1/2] = x[2/3]")
    assert_allclose(gs.anova(small, big, test="wald").statistic[1], expected.statistic)
    other = gs.glm("rating ~ x + g", table, gs.Ordinal(nonparallel="g"))
    with pytest.raises(InputError, match="not nested"):
        gs.anova(big, other)


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [("cost", gs.Tweedie(), {}), ("event", gs.Binomial(), {"firth": True})],
)
def test_the_larger_model_sets_the_power_and_the_penalty(table, response, family, options):
    small, big = (gs.glm(f"{response} ~ {t}", table, family, **options) for t in ("x", "x + g"))
    assert_allclose(gs.anova(small, big).statistic[1], big.anova().statistic["g"])


def test_a_sequence_takes_the_largest_model_s_dispersion(table):
    fits = [gs.glm(f"amount ~ {t}", table, gs.Gamma("log")) for t in ("1", "x", "x + g")]
    assert_allclose(gs.anova(*fits).pvalue[1:], gs.anova(fits[-1]).pvalue)
    with pytest.raises(InputError, match="not list"):
        gs.anova(fits)
