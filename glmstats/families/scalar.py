"""Exponential dispersion families for a response that is one number."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from glmstats import links
from glmstats.arrays import EPS, Array, Computed, Information, Numbers
from glmstats.caching import cached_property
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily, Boundary, Residual, RowTerms, Total, weighted
from glmstats.families.support import Classes, End
from glmstats.links.link import Link, derivative
from glmstats.links.names import as_link


class Family(BaseFamily):
    """An exponential dispersion family, with E y = μ and var y = φ V(μ).

    Its density is f(y) = h(y, φ) exp((θ T(y) − a(θ)) / φ). A subclass sets ``support`` and
    ``default_link``, and defines `variance` and `unit_deviance`; with `log_density` it also has
    a likelihood and an AIC. Set ``dispersion = 1.0`` if φ is known.

    Parameters
    ----------
    link : Link or str, optional
        A link, or its name in R.
    """

    default_link: ClassVar[type[Link]] = links.Identity
    dispersion: float | None = None

    def __init__(self, link: Any = None) -> None:
        self.link: Link = as_link(self.default_link if link is None else link)
        if not isinstance(self.link, Link):
            raise InputError(f"The {self.link.name} link is for Multinomial and Ordinal.")

    @abstractmethod
    def variance(self, mu: Array) -> Array:
        """Return the variance function V(μ) = a″(θ)."""

    @abstractmethod
    def unit_deviance(self, y: Array, mu: Array) -> Array:
        """Return d(y, μ) = 2 ∫ (y − t) / V(t) dt, from μ to y."""

    def log_density(self, y: Array, mu: Array, phi: Numbers) -> Array:
        """Return log f(y; μ, φ)."""
        return np.full(np.broadcast(y, mu).shape, np.nan)

    def distribution(self, mu: Array, phi: Numbers) -> Any:
        """Return the distribution of y, as an object with SciPy's ``cdf`` and ``rvs``."""
        raise InputError(f"The {self.name} family does not define a distribution to draw from.")

    def natural_parameter(self, mu: Array) -> Array:
        """Return θ(μ) = ∫ dμ / V(μ)."""
        raise InputError(f"The {self.name} family does not define its natural parameter.")

    def log_partition(self, theta: Array) -> Array:
        """Return a(θ), whose derivative is the mean."""
        raise InputError(f"The {self.name} family does not define its log-partition function.")

    def sufficient_statistic(self, y: Array) -> Array:
        """Return T(y) = y."""
        return y

    def log_base_measure(self, y: Array, phi: Numbers = 1.0) -> Computed:
        """Return log h(y, φ)."""
        if not self.has_likelihood:
            raise InputError(f"The {self.name} family does not define its base measure.")
        mu = self.support.link.inverse(np.array(0.0))  # any mean gives the same h
        theta = self.natural_parameter(mu)
        return self.log_density(y, mu, phi) - (theta * y - self.log_partition(theta)) / phi

    def base_measure(self, y: Array, phi: Numbers = 1.0) -> Array:
        """Return h(y, φ)."""
        return np.exp(self.log_base_measure(y, phi))

    def log_variance_deriv(self, mu: Array) -> Array:
        """Return V′(μ) / V(μ)."""
        room = np.minimum(mu - self.support.low, self.support.high - mu)
        h = 1e-3 * np.where(np.isfinite(room), room, np.abs(mu) + np.abs(mu).mean())
        return derivative(self.variance, mu, h) / self.variance(mu)

    def anscombe(self, y: Array, mu: Array) -> Computed:
        """Return the integral of V^(−1/3) from μ to y."""
        s, weights = np.polynomial.legendre.leggauss(32)
        s, y, mu = (s + 1) / 2, y[..., None], mu[..., None]
        # Cubing the variable removes the singularity where V(y) is 0.
        integrand = self.variance(y + (mu - y) * s**3) ** (-1 / 3) * (y - mu) * s**2
        return 1.5 * integrand @ weights

    def deviance(
        self,
        y: Array,
        mu: Array,
        var_weights: Numbers = 1.0,
        freq_weights: Numbers = 1.0,
        scale: float = 1.0,
    ) -> float:
        """Return Σ f w d(y, μ) / φ for any means, such as predictions for held-out rows."""
        return float(
            np.sum(np.asarray(freq_weights) * self.resid_dev(y, mu, var_weights, scale) ** 2)
        )

    def resid_dev(
        self, y: Array, mu: Array, var_weights: Numbers = 1.0, scale: float = 1.0
    ) -> Computed:
        """Return sign(y − μ) √(w d(y, μ) / φ) for any means."""
        y, mu, w = (np.asarray(a, dtype=float) for a in (y, mu, var_weights))
        with np.errstate(all="ignore"):
            return np.sign(y - mu) * np.sqrt(np.maximum(w * self._deviance_at(y, mu) / scale, 0))

    def loglike_obs(
        self, y: Array, mu: Array, var_weights: Numbers = 1.0, scale: float = 1.0
    ) -> Array:
        """Return log f(y; μ, φ/w) for any means."""
        y, mu, w = (np.asarray(a, dtype=float) for a in (y, mu, var_weights))
        with np.errstate(all="ignore"):
            return self.log_density(y, mu, scale / w)

    def loglike(
        self,
        y: Array,
        mu: Array,
        var_weights: Numbers = 1.0,
        freq_weights: Numbers = 1.0,
        scale: float = 1.0,
    ) -> float:
        """Return Σ f log f(y; μ, φ/w) for any means."""
        return float(np.sum(np.asarray(freq_weights) * self.loglike_obs(y, mu, var_weights, scale)))

    @property
    def has_likelihood(self) -> bool:  # type: ignore[override]
        return type(self).log_density is not Family.log_density

    def as_exponential(self, what: str) -> "Family":
        return self

    @property
    def classes(self) -> Classes | None:
        return Classes(self.labels or (0, 1), binary=True) if self.support[:2] == (0, 1) else None

    @property
    def canonical_slope(self) -> float | None:
        """dθ/dη, if it is a constant, as it is under the canonical link."""
        return None

    @property
    def is_canonical(self) -> bool:
        return self.canonical_slope is not None

    @cached_property
    def _ends(self) -> tuple[End, End]:
        """The range of η over which the mean is valid."""
        low = max(self.support.low, self.link.means[0])
        high = min(self.support.high, self.link.means[1])
        with np.errstate(all="ignore"):
            a, b = self.link(np.array([low, high])).tolist()
        if a == b or a != a or b != b:  # a pole in the link, or no limit that it can compute
            mu = 0.0 if a == b else np.nan
            return End(-np.inf, mu, -1), End(np.inf, mu, 1)
        return (End(a, low, -1), End(b, high, 1)) if a < b else (End(b, high, -1), End(a, low, 1))

    @property
    def has_pole(self) -> bool:
        return self._ends[0].mu == self._ends[1].mu

    def tally(self, y: Array, w: Array | None) -> Array:
        if w is None:
            return np.array([len(y), y.sum(), np.abs(y).sum()])
        return np.array([w.sum(), np.dot(w, y), np.dot(w, np.abs(y))])

    def start(self, tally: Array) -> Array:
        guesses = np.array([tally[1] / tally[0], tally[2] / tally[0], 0.5, self.support.low + 1])
        eta = self.link(guesses)
        return eta[(self._ends[0].eta < eta) & (eta < self._ends[1].eta)][:1]

    def saturated(self, y: Array, eta0: Array) -> Array:
        eta, (low, high) = super().saturated(y, eta0), self._ends
        # A response at the end of the range, or past it, is replaced by a mean near that end.
        inside = y if self.has_pole else np.clip(y, min(low.mu, high.mu), max(low.mu, high.mu))
        for mu in (inside + 0.05 * (self.link.inverse(eta0[:1]) - inside), y):
            own = self.link(mu)
            eta[0] = np.where((low.eta < own) & (own < high.eta), own, eta[0])
        return eta

    def _slope(self, mu: Array, dmu: Array) -> Array:
        """Return dθ/dη = μ′ / V(μ)."""
        return dmu / self.variance(mu)

    def _interior(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        """Return each row's loss, score and weight, at valid means."""
        mu, dmu = self.link.mean_and_slope(eta)
        u, W = self._score(y, eta, mu, dmu, information)
        return self._continued(self._loss(y, mu), u, eta), u, W

    def _loss(self, y: Array, mu: Array) -> Array:
        """Return half the unit deviance, or that less a constant."""
        return 0.5 * self.unit_deviance(y, mu)

    def _continued(self, loss: Array, u: Array, eta: Array) -> Array:
        """Extend the loss linearly where the mean is too extreme to represent."""
        return loss if (short := self.link.shortfall(eta)) is None else loss + u * short

    def _score(
        self, y: Array, eta: Array, mu: Array, dmu: Array, information: Information | None
    ) -> tuple[Array, Array | None]:
        """Return u = (y − μ) dθ/dη, and the weight, which is −du/dη or its expectation."""
        slope = self.canonical_slope or self._slope(mu, dmu)
        u, W = (y - mu) * slope, None if information is None else dmu * slope
        if information == "observed" and not self.is_canonical:
            W -= u * (self.link.curvature(eta) - self.log_variance_deriv(mu) * dmu)
        return u, W

    def _is_interior(self, eta: Array) -> bool:
        low, high = self._ends
        return bool(low.eta < eta.min(initial=np.inf) and eta.max(initial=-np.inf) < high.eta)

    def terms(
        self, y: Array, eta: Array, w: Array | None, information: Information | None
    ) -> RowTerms:
        rows = self._interior if self._is_interior(eta[0]) else self._with_ends
        return weighted(*rows(y, eta[0], information), w)

    def _with_ends(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        """As `_interior`, where rows may be on a boundary, past it, or at infinity."""
        (low, high), z = self._ends, eta.copy()
        edge = np.flatnonzero(~((low.eta < eta) & (eta < high.eta)))
        gone, finite = edge[np.isinf(eta[edge])], np.abs(eta[np.isfinite(eta)])
        # The slope on a boundary is its limit from inside.
        inset = 1e-13 * max(finite.max(initial=0), self.link.unit) or 1e-30
        z[gone] = self.start(np.array([1.0, 0.5, 0.5]))
        z[edge] = np.clip(z[edge], low.eta + inset, high.eta - inset)
        loss, u, W = self._interior(y, z, information)
        loss[edge], u[gone] = 0.5 * self.row_deviance(y[edge], eta[None, edge]), 0.0
        if W is not None:
            # Expected information can be infinite on a boundary. The observed is finite, but is a
            # difference from it, and what is left may be only rounding error.
            expected = self._interior(y[edge], z[edge], "expected")[2]
            W[edge] = np.where(
                (W[edge] > 8 * EPS * np.asarray(expected)) & (information == "observed"), W[edge], 0
            )
            W[gone] = 0.0
        return loss, u, W

    def bias_score(self, eta: Array, Q: Array) -> Array:
        W = self.weight(self.mean(eta)[0], eta, None)
        return 0.5 * W * Q[:, 0, 0] * self.link.curvature(eta)

    def _deviance_at(self, y: Array, mu: Array) -> Array:
        """Return the unit deviance where the mean may be at an end of its range."""
        d = self.unit_deviance(y, mu)
        stranded = (mu == self.support.low) | (mu == self.support.high) & np.isfinite(mu)
        return np.where(y == mu, 0.0, np.where(stranded | np.isnan(d), np.inf, d))

    def boundaries(self, y: Array) -> list[Boundary]:
        return [
            Boundary(np.array([-end.side]), -end.side * end.eta, self._reaches(y, end))
            for end in self._ends
            if np.isfinite(end.eta)
        ]

    def _reaches(self, y: Array, end: End) -> Computed:
        """Mark the rows whose likelihood stays positive at an end."""
        if np.isfinite(end.mu) and end.mu in self.support[:2]:
            return y == end.mu
        return np.full(len(y), np.isfinite(self._deviance_at(np.array([0.5]), np.array([end.mu]))))

    def _attainable(self, end: End) -> bool:
        y = np.array([end.mu, 0.5])
        return bool(self._reaches(y[self.support.holds(y) & np.isfinite(y)], end).any())

    @property
    def is_bounded(self) -> bool:
        return any(np.isfinite(end.eta) and self._attainable(end) for end in self._ends)

    def _exits(self) -> list[End]:
        return [end for end in self._ends if np.isinf(end.eta) and np.isfinite(end.mu)]

    @property
    def can_separate(self) -> bool:
        return any(self.support.holds(end.mu) for end in self._exits())

    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        c, free = np.ones(len(y)), np.zeros(len(y), dtype=bool)
        for end in self._exits():
            inward = np.sign(self._ends[end.side < 0].mu - end.mu) or end.side
            leaves = (y - end.mu) * inward <= 0
            if end.mu not in self.support[:2]:
                # If the end is an ordinary value of y, a group's means can tend to it although
                # a few of its rows would fit better elsewhere.
                leaves |= np.abs(self.link.inverse(eta[0]) - end.mu) < 1e-3 * np.abs(y - end.mu)
            if self.has_pole:
                leaves &= eta[0] * end.side > 0
            c[leaves], free = end.side, free | leaves
        return c[None, None], free[None]

    @property
    def mean_link(self) -> Link:
        return self.link

    def mean_deriv(self, eta: Array) -> Array:
        return np.where(np.isinf(eta[:1]), 0.0, self.link.inverse_deriv(eta[:1]))[None]

    def log_mean_deriv(self, eta: Array) -> Array:
        ratio = super().log_mean_deriv(eta)
        if (gone := np.isinf(eta[0])).any():
            gone &= self.mean(eta)[0] == 0
            ratio[0, 0, gone] = self.link.curvature(eta[0, gone])  # by l'Hôpital's rule
        return ratio

    def mean_deriv2(self, eta: Array, first: Array, log: bool) -> Callable[[Array], Array]:
        curvature = self.link.curvature(eta)
        H = first * (curvature - first if log else curvature)
        np.copyto(H, 0.0, where=np.isinf(eta))
        return lambda d: H * d

    def interval_about(self, mu: Array, margin: Array) -> tuple[Array, Array]:
        return self.mean_interval(self.link(mu), margin)

    def mean_interval(self, eta: Array, margin: Array) -> tuple[Array, Array]:
        eta, (low, high) = eta[:1], self._ends
        half = margin / np.abs(self.link.inverse_deriv(eta))
        a, b = eta - half, eta + half
        if self.has_pole:
            a, b = np.where(a * eta < 0, 0.0, a), np.where(b * eta < 0, -0.0, b)
        inside = self.is_valid(eta)
        a, b = (
            self.link.inverse(np.where(inside, np.clip(z, low.eta, high.eta), z)) for z in (a, b)
        )
        return np.minimum(a, b), np.maximum(a, b)

    def is_valid(self, eta: Array) -> Computed:
        if self._is_interior(eta[0]):
            return np.ones(eta.shape[1:], dtype=bool)
        slack = 1e-9 * np.abs(eta[0][np.isfinite(eta[0])]).max(initial=self.link.unit)
        return ~((eta[0] < self._ends[0].eta - slack) | (eta[0] > self._ends[1].eta + slack))

    def row_variance(self, eta: Array) -> Array:
        return self.variance(self.mean(eta)[0])

    def row_deviance(self, y: Array, eta: Array) -> Array:
        if self._is_interior(eta[0]):
            return 2 * self._interior(y, eta[0], None)[0]
        inside = (self._ends[0].eta < eta[0]) & (eta[0] < self._ends[1].eta)
        d = np.full(len(y), np.inf)
        d[inside] = 2 * self._interior(y[inside], eta[0, inside], None)[0]
        for end in self._ends:
            at = eta[0] == end.eta
            d[at] = self._deviance_at(y[at], np.full(at.sum(), end.mu))
        return d

    def row_loglike(self, y: Array, eta: Array, w: Numbers, phi: float) -> Array:
        # The deviance is accurate in the tails, where a mean has rounded to the end of its range.
        return self.log_density(y, y, phi / w) - 0.5 * w / phi * self.row_deviance(y, eta)

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        if self.dispersion is not None or not deviance > 0:
            return self.dispersion or 0.0
        from scipy.optimize import minimize_scalar  # slow to import

        # The saddlepoint approximation gives the start, and the means enter only through D.
        def loss(t: float) -> float:
            phi = deviance / n * np.exp(t - 1)
            peaks = total(lambda y, eta, w: self.log_density(y, y, phi / w))
            return float(deviance / (2 * phi) - peaks)

        best = minimize_scalar(loss, (1.0, 0.7), options={"xtol": 1e-7})
        return float(deviance / n * np.exp(best.x - 1))

    def _error_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mu = self.link.inverse(eta)
        return y - mu, self.variance(mu)

    def residuals(self, kind: Residual, y: Array, eta: Array) -> Computed:
        if kind == "deviance":
            d = np.abs(self.row_deviance(y, eta))  # rounding may leave it just below zero
            return np.copysign(np.sqrt(d, out=d), y - self.link.inverse(eta[0]), out=d)
        error, V = self._error_and_variance(y, eta[0])
        if kind == "response":
            return error
        if kind == "working":
            return error / self.link.inverse_deriv(eta[0])
        if kind == "pearson":
            r = error / np.sqrt(V)
        else:
            r = self.anscombe(y, self.link.inverse(eta[0])) / V ** (1 / 6)
        r[(error == 0) | np.isinf(V)] = 0.0  # the limit at an end of the range
        if kind == "pearson" and (vast := np.isinf(V) & np.isfinite(eta[0])).any():
            r[vast] = -1e100 / np.sqrt(self.variance(np.array([1e100])))  # where V has overflowed
        return r

    def law(self, eta: Array, w: Numbers, phi: float) -> Any:
        return self.distribution(self.mean(eta)[0], phi / w)
