"""The families whose variance is a power of the mean: V(μ) = μ^p."""

from typing import Any, ClassVar

import numpy as np
import scipy  # loads scipy.stats, which is slow, only when it is used

from glmstats import links
from glmstats.arrays import Array, Computed, Numbers
from glmstats.caching import cached_property
from glmstats.families.base import Total
from glmstats.families.counts import Lattice, are_fractional
from glmstats.families.scalar import Family
from glmstats.families.support import End, Support
from glmstats.special import LOG_2PI, log_positive, stirling_error


class PowerVariance(Family):
    """V(μ) = μ^p, so θ = μ^(1−p) / (1 − p) and a(θ) = μ^(2−p) / (2 − p), or logs at the poles."""

    var_power: float

    def variance(self, mu: Array) -> Computed:
        return np.asarray(mu, dtype=float) ** self.var_power

    def log_variance_deriv(self, mu: Array) -> Array:
        return self.var_power / mu if self.var_power else np.zeros(())

    def _slope(self, mu: Array, dmu: Array) -> Array:
        if self.var_power == 0:
            return dmu
        ratio = 1.0 if dmu is mu else dmu / mu  # apart, so that μ^p need not be representable
        return ratio * mu ** (1 - self.var_power)

    @property
    def _link_power(self) -> float | None:
        return 0.0 if type(self.link) is links.Log else getattr(self.link, "power", None)

    @property
    def canonical_slope(self) -> float | None:
        power = self._link_power
        return (1 / power if power else 1.0) if power == 1 - self.var_power else None

    @property
    def is_concave(self) -> bool:
        # For the link μ^λ, the observed weight has the sign of (2 − p − λ) μ − (1 − p − λ) y.
        power, p = self._link_power, self.var_power
        return self.is_canonical or (power is not None and p > 0 and 1 <= power + p <= 2)

    @property
    def has_fixed_weights(self) -> bool:
        # μ′² / V is constant under the link that steadies the variance, if that has no boundary.
        return (self._link_power, self.var_power) in ((1, 0), (0, 2))

    def natural_parameter(self, mu: Array) -> Array:
        q = 1 - self.var_power
        return np.log(mu) if q == 0 else np.asarray(mu, dtype=float) ** q / q

    def log_partition(self, theta: Array) -> Array:
        q = 1 - self.var_power
        if q == 0:
            return np.exp(theta)
        return -np.log(-theta) if q == -1 else (q * theta) ** ((1 + q) / q) / (1 + q)

    def anscombe(self, y: Array, mu: Array) -> Array:
        q = 1 - self.var_power / 3
        return np.log(y / mu) if q == 0 else (y**q - mu**q) / q

    def _reaches(self, y: Array, end: End) -> Array:
        # An infinite mean has a finite deviance if p > 2, but some links meet it too steeply.
        gentle = np.isfinite(end.mu) or (self._link_power or 0) >= 2 - self.var_power
        return super()._reaches(y, end) & gentle


def _box_cox(log_t: Array, power: float) -> Array:
    """Return (t^λ − 1) / λ, which is smooth through λ = 0."""
    return np.expm1(power * log_t) / power if power else log_t


class AnyPower(PowerVariance):
    """A power p that the user chooses, with d/2 = y ∫ t^−p dt − ∫ t^(1−p) dt from μ to y."""

    def unit_deviance(self, y: Array, mu: Array) -> Computed:
        p = self.var_power
        if p == 0:
            return (y - mu) ** 2
        t, some = y / mu, y > 0
        log_t = np.log(np.where(some, t, 1.0))
        half = t * _box_cox(log_t, 1 - p) - _box_cox(log_t, 2 - p)
        if not np.all(some):
            rest = np.inf if p >= 2 else 1 / (2 - p) - (t / (1 - p) if p < 0 else 0.0)
            half = np.where(some, half, rest)
        return 2 * half * mu ** (2 - p)

    @cached_property
    def _ends(self) -> tuple[End, End]:
        # The mean is positive even where, as for p < 0, the response need not be.
        return (Poisson if self.var_power else Gaussian)(self.link)._ends

    def _deviance_at(self, y: Array, mu: Array) -> Array:
        p = self.var_power
        if p == 0 or 1 <= p <= 2:
            return super()._deviance_at(y, mu)
        limit = 2 * np.maximum(y, 0) ** (2 - p) / ((1 - p) * (2 - p))
        return np.where(mu == (0 if p < 1 else np.inf), limit, super()._deviance_at(y, mu))


class _NormalDeviance(PowerVariance):
    """A family whose log-density is −d/2φ − ½ log(2πφ V(y)), so that φ̂ = D/n exactly."""

    def log_density(self, y: Array, mu: Array, phi: Numbers) -> Array:
        misfit = 0.0 if mu is y else self.unit_deviance(y, mu) / phi
        return -0.5 * (misfit + LOG_2PI + np.log(phi * self.variance(y)))

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        return deviance / n


