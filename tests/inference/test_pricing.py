"""Relativities and actual against expected, checked by statsmodels, pandas and identities."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glmstats
from glmstats import GLM, Binomial, Gamma, InputError, Multinomial, Ordinal, Poisson, glm


def policies(n=600, seed=2):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "g": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]),
            "h": rng.integers(1, 4, n),
            "agent": rng.choice(["p", "q", None], n),
            "x": rng.normal(size=n),
            "e": rng.uniform(0.2, 2, n),
            "f": rng.integers(0, 4, n),
            "cost": rng.gamma(2, size=n),
        },
        index=rng.permutation(n),
    )
    y = rng.poisson(data.e * np.exp(0.3 * data.x + 0.5 * (data.g == "c")))
    return data.assign(y=y, k=y.clip(0, 2))


DATA = policies()


@pytest.mark.parametrize(
    "coding", ["g", "C(g, Sum)", "C(g, Poly)", "0 + g", "C(g, Treatment('c'))"]
)
def test_relativities_are_treatment_contrasts_whatever_the_coding(coding):
    table = glm(f"y ~ {coding} + x", DATA, Poisson(), exposure="e").relativities("largest", 0.1)
    ref = smf.glm(
        "y ~ C(g, Treatment('b')) + x", DATA, family=sm.families.Poisson(), exposure=DATA.e
    ).fit(tol=1e-12)
    expected = np.column_stack([np.exp(ref.params), np.exp(ref.conf_int(0.1)), ref.pvalues])
    assert_allclose(table[~table.base].iloc[:, :4], expected, rtol=1e-6)
    assert table[table.base].iloc[0, :3].tolist() == [1, 1, 1]
    assert_allclose(table.exposure.iloc[1:4], DATA.groupby("g").e.sum())


def test_the_base_is_the_reference_unless_it_is_given():
    res = glm("y ~ C(g, Treatment('c')) + C(h)", DATA, Poisson())
    assert res.relativities().query("base").index.get_level_values(1).tolist() == ["c", 1]
    assert res.relativities({"h": 2}).loc[("C(h)", 2), "base"]
    assert res.relativities().loc["C(h)"].exposure.tolist() == DATA.groupby("h").size().tolist()


@pytest.mark.parametrize(
    "terms", ["g * C(h)", "g:C(h)", "g / C(h) + x", "g * x", "0 + g:x", "C(g, Sum) * C(h) * x"]
)
def test_relativities_multiply_to_the_prediction(terms):
    res, rows = glm(f"y ~ {terms}", DATA, Poisson()), DATA.head(40)
    rate = pd.Series(1.0, rows.index)
    for (term, level), value in res.relativities("largest").relativity.items():
        parts = term.split(":")
        factors = ["g" if "g" in part else "h" for part in parts if part not in ("x", "Intercept")]
        cell = rows[factors].astype(str).agg(":".join, axis=1) == str(level) if factors else 1
        rate *= value ** (cell * (rows.x if "x" in parts else 1))
    assert_allclose(rate, res.predict(rows), rtol=1e-9)


def test_each_way_to_give_an_exposure_gives_one_tariff():
    data = DATA.assign(rate=DATA.y / DATA.e)
    fits = [
        glm("y ~ g + x", data, Poisson(), exposure="e"),
        glm("y ~ g + x + offset(log(e))", data, Poisson()),
        glm("rate ~ g + x", data, Poisson(), var_weights="e"),
    ]
    for res in fits[1:]:
        pd.testing.assert_frame_equal(res.relativities(), fits[0].relativities())
        pd.testing.assert_frame_equal(res.actual_vs_expected(), fits[0].actual_vs_expected())


def test_frequencies_are_repeated_rows():
    weighted = glm("y ~ g + x", DATA, Poisson(), exposure="e", freq_weights="f")
    repeated = glm("y ~ g + x", DATA.loc[DATA.index.repeat(DATA.f)], Poisson(), exposure="e")
    pd.testing.assert_frame_equal(weighted.relativities(), repeated.relativities())
    for by in (None, "g", "x", "agent"):
        table = repeated.actual_vs_expected(by)
        pd.testing.assert_frame_equal(weighted.actual_vs_expected(by), table)
        pd.testing.assert_frame_equal(weighted.actual_vs_expected(by, data=DATA), table)


def test_a_level_without_claims_and_an_aliased_one():
    data = DATA.assign(y=DATA.y * (DATA.g != "a"), twin=DATA.g)
    with pytest.warns(glmstats.SeparationWarning):
        res = glm("y ~ g", data, Poisson())
    means = data.groupby("g").y.mean()
    assert_allclose(res.relativities({"g": "b"}).relativity["g"], means / means["b"], rtol=1e-7)
    assert_allclose(res.actual_vs_expected("g").expected_rate, means, rtol=1e-7)
    with pytest.warns(glmstats.AliasingWarning):
        res = glm("cost ~ g + twin", data, Gamma("log"))
    assert res.relativities().relativity["twin"].isna().tolist() == [False, True, True]


def test_by_a_column_outside_the_model_over_several_blocks():
    data = policies(70_000)
    data.loc[data.index[:50], "x"] = np.nan
    res = glm("y ~ g + x", data, Poisson(), exposure="e")
    used = data.assign(mu=res.fittedvalues).dropna(subset="x").fillna({"agent": "z"})
    table = res.actual_vs_expected("agent")
    assert table.index.tolist() == ["p", "q", "(missing)"]
    sums = used.groupby("agent")[["e", "y", "mu"]].sum()
    assert_allclose(table[["exposure", "actual", "expected"]], sums)
    assert_allclose(res.actual_vs_expected("g").ratio, 1)  # the score equations
    assert_allclose(res.relativities().exposure["g"], used.groupby("g").e.sum())


def test_deciles():
    res = glm("cost ~ x", DATA, Gamma("log"))
    deciles = DATA.cost.groupby(pd.qcut(res.fittedvalues, 10, labels=False)).sum()
    assert_allclose(res.actual_vs_expected().actual, deciles)
    quartiles = res.actual_vs_expected("x", bins=4)
    assert_allclose(quartiles.actual, DATA.cost.groupby(pd.qcut(DATA.x, 4, labels=False)).sum())
    assert quartiles.index[0].left == pytest.approx(DATA.x.min(), rel=1e-3)
    table = glm("y ~ g + x", DATA, Poisson(), exposure="e").actual_vs_expected()
    assert np.abs(table.exposure - DATA.e.sum() / 10).max() < DATA.e.max()
    assert table.expected_rate.is_monotonic_increasing
    assert len(glm("y ~ g", DATA, Poisson(), exposure="e").actual_vs_expected()) == 3  # ties


def test_held_out_rows():
    res, new = glm("cbind(y, f) ~ g + x", DATA, Binomial()), policies(200, seed=3)
    new.loc[new.index[:5], "y"] = np.nan
    new.loc[new.index[5:9], "x"] = np.nan
    used = new.dropna(subset=["x", "y"]).eval("trials = y + f")
    used["expected"] = used.trials * res.predict(used)
    table = res.actual_vs_expected("h", data=new)
    sums = used.groupby("h")[["trials", "y", "expected"]].sum()
    assert_allclose(table[["exposure", "actual", "expected"]], sums)


def test_held_out_rows_without_exposure():
    res = glm("y ~ g + x", DATA, Poisson(), exposure="e")
    table = res.actual_vs_expected(data=DATA.assign(e=DATA.e * (DATA.y > 0)))
    assert table[["nobs", "actual"]].sum().tolist() == [(DATA.y > 0).sum(), DATA.y.sum()]
    with pytest.raises(InputError, match="events need some exposure"):
        res.actual_vs_expected(data=DATA.assign(e=DATA.e * (DATA.y != 2)))


@pytest.mark.parametrize("family", [Multinomial(reference=1), Ordinal()])
def test_classes(family):
    res = glm("k ~ x", DATA, family)
    table = res.actual_vs_expected("g")
    assert_allclose(table.actual.unstack(), pd.crosstab(DATA.k, DATA.g))
    assert_allclose(table.expected.unstack(), res.fittedvalues.groupby(DATA.g).sum().T)
    assert res.actual_vs_expected(bins=5).loc[0].expected_rate.is_monotonic_increasing
    with pytest.raises(InputError, match="multiply one mean"):
        res.relativities()


def test_partitioned_rows_give_the_same_tables():
    frames = DATA.sort_index(), dd.from_pandas(DATA.sort_index(), npartitions=3)
    here, there = (glm("y ~ g + x", frame, Poisson(), exposure="e") for frame in frames)
    pd.testing.assert_frame_equal(there.relativities(), here.relativities())
    for by in (None, "g", "x"):
        pd.testing.assert_frame_equal(there.actual_vs_expected(by), here.actual_vs_expected(by))
    assert "different rows" not in str(glmstats.compare(here, there))
    with pytest.raises(InputError, match="variable of the model"):
        there.actual_vs_expected("agent")


def test_true_is_not_mistaken_for_the_level_one():
    table = glm("y ~ C(x > 0) + C(h)", DATA, Poisson()).relativities()
    assert [str(level) for _, level in table.index] == ["base", "False", "True", "1", "2", "3"]


def test_a_saved_model_has_relativities_without_exposures(tmp_path):
    res = glm("y ~ g + x", DATA, Poisson(), exposure="e")
    res.save(tmp_path / "model.json")
    loaded = glmstats.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.relativities(), res.relativities().assign(exposure=np.nan))


def test_bad_input():
    res = glm("y ~ g", DATA, Poisson(), exposure=DATA.e)
    for call, message in [
        (lambda: res.relativities({"g": "z"}), "no level 'z'"),
        (lambda: res.relativities({"gg": "a"}), "not a factor"),
        (lambda: res.relativities("biggest"), "base must be"),
        (lambda: res.actual_vs_expected("agnt"), "Did you mean 'agent'"),
        (lambda: res.actual_vs_expected(bins=0), "bins must be"),
        (lambda: res.actual_vs_expected(data=DATA), "given as values"),
        (lambda: glm("y ~ g", DATA).relativities(), "identity link"),
        (lambda: GLM(DATA.y, DATA.x, Poisson()).fit().relativities(), "with a formula"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
