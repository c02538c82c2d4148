"""Tables as users have them give the fit of a clean one, or an error that names the cause."""

import copy
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import glmstats as gs

FORMULA = "count ~ x + g + C(f) + event + I(x * f ** 9) + log(z)"


def poisson(formula, data, **options):
    return gs.glm(formula, data, gs.Poisson(), **options)


def arrow_nan(d):
    return d.assign(x=pd.arrays.ArrowExtensionArray(pa.array(d.x.to_numpy())))


FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "arrow NaN": arrow_nan,
    "objects": lambda d: d.astype(object),
    "decimals": lambda d: d.assign(z=d.z.map(decimal.Decimal)),
    "small integers": lambda d: d.astype({"f": "int8", "count": "uint8"}),
    "unused categories": lambda d: d.assign(g=pd.Categorical(d.g, list("zabqc"))),
    "blank for missing": lambda d: d.assign(g=d.g.fillna(" ")),
    "bytes": lambda d: d.assign(g=d.g.map(str.encode, na_action="ignore")),
    "duplicated index": lambda d: d.set_axis([0] * len(d)),
    "multi-index": lambda d: d.set_index(["h", "rating"]),
    "dict": lambda d: d.to_dict("list"),
    "dict of shuffled series": lambda d: {
        k: v.sample(frac=1, random_state=len(k)) for k, v in d.items()
    },
    "polars": pl.from_pandas,
    "polars NaN": lambda d: pl.from_pandas(d, nan_to_null=False),
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(list("abcz"))}),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda d: pa.table({**d, "g": pa.array(d.g).dictionary_encode()}),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_fit_as_a_clean_frame(form, table):
    table.loc[[3, 7], "x"], table.loc[11, "g"] = np.nan, None
    clean, data = poisson(FORMULA, table.dropna()), FORMS[form](table)
    res = poisson(FORMULA, data)
    pd.testing.assert_series_equal(res.params, clean.params, rtol=1e-8)
    predicted = res.predict(data)
    assert len(predicted) == len(table)
    assert_allclose(np.sort(predicted.dropna()), np.sort(clean.fittedvalues))


NAMES = ["C", "I", "scale", "np", "log", "a b", "a.b", "a-b", "class", "1st", "it's", "a~b", "x(1)"]


@pytest.mark.parametrize("name", [*NAMES, "年龄", "आयु", "µg"])
def test_any_column_name(name, table):
    clean = poisson("count ~ z + np.log(z) + scale(x) + C(g)", table)
    data = table.rename(columns={"z": name})
    res = poisson(f"count ~ `{name}` + np.log(`{name}`) + scale(x) + C(g)", data)
    assert list(res.params.index[1:3]) == [name, f"np.log(`{name}`)"]
    assert_allclose(res.predict(data.head(1)), clean.fittedvalues[:1])


def test_names_in_other_scripts_and_with_dots_need_no_backticks(table):
    data = table.rename(columns={"x": "आयु", "z": "µg", "amount": "Sepal.Length"})
    res = poisson("count ~ आयु + log(µg) + log(Sepal.Length)", data)
    assert_allclose(res.params, poisson("count ~ x + log(z) + log(amount)", table).params)


BAD_COLUMNS = {
    "1,": lambda d: d.z.round(1).astype(str).str.replace(".", ","),
    "1,0": lambda d: (d.z * 1000).map("{:,.0f}".format),
    "n.a.": lambda d: d.z.astype(object).mask(d.index == 5, "n.a."),
    "to_numeric": lambda d: d.f.astype(str),
    "inf": lambda d: d.z.mask(d.index == 5, np.inf),
    "dt.days": lambda d: pd.date_range("2020", periods=len(d)),
    "to_datetime": lambda d: pd.date_range("2020", periods=len(d)).astype(str),
    "single level": lambda d: "a",
    "missing": lambda d: None,
    "Rescale": lambda d: d.x * 1e-200,
    "complex": lambda d: d.x * 1j,
}


@pytest.mark.parametrize("word", BAD_COLUMNS)
def test_a_bad_column_is_named(word, table):
    with pytest.raises(gs.DataError, match="'dose'") as caught:
        poisson("count ~ x + dose", table.assign(dose=BAD_COLUMNS[word]))
    assert word in str(caught.value)


def test_digits_are_levels_when_the_user_says_so(table):
    expected, text = poisson("count ~ C(f)", table).params, table.f.astype(str)
    assert_allclose(poisson("count ~ C(f)", table.assign(f=text)).params, expected)
    assert_allclose(poisson("count ~ f", table.assign(f=text.astype("category"))).params, expected)
    assert_allclose(poisson("count ~ f", table.assign(f=text.replace("3", "3+"))).params, expected)


def test_huge_integer_labels_stay_apart(table):
    res = poisson("count ~ C(f)", table.assign(f=table.f + 2**60))
    assert res.params.index[-1] == f"C(f)[T.{2**60 + 3}]"


