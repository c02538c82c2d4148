"""How often the 95% intervals of effects cover the truth, with the predictors held fixed.

    python validation/effects/coverage_study.py [replicates]

The true effects are worked out here from the true means, without glmstats.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import glmstats as gs

N, LEVELS = 600, ["a", "b", "c"]
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=N), "g": rng.choice(LEVELS, N)})
ROWS["site"] = np.arange(N) // 6


def eta(x, g):
    return 0.5 * x - 0.1 * x**2 + 0.4 * (g == "b") - 0.2 * (g == "c")


def ordered(e):
    return np.diff(expit(np.array([-np.inf, -0.7, 0.7, np.inf])[:, None] - e), axis=0)


def unordered(e):
    return softmax([0 * e, 0.5 * e, e], axis=0)


def classes(pi):
    return (pi.cumsum(axis=0)[:-1] < rng.random(N)).sum(axis=0)


def overdispersed(mu):
    return rng.negative_binomial(2, 2 / (2 + mu))


# A family, its true means, a way to draw from them, and options. Of classes, the last is used.
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
CASES = {
    "Gaussian": (gs.Gaussian(), lambda e: e + 3, rng.normal, {}),
    "Binomial": (gs.Binomial(), expit, lambda mu: rng.binomial(1, mu), {}),
    "Poisson": (gs.Poisson(), np.exp, rng.poisson, {}),
    "Gamma": (gs.Gamma("log"), np.exp, lambda mu: rng.gamma(3, mu / 3), {}),
    "Negative binomial": (gs.NegativeBinomial(), np.exp, overdispersed, {}),
    "Multinomial": (gs.Multinomial(), unordered, classes, {}),
    "Ordinal": (gs.Ordinal(), ordered, classes, {}),
    "Overdispersed Poisson, HC3": (gs.Poisson(), np.exp, overdispersed, {"cov_type": "HC3"}),
    "Poisson with frailty, clustered": (
        gs.Poisson(),
        np.exp,
        lambda mu: rng.poisson(mu * rng.gamma(4, 1 / 4, N // 6)[ROWS.site]),
        CLUSTERED,
    ),
}


def truths(mean):
    x, g = ROWS.x.to_numpy(), ROWS.g.to_numpy()

    def average(x, g):
        return np.atleast_2d(mean(eta(x, g)))[-1].mean()

    slope = (average(x + 1e-5, g) - average(x - 1e-5, g)) / 2e-5
    return slope, average(x, "b"), average(x, "b") / average(x, "a")


def covers(table, truth):
    """Say whether the last rows of a table all cover their true values."""
    last = table.tail(np.size(truth))
    return bool(((last.conf_low <= truth) & (truth <= last.conf_high)).all())


def study(name, replicates):
    family, mean, draw, options = CASES[name]
    (slope, risk, ratio), mu, hits = truths(mean), mean(eta(ROWS.x, ROWS.g).to_numpy()), []
    gaps = np.array([eta(0, a) - eta(0, b) for a, b in combinations(LEVELS, 2)])
    for _ in range(replicates):
        res = gs.glm("y ~ x + I(x**2) + g", ROWS.assign(y=draw(mu)), family, **options)
        pairs = res.marginal_means("g").pairwise()
        if mean is unordered:  # the last class's centred log-probability is η/2
            pairs = pairs[pairs.outcome == 2]
        hits.append(
            [
                covers(res.get_margeff(variables="x").tidy(), slope),
                covers(res.average_predictions({"g": "b"}), risk),
                covers(res.average_contrasts("g", ["a", "b"], kind="ratio"), ratio),
                covers(pairs, gaps / 2 if mean is unordered else gaps),
            ]
        )
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| Model | Average slope | Average prediction | Ratio | Tukey, jointly |")
    print("|---|--:|--:|--:|--:|")
    for name in CASES:
        rates = " | ".join(f"{100 * rate:.1f}" for rate in study(name, replicates))
        print(f"| {name} | {rates} |", flush=True)
    print(f"\nMonte Carlo standard error: {100 * np.sqrt(0.05 * 0.95 / replicates):.1f}")
