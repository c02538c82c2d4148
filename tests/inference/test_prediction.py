import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from glmstats import (
    GLM,
    AliasingWarning,
    Binomial,
    DataError,
    Gamma,
    Gaussian,
    InferenceWarning,
    InputError,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    SeparationWarning,
    datasets,
    glm,
)

BIRTHS = datasets.load("birthwt").set_axis([f"baby {i}" for i in range(189)])
CARS = datasets.load("insurance")
MODELS = {
    "Gaussian": ("bwt", Gaussian()),
    "Binomial": ("low", Binomial("cloglog")),
    "Gamma": ("bwt", Gamma()),
    "NegativeBinomial": ("ftv", NegativeBinomial()),
    "Multinomial": ("np.minimum(ftv, 2)", Multinomial(reference=1)),
    "Ordinal": ("np.minimum(ftv, 2)", Ordinal("probit")),
}


@pytest.fixture(scope="module", params=MODELS)
def res(request):
    response, family = MODELS[request.param]
    return glm(f"{response} ~ poly(age, 2) + scale(lwt) + race", BIRTHS, family)


def test_new_rows_use_what_the_fit_learned(res):
    rows = BIRTHS.iloc[[7, 3, 3, 100]][["race", "lwt", "age"]]
    assert list(res.predict(rows).index) == list(rows.index)
    assert_allclose(res.predict(rows), res.fittedvalues.loc[rows.index], rtol=1e-12)
    assert_allclose(res.predict(rows[:1]), res.fittedvalues.loc[rows.index[:1]], rtol=1e-12)
    whole = res.get_prediction().summary_frame()
    assert_allclose(res.get_prediction(rows).summary_frame(), whole.loc[rows.index], rtol=1e-12)


@pytest.mark.parametrize("container", [dict, pl.DataFrame, pa.table])
def test_new_rows_may_be_any_table(res, container):
    columns = BIRTHS[["age", "lwt", "race"]][:4].to_dict("list")
    assert_allclose(res.predict(container(columns)), res.fittedvalues[:4], rtol=1e-12)


def test_levels_are_matched_by_label(res):
    reversed_ = BIRTHS.assign(race=BIRTHS.race.cat.reorder_categories(["other", "black", "white"]))
    assert_allclose(res.predict(reversed_), res.fittedvalues, rtol=1e-12)


def test_a_missing_input_gives_nan_in_its_own_row(res):
    rows = BIRTHS[:4].astype({"age": float})
    rows.loc["baby 0", "age"], rows.loc["baby 2", "race"] = np.nan, np.nan
    before, frame = rows.copy(), res.get_prediction(rows).summary_frame()
    assert frame.iloc[[0, 2]].isna().all(axis=None)
    assert_allclose(frame["mean"].iloc[[1, 3]], res.fittedvalues.iloc[[1, 3]], rtol=1e-12)
    pd.testing.assert_frame_equal(rows, before)


def test_no_rows_give_no_predictions(res):
    assert res.predict(BIRTHS[:0]).shape == res.fittedvalues[:0].shape


def test_intervals_hold_the_mean_and_widen_with_the_level(res):
    prediction = res.get_prediction(BIRTHS[:20])
    narrow, wide = prediction.conf_int(0.2), prediction.conf_int(0.01)
    steps = [wide[..., 0], narrow[..., 0], prediction.predicted_mean, narrow[..., 1], wide[..., 1]]
    assert (np.diff(steps, axis=0) > 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="lwt"), "lwt"),
        (lambda d: d.assign(race="green"), "race.*green|green.*race"),
        (lambda d: d.assign(lwt="heavy"), "lwt"),
        (lambda d: d.assign(lwt=np.inf), "lwt"),
    ],
)
def test_bad_new_rows_name_the_column(res, change, message):
    with pytest.raises(InputError, match=message):
        res.predict(change(BIRTHS[:3]))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_limits_are_built_on_the_link_scale(cov_type):
    res = glm("low ~ lwt", BIRTHS, Binomial(), cov_type=cov_type)
    new, X = {"lwt": [80, 400]}, np.array([[1, 80], [1, 400]])
    eta, se = X @ res.params.to_numpy(), np.sqrt(np.diag(X @ res.cov_params().to_numpy() @ X.T))
    limits, p = eta + np.outer([-1, 1], stats.norm.ppf(0.95) * se), special.expit(eta)
    mean = res.get_prediction(new).summary_frame(alpha=0.1)
    assert list(mean) == ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
    assert_allclose(mean.T, [p, p * (1 - p) * se, *special.expit(limits)])
    assert_allclose(
        res.get_prediction(new, which="linear").summary_frame(0.1).T, [eta, se, *limits]
    )
    assert_allclose(res.predict(new, "var_unscaled"), p * (1 - p))


