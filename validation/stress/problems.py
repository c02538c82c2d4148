"""Random small problems, many of them nearly degenerate. A seed gives the same one every time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

PROBABILITY_LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
MODELS = [
    *(("Binomial", link) for link in [*PROBABILITY_LINKS, "logit", "log", "identity"]),
    *(("Poisson", link) for link in ["log", "log", "identity", "sqrt"]),
    *(("NegativeBinomial", link) for link in ["log", "log", "sqrt"]),
    *(("Gaussian", link) for link in ["identity", "log"]),
    *(("Gamma", link) for link in ["inverse", "log", "identity"]),
    *(("InverseGaussian", link) for link in ["1/mu^2", "log", "inverse"]),
    *(("Multinomial", "softmax"),) * 3,
    *(("Ordinal", link) for link in PROBABILITY_LINKS),
]
FORMULAS = ["x", "x + z", "x + g", "g", "x + z + g", "g * x", "g + h", "g * h", "x + z + s + g"]


@dataclass(frozen=True)
class Problem:
    family: str
    link: str
    terms: str
    data: pd.DataFrame  # with the response y, the weights w and the offset o


def _predictors(rng, n):
    x = rng.choice([rng.normal(size=n), rng.standard_t(2, n), rng.integers(0, 4, n)]).round(3)
    z = (rng.choice([0, 0.99]) * x + rng.choice([1, 0.05]) * rng.normal(size=n)).round(3)
    g = rng.choice(list("abcd"), n, p=rng.dirichlet(np.ones(4)))
    h = rng.choice(list("uvw"), n)
    g[:2], h[:2], x[:2] = ["a", "b"], ["u", "v"], [0, 1]
    return pd.DataFrame({"x": x, "z": z, "s": x + z, "g": g, "h": h})


def _response(rng, family, eta):
    n, mu = len(eta), np.exp(np.clip(eta, -8, 8))
    if family == "Binomial":
        trials = rng.choice([1, 1, 4])
        return rng.binomial(trials, special.expit(eta)) / trials, trials
    if family in ("Multinomial", "Ordinal"):
        y = np.digitize(eta + rng.logistic(size=n), np.sort(rng.normal(0, 2, rng.integers(2, 5))))
        y[:2] = np.where(len(set(y)) > 1, y[:2], [0, 1])
        return y, 1
    if family in ("Poisson", "NegativeBinomial"):
        shape = rng.choice([0.2, 2, 1e6])
        y = rng.poisson(mu * rng.gamma(shape, 1 / shape, n))
        y[0] += family == "NegativeBinomial"
        return y, 1
    unit = 10.0 ** rng.choice([-20, 0, 0, 11])
    if family == "Gaussian":
        return unit * (mu + rng.choice([1e-3, 1]) * rng.normal(size=n)), 1
    shape = rng.choice([0.7, 3, 100])
    return unit * mu**0.5 * rng.gamma(shape, 1 / shape, n), 1


def problem(seed):
    """Few rows, strong effects, rare levels, outliers, collinearity and awkward units."""
    rng = np.random.default_rng(seed)
    family, link = MODELS[seed % len(MODELS)]
    n = rng.choice([6, 12, 25, 60, 150])
    data = _predictors(rng, n)
    effects = dict(zip("abcd", rng.normal(size=4), strict=True))
    eta = rng.choice([0.3, 1, 4]) * (rng.normal() * data.x + data.g.map(effects)) + rng.normal()
    data["y"], trials = _response(rng, family, eta.to_numpy())
    data["w"] = trials * (rng.integers(1, 5, n) if rng.random() < 0.3 else 1.0)
    is_pure = link not in ("identity", "sqrt", "inverse", "1/mu^2")
    data["o"] = rng.normal(0, 0.5, n) * (is_pure and rng.random() < 0.3)
    data[["x", "z", "s"]] *= 10.0 ** rng.choice([-8, 0, 0, 6])
    return Problem(family, link, str(rng.choice(FORMULAS)), data)
