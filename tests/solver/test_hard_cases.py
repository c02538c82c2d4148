"""Synthetic inputs that break other software. The answers are from 60-digit Newton iterations."""

import json
import warnings
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from validation.stress.certify import certify
from validation.stress.problems import problem

FOLDER = Path(__file__).parents[2] / "validation" / "hard_cases"
CASES = json.loads((FOLDER / "cases.json").read_text())
WARNINGS = {
    "fit": [],
    "aliased": [gs.AliasingWarning],
    "boundary": [gs.BoundaryWarning],
    "separation": [gs.SeparationWarning],
}


def flat(values):
    if isinstance(values, pd.DataFrame):
        return values.unstack().pipe(lambda s: s.set_axis(["::".join(k) for k in s.index]))
    return values


def fit(case, method="irls"):
    data = pd.read_csv(FOLDER / f"{case['name']}.csv")
    family = getattr(gs, case["family"])(case["link"] and getattr(gs.links, case["link"]))
    return gs.glm(case["formula"], data, family, method=method, **case["options"])


@pytest.mark.parametrize("method", ["irls", "newton", "gd", "lbfgs"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_case(case, method):
    expect = case["expect"]
    if expect["kind"] == "error":
        with pytest.raises(gs.DataError, match="".join(f"(?=.*{w})" for w in expect["mentions"])):
            fit(case)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        res = fit(case, method)
        text = res.summary().as_text()
    assert [w.category for w in caught] == WARNINGS[expect["kind"]]
    assert all(w.filename == __file__ and w.category.__name__ in text for w in caught)
    params = flat(res.params)
    assert params.isna().sum() == expect.get("n_aliased", 0)
    assert np.sign(params[np.isinf(params)]).to_dict() == expect.get("signs", {})
    rtol = expect.get("rtol", 1e-5)
    for name in {"params", "bse"} & set(expect):
        assert_allclose(
            flat(getattr(res, name))[list(expect[name])], [*expect[name].values()], rtol
        )
    for name in {"deviance", "null_deviance", "theta", "llf"} & set(expect):
        assert_allclose(getattr(res, name), float(expect[name]), rtol)


# The later seeds are problems on which a solver can stop early, or never.
@pytest.mark.parametrize(
    "seed",
    [
        *range(124),
        166,
        228,
        316,
        630,
        786,
        1153,
        2119,
        6895,
        9006,
        9945,
        16274,
        19939,
        19967,
        20123,
        30029,
        33283,
        72071,
        72681,
    ],
)
def test_random_problem_is_certified(seed):
    assert set(certify(problem(seed))) <= {"Aliasing", "Boundary", "Separation", "Rivals"}


def test_the_certificate_rejects_a_fit_that_stops_early(monkeypatch):
    glm = gs.glm
    monkeypatch.setattr("glmstats.solver.ascent._is_settled", lambda *_: True)
    monkeypatch.setattr(gs, "glm", lambda *args, **options: glm(*args, **options, tol=5.0))
    with pytest.raises(AssertionError, match="standard errors off"):
        certify(problem(18 + 31))


def test_raw_polynomial_of_degree_ten_keeps_every_column():
    rng = np.random.default_rng(1)
    x = rng.uniform(-9, -3, 80).round(2)
    data = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.01, 80)})
    res = gs.glm("y ~ poly(x, 10, raw=True)", data)
    with mpmath.workdps(80):
        X, y = mpmath.matrix(res.model.exog.tolist()), mpmath.matrix(data.y.tolist())
        V = (X.T * X) ** -1
        beta = V * X.T * y
        scale = mpmath.norm(y - X * beta) ** 2 / 69
        assert_allclose(res.params, [float(b) for b in beta], 1e-6)
        assert_allclose(res.bse, [float(mpmath.sqrt(scale * V[j, j])) for j in range(11)], 1e-6)
