"""The negative binomial family.

The log-likelihood is split as ℓ(y; y, α) − d(y, μ; α)/2, and each part is written so that it is
smooth through α = 0, the Poisson limit, and loses no digits for large counts.
"""

from typing import Any, Self

import numpy as np
import scipy  # loads scipy.stats, which is slow, only when it is used
from scipy import special

from glmstats import links
from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.errors import DataError, InputError
from glmstats.families.base import BaseFamily, Boundary, RowTerms, weighted
from glmstats.families.counts import Lattice
from glmstats.families.equation import Equation
from glmstats.families.power_variance import Poisson, by_value, poisson_peak
from glmstats.families.scalar import Family
from glmstats.families.support import Support
from glmstats.formula.response import Response
from glmstats.special import log1p_remainder, stirling_error

_ALPHA = Equation("alpha", links.Identity(), reported=False)


def _peak(y: Array, alpha: float, derivatives: int = 0) -> Array:
    """Return ℓ(y; y, α) − ℓ(y; y, 0), and up to two of its derivatives in α."""
    r = 1 / (1 + alpha * y)
    v = np.append(alpha * r, alpha)  # with the value at y = 0 last, so that one call gives both

    def stirling(order: int) -> tuple[Array, float]:
        S = stirling_error(v, order)
        return S[:-1].reshape(y.shape), S[-1]

    S, S_0 = stirling(0)
    rows = [S - S_0 - 0.5 * np.log1p(alpha * y)]
    if derivatives > 0:
        dS, dS_0 = stirling(1)
        rows.append(dS * r**2 - dS_0 - 0.5 * y * r)
    if derivatives > 1:
        ddS, ddS_0 = stirling(2)
        rows.append(ddS * r**4 - 2 * y * dS * r**3 - ddS_0 + 0.5 * (y * r) ** 2)
    return np.array(rows)


