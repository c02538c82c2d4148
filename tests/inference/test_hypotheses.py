import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from glmstats import (
    GLM,
    AliasingWarning,
    Binomial,
    FormulaError,
    InferenceWarning,
    InputError,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    datasets,
    glm,
)

AWKWARD = [
    "a",
    "a, b",
    "x = 1",
    "<25",
    "1-1.5l",
    "(none)",
    "50%",
    "it's",
    "高",
    "a]",
    "a  b",
    "a b",
]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 360
    columns = {name: rng.normal(size=n) for name in ["x", "x1", "x.1", "z", "my var", "年龄", "e"]}
    return pd.DataFrame(columns).assign(
        y=rng.normal(size=n),
        k=rng.negative_binomial(2, 0.4, n),
        g=np.resize(AWKWARD, n),
        h=rng.choice(["u", "v", "w"], n),
        grade=rng.integers(1, 4, n),
        mode=rng.choice(["a bus", "car, own", "on-foot"], n),
    )


@pytest.fixture(scope="module")
def linear(data):
    return glm("y ~ x + x1 + z", data)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + x1 + `x.1` + `my var` + 年龄 + e", None),
        ("y ~ g * x", None),
        ("y ~ I(x ** 2) + I(x - z) + I(x / 2) + I(z > 0) + I(h == 'u') + np.exp(x1)", None),
        ("y ~ poly(x, 2) + bs(z, df=4) + ns(x1, df=2):h", None),
        ("y ~ C(h, Treatment('v')) + C(grade, Sum) + C(mode, Poly)", None),
        ("k ~ x + g", NegativeBinomial()),
        ("grade ~ x + g", Ordinal()),
        ("grade ~ x + z", Ordinal(nonparallel=["x"])),
        ("mode ~ x", Ordinal(levels=["on-foot", "a bus", "car, own"])),
    ],
)
def test_every_name_works_as_printed(data, formula, family):
    res = glm(formula, data, family)
    printed = [row[0] for row in res.summary().tables[1].rows if len(row) > 1]
    assert printed == list(res.params.index)
    for name in printed:
        assert_allclose(
            res.t_test(f"{name} = 0.5").statistic, (res.params[name] - 0.5) / res.bse[name]
        )
    together = res.t_test(", ".join(f"2*{name}-{printed[0]}" for name in printed))
    assert_allclose(together.effect, 2 * res.params - res.params.iloc[0])


@pytest.mark.parametrize("response", ["mode", "grade"])
def test_a_multinomial_coefficient_is_named_by_class_and_term(data, response):
    res = glm(f"{response} ~ x * h", data, Multinomial())
    for (term, level), value in res.params.stack().items():
        assert_allclose(res.t_test(f"{level}::{term} = 0").effect, value)
    assert_allclose(res.t_test("x = 0").effect, res.params.loc["x"])
    assert res.wald_test("h[T.v] = 0, h[T.w] = 0").df == 4


@pytest.mark.parametrize(
    ("text", "R", "q"),
    [
        ("x", [[0, 1, 0, 0]], [0]),
        ("x1 = 0.4", [[0, 0, 1, 0]], [0.4]),
        ("0.4 == x1", [[0, 0, -1, 0]], [-0.4]),
        ("x = z", [[0, 1, 0, -1]], [0]),
        ("x=x1=z", [[0, 1, 0, -1], [0, 0, 1, -1]], [0, 0]),
        ("-x + 2 * (z - 1) = x1 / 4", [[0, -1, -0.25, 2]], [2]),
        ("Intercept + x * 3 = -1e-2", [[1, 3, 0, 0]], [-0.01]),
        ("(x = 0), (z = 1)", [[0, 1, 0, 0], [0, 0, 0, 1]], [0, 1]),
        ("`x` = 0; z = 1", [[0, 1, 0, 0], [0, 0, 0, 1]], [0, 1]),
        (["x = 0", "z = 1"], [[0, 1, 0, 0], [0, 0, 0, 1]], [0, 1]),
    ],
)
def test_text_and_matrix_give_the_textbook_tests(linear, text, R, q):
    R, df = np.array(R, dtype=float), linear.df_resid
    d, V = R @ linear.params.to_numpy() - q, R @ linear.cov_params().to_numpy() @ R.T
    t, F = d / np.sqrt(V.diagonal()), d @ np.linalg.solve(V, d) / len(R)
    for given_as in (text, (R, q)):
        each, joint = linear.t_test(given_as), linear.wald_test(given_as)
        assert_allclose(each.statistic, t)
        assert_allclose(each.pvalue, 2 * stats.t.sf(np.abs(t), df))
        assert_allclose([joint.statistic, joint.df], [F, len(R)])
        assert_allclose(joint.pvalue, stats.f.sf(F, len(R), df))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 1e20) | st.floats(-9, -1e-9), min_size=4, max_size=4))
