"""Agreement with the frozen answers of marginaleffects and emmeans."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs

FOLDER = Path(__file__).parents[2] / "validation" / "effects"
R = json.loads((FOLDER / "reference.json").read_text())
ROWS = pd.read_csv(FOLDER / "rows.csv")
TERMS = "x * g + g * h + log(z) + I(x**2) + s"
MODELS = {
    "logit": (f"event ~ {TERMS}", gs.Binomial(), {}),
    "probit": (
        "event ~ ns(z, knots=[2, 3.5], lower_bound=1.5, upper_bound=4.5) * h + poly(x, 2) + g + s",
        gs.Binomial("probit"),
        {},
    ),
    "poisson": (f"count ~ {TERMS}", gs.Poisson(), {"exposure": "t"}),
    "gaussian": (f"amount ~ {TERMS}", gs.Gaussian(), {"var_weights": "w"}),
    "gamma": ("amount ~ bs(z, knots=[2, 3.5]) + x * g + h + s", gs.Gamma(), {}),
    "negative_binomial": (f"count ~ {TERMS}", gs.NegativeBinomial(), {}),
    "multinomial": (f"rating ~ {TERMS}", gs.Multinomial(), {}),
    "ordinal": (f"rating ~ {TERMS}", gs.Ordinal(), {}),
}
VARIABLES = ["x", "z", "g", "h"]


@cache
def fitted(name):
    formula, family, options = MODELS[name]
    return gs.glm(formula, ROWS, family, tol=1e-12, **options)


def agree(ours, theirs, keys):
    """Match the rows, and compare to a millionth of each standard error."""
    both = ours.astype(dict.fromkeys(keys, str)).merge(
        theirs.astype(dict.fromkeys(keys, str)), on=keys, suffixes=("", "_r"), validate="1:1"
    )
    assert len(both) == len(ours) == len(theirs)
    assert_allclose((both.estimate - both.estimate_r) / both.std_error, 0, atol=1e-6)
    assert_allclose(both.std_error, both["std.error"], rtol=1e-6)
    return both


def marginaleffects(name, key):
    table = pd.DataFrame(R[name][key]).rename(columns={"group": "outcome"})
    if "term" in table:
        level = table.contrast.str.extract(r"^(?:ln\(\w+\()?(\w)\W")[0]
        table["variable"] = table.term.where(level.isna(), table.term + "[T." + level + "]")
    return table


def keys_of(table):
    return [key for key in ("variable", "outcome", "h", "x") if key in table]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("overall", {}),
        ("by", {"by": "h"}),
        ("at", {"at": {"x": 0.5}}),
        ("median", {"at": "median"}),
        *((method, {"method": method, "variables": "z"}) for method in ("eyex", "eydx", "dyex")),
    ],
)
def test_marginal_effects(name, key, options):
    ours = fitted(name).get_margeff(**{"variables": VARIABLES, **options}).tidy()
    theirs = marginaleffects(name, key)
    agree(ours, theirs, [k for k in keys_of(ours) if k != "x" and (k != "h" or key == "by")])


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("HC3", {"cov_type": "HC3"}),
        ("cluster", {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
    ],
)
def test_effects_use_the_chosen_covariance(key, options):
    ours = fitted("logit").fit(**options).get_margeff(variables=VARIABLES).tidy()
    agree(ours, marginaleffects("logit", key), ["variable"])


@pytest.mark.parametrize("name", MODELS)
def test_average_predictions(name):
    ours = fitted(name).average_predictions({"x": [-1, 1]})
    agree(ours, marginaleffects(name, "predictions"), keys_of(ours))


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "ratio") for name in MODELS), ("logit", "odds_ratio")]
)
def test_ratios_are_built_on_the_log_scale(name, kind):
    ours = fitted(name).average_contrasts("g", kind=kind)
    logs = ours.assign(
        variable="g[T." + ours.contrast.str[0] + "]",
        estimate=np.log(ours.estimate),
        std_error=ours.std_error / ours.estimate,
    )
    agree(logs, marginaleffects(name, "ratios" if kind == "ratio" else "odds"), keys_of(logs))
    assert_allclose(ours.conf_low * ours.conf_high, ours.estimate**2)


def emmeans(table):
    names = {
        **dict.fromkeys(["emmean", "prob", "rate", "response", "ratio", "odds.ratio"], "estimate"),
        **dict.fromkeys(["asymp.LCL", "lower.CL"], "low"),
        **dict.fromkeys(["asymp.UCL", "upper.CL"], "high"),
        "SE": "std.error",
        "class": "outcome",
    }
    return pd.DataFrame(table).rename(columns=names)


GRIDS = {
    "link": {},
    "response": {"scale": "response"},
    "within": {"by": "h", "at": {"x": [0, 1], "z": 2}},
    "crossed": {"variables": ["h", "g"]},
    **{weights: {"weights": weights} for weights in ("proportional", "outer", "cells", "flat")},
}


@pytest.mark.parametrize(("name", "key"), [(n, k) for n in MODELS for k in GRIDS if k in R[n]])
def test_marginal_means(name, key):
    means = fitted(name).marginal_means(**{"variables": "g", **GRIDS[key]})
    theirs = emmeans(R[name][key]["means"])
    both = agree(means, theirs, [k for k in ("g", "h", "outcome") if k in means])
    if not ("outcome" in means and key == "response"):  # emmeans' limits can leave (0, 1)
        limits = np.sort(both[["low", "high"]])
        assert_allclose(both[["conf_low", "conf_high"]], limits, rtol=1e-6, atol=1e-7)
    pairs, theirs = (
        means.pairwise("holm" if key == "within" else "tukey"),
        emmeans(R[name][key]["pairs"]),
    )
    if key == "crossed":  # emmeans lets the first variable change fastest
        assert_allclose(np.sort(pairs.pvalue), np.sort(theirs["p.value"]), atol=1e-6)
        return
    both = agree(pairs, theirs, [k for k in ("contrast", "h", "outcome") if k in pairs])
    assert_allclose(both.pvalue, both["p.value"], atol=1e-6)
    assert_allclose(both[["conf_low", "conf_high"]], both[["low", "high"]], rtol=1e-6, atol=1e-6)
