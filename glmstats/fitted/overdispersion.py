"""Whether counts vary more than their family allows, which every summary has to know."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed, Numbers
from glmstats.data.sources import Block
from glmstats.families.scalar import Family
from glmstats.links.link import derivative
from glmstats.parallel import numerics
from glmstats.uncertainty.distributions import upper_tail

if TYPE_CHECKING:
    from glmstats.fitted.fit import Fit


def estimates_variance(fit: "Fit") -> bool:
    """Say whether the variance has a parameter of its own: a dispersion or a shape."""
    return fit.estimates_scale or fit.spec.family.n_shape > 0


def has_exposures(fit: "Fit") -> bool:
    """Say whether the response is a count, or a rate, over exposures that differ."""

    def ends(block: Block) -> list[float]:
        logs = np.zeros(len(block)) if block.offset is None else block.offset
        logs = logs if block.var_weights is None else logs + np.log(block.var_weights)
        return [logs.min(), logs.max()] if len(block) else []

    is_count = fit.family.support == (0, np.inf, True)
    return is_count and bool(np.ptp(fit.goodness.rows.objective.source.sum(ends)) > 1e-9)


def has_times_to_event(fit: "Fit") -> bool:
    """Say whether exposures differ, and no row has more than one event."""

    def is_other(y: Array, eta: Array, w: Array) -> Computed:
        return (y != 0) & (np.abs(y * w - 1) > 0.1)  # a printed rate is rounded

    return has_exposures(fit) and not fit.goodness.total(is_other)


def excess_squares(family: Family, y: Array, eta: Array, w: Numbers, phi: float) -> list[Array]:
    """Return r² − 1 − (V′/V)(y − μ), which is uncorrelated with the score; then wV/φ and V′/V."""
    mu = family.mean(eta)[0]
    V, slope = family.variance(mu) * w / phi, family.log_variance_deriv(mu)
    m = w / phi * family.residuals("pearson", y, eta) ** 2 - 1 - slope * (y - mu)
    return [np.where(V > 0, x, 0.0) for x in (m, V, slope)]


def _variance_curvature(family: Family, mu: Array) -> float:
    """Return V″/2, which is a constant for every standard family whose dispersion is known."""
    step = 1e-2 * np.minimum(np.abs(mu - family.support.low), family.support.high - mu).clip(max=1)
    with numerics():
        bend = derivative(lambda m: family.variance(m) * family.log_variance_deriv(m), mu, step)
    return round(float(bend[0]) / 2, 6)


def dean_score(fit: "Fit") -> tuple[float, float] | None:
    """Return Dean's (1992) adjusted z and its skewness, or None if all rows are single trials."""
    family = fit.family.as_exponential("The test for overdispersion")
    goodness, root, phi = fit.goodness, fit.inverse_root("expected"), fit.scale
    rows = goodness.rows
    curvature = _variance_curvature(family, family.mean(rows.objective.eta0[:, None])[0])

    def sums(block: Block) -> Array:
        w = 1.0 if block.var_weights is None else block.var_weights
        m, a, slope = excess_squares(family, block.y, goodness.eta(block), w, phi)
        h = (rows.weight(block) * rows.covariance(block, root))[:, 0, 0]
        c, skew_squared = curvature * phi / w, (slope * phi / w) ** 2 * a
        a = np.where(1 + c > 1e-9, a, 0.0)  # a single trial says nothing about the variance
        second = 2 * (1 + c) * a**2
        third = second * a * (4 + 8 * c + 2 * skew_squared)
        return block.total(np.array([a * (m + h * (1 + c)), second, third]))

    total, variance, third = rows.objective.source.sum(sums)
    return (float(total / variance**0.5), third / variance**1.5) if variance > 0 else None


def skewed_tail(z: float, skewness: float) -> float:
    """Return P(Z > z) by the standardised χ² with this skewness, or by the normal if larger."""
    shape = 4 / max(skewness, 1e-5) ** 2
    return float(max(special.gammaincc(shape, max(shape + z * shape**0.5, 0.0)), special.ndtr(-z)))


def is_clearly_overdispersed(fit: "Fit") -> bool:
    """Say whether Pearson's χ²/df is above 1 by more than matters, and more than chance allows."""
    ratio, df = fit.dispersion_ratio, fit.df_informative
    if estimates_variance(fit) or not (ratio and ratio > 1.2):
        return False
    if (p := upper_tail(ratio * df, df, np.inf)) > 0.001 or (p < 1e-50 and not has_exposures(fit)):
        return bool(p < 0.001)
    # Tiny means, or follow-up that ends at an event, inflate Pearson's χ² under a correct model.
    if has_times_to_event(fit):
        return False
    score = dean_score(fit) if fit.coefficients.withheld is None else None
    return score is None or skewed_tail(*score) < 0.01
