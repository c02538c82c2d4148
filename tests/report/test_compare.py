import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from glmstats import (
    GLM,
    AliasingWarning,
    Binomial,
    InputError,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    QuasiPoisson,
    SeparationWarning,
    compare,
    glm,
)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 300
    x, g = rng.normal(size=n), rng.choice(["a", "b", "c:d"], n)
    y = rng.negative_binomial(3, 3 / (3 + np.exp(0.5 + 0.4 * x)))
    return pd.DataFrame({"x": x, "g": g, "y": y, "k": y.clip(0, 2), "b": 1 * (y > 1)})


def rows(document):
    return document.tables[0].data


def cells(document, label):
    """Return a row, and the one below it."""
    at = [row[0] for row in rows(document)].index(label)
    return [row[1:] for row in rows(document)[at : at + 2]]


def labels(document):
    table = document.tables[0]
    return [row[0] for row in table.rows[: -table.footer] if row[0]]


def test_numbers_are_those_of_statsmodels(data):
    models = [glm(f, data, Poisson()) for f in ("y ~ g", "y ~ g + x")]
    ref = smf.glm("y ~ g + x", data, family=sm.families.Poisson()).fit(tol=1e-12)
    b, se, (low, high) = ref.params["x"], ref.bse["x"], np.exp(ref.conf_int(0.1).loc["x"])
    assert cells(compare(*models), "x") == [["", f"{b:.3f}"], ["", f"({se:.3f})"]]
    ratios = compare(*models, exponentiate=True, alpha=0.1, digits=2)
    assert cells(ratios, "x") == [["", f"{np.exp(b):.2f}"], ["", f"[{low:.2f}, {high:.2f}]"]]
    assert "rate ratio. 90% confidence" in ratios.notes[0]
    delta = compare(*models, exponentiate=[False, True], show="se")
    assert cells(delta, "x")[1][1] == f"({np.exp(b) * se:.3f})"
    assert "coefficient in (1); rate ratio in (2)" in delta.notes[0]
    assert cells(compare(models, show="t"), "x")[1][1] == f"({b / se:.2f})"
    assert cells(compare(models), "AIC")[0][1] == f"{ref.aic:,.2f}"
    p = ref.pvalues["g[T.b]"]
    assert cells(compare(models, show="p"), "g[T.b]")[1][1] == f"({p:.3f})"
    starred = compare(models, stars=[p * 0.99, p * 1.01, 0.999])
    assert cells(starred, "g[T.b]")[0][1].count("*") == 2


def test_classes_and_cut_points(data):
    ordinal, nominal = glm("k ~ x", data, Ordinal()), glm("k ~ x", data, Multinomial())
    other = glm("k ~ x", data, Multinomial(reference=1))
    table = compare(ordinal, nominal, other, exponentiate=True, stars=True, drop="Intercept")
    assert labels(table) == [
        *("x", "1 vs 0", "x", "2 vs 0", "x", "0 vs 1", "x", "2 vs 1", "x"),
        *("Cut points", "0/1", "1/2"),
    ]
    assert cells(table, "0/1")[0] == [f"{ordinal.params['0/1']:.3f}", "", ""]
    wide = compare({"O": ordinal, "M": nominal}, wide=True, keep="x")
    assert rows(wide)[0] == ["", "O", "M 1 vs 0", "M 2 vs 0"]
    ref = smf.mnlogit("k ~ x", data).fit(disp=0)
    assert cells(wide, "x")[0][1:] == [f"{b:.3f}" for b in ref.params.loc["x"]]
    assert labels(wide) == ["x"]


def test_choosing_and_renaming(data):
    res = glm("y ~ g * x", data, Poisson())
    assert labels(compare(res, keep=["x", "g"], drop="g[T.b]")) == ["x", "g[T.c:d]"]
    renamed = compare(res, drop="Intercept", rename={"g": "Group", "x": "Age", "g[T.b]": "B"})
    assert labels(renamed) == ["B", "Group: c:d", "Age", "B × Age", "Group: c:d × Age"]
    free = glm("k ~ x + g", data, Ordinal(nonparallel=["x"]))
    assert labels(compare(free, keep="x")) == ["x[0/1]", "x[1/2]"]
    twin = glm("y ~ z", data.assign(z=data.x), Poisson())
    assert all(cells(compare(res, twin, rename={"z": "x"}), "x")[0])


