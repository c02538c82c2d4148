"""Draws from the fitted model, and residuals that are normal if it is right.

The random numbers come from one stream, in the order of the rows, so that a seed gives the same
answer however the rows are cut into blocks.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.inference.diagnostics.rows import NotApplicableError, gather, precisions
from glmstats.inference.fit import Fit
from glmstats.parallel import numerics

_LOWEST, _HIGHEST = 1e-300, 1 - 1e-12  # beyond these a probability has lost its digits


def dispersion(fit: Fit) -> float:
    """Return the φ of the fitted distribution: ``scale=`` cannot change that of a count."""
    phi = fit.family.dispersion or fit.scale
    if not phi > 0:
        raise NotApplicableError("The model fits the data exactly, so it has no distribution.")
    return phi


def bounds(family: BaseFamily, y: Array, eta: Array, w: Array, phi: float) -> Array:
    """Return P(Y < y), P(Y ≤ y) and the size of the scaled deviance residual."""
    size = np.sqrt(np.abs(family.row_deviance(y, eta)) * w / phi)
    return np.array([*family.cdf_bounds(y, eta, w, phi), size])


def normal_scores(bounds: Array, position: Array | float) -> Array:
    """Return Φ⁻¹ of the probability at ``position`` between the `bounds`."""
    lower, upper, size = bounds
    p = lower + position * (upper - lower)
    z = special.ndtri(np.clip(p, _LOWEST, _HIGHEST))
    # So far out, the deviance residual is the leading term, and for a Gaussian the only one.
    return np.where((p < _LOWEST) | (p > _HIGHEST), np.copysign(np.maximum(abs(z), size), z), z)


def quantile_residuals(fit: Fit, seed: Any) -> Array:
    """Return Dunn and Smyth's residuals for the fitted rows."""
    goodness, phi = fit.goodness, dispersion(fit)
    ends = gather(fit, lambda b: bounds(goodness.family, b.y, goodness.eta(b), precisions(b), phi))
    return normal_scores(ends, np.random.default_rng(seed).random(ends.shape[1]))


def simulate(fit: Fit, n: int, seed: Any) -> Array:
    """Return ``n`` responses for each fitted row, of shape (n, rows)."""
    if not isinstance(n, Integral) or n < 1:
        raise InputError(f"n is the number of simulations, a whole number from 1, not {n!r}.")
    goodness, phi, rng = fit.goodness, dispersion(fit), np.random.default_rng(seed)

    def state(block: Block) -> Array:
        return np.vstack([precisions(block), goodness.eta(block)])

    rows = gather(fit, state)
    with numerics():
        draws = [fit.family.sample(rows[1:], rows[0], phi, rng) for _ in range(n)]
    return fit.family.decode(np.array(draws))