class NegativeBinomial(Family):
    """The negative binomial family, for overdispersed counts: V(μ) = μ + αμ².

    Parameters
    ----------
    link : Link or str, default Log
    alpha : float, optional
        The overdispersion α = 1/θ. By default it is estimated by maximum likelihood, as a second
        equation with only an intercept.

    Notes
    -----
    As in R's ``glm.nb``, variance weights multiply each row's log-likelihood.
    """

    support = Support(0.0)
    default_link = links.Log
    dispersion: float | None = 1.0
    may_overdisperse = True
    ratio_names = Poisson.ratio_names
    rival_remedy = "Compare fits with alpha fixed near each, or use Poisson() with cov_type='HC3'."
    shape_at_boundary = (
        "The counts are not overdispersed, so the maximum is on the boundary alpha = 0 "
        "(theta = inf), which has no standard error. The fit is that of Poisson()."
    )

    def __init__(self, link: Any = None, alpha: float | None = None) -> None:
        super().__init__(link)
        if alpha is not None and not 0 <= alpha < np.inf:
            raise InputError(f"alpha must be zero or a positive number, not {alpha}.")
        self.alpha = None if alpha is None else float(alpha)

    @property
    def _alpha(self) -> float:
        if self.alpha is None:
            raise InputError("alpha is not yet known. Give it, or use the fitted results' family.")
        return self.alpha

    @property
    def n_shape(self) -> int:
        return int(self.alpha is None)

    @property
    def K(self) -> int:  # type: ignore[override]
        return 1 + self.n_shape

    def learn(self, response: Response) -> Self:
        if self.alpha is None and not response.numbers().any():
            raise DataError(f"{response.name!r} is 0 in every row, so alpha cannot be estimated.")
        return self

    def variance(self, mu: Array) -> Array:
        return mu * (1 + self._alpha * mu)

    def log_variance_deriv(self, mu: Array) -> Array:
        return 1 / mu + self._alpha / (1 + self._alpha * mu)

    def _half_deviance(self, y: Array, mu: Array, slope: bool = False) -> tuple[Array, ...]:
        """Return d/2, with the pieces from which its derivatives in α are made."""
        r, s, error = 1 / (1 + self._alpha * mu), 1 + self._alpha * y, y - mu
        t = error * r
        x, ratio = self._alpha * t, s * r
        g, dg = log1p_remainder(x, ratio, slope)
        # y/(μ·ratio) − 1 = (y − μ)/(μs), whose logarithm must be accurate near zero.
        log_odds = np.log1p(np.maximum(error / (mu * s), -1 + 1e-16))
        return y * log_odds - t * (1 + x * g), r, t, g, dg

    def unit_deviance(self, y: Array, mu: Array) -> Array:
        y, mu = np.broadcast_arrays(np.atleast_1d(y), mu)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * self._half_deviance(y.ravel(), mu.ravel())[0].reshape(y.shape)

    def log_density(self, y: Array, mu: Array, phi: Numbers = 1.0) -> Computed:
        peak = poisson_peak(y) + by_value(lambda k: _peak(k, self._alpha)[0], y)
        return (peak - (0.0 if mu is y else self.unit_deviance(y, mu) / 2)) / phi

    def natural_parameter(self, mu: Array) -> Array:
        return np.log(mu / (1 + self._alpha * mu))

    def log_partition(self, theta: Array) -> Array:
        alpha = self._alpha
        return -np.log1p(-alpha * np.exp(theta)) / alpha if alpha else np.exp(theta)

    def distribution(self, mu: Array, phi: Numbers = 1.0) -> Any:
        if not self._alpha:
            return Poisson().distribution(mu, phi)
        counts = scipy.stats.nbinom(1 / (self._alpha * phi), 1 / (1 + self._alpha * mu))
        return Lattice(counts, phi)

    def anscombe(self, y: Array, mu: Array) -> Array:
        def primitive(t: Array) -> Computed:
            return 1.5 * t ** (2 / 3) * special.hyp2f1(1 / 3, 2 / 3, 5 / 3, -self._alpha * t)

        return primitive(y) - primitive(mu)

    @property
    def is_concave(self) -> bool:
        return Poisson(self.link).is_concave if self.alpha == 0 else type(self.link) is links.Log

    # What follows matters only where α is estimated.

    def shape_grid(self, y: Array) -> Array:
        # Below the first of these, even the largest count is all but Poisson.
        least = 0.2 / max(y.max(initial=0), 1.0)
        return np.append(0.0, 4.0 ** np.arange(np.ceil(np.log(least) / np.log(4)), 3))

    def shape_cost(self, y: Array, w: Array | None, shape: float) -> float:
        cost = -by_value(lambda k: _peak(k, shape)[0], y)
        return float(cost.sum() if w is None else cost @ w)

    def with_shape(self, values: Array, se: float = np.nan) -> BaseFamily:
        return self.evolve(alpha=float(values[0])) if self.n_shape else self

    def shape_estimates(self, se: float) -> dict[str, tuple[float, float]]:
        theta = 1 / self._alpha if self._alpha else np.inf
        return {"alpha": (self._alpha, se), "theta": (theta, se * theta**2)}

    @property
    def equations(self) -> tuple[Equation, ...]:
        return (*super().equations, *[_ALPHA] * self.n_shape)

    def tally(self, y: Array, w: Array | None) -> Array:
        return np.append(super().tally(y, w), np.dot(y, y if w is None else w * y))

    def start(self, tally: Array) -> Array:
        if not self.n_shape or len(tally) < 4:
            return super().start(tally)
        # The moment estimate without predictors is too high, and steps from above overshoot.
        mean, square = tally[1] / tally[0], tally[3] / tally[0]
        return np.append(
            super().start(tally), np.clip(((square - mean) / mean**2 - 1) / 2, 0.05, 1)
        )

    def terms(
        self, y: Array, eta: Array, w: Array | None, information: Information | None
    ) -> RowTerms:
        alpha = float(eta[1, :1].sum()) if self.alpha is None else self.alpha
        if not alpha >= 0:
            return RowTerms(np.inf, eta, None)
        fixed = self.evolve(alpha=alpha)
        interior = self._is_interior(eta[0])
        mu, dmu = self.link.mean_and_slope(eta[0])
        if not interior:
            mu = np.maximum(self.link.inverse(eta[0]), 1e-300)
        half, r, t, g, dg = fixed._half_deviance(y, mu, information == "observed")
        if interior and dmu is mu:  # the log link, whose score is among the pieces
            loss, u = self._continued(half, t, eta[0]), t
            W = None if information is None else mu * r
            W = W * r * (1 + alpha * y) if information == "observed" else W
        elif interior:
            loss, (u, W) = half, fixed._score(y, eta[0], mu, dmu, information)
        else:
            loss, u, W = fixed._with_ends(y, eta[0], information)
        derivatives = self.n_shape * (2 if information == "observed" else 1)
        peak = by_value(lambda k: _peak(k, alpha, derivatives), y)
        if not self.n_shape:
            return weighted(loss - peak[0], u, W, w)
        score = np.array([u, peak[1] - t * t * g])
        if information == "observed" and alpha > 0:
            W = np.array([W, u * mu * r, t * t * r * (t * dg - 2 * mu * g) - peak[2]])
        elif information is not None:
            # β and α are orthogonal. The entry for α is exact at α = 0; elsewhere it only steers.
            W = np.array([W, np.zeros_like(u), 0.5 * (mu * r) ** 2])
        return weighted(loss - peak[0], score, W, w)

    def boundaries(self, y: Array) -> list[Boundary]:
        boundaries = [
            boundary._replace(c=np.pad(boundary.c, (0, self.n_shape)))
            for boundary in super().boundaries(y)
        ]
        return boundaries + [Boundary(np.array([0.0, 1.0]), 0.0, True)] * self.n_shape

    def _reaches(self, y: Array, end: Any) -> Array:
        return y == end.mu if end.mu <= 0 else np.full(len(y), np.isfinite(end.mu))

    @property
    def is_bounded(self) -> bool:
        return bool(self.n_shape) or super().is_bounded

    @property
    def is_linear_at_boundary(self) -> bool:
        return super().is_bounded

    def snap(self, y: Array, eta: Array, tol: float) -> Array:
        if super().is_bounded:
            Poisson(self.link).snap(y, eta[:1], tol)
        # α has no units, so its tolerance is not that of the mean's predictor.
        alpha = eta[1, :1].sum() if self.n_shape else 1.0
        if abs(alpha) < 1e-13 and alpha < 1e-13 / (1 + y.max(initial=0)) ** 0.5:
            eta[1] = 0.0
        return eta

    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        c, free = super().escapes(y, eta)
        if not self.n_shape:
            return c, free
        both = np.zeros((2, 2, len(y)))
        both[0, 0], both[1, 1] = c[0, 0], 1.0
        return both, np.vstack([free, np.zeros_like(free)])