def test_statistics(data):
    quasi, nb = glm("y ~ x", data, QuasiPoisson()), glm("y ~ x", data, NegativeBinomial())
    table = compare(quasi, nb)
    assert cells(table, "AIC")[0] == ["", f"{nb.aic:,.2f}"]
    assert cells(table, "Alpha")[0] == ["", f"{nb.alpha:.4f}"]
    assert "AIC" not in str(compare(quasi))
    own = compare(quasi, nb, stats={"N": "nobs", "Controls": lambda res: "yes"})
    assert rows(own)[-2:] == [["N", "300", "300"], ["Controls", "yes", "yes"]]


def test_constraints_are_noted(data):
    free = glm("y ~ x + g", data, Poisson())
    tied = free.fit_constrained("x = 0.5")
    assert "Constraints: x = 0.5." in tied.summary().notes
    assert "Constraints: x = 0.5 in (2)." in compare(free, tied).notes
    assert cells(compare(tied, stars=True), "x")[0] == ["0.500"]


def test_different_rows_are_noted(data):
    def noted(a, b):
        return "different rows" in " ".join(compare(a, b).notes)

    def fit(rows, formula="b ~ x", **options):
        return glm(formula, rows, Binomial(), **options)

    full, (i, j) = fit(data), data.index[data.b == 1][:2]
    assert noted(full, fit(data.iloc[1:]))
    assert noted(fit(data.drop(i)), fit(data.drop(j)))  # as many rows, and as many events
    assert not noted(full, fit(data.sample(frac=1, random_state=0, ignore_index=True), "b ~ x + g"))
    assert not noted(fit(data, "b ~ g"), fit(data.astype({"g": "category", "b": bool}), "b ~ g"))
    assert not noted(fit(pd.concat([data, data])), fit(data, freq_weights=np.full(300, 2)))
    assert not noted(
        *(GLM(data.b.values, X, Binomial()).fit() for X in (data.x.values, np.ones(300)))
    )
    assert "different responses" in str(compare(full, glm("y ~ x", data, Poisson())))


def test_aliasing_and_separation_are_shown(data):
    with pytest.warns(AliasingWarning):
        aliased = glm("y ~ x + I(2 * x)", data, Poisson())
    with pytest.warns(SeparationWarning):
        separated = glm("y ~ g", data.assign(y=data.y * (data.g != "b")), Poisson())
    table = compare(aliased, separated, stars=True)
    assert cells(table, "I(2 * x)")[0] == ["aliased", ""]
    assert cells(table, "g[T.b]")[0] == ["", "-inf"]
    assert "AliasingWarning in (1)" in str(table)
    assert "SeparationWarning in (2)" in str(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "xx"}, "Did you mean 'x'"),
        ({"names": ["a", "b"]}, "one entry for each"),
        ({"show": "sd"}, "show must be"),
        ({"stats": ["r2"]}, "stats must be"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"alpha": 95}, "alpha must"),
        ({"rename": {"x": "Intercept"}}, "two coefficients"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(InputError, match=message):
        compare(glm("y ~ x", data), **options)


def test_only_results_are_compared(data):
    with pytest.raises(InputError, match="not GLM"):
        compare(GLM.from_formula("y ~ x", data))


def test_maketables_gives_the_table_that_it_gives_for_statsmodels(data):
    stats = ["N", "ll", "aic", "deviance"]
    ours = glm("y ~ g + x", data, Poisson())
    theirs = smf.glm("y ~ g + x", data, family=sm.families.Poisson()).fit(tol=1e-12)
    tables = [maketables.ETable([res], model_stats=stats).df for res in (ours, theirs)]
    pd.testing.assert_frame_equal(*tables)


def test_maketables_reads_classes(data):
    ordinal, nominal = glm("k ~ x", data, Ordinal()), glm("k ~ x", data, Multinomial())
    table = maketables.ETable([ordinal, *nominal.by_class()], coef_fmt="b:.4f [ci95l:.4f]").df
    ref = smf.mnlogit("k ~ x", data).fit(disp=0)
    slopes = [ordinal.params["x"], *ref.params.loc["x"]]
    lows = [ordinal.conf_int().loc["x", 0], *(ref.params - 1.959964 * ref.bse).loc["x"]]
    shown = table.xs("x", level=-1).iloc[0].tolist()
    assert shown == [f"{b:.4f} [{low:.4f}]" for b, low in zip(slopes, lows, strict=True)]
    with pytest.raises(InputError, match="one set"):
        ordinal.by_class()
