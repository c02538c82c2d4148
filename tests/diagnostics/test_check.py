"""check() is quiet on correct models, and names real faults."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmstats as gs
from glmstats.diagnostics import moments
from validation.diagnostics.study import (
    CORRECT,
    FAULTY,
    PERSON_TIME,
    covariates,
    follow_up,
    person_time_reports,
    reports,
    survey_reports,
)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, e = rng.normal(size=(3, 40))
    return pd.DataFrame({"x": x, "z": z, "y": x + z + e / 2}, [f"r{i}" for i in range(40)])


def test_false_alarms_are_near_the_stated_rate():
    alarms = [not c.ok for case in CORRECT.values() for c in reports(30, 300, *case)]
    assert 0.01 < np.mean(alarms) < 0.07


def test_correct_models_of_person_time_pass():
    alarms = [
        [not c.ok for c in person_time_reports(16, 1000, *case)] for case in PERSON_TIME.values()
    ]
    assert np.mean(alarms) < 0.09
    assert np.sum(alarms, axis=1).max() <= 3


def test_a_curve_is_still_found_in_person_time():
    rng = np.random.default_rng(0)
    data, eta = covariates(rng, 1000)
    y, t = follow_up(rng, np.exp(eta + 0.3 * data["x"].to_numpy() ** 2) / 20)
    res = gs.glm("y ~ x + z + g", data.assign(y=y, t=t), gs.Poisson(), exposure="t")
    assert "The effect of 'x' is curved" in " ".join(res.check().notes)
    assert "follow-up ends at the event" in " ".join(res.check().notes)
    with pytest.raises(gs.InputError, match="follow-up ends at the event"):
        res.zero_inflation_test("two-sided")


def test_correct_models_of_a_weighted_sample_pass():
    assert np.mean([not c.ok for c in survey_reports(50, 400, *CORRECT["Poisson"])]) <= 0.1


@pytest.mark.parametrize("formula", ["x + I(x**2)", "poly(x, 2)"])
def test_a_model_with_the_square_is_tested_for_the_cube(data, formula):
    report = gs.glm(f"I(y + x**3) ~ {formula} + z", data).check()
    assert report.summary_frame().loc["linearity", "evidence"].startswith(formula.split(" +")[0])
    assert "linearity" in report.problems


@pytest.mark.parametrize("constraint", ["b = 0", "x = 0", "x = 3, b = -1"])
def test_a_false_constraint_does_not_pass_for_a_curve(constraint):
    rng = np.random.default_rng(0)
    x, b = rng.exponential(size=300), rng.integers(0, 2, 300)
    res = gs.glm("y ~ x + b", {"x": x, "b": b, "y": x + b + rng.normal(size=300)})
    found = res.fit_constrained(constraint).check().summary_frame()
    assert found.loc["linearity", "evidence"] == "x"
    assert not found["failed"].filter(["link", "linearity"]).any()


def test_the_dispersion_shown_is_the_one_tested():
    # Large counts vary too much and small ones too little, so Pearson's ratio is below 1.
    y = np.r_[np.tile([1, 2], 100), np.tile([80, 120], 10)]
    res = gs.glm("y ~ big", {"y": y, "big": y > 2}, gs.Poisson())
    test = res.overdispersion_test("two-sided")
    assert test.ratio < 1 < test.statistic
    assert "ratio" not in repr(test)
    assert f"z = {test.statistic:.2f}" in res.check().summary_frame().loc["dispersion", "evidence"]


@pytest.mark.parametrize("name", FAULTY)
def test_each_fault_is_named(name):
    check, *case = FAULTY[name]
    (report,) = reports(1, 2000, *case)
    assert check in report.problems
    assert f"{check.capitalize()}: " in str(report)


def test_a_gross_curve_is_found_in_few_rows(data):
    report = gs.glm("I(y + z**2) ~ x + z", data).check()
    assert "The effect of 'z' is curved" in " ".join(report.notes)
    assert gs.glm("I(y + z**2) ~ x + z + I(z**2)", data).check().ok


def test_overdispersion_does_not_pass_for_a_wrong_mean():
    family, draw, _ = CORRECT["Poisson, overdispersed, HC3"]
    found = [report.problems for report in reports(40, 500, family, draw)]
    assert all("dispersion" in problems for problems in found)
    assert np.mean([bool({"link", "linearity"} & set(problems)) for problems in found]) < 0.15


def test_a_robust_fit_is_checked_only_for_its_mean():
    (report,) = reports(1, 500, *CORRECT["Poisson, overdispersed, HC3"])
    assert list(report.summary_frame().index) == ["link", "linearity"]


def test_outliers_and_influential_rows_go_by_the_users_labels(data):
    data.loc["r7", ["x", "y"]] = [3, -15]
    report = gs.glm("y ~ x + z", data, var_weights=data.index != "r2").check()
    assert "row r7" in report.summary_frame().loc["outliers", "evidence"]
    assert "'r7'" in report.cautions[0]


def test_collinearity_is_a_caution_unless_it_is_by_design(data):
    report = gs.glm("y ~ x + I(x + z / 100)", data.assign(x=data["x"] + 10)).check()
    assert not report.cautions
    report = gs.glm("y ~ x + twin", data.assign(twin=data["x"] + data["z"] / 100)).check()
    assert report.ok
    assert "'twin'" in report.cautions[0]


def test_the_test_of_shape_is_dagostinos(data):
    res = gs.glm("exp(y / 2) ~ x", data)
    expected = stats.skew(res.resid_response), stats.skewtest(res.resid_response).pvalue
    assert moments.skewness(res._fit) == pytest.approx(expected, rel=1e-6)


def test_the_report_fits_a_terminal_and_keeps_names_as_text(data):
    data["<b>$"] = data["z"]
    report = gs.glm("I(y + z**2) ~ x + `<b>$`", data).check()
    assert max(map(len, str(report).splitlines())) <= 80
    assert "&lt;b&gt;" in report.as_html()
    assert "<b>$" not in report.as_html() + report.as_latex() + report.as_markdown()


def test_a_saved_model_cannot_pass_for_want_of_rows(data, tmp_path):
    gs.glm("y ~ x", data).save(tmp_path / "model.json")
    with pytest.raises(gs.InputError, match="needs the rows"):
        gs.load(tmp_path / "model.json").check()


def test_rates_that_are_not_counts_get_the_checks_that_still_apply(data):
    report = gs.glm("exp(y) ~ x + z", data, gs.Poisson()).check()
    assert list(report.summary_frame().index) == ["link", "linearity"]
    report = gs.glm("exp(y) ~ x + z", data, gs.Poisson(), cov_type="nonrobust").check()
    assert list(report.summary_frame().index) == ["link", "linearity", "dispersion"]


@pytest.mark.parametrize("name", ["Poisson", "Negative binomial", "Binomial, 8 trials", "Gamma"])
def test_a_factor_with_many_levels_raises_no_alarm(name):
    family, draw, *options = CORRECT[name]
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=30_000), np.arange(30_000) % 1200
    data = pd.DataFrame({"y": draw(rng, 0.4 * x, x), "x": x, "g": g, "trials": 8})
    # One sample fails by chance at the usual level. A bias from the 1,200 levels fails at any.
    assert gs.glm("y ~ x + C(g)", data, family, **dict(*options)).check(0.001).ok


def test_an_exact_fit_has_no_tests(data):
    report = gs.glm("I(2 * x) ~ x", data).check()
    assert report.summary_frame().empty
    assert "No test applies" in str(report)
