"""What a fit must not depend on, for every family."""

import gc
import multiprocessing
import pickle
import warnings
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import glmstats as gs
from glmstats.data import sources
from glmstats.formula import encoders
from glmstats.solver import starts
from tests.conftest import MODELS, simulate

each_model = pytest.mark.parametrize("name", MODELS)
seeds = st.integers(0, 10**6)
few = settings(max_examples=4)


def fit(name, data, terms="x + z + g * h", **options):
    response, family = MODELS[name]
    return gs.glm(f"{response} ~ {terms}", data, family, **options)


def numbers(res):
    measures = [res.deviance, res.null_deviance, res.aic, res.bic, res.scale, res.df_resid]
    return np.concatenate([np.ravel(res.params), np.ravel(res.bse), measures])


def assert_same(a, b):
    assert_allclose(numbers(a), numbers(b), rtol=2e-7, atol=1e-9)


@each_model
@few
@given(seeds)
def test_row_order(name, seed):
    data = simulate(seed)
    assert_same(fit(name, data), fit(name, data.sample(frac=1, random_state=seed)))


@each_model
@few
@given(seeds, st.integers(-60, 60), st.sampled_from([0, 2000, 1e6]))
def test_units_and_origin(name, seed, power, origin):
    data = simulate(seed)
    a, b = fit(name, data), fit(name, data.assign(x=(data.x + origin) * 10.0**power))
    assert_allclose(b.params.loc["x"] * 10.0**power, a.params.loc["x"], atol=1e-8)
    assert_allclose(b.bse.loc["x"] * 10.0**power, a.bse.loc["x"], rtol=1e-7)
    assert_allclose(b.fittedvalues, a.fittedvalues, rtol=1e-7)


@each_model
@few
@given(seeds, st.sampled_from(["Treatment('c')", "Sum", "Helmert", "Poly"]))
def test_reference_level(name, seed, coding):
    data = simulate(seed)
    a, b = fit(name, data, "x + g * h"), fit(name, data, f"x + C(g, {coding}) * h")
    assert_allclose(*(r.get_prediction(data).summary_frame() for r in (a, b)), rtol=1e-6)
    assert_allclose(a.deviance, b.deviance, rtol=1e-10)


def test_reference_class(table):
    a, b = (gs.glm("choice ~ x + g", table, gs.Multinomial(reference=r)) for r in "AC")
    assert_allclose(b.params["D"], a.params["D"] - a.params["C"], atol=1e-9)
    assert_allclose(*(r.get_prediction(table).summary_frame() for r in (a, b)), rtol=1e-6)


@each_model
@few
@given(seeds, st.integers(7, 200))
def test_block_size_and_storage(name, seed, rows):
    data, terms = simulate(seed), "x * g + z + g * h"
    whole = fit(name, data, terms)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK_ROWS", rows)
        patch.setattr(encoders, "EXPANDED_VALUES", 0)
        assert_same(fit(name, data, terms), whole)


@each_model
@few
@given(seeds)
def test_frequency_weights_equal_repeated_rows(name, seed):
    data, terms = simulate(seed), "x + ns(z, 2) + g"
    weighted = fit(name, data, terms, freq_weights="f")
    repeated = fit(name, data.loc[data.index.repeat(data.f)], terms)
    assert_same(weighted, repeated)
    assert_allclose(*(r.fit(cov_type="HC3").bse for r in (weighted, repeated)), rtol=1e-6)


@each_model
def test_a_start_from_a_fraction_of_sorted_rows(name, monkeypatch):
    data = simulate(3, 20_000).sort_values(["g", "rating", "count"])
    cold = fit(name, data)
    monkeypatch.setattr(starts, "PILOT_ROWS", 1000)
    assert_same(fit(name, data), cold)


@pytest.mark.parametrize("name", ["binomial", "poisson", "negative-binomial", "ordinal-probit"])
def test_saving_the_last_pass_costs_no_accuracy(name):
    data = simulate(4, 200_000)
    data.loc[data.index < 30, "g"] = "rare"
    quick, slow = (fit(name, data, "x + z + g", **options) for options in ({}, {"tol": 1e-11}))
    assert np.abs((quick.params - slow.params) / slow.bse).max() < 1e-8
    assert_allclose(quick.bse, slow.bse, rtol=5e-8)


@pytest.mark.parametrize("n", [300, 200_000])
def test_fixed_weights_cost_no_accuracy(n):
    data = simulate(5, n).assign(amount=lambda d: d.amount * np.exp(d.x**2 / 3))
    res = gs.glm("amount ~ x + z", data, gs.Gamma("log"))
    X, r = res.model.exog, (data.amount / res.fittedvalues - 1).to_numpy()
    V = np.linalg.inv(X.T @ X) * (r @ r) / (n - 3)
    assert_allclose(res.cov_params(), V, rtol=1e-10)
    assert np.abs(np.linalg.solve((X.T * (1 + r)) @ X, r @ X) / res.bse).max() < 1e-8


@each_model
def test_rows_are_freed_with_the_results(name, table):
    gc.collect()
    gc.disable()
    try:
        res = fit(name, table)
        str(res.summary())
        rows = weakref.ref(res._fit.sample.source.blocks[0].X.D.base)
        del res
        assert rows() is None
    finally:
        gc.enable()


