"""A Dask frame gives the answers of the same rows in pandas."""

import pickle
import warnings
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from formulaic.utils.stateful_transforms import stateful_transform
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats import progress
from glmstats.data import limits
from glmstats.errors import (
    AliasingWarning,
    BoundaryWarning,
    DataError,
    FormulaError,
    InferenceWarning,
    LimitError,
    SeparationWarning,
)
from tests.conftest import simulate

STATISTICS = "params bse deviance null_deviance llf llnull pearson_chi2 nobs df_resid".split()  # noqa: SIM905
ROWS = ["fittedvalues", "resid_response", "resid_pearson", "resid_deviance", "resid_working"]


def cut(data, *at):
    """Return a Dask frame with partitions that end at these rows."""
    ends = [0, *at, len(data)]
    return joined([data.iloc[a:b] for a, b in pairwise(ends)])


def joined(parts):
    return dd.from_map(lambda part: part, parts, meta=parts[0].iloc[:0], enforce_metadata=False)


def close(ours, theirs):
    if dask.is_dask_collection(ours):
        ours = ours.compute()
    if isinstance(theirs, pd.Series | pd.DataFrame):
        assert [axis.tolist() for axis in ours.axes] == [axis.tolist() for axis in theirs.axes]
    assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def same(formula, lazy, data, family=None, names=("params", "bse"), **options):
    ours, theirs = (gs.glm(formula, d, family, **options) for d in (lazy, data))
    for name in names:
        close(getattr(ours, name), getattr(theirs, name))
    return ours, theirs


@pytest.fixture
def streamed():
    with dask.config.set({"glmstats.memory": 0}):
        yield


@pytest.fixture
def passes():
    made = []
    token = progress.ON_PASS.set(lambda: made.append(1))
    yield made
    progress.ON_PASS.reset(token)


def test_every_family_on_awkward_partitions(table, model, small_blocks):
    """Sorted by the response and a factor, with empty, incomplete and weightless partitions."""
    y, family = model
    data = table.sort_values(["g", y]).assign(o=lambda d: d.z / 50)
    data.iloc[40:45, data.columns.get_loc("x")] = np.nan
    data.iloc[45:50, data.columns.get_loc("f")] = 0
    lazy = cut(data, 0, 40, 45, 50, 51, 200, 200)
    options = {"freq_weights": "f", "var_weights": "z", "offset": "o"}
    ours, theirs = same(f"{y} ~ x + g * h", lazy, data, family, STATISTICS, **options)
    for name in ROWS:
        assert dask.is_dask_collection(getattr(ours, name))
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.get_prediction().summary_frame(), theirs.get_prediction().summary_frame())
    close(ours.mu, theirs.mu)
    close(theirs.predict(lazy), theirs.predict(data))
    close(ours.get_prediction(lazy).conf_int(), theirs.get_prediction(data).conf_int())
    assert ours._fit.account == theirs._fit.account
    assert ours.summary().as_text() == theirs.summary().as_text()


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) + scale(z) + standardize(np.log(z)):h",
        "scale(x, center=False, ddof=0) + scale(z, 2, 3) + I(center(x) * scale(center(z) ** 2))",
        "poly(x, 4) + poly(z + 1e4, 2) + poly(f, 2, raw=True)",
        "bs(x, df=6) + ns(z, df=4)",
        "bs(x, 4, degree=1, lower_bound=-1, upper_bound=1, extrapolation='clip') + ns(z, 1)",
        "ns(x, df=3, lower_bound=-1) + bs(z, knots=[1.5, 2.5])",
        "cr(x, df=4) + cc(z, df=3)",
        "0 + cr(np.round(x, 1), df=4)",
        "0 + cr(x, 4, None, None, None, 'center') + cr(z, 3, None, 1.2, 2.5, 'center', 'zero')",
        "C(g, contr.sum) + C(h, levels=['v', 'u']) + C(f) + offset(np.log(z))",
        "C(x > 0) + C(np.floor(z * 2) / 2) + I(g == 'b') + pd.cut(z, [0, 1.2, 3])",
        "np.where(x > 0, 'up', 'down') + g.str.upper() + z.map(lambda v: v**2)",
        "scale(poly(x, 2))",
    ],
)
@pytest.mark.parametrize("weights", [None, "f"])
def test_transforms_learn_from_all_partitions(table, terms, weights):
    data = table.sort_values("x")
    lazy = cut(data, 1, 3, 100, 290)
    ours, theirs = same(f"scale(amount) ~ {terms}", lazy, data, freq_weights=weights)
    new = data[data.f > 0].head(20)
    close(ours.predict(new), theirs.predict(new))


