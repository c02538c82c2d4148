"""Each script is written for statsmodels, and must give the same with only its imports changed."""

import warnings
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.py"))
INPUTS = {"df", "train", "test", "new", "__builtins__"}
VALUES = (Real, np.bool_, str, np.ndarray, pd.Series, pd.DataFrame, list, dict)


def study():
    rng, n = np.random.default_rng(6), 400
    age, years = rng.uniform(2, 8, n), rng.uniform(0.5, 2, n)
    region = rng.choice(["north", "south", "west"], n)
    eta = 0.2 * (age - 5) + 0.4 * (region == "west")
    p, trials = 1 / (1 + np.exp(-eta)), rng.integers(1, 9, n)
    wins = rng.binomial(trials, p)
    return pd.DataFrame(
        {
            "id": rng.permutation(n) + 1000,
            "age": age,
            "years": years,
            "region": region,
            "income": rng.lognormal(0, 0.5, n),
            "clinic": rng.integers(0, 25, n),
            "visits": rng.poisson(2 * years * np.exp(eta)),
            "ill": rng.binomial(1, p),
            "wins": wins,
            "losses": trials - wins,
            "cost": rng.gamma(5, np.exp(eta) / 5),
        }
    )


def assert_same(ours, theirs, where):
    if isinstance(theirs, dict):
        for key, value in theirs.items():
            assert_same(ours[key], value, f"{where}[{key!r}]")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        assert_same(ours, dict(enumerate(theirs)), where)
    elif isinstance(theirs, str):
        assert ours == theirs, where
    elif isinstance(theirs, VALUES):
        assert np.shape(ours) == np.shape(theirs), where
        if np.ndim(theirs):
            assert isinstance(ours, type(theirs)), where
        if isinstance(theirs, pd.Series | pd.DataFrame):
            assert list(map(list, ours.axes)) == list(map(list, theirs.axes)), where
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9, err_msg=where)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_only_the_imports_change(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study().to_csv("study.csv", index=False)
    source, theirs, ours = script.read_text(), {}, {}
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, script, "exec"), theirs)
    for module in ("statsmodels.api", "statsmodels.formula.api"):
        source = source.replace(f"import {module} as", "import glmstats as")
    exec(compile(source, script, "exec"), ours)
    assert ours["sm"].__name__ == "glmstats"
    results = {k: v for k, v in theirs.items() if k not in INPUTS}
    assert sum(isinstance(value, VALUES) for value in results.values()) > 5
    assert_same(ours, results, script.stem)
