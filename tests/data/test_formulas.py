"""The design is formulaic's, without its traps."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.arrays import dense
from glmstats.data import design
from glmstats.formula import encoders
from glmstats.solver.predictor import Predictor
from tests.conftest import simulate

DATA = simulate(0, 120)
FACTORS = [
    *["x", "z", "g", "h", "event", "C(f)", "log(z)", "center(x)", "poly(z,2)"],
    *["bs(x,df=4)", "I(x**2)"],
    *["C(g, Sum)", "C(f, contr.helmert)", "C(g, Treatment('b'))", "C(rating, contr.poly)"],
    "bs(z, df=4, include_intercept=True)",
]
terms = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True)
crossed = st.builds(str.join, st.sampled_from(":*/"), terms)
formulas = st.builds(
    lambda start, rest: " + ".join([start, *rest]),
    st.sampled_from("01"),
    st.lists(crossed, min_size=1, max_size=3),
)


@settings(max_examples=80)
@given(formulas, st.sampled_from([0, 2**30]), st.sampled_from([0, 2**18]), st.integers(1, 12))
def test_columns_and_products_match_formulaic(right, expanded, cells, weights):
    expected = formulaic.model_matrix(right, DATA.astype({"event": "category"}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoders, "EXPANDED_VALUES", expanded)
        patch.setattr(design, "_TABLE_CELLS", cells)
        patch.setattr(design, "_SPARSE_ORDER", cells)
        model = gs.GLM.from_formula(f"amount ~ {right}", DATA)
        assert model.exog_names == [name.replace("[T.True]", "") for name in expected.columns]
        X, rng = expected.to_numpy(float), np.random.default_rng(0)
        assert_allclose(model.exog, X, atol=1e-12)
        (ours,) = model._rows.source.sum(lambda block: [block.X])
        beta, W = rng.normal(size=X.shape[1]), rng.uniform(-0.1, 1, (weights, len(X)))
        plain = Predictor.plain(ours.layout)
        assert_allclose(plain.change(ours, plain.prepare(beta))[0], X @ beta, atol=1e-9)
        assert_allclose(ours.layout.collect(ours.tdot(W)), W @ X, atol=1e-9)
        assert_allclose(
            dense(ours.layout.assemble(ours.gram(W), weights - 1)), X.T * W[-1] @ X, atol=1e-8
        )


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I((x + z)^2)", lambda d: (d.x + d.z) ** 2),
        ("I(k ** 5)", lambda d: d.k.astype(float) ** 5),
        ("k:m", lambda d: d.k.astype(float) ** 2),
        ("log(k)", lambda d: np.log(d.k.astype(float))),
        ("exp(event)", lambda d: np.exp(1.0 * d.event)),
        ("exp(x > 0)", lambda d: np.exp(1.0 * (d.x > 0))),
        ("I((x > 0) + (z > 2))", lambda d: 1.0 * (d.x > 0) + (d.z > 2)),
        ("I(~event & (x > 0))", lambda d: ~d.event & (d.x > 0)),
        ("exp10(x)", lambda d: 10**d.x),
        ("I(sqrt(z) + log1p(z))", lambda d: d.z**0.5 + np.log1p(d.z)),
        ("I(center(x) * center(z))", lambda d: (d.x - d.x.mean()) * (d.z - d.z.mean())),
        ("twice(x)", lambda d: 2 * d.x),
        ("I(x * rate)", lambda d: 3 * d.x),
    ],
)
def test_arithmetic_means_what_it_says(term, values):
    data = DATA.assign(k=(DATA.f * 30 + 10).astype("int8"), m=lambda d: d.k)
    context = {"twice": lambda v: 2 * v, "rate": 3}
    res = gs.glm(f"amount ~ {term}", data, context=context)
    assert_allclose(res.model.exog[:, 1], values(data), rtol=1e-13)
    assert_allclose(res.predict(data.tail(1)), res.fittedvalues[-1:])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("amount ~ x**2", r"I\(x\*\*2\)"),
        ("amount ~ 2:x", r"I\(2\*x\)"),
        ("amount ~ x - typo", "no column 'typo'"),
        ("amount ~ log(evnt)", "Did you mean 'event'"),
        ("amount ~ sqt(z)", "Did you mean 'sqrt'"),
        ("amount ~ log(f)", r"'log\(f\)' is -inf"),
        ("amount ~ x | g", "cannot be read"),
        ("amount ~ x:offset(z)", "cannot be crossed"),
        ("amount ~ amount + x", "also a term"),
        ("x + z", "one ~"),
        ("g ~ x", "'g' must hold numbers"),
        ("cbind(f, count) ~ x", "Binomial"),
        ("amount ~ pd.cut(x, [0, 1, 2])", "no level"),
    ],
)
def test_what_would_mislead_is_refused(formula, message):
    with pytest.raises(gs.InputError, match=message):
        gs.glm(formula, DATA, context={"pd": pd})


def test_a_gap_drops_only_its_row():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 5))
    formula = "amount ~ scale(x) + I(x > 1)"
    assert_allclose(gs.glm(formula, data).params, gs.glm(formula, data.dropna()).params)
    with pytest.raises(gs.FormulaError, match="dropped first"):
        gs.glm("amount ~ I(x.fillna(0))", data)


def test_backticks_do_not_make_another_factor():
    data = DATA.rename(columns={"h": "组"})
    assert_allclose(
        gs.glm("amount ~ g + 组 + `g`:`组`", data).params, gs.glm("amount ~ g * h", DATA).params
    )


def test_the_left_side_is_arithmetic():
    expected = gs.glm("d ~ x", DATA.assign(d=DATA.amount - DATA.z)).params
    assert_allclose(gs.glm("amount - z ~ x", DATA).params, expected)


def test_dot_leaves_out_columns_with_other_roles():
    data = DATA[["count", "x", "g", "z", "amount", "f"]]
    res = gs.glm("count ~ . + offset(log(z)) - f", data, gs.Poisson(), var_weights="amount")
    assert list(res.params.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "np.cumsum(x)",
        "I(x - x.iloc[0])",
        "x.groupby(g).transform('mean')",
        "f.isin(count // 9)",
        "np.minimum(f, f.mode()[0] + 1)",
        "capped(f)",
        "coded(kind)",
    ],
)
def test_a_term_that_depends_on_the_batch_cannot_predict(term):
    own = {"capped": lambda k: np.minimum(k, k.quantile(0.6)), "coded": lambda g: g.cat.codes}
    data = DATA.assign(kind=DATA.g.astype("category"))
    res = gs.glm(f"amount ~ {term}", data, context=own)
    with pytest.raises(gs.FormulaError, match="depends on the other rows"):
        res.predict(data.head(5))


@pytest.mark.parametrize(
    "basis", ["bs(x, df=5)", "ns(x, 4)", "cr(x, df=4)", "cc(x, df=4)", "poly(x, 3)"]
)
def test_a_basis_has_full_rank_and_is_not_refitted(basis):
    res = gs.glm(f"amount ~ {basis}", DATA)
    assert np.isfinite([*res.params, *res.predict({"x": [-9, 9]})]).all()
    assert_allclose(res.predict(DATA.head(2)), res.fittedvalues[:2])


def test_the_callers_variables_are_captured_and_never_replace_a_column():
    knots, z = [0.0], 5.0
    res = gs.glm("amount ~ bs(x, knots=knots) + I(z * 2)", DATA)
    knots[0] = z
    assert_allclose(res.predict(DATA), res.fittedvalues)
    with pytest.raises(gs.DataError, match="no column 'z'"):
        res.predict(DATA[["x"]])
