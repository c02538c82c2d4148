"""A family with two linear predictors, written as a user would, and data to fit it to."""

import numpy as np
import pandas as pd
from scipy import stats

from glmstats import Equation, MultiEquationFamily, links


class LocationScale(MultiEquationFamily):
    """A normal response, with one formula for its mean and another for log sigma."""

    equations = (Equation("mean", links.Identity()), Equation("sigma", links.Log()))

    def log_density(self, y, mu, sigma):
        return stats.norm.logpdf(y, mu, sigma)

    def derivatives(self, y, mu, sigma, expected):
        z = (y - mu) / sigma
        cross, spread = (0, 2) if expected else (2 * z / sigma, 2 * z**2)
        return [z / sigma, z**2 - 1], [[sigma**-2, cross], [cross, spread]]

    def variance(self, mu, sigma):
        return sigma**2

    def guess(self, mean, variance):
        return mean, variance**0.5

    def distribution(self, mu, sigma):
        return stats.norm(mu, sigma)


def simulate(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z, t = rng.normal(size=n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    g = rng.choice(list("abc"), n)
    y = 1 + x + 0.5 * (g == "b") + np.exp(0.4 * z - 0.5 * (g == "c")) * rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": z, "t": t, "g": g, "id": np.arange(n) // 10})
