"""Families whose response is one number, and whose distribution has several parameters."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.errors import InputError, NotApplicableError
from glmstats.families.base import BaseFamily, Residual, RowTerms, weighted
from glmstats.families.equation import Equation
from glmstats.families.power_variance import Gaussian
from glmstats.formula.response import Response
from glmstats.links.link import Link


class MultiEquationFamily(BaseFamily):
    """A distribution f(y; θ₁, …, θ_K) with an `Equation` for each parameter, g_k(θ_k) = η_k.

    A subclass sets ``equations`` and defines `log_density`, `derivatives`, `variance` and `guess`.
    The first parameter is the mean, unless `mean` and `mean_deriv` are replaced. Standard errors
    come from the observed information, and the deviance is −2 log f. Variance weights multiply
    each row's log-likelihood.
    """

    equations: tuple[Equation, ...]
    default_information: Information = "observed"
    least_deviance = -np.inf
    ratio_names: ClassVar = {}  # each equation has its own kind of ratio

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
        """Return the distribution of y, as one of SciPy's frozen distributions."""
        raise InputError(f"The {self.name} family does not define a distribution to draw from.")

    @property
    def link(self) -> Any:
        return self.equations[0].link

    @property
    def K(self) -> int:  # type: ignore[override]
        return len(self.equations)

    @property
    def mean_link(self) -> Link | None:
        return self.link if type(self).mean is BaseFamily.mean else None

    def _theta(self, eta: Array) -> list[Array]:
        return [equation.link.inverse(z) for equation, z in zip(self.equations, eta, strict=True)]

    def learn(self, response: Response) -> Self:
        if self.mean_link is None and type(self).mean_deriv is MultiEquationFamily.mean_deriv:
            raise InputError(f"{self.name} replaces mean, so it must replace mean_deriv too.")
        return self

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

    def mean_deriv(self, eta: Array) -> Computed:
        return np.eye(1, self.K)[..., None] * self.link.inverse_deriv(eta[0])

    def _eta_scale(self, eta: Array) -> Array:
        # Where η has units, its size serves, or near 0 the spread that one observation gives it.
        W = self.weight(self.mean(eta)[0], eta, None)[np.equal(*self.pairs)]
        is_pure = np.array([[equation.link.unit] for equation in self.equations], dtype=bool)
        return np.where(is_pure, 1.0, np.abs(eta) + np.where(W > 0, W, np.inf) ** -0.5)

    def interval_about(self, mu: Array, margin: Array) -> tuple[Array, Array]:
        return Gaussian(self.mean_link or self.support.link).interval_about(mu, margin)

    def row_variance(self, eta: Array) -> Array:
        return self.variance(*self._theta(eta))

    def row_deviance(self, y: Array, eta: Array) -> Array:
        d = -2 * self.log_density(y, *self._theta(eta))
        return np.where(np.isnan(d), np.inf, d)

    def residuals(self, kind: Residual, y: Array, eta: Array) -> Computed:
        if kind not in ("response", "pearson"):
            raise NotApplicableError(
                f"This needs {kind} residuals, and the {self.name} family has only response and "
                "Pearson residuals."
            )
        error = y - self.mean(eta)[0]
        return error if kind == "response" else error / np.sqrt(self.row_variance(eta))

    def law(self, eta: Array, w: Numbers, phi: float) -> Any:
        if np.any(w != 1):
            raise InputError(
                f"The {self.name} family has no distribution for a row with a variance weight, "
                "which only multiplies its log-likelihood. For repeated rows, use freq_weights."
            )
        return self.distribution(*self._theta(eta))

    def tail_score(self, y: Array, eta: Array, w: Numbers, phi: float) -> Computed:
        law = self.law(eta, w, phi)
        log_tail = np.minimum(law.logcdf(y), law.logsf(np.nextafter(y, -np.inf)))
        return np.abs(special.ndtri_exp(log_tail))
