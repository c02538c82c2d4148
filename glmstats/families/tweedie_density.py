"""Tweedie distributions that have no closed form.

Every density is f(y; y, φ) exp(−d(y, μ)/2φ), and for y > 0 the product y f(y; y, φ) depends only
on p and ξ = φ y^(p−2). So one function of one number, `log_peak`, carries all that is hard.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy import special

from glmstats.arrays import Array, Computed
from glmstats.families.power_variance import poisson_peak
from glmstats.special import LOG_2PI, stirling_error

_PAGE = 8  # panels that are tabulated together
_NODES = chebyshev.chebpts1(13)
_TO_COEFFICIENTS = np.linalg.inv(polynomial.polyvander(_NODES, 12))


def _poisson_misfit(j: Array, m: Array) -> Computed:
    """Return j log(j/m) − j + m, half the Poisson deviance, without cancellation near j = m."""
    return special.xlog1py(j, np.maximum((j - m) / m, -1 + 1e-16)) - (j - m)


def _series(log_xi: Array, p: float) -> Computed:
    """Sum over the number j of gamma amounts, for 1 < p < 2.

    With γ = (2 − p)/(p − 1), term j is a Poisson probability times a gamma density of shape jγ.
    By Stirling's formula that is √γ/2π · exp(−(1 + γ) misfit(j, m) − S(j) − S(jγ)): a bell about
    m = 1/((2 − p)ξ) with variance σ² = m/(1 + γ). Where it is wide, every h-th term times h has
    the same sum, within exp(−2π²σ²/h²). So the work is the same for every ξ.
    """
    gamma, log_m = (2 - p) / (p - 1), (-log_xi - np.log(2 - p))[:, None]
    m = np.exp(log_m)
    h = np.maximum(np.floor(np.sqrt(m * (p - 1)) / 1.5), 1)
    j = np.maximum(np.rint(m) - 28 * h, 1) + h * np.arange(64)
    misfit = np.where(m < 1, j * (np.log(j) - log_m - 1) + m, _poisson_misfit(j, np.maximum(m, 1)))
    terms = -misfit / (p - 1) - stirling_error(1 / j) - stirling_error(1 / (j * gamma))
    top = terms.max(axis=1, keepdims=True)
    total = np.exp(terms - top).sum(axis=1, keepdims=True)
    return (top + np.log(h * total))[:, 0] + 0.5 * np.log(gamma) - LOG_2PI


def _zolotarev(log_xi: Array, p: float) -> Computed:
    """Integrate Zolotarev's form of the tilted stable density, for p > 2.

    It is (p − 2)/π ∫ λB exp(λ − λB) du over (0, π), where λ = 1/((p − 1)(p − 2)ξ) and B rises
    from 1 to ∞. The integrand is positive, so nothing cancels as it does in the series. With
    u = π tanh v it is even and falls steeply, which suits the midpoint rule.
    """
    a, log_lam = (p - 2) / (p - 1), (-log_xi - np.log((p - 1) * (p - 2)))[:, None]

    def log_B(v: Array) -> Array:
        u = np.pi * np.tanh(v)
        sine = np.sin(np.minimum(u, 2 * np.pi * special.expit(-2 * v)))

        def log_ratio(c: float) -> Computed:
            """Return log(sin cu / (c sin u)), keeping its digits where c is near 1."""
            if c < 0.5:
                return np.log(np.sin(c * u) / (c * sine))
            rest = (1 - c) * u
            return np.log1p(-2 * np.sin(rest / 2) ** 2 - np.sin(rest) * np.cos(u) / sine) - np.log(
                c
            )

        return (p - 2) * log_ratio(a) + log_ratio(1 - a)

    # Bisect, in log v, for where the integrand has died: λ(B − 1) = 50.
    reach, goal = np.full_like(log_lam, -2.5), np.logaddexp(0, np.log(50) - log_lam)
    for step in 8 / 2.0 ** np.arange(1, 13):
        reach += np.where(log_B(np.exp(reach)) < goal, step, -step)
    n = 64 + int(min(12 * (p - 1) * np.exp(reach.max(initial=0)), 4000))
    h = np.exp(reach + 0.004) / n
    v = h * (np.arange(n) + 0.5)
    b = log_B(v)
    terms = log_lam + b + np.exp(log_lam + b) * np.expm1(-b) - 2 * np.logaddexp(v, -v)
    return special.logsumexp(terms, axis=1) + np.log(4 * (p - 2) * h[:, 0])


def _exact(log_xi: Array, p: float) -> Array:
    """Return `log_peak` point by point."""
    # For tiny ξ the saddlepoint expansion is exact to rounding, unless p is so near 1 that the
    # gamma amounts are still too alike to blur the Poisson lattice.
    tiny = np.log(min(1e-6, 0.1 * (p - 1)) if p < 2 else 1e-5 / p**2)
    out = p * (p - 3) / 24 * np.exp(np.minimum(log_xi, tiny)) - 0.5 * (LOG_2PI + log_xi)
    rest = np.flatnonzero(log_xi > tiny)
    for start in range(0, len(rest), 512):
        at = rest[start : start + 512]
        out[at] = (_series if p < 2 else _zolotarev)(log_xi[at], p)
    return out


def _width(p: float) -> float:
    """Return the width of a panel in log ξ. As p nears 1 a mode grows at each count."""
    return 0.5 * min(p - 1, 1)


@lru_cache(maxsize=1024)
def _polynomials(p: float, page: int) -> Computed:
    """Interpolate `_exact` on a run of panels, for every φ and block of rows to share."""
    nodes = (_PAGE * page + np.arange(_PAGE) + (_NODES[:, None] + 1) / 2) * _width(p)
    values = _exact(nodes.ravel(), p).reshape(nodes.shape)
    level = values.mean(axis=0)
    coefficients = _TO_COEFFICIENTS @ (values - level)
    coefficients[0] += level
    return coefficients


def log_peak(log_xi: Array, p: float) -> Computed:
    """Return log(y f(y; y, φ)) at ξ = φ y^(p−2), for p > 1 other than 2.

    Many values are read from piecewise polynomials, which agree with the direct sum to 1e-10.
    """
    x = log_xi / _width(p)
    floor = np.floor(x)
    first, last = floor.min(initial=np.inf) / _PAGE, floor.max(initial=-np.inf) / _PAGE
    if not 0 < (last - first + 1) * _PAGE * len(_NODES) < 4 * len(x):
        return _exact(log_xi, p)
    pages = range(math.floor(first), math.floor(last) + 1)
    coefficients = np.hstack([_polynomials(p, page) for page in pages])
    panel, t = (floor - _PAGE * pages[0]).astype(np.intp), 2 * (x - floor) - 1
    out = coefficients[-1].take(panel)
    for row in coefficients[-2::-1]:
        out *= t
        out += row.take(panel)
    return out


@dataclass(frozen=True)
class CompoundPoisson:
    """The sum of a Poisson number, with mean ``rate``, of gamma amounts."""

    rate: Array
    shape: float
    scale: Array

    def pmf(self, y: Array) -> Array:
        """Return P(Y = y), which is positive only at 0."""
        return np.where(y == 0, np.exp(-self.rate), 0.0)

    def cdf(self, y: Array) -> Array:
        """Return P(Y ≤ y) = Σ P(j amounts) P(their sum ≤ y)."""
        y, rate, scale = np.broadcast_arrays(np.asarray(y, dtype=float), self.rate, self.scale)
        out = np.where(y < 0, 0.0, np.exp(-rate))
        some = (y > 0) & (rate > 0)
        x, rate, k = y[some] / scale[some], rate[some], self.shape
        # The terms peak at the likeliest count given y, or at the rate if that is lower.
        centre = rate * np.minimum(x / (k * rate), 1) ** (k / (1 + k))
        h = np.maximum(np.floor(np.sqrt(centre / (1 + k)) / 2), 1)
        j = np.maximum(np.floor(centre - 9 * np.sqrt(centre)), 1)
        total, last, at = np.zeros(len(x)), centre + 9 * np.sqrt(centre) + 10, np.arange(len(x))
        while len(at):
            chance = np.exp(poisson_peak(j[at]) - _poisson_misfit(j[at], rate[at]))
            total[at] += chance * special.gammainc(j[at] * k, x[at])
            j += h
            at = at[j[at] <= last[at]]
        out[some] += h * total
        return np.minimum(out, 1.0)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Draw values."""
        rng = np.random.default_rng(random_state)
        return rng.gamma(self.shape * rng.poisson(self.rate, size), self.scale)
