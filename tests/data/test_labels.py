"""A label keeps its identity, and a message about a column names the cause."""

import datetime as dt
import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmstats as gs
from glmstats.data import labels
from glmstats.sklearn import GLMRegressor
from tests.conftest import simulate

DATA = simulate(2, 120)
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "f"}}
LABELS = {
    "cut": pd.cut(DATA.x, [-9, 0, 1, 9]),
    "qcut": pd.qcut(DATA.x, 3),
    "intervals": pd.cut(DATA.x, [-9, 0, 1, 9]).astype(object),
    "dates": (pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.f, "D")).astype("category"),
    "periods": pd.Series(pd.period_range("2024", periods=4, freq="Q")[DATA.f]).astype("category"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_a_label_and_its_printed_form_name_one_level(kind, tmp_path):
    data = DATA.assign(band=LABELS[kind])
    res, level = gs.glm("count ~ band", data, gs.Poisson()), data.band[0]
    mean = data["count"][data.band == level].mean()
    res.save(tmp_path / "model.json")
    for given in (level, str(level)):
        for model in (res, gs.load(tmp_path / "model.json")):
            assert_allclose(model.predict({"band": given}), mean)
            assert_allclose(model.relativities(base={"band": given}).relativity.iloc[0], mean)
        assert_allclose(res.average_predictions(at={"band": [given]}).estimate, mean)
        assert_allclose(
            res.marginal_means("band", at={"band": given}, scale="response").estimate, mean
        )
        chosen = gs.glm("amount ~ C(band, Treatment(given)) + I(x * (band == given))", data)
        assert_allclose(chosen.model.exog[:, -1], data.x * (data.band == level))
        assert not chosen.model.exog[0, 1:-1].any()
    assert len(res.average_predictions("band")) == data.band.nunique()
    assert_allclose(
        GLMRegressor("band", gs.Poisson()).fit(data, data["count"]).predict(data)[0], mean
    )


def test_arrow_keeps_pandas_intervals():
    data = DATA.assign(band=LABELS["cut"].mask(DATA.index == 3))
    ours, theirs = (gs.glm("amount ~ band", d) for d in (pa.Table.from_pandas(data), data))
    pd.testing.assert_series_equal(ours.params, theirs.params)


IDS = [None, *(10**17 + DATA.f[1:]).tolist()]
HUGE = {
    "nullable": lambda: DATA.assign(id=pd.array(IDS, "Int64")),
    "arrow-backed": lambda: DATA.assign(id=pd.array(IDS, "int64[pyarrow]")),
    "objects": lambda: DATA.assign(id=pd.Series(IDS, dtype=object)),
    "list": lambda: {**DATA, "id": IDS},
    "polars": lambda: pl.from_pandas(DATA).with_columns(id=pl.Series(IDS)),
    "arrow": lambda: pa.table({**DATA, "id": IDS}),
    "dask": lambda: dd.from_pandas(DATA.assign(id=pd.array(IDS, "Int64")), 3),
}


@pytest.mark.parametrize("form", HUGE)
def test_long_identifiers_stay_apart_beside_a_null(form):
    data = HUGE[form]()
    for ours, plain in [
        ("C(id)", "C(f)"),
        ("C(id % 2)", "C(f % 2)"),
        ("C(id - 10**17)", "C(f)"),
        ("I(id == 10**17 + 1)", "I(f == 1)"),
    ]:
        res = gs.glm(f"amount ~ {ours}", data)
        assert_allclose(res.params, gs.glm(f"amount ~ {plain}", DATA[1:]).params)
        assert res.df_resid > 100
    assert "(4 groups)" in str(gs.glm("amount ~ C(id)", data, cluster="id").summary())


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.Table.from_pandas, lambda d: d.assign(t=d.t.dt.tz_convert("Asia/Tokyo"))],
)
def test_an_instant_keeps_its_hour(convert, tmp_path):
    data = DATA.assign(
        t=pd.date_range("2024-03-08", periods=len(DATA), freq="h", tz="America/New_York")
    )
    res = gs.glm("amount ~ I(t.dt.hour)", data)
    res.save(tmp_path / "model.json")
    for model in (res, gs.load(tmp_path / "model.json")):
        assert_allclose(
            model.predict(convert(data)), res.params @ [[1] * len(data), data.t.dt.hour]
        )
        with pytest.raises(gs.DataError, match="no time zone"):
            model.predict(data.assign(t=data.t.dt.tz_localize(None)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "term", ["dose > 0.6", "dose == 0.6", "dose * 10 >= 6", "dose.between(0.4, 0.6)"]
)
def test_short_floats_compare_as_they_were_typed(term, dtype):
    typed = DATA.assign(dose=np.array([0.2, 0.4, 0.6, 0.8])[DATA.f])
    res = gs.glm(f"amount ~ dose + I({term})", typed.astype({"dose": dtype}))
    assert_array_equal(res.model.exog[:, 2], typed.eval(term))
    levels = gs.glm("amount ~ C(dose)", typed.astype({"dose": dtype}))
    assert levels.params.index[2] == "C(dose)[T.0.6]"
    assert_allclose(levels.predict(typed), levels.fittedvalues)
    assert_allclose(
        res.predict(typed.astype({"dose": dtype}).astype({"dose": float})), res.fittedvalues
    )


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(DATA.f, dtype=pl.Int128),
        DATA.f.to_numpy(">i4"),
        DATA.f.to_numpy(np.longdouble),
        [dt.time(f) for f in DATA.f],
        pl.Series([dt.time(f) for f in DATA.f]),
        pa.chunked_array([pa.array([*DATA.f.astype(str), None]).dictionary_encode("encode")[:-1]]),
    ],
    ids=range(6),
)
def test_unusual_types_make_the_same_levels(column):
    res = gs.glm("y ~ C(k)", {"y": DATA.amount.to_numpy(), "k": column})
    assert_allclose(res.params, gs.glm("amount ~ C(f)", DATA).params)


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


