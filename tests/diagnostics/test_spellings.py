"""One model has one set of diagnostics, however it is written."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from validation.diagnostics.study import CORRECT, covariates, follow_up

NAMES = ["Gaussian", "Binomial, 0/1", "Poisson", "Negative binomial", "Multinomial", "Ordinal"]
TESTS = ("link_test", "overdispersion_test", "zero_inflation_test", "hosmer_lemeshow")


def rows(name, n=400):
    rng = np.random.default_rng(1)
    data, eta = covariates(rng, n)
    x = data["x"].to_numpy()
    y = CORRECT[name][1](rng, eta + 0.05 * x**2, x)
    return data.assign(y=y, h=rng.choice(["u", "v"], n), t=rng.uniform(0.2, 3, n))


def answers(res):
    report, influence = res.check(), res.get_influence()
    found = dict(report.summary_frame()["pvalue"], cautions=len(report.cautions))
    found |= {"cooks": influence.cooks_distance[0], "leverage": influence.hat_matrix_diag}
    found |= {"residuals": influence.resid_studentized, "dffits": influence.d_fittedvalues_scaled}
    found["vif"] = np.sort(res.vif(), axis=0)
    for method in TESTS:
        try:
            found[method] = getattr(res, method)().pvalue
        except gs.InputError:
            continue
    return found


def assert_same(first, *others, rtol=1e-6):
    expected = answers(first)
    for other in others:
        found = answers(other)
        assert list(found) == list(expected)
        for name, value in expected.items():
            assert_allclose(found[name], value, rtol=rtol, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_units_origins_and_codings(name):
    data, family = rows(name), CORRECT[name][0]
    moved = data.assign(x=data["x"] + 1e5, z=1e-4 * (data["z"] - 30))
    reordered = data.assign(g=data["g"].cat.reorder_categories([2, 0, 1]))
    assert_same(
        gs.glm("y ~ x * h + z + g * h", data, family),
        gs.glm("y ~ x * h + z + g * h", moved, family),
        gs.glm("y ~ x * C(h, Sum) + z + C(g, Helmert) * C(h, Sum)", reordered, family),
        rtol=1e-4,
    )


@pytest.mark.parametrize("name", ["Poisson", "Multinomial"])
def test_a_level_for_each_group_is_an_intercept(name):
    data, family = rows(name), CORRECT[name][0]
    moved = data.assign(x=data["x"] + 1e5)
    assert_same(gs.glm("y ~ g + x", data, family), gs.glm("y ~ 0 + g + x", moved, family))


def test_a_response_far_from_zero():
    data = rows("Gaussian")
    fits = gs.glm("y ~ x + z", data), gs.glm("I(y + 1e6) ~ x + z", data)
    assert_same(*fits, rtol=1e-5)


@pytest.mark.parametrize("nested", ["g / x", "C(g, Sum) / x", "0 + g + g:x"])
def test_a_slope_for_each_level(nested):
    data = rows("Poisson").assign(y=lambda d: d["y"] + (d["x"].abs() > 1.5))
    found = [gs.glm(f"y ~ {t}", data, gs.Poisson()).check() for t in ("g * x", nested)]
    pd.testing.assert_frame_equal(*(report.summary_frame() for report in found))


def test_polynomials():
    data = rows("Poisson").assign(year=lambda d: 2000 + 5 * d["x"], square=lambda d: d["x"] ** 2)
    data["y"] += data["x"] > 2
    terms = ["x + I(x**2)", "year + I(year**2)", "poly(year, 2)", "square + x"]
    found = [gs.glm(f"y ~ {t} + z", data, gs.Poisson()).check().summary_frame() for t in terms]
    assert found[0].loc["linearity", "pvalue"] < 1
    for other in found[1:]:
        assert_allclose(other["pvalue"], found[0]["pvalue"], rtol=1e-5)
        assert other.loc["linearity", "evidence"].endswith("the worst of 2")


def test_the_reference_class_and_the_order_of_classes():
    data = rows("Multinomial")
    reordered = data.assign(y=pd.Categorical(data["y"], [1, 2, 0]))
    assert_same(
        gs.glm("y ~ x + z", data, gs.Multinomial()),
        gs.glm("y ~ x + z", data, gs.Multinomial(reference=2)),
        gs.glm("y ~ x + z", reordered, gs.Multinomial()),
    )


def rate_models(data, family, **options):
    return [
        gs.glm("y ~ x + z", data, family, exposure="t", **options),
        gs.glm("y ~ x + z", data, family, exposure=365 * data["t"], **options),
        gs.glm("y ~ x + z", data, family, offset=np.log(data["t"]), **options),
        gs.glm("y ~ x + z + offset(log(t))", data, family, **options),
        gs.glm("I(y / t) ~ x + z", data, family, var_weights="t", **options),
    ]


@pytest.mark.parametrize(
    ("family", "options"),
    [(gs.Poisson(), {}), (gs.QuasiPoisson(), {}), (gs.Poisson(), {"cov_type": "HC3"})],
    ids=["Poisson", "quasi", "sandwich"],
)
@pytest.mark.parametrize("stops", [False, True])
def test_exposure_offset_and_rate(family, options, stops):
    data = rows("Poisson")
    if stops:
        data["y"], data["t"] = follow_up(np.random.default_rng(0), np.exp(data["x"].to_numpy()) / 9)
    assert_same(*rate_models(data, family, **options))


def drawn(figure):
    """Return the numbers of a figure, and close it."""
    import matplotlib.pyplot as plt

    plt.close(figure)
    lines = [line.get_xydata() for ax in figure.axes for line in ax.lines]
    shapes = [shape for ax in figure.axes for shape in ax.collections]
    points = [shape.get_offsets() for shape in shapes]
    return np.concatenate(lines + points + [p.vertices for s in shapes for p in s.get_paths()])


def test_a_rate_is_drawn_as_its_count_is():
    count, *_, rate = rate_models(rows("Poisson"), gs.Poisson())
    assert_allclose(drawn(rate.plot_diagnostics()), drawn(count.plot_diagnostics()), atol=1e-6)
    bars = [res.plot_calibration().figure for res in (rate, count)]
    assert_allclose(*map(drawn, bars), atol=1e-6)


def test_the_units_of_money():
    data = rows("Gamma")
    fits = [gs.glm(f"I(y * {unit}) ~ x + z", data, gs.Poisson()) for unit in (1, 1000)]
    assert_same(*fits)
    assert_allclose(*(res.get_influence().dfbetas for res in fits), atol=1e-8)
    for method in (fits[0].overdispersion_test, fits[0].simulate):
        with pytest.raises(gs.InputError, match="not whole"):
            method()


@pytest.mark.parametrize("name", ["Gamma", "Binomial, 0/1", "Ordinal"])
def test_the_scale_of_sampling_weights(name):
    data, family = rows(name), CORRECT[name][0]
    fits = [gs.glm("y ~ x + z", data, family, sample_weights=k * data["t"]) for k in (1, 5000)]
    assert_same(*fits)
    assert_allclose(*(drawn(res.plot_diagnostics()) for res in fits), atol=1e-6)


def test_the_scale_of_weights_that_are_not_counts():
    data = rows("Binomial, 0/1").assign(w=lambda d: np.ceil(3 * d["t"]))
    fits = [
        gs.glm("y ~ x + z", data, gs.Binomial(), var_weights=k * data["w"], cov_type="HC0")
        for k in (1, 0.01, 777.7)
    ]
    assert_allclose(np.diff([res.hosmer_lemeshow().statistic for res in fits]), 0, atol=1e-6)
    res = gs.glm("y ~ x + z", data, gs.Binomial(), var_weights="t", cov_type="nonrobust")
    with pytest.raises(gs.InputError, match="not whole"):
        res.hosmer_lemeshow()
