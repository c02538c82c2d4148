"""In a design that defeats the usual errors, is an interval right, withheld, or warned of?

    python validation/testing/awkward_designs.py [replications]

Each design gives a fit with default settings, one of its coefficients, and that one's true value.
Coverage is counted among the intervals that came without a warning of their own.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import glmstats as gs


def panel(rng, G=50, m=10):
    """Return m rows for each of G sites, which share part of x and part of the noise."""
    site = np.arange(G * m) // m
    x, e = rng.normal(size=(2, G))[:, site] * 0.7 + rng.normal(size=(2, G * m))
    return pd.DataFrame({"site": site, "year": np.arange(G * m) % m, "x": x, "y": 0.4 * x + e})


def fixed_effects(name, truth):
    def design(rng):
        data = panel(rng).assign(y=lambda d: 0.4 * d.x + rng.normal(size=len(d)))
        return gs.glm("y ~ x + C(site)", data, cluster="site"), name, truth

    return design


def treated(k, G=50):
    def design(rng):
        data = panel(rng, G).assign(treated=lambda d: d.site < k)
        return gs.glm("y ~ x + treated", data, cluster="site"), "treated", 0

    return design


def remedy(rng):
    sites = panel(rng).groupby("site").mean().assign(treated=lambda d: d.index < 2)
    return gs.glm("y ~ x + treated", sites), "treated", 0


def rare_rows(k):
    def design(rng):
        data = panel(rng, m=1, G=500).assign(rare=lambda d: d.index < k)
        return gs.glm("y ~ x + rare", data, cov_type="HC1"), "rare", 0

    return design


def crossed(rng):
    data = panel(rng, m=30)
    data[["x", "y"]] += rng.normal(size=(30, 2))[data.year] @ [[0.5, 0.2], [0, 0.5]]
    return gs.glm("y ~ I(1000 * x)", data, cluster=["site", "year"]), "I(1000 * x)", 0.0004


def sampled(rng):
    """Keep the cases three times as often as the others."""
    x = rng.normal(size=3000)
    y = rng.random(3000) < special.expit(0.4 * x - 1)
    data = pd.DataFrame({"x": x, "y": y, "w": np.where(y, 1000.0, 3000.0)})
    data = data[rng.random(3000) < 400 / data.w]
    return gs.glm("y ~ x", data, gs.Binomial(), sample_weights="w"), "x", 0.4


def money(rng):
    x = rng.normal(size=1000)
    y = rng.gamma(2, 500 * np.exp(0.4 * x))
    return gs.glm("y ~ x", {"x": x, "y": y}, gs.Poisson()), "x", 0.4


def shares(rng):
    x = rng.normal(size=500)
    mu = special.expit(0.4 * x)
    return gs.glm("y ~ x", {"x": x, "y": rng.beta(9 * mu, 9 - 9 * mu)}, gs.Binomial()), "x", 0.4


def separated(rng):
    x, none = rng.normal(size=500), np.arange(500) < 375
    data = {"x": x, "none": none, "y": 3 * rng.poisson(np.exp(0.4 * x)) * ~none}
    return gs.glm("y ~ x + none", data, gs.QuasiPoisson()), "x", 0.4


def absorbed(rng):
    data = panel(rng).assign(size=lambda d: d.site % 7)
    return gs.glm("y ~ size + x + C(site)", data), "size", 0


DESIGNS = {
    "Fixed effects, clustered by them: a dummy": fixed_effects("C(site)[T.1]", 0),
    "The same: the slope": fixed_effects("x", 0.4),
    **{f"{k} of 50 clusters treated": treated(k) for k in (1, 2, 5, 10, 25)},
    "2 of 50, with the remedy that the warning names": remedy,
    "5 of 10 clusters treated": treated(5, 10),
    **{f"HC1, a dummy for {k} of 500 rows": rare_rows(k) for k in (1, 2, 5, 10, 25)},
    "Two-way clusters, 50 by 30, in small units": crossed,
    "Sampling weights in the thousands": sampled,
    "Poisson on money": money,
    "Binomial on shares without trials": shares,
    "Quasi-Poisson, three quarters of the rows separated": separated,
    "A regressor that is constant within a factor": absorbed,
}


def outcome(design, rng):
    """Return whether the interval is withheld, whether it is warned of, and whether it covers."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        res, name, truth = design(rng)
    low, high = res.conf_int().loc[name]
    warned = any(w.category is gs.InferenceWarning and repr(name) in str(w.message) for w in caught)
    withheld = np.isnan(low)
    return withheld, warned, np.nan if withheld or warned else low < truth < high


def main(replications):
    rates = {}
    for seed, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(seed)
        runs = [outcome(design, rng) for _ in range(replications)]
        rates[name] = 100 * pd.DataFrame(runs, dtype=float).mean()
    table = pd.DataFrame(rates).T.set_axis(["Withheld", "Warned of", "Of the rest, cover"], axis=1)
    print(table.map("{:.1f}".format).replace("nan", "").to_markdown(disable_numparse=True))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