OFFSETS = [dt.datetime.fromisoformat(f"2020-01-01T00:00+0{f}:00") for f in DATA.f]


@pytest.mark.parametrize(
    ("terms", "data", "message"),
    [
        ("x", DATA.assign(x=[dt.time(f) for f in DATA.f]), "no natural unit"),
        ("C(x)", DATA.assign(x=pd.Series(OFFSETS, dtype=object)), "several time zones"),
        ("log(z)", DATA.assign(z=(1000 * DATA.z).map("{:,.0f}".format)), "read as text"),
        ("I(z > 2)", DATA.assign(z=DATA.z.astype(str)), "read as text"),
        ("ns(z, 3)", DATA.assign(z=DATA.z.astype(str)), "read as text"),
        ("x + offset(z)", DATA.assign(z=DATA.z.astype(str)), "read as text"),
        ("x", read(DATA.to_csv(sep=";", index=False)), "sep=';'"),
        ("x", read(DATA.to_csv(sep="\t")), "wrong separator"),
        ("x", pl.read_csv(io.StringIO(DATA.to_csv(sep="|"))), "wrong separator"),
        ("x", read("Costs, 2024\n" + DATA.to_csv(index=False)), "title above"),
        ("x", read("Costs,,,,,,,,,,\n" + DATA.to_csv(index=False)), "title above"),
        ("x", read(DATA.to_csv(index=False), header=None), "header was read as data"),
    ],
    ids=range(12),
)
def test_a_message_names_the_cause(terms, data, message):
    with pytest.raises(gs.InputError, match=message):
        gs.glm(f"amount ~ {terms}", data)


def test_text_is_no_numeric_level():
    with pytest.raises(gs.DataError, match="given text, but its levels are numbers"):
        gs.glm("amount ~ C(f)", DATA).predict({"f": ["1"]})
    with pytest.raises(gs.DataError, match="given numbers, but its levels are text"):
        gs.glm("amount ~ C(f)", DATA.astype({"f": str})).predict({"f": [1]})


