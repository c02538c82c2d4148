"""Agreement with glm, glm.nb, VGAM and clm, and with exact arithmetic.

validation/core/reference.R says where an answer is not R's own, and why.
"""

import json
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from glmstats import datasets, families, glm, links
from validation.core.cases import CASES, HERE
from validation.core.exact import EXACT, exact_fit

ANSWERS = json.loads((HERE / "answers.json").read_text())
BY_NAME = {case.name: case for case in CASES}
STATISTICS = "deviance null_deviance llf aic scale pearson_chi2 df_resid nobs theta theta_bse"
RTOL = 1e-6


@cache
def fitted(name):
    case = BY_NAME[name]
    link = case.link if isinstance(case.link, str) else links.Power(case.link)
    family = getattr(families, case.family)(link, **case.settings)
    return glm(case.formula, case.data, family, **case.options)


def test_every_case_has_its_answer():
    assert list(ANSWERS) == [case.name for case in CASES]


@pytest.mark.parametrize("name", BY_NAME)
def test_coefficients(name):
    for part in ("params", "bse", "pvalues"):
        ours = np.ravel(getattr(fitted(name), part), order="F")
        assert_allclose(ours, ANSWERS[name][part], rtol=RTOL, atol=1e-300, err_msg=part)


@pytest.mark.parametrize("name", BY_NAME)
def test_statistics(name):
    theirs = {key: ANSWERS[name][key] for key in STATISTICS.split() if key in ANSWERS[name]}
    ours = {key: getattr(fitted(name), key) for key in theirs}
    assert {"deviance", "null_deviance", "llf", "aic"} <= set(theirs)
    assert ours == pytest.approx(theirs, rel=RTOL, abs=0)


@pytest.mark.parametrize("name", [name for name in BY_NAME if "residuals" in ANSWERS[name]])
def test_residuals(name):
    for kind, theirs in ANSWERS[name]["residuals"].items():
        ours = getattr(fitted(name), f"resid_{kind}").loc[BY_NAME[name].probes]
        # A residual is a difference, so its error is measured against the typical one.
        assert_allclose(ours, theirs, rtol=0, atol=RTOL * np.abs(theirs).mean(), err_msg=kind)


@pytest.mark.parametrize("name", BY_NAME)
def test_predictions(name):
    frame = fitted(name).get_prediction(BY_NAME[name].new).summary_frame()
    for column, theirs in ANSWERS[name]["predictions"].items():
        assert_allclose(frame[column], theirs, rtol=RTOL, err_msg=column)


@pytest.mark.parametrize("model", EXACT, ids=lambda model: model.name)
def test_default_accuracy_against_sixty_digits(model):
    data = datasets.load(model.table).iloc[model.rows]
    res = glm(model.formula, data, model.family, information="observed")
    with mp.workdps(60):
        params, se = exact_fit(model, data, res)
    assert np.abs((np.ravel(res.params, order="F") - params) / se).max() < 1e-8
    assert_allclose(np.ravel(res.bse, order="F"), se, rtol=1e-7)
