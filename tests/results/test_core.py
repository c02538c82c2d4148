import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats import GLM, ConvergenceError, InputError, datasets, glm

BIRTHS = datasets.load("birthwt").assign(
    visits=lambda d: d.ftv.clip(upper=2),
    amount=lambda d: d.ftv * d.bwt / 1000,
    clumped=lambda d: d.ftv**2,
    times=np.resize([2, 0, 1, 3], 189),
)
# The response, the family, and the parameters that the AIC counts beside the coefficients.
MODELS = {
    "Gaussian": ("bwt", gs.Gaussian(), 1),
    "Gaussian-log": ("bwt", gs.Gaussian("log"), 1),
    "Binomial": ("low", gs.Binomial(), 0),
    "Binomial-cauchit": ("low", gs.Binomial("cauchit"), 0),
    "Poisson": ("ftv", gs.Poisson(), 0),
    "Gamma": ("bwt", gs.Gamma(), 1),
    "InverseGaussian": ("bwt", gs.InverseGaussian(), 1),
    "NegativeBinomial": ("clumped", gs.NegativeBinomial(), 1),
    "NegativeBinomial-fixed": ("clumped", gs.NegativeBinomial(alpha=2), 0),
    "Tweedie": ("amount", gs.families.Tweedie(var_power=1.4), 1),
    "Multinomial": ("visits", gs.Multinomial(), 0),
    "Ordinal": ("visits", gs.Ordinal("cloglog"), 0),
}
every_model = pytest.mark.parametrize("name", MODELS)


def fit(name, terms="age + lwt + race", data=BIRTHS, **options):
    response, family, _ = MODELS[name]
    return glm(f"{response} ~ {terms}", data, family, **options)


def flat(values):
    return np.ravel(values, order="F")


@every_model
@pytest.mark.parametrize("method", ["newton", "gd", "bfgs", "lbfgs"])
def test_every_method_reaches_the_same_answer(name, method):
    res, default = fit(name, method=method), fit(name)
    assert np.abs(flat((res.params - default.params) / default.bse)).max() < 2e-8
    assert_allclose(res.bse, default.bse, rtol=2e-7)
    assert_allclose(res.llf, default.llf, rtol=1e-12)


@pytest.mark.parametrize("name", ["Binomial", "Gamma", "Multinomial", "Ordinal"])
@pytest.mark.parametrize("method", ["gd", "bfgs", "lbfgs"])
def test_a_first_order_method_does_the_work_itself(name, method):
    res = fit(name, method=method)
    history = res.fit_history
    own = [i for i, used in enumerate(history["method"]) if used == method]
    assert len(own) >= 3
    assert (np.diff(history["deviance"]) < 1e-12 * res.deviance).all()
    assert (
        np.abs((flat(history["params"][own[-1]]) - flat(res.params)) / flat(res.bse)).max() < 0.01
    )


@every_model
def test_the_answer_does_not_depend_on_the_start(name):
    default = fit(name)
    res = fit(name, start_params=default.params + 0.1 * default.bse)
    assert np.abs(flat((res.params - default.params) / default.bse)).max() < 2e-8


def test_least_squares_takes_one_step():
    res = fit("Gaussian")
    assert res.fit_history["iteration"] == 1
    assert_allclose(res.params, np.linalg.lstsq(res.model.exog, BIRTHS.bwt)[0], rtol=1e-10)


def test_no_convergence_is_an_error():
    with pytest.raises(ConvergenceError):
        fit("Binomial-cauchit", maxiter=1)


@every_model
def test_information_criteria_count_every_estimated_parameter(name):
    res = fit(name)
    p, n = np.size(res.params), len(BIRTHS)
    k = p + MODELS[name][2]
    assert (res.nobs, res.df_resid) == (n, n - p)
    assert res.df_model == (8 if name == "Multinomial" else 4)
    assert_allclose(res.aic, -2 * res.llf + 2 * k)
    assert_allclose(res.bic, -2 * res.llf + k * np.log(n))
    assert_allclose(res.aicc, -2 * res.llf + 2 * k * n / (n - k - 1))


