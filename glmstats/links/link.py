"""What a link is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Array, Computed

# Given c, the limit of cᵀη in each row: −1, 0 or 1 for −∞, finite or +∞, and NaN if undetermined.
Sign = Callable[[Array], Array]


class Tails(NamedTuple):
    """A probability p = F(η) and its complement q, in forms that survive in the tails."""

    log_p: Array
    log_q: Array
    a: Array  # F′/p
    b: Array  # F′/q


def derivative(f: Callable[[Array], Array], x: Array, h: Array) -> Computed:
    """Differentiate by the five-point rule, with step ``h``."""
    return (8 * (f(x + h) - f(x - h)) - (f(x + 2 * h) - f(x - 2 * h))) / (12 * h)


_upper_triangle = cache(np.triu_indices)


class Value:
    """An object that is printed and compared by its settings."""

    def settings(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    def __repr__(self) -> str:
        settings = ", ".join(f"{k}={v!r}" for k, v in self.settings().items())
        return f"{type(self).__name__}({settings})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class BaseLink(Value, ABC):
    """A map from a row's means to its K linear predictors."""

    unit: float = 1.0

    @property
    def name(self) -> str:
        """The name that summaries print."""
        return type(self).__name__.lower()

    @abstractmethod
    def __call__(self, mu: Array, /) -> Array:
        """Return η = g(μ)."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """Return μ = g⁻¹(η)."""

    @abstractmethod
    def inverse_deriv(self, eta: Array) -> Array:
        """Return ∂μ/∂η."""

    def pairs(self, K: int) -> tuple[Array, Array]:
        """Return the entries (k, l), k ≤ l, of a row's information that can be non-zero."""
        return _upper_triangle(K)

    def divergence(self, K: int, sign: Sign) -> Array:
        """Summarise where each row's η goes under separation, for `limit`."""
        return np.array([sign(c) for c in np.eye(K)])

    def limit(self, eta: Array, divergence: Array) -> Array:
        """Return an η at which the means take their limits, and NaN where they have none."""
        return np.where(divergence == 0, eta, divergence * np.inf)


class Link(BaseLink):
    """A monotone link η = g(μ).

    A subclass defines ``__call__``, ``inverse`` and ``inverse_deriv``, and sets ``means`` if g
    is not defined everywhere. The other methods have defaults, which a subclass may replace
    with faster or more accurate forms.

    Attributes
    ----------
    means : tuple of float
        The open interval of μ on which g is defined.
    unit : float
        1 where η is a pure number, as for the log and the logit, and 0 where it has the units
        of a power of the response.
    symmetric : bool
        Whether μ(−η) = 1 − μ(η).
    log_concave : bool
        Whether log μ, log(1 − μ) and log |μ′| are concave in η, so that a likelihood made of
        such probabilities has one maximum.
    """

    means: tuple[float, float] = (-np.inf, np.inf)
    symmetric: bool = False
    log_concave: bool = False

    def curvature(self, eta: Array) -> Array:
        """Return μ″(η) / μ′(η), which outlives both in the tails."""
        h = 1e-4 * (np.abs(eta) + 0.01 * self.unit)
        slope = self.inverse_deriv(eta)
        return np.where(slope == 0, 0.0, derivative(self.inverse_deriv, eta, h) / slope)

    def inverse_deriv2(self, eta: Array) -> Array:
        """Return d²μ/dη²."""
        return self.inverse_deriv(eta) * self.curvature(eta)

    def deriv(self, mu: Array) -> Array:
        """Return g′(μ) = 1 / μ′(η)."""
        return 1 / self.inverse_deriv(self(mu))

    def deriv2(self, mu: Array) -> Computed:
        """Return g″(μ) = −μ″(η) / μ′(η)³."""
        return -self.curvature(self(mu)) * self.deriv(mu) ** 2

    def complement(self, eta: Array) -> Array:
        """Return 1 − μ."""
        return 1 - self.inverse(eta)

    def mean_and_slope(self, eta: Array) -> tuple[Array, Array]:
        """Return μ and dμ/dη together."""
        return self.inverse(eta), self.inverse_deriv(eta)

    def shortfall(self, eta: Array) -> Array | None:
        """Return the way from each η back to where `mean_and_slope` stops, if any is past that."""
        return None

    def tails(self, eta: Array) -> Tails:
        """Return log μ, log(1 − μ), μ′/μ and μ′/(1 − μ), for a mean that is a probability."""
        p, slope = self.mean_and_slope(eta)
        # Rounding can give 0 or 1 at a finite η; the terms must stay finite all the same.
        tiny = np.finfo(float).tiny
        p, q = np.maximum(p, tiny), np.maximum(self.complement(eta), tiny)
        slope = np.where(np.minimum(p, q) > tiny, slope, 0.0)
        small = np.minimum(p, q)
        near, far = np.log1p(-small), np.log(small)
        return Tails(np.where(p < q, far, near), np.where(p < q, near, far), slope / p, slope / q)

    def surprise(self, eta: Array, curvature: bool) -> tuple[Array, Array, Array | None]:
        """Return −log μ, its slope in −η and, if asked, its second derivative."""
        log_p, _, a, _ = self.tails(eta)
        return -log_p, a, a * (a - self.curvature(eta)) if curvature else None
