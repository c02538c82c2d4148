"""Links whose inverse is a distribution function, so that 0 < μ < 1."""

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed
from glmstats.links.link import Link, Tails


class _Symmetric(Link):
    """A link with F(−η) = 1 − F(η)."""

    means = (0.0, 1.0)
    symmetric = True

    def complement(self, eta: Array) -> Array:
        return self.inverse(-eta)


class Logit(_Symmetric):
    """The logit link: η = log(μ / (1 − μ))."""

    log_concave = True

    def __call__(self, mu: Array) -> Computed:
        return special.logit(mu)

    def inverse(self, eta: Array) -> Computed:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def inverse_deriv(self, eta: Array) -> Computed:
        e = np.exp(-np.abs(eta))
        return e / (1 + e) ** 2

    def curvature(self, eta: Array) -> Array:
        return -np.tanh(eta / 2)

    def tails(self, eta: Array) -> Tails:
        below, above = np.minimum(eta, 0.0), np.maximum(eta, 0.0)
        spill = np.log1p(np.exp(below - above))
        below -= spill
        above += spill
        log_p, log_q = below, np.negative(above, out=above)
        return Tails(log_p, log_q, np.exp(log_q), np.exp(log_p))

    def surprise(self, eta: Array, curvature: bool) -> tuple[Array, Array, Array | None]:
        if not eta.min(initial=0) > -700:
            return super().surprise(eta, curvature)
        odds = np.exp(-eta)  # against
        loss, total = np.log1p(odds), 1 + odds
        odds /= total
        return loss, odds, np.divide(odds, total, out=total) if curvature else None


class Probit(_Symmetric):
    """The probit link: η = Φ⁻¹(μ), with Φ the standard normal distribution function."""

    log_concave = True

    def __call__(self, mu: Array) -> Computed:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Computed:
        return special.ndtr(eta)

    def inverse_deriv(self, eta: Array) -> Computed:
        return np.exp(-0.5 * np.square(eta)) / np.sqrt(2 * np.pi)

    def curvature(self, eta: Array) -> Array:
        return -eta

    def tails(self, eta: Array) -> Tails:
        size, density = np.abs(eta), self.inverse_deriv(eta)
        small = special.ndtr(-size)
        log_small, hazard = np.log(small), density / small
        far = np.nonzero(size > 30)
        log_small[far] = special.log_ndtr(-size[far])
        hazard[far] = np.sqrt(2 / np.pi) / special.erfcx(size[far] / np.sqrt(2))
        log_large, other = np.log1p(-small), density / (1 - small)
        # Multiplying by 0 or 1 selects exactly, and has no branch to mispredict.
        low = (eta < 0).astype(float)
        high = 1 - low
        return Tails(
            low * log_small + high * log_large,
            high * log_small + low * log_large,
            low * hazard + high * other,
            high * hazard + low * other,
        )


class Cauchy(_Symmetric):
    """The cauchit link: η = tan(π(μ − ½))."""

    name = "cauchit"

    def __call__(self, mu: Array) -> Computed:
        with np.errstate(divide="ignore"):
            return np.sign(mu - 0.5) / np.tan(np.pi * np.minimum(mu, 1 - mu))

    def inverse(self, eta: Array) -> Array:
        return np.arctan2(1, -eta) / np.pi

    def inverse_deriv(self, eta: Array) -> Computed:
        return 1 / (np.pi * (1 + np.square(eta)))

    def curvature(self, eta: Array) -> Computed:
        return -2 * eta / (1 + np.square(eta))


def _hazard(eta: Array) -> Array:
    """Return exp η, stopped far past where exp(−exp η) is 0, so that its square is finite."""
    return np.exp(np.minimum(eta, 300.0))


class CLogLog(Link):
    """The complementary log-log link: η = log(−log(1 − μ))."""

    means = (0.0, 1.0)
    log_concave = True

    def __call__(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-_hazard(eta))

    def complement(self, eta: Array) -> Array:
        return np.exp(-_hazard(eta))

    def inverse_deriv(self, eta: Array) -> Array:
        h = _hazard(eta)
        return h * np.exp(-h)

    def curvature(self, eta: Array) -> Array:
        return 1 - _hazard(eta)

    def tails(self, eta: Array) -> Tails:
        # Below −40, p equals exp η to rounding.
        floor = np.maximum(eta, -40.0)
        h = _hazard(floor)
        p, q = -np.expm1(-h), np.exp(-h)
        log_p = np.where(q < 1e-3, np.log1p(-q), np.log(p) + (eta - floor))
        exact = _hazard(eta)
        return Tails(log_p, -exact, h * q / p, exact)


_MIRROR = CLogLog()


class LogLog(Link):
    """The log-log link: η = −log(−log μ), the mirror image of `CLogLog`."""

    means = (0.0, 1.0)
    log_concave = True

    def __call__(self, mu: Array) -> Array:
        return -np.log(-np.log(mu))

    def inverse(self, eta: Array) -> Array:
        return _MIRROR.complement(-eta)

    def complement(self, eta: Array) -> Array:
        return _MIRROR.inverse(-eta)

    def inverse_deriv(self, eta: Array) -> Array:
        return _MIRROR.inverse_deriv(-eta)

    def curvature(self, eta: Array) -> Array:
        return -_MIRROR.curvature(-eta)

    def tails(self, eta: Array) -> Tails:
        log_q, log_p, b, a = _MIRROR.tails(-eta)
        return Tails(log_p, log_q, a, b)