def test_fractional_frequencies_are_refused_in_any_partition(table):
    data = table.assign(w=np.where(table.index < 100, table.f, table.z))
    with pytest.raises(DataError, match=r"whole numbers.*sample_weights"):
        gs.glm("amount ~ x", cut(data, 100), freq_weights="w")


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "x.cumsum()",
        "x.rank()",
        "pd.qcut(x, 3)",
        "I(block - block.mean())",  # constant within each partition
        "I(block > block.median())",
        "bs(x, df=4, lower_bound=x.min())",
        "own(x)",
    ],
)
def test_a_factor_that_depends_on_other_rows_is_refused(table, term):
    @stateful_transform
    def own(x, _state=None):
        return x - _state.setdefault("least", x.min())

    lazy = cut(table.assign(block=np.arange(300) // 100), 100, 200)
    with pytest.raises(FormulaError, match=r"depends on the other rows|cannot be evaluated"):
        gs.glm(f"amount ~ {term}", lazy, context={"own": own, "pd": pd})


def test_a_response_that_depends_on_other_rows_is_refused(table):
    with pytest.raises(FormulaError, match="depends on the other rows"):
        gs.glm("I(amount > amount.median()) ~ x", cut(table, 100), gs.Binomial())


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("h", gs.Binomial()),
        ("cbind(count, f)", gs.Binomial()),
        ("I(count > 2)", gs.Binomial()),
        ("I(np.minimum(count, 2) / 2)", gs.Binomial()),
        ("C(f)", gs.Multinomial(reference=2)),
        ("choice", gs.Ordinal(levels=list("DCBA"), nonparallel=["x"])),
        ("count", gs.NegativeBinomial()),
        ("cost", gs.Tweedie()),
    ],
    ids=str,
)
def test_a_response_is_learned_from_all_partitions(table, response, family):
    data = table.sort_values(["count", "h", "choice"])
    same(f"{response} ~ x", cut(data, 5, 150), data, family, ["params", "bse", "llf"])


def test_unknown_categories_are_sorted_as_pandas_would(table):
    data = table.sort_values("g", ascending=False)
    lazy = cut(data, 50, 150).astype({"g": "category", "choice": "category"})
    assert not lazy.g.cat.known
    whole = data.astype({"g": "category", "choice": "category"})
    same("choice ~ x + I(g.cat.codes)", lazy, whole, gs.Multinomial())
    same("amount ~ x + g", lazy, whole)


def test_declared_orders_survive_parquet(table, tmp_path, streamed):
    order = pd.CategoricalDtype(["unused", "c", "a", "b"], ordered=True)
    data = table.astype({"g": order}).sort_values("g").assign(day=lambda d: d.f.astype("M8[s]"))
    cut(data, 20, 150).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    ours, _ = same("amount ~ g + C(day)", lazy, data)
    assert list(ours.params.index[1:3]) == ["g[T.a]", "g[T.b]"]
    same("g ~ x", lazy, data, gs.Ordinal())
    same("amount ~ I(g > 'c')", lazy, data)


def test_partitions_may_differ_in_type(table):
    first, second = table[:100], table[100:].assign(f=lambda d: d.f + 0.5)
    same("amount ~ C(f) + count", joined([first, second]), pd.concat([first, second]))
    with pytest.raises(DataError, match="'x' holds real values in one partition and text"):
        gs.glm("amount ~ x", joined([first, second.assign(x="a")]))
    orders = [pd.CategoricalDtype(list(levels), ordered=True) for levels in ("bac", "cab")]
    with pytest.raises(DataError, match="disagree on the order"):
        gs.glm("g ~ x", joined([table.astype({"g": order}) for order in orders]), gs.Ordinal())


