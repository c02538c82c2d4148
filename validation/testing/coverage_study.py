"""Do 95% intervals cover, and do 5% tests reject, at their nominal rates?

    python validation/testing/coverage_study.py [replications]

Each data set has 500 rows from y ~ x + g, where x has a slope and the three levels of g do not
differ. Each cell of the table is the share of intervals that hold the slope, and then the share of
tests that reject g. Every covariance meets the data that it is meant for:

- the model's own, and HC0 to HC3, meet independent rows;
- clusters meet 100 groups of 5 rows, and two-way clusters meet those crossed with 50 more;
- HAC, with 8 lags, meets a moving average of order 1.

Dependence enters both x and the response. The response's comes through a Gaussian copula, so that
each row keeps the model's distribution and the slope keeps its true value.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import special, stats

import glmstats as gs

N, SLOPE = 500, 0.4
FIRM, YEAR = np.arange(N) // 5, np.random.default_rng(0).permutation(N) % 50


def negative_binomial(u, eta):
    return stats.nbinom.ppf(u, 2, 2 / (2 + np.exp(1 + eta)))


def inverse_gaussian(u, eta):
    """Invert the distribution function by bisection in log y, at dispersion 0.2."""
    mu, t, step = np.exp(eta), eta.copy(), 4.0
    for _ in range(24):
        y = np.exp(t)
        r = np.sqrt(5 / y)
        p = special.ndtr(r * (y / mu - 1)) + np.exp(10 / mu) * special.ndtr(-r * (y / mu + 1))
        t, step = t + step * np.sign(u - p), step / 2
    return np.exp(t)


def tweedie(u, eta, rng=np.random.default_rng(1)):  # noqa: B008
    """Sum a Poisson number of exponentials, which gives power 1.5 and dispersion 1."""
    root = np.exp(eta / 2)
    return rng.gamma(stats.poisson.ppf(u, 2 * root), root / 2)


def multinomial(u, eta):
    p = special.softmax([0 * eta, eta, -eta / 2], axis=0)
    return (p.cumsum(axis=0)[:-1] < u).sum(axis=0)


# Each family, with its response as a function of a uniform number and the linear predictor.
FAMILIES = {
    "Gaussian": (gs.Gaussian(), lambda u, eta: eta + special.ndtri(u)),
    "Binomial": (gs.Binomial(), lambda u, eta: u < special.expit(eta)),
    "Poisson": (gs.Poisson(), lambda u, eta: stats.poisson.ppf(u, np.exp(1 + eta))),
    "Gamma": (gs.Gamma("log"), lambda u, eta: special.gammaincinv(4, u) * np.exp(eta)),
    "InverseGaussian": (gs.InverseGaussian("log"), inverse_gaussian),
    "NegativeBinomial": (gs.NegativeBinomial(), negative_binomial),
    "Tweedie": (gs.Tweedie(var_power=1.5), tweedie),
    "QuasiPoisson": (gs.QuasiPoisson(), lambda u, eta: 3 * stats.poisson.ppf(u, np.exp(eta))),
    "Multinomial": (gs.Multinomial(), multinomial),
    "Ordinal": (gs.Ordinal(), lambda u, eta: np.digitize(eta + special.logit(u), [-1, 0, 1])),
}
# Each kind of dependence, with the covariances that are tried on it.
DESIGNS = {
    "none": {"Wald": {}, **{kind: {"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")}},
    "firms": {"cluster": {"cov_type": "cluster", "cov_kwds": {"groups": FIRM}}},
    "firms and years": {"two-way": {"cov_type": "cluster", "cov_kwds": {"groups": [FIRM, YEAR]}}},
    "serial": {"HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 8}}},
}


def noise(design, rng):
    """Return standard normal numbers with the design's dependence."""
    e = rng.normal(size=(3, N + 1))
    parts = {
        "none": [e[0, :N]],
        "firms": [e[0, :N], e[1, FIRM]],
        "firms and years": [e[0, :N], e[1, FIRM], e[2, YEAR]],
        "serial": [e[0, :N], e[0, 1:]],
    }[design]
    weights = np.array([1, 0.7, 0.5][: len(parts)])
    return weights @ parts / np.linalg.norm(weights)


def replicate(family, response, rng):
    """Return, for each method, whether its interval covers and whether its test rejects."""
    outcomes = {}
    for design, covariances in DESIGNS.items():
        x = 2 * special.ndtr(noise(design, rng)) - 1
        g = pd.Categorical.from_codes(np.digitize(noise(design, rng), [-0.43, 0.43]), list("abc"))
        y = response(special.ndtr(noise(design, rng)), SLOPE * x)
        res = gs.glm("y ~ x + g", {"y": y, "x": x, "g": g}, family)
        slope = "1::x" if res.params.ndim == 2 else "x"
        for name, options in covariances.items():
            fit = res.fit(**options)
            low, high = fit.t_test(slope).conf_int()[0]
            outcomes[name] = low < SLOPE < high, fit.wald_test("g[T.b], g[T.c]").pvalue < 0.05
        if design == "none":
            low, high = res.profile(slope).conf_int().iloc[0]
            outcomes["profile, LR"] = low < SLOPE < high, res.drop1("g").pvalue["g"] < 0.05
    return outcomes


def main(replications):
    rates = {}
    for seed, (name, (family, response)) in enumerate(FAMILIES.items()):
        rng = np.random.default_rng(seed)
        runs = [replicate(family, response, rng) for _ in range(replications)]
        rates[name] = {m: 100 * np.mean([run[m] for run in runs], axis=0) for m in runs[0]}
    table = pd.DataFrame(rates).T
    table.loc["All"] = [np.mean(list(table[method]), axis=0) for method in table]
    print(table.map(lambda cell: f"{cell[0]:.1f} / {cell[1]:.1f}").to_markdown())
    error = 100 * np.sqrt(0.05 * 0.95 / replications)
    print(
        f"\nMonte Carlo standard error: {error:.2f} in a cell, {error / len(FAMILIES) ** 0.5:.2f} "
        f"in the last row. CPU time: {time.process_time():.0f} s."
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 750)