def test_the_mean_alone_has_students_interval():
    frame = glm("bwt ~ 1", BIRTHS).get_prediction(BIRTHS[:1]).summary_frame()
    assert_allclose(frame.iloc[0, 2:], stats.ttest_1samp(BIRTHS.bwt, 0).confidence_interval())


def test_a_saturated_multinomial_predicts_the_shares_with_binomial_errors():
    res = glm("race ~ smoke", BIRTHS, Multinomial(reference="other"))
    counts = pd.crosstab(BIRTHS.smoke, BIRTHS.race).to_numpy()
    n = counts.sum(axis=1, keepdims=True)
    frame, p = res.get_prediction({"smoke": [0, 1]}).summary_frame(), counts / n
    assert list(frame["mean"]) == ["white", "black", "other"]
    assert_allclose(frame["mean"], p)
    assert_allclose(frame["mean_se"], np.sqrt(p * (1 - p) / n))


def test_ordinal_probabilities_are_differences_of_the_distribution_function():
    res = glm("Sat ~ Cont", datasets.load("housing"), Ordinal(), freq_weights="Freq")
    slope, *cuts = res.params
    predicted = res.predict({"Cont": ["High"]})
    assert list(predicted) == ["Low", "Medium", "High"]
    assert_allclose(predicted.iloc[0], np.diff([0, *special.expit(np.array(cuts) - slope), 1]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("Claims ~ Age", {"exposure": "Holders"}), ("Claims ~ Age + offset(log(Holders))", {})],
)
def test_an_exposure_named_by_column_is_read_from_the_new_rows(formula, options):
    res = glm(formula, CARS, Poisson(), **options)
    young = CARS[CARS.Age == "<25"]
    expected = np.array([1, 100]) * young.Claims.sum() / young.Holders.sum()
    assert_allclose(res.predict({"Age": ["<25"] * 2, "Holders": [1, 100]}), expected)
    with pytest.raises(InputError, match="Holders"):
        res.predict({"Age": ["<25"]})


@pytest.mark.parametrize(("role", "f"), [("exposure", np.asarray), ("offset", np.log)])
def test_one_given_as_values_must_be_given_again(role, f):
    res = glm("Claims ~ Age", CARS, Poisson(), **{role: f(CARS.Holders.to_numpy())})
    with pytest.raises(DataError, match=f"{role}="):
        res.predict(CARS)
    assert_allclose(res.predict(CARS, **{role: f(2 * CARS.Holders.to_numpy())}), 2 * res.mu)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_model_of_arrays_predicts_arrays(container):
    X = np.column_stack([np.ones(189), BIRTHS.lwt])
    res = GLM(BIRTHS.ftv.to_numpy(), container(X), Poisson()).fit()
    assert type(res.predict(container(X[:3]))) is np.ndarray
    assert_allclose(res.predict(container(X[:3])), np.exp(X[:3] @ res.params))
    with pytest.raises(InputError, match="column"):
        res.predict(container(np.ones((3, 5))))


def test_a_row_that_aliasing_leaves_open_is_nan():
    data = BIRTHS.assign(kg=BIRTHS.lwt / 2)
    with pytest.warns(AliasingWarning):
        res = glm("bwt ~ lwt + kg", data)
    with pytest.warns(InferenceWarning, match="aliased"):
        predicted = res.predict({"lwt": [100, 100], "kg": [50, 70]})
    assert_allclose(predicted, [glm("bwt ~ lwt", data).predict({"lwt": [100]})[0], np.nan])


def test_under_separation_predictions_take_their_limits():
    data = BIRTHS.assign(tiny=BIRTHS.bwt < 1500)
    with pytest.warns(SeparationWarning):
        res = glm("low ~ tiny", data, Binomial())
    assert_allclose(res.predict({"tiny": [True, False]}), [1, data.low[~data.tiny].mean()])


def test_an_impossible_mean_is_flagged():
    res = glm("low ~ smoke", BIRTHS, Binomial("identity"))
    with pytest.warns(InferenceWarning, match="outside its possible range in 1 row"):
        assert res.predict({"smoke": [0, 10]})[1] > 1


def test_an_unknown_quantity_is_refused(res):
    with pytest.raises(InputError, match="which"):
        res.predict(BIRTHS, "median")


def test_one_row_of_a_model_with_many_levels_takes_little_memory():
    data = pd.DataFrame({"g": np.arange(6000) % 3000, "y": np.arange(6000.0)})
    res = glm("y ~ C(g)", data)
    tracemalloc.start()
    mean = res.predict(data[5:6])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(mean, 1505)
    assert peak < 3000**2  # an eighth of the factor's coding, written out