@pytest.mark.parametrize("memory", [0, "1GB"])
def test_aliasing_separation_and_boundaries(table, memory):
    data = table.assign(twice=2 * table.x, near=table.z + 1e-5 * table.x**2).sort_values("g")
    data.loc[data.g == "a", "count"] = 0
    lazy = cut(data, 60, 200)
    cases = [
        ("amount ~ x + twice + z + near", gs.Gamma("log"), AliasingWarning),
        ("count ~ x + g", gs.Poisson(), SeparationWarning),
        ("I(x + z > 2) ~ x + z + h", gs.Binomial(), SeparationWarning),
        ("choice ~ x + I(rating == 3)", gs.Multinomial(), SeparationWarning),
        ("count ~ g", gs.Poisson("identity"), BoundaryWarning),
    ]
    for formula, family, warning in cases:
        with dask.config.set({"glmstats.memory": memory}), pytest.warns(warning) as caught:
            same(formula, lazy, data, family, ["params", "bse", "deviance", "fittedvalues"])
        assert len(caught) == 2
        assert str(caught[0].message) == str(caught[1].message)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC3"},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 5}},
        {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
        {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "rating"]}},
        {"firth": True},
        {"method": "lbfgs"},
    ],
    ids=str,
)
def test_options(table, options, small_blocks):
    data = table.assign(firm=[f"f{i % 23}" for i in range(300)], x=table.x.mask(table.z < 1.1))
    lazy = cut(data, *range(2, 300, 25))  # more partitions than one sum adds at once
    names = ["params", "bse", "pvalues"]
    same("count ~ x + g", lazy, data, gs.Poisson(), names, freq_weights="f", **options)


def test_series_beside_the_frame(table):
    def fit(d):
        groups = {"groups": d["count"] % 7}
        roles = {"exposure": d.z * 2, "subset": d.x > -1, "offset": 0.5}
        return gs.glm("count ~ x", d, gs.Poisson(), cov_type="cluster", cov_kwds=groups, **roles)

    lazy = dd.from_pandas(table, 3)
    ours, theirs = fit(lazy), fit(table)
    close(ours.bse, theirs.bse)
    assert ours.resid_response.divisions == lazy.divisions
    predicted = lazy.assign(p=ours.predict(lazy, exposure=lazy.z, offset=0)).p
    close(predicted, theirs.predict(table, exposure=table.z, offset=0))
    assert list(lazy.columns) == list(table.columns)


def test_a_later_change_to_the_frame_does_not_reach_the_fit(table, streamed):
    before, lazy = table.copy(), dd.from_pandas(table, 3)
    ours = gs.glm("amount ~ x", lazy)
    lazy["x"] = lazy["z"]
    close(ours.resid_response, gs.glm("amount ~ x", table).resid_response)
    pd.testing.assert_frame_equal(table, before)


def test_bad_input_is_named(table, monkeypatch):
    lazy = cut(table.assign(gap=table.x.mask(table.index == 250), none=np.nan), 100, 200)
    cases = [
        ("amount ~ xx", {}, "no column 'xx'"),
        ("amount ~ x", {"offset": "zz"}, "no column 'zz'"),
        ("amount ~ gap", {"missing": "raise"}, "first at row 250"),
        ("amount ~ none", {}, "'none' lacks the most, 300 of 300"),
        ("amount ~ np.log(x)", {}, "is nan in"),
        ("amount ~ x", {"var_weights": "x"}, "must not be negative"),
        ("amount ~ x", {"offset": np.zeros(300)}, "name of a column or a Dask Series"),
        ("amount ~ x", {"cov_type": "cluster", "cov_kwds": {"groups": "gap"}}, "'gap' is missing"),
        ("x ~ z", {"family": gs.Poisson()}, "needs a response"),
    ]
    for formula, options, message in cases:
        with pytest.raises(DataError, match=message):
            gs.glm(formula, lazy, **options)
    with pytest.raises(DataError, match="it has no rows"):
        gs.glm("amount ~ x", lazy[lazy.z < 0])
    with pytest.raises(DataError, match="needs a formula"):
        gs.GLM(lazy.amount, lazy[["x"]])
    with pytest.raises(DataError, match="must be a DataFrame"):
        gs.glm("y ~ x", da.ones((3, 2)))
    with pytest.raises(LimitError, match="classes"):
        gs.glm("x ~ z", lazy, gs.Multinomial())


