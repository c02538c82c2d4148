"""Identities among the sandwiches. Their agreement with R is tested beside the tables'."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import DataError, SeparationWarning

KINDS = [
    *({"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")),
    {"cov_type": "cluster", "cov_kwds": {"groups": "site"}},
    {"cov_type": "cluster", "cov_kwds": {"groups": ["site", "year"]}},
    {"cov_type": "HAC", "cov_kwds": {"maxlags": 40}},
]


@pytest.fixture
def table(table):
    return table.assign(site=table.index // 10, year=table.index % 17)


def assert_same(a, b, kinds=KINDS, terms=slice(None)):
    for options in kinds:
        assert_allclose(a.fit(**options).bse[terms], b.fit(**options).bse[terms], rtol=1e-6)


def test_frequencies_in_many_blocks_are_repeated_rows(table, model, request):
    formula = f"{model[0]} ~ x + g"
    repeated = gs.glm(formula, table.loc[table.index.repeat(table.f)], model[1], var_weights="z")
    request.getfixturevalue("small_blocks")
    assert_same(gs.glm(formula, table, model[1], var_weights="z", freq_weights="f"), repeated)


@pytest.mark.parametrize("family", [gs.Multinomial(), gs.Ordinal()])
def test_two_classes_are_a_binomial(table, family):
    table["event"] = table.event.astype(int)
    classes, binomial = (gs.glm("event ~ x + g", table, f) for f in (family, "binomial"))
    for options in KINDS:
        ours, theirs = (np.sort(np.ravel(m.fit(**options).bse)) for m in (classes, binomial))
        assert_allclose(ours, theirs, rtol=1e-7)


LABELS = {
    "text": lambda s: "site " + s.astype(str),
    "fractions": lambda s: s / 7 - 2,
    "huge": lambda s: s + 2**62,
    "unsigned": lambda s: s.astype("uint64") + np.uint64(2**63),
    "nullable": lambda s: s.astype("Int64") + 2**62,
    "unused categories": lambda s: pd.Series(pd.Categorical(s, range(99))),
    "dates": lambda s: pd.Timestamp("2020-01-01") + pd.to_timedelta(s, "D"),
    "instants": lambda s: pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(s, "ns"),
    "calendar dates": lambda s: (pd.Timestamp("2020-01-01") + pd.to_timedelta(s, "D")).dt.date,
    "durations": lambda s: pd.to_timedelta(s, "h"),
    "periods": lambda s: pd.Series(pd.period_range("2000-01", periods=30, freq="M")[s]),
    "intervals": lambda s: pd.cut(s, 30),
    "tuples": lambda s: s.map(lambda i: (i // 5, "abcde"[i % 5])),
    "mixed": lambda s: s.map(lambda i: i if i % 2 else f"site {i}"),
    "bytes": lambda s: s.map(lambda i: bytes([65 + i])),
}


@pytest.mark.parametrize("labels", LABELS)
def test_labels_may_be_of_any_type(table, labels):
    table["label"] = LABELS[labels](table.site)
    res = gs.glm("count ~ x", table, "poisson")
    expected = res.fit(cov_type="cluster", cov_kwds={"groups": "site"}).bse
    for groups in ("label", table.label[::-1], table.label.to_numpy(), table.label.tolist()):
        assert_allclose(res.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, expected)


def test_labels_lose_the_rows_that_the_data_loses(table):
    table.loc[::9, "x"] = np.nan
    res, complete = (gs.glm("count ~ x", data, "poisson") for data in (table, table.dropna()))
    expected = complete.fit(cov_type="cluster", cov_kwds={"groups": ["site", "year"]})
    both = table[["site", "year"]]
    for groups in (both, both.to_numpy(), [table.site, "year"], both.to_numpy()[table.x.notna()]):
        ours = res.fit(cov_type="cluster", cov_kwds={"groups": groups})
        assert_allclose(ours.conf_int(), expected.conf_int())


def test_small_sample_corrections_can_be_switched(table):
    res = gs.glm("count ~ x", table, "poisson")
    each = {"groups": table.index, "use_correction": False}
    assert_allclose(res.fit(cov_type="cluster", cov_kwds=each).bse, res.fit(cov_type="HC0").bse)
    none = {"maxlags": 0, "use_correction": True}
    assert_allclose(res.fit(cov_type="HAC", cov_kwds=none).bse, res.fit(cov_type="HC1").bse)


def test_separated_rows_add_nothing(table):
    table["count"] *= table.g != "c"
    with pytest.warns(SeparationWarning):
        res = gs.glm("count ~ x + g", table, "poisson")
    rest = gs.glm("count ~ x + g", table[table.g != "c"], "poisson")
    assert_same(res, rest, [KINDS[i] for i in (0, 2, 3, 4)], ["x", "g[T.b]"])


def test_what_cannot_be_computed_is_explained(table):
    res = gs.glm("amount ~ x", table)
    with pytest.raises(DataError, match="at least two groups"):
        res.fit(cov_type="cluster", cov_kwds={"groups": np.zeros(len(table))})
    with pytest.raises(DataError, match="missing in 10"):
        res.fit(cov_type="cluster", cov_kwds={"groups": table.site.where(table.site > 0)})


def test_a_wild_group_does_not_drown_the_others():
    y = np.random.default_rng(0).normal(size=(3, 200)) * np.c_[[1, 1, 1e7]]
    res = gs.glm("y ~ 0 + g", {"y": y.ravel(), "g": np.repeat(list("abc"), 200)}, cov_type="HC0")
    assert_allclose(res.bse, y.std(axis=1) / 200**0.5, rtol=1e-7)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_a_factor_of_many_levels(cov_type):
    rng, n = np.random.default_rng(0), 9000
    data = {"g": np.arange(n) % 600, "c": rng.integers(0, 2000, n), "x": rng.normal(size=n)}
    data["y"] = data["x"] + rng.normal(size=n)
    keywords = {"groups": "c", "use_correction": False} if cov_type == "cluster" else None
    res = gs.glm("y ~ x + C(g)", data, cov_type=cov_type, cov_kwds=keywords, use_t=False)
    X = res.model.exog
    V, S = np.linalg.inv(X.T @ X), X * np.asarray(res.resid_response)[:, None]
    S = pd.DataFrame(S).groupby(data["c"]).sum().to_numpy() if keywords else S
    V = V * res.scale if cov_type == "nonrobust" else V @ S.T @ S @ V
    assert_allclose(res.cov_params(), V, rtol=1e-8, atol=1e-13)
    b = np.asarray(res.params)[2:]
    table = res.wald_test_terms()
    assert_allclose(table.loc["C(g)", "statistic"], b @ np.linalg.solve(V[2:, 2:], b), rtol=1e-8)
