"""Quasi-likelihood: families that state a mean and a variance, and no distribution."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from glmstats import links
from glmstats.arrays import Array, Numbers
from glmstats.errors import DataError, InputError, nearest
from glmstats.families.binomial import Binomial
from glmstats.families.power_variance import AnyPower, Poisson
from glmstats.families.quasi_deviance import Integrator
from glmstats.families.scalar import Family
from glmstats.families.signed import Signed
from glmstats.families.support import Support
from glmstats.formula.response import Response

_POWERS = {"constant": 0.0, "mu": 1.0, "mu^2": 2.0, "mu^3": 3.0}
_BINOMIAL = "mu(1-mu)"
_PARENT_LINKS = {0.0: links.Identity, 2.0: links.InversePower, 3.0: links.InverseSquared}


class _NoLikelihood(Signed):
    """Takes the distribution away from a family, and frees its dispersion."""

    dispersion: float | None = None
    has_likelihood = False

    def log_density(self, y: Array, mu: Array, phi: Numbers = 1.0) -> Array:
        return Family.log_density(self, y, mu, phi)

    def distribution(self, mu: Array, phi: Numbers = 1.0) -> Any:
        raise InputError(
            f"The {self.name} family states only a mean and a variance, so it has no "
            "distribution to draw from or to take quantiles of. For that, use a family with a "
            "likelihood, such as NegativeBinomial() or Tweedie()."
        )


class QuasiPoisson(_NoLikelihood, Poisson):
    """Counts or rates with var y = φμ: Poisson's estimates, with errors scaled by √φ.

    There is no likelihood, so ``llf`` and ``aic`` are NaN. A response below 0 is fitted with a
    `DataWarning` if the estimating equations have a root, and the deviance is then NaN too.

    Parameters
    ----------
    link : Link or str, default Log
    """


class QuasiBinomial(_NoLikelihood, Binomial):
    """Proportions of n trials with var y = φμ(1 − μ)/n.

    The response takes any of the forms of `Binomial`. Each row, however many trials it holds,
    is one degree of freedom for φ. There is no likelihood, so ``llf`` and ``aic`` are NaN.

    Parameters
    ----------
    link : Link or str, default Logit
    """


class Quasi(_NoLikelihood):
    """Any mean and variance, var y = φV(μ), fitted by solving Σ (y − μ) / V(μ) · ∂μ/∂β = 0.

    Parameters
    ----------
    link : Link or str, optional
        By default, that of the family with the same variance. Where there is none, the logit
        for a mean between 0 and 1, the log for a positive mean, and otherwise the identity.
    variance : str, float or callable, default "constant"
        One of R's names, "constant", "mu", "mu^2", "mu^3" and "mu(1-mu)"; a power p, for μ^p; or
        a smooth function of an array of means. "mu" gives `QuasiPoisson`, and "mu(1-mu)"
        `QuasiBinomial`.
    support : tuple of float, optional
        The range of the mean, for a function. By default it starts at 0 unless V(0) is positive,
        and ends at 1 if V(1) is 0.

    Notes
    -----
    The deviance is 2 Σ ∫ (y − t) / V(t) dt, from μ to y. If V vanishes as fast as μ² at a
    response of 0, that integral and ``deviance`` are infinite. The estimates and their standard
    errors do not depend on it. But a level whose responses are all 0 then leaves the fit no
    limit to take, and is a `ConvergenceError`.
    """

    def __new__(cls, link: Any = None, variance: Any = "constant", support: Any = None) -> Any:
        if cls is not Quasi:
            return super().__new__(cls)
        if callable(variance):
            return super().__new__(_QuasiFunction)
        if support is not None:
            raise InputError("support is for a variance that is given as a function.")
        if isinstance(variance, str) and _spelling(variance) == _BINOMIAL:
            return QuasiBinomial(link)
        return QuasiPoisson(link) if _power(variance) == 1 else super().__new__(_QuasiPower)

    def __init__(self, link: Any = None, variance: Any = "constant", support: Any = None) -> None:
        super().__init__(link)

    @property
    def name(self) -> str:
        return "Quasi"

    def __repr__(self) -> str:
        return f"Quasi({', '.join(f'{k}={v!r}' for k, v in self.settings().items())})"


def _spelling(name: str) -> str:
    return name.lower().replace(" ", "").replace("**", "^").replace("*", "")


def _power(variance: Any) -> float:
    """Return the power of the mean that a name or a number stands for."""
    if isinstance(variance, str):
        if _spelling(variance) not in _POWERS:
            raise InputError(
                f"There is no variance named {variance!r}. Give a name, a power or a function. "
                + nearest(variance, [*_POWERS, _BINOMIAL])
            )
        return _POWERS[_spelling(variance)]
    if not isinstance(variance, Real) or not np.isfinite(float(variance)):
        raise InputError(f"variance must be a name, a power or a function, not {variance!r}.")
    return float(variance)


class _QuasiPower(Quasi, AnyPower):
    """V(μ) = μ^p, whose deviance has a closed form."""

    def __init__(self, link: Any = None, variance: Any = "constant", support: Any = None) -> None:
        self.var_power = p = _power(variance)
        super().__init__(_PARENT_LINKS.get(p, links.Log) if link is None else link)
        self.support = Support(0.0) if p > 0 else Support()

    def settings(self) -> dict[str, Any]:
        return {"link": self.link, "variance": self.var_power}

    def describe(self) -> dict[str, str]:
        return {"Variance": f"mu^{self.var_power:g}" if self.var_power else "constant"}

    def _loss(self, y: Array, mu: Array) -> Array:
        loss = super()._loss(y, mu)
        if (q := 2 - self.var_power) <= 0 and not y.all():
            # A zero's deviance is infinite, but only by a constant, which the fit can do without.
            return np.where(y == 0, mu**q / q if q else np.log(mu), loss)
        return loss

    def row_deviance(self, y: Array, eta: Array) -> Array:
        d = super().row_deviance(y, eta)
        return np.where((y == 0) & (self.mean(eta)[0] > 0), np.inf, d) if self.var_power >= 2 else d


class _QuasiFunction(Quasi):
    """The user's V, whose deviance is integrated numerically."""

    def __init__(self, link: Any = None, variance: Any = "constant", support: Any = None) -> None:
        self._function: Callable[[Array], Array] = variance
        with np.errstate(all="ignore"):
            at_0, at_1 = self.variance(np.array([0.0, 1.0]))
        if support is None:
            support = (-np.inf if 0 < at_0 < np.inf else 0.0, 1.0 if at_1 == 0 else np.inf)
        if not (np.size(support[:2]) == 2 and support[0] < support[1]):
            raise InputError(f"support must be a pair (low, high), not {support!r}.")
        self.support = Support(float(support[0]), float(support[1]))
        super().__init__(self.support.link if link is None else link)

    def settings(self) -> dict[str, Any]:
        return {"link": self.link, "variance": self._function, "support": self.support[:2]}

    def describe(self) -> dict[str, str]:
        return {"Variance": getattr(self._function, "__name__", type(self._function).__name__)}

    def variance(self, mu: Array) -> Array:
        mu = np.asarray(mu, dtype=float)
        try:
            return np.broadcast_to(np.asarray(self._function(mu), dtype=float), mu.shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The variance function must map an array of means to their variances: {error}"
            ) from error

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        y = super().encode(response)[0]
        inner = y[(self.support.low < y) & (y < self.support.high)]
        if (bad := ~(self.variance(inner) > 0)).any():
            raise DataError(
                f"The variance function is not positive at {inner[bad][0]:g}, a value of "
                f"{response.name!r}. Check it, or give the range of the mean as support=."
            )
        return y, None

    @property
    def _integrator(self) -> Integrator:
        return Integrator(self.variance, *self.support[:2])

    def unit_deviance(self, y: Array, mu: Array) -> Array:
        return np.where(self._integrator.diverges(y), np.inf, 2 * self._loss(y, mu))

    def _loss(self, y: Array, mu: Array) -> Array:
        return self._integrator(y, mu)

    def row_deviance(self, y: Array, eta: Array) -> Array:
        endless = self._integrator.diverges(y) & (self.mean(eta)[0] != y)
        return np.where(endless, np.inf, super().row_deviance(y, eta))
