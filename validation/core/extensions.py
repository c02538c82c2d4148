"""A link and a family as a user would write them, for the contract suites."""

import numpy as np
from scipy import special, stats

from glmstats import Family, Link, Support, links


class ArandaOrdaz(Link):
    """η = log(((1 − μ)^−λ − 1) / λ): the logit at λ = 1, and the cloglog as λ falls to 0."""

    means = (0.0, 1.0)

    def __init__(self, shape=0.5):
        self.shape = shape

    def __call__(self, mu):
        return np.log(np.expm1(-self.shape * np.log1p(-mu)) / self.shape)

    def inverse(self, eta):
        return -np.expm1(-np.log1p(self.shape * np.exp(eta)) / self.shape)

    def inverse_deriv(self, eta):
        return np.exp(eta - (1 + 1 / self.shape) * np.logaddexp(0, eta + np.log(self.shape)))


class Geometric(Family):
    """The failures before the first success: V(μ) = μ(1 + μ)."""

    support, default_link, dispersion = Support(0.0), links.Log, 1.0

    def variance(self, mu):
        return mu * (1 + mu)

    def unit_deviance(self, y, mu):
        return 2 * (special.rel_entr(y, mu) - special.rel_entr(1 + y, 1 + mu))

    def log_density(self, y, mu, phi):
        return (special.xlogy(y, mu) - (1 + y) * np.log1p(mu)) / phi

    def distribution(self, mu, phi):
        return stats.geom(1 / (1 + mu), loc=-1)
