"""The power links, and the logarithm that is their limit."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.errors import InputError
from glmstats.links.link import Link, Tails

_REACH = 600.0  # of η, short enough of exp's own to divide a response by the mean


def _is_moderate(eta: Array) -> bool:
    return bool(eta.min(initial=0) > -_REACH and eta.max(initial=0) < _REACH)


class Log(Link):
    """The log link: η = log μ, for μ > 0."""

    means = (0.0, np.inf)
    log_concave = True

    def __call__(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(eta)

    def inverse_deriv(self, eta: Array) -> Array:
        return np.exp(eta)

    def curvature(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def complement(self, eta: Array) -> Array:
        return -np.expm1(eta)

    def mean_and_slope(self, eta: Array) -> tuple[Array, Array]:
        # Stopping where exp underflows or overflows keeps ratios such as μ′/μ from becoming 0/0.
        mu = np.exp(eta if _is_moderate(eta) else eta.clip(-_REACH, _REACH))
        return mu, mu

    def shortfall(self, eta: Array) -> Array | None:
        return None if _is_moderate(eta) else eta.clip(-_REACH, _REACH) - eta

    def tails(self, eta: Array) -> Tails:
        p, q = np.exp(eta), self.complement(eta)
        return Tails(eta, np.where(p < 0.5, np.log1p(-p), np.log(q)), np.ones_like(eta), p / q)


class Power(Link):
    """The power link: η = μ^λ, for μ > 0, or for any μ when λ = ±1.

    Parameters
    ----------
    power : float
        The exponent λ. For λ = 0, use `Log`.
    """

    unit = 0.0

    def __init__(self, power: float = 1.0) -> None:
        if power == 0 or not np.isfinite(power):
            raise InputError(f"A power link cannot have power {power}. Its limit at 0 is Log().")
        self.power = float(power)
        self.means = (-np.inf, np.inf) if abs(power) == 1 else (0.0, np.inf)

    def settings(self) -> dict[str, Any]:
        return {"power": self.power} if type(self) is Power else {}

    @property
    def log_concave(self) -> bool:  # type: ignore[override]
        return 0 < self.power <= 1

    @property
    def name(self) -> str:
        names = {1.0: "identity", 0.5: "sqrt", -1.0: "inverse", -2.0: "1/mu^2"}
        return names.get(self.power, f"mu^{self.power:g}")

    def __call__(self, mu: Array) -> Computed:
        return np.asarray(mu, dtype=float) ** self.power

    def inverse(self, eta: Array) -> Computed:
        return np.asarray(eta, dtype=float) ** (1 / self.power)

    def inverse_deriv(self, eta: Array) -> Computed:
        return np.asarray(eta, dtype=float) ** (1 / self.power - 1) / self.power

    def curvature(self, eta: Array) -> Array:
        return np.zeros_like(eta) if self.power == 1 else (1 / self.power - 1) / eta


class Identity(Power):
    """The identity link: η = μ."""

    def __init__(self) -> None:
        super().__init__(1.0)


class Sqrt(Power):
    """The square-root link: η = √μ."""

    def __init__(self) -> None:
        super().__init__(0.5)


class InversePower(Power):
    """The reciprocal link: η = 1/μ."""

    def __init__(self) -> None:
        super().__init__(-1.0)


class InverseSquared(Power):
    """The inverse-square link: η = 1/μ²."""

    def __init__(self) -> None:
        super().__init__(-2.0)
