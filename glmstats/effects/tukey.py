"""The studentized range Q = W / s, where W is the range of k normals and s² is χ²/df.

P(Q > q) = E R(qs), where R(w) = P(W > w). Both integrals have smooth integrands that vanish fast,
for which the trapezoidal rule converges geometrically. Since R is tabulated once for each k, all
the p-values of a table cost little more than one, and they keep their digits far into the tail.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed
from glmstats.uncertainty.distributions import critical

_WIDEST = 56.0  # R(w) is below 1e-300 from here on


@lru_cache(maxsize=32)
def _log_range_tail(k: int) -> Callable[[Array], Array]:
    """Return log R, where R(w) = k ∫ φ(z) [Φ(z)^(k−1) − (Φ(z) − Φ(z − w))^(k−1)] dz."""
    from scipy.interpolate import make_interp_spline  # slow to import

    w = np.concatenate([np.arange(0, 12, 0.04), np.arange(12, _WIDEST + 1, 0.25)])
    step = 0.08
    z = w[:, None] / 2 + np.arange(-8.5, 9.5, step)  # the largest of the k normals
    log_top = special.log_ndtr(z)
    share = np.exp(special.log_ndtr(z - w[:, None]) - log_top)
    with np.errstate(divide="ignore"):
        beyond = np.log(-np.expm1((k - 1) * np.log1p(-share)))
    terms = (k - 1) * log_top + beyond - z * z / 2
    log_R = special.logsumexp(terms, axis=1) + np.log(k * step / np.sqrt(2 * np.pi))
    spline = make_interp_spline(w, log_R, k=7)
    return lambda x: np.where(x < _WIDEST, spline(np.minimum(x, _WIDEST)), -np.inf)


def tail(q: Array, k: int, df: float) -> Array:
    """Return P(Q > q) for k means and ``df`` degrees of freedom, which may be infinite."""
    q, log_R = np.asarray(q, dtype=float), _log_range_tail(k)
    if not df > 0:
        return np.full(q.shape, np.nan)
    if df == np.inf:
        p = np.exp(log_R(q))
    else:
        sd = (2 * df) ** -0.5  # of t = log s
        t = np.arange(-9 * sd - 36 / df, min(10 * sd, 4.5), min(0.7 * sd, 0.05))

        def log_density(t: Array) -> Computed:
            return df * (t - np.expm1(2 * t) / 2)

        # A large q is most likely the work of a small s, so the nodes move to there.
        shift, total = -np.log1p(q * q / (2 * df)) / 2, np.zeros(q.shape)
        for part in np.array_split(t, 1 + t.size * q.size // 2**18):
            u = shift[..., None] + part
            total += np.exp(log_density(u) + log_R(q[..., None] * np.exp(u))).sum(axis=-1)
        p = np.where(np.isinf(q), 0.0, total / np.exp(log_density(t)).sum())
    return np.where(np.isnan(q), np.nan, np.minimum(p, 1.0))


@lru_cache(maxsize=256)
def quantile(alpha: float, k: int, df: float) -> float:
    """Return the q with P(Q > q) = alpha."""
    from scipy.optimize import brentq  # slow to import

    # It lies between the values for one comparison and for Bonferroni's bound.
    low, high = (2**0.5 * critical(a, df) for a in (alpha, 2 * alpha / (k * (k - 1))))
    if k == 2 or not df > 0:
        return float(low)
    return float(brentq(lambda q: tail(q, k, df) / alpha - 1, low, 1.001 * high, xtol=1e-13))
