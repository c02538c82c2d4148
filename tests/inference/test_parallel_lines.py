import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import glmstats as gs
from glmstats import Ordinal, glm, links
from validation.toolbox.frozen import DATA, R

LINKS = {
    "cumulative": "logit",
    "adjacent": "adjacent",
    "continuation": "continuation",
    "hazards": links.ContinuationRatio("cloglog"),
}


def fit(family, formula="rating ~ x + z + g", **options):
    return glm(formula, DATA, family, freq_weights="w", **options)


@pytest.mark.parametrize("link", R["nominal"])
def test_partial_proportional_odds_agree_with_clm(link):
    res, r = fit(Ordinal(link, nonparallel=["z", "g"]), offset="o"), R["nominal"][link]
    order = [12, *range(3, 12), 0, 1, 2]  # clm adds its nominal effects to the cut points
    assert_allclose(
        res.params, np.take(r["coef"], order) * np.repeat([1, -1, 1], [1, 9, 3]), atol=1e-8
    )
    assert_allclose(res.bse, np.take(r["se"], order), rtol=1e-7)
    assert_allclose(res.llf, r["llf"], rtol=1e-12)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("kind", ["parallel", "partial"])
def test_links_agree_with_vgam(link, kind):
    family = Ordinal(LINKS[link], nonparallel=["z"] * (kind == "partial"))
    res, r = fit(family, information="expected"), R["vgam"][kind][link]
    signs = np.repeat([-1, 1], [len(r["coef"]) - 3, 3])
    assert_allclose(res.params, np.roll(r["coef"], -3) * signs, atol=1e-7)
    assert_allclose(res.bse, np.roll(r["se"], -3), rtol=1e-6)
    assert_allclose(res.deviance, r["deviance"], rtol=1e-10)
    assert_allclose(res.predict(DATA[:1]).iloc[0], r["first"], rtol=1e-7)


@pytest.mark.parametrize("test", ["brant", "lr"])
def test_the_tests_agree_with_r(test):
    table = fit(Ordinal()).parallel_lines_test(test)
    assert list(table.index) == ["Overall", "x", "z", "g"]
    assert list(table.df) == [8, 2, 2, 4]
    assert_allclose(table.statistic, R[test], rtol=1e-6)
    assert_allclose(table.pvalue, special.chdtrc(table.df, R[test]), rtol=1e-6)


@pytest.mark.parametrize("test", ["brant", "lr"])
@pytest.mark.parametrize("link", LINKS)
def test_aliased_columns_count_nowhere(test, link):
    with pytest.warns(gs.AliasingWarning):
        res = fit(Ordinal(LINKS[link]), "rating ~ x + z + g + I(0 * x)")
    table = res.parallel_lines_test(test)
    assert table.df.iloc[-1] == 0
    assert_allclose(table[:-1], fit(Ordinal(LINKS[link])).parallel_lines_test(test), rtol=1e-6)


@pytest.mark.parametrize("link", ["adjacent", "continuation"])
def test_other_links_get_the_wald_test_of_the_free_model(link):
    free = fit(Ordinal(link, nonparallel=True), cov_type="HC0")
    expected = free.wald_test("z[1/2] = z[2/3], z[2/3] = z[3/4]").statistic
    table = fit(Ordinal(link), cov_type="HC0").parallel_lines_test()
    assert_allclose(table.statistic["z"], expected)


def test_clusters_of_copies_undo_the_copying():
    copies = pd.concat([DATA] * 3).reset_index(names="row")
    once = glm("rating ~ x + z", DATA, Ordinal(), cov_type="HC0").parallel_lines_test()
    res = glm("rating ~ x + z", copies, Ordinal(), cov_type="cluster", cov_kwds={"groups": "row"})
    assert_allclose(res.parallel_lines_test().statistic * 240 / 239, once.statistic, rtol=1e-6)
    with pytest.raises(gs.InputError, match="sandwich"):
        res.parallel_lines_test("lr")


def test_terms_that_are_already_free_are_not_tested():
    res = fit(Ordinal(nonparallel="z"))
    table = res.parallel_lines_test("lr")
    assert list(table.index) == ["Overall", "x", "g"]
    assert_allclose(table.statistic["Overall"], R["lr"][0] - R["lr"][2], rtol=1e-7)


def crossing():
    rng = np.random.default_rng(3)
    x = rng.uniform(-2, 2, 150)
    F = special.expit([-0.5 + 0.9 * x, np.maximum(0.5 - 0.3 * x, -0.5 + 0.9 * x)])
    y = (rng.random(150) > F).sum(axis=0)
    return pd.DataFrame({"x": x, "y": y})