class Gaussian(_NormalDeviance):
    """The normal family, for any real response: V(μ) = 1 and d(y, μ) = (y − μ)².

    Parameters
    ----------
    link : Link or str, default Identity
    """

    var_power = 0.0

    def unit_deviance(self, y: Array, mu: Array) -> Computed:
        return (y - mu) ** 2

    def distribution(self, mu: Array, phi: Numbers) -> Any:
        return scipy.stats.norm(mu, np.sqrt(phi))


class Poisson(PowerVariance):
    """The Poisson family, for counts and rates: V(μ) = μ, d(y, μ) = 2(y log(y/μ) − y + μ).

    The response need not be whole. With variance weight w, it is a count divided by w.

    Parameters
    ----------
    link : Link or str, default Log
    """

    var_power = 1.0
    support = Support(0.0)
    default_link = links.Log
    dispersion: float | None = 1.0
    ratio_names: ClassVar = {"log": "rate ratio"}

    def lacks_counts(self, y: Array, w: Array | None) -> bool:
        return self.dispersion is not None and are_fractional(y, w)

    @property
    def may_overdisperse(self) -> bool:
        return self.dispersion is not None

    def unit_deviance(self, y: Array, mu: Array) -> Computed:
        t = y / mu
        return 2 * mu * (t * log_positive(t) - (t - 1))

    def log_density(self, y: Array, mu: Array, phi: Numbers = 1.0) -> Array:
        misfit = 0.0 if mu is y else self.unit_deviance(y, mu) / (2 * phi)
        return poisson_peak(y / phi) - misfit

    def distribution(self, mu: Array, phi: Numbers = 1.0) -> Any:
        return Lattice(scipy.stats.poisson(mu / phi), phi)


def by_value(f: Any, y: Array) -> Computed:
    """Return f(y) along the last axis, from a table if y holds small counts."""
    y = np.asarray(y, dtype=float)
    if y.ndim == 1 and y.max(initial=np.inf if not y.size else 0) < len(y) / 4:
        counts = y.astype(np.intp)
        if (counts == y).all():
            return f(np.arange(counts.max() + 1.0)).take(counts, axis=-1)
    return f(y)


def poisson_peak(k: Array) -> Array:
    """Return k log k − k − log k!, the log-probability of a count at its own mean."""

    def peak(k: Array) -> Array:
        some = np.where(k > 0, k, 1.0)
        return np.where(k > 0, -0.5 * (LOG_2PI + np.log(some)) - stirling_error(1 / some), 0.0)

    return by_value(peak, k)


class Gamma(PowerVariance):
    """The gamma family, for positive amounts: V(μ) = μ², d(y, μ) = 2(y/μ − 1 − log(y/μ)).

    Parameters
    ----------
    link : Link or str, default InversePower
        The log link, ``Gamma("log")``, is the usual choice.
    """

    var_power = 2.0
    support = Support(0.0, closed=False)
    default_link = links.InversePower
    remedy = "For amounts with exact zeros, use Tweedie()."

    def unit_deviance(self, y: Array, mu: Array) -> Array:
        t = y / mu
        return 2 * ((t - 1) - np.log(t))

    def log_density(self, y: Array, mu: Array, phi: Numbers) -> Array:
        misfit = 0.0 if mu is y else self.unit_deviance(y, mu) / phi
        return -0.5 * (misfit + LOG_2PI + np.log(phi)) - stirling_error(phi) - np.log(y)

    def distribution(self, mu: Array, phi: Numbers) -> Any:
        return scipy.stats.gamma(1 / phi, scale=mu * phi)

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        # The score equation is D = Σ (φ + 2 (φ²/w) S′(φ/w)), which is convex and rising in φ.
        def excess(phi: float, w: Array) -> Array:
            v = phi / np.asarray(w)
            d1, d2 = stirling_error(v, 1), stirling_error(v, 2)
            return np.array([2 * phi * v * d1, 2 * v * (2 * d1 + v * d2)]).reshape(2, -1)

        phi = max(deviance, 0.0) / n
        for _ in range(100 if phi > 0 else 0):
            value, slope = total(lambda y, eta, w, phi=phi: excess(phi, w))  # type: ignore[misc]
            step = (n * phi + value - deviance) / (n + slope)
            phi -= step
            if abs(step) < 1e-7 * phi:
                break
        return phi


class InverseGaussian(_NormalDeviance):
    """The inverse Gaussian family, for very skewed amounts: V(μ) = μ³, d(y, μ) = (y/μ − 1)²/y.

    Parameters
    ----------
    link : Link or str, default InverseSquared
    """

    var_power = 3.0
    support = Support(0.0, closed=False)
    default_link = links.InverseSquared
    remedy = Gamma.remedy

    def unit_deviance(self, y: Array, mu: Array) -> Array:
        return (y / mu - 1) ** 2 / y

    def distribution(self, mu: Array, phi: Numbers) -> Any:
        return scipy.stats.invgauss(mu * phi, scale=1 / phi)
