"""Sampling weights, against R's survey package and against the population that they stand for."""

import json

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import DataError, InputError
from validation.testing.sampling import CASES, HERE, table

R = json.loads((HERE / "sampling.json").read_text())
BIRTHS = table()


def fit(name, data=BIRTHS, **options):
    formula, family, _ = CASES[name]
    return gs.glm(formula, data, family, sample_weights="w", **options)


def close(ours, theirs):
    """Compare with R's coefficients, which stand in another order."""
    names = [
        n.replace("[T.", "").replace("]", "").replace("Intercept", "(Intercept)")
        for n in ours.index
    ]
    assert_allclose(ours, [theirs[name] for name in names], rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_estimates_errors_and_tests_are_those_of_svyglm(name):
    res = fit(name)
    close(res.params, R[name]["params"])
    close(res.bse, R[name]["bse"])
    close(np.log(res.pvalues), R[name]["log_p"])
    close(fit(name, cluster="unit").bse, R[name]["clustered"])


@pytest.mark.parametrize("name", ["gaussian", "logit", "gamma", "gaps"])
def test_predictions_are_those_of_svyglm(name):
    frame = fit(name).get_prediction(BIRTHS[1:4]).summary_frame()
    assert_allclose(frame["mean"], R[name]["mean"], rtol=1e-6)
    assert_allclose(frame["mean_se"], R[name]["mean_se"], rtol=1e-6)


def test_partitions_and_files_keep_the_design(tmp_path):
    res = fit("gaps", dd.from_pandas(BIRTHS, 3))
    res.save(tmp_path / "model.json")
    for each in (res, gs.load(tmp_path / "model.json")):
        close(each.bse, R["gaps"]["bse"])
        close(np.log(each.pvalues), R["gaps"]["log_p"])
        assert "design-based" in str(each.summary())


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_the_weights_changes_nothing(table, model, factor):
    one, other = (
        gs.glm(f"{model[0]} ~ x + g", table, model[1], sample_weights=table.z * c)
        for c in (1, factor)
    )
    assert_allclose(one.tidy(), other.tidy(), rtol=1e-6)
    assert_allclose(one.anova(), other.anova(), rtol=1e-6)
    assert one.nobs == other.nobs == len(table)


def test_estimates_are_those_of_the_population(table, model):
    sampled, whole = (
        gs.glm(f"{model[0]} ~ x + g", table, model[1], **{kind: table.f + 1})
        for kind in ("sample_weights", "freq_weights")
    )
    assert_allclose(sampled.params, whole.params, rtol=1e-6)


def test_what_needs_a_likelihood_is_refused():
    res = fit("logit")
    for ask in (
        lambda: res.aic,
        lambda: res.llf,
        lambda: res.anova(test="lr"),
        lambda: res.conf_int(method="profile"),
        lambda: res.lr_test("lwt = 0"),
        lambda: res.fit(cov_type="nonrobust"),
        lambda: res.bootstrap(kind="parametric"),
    ):
        with pytest.raises(InputError, match="sample_weights"):
            ask()
    assert "no likelihood" in str(res.summary())
    assert "AIC" not in str(gs.compare([res, res]))


def test_models_are_compared_by_walds_test():
    small, big = (
        gs.glm(f"low ~ lwt{more}", BIRTHS, "binomial", sample_weights="w")
        for more in ("", " + race")
    )
    assert_allclose(gs.anova(small, big).pvalue[1], big.anova().pvalue["race"])


def test_fractional_frequencies_are_refused(table):
    with pytest.raises(DataError, match=r"freq_weights \('z'\).*sample_weights.*var_weights"):
        gs.glm("amount ~ x", table, freq_weights="z")
    with pytest.raises(DataError, match=r"sample_weights.*negative"):
        gs.glm("amount ~ x", table, sample_weights=np.r_[-1, table.z[1:]])
