import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import glmstats as gs
from glmstats import Tweedie, glm
from validation.toolbox.frozen import DATA, R


def fit(y, family, **options):
    return glm(f"{y} ~ x + z + g", DATA, family, offset="o", var_weights="w", **options)


@pytest.mark.parametrize("r", R["tweedie"], ids=lambda r: str(r["power"]))
def test_fixed_powers_agree_with_r(r):
    res = fit(r["y"], Tweedie(var_power=r["power"]))
    assert_allclose(res.params, r["coef"], atol=1e-7)
    assert_allclose(res.bse, r["se"], rtol=1e-7)
    assert_allclose(res.deviance, r["deviance"], rtol=1e-10)
    assert res.var_power == r["power"]
    assert np.isnan(res.var_power_bse)
    assert np.isnan(res.llf) == (r["power"] < 0)
    if r["llf"] is not None:
        assert_allclose([res.llf, res.aic], [r["llf"], 12 - 2 * r["llf"]], rtol=1e-10)


def test_the_estimated_power_agrees_with_r():
    res, r = fit("amount", Tweedie()), R["power"]
    assert_allclose(res.var_power, r["power"], atol=1e-6)
    assert_allclose(res.var_power_bse, r["se"], rtol=1e-5)
    assert_allclose(res.var_power_conf_int(), r["interval"], atol=1e-7)
    assert_allclose([res.llf, res.aic], [r["llf"], 14 - 2 * r["llf"]], rtol=1e-10)
    assert f"{r['power']:.5g} (se {r['se']:.3g})" in str(res.summary())
    assert res.fit(cov_type="HC1").var_power == res.var_power


@pytest.mark.parametrize(
    ("p", "y", "named"),
    [
        (0, "size", gs.Gaussian),
        (1, "count", gs.Poisson),
        (2, "size", gs.Gamma),
        (3, "size", gs.InverseGaussian),
    ],
)
def test_whole_powers_are_the_named_families(p, y, named):
    a, b = fit(y, Tweedie("log", p)), fit(y, named("log"))
    assert_allclose(a.params, b.params, atol=1e-8)
    assert_allclose([a.deviance, a.llf, a.aic], [b.deviance, b.llf, b.aic], rtol=1e-11)


def compound_poisson(y, mu, phi, p):
    y, mu, phi, p = map(mp.mpf, (y, mu, phi, p))
    rate, k = mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1)
    x, m = y / (phi * (p - 1) * mu ** (p - 1)), y ** (2 - p) / (phi * (2 - p))
    reach = 12 * mp.sqrt(m * (p - 1)) + 40
    total = mp.fsum(
        mp.exp(j * mp.log(rate) - mp.loggamma(j + 1) + j * k * mp.log(x) - mp.loggamma(j * k))
        for j in range(max(int(m - reach), 1), int(m + reach))
    )
    return float(mp.log(total / y) - rate - x)