def test_lookalike_labels_are_named(table):
    table.loc[:20, "g"] = " A"
    with pytest.warns(gs.DataWarning, match="' A', 'a'"):
        poisson("count ~ g", table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_weights": "x"}, r"var_weights \('x'\) must not be negative"),
        ({"freq_weights": np.inf}, "freq_weights.* is inf"),
        ({"exposure": "f"}, r"exposure \('f'\) is zero .* 'count'"),
        ({"offset": [1, 2]}, "offset has 2 values, but the data has 300"),
        ({"offset": "amout"}, "Did you mean 'amount'"),
        ({"offset": pd.Series([0.0], [5])}, "index of offset lacks"),
        ({"weights": "f"}, "var_weights .* freq_weights"),
        ({"cov_typ": "HC0"}, "Did you mean 'cov_type'"),
        ({"subset": [False] * 300}, "subset is empty"),
        ({"var_weights": 0}, "weight or exposure zero"),
    ],
)
def test_bad_arguments(options, message, table):
    with pytest.raises(gs.InputError, match=message):
        poisson("count ~ x", table, **options)


def test_an_empty_frame(table):
    with pytest.raises(gs.DataError, match="empty"):
        poisson("count ~ x", table.head(0))


def test_series_align_by_index_and_arrays_by_position(table):
    table = table.sample(frac=1, random_state=0).assign(x=lambda d: d.x.mask(d.x > 1))
    expected = poisson("count ~ x", table.dropna(), exposure="z").params
    for exposure in ("z", table.z.sort_index(), table.z.to_numpy(), list(table.z)):
        assert_allclose(poisson("count ~ x", table, exposure=exposure).params, expected)


def test_rows_of_weight_zero_count_nowhere(table):
    table.loc[table.f == 0, ["g", "count"]] = "only here", -1
    res = poisson("count ~ bs(x, df=4) + g", table, var_weights="f")
    rest = poisson("count ~ bs(x, df=4) + g", table[table.f > 0], var_weights="f")
    assert_allclose([*res.params, res.nobs, res.bic], [*rest.params, rest.nobs, rest.bic])
    assert_array_equal(res.fittedvalues.isna(), table.f == 0)


def test_the_data_and_the_results_are_independent(model, table):
    y, family = model
    formula = f"{y} ~ x + I(z ** 2) + g"
    columns = {name: np.array(values) for name, values in table.assign(w=table.z).items()}
    before = copy.deepcopy(columns)
    res = gs.glm(formula, columns, family, var_weights="w")
    for name, values in columns.items():
        assert_array_equal(values, before[name])
        values[:] = values[0]
    expected = gs.glm(formula, before, family, var_weights="w")
    assert str(res.summary()) == str(expected.summary())
    assert_array_equal(res.resid_pearson, expected.resid_pearson)


@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix]
)
def test_matrices_equal_the_formula(layout, model, table):
    y, family = model
    expected = gs.glm(f"{y} ~ x + C(f) + g", table, family)
    X = layout(expected.model.exog)
    res = gs.GLM(table[y].to_numpy(), X, family).fit()
    assert_allclose(res.params, expected.params, atol=1e-8)
    assert_allclose(
        [res.null_deviance, *np.ravel(res.bse)],
        [expected.null_deviance, *np.ravel(expected.bse)],
        1e-6,
    )
    assert_allclose(res.predict(X), expected.fittedvalues, rtol=1e-7)


def test_a_matrix_with_a_gap_is_refused(table):
    X = gs.add_constant(table[["x"]].mask(table.x > 2, axis=0))
    with pytest.raises(gs.DataError, match="'x' is missing"):
        gs.GLM(table.amount, X)
    assert gs.GLM(table.amount, X, missing="drop").fit().nobs == (table.x <= 2).sum()


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + C(id)", gs.Poisson(), r"'C\(id\)'"),
        ("y ~ C(id // 200):C(id % 200)", gs.Poisson(), r"'C\(id // 200\):C\(id % 200\)'"),
        ("x ~ y", gs.Ordinal(), "'x' has 40,000 classes"),
        ("I(id % 100) ~ C(id // 200)", gs.Multinomial(), r"'C\(id // 200\)'"),
        ("y ~ " + "*".join(f"I(x + {i})" for i in range(20)), gs.Poisson(), "terms"),
    ],
    ids=range(5),
)
def test_a_model_beyond_the_limits(formula, family, message):
    n = np.arange(40_000)
    with pytest.raises(gs.LimitError, match=message):
        gs.glm(formula, {"id": n, "x": np.sin(n), "y": n % 3}, family)


def test_ten_thousand_coefficients():
    level = np.arange(30_000) % 10_000
    y = np.random.default_rng(0).poisson(5, len(level)) + 1
    res, totals = poisson("y ~ C(level)", {"y": y, "level": level}), np.bincount(level, y)
    assert_allclose(res.params[1:], np.log(totals[1:] / totals[0]), atol=1e-8)
    assert_allclose(res.bse[1:] ** 2, 1 / totals[1:] + 1 / totals[0], rtol=1e-6)
