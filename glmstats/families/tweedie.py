"""The Tweedie family: any power of the mean as the variance."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from glmstats import links
from glmstats.arrays import Array, Numbers
from glmstats.errors import DataError, InputError
from glmstats.families.base import BaseFamily, ShapeRange, Total
from glmstats.families.power_variance import AnyPower, Gamma, Gaussian, InverseGaussian, Poisson
from glmstats.families.scalar import Family
from glmstats.families.support import Support
from glmstats.families.tweedie_density import CompoundPoisson, log_peak
from glmstats.formula.response import Response

POWERS = ShapeRange("var_power", 1.01, 1.99)  # at 1 and 2 the distribution changes its kind
_NAMED: dict[float, Callable[[], Family]] = {0: Gaussian, 1: Poisson, 2: Gamma, 3: InverseGaussian}


class Tweedie(AnyPower):
    """The Tweedie family, V(μ) = μ^p, chiefly for amounts that are positive or exactly zero.

    For 1 < p < 2 the response is the sum of a Poisson number of gamma amounts, as a year's
    insurance claims or a month's rain are. The powers 0, 1, 2 and 3 give the normal, Poisson,
    gamma and inverse Gaussian distributions. No distribution has a power between 0 and 1.

    Parameters
    ----------
    link : Link or str, default Log
    var_power : float, optional
        The power p. By default it is estimated by maximum likelihood, between 1.01 and 1.99.

    Notes
    -----
    The density is exact for p = 0 and every p ≥ 1. At p = 1 the likelihood is Poisson's, with
    φ = 1, although the standard errors use the estimated dispersion, and a draw is that dispersion
    times a count. For p < 0 the density is not computed, and ``llf`` and ``aic`` are NaN.
    """

    default_link = links.Log
    remedy = "Only a var_power between 1 and 2 allows both zeros and positive amounts."
    _power_error: float = np.nan  # the standard error, if the power is an estimate

    def __init__(self, link: Any = None, var_power: float | None = None) -> None:
        super().__init__(link)
        p: Any = var_power
        if p is not None and not (isinstance(p, Real) and np.isfinite(float(p))):
            raise InputError(f"var_power must be a number, or None to estimate it, not {p!r}.")
        if var_power is not None and 0 < var_power < 1:
            raise InputError(
                f"No distribution has a variance power between 0 and 1, such as {p:g}. For that "
                f"variance without a likelihood, use Quasi(variance={p:g})."
            )
        self._power = None if var_power is None else float(var_power)
        if var_power is None or var_power >= 1:
            self.support = Support(0.0, closed=var_power is None or var_power < 2)

    def settings(self) -> dict[str, Any]:
        return {"link": self.link, "var_power": self._power}

    @property
    def var_power(self) -> float:  # type: ignore[override]
        """The power p."""
        if self._power is None:
            raise InputError(
                "var_power is not yet known. Give it, or use the fitted results' family."
            )
        return self._power

    @property
    def has_likelihood(self) -> bool:  # type: ignore[override]
        return self._power is None or self._power >= 0

    @property
    def _named(self) -> Family | None:
        """The family with this power, if it has a name of its own."""
        return _NAMED[self.var_power]() if self.var_power in _NAMED else None

    def log_density(self, y: Array, mu: Array, phi: Numbers) -> Array:
        p = self.var_power
        if (named := self._named) is not None:
            return named.log_density(y, mu, phi)
        if p < 0:
            return super().log_density(y, mu, phi)
        misfit = 0.0 if mu is y else self.unit_deviance(y, mu) / (2 * phi)
        y, phi = np.broadcast_arrays(np.asarray(y, dtype=float), phi)
        peak, some = np.zeros(y.shape), y > 0
        log_y = np.log(y[some])
        peak[some] = log_peak(np.log(phi[some]) + (p - 2) * log_y, p) - log_y
        return peak - misfit

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        if (named := self._named) is not None:
            return named.ml_dispersion(total, deviance, n)
        positive = float(total(lambda y, eta, w: y > 0))  # only these rows have a density
        return super().ml_dispersion(total, deviance, positive) if positive else 0.0

    def distribution(self, mu: Array, phi: Numbers) -> Any:
        p = self.var_power
        if (named := self._named) is not None:
            return named.distribution(mu, phi)
        if not 1 < p < 2:
            raise InputError(
                "Draws and quantiles of the Tweedie family need a var_power of 0, 3, or from 1 "
                f"to 2, not {p:g}. Use deviance residuals, or the nearest of those powers."
            )
        rate, scale = mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1)
        return CompoundPoisson(rate, (2 - p) / (p - 1), scale)

    def shape_estimates(self, se: float) -> dict[str, tuple[float, float]]:
        return {"var_power": (self.var_power, self._power_error)}

    # What follows matters only where p is estimated.

    @property
    def shape_range(self) -> ShapeRange | None:
        return POWERS if self._power is None else None

    @property
    def shape_at_boundary(self) -> str:  # type: ignore[override]
        advice = (
            "Such data are counts, or multiples of one amount: try QuasiPoisson() or "
            "NegativeBinomial()."
            if self.var_power < 1.5
            else "Without zeros, try Gamma('log') or a fixed var_power above 2."
        )
        return (
            f"The likelihood is highest at var_power = {self.var_power}, the end of the range "
            f"searched, so the power has no standard error. {advice}"
        )

    @property
    def n_nuisance(self) -> int:
        return self.n_shape + (self._power != 1)  # at p = 1 the likelihood holds φ at 1

    def learn(self, response: Response) -> Self:
        if self._power is None and not response.numbers().any():
            raise DataError(
                f"{response.name!r} is 0 in every row, so var_power cannot be estimated."
            )
        return self

    def with_shape(self, values: Array, se: float = np.nan) -> BaseFamily:
        return self.evolve(_power=float(values[0]), _power_error=se) if self.n_shape else self