@every_model
def test_the_null_model_keeps_the_offset_and_the_weights(name):
    shift = 1e-10 * BIRTHS.age if name in ("Gamma", "InverseGaussian") else 0.02 * BIRTHS.age
    options = {"offset": shift, "var_weights": 1 + BIRTHS.smoke}
    res, null = fit(name, **options), fit(name, "1", **options)
    at_its_shape = glm(null.model.formula, BIRTHS, res.family, **options)
    assert_allclose(res.llnull, null.llf, rtol=1e-10)
    assert_allclose(res.null_deviance, at_its_shape.deviance, rtol=1e-10)


def test_without_an_intercept_the_null_model_is_the_offset():
    res = fit("Poisson", "0 + smoke", offset=-BIRTHS.age / 100)
    assert_allclose(res.llnull, stats.poisson.logpmf(BIRTHS.ftv, np.exp(-BIRTHS.age / 100)).sum())


def test_pseudo_r_squared():
    res, share = fit("Binomial"), BIRTHS.low.mean()
    full = stats.bernoulli.logpmf(BIRTHS.low, res.mu).mean()
    null = stats.bernoulli.logpmf(BIRTHS.low, share).mean()
    cox_snell = 1 - np.exp(2 * (null - full))
    kinds = ["mcf", "deviance", "cs", "nagelkerke"]
    expected = [1 - full / null, 1 - full / null, cox_snell, cox_snell / (1 - np.exp(2 * null))]
    assert_allclose([res.pseudo_rsquared(kind) for kind in kinds], expected)
    with pytest.raises(InputError, match="kind"):
        res.pseudo_rsquared("adjusted")


def test_in_a_linear_model_two_of_them_are_r_squared():
    res, r = fit("Gaussian", "lwt"), np.corrcoef(BIRTHS.bwt, BIRTHS.lwt)[0, 1]
    assert_allclose([res.pseudo_rsquared("cs"), res.pseudo_rsquared("deviance")], r**2)


@every_model
def test_residuals_add_up_to_their_statistics(name):
    res = fit(name, var_weights="times")
    assert_allclose(np.sum(flat(res.resid_deviance) ** 2), res.deviance)
    assert_allclose(np.sum(flat(res.resid_pearson) ** 2), res.pearson_chi2)
    assert res.resid_deviance.index.equals(BIRTHS.index)


@every_model
def test_the_table_of_coefficients_is_consistent(name):
    res = fit(name)
    b, se, tidy = flat(res.params), flat(res.bse), res.tidy(alpha=0.1)
    law = stats.norm if res.family.dispersion else stats.t(res.df_resid)
    limits = b + np.outer([-1, 1], law.ppf(0.95) * se)
    assert_allclose(tidy.T, [b, se, b / se, 2 * law.sf(np.abs(b / se)), *limits])
    assert_allclose([flat(res.tvalues), flat(res.pvalues)], tidy[["statistic", "pvalue"]].T)
    assert_allclose(res.conf_int(0.1)[[0, 1]].T, limits)
    assert_allclose(np.diag(res.cov_params()), se**2)


def test_ratios_have_their_own_standard_errors():
    res = fit("Binomial")
    plain, ratios, ends = res.tidy(), res.tidy(exponentiate=True), ["conf_low", "conf_high"]
    assert_allclose(ratios[["estimate", *ends]], np.exp(plain[["estimate", *ends]]))
    assert_allclose(ratios.std_error, plain.std_error * ratios.estimate)
    assert_allclose(ratios.pvalue, plain.pvalue)


