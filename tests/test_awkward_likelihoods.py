"""Small problems whose maxima are known in closed form, but are hard to reach or to report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from glmstats import Gaussian, Poisson, glm
from glmstats.errors import InferenceWarning


@pytest.mark.parametrize(
    ("family", "y"),
    [
        (Gaussian("inverse"), [-1, -2, 2, 3]),
        (Gaussian("log"), [1, 3, 1e9, 3e9]),
        (Poisson(), [1e-20, 3e-20, 1, 3]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_mean_for_each_group_is_the_groups_mean(family, y):
    res = glm("y ~ 0 + g", {"g": list("aabb"), "y": y}, family)
    assert_allclose(res.fittedvalues, np.repeat([np.mean(y[:2]), np.mean(y[2:])], 2), rtol=1e-6)


def test_a_dot_takes_columns_named_by_numbers():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    res = glm("y ~ .", pd.DataFrame(X).assign(y=y))
    assert_allclose(res.params, np.linalg.lstsq(np.c_[np.ones(30), X], y)[0])


@pytest.mark.filterwarnings("ignore")
def test_predictions_match_fitted_values_when_some_means_go_to_zero():
    data = pd.DataFrame(
        {
            "x": [1, -3, -2, -2, 1, 0, -3, 0, 3],
            "g": list("cabcbcaab"),
            "y": [3.6, 1.6, 3.4, 3.1, -2, -1.4, -1.6, 0.9, 1.1],
        }
    )
    res = glm("y ~ g * x", data, Gaussian("log"))
    assert_allclose(res.predict(data), res.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_a_term_that_a_constraint_holds_away_from_zero_has_no_p_value(test):
    data = {"g": list("aaabbbccc"), "y": [1, 2, 3, 2, 4, 3, 5, 1, 2]}
    res = glm("y ~ g", data, Poisson()).fit_constrained("g[T.b] = 0.5")
    with pytest.warns(InferenceWarning, match="constraints rule out"):
        assert np.isnan(res.anova(2, test=test).loc["g"].iloc[-1])