def test_any_combination_reads_as_its_coefficients(linear, c):
    text = " + ".join(f"{k!r}*{name}" for k, name in zip(c, linear.params.index, strict=True))
    assert_allclose(linear.t_test(text).effect, np.dot(c, linear.params), rtol=1e-10)


def test_the_wald_test_of_a_linear_model_is_the_f_test_of_its_sums_of_squares(data, linear):
    F = (glm("y ~ x", data).deviance - linear.deviance) / 2 / linear.scale
    assert_allclose(linear.wald_test("x1 = 0, z = 0").statistic, F)


def test_a_known_dispersion_gives_chi_squared(data):
    res = glm("k ~ x + z", data, Poisson())
    b, V = res.params.to_numpy()[1:], res.cov_params().to_numpy()[1:, 1:]
    test, chi2 = res.wald_test("x, z"), b @ np.linalg.solve(V, b)
    assert_allclose([test.statistic, test.pvalue], [chi2, stats.chi2.sf(chi2, 2)])
    assert_allclose(res.f_test("x, z").statistic, chi2 / 2)


def test_a_contrast_is_the_coefficient_under_another_reference():
    births = datasets.load("birthwt")
    test = glm("low ~ race", births, Binomial()).t_test("race[T.other] = race[T.black]")
    other = glm("low ~ C(race, Treatment('black'))", births, Binomial())
    assert_allclose(test.tidy().iloc[0], other.tidy().iloc[2], rtol=1e-7)


def test_a_restriction_that_follows_from_the_others_adds_nothing(linear):
    test, plain = linear.wald_test("x = z, z = x1, x = x1"), linear.wald_test("x = z, z = x1")
    assert (test.df, test.statistic) == (2, pytest.approx(plain.statistic))


def test_a_labelled_matrix_is_read_by_name(linear):
    assert_allclose(
        linear.t_test(pd.Series({"z": 1, "x": -1})).effect, linear.params.z - linear.params.x
    )


def test_the_columns_of_an_array_have_names(data):
    res = GLM(data.y.to_numpy(), np.column_stack([np.ones(len(data)), data.x, data.z])).fit()
    assert_allclose(res.t_test("const + x1 = x2").effect, res.params @ [1, 1, -1])


def test_only_what_aliasing_leaves_determined_is_tested(data):
    with pytest.warns(AliasingWarning):
        res = glm("y ~ x + I(2 * x) + z", data)
    assert_allclose(res.t_test("z").statistic, glm("y ~ x + z", data).tvalues["z"])
    with pytest.warns(InferenceWarning, match="aliased"):
        assert np.isnan(res.t_test("I(2 * x)").pvalue).all()


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ("x2 = 0", FormulaError, "'x2' is not a coefficient"),
        ("x + zz = 0", FormulaError, "'zz' is not a coefficient"),
        ("x * z = 0", FormulaError, "linear"),
        ("1 / x = 2", FormulaError, "linear"),
        ("x / 0 = 2", FormulaError, "linear"),
        ("x - x = 0", FormulaError, "restricts no coefficient"),
        ("abs(x) = 0", FormulaError, "not a coefficient"),
        ("x > 0", FormulaError, "x > 0"),
        ("", FormulaError, "coefficient"),
        ("x = 0, x = 1", InputError, "contradicts"),
        (np.eye(3), InputError, "each of the 4 coefficients"),
        ([0, np.nan, 0, 1], InputError, "finite"),
    ],
)
def test_a_bad_hypothesis_is_explained(linear, bad, error, message):
    with pytest.raises(error, match=message):
        linear.wald_test(bad)