@pytest.mark.parametrize("term", ["name", "C(number)", "C(number + 1)"])
def test_an_identifier_is_refused_before_it_is_encoded(term):
    n = 2 * limits.COEFFICIENTS
    data = pd.DataFrame({"y": 1.0, "number": range(n), "name": [f"n{i}" for i in range(n)]})
    with pytest.raises(LimitError, match="If that is an identifier"):
        gs.glm(f"y ~ {term}", dd.from_pandas(data, 4))


class Counting:
    """Partitions that record which columns are read."""

    def __init__(self, data):
        self.data, self.reads = data, []

    def frame(self):
        return dd.from_map(self.read, [0, 1], meta=self.data.iloc[:0])

    def read(self, i, columns=None):
        self.reads.append(columns)
        return self.data[columns or self.data.columns].iloc[i::2]

    def __dask_tokenize__(self):
        return id(self)


def test_small_data_is_read_once_and_only_the_columns_needed(table):
    files = Counting(table)
    res = gs.glm("count ~ ns(x, df=3) + C(g)", files.frame(), gs.Poisson(), exposure="z")
    res.summary().as_text()
    assert len(files.reads) == 2
    res.resid_deviance.compute()  # a Dask collection, which reads the frame as any other does
    assert [sorted(columns) for columns in files.reads] == [["count", "g", "x", "z"]] * 4


def test_streamed_data_is_read_at_each_pass_and_must_not_change(table, streamed, passes):
    files = Counting(table)
    res = gs.glm("count ~ x", files.frame(), gs.Poisson())
    files.reads.clear()
    predicted, residuals = res.predict(files.frame()), res.resid_pearson
    assert not files.reads
    assert res.deviance > 0
    assert len(files.reads) == 2 * len(passes) > 0
    files.data = table[:200]
    assert len(predicted.compute()) == len(residuals.compute()) == 200
    with pytest.raises(DataError, match="must be the same each time"):
        res.fit(cov_type="HC0")


@pytest.mark.parametrize("change", [lambda d: d[::-1], lambda d: d.assign(x=d.x + 1e-6)])
def test_streamed_rows_must_keep_their_values_and_their_order(table, streamed, change):
    files = Counting(table)
    res = gs.glm("count ~ x", files.frame(), gs.Poisson())
    files.data = pd.concat(change(half) for half in (table[:150], table[150:]))
    with pytest.raises(DataError, match="other values, or its rows in another order"):
        _ = res.model.exog


SHUFFLES = {
    "merge": lambda d: d.merge(dd.from_dict({"f": range(4), "q": range(4)}, 4), on="f"),
    "set_index": lambda d: d.set_index("rating"),
    "shuffle": lambda d: d.shuffle("g"),
}


@pytest.mark.parametrize("memory", [0, "1GB"])
@pytest.mark.parametrize("how", SHUFFLES)
def test_joins_and_sorts_give_the_rows_in_one_order(table, how, memory):
    frame, formulas = SHUFFLES[how](dd.from_pandas(table, 4)), ["count ~ x", "count ~ x + z"]
    with dask.config.set({"glmstats.memory": memory}):
        ours, theirs = zip(*(same(f, frame, table, gs.Poisson()) for f in formulas), strict=True)
    close(gs.anova(*ours), gs.anova(*theirs))
    res = ours[1]
    close(gs.GLM(res.model.endog, res.model.exog, gs.Poisson()).fit().params, res.params.values)
    scored = frame.assign(mu=res.fittedvalues).compute()
    close(scored.mu, theirs[1].predict(scored))


@pytest.mark.parametrize("memory", [0, "1GB"])
def test_many_rows_start_from_a_pilot(memory):
    data = simulate(n=60_000).sort_values("g")
    with dask.config.set({"glmstats.memory": memory}):
        same("event ~ x + z + g", cut(data, 0, 3, 20_000), data, gs.Binomial())


def test_the_answer_does_not_depend_on_the_scheduler(table):
    lazy = dd.from_pandas(table, 20)
    threaded = gs.glm("count ~ x + g", lazy, gs.Poisson()).params
    with dask.config.set(scheduler="sync"):
        assert gs.glm("count ~ x + g", lazy, gs.Poisson()).params.equals(threaded)


