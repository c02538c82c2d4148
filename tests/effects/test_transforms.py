"""Effects where the formula transforms the response, or cuts a measurement into steps."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glmstats as gs
from glmstats.errors import InferenceWarning

FOLDER = Path(__file__).parents[2] / "validation" / "effects"
R = json.loads((FOLDER / "transforms.json").read_text())
COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


@pytest.fixture
def people(table):
    return table.assign(age=np.round(20 * table.z).astype(int), share=special.expit(table.x))


@pytest.mark.parametrize("case", R, ids=lambda case: f"{case['formula']}, {case['link']}")
def test_means_agree_with_emmeans(case):
    data = pd.read_csv(FOLDER / "rows.csv").assign(age=lambda d: np.round(10 * d.z))
    res = gs.glm(case["formula"], data, gs.Gaussian(case["link"]), tol=1e-12)
    for weights in ("proportional", "equal"):
        means = res.marginal_means("g", scale="response", weights=weights)
        assert_allclose(means[COLUMNS].T, case[weights], rtol=1e-6)
    assert_allclose(means.pairwise()[COLUMNS].T, case["pairs"], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("left", "back", "is_ratio"),
    [
        ("np.log(amount)", np.exp, True),
        ("log(amount, 5)", lambda v: 5**v, True),
        ("-2 * log(amount / 100) + 1", lambda v: 100 * np.exp((1 - v) / 2), True),
        ("log(amount / z)", np.exp, True),
        ("1 / amount", lambda v: 1 / v, False),
        ("I(amount^(1/3))", lambda v: v**3, False),
        ("(amount**0.2 - 1) / 0.2", lambda v: (1 + 0.2 * v) ** 5, False),
        ("np.arcsin(sqrt(share))", lambda v: np.sin(v) ** 2, False),
        ("exp(share)", np.log, False),
        ("amount / 1000", lambda v: v, False),
    ],
)
def test_a_transformed_response_is_undone(people, left, back, is_ratio):
    res = gs.glm(f"{left} ~ g + h", people)
    link, means = (res.marginal_means("g", scale=scale) for scale in ("link", "response"))
    assert_allclose(means.estimate, back(link.estimate))
    assert_allclose(means[COLUMNS[2:]], np.sort(back(link[COLUMNS[2:]].to_numpy())))
    slope = (back(link.estimate + 1e-6) - back(link.estimate - 1e-6)) / 2e-6
    assert_allclose(means.std_error, link.std_error * np.abs(slope), rtol=1e-6)
    (a, b, _), pairs = means.estimate if is_ratio else link.estimate, means.pairwise()
    assert_allclose(pairs.estimate[0], a / b if is_ratio else a - b)
    assert_allclose(pairs.pvalue, link.pairwise().pvalue)


@pytest.mark.parametrize("left", ["abs(x)", "x**2", "(x - z)**2", "own(amount)", "log(amount)"])
def test_what_cannot_be_undone_is_said(people, left):
    res = gs.glm(f"{left} ~ g", people, context={"own": np.tanh, "log": lambda y: y + 1})
    means = res.marginal_means("g", scale="response")
    assert_allclose(means.estimate, res.marginal_means("g").estimate)
    assert f"Marginal means of {left}" in repr(means)
    assert "cannot be undone" in repr(means)


def test_a_mean_beyond_the_range_of_the_transform_is_withheld(people):
    res = gs.glm("sqrt(z) ~ age", people)
    with pytest.warns(InferenceWarning, match="never takes"):
        means = res.marginal_means("age", at={"age": [-200, 40]}, scale="response")
    assert means[COLUMNS].isna().to_numpy().tolist() == [[True] * 4, [False] * 4]


@pytest.mark.parametrize("weights", ["equal", "proportional", "outer", "cells", "flat"])
@pytest.mark.parametrize("condition", ["age > 30", "age > 30 + 5 * x"])
@pytest.mark.parametrize("model", [("count", gs.Poisson()), ("rating", gs.Ordinal())])
def test_a_condition_is_averaged_over_as_its_column_is(people, model, weights, condition):
    inside, outside = (
        gs.glm(
            f"{model[0]} ~ g + h * {term}", people.assign(old=people.eval(condition)), model[1]
        ).marginal_means("h", scale="response", weights=weights)[COLUMNS]
        for term in (f"I({condition})", "old")
    )
    assert_allclose(inside, outside, rtol=1e-6)


def test_conditions_on_one_measurement_are_averaged_over_as_columns_are(people):
    data = people.assign(a=people.age > 25, b=people.age > 50)
    inside, outside = (
        gs.glm(f"amount ~ g + {terms}", data).marginal_means("g")[COLUMNS]
        for terms in ("I(age > 25) + I(age > 50)", "a + b")
    )
    assert_allclose(inside, outside)


def test_bands_can_be_compared_and_balanced(people):
    call, bands = "pd.cut(age, [0, 25, 40, 99])", pd.cut(people.age, [0, 25, 40, 99])
    inside, outside = (gs.glm(f"amount ~ g + {t}", people.assign(b=bands)) for t in (call, "b"))
    for name in (call, "age"):
        ours, theirs = inside.marginal_means(name), outside.marginal_means("b")
        assert ours.pairwise().contrast.tolist() == theirs.pairwise().contrast.tolist()
        assert_allclose(ours[COLUMNS], theirs[COLUMNS])
    balanced = inside.marginal_means("g", at={call: bands.cat.categories})
    assert_allclose(balanced[COLUMNS], outside.marginal_means("g")[COLUMNS])
    assert_allclose(
        inside.marginal_means("g", at={"age": 30}).estimate,
        inside.predict({"g": list("abc"), "age": [30] * 3}),
    )


def test_partitions_and_pickles_give_the_same_means(people):
    formula = "log(amount) ~ g + cut(age, c(0, 25, 40, 99)) + I(x > 0)"
    res, parts = gs.glm(formula, people), gs.glm(formula, dd.from_pandas(people, npartitions=3))
    expected = res.marginal_means("g", scale="response")
    for other in (parts, pickle.loads(pickle.dumps(res))):
        assert repr(other.marginal_means("g", scale="response")) == repr(expected)


def test_means_print_their_grid_and_their_adjustment(people):
    means = gs.glm("count ~ g + h + x + C(age // 20)", people, "poisson").marginal_means("g")
    for table in (means, means.round(2), means.pairwise()):
        for text in (repr(table), table._repr_html_()):
            assert f"Averaged over h, the {people.age.nunique()} values of age" in text
            assert f"At x = {people.x.mean():.5g}" in text
            assert "on the log scale" in text
    assert "p-values by tukey" in repr(means.pairwise())
    assert "p-values by holm, intervals by bonferroni" in repr(means.pairwise("holm").round(3))
    assert "Not adjusted" in repr(means.pairwise("none"))


@pytest.mark.parametrize(
    "step",
    [
        "ifelse(age >= 40, 1, 0)",
        "ifelse(age > 40, 1, 0)",
        "as.numeric(age == 40)",
        "np.where(age > 40 + f, 2, 0)",
        "sign(age - 40)",
        "floor(age / 10)",
        "I(age // 10)",
    ],
)
def test_a_slope_leaves_out_the_jump_of_a_numeric_step(people, step):
    res = gs.glm(f"amount ~ age + {step}", people)
    for at in ("overall", {"age": 40, "f": 0} if "+ f" in step else {"age": 40}):
        effect = res.get_margeff(at, variables="age")
        assert_allclose([*effect.margeff, *effect.margeff_se], [res.params["age"], res.bse["age"]])


@pytest.mark.parametrize("sign", [">", ">="])
def test_at_a_jump_the_slope_is_that_of_the_rows_own_piece(people, sign):
    data = people.assign(old=people.eval(f"age {sign} 40"))
    numeric, factor = (
        gs.glm(f"count ~ age + {term}", data, "poisson").get_margeff().tidy()[COLUMNS].iloc[0]
        for term in (f"ifelse(age {sign} 40, log(age), 0)", "as.numeric(old):log(age)")
    )
    assert_allclose(numeric, factor, rtol=1e-7)