@pytest.mark.parametrize("p", [1.001, 1.02, 1.3, 1.7, 1.99])
def test_the_series_is_exact(p):
    for y, mu, phi in [
        (1e-30, 1, 1),
        (0.01, 2, 30),
        (1, 1, 1),
        (3, 2, 0.2),
        (7, 6, 0.03),
        (900, 3, 9),
    ]:
        with mp.workdps(40):
            exact = compound_poisson(y, mu, phi, p)
        ours = Tweedie(var_power=p).log_density(np.array([y], float), mu, phi)
        assert_allclose(ours, exact, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("p", [2.05, 2.5, 4, 8])
def test_the_stable_density_is_exact(p):
    """Against the alternating series of Jørgensen (1997), with enough digits to cancel."""
    for lam in (1e-8, 0.05, 1, 12):
        with mp.workdps(50):
            a = (mp.mpf(p) - 2) / (mp.mpf(p) - 1)
            z = lam / (a**a * (1 - a) ** (1 - a)) ** (1 / (1 - a))
            terms = (
                (-(z ** (1 - a))) ** k * mp.gamma(a * k + 1) / mp.factorial(k) * mp.sinpi(a * k)
                for k in range(1, 900)
            )
            exact = float(mp.log(-mp.fsum(terms) / mp.pi) + lam)
        phi = 1 / ((p - 1) * (p - 2) * lam)
        assert_allclose(Tweedie(var_power=p).log_density(np.ones(1), 1.0, phi), exact, atol=1e-11)


@pytest.mark.parametrize(("p", "named"), [(2, gs.Gamma), (3, gs.InverseGaussian)])
@pytest.mark.parametrize("gap", [-1e-7, 1e-7])
def test_the_density_is_continuous_in_the_power(p, named, gap):
    phi = np.logspace(-14, 1, 60)
    ours = Tweedie(var_power=p + gap).log_density(np.ones(60), 1.0, phi)
    assert_allclose(ours, named().log_density(np.ones(60), 1.0, phi), atol=2e-6)


@pytest.mark.parametrize("p", [1.01, 1.1, 1.5, 1.95, 2.3, 5])
def test_many_rows_get_the_density_of_each_alone(p):
    y, family = np.exp(np.random.default_rng(0).uniform(-4, 6, 30_000)), Tweedie(var_power=p)
    alone = family.log_density(y[:60], y[:60], 0.7)
    assert_allclose(family.log_density(y, y, 0.7)[:60], alone, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("p", [1.2, 1.8, 2.4])
@pytest.mark.parametrize("phi", [1e-9, 1e-5, 0.1, 2])
def test_the_density_has_the_stated_moments(p, phi):
    t = np.linspace(-1, 1, 4001) * min(40 * phi**0.5 + 60 * (phi > 1), 120)
    y = np.exp(t)
    with np.errstate(under="ignore"):
        mass = np.exp(Tweedie(var_power=p).log_density(y, 1.0, phi) + t)
    zero = np.exp(-1 / (phi * (2 - p))) if p < 2 else 0
    moments = [integrate.trapezoid(mass * (y - 1) ** k, t) + zero for k in (0, 2)]
    assert_allclose(moments, [1, phi], rtol=1e-8)


def test_the_distribution_function_agrees_with_r():
    for r in R["cdf"]:
        law = Tweedie(var_power=r["p"]).distribution(np.array([1.3]), r["phi"])
        assert_allclose(law.cdf(np.array([r["y"]])), r["cdf"], rtol=1e-10)


def test_draws_follow_the_distribution_function():
    rng, family = np.random.default_rng(1), Tweedie(var_power=1.4)
    eta, w = rng.normal(0, 3, (1, 4000)), rng.uniform(0.2, 30, 4000)
    low, high = family.cdf_bounds(family.sample(eta, w, 2.0, rng), eta, w, 2.0)
    assert stats.kstest(rng.uniform(low, high), "uniform").pvalue > 0.01


@pytest.mark.parametrize(("y", "end", "side"), [("count", 1.01, 0), ("I(size ** 2)", 1.99, 1)])
def test_a_power_at_an_end_warns(y, end, side):
    with pytest.warns(gs.BoundaryWarning, match=f"var_power = {end}"):
        res = glm(f"{y} ~ x", DATA, Tweedie())
    assert res.var_power == end
    assert np.isnan(res.var_power_bse)
    assert res.var_power_conf_int()[side] == round(end)
    assert "BoundaryWarning" in str(res.summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tweedie(var_power=0.5), "Quasi"),
        (lambda: Tweedie(var_power="1.5"), "must be a number"),
        (lambda: fit("amount", Tweedie(var_power=2.2)), "above 0"),
        (lambda: fit("o", Tweedie()), "at least 0"),
        (lambda: fit("I(0 * x)", Tweedie()), "0 in every row"),
        (lambda: glm("y ~ 1", {"y": [2.0, 2.0, 2.0]}, Tweedie()), "exactly"),
        (lambda: fit("amount", Tweedie(var_power=1.5)).var_power_conf_int(), "was estimated"),
        (lambda: Tweedie(var_power=2.5).distribution(np.ones(1), 1.0), "Draws"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gs.InputError, match=message):
        call()


@pytest.mark.parametrize("y", [DATA.amount, pd.Series([0] * 50 + [350, 1200, 80, 15_000, 640])])
def test_amounts_with_zeros_suggest_tweedie(y):
    assert gs.suggest_family(y).family == Tweedie()


@pytest.mark.parametrize("phi", [0.2, 5e4, 3e11])
def test_a_power_of_one_draws_counts_times_the_dispersion(phi):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=300), rng.integers(1, 4, 300)
    y = phi * rng.poisson(w * np.exp(1 + x / 2)) / w
    res = glm("y ~ x", {"x": x, "y": y}, Tweedie(var_power=1), var_weights=w)
    counts = res.simulate(200, seed=1).to_numpy() * w[:, None] / res.scale
    assert_allclose(counts, np.rint(counts), atol=1e-9)
    assert np.mean(counts.var(axis=1) / (w * res.mu / res.scale)) == pytest.approx(1, abs=0.03)
    assert_allclose(res.bootstrap(150, kind="parametric", seed=0).bse, res.bse, rtol=0.2)
    assert res.check().ok