@pytest.mark.parametrize(
    "pair",
    [("R\u00e9union", "Re\u0301union"), ("A1", "Ａ１"), ("a", "a\u200b"), ("a b", "a\u00a0b")],
)
def test_labels_that_look_alike(pair):
    with pytest.warns(gs.DataWarning, match="Unicode form"):
        gs.glm("amount ~ h", DATA.assign(h=np.where(DATA.h == "u", *pair)))


def test_long_runs_of_blanks_and_digits_are_read_once():
    # Backtracking over these would take hours.
    n = 10**6
    odd = [" " * n + "a", "1" * n + "1a1", "-" + " " * n + "b", "1" + " " * n + "x1"]
    assert labels.numbers_as_text(odd, "g") is None


@pytest.mark.parametrize("index", [range(120), [0, 1, 2] * 40])
def test_a_series_need_only_label_the_fitted_rows(index):
    data = DATA.assign(x=DATA.x.mask(DATA.index < 7)).set_axis(index)
    res = gs.glm("amount ~ x", data, cov_type="cluster", cov_kwds={"groups": data.dropna().f})
    assert_allclose(res.bse, gs.glm("amount ~ x", data, **CLUSTERED).bse)


def test_weights_need_only_label_the_fitted_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 7))
    res = gs.glm("amount ~ x", data, var_weights=data.z[7:][::-1], offset=data.f[3:])
    assert_allclose(res.params, gs.glm("amount ~ x", data, var_weights="z", offset="f").params)
    with pytest.raises(gs.DataError, match="lacks the data's rows '7'"):
        gs.glm("amount ~ x", data, var_weights=data.z[8:])


def edit(data, name):
    if isinstance(data, pl.DataFrame):
        data[0, name] = 3
        data.replace_column(data.columns.index(name), data[name] % 2)
    elif isinstance(data, pd.DataFrame):
        data.loc[:, name] = data[name] % 2
    else:
        data[name][:] = [v % 2 for v in data[name]]


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.copy,
        pl.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: {name: np.array(d[name]) for name in d},
        lambda d: d.to_records(index=False),
    ],
)
def test_editing_the_table_changes_no_result(convert):
    data = convert(DATA)
    ours, theirs = (gs.glm("amount ~ z + rating", d, **CLUSTERED) for d in (data, DATA))
    for name in ("f", "rating", "count", "x"):
        edit(data, name)
    for ask in (
        lambda res: res.bootstrap(5, seed=0).bse,
        lambda res: res.fit(cov_type="cluster", cov_kwds={"groups": "count"}).bse,
        lambda res: res.average_predictions(by="count").estimate,
        lambda res: res.add1(["x"]).deviance,
    ):
        assert_allclose(ask(ours), ask(theirs))


def test_editing_the_groups_changes_no_result():
    groups = np.array(DATA.f)
    res = gs.glm("amount ~ x", DATA, cov_type="cluster", cov_kwds={"groups": [groups]})
    groups %= 2
    assert_allclose(res.fit(use_t=False).bse, gs.glm("amount ~ x", DATA, **CLUSTERED).bse)


PRIVATE = DATA.assign(patient=[f"private-{i}" for i in DATA.index])


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, dict, pl.from_pandas, pa.Table.from_pandas, lambda d: dd.from_pandas(d, 2)],
)
def test_a_pickle_holds_only_the_columns_that_were_used(convert):
    formula, context = "amount ~ g + I(x - all['x'].mean())", {"all": PRIVATE}
    res = gs.glm(formula, convert(PRIVATE), var_weights="z", context=context, **CLUSTERED)
    by_patient = res.fit(cov_type="cluster", cov_kwds={"groups": "patient"})
    kept = (res, res.model, by_patient.fit(cov_type="HC0"), res.get_prediction(), res.get_margeff())
    assert b"private-" not in pickle.dumps(kept)
    for own in (res, by_patient):
        assert_allclose(pickle.loads(pickle.dumps(own)).fit(tol=1e-9).bse, own.bse)
    with pytest.raises(gs.DataError, match="a pickle holds only"):
        pickle.loads(pickle.dumps(res)).fit(cov_type="cluster", cov_kwds={"groups": "patient"})
