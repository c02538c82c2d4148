"""Families whose response is one number, and whose distribution has several parameters."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily, Residual, RowTerms, weighted
from glmstats.families.equation import Equation
from glmstats.families.support import Support
from glmstats.formula.response import Response


class MultiEquationFamily(BaseFamily):
    """A distribution f(y; θ₁, …, θ_K) with an `Equation` for each parameter, g_k(θ_k) = η_k.

    A subclass sets ``equations`` and defines `log_density`, `derivatives`, `variance` and `guess`.
    The first parameter is the mean, unless `mean` and `mean_deriv` are replaced. Standard errors
    come from the observed information, and the deviance is −2 log f. Variance weights multiply
    each row's log-likelihood.
    """

    equations: tuple[Equation, ...]
    support: Support = Support()
    default_information: Information = "observed"
    least_deviance = -np.inf

    @abstractmethod
    def log_density(self, y: Array, *theta: Array) -> Array:
        """Return log f(y; θ₁, …, θ_K)."""

    @abstractmethod
    def derivatives(self, y: Array, *theta: Array, expected: bool) -> tuple[Any, Any]:
        """Return the score ∂ log f/∂η and the information −∂² log f/∂η∂ηᵀ, or its expectation.

        They are a list of K entries and a list of K such lists. An entry is a number, or an array
        with one for each row.
        """

    @abstractmethod
    def variance(self, *theta: Array) -> Array:
        """Return the variance of y."""

    @abstractmethod
    def guess(self, mean: float, variance: float) -> Sequence[float]:
        """Return parameters to start from, given the response's mean and variance."""

    def distribution(self, *theta: Array) -> Any:
        """Return the distribution of y, as an object with SciPy's ``cdf`` and ``rvs``."""
        raise InputError(f"The {self.name} family does not define a distribution to draw from.")

    @property
    def link(self) -> Any:
        return self.equations[0].link

    @property
    def K(self) -> int:  # type: ignore[override]
        return len(self.equations)

    @property
    def pairs(self) -> tuple[Array, Array]:
        k, j = np.triu_indices(self.K, 1)
        return np.append(np.arange(self.K), k), np.append(np.arange(self.K), j)

    @property
    def unit(self) -> float:
        return float(self.link.unit)

    def _theta(self, eta: Array) -> list[Array]:
        return [equation.link.inverse(z) for equation, z in zip(self.equations, eta, strict=True)]

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        return self.support.require(response, self.name), None

    def tally(self, y: Array, w: Array | None) -> Array:
        w = np.ones(len(y)) if w is None else w
        return np.array([w.sum(), w @ y, w @ y**2])

    def start(self, tally: Array) -> Array:
        mean, square = tally[1:] / tally[0]
        theta = self.guess(mean, max(square - mean**2, 1e-14 * square))
        return np.array([e.link(np.array(t)) for e, t in zip(self.equations, theta, strict=True)])

    def terms(
        self, y: Array, eta: Array, w: Array | None, information: Information | None
    ) -> RowTerms:
        def stacked(entries: Sequence[Any]) -> Array:
            return np.array(np.broadcast_arrays(y, *entries)[1:])

        u, W = self.derivatives(y, *self._theta(eta), expected=information == "expected")
        weight = information and stacked([W[k][j] for k, j in zip(*self.pairs, strict=True)])
        return weighted(self.row_deviance(y, eta) / 2, stacked(u), weight, w)

    def mean(self, eta: Array) -> Computed:
        return self.link.inverse(eta[:1])

    def mean_deriv(self, eta: Array) -> Computed:
        return np.eye(1, self.K)[..., None] * self.link.inverse_deriv(eta[0])

    def mean_interval(self, eta: Array, margin: Array) -> tuple[Array, Array]:
        z = self.link(self.mean(eta))
        half = margin / self.link.inverse_deriv(z)
        return self.link.inverse(z - half), self.link.inverse(z + half)

    def row_deviance(self, y: Array, eta: Array) -> Array:
        d = -2 * self.log_density(y, *self._theta(eta))
        return np.where(np.isnan(d), np.inf, d)

    def residuals(self, kind: Residual, y: Array, eta: Array) -> Computed:
        if kind not in ("response", "pearson"):
            raise InputError(f"The {self.name} family has no {kind} residuals. Use Pearson's.")
        error = y - self.mean(eta)[0]
        return error if kind == "response" else error / np.sqrt(self.variance(*self._theta(eta)))

    def law(self, eta: Array, w: Numbers, phi: float) -> Any:
        return self.distribution(*self._theta(eta))