@every_model
def test_frequency_weights_are_repeated_rows(name):
    weighted = fit(name, freq_weights="times")
    repeated = fit(name, data=BIRTHS.loc[BIRTHS.index.repeat(BIRTHS.times)])
    parts = "params bse pvalues deviance null_deviance llf llnull aic aicc bic scale pearson_chi2"
    for part in [*parts.split(), "nobs", "df_resid"]:
        assert_allclose(getattr(weighted, part), getattr(repeated, part), rtol=1e-7, err_msg=part)


def test_a_weighted_rate_has_the_likelihood_of_its_count():
    cars = datasets.load("insurance")
    rate = glm("I(Claims / Holders) ~ Age", cars, gs.Poisson(), var_weights="Holders")
    count = glm("Claims ~ Age", cars, gs.Poisson(), exposure="Holders")
    assert_allclose(rate.llf, stats.poisson.logpmf(cars.Claims, count.mu).sum())
    assert_allclose(rate.tidy(), count.tidy(), rtol=1e-6)


def test_the_dispersion_can_be_chosen():
    res = fit("Poisson")
    choices = {"X2": res.pearson_chi2 / 184, "dev": res.deviance / 184, 2.5: 2.5}
    for scale, phi in choices.items():
        scaled = res.fit(scale=scale)
        assert_allclose(scaled.scale, phi)
        assert_allclose(scaled.bse, res.bse * np.sqrt(phi))
        assert scaled.use_t == isinstance(scale, str)


def test_refitting_changes_only_what_is_asked():
    res = fit("Binomial-cauchit")
    before, observed = res.bse.copy(), res.fit(information="observed")
    assert res.fit() is res
    assert observed.params.equals(res.params)
    assert_allclose(observed.bse, fit("Binomial-cauchit", information="observed").bse)
    assert not np.allclose(observed.bse, before)
    assert res.bse.equals(before)


def test_results_are_labelled_as_the_user_labelled_the_data():
    classes = glm("race ~ lwt", BIRTHS, gs.Multinomial(reference="black"))
    assert list(classes.params) == list(classes.bse) == ["white", "other"]
    assert list(classes.params.index) == ["Intercept", "lwt"]
    ordered = glm("Sat ~ Cont", datasets.load("housing"), gs.Ordinal(), freq_weights="Freq")
    assert list(ordered.params.index) == ["Cont[T.High]", "Low/Medium", "Medium/High"]


@every_model
def test_arrays_give_the_same_fit_as_a_formula(name):
    res, (response, family, _) = fit(name), MODELS[name]
    plain = GLM(BIRTHS[response].to_numpy(), res.model.exog, family).fit()
    assert_allclose(plain.params, res.params, rtol=1e-7)
    assert_allclose([plain.aic, plain.null_deviance], [res.aic, res.null_deviance])


@every_model
def test_results_outlive_changes_to_the_data_and_pickling(name):
    data = BIRTHS.astype({"lwt": float})
    res = fit(name, data=data)
    data.loc[:, ["lwt", MODELS[name][0]]] = 1
    twin = pickle.loads(pickle.dumps(res))
    pd.testing.assert_frame_equal(twin.tidy(), fit(name).tidy())
    assert_allclose([twin.llf, twin.llnull], [fit(name).llf, fit(name).llnull])


def test_only_a_negative_binomial_has_alpha():
    res = fit("NegativeBinomial")
    assert_allclose(res.alpha * res.theta, 1)
    assert_allclose(res.alpha_bse / res.alpha, res.theta_bse / res.theta)
    assert np.isnan(fit("NegativeBinomial-fixed").alpha_bse)
    assert not hasattr(fit("Poisson"), "alpha")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "times"}, "(?s)var_weights.*freq_weights|freq_weights.*var_weights"),
        ({"maxitr": 5}, "maxiter"),
        ({"method": "simplex"}, "irls"),
        ({"scale": -1.0}, "scale"),
        ({"information": "fisher"}, "expected"),
    ],
)
def test_a_bad_option_is_explained(options, message):
    with pytest.raises((InputError, TypeError), match=message):
        fit("Poisson", **options)
