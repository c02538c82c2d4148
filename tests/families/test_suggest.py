import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from glmstats import DataError, datasets, glm, suggest_family

rng = np.random.default_rng(0)
GRADES = pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True)
RESPONSES = {
    "reals": (rng.normal(size=200), "Gaussian", "negative"),
    "signed integers": ([-2, 0, 3, 1], "Gaussian", "negative"),
    "heights": (rng.normal(170, 9, 200), "Gaussian", "far from 0"),
    "whole heights": (rng.normal(170, 7, 200).round(), "Gaussian", "far from 0"),
    "0 and 1": ([0, 1, 1, 0], "Binomial", "1 would be the event"),
    "0.0 and 1.0": ([0.0, 1.0, np.nan], "Binomial", "1 would be the event"),
    "bool": ([True, False, True], "Binomial", "event"),
    "two labels": (["yes", "no", None], "Binomial", "'yes' would be the event"),
    "proportions": (rng.beta(2, 3, 50), "Binomial", "var_weights"),
    "counts": (rng.poisson(2, 500), "Poisson", "no overdispersion"),
    "large counts": (rng.poisson(400, 500), "Poisson", "no overdispersion"),
    "visits": (datasets.load("randhie").mdvis, "NegativeBinomial", "mean 2.86 and variance 20.3"),
    "amounts": (rng.gamma(2, 50, 200), "Gamma", "positive amount"),
    "whole amounts": (rng.gamma(3, 5000, 200).round(), "Gamma", "positive amount"),
    "spending": (datasets.load("medexp").med, "Tweedie", "exactly 0"),
    "classes": (["bus", "car", "train"] * 3, "Multinomial", "no stated order"),
    "numbered classes": (pd.Categorical([1, 2, 3, 1]), "Multinomial", "3 classes"),
    "grades": (GRADES, "Ordinal", "3 ordered classes"),
    "ratings": (rng.integers(1, 6, 100), "Ordinal", "from 1 to 5"),
}


@pytest.mark.parametrize("kind", RESPONSES)
def test_names_the_family_and_says_why(kind):
    y, family, reason = RESPONSES[kind]
    suggestion = suggest_family(y)
    assert suggestion.family.name == family
    assert reason in suggestion.reason
    assert str(suggestion).startswith(f"{family} family")


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pd.array])
def test_takes_any_column(container):
    assert suggest_family(container([0, 2, 1, 3, 1])).family.name == "Poisson"


@pytest.mark.parametrize("y", [[], [3, 3], ["a", "a"], [np.nan, np.nan], [1.0, np.inf, 2.0]])
def test_refuses_a_response_that_nothing_suits(y):
    with pytest.raises(DataError, match="'cost'"):
        suggest_family(pd.Series(y, name="cost"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 12), min_size=4, max_size=20)
    | st.lists(st.integers(-200, 9999).map(lambda k: k / 100), min_size=4, max_size=20)
)
@pytest.mark.filterwarnings("ignore::glmstats.BoundaryWarning")
def test_the_suggested_family_takes_the_response(y):
    assume(len(set(y)) > 1)
    family = suggest_family(y).family
    mean = np.asarray(glm("y ~ 1", {"y": y}, family).fittedvalues)[0]
    shares = np.unique(y, return_counts=True)[1] / len(y)
    assert mean == pytest.approx(shares if np.ndim(mean) else np.mean(y), rel=1e-7, abs=1e-12)
