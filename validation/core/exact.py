"""Small fits by Newton's method in mpmath, from log-likelihoods written out in full."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np

import glmstats as gs

INVERSE = {
    "identity": lambda eta: eta,
    "log": mp.exp,
    "sqrt": lambda eta: eta**2,
    "inverse": lambda eta: 1 / eta,
    "1/mu^2": lambda eta: 1 / mp.sqrt(eta),
    "logit": lambda eta: 1 / (1 + mp.exp(-eta)),
    "probit": mp.ncdf,
    "cloglog": lambda eta: -mp.expm1(-mp.exp(eta)),
    "loglog": lambda eta: mp.exp(-mp.exp(-eta)),
    "cauchit": lambda eta: mp.atan2(1, -eta) / mp.pi,
}


@dataclass(frozen=True)
class Model:
    table: str
    formula: str
    family: gs.families.BaseFamily
    loglike: Callable  # of a row and the parameters, at dispersion 1
    pearson: Callable | None = None  # a row's share of χ², where the dispersion is estimated
    rows: slice = field(default_factory=lambda: slice(None))

    @property
    def name(self):
        return f"{self.family.name}-{self.family.link.name}"


def beetles(link):
    def loglike(row, b):
        p = INVERSE[link](b[0] + b[1] * row.dose)
        return row.killed * mp.log(p) + (row.exposed - row.killed) * mp.log(1 - p)

    return Model("beetles", "cbind(killed, exposed - killed) ~ dose", gs.Binomial(link), loglike)


def clotting(family, link, power, kernel):
    def mu(row, b):
        return INVERSE[link](b[0] + b[1] * mp.log(row.concentration))

    return Model(
        "clotting",
        "time ~ log(concentration)",
        family(link),
        lambda row, b: kernel(row.time, mu(row, b)),
        lambda row, b: (row.time - mu(row, b)) ** 2 / mu(row, b) ** power,
    )


def poisson(link):
    def loglike(row, b):
        mu = INVERSE[link](b[0] + b[1] * row.Holders)
        return row.Claims * mp.log(mu) - mu

    return Model("insurance", "Claims ~ Holders", gs.Poisson(link), loglike, rows=slice(20))


def negative_binomial(row, b):
    y, mu, theta = row.Claims, mp.exp(b[0] + b[1] * row.Holders), 1 / b[2]
    constant = mp.loggamma(y + theta) - mp.loggamma(theta)
    return constant + theta * mp.log(theta / (theta + mu)) + y * mp.log(mu / (theta + mu))


def multinomial(row, b):
    eta = [0, b[0] + b[1] * row.lwt, b[2] + b[3] * row.lwt]
    return eta[["white", "black", "other"].index(row.race)] - mp.log(sum(map(mp.exp, eta)))


def ordinal(link):
    def loglike(row, b):
        below = [0, *(INVERSE[link](cut - b[0] * row.lwt) for cut in b[1:]), 1]
        return mp.log(below[min(row.ftv, 2) + 1] - below[min(row.ftv, 2)])

    return Model("birthwt", "np.minimum(ftv, 2) ~ lwt", gs.Ordinal(link), loglike, rows=slice(20))


PROBABILITY_LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
EXACT = [
    *map(beetles, PROBABILITY_LINKS),
    *map(ordinal, PROBABILITY_LINKS),
    *map(poisson, ["log", "sqrt", "identity"]),
    *(clotting(gs.Gaussian, g, 0, lambda y, mu: -((y - mu) ** 2) / 2) for g in ["identity", "log"]),
    *(clotting(gs.Gamma, g, 2, lambda y, mu: -y / mu - mp.log(mu)) for g in ["inverse", "log"]),
    clotting(gs.InverseGaussian, "1/mu^2", 3, lambda y, mu: 1 / mu - y / (2 * mu**2)),
    Model(
        "insurance", "Claims ~ Holders", gs.NegativeBinomial(), negative_binomial, rows=slice(20)
    ),
    Model("birthwt", "race ~ lwt", gs.Multinomial(), multinomial, rows=slice(20)),
]


def derivatives(f, b):
    """Return the gradient and Hessian by central differences, good to about 25 digits."""
    p, h = len(b), mp.mpf(10) ** -18
    e, H = [h * mp.eye(p)[:, i] for i in range(p)], mp.zeros(p)
    for i, j in combinations_with_replacement(range(p), 2):
        corners = f(b + e[i] + e[j]) - f(b + e[i] - e[j]) - f(b - e[i] + e[j]) + f(b - e[i] - e[j])
        H[i, j] = H[j, i] = corners / (4 * h * h)
    return mp.matrix([(f(b + step) - f(b - step)) / (2 * h) for step in e]), H


def exact_fit(model, data, res):
    """Iterate from ``res`` to the maximum; return it with its observed-information errors."""
    rows, p = list(data.itertuples()), np.size(res.params)
    shape = [res.alpha] if model.family.n_shape else []
    b = mp.matrix([*np.ravel(res.params, order="F").tolist(), *shape])
    for _ in range(10):
        gradient, H = derivatives(lambda b: mp.fsum(model.loglike(r, list(b)) for r in rows), b)
        step = mp.lu_solve(-H, gradient)
        b += step
        if mp.fdot(step, gradient) < 1e-30:
            break
    else:
        raise ArithmeticError("Newton's method did not converge.")
    phi = mp.fsum(model.pearson(r, b) for r in rows) / (len(rows) - p) if model.pearson else 1
    V = phi * (-H) ** -1
    return np.array(list(b)[:p], float), np.array([mp.sqrt(V[j, j]) for j in range(p)], float)
