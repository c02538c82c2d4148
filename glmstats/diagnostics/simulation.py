"""Draws from the fitted model, and residuals that are normal if it is right.

A block's random numbers depend on the seed and on where the block starts, and never on which thread
or machine works on it.
"""

from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed
from glmstats.data.sources import Block
from glmstats.errors import InputError, NotApplicableError
from glmstats.families.base import BaseFamily
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel

_LOWEST, _HIGHEST = 1e-300, 1 - 1e-12  # beyond these a probability has lost its digits


def has_distribution(fit: FittedModel) -> bool:
    """Say whether the fit claims a distribution, which ``scale=`` for a count gives up."""
    return fit.family.has_likelihood and fit.family.dispersion in (None, fit.scale)


def maximises_dispersion(fit: FittedModel) -> bool:
    """Say whether the likelihood has φ as a parameter. At a Tweedie power of 1, it holds φ at 1."""
    return fit.family.has_likelihood and fit.family.n_nuisance > 0  # its shapes are fixed


def dispersion(fit: FittedModel) -> float:
    """Return the φ of the fitted distribution: ``scale=`` cannot change that of a count."""
    phi = fit.family.dispersion or fit.scale
    if not phi > 0:
        raise NotApplicableError("The model fits the data exactly, so it has no distribution.")
    return phi


def bounds(family: BaseFamily, y: Array, eta: Array, w: Array, phi: float) -> Array:
    """Return P(Y < y), P(Y ≤ y) and the size of the normal score if y is far out."""
    try:
        return np.array([*family.cdf_bounds(y, eta, w, phi), family.tail_score(y, eta, w, phi)])
    except InputError as error:  # no distribution, or counts that are not whole
        raise NotApplicableError(str(error)) from None


def normal_scores(bounds: Array, position: Array | float) -> Computed:
    """Return Φ⁻¹ of the probability at ``position`` between the `bounds`."""
    lower, upper, size = bounds
    p = lower + position * (upper - lower)
    z = special.ndtri(np.clip(p, _LOWEST, _HIGHEST))
    return np.where((p < _LOWEST) | (p > _HIGHEST), np.copysign(np.maximum(abs(z), size), z), z)


def _key(seed: Any) -> int:
    """Draw the one number from which every block derives its stream."""
    return int(np.random.default_rng(seed).integers(2**63))


def resid_quantile(fit: Fit, seed: Any = None) -> Any:
    """Return randomised quantile residuals, which are standard normal under the model.

    Each is Φ⁻¹(u), for u uniform between P(Y < y) and P(Y ≤ y) (Dunn and Smyth, 1996).
    Classes are taken in their order. Where u is too near 0 or 1 to compute, the scaled
    deviance residual stands in. The dispersion is `scale`, as in R's statmod.

    Parameters
    ----------
    seed : int or Generator, optional
        It has no effect on a continuous response.
    """
    goodness, phi, key = fit.goodness, dispersion(fit), _key(seed)

    def residuals(block: Block) -> Array:
        stream = np.random.Generator(np.random.PCG64(key).advance(int(block.place.start)))
        ends = bounds(goodness.family, block.y, goodness.eta(block), block.precisions, phi)
        return normal_scores(ends, stream.random(len(block)))

    return fit.sample.per_row(goodness.rows.objective.source, residuals, placed=True)


def simulate(fit: Fit, n: int = 1, seed: Any = None) -> Any:
    """Draw responses from the fitted distribution, at the fitted rows and estimates.

    An estimated dispersion is the maximum-likelihood one times n / df_resid, which for the
    Gaussian is `scale`. At a Tweedie power of 1 it is `scale`, and a draw is φ times a count.

    Parameters
    ----------
    n : int, default 1
        The number of simulations.
    seed : int or Generator, optional
        The draws do not depend on the number of threads.

    Returns
    -------
    DataFrame or ndarray
        A row for each row of the data, whatever its frequency, and columns ``sim_1`` to
        ``sim_n``. Classes come as labels, and binomial responses as shares of the trials.
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n is the number of simulations, a whole number from 1, not {n!r}.")
    goodness, family, phi, key = fit.goodness, fit.family, dispersion(fit), _key(seed)
    if fit.spec.uncounted:
        raise NotApplicableError(
            f"The {family.name} family draws whole counts, but the response times its var_weights "
            "is not whole, so the draws would not resemble it. Give the trials or the exposure "
            "or, for amounts, use Tweedie()."
        )
    if fit.options.scale is None and maximises_dispersion(fit):
        # A few large responses can inflate Pearson's φ until the draws look nothing like the data.
        phi = goodness.ml_dispersion * fit.n / fit.df_resid

    def draws(block: Block) -> Array:
        eta, w = goodness.eta(block), block.precisions
        stream = np.random.default_rng([key, int(block.place.start)])
        return family.decode(np.array([family.sample(eta, w, phi, stream) for _ in range(n)]))

    names = [f"sim_{i + 1}" for i in range(n)]
    return fit.sample.per_row(goodness.rows.objective.source, draws, names, placed=True)