def test_crossing_curves_give_the_constrained_maximum():
    data = crossing()
    with pytest.warns(gs.BoundaryWarning):
        res = glm("y ~ x", data, Ordinal(nonparallel=True))

    def pi(t):
        return np.diff(
            special.expit(t[2:, None] - t[:2, None] * data.x.values), axis=0, prepend=0, append=1
        )

    best = optimize.minimize(
        lambda t: -np.log(np.maximum(pi(t)[data.y, data.index], 1e-300)).sum(),
        np.array([0, 0, -0.5, 0.5]),
        constraints=optimize.LinearConstraint(
            [[x, -x, -1, 1] for x in data.x.agg(["min", "max"])], 0
        ),
        method="SLSQP",
        tol=1e-14,
    )
    assert_allclose(res.params, best.x, atol=1e-5)
    assert res.fittedvalues.values.min() == 0
    assert res.predict(data).values.min() >= 0
    with pytest.warns(gs.InferenceWarning, match="negative"):
        assert res.predict({"x": [0, 5]}).isna().all(axis=1).tolist() == [False, True]
    with pytest.warns(gs.InferenceWarning, match="curves meet"):
        table = glm("y ~ x", data, Ordinal()).parallel_lines_test("lr")
    assert_allclose(
        table.statistic, glm("y ~ x", data, Ordinal()).deviance - 2 * best.fun, rtol=1e-7
    )


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("nonparallel", [(), ("z",), ("g",)])
def test_a_level_in_the_top_class_separates(link, nonparallel):
    family = Ordinal(LINKS[link], nonparallel=nonparallel)
    with pytest.warns(gs.SeparationWarning):
        res = glm("top ~ x + z + g", DATA, family)
    rest = glm("top ~ x + z + g", DATA[DATA.g != "c"], family)
    assert_allclose(res.params[rest.params.index], rest.params, atol=1e-7)
    assert_allclose(res.bse[rest.params.index], rest.bse, rtol=1e-6)
    assert not np.isfinite(res.params.drop(rest.params.index)).any()
    assert_allclose(res.predict(DATA[DATA.g == "c"])[4], 1)


def test_separation_withholds_only_its_own_term():
    with pytest.warns(gs.SeparationWarning):
        res = glm("top ~ x + g", DATA, Ordinal())
    with pytest.warns(gs.InferenceWarning, match="separation"):
        table = res.parallel_lines_test()
    rest = glm("top ~ x + g", DATA[DATA.g != "c"], Ordinal()).parallel_lines_test()
    assert_allclose(table.statistic, [np.nan, rest.statistic["x"], np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("count ~ x", gs.Poisson()), ("event ~ x", Ordinal()), ("rating ~ 1", Ordinal())],
)
def test_nothing_to_test(formula, family):
    with pytest.raises(gs.InputError, match="arallel lines"):
        fit(family, formula).parallel_lines_test()


def interacting():
    rng = np.random.default_rng(0)
    g, h, x = rng.choice(list("abc"), 900), rng.choice(list("uv"), 900), rng.normal(size=900)
    y = np.digitize(rng.logistic(size=900) * np.where((g == "a") & (h == "v"), 2, 1), [-1, 0, 1])
    return pd.DataFrame({"g": g, "h": h, "x": x, "y": y})


@pytest.mark.parametrize(("test", "link"), [("brant", "logit"), ("lr", "adjacent")])
def test_codings_and_origins_change_nothing(test, link):
    data = interacting()
    moved = data.assign(g=pd.Categorical(data["g"], list("cab")), x=data["x"] + 50)
    fits = [
        glm("y ~ g * h + x * h + I(x**2)", data, Ordinal(link)),
        glm("y ~ g * C(h, Sum) + x * C(h, Sum) + I(x**2)", moved, Ordinal(link)),
    ]
    assert_allclose(*(res.parallel_lines_test(test) for res in fits), rtol=1e-5)


def test_an_interaction_is_freed_after_the_terms_within_it():
    data = interacting()
    deviances = [
        glm("y ~ g * h", data, Ordinal(nonparallel=free)).deviance for free in (["g", "h"], True)
    ]
    table = glm("y ~ g * h", data, Ordinal()).parallel_lines_test("lr")
    assert_allclose(table.loc["g:h", ["df", "statistic"]], [4, -np.diff(deviances)[0]])


def test_a_term_within_an_interaction_is_tested_as_in_type_2():
    data, options = interacting(), {"cov_type": "HC0"}
    free = glm("y ~ x * h", data, Ordinal("adjacent", nonparallel=True), **options)

    def wald(*columns):
        pairs = (f"{c}[0/1] = {c}[1/2], {c}[1/2] = {c}[2/3]" for c in columns)
        return free.wald_test(", ".join(pairs)).statistic

    table = glm("y ~ x * h", data, Ordinal("adjacent"), **options).parallel_lines_test()
    assert_allclose(table.statistic["x"], wald("x", "x:h[T.v]") - wald("x:h[T.v]"))


@pytest.mark.parametrize("test", ["brant", "lr"])
def test_a_false_constraint_does_not_pass_for_unequal_slopes(test):
    res = fit(Ordinal())
    tied = res.fit_constrained("x = 0")
    assert_allclose(tied.parallel_lines_test(test), res.parallel_lines_test(test), rtol=1e-6)
