"""Tables, intervals and sandwiches against the answers that validation/testing froze from R."""

import json
from functools import cache

import numpy as np
import pytest

import glmstats as gs
from glmstats.errors import AliasingWarning, SeparationWarning
from validation.testing.cases import CASES, HERE, table

R = json.loads((HERE / "answers.json").read_text())
EXPECTED_WARNING = {"aliased": AliasingWarning, "separated": SeparationWarning}
TABLES = ("type1", "type2", "type3", "drop1", "add1")
COVARIANCES = {
    **{kind: (kind, None) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "cluster": ("cluster", {"groups": "firm"}),
    "two_way": ("cluster", {"groups": ["firm", "year"]}),
    "HAC": ("HAC", {"maxlags": 3}),
}


@cache
def fitted(name):
    if name not in EXPECTED_WARNING:
        return CASES[name].fit()
    with pytest.warns(EXPECTED_WARNING[name]):
        return CASES[name].fit()


def having(key):
    return pytest.mark.parametrize("name", [name for name in CASES if key in R[name]])


def close(ours, theirs, atol=1e-9):
    np.testing.assert_allclose(ours, np.array(theirs, dtype=float), rtol=1e-6, atol=atol)


def flat(values):
    return np.asarray(values).ravel(order="F")


@pytest.mark.parametrize(
    ("name", "kind", "test"),
    [
        (name, kind, test)
        for name in CASES
        for kind in TABLES
        for test in ("lr", "wald", "score", "f")
        if test in R[name].get(kind, {})
    ],
)
def test_tables(name, kind, test):
    # R refers Wald's statistic to χ² even where the dispersion is estimated.
    res, theirs = fitted(name).fit(use_t=False), R[name][kind]
    if kind == "add1":
        ours = res.add1([CASES[name].added], test)
    else:
        ours = res.drop1(test=test) if kind == "drop1" else res.anova(int(kind[-1]), test)
    tested = ours.df.to_numpy() > 0
    expected = np.array(theirs[test], dtype=float)
    close(ours.statistic[tested], expected[tested])
    for column in {"df", "deviance", "aic"} & set(theirs) & set(ours):
        close(ours[column], theirs[column])
    if f"{test}_p" in theirs:
        close(ours.pvalue, theirs[f"{test}_p"], atol=0)


@having("robust_type2")
def test_tables_use_the_sandwich(name):
    res = fitted(name).fit(cov_type="HC3", use_t=False)
    close(res.anova().statistic, R[name]["robust_type2"])
    close(res.add1([CASES[name].added]).statistic, R[name]["robust_added"])


@having("profile")
def test_profile_limits(name):
    res, theirs = fitted(name), np.array(R[name]["profile"], dtype=float)
    ours = res.conf_int(method="profile").to_numpy()[~np.isnan(flat(res.params))]
    close(ours[: len(theirs)], np.where(np.isnan(theirs), -np.inf, theirs))


@having("confint")
def test_confint_to_the_accuracy_of_its_splines(name):
    res, theirs = fitted(name).fit(use_t=False), np.array(R[name]["confint"])
    ours = res.conf_int(method="profile").to_numpy()[: len(theirs)]
    assert (np.abs(ours - theirs) < 1e-3 * np.diff(theirs)).all()


@pytest.mark.filterwarnings("ignore:Only a few")
@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name in CASES for kind in R[name].get("sandwich", {})]
)
def test_sandwiches(name, kind):
    cov_type, cov_kwds = COVARIANCES[kind]
    bse = flat(fitted(name).fit(cov_type=cov_type, cov_kwds=cov_kwds).bse)
    close(bse[~np.isnan(flat(fitted(name).params))], R[name]["sandwich"][kind], atol=0)


@having("constrained")
def test_a_restriction(name):
    res, theirs = fitted(name), R[name]["constrained"]
    h = (np.eye(len(res.params))[-1], theirs["value"])
    held = res.fit_constrained(h)
    close(held.params, [*theirs["params"], theirs["value"]])
    close(held.bse, [*theirs["bse"], 0])
    assert held.df_resid == theirs["df_resid"]
    close(res.lr_test(h, use_f=False).statistic, theirs["lr"])
    close(res.score_test(h).statistic, theirs["score"])


@having("ratio")
def test_delta_method(name):
    ratio = fitted(name).delta_method(lambda b: b.iloc[0] / b.iloc[1])
    close([*ratio.value, *ratio.se], R[name]["ratio"])


def test_negative_binomial_shape():
    case, res = CASES["negative_binomial"], fitted("negative_binomial")
    close(res.profile("alpha").conf_int().iloc[0], R["negative_binomial"]["alpha"])
    poisson = gs.glm(case.formula, table(case.table), gs.Poisson())
    close(gs.anova(poisson, res).statistic[1], R["negative_binomial"]["against_poisson"])


@having("nonparallel")
def test_proportional_odds(name):
    case = CASES[name]
    small, big = (
        gs.glm("rating ~ temp + contact", table("wine"), family, var_weights=case.weights)
        for family in (gs.Ordinal(case.r), gs.Ordinal(case.r, nonparallel="contact"))
    )
    row = gs.anova(small, big).iloc[1]
    assert row.df == 3
    close(row.statistic, R[name]["nonparallel"])


def test_penalised_tests_of_each_coefficient():
    res = fitted("firth")
    close([res.lr_test(row).pvalue for row in np.eye(len(res.params))], R["firth"]["pvalues"])


@pytest.mark.parametrize("method", R["adjusted"])
def test_adjusted_pvalues(method):
    p = np.array(R["adjusted"]["none"], dtype=float)
    close(gs.adjust_pvalues(p, method), R["adjusted"][method], atol=0)