def test_results_pickle_with_the_way_to_their_rows(table):
    lazy = dd.from_pandas(table, 3).map_partitions(lambda part: part.assign(x=part.x * 2))
    res = gs.glm("count ~ x + g", lazy, gs.Poisson(), freq_weights="f")
    expected = res.fittedvalues.compute()
    twin = pickle.loads(pickle.dumps(res))
    close(twin.fittedvalues, expected)
    assert twin.summary().as_text() == res.summary().as_text()
    close(*(r.fit(cov_type="cluster", cov_kwds={"groups": "f"}).bse for r in (twin, res)))
    with pytest.raises(gs.DataError, match="a pickle holds only"):
        twin.fit(cov_type="cluster", cov_kwds={"groups": "rating"})
    clustered = res.fit(cov_type="cluster", cov_kwds={"groups": "rating"})
    close(pickle.loads(pickle.dumps(clustered)).fit(use_t=False).bse, clustered.bse)


def test_any_model_predicts_a_dask_frame(table):
    lazy = dd.from_pandas(table, 3)
    for exog in (table[["x", "z"]], table[["x", "z"]].to_numpy()):
        res = gs.GLM(table["count"], exog, gs.Poisson()).fit()
        ours = res.predict(lazy[["x", "z"]], exposure=lazy.z)
        close(ours, res.predict(table[["x", "z"]], exposure=table.z))
    res = gs.glm("amount ~ g", table[table.g != "c"])
    with pytest.raises(DataError, match="no column 'g'"):
        res.predict(lazy[["x"]])
    with pytest.raises(DataError, match="holds 'c'"):
        res.predict(lazy).compute()
    close(gs.glm("amount ~ 1", table).predict(lazy), table.amount * 0 + table.amount.mean())
    with warnings.catch_warnings(action="ignore"):
        res = gs.glm("amount ~ x + z", table.assign(z=table.x))
    with pytest.warns(InferenceWarning, match="aliased"):
        assert res.predict(lazy).compute().isna().all()


def numbers(table):
    return pd.DataFrame(table).select_dtypes("number")


@pytest.mark.parametrize(
    ("response", "family"), [("count", gs.NegativeBinomial()), ("rating", gs.Ordinal())], ids=str
)
def test_tables_and_effects(table, response, family):
    data = table.sort_values("g")
    lazy = cut(data, 0, 70, 200)
    ours, theirs = same(f"{response} ~ x * g + np.log(z)", lazy, data, family, freq_weights="f")
    for ask in (
        lambda res: res.anova(),
        lambda res: res.anova(type=3, test="score"),
        lambda res: res.get_margeff().summary_frame(),
        lambda res: res.get_margeff(at="median").summary_frame(),
        lambda res: res.get_margeff(at="median", by="h").summary_frame(),
        lambda res: res.average_predictions(by="h"),
        lambda res: res.actual_vs_expected(),
        lambda res: res.marginal_means("g").summary_frame(),
    ):
        assert_allclose(numbers(ask(ours)), numbers(ask(theirs)), rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_models_are_compared_across_different_partitions(table, test, small_blocks):
    def compared(first, second, terms="ns(x, df=3) + g"):
        small = gs.glm("count ~ x", first, gs.Poisson())
        return numbers(gs.anova(small, gs.glm(f"count ~ {terms}", second, gs.Poisson()), test=test))

    first, second = cut(table, 0, 70, 70, 200), cut(table, 10, 20, 200, 299)
    close(compared(first, second), compared(table, table))
    with pytest.raises(gs.InputError, match="not nested"):
        compared(first, second, "z + g")


@pytest.mark.parametrize(
    "ask",
    [
        lambda res: res.fittedvalues,
        lambda res: res.resid_deviance,
        lambda res: res.resid_quantile(1),
        lambda res: res.get_influence().summary_frame()["cooks_d"],
    ],
)
def test_row_wise_output_joins_a_frame_whose_index_restarts(table, tmp_path, ask):
    data = table.assign(x=table.x.mask(table.z < 1.2))
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    ours, theirs = same("count ~ x", lazy, data, gs.Poisson())
    assert_allclose(lazy.assign(new=ask(ours)).compute().new, data.assign(new=ask(theirs)).new)
    assert_allclose(ask(ours).compute().dropna(), ask(theirs))
    assert_allclose((lazy.z * ask(ours)).compute(), data.z * ask(theirs))


def test_weights_from_an_earlier_fit(table):
    lazy = joined([table[a : a + 100].reset_index(drop=True) for a in (0, 100, 200)])
    first = same("amount ~ x", lazy, table, gs.Gamma("log"))
    ours, theirs = (
        gs.glm("amount ~ x", data, var_weights=res.fittedvalues**-2)
        for data, res in zip((lazy, table), first, strict=True)
    )
    close(ours.params, theirs.params)
    with pytest.raises(DataError, match="var_weights is a Dask Series that does not come from"):
        gs.glm("amount ~ x", lazy, var_weights=cut(table, 100, 200).z)


def test_each_rows_effects_are_lazy(table):
    fits = same("choice ~ x + z", cut(table, 0, 90), table, gs.Multinomial())
    ours, theirs = (res.get_margeff(at="all").margeff for res in fits)
    assert dask.is_dask_collection(ours)
    close(ours, theirs)


def test_influence_is_lazy(table):
    data = table.assign(x=table.x.mask(table.z < 1.2)).sort_values("g")
    fits = same("amount ~ x + g", cut(data, 0, 90), data, gs.Gamma("log"), freq_weights="f")
    ours, theirs = (res.get_influence() for res in fits)
    assert dask.is_dask_collection(ours.summary_frame())
    for name in ("hat_matrix_diag", "resid_studentized_external", "dfbetas", "params_one"):
        assert dask.is_dask_collection(getattr(ours, name))
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.cooks_distance[1], theirs.cooks_distance[1])