@each_model
def test_threads_change_no_bit(name, table, small_blocks):
    with threadpool_limits(1):
        alone = numbers(fit(name, table))
    with threadpool_limits(4):
        assert_array_equal(numbers(fit(name, table)), alone)


def settings_now():
    return [p["num_threads"] for p in threadpool_info()], np.geterr(), list(warnings.filters)


def poisson_numbers(seed):
    return numbers(gs.glm("count ~ x + g", simulate(seed), gs.Poisson()))


def test_fits_in_threads_leave_settings_alone(small_blocks):
    expected, before = [poisson_numbers(seed) for seed in range(8)], settings_now()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(poisson_numbers, range(8))), expected)
    assert settings_now() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", multiprocessing.get_all_start_methods())
def test_fits_in_other_processes(start, table, small_blocks):
    here = gs.glm("count ~ np.log(z) + g", table, gs.Poisson())
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        there = pool.submit(gs.glm, "count ~ np.log(z) + g", table, gs.Poisson()).result(120)
    assert_same(there, here)


def test_an_interrupt_leaves_settings_alone(table, small_blocks):
    calls = []

    class Interrupted(gs.links.Log):
        def mean_and_slope(self, eta):
            calls.append(None)
            if len(calls) == 15:
                raise KeyboardInterrupt
            return super().mean_and_slope(eta)

    expected, before = poisson_numbers(0), settings_now()
    with pytest.raises(KeyboardInterrupt):
        gs.glm("count ~ x + g", table, gs.Poisson(Interrupted()))
    assert settings_now() == before
    assert_array_equal(poisson_numbers(0), expected)


def test_no_convergence_is_an_error_that_carries_the_iterate(model, table):
    response, family = model
    with pytest.raises(gs.ConvergenceError, match="maxiter") as caught:
        gs.glm(f"{response} ~ x + g", table, family, maxiter=0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert np.isfinite(error.params.loc["x"]).all()
    assert error.fit_history["iteration"] == 0


def test_least_squares_takes_one_step(table):
    assert gs.glm("amount ~ x + z + g", table).fit_history["iteration"] == 1


@pytest.mark.parametrize("outlier", [999.0, -999.0, -9999.0])
@pytest.mark.parametrize(
    ("response", "family"),
    [("amount", gs.Gamma("log")), ("count", gs.Poisson()), ("cost", gs.Tweedie(var_power=1.5))],
)
def test_an_outlier_that_the_starting_fraction_lacks(response, family, outlier):
    data = simulate(0, starts.PILOT_ROWS)
    data.loc[99, "x"] = outlier
    res, cold = (gs.glm(f"{response} ~ x", data, family, start_params=s) for s in (None, [0, 0]))
    assert_allclose(res.params, cold.params, rtol=1e-7)
    assert res.fit_history["iteration"] < 40  # and not one for each unit of its η
    assert res.fit_regularized(1e-9).params.to_numpy() == pytest.approx(res.params, rel=1e-3)


@pytest.mark.parametrize("family", [gs.Poisson(), gs.NegativeBinomial(alpha=1e-9)], ids=str)
def test_a_count_whose_fitted_mean_underflows(family):
    x = np.append(np.tile([-1.0, 1.0], 20_000), -2000)
    y = np.append(np.tile([10.0, 90.0], 20_000), 40)
    res = gs.glm("y ~ x", {"x": x, "y": y}, family)
    # The last mean is zero, so the score equations give the other two.
    total, moment = y.sum() / 20_000, x @ y / 20_000
    low, high = np.log([(total - moment) / 2, (total + moment) / 2])
    assert_allclose(res.params, [(high + low) / 2, (high - low) / 2], rtol=1e-7)
    eta = res.params.iloc[0] + res.params.iloc[1] * x
    assert_allclose(res.deviance, 2 * (y * (np.log(y) - eta - 1) + np.exp(eta)).sum(), rtol=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e3)])
def test_single_precision_only_steers(scale, shift):
    rng = np.random.default_rng(0)
    Z = gs.add_constant(rng.normal(size=(60_000, 30)))
    y = rng.poisson(np.exp(Z @ rng.normal(0, 0.1, 31)))
    res = gs.GLM(y, gs.add_constant(Z[:, 1:] * scale + shift), gs.Poisson()).fit()
    V = np.linalg.inv((Z.T * res.mu) @ Z)
    assert_allclose(res.bse[1:] * scale, np.sqrt(V.diagonal())[1:], rtol=1e-8)
    assert np.abs(V @ ((y - res.mu) @ Z) / np.sqrt(V.diagonal())).max() < 1e-8


def test_an_amount_whose_fitted_mean_overflows():
    x = np.append(np.tile([-1.0, 1.0], 20_000), 2000)
    y = np.append(np.tile([10.0, 90.0], 20_000), 40)
    res = gs.glm("y ~ x", {"x": x, "y": y}, gs.Gamma("log"))
    # The last row has y/μ − 1 = −1, so the score equations give that of the others.
    low, high = np.array([1 - 2000, 1 + 2000]) / 40_000
    eta = np.log([10 / (1 + low), 90 / (1 + high)])
    assert_allclose(res.params, [eta.mean(), np.diff(eta)[0] / 2], rtol=1e-9)
    assert_allclose(res.pearson_chi2, 20_000 * (low**2 + high**2) + 1, rtol=1e-7)