@pytest.mark.parametrize(
    ("response", "family", "x"), [("count", gs.Poisson, 14.0), ("event", gs.Binomial, 40.0)]
)
def test_checks_name_the_same_rows(table, response, family, x):
    data = table.set_axis([f"row{i}" for i in table.index])
    data.loc["row250", ["x", "count", "event", "f"]] = [x, 90, False, 1]
    fits = same(f"{response} ~ x", cut(data, 0, 90, 200), data, family(), freq_weights="f")
    ours, theirs = (str(res.check()) for res in fits)
    assert ours == theirs
    assert "row250" in ours


@pytest.mark.parametrize(
    "ask",
    [
        lambda res: res.check(),
        lambda res: res.get_margeff(at="median"),
        lambda res: res.hosmer_lemeshow(),
        lambda res: res.brier_score(),
        lambda res: res.classification_table(),
        lambda res: res.actual_vs_expected(),
    ],
)
def test_rows_stay_in_their_partitions(ask):
    res, sent = gs.glm("event ~ x", cut(simulate(0, 100_000), 50_000), gs.Binomial()), []

    def weigh(key, result, *_):
        if key.startswith(("sum", "gather")):
            sent.append(len(pickle.dumps(result)))

    with Callback(posttask=weigh):
        ask(res)
    assert 0 < max(sent) < 2 * 50_000  # a single number for each row would take four times this


def test_a_response_of_mostly_single_classes_is_refused(table):
    with pytest.raises(LimitError, match="most occur once"):
        gs.glm("amount ~ 1", cut(table[:60], 20), gs.Multinomial())


def test_row_wise_output_keeps_the_labels_of_the_rows(table):
    data = table.assign(x=table.x.mask(table.z < 1.2)).sort_values("g")
    ours, theirs = same("count ~ x", cut(data, 0, 90), data, gs.Poisson(), var_weights="f")
    close(ours.get_influence().summary_frame(), theirs.get_influence().summary_frame())
    close(ours.resid_quantile(1), theirs.resid_quantile(1))
    assert ours.simulate(2, seed=1).compute().index.equals(theirs.simulate(2).index)


@pytest.mark.parametrize("weights", [None, "f"])
def test_labels_can_be_row_wise_output(table, weights):
    fit = gs.glm("choice ~ x", cut(table, 0, 90), gs.Multinomial(), freq_weights=weights)._fit
    family = fit.family
    labels = fit.sample.per_row(fit.sample.source, lambda block: family.decode(block.y)).compute()
    assert labels.dropna().to_dict() == table.choice[(table.f > 0) | (not weights)].to_dict()
