"""Links for ordered classes. In each, η_k = cut_k − xβ, so a positive slope raises the response."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Information
from glmstats.errors import InputError
from glmstats.links.link import Link, Sign
from glmstats.links.multinomial import CategoricalLink, Softmax
from glmstats.links.probability import Logit


class _Binary(CategoricalLink):
    """A link that applies one binary link to each of K splits of the classes."""

    kind: str

    def __init__(self, link: Any = None) -> None:
        from glmstats.links.names import as_link  # it lists the links defined here

        self.link: Link = Logit() if link is None else as_link(link)
        if (
            getattr(self.link, "means", None) != (0, 1)
            or not np.diff(self.link(np.array([0.25, 0.75])))[0] > 0
        ):
            raise InputError(
                "An ordered response needs a link that rises from probability 0 to 1, such as "
                f"'logit', 'probit', 'cloglog', 'loglog' or 'cauchit', not {self.link.name!r}."
            )

    @property
    def name(self) -> str:
        return f"{self.kind} {self.link.name}"

    @property
    def log_concave(self) -> bool:
        return self.link.log_concave


class Cumulative(_Binary):
    """Cumulative probabilities: P(y ≤ k) = F(η_k), with η_k = cut_k − xβ.

    Parameters
    ----------
    link : Link or str, default Logit
        The link whose inverse is the distribution function F.
    """

    kind = "cumulative"
    increasing = True

    def __call__(self, pi: Array) -> Array:
        return self.link(np.cumsum(pi, axis=0)[:-1])

    def separately(self) -> CategoricalLink:
        return Splits(self.link)

    def inverse(self, eta: Array) -> Computed:
        ends = np.ones((1, *eta.shape[1:]))
        p = np.concatenate([0 * ends, self.link.inverse(eta), ends])
        q = np.concatenate([ends, self.link.complement(eta), 0 * ends])
        return np.where(p[:-1] < 0.5, p[1:] - p[:-1], q[:-1] - q[1:])

    def inverse_deriv(self, eta: Array) -> Array:
        K = len(eta)
        return (np.eye(K + 1, K) - np.eye(K + 1, K, -1))[:, :, None] * self.link.inverse_deriv(eta)

    def pairs(self, K: int) -> tuple[Array, Array]:
        k = np.arange(K)
        return np.concatenate([k, k[:-1]]), np.concatenate([k, k[1:]])

    def _interval(self, z: Array, is_cut: Array) -> tuple[Array, Array]:
        """Return log π for π = F(z₁) − F(z₀), and the density at each end over π.

        Where ``is_cut`` is 0, the end is at −∞ or +∞, and its z is only a stand-in.
        """
        F, f = self.link.mean_and_slope(z)
        p = F[0] * is_cut[0]
        pi = F[1] * is_cut[1] + (1 - is_cut[1]) - p
        # In the upper tail, 1 − F keeps the digits that F has lost.
        high: Array = np.flatnonzero(p > 0.99)
        q = self.link.complement(z[:, high]) * is_cut[:, high]
        pi[high] = q[0] - q[1]
        log_pi, slopes = np.log(pi), f * is_cut / pi
        if len(far := np.flatnonzero(np.abs(pi) < 1e-280)):
            tails, high, real = self.link.tails(z[:, far]), p[far] > 0.5, is_cut[:, far]
            log_near, log_far = np.where(high, tails.log_q, tails.log_p[::-1])
            ratio = np.exp(log_far - log_near) * real.prod(axis=0)
            log_pi[far] = log_near + np.log1p(-ratio)
            one = np.ones_like(ratio)
            shares = np.where(high, tails.b * [one, ratio], tails.a * [ratio, one])
            slopes[:, far] = shares / (1 - ratio)
        return log_pi, slopes

    def log_probability(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        K, m = eta.shape
        ends = np.array([y - 1, y])
        is_cut = ((ends >= 0) & (ends < K)).astype(float)
        at = ends * m + np.arange(m)
        z = eta.take(at, mode="clip")
        if not np.isfinite(z.sum()):  # separation has sent some cuts to infinity
            gone = np.isinf(z)
            lost = (is_cut * (z == [[np.inf], [-np.inf]])).any(axis=0)
            is_cut[gone], z[gone] = 0.0, 0.0
            is_cut[:, lost], z[:, lost] = 1.0, 0.0  # an empty interval
        log_pi, (a, b) = self._interval(z, is_cut)

        def scatter(at_lower: Array, at_upper: Array) -> Array:
            out = np.zeros((K + 2) * m)
            out[at[0] + m], out[at[1] + m] = at_lower, at_upper
            return out.reshape(K + 2, m)[1:-1]

        u = scatter(-a, b)
        if information is None:
            return log_pi, u, None
        if information == "observed":
            c = self.link.curvature(z)
            diagonal = scatter(a * (a + c[0]), b * (b - c[1]))
            return log_pi, u, np.concatenate([diagonal, scatter(-a * b, np.zeros(1))[:-1]])
        f, pi = np.where(np.isinf(eta), 0.0, self.link.inverse_deriv(eta)), self.inverse(eta)
        over = np.where(pi > 1e-300, 1 / pi, 0.0)
        band = [f * f * (over[:-1] + over[1:]), -f[:-1] * f[1:] * over[1:-1]]
        return log_pi, u, np.concatenate(band)

    def working_residuals(self, y: Array, eta: Array) -> Array:
        tails = self.link.tails(eta)
        return np.where(y <= np.arange(len(eta))[:, None], 1 / tails.b, -1 / tails.a)

    def gains(self, K: int) -> Array:
        return np.stack([np.eye(K + 1, K), -np.eye(K + 1, K, -1)], axis=1)


class ContinuationRatio(_Binary):
    """The chance of stopping at each class in turn: P(y = k | y ≥ k) = F(η_k).

    Parameters
    ----------
    link : Link or str, default Logit
        The link whose inverse is F. With "cloglog" this is the discrete proportional-hazards model.
    """

    kind = "continuation-ratio"

    def __call__(self, pi: Array) -> Array:
        return self.link((pi / np.cumsum(pi[::-1], axis=0)[::-1])[:-1])

    def _reached(self, eta: Array) -> Array:
        """Return P(y ≥ k) for each class."""
        return np.cumprod(
            np.concatenate([np.ones_like(eta[:1]), self.link.complement(eta)]), axis=0
        )

    def inverse(self, eta: Array) -> Array:
        pi = self._reached(eta)
        pi[:-1] *= self.link.inverse(eta)
        return pi

    def inverse_deriv(self, eta: Array) -> Array:
        K, tails = len(eta), self.link.tails(np.clip(eta, -1e100, 1e100))
        score = np.eye(K + 1, K)[..., None] * tails.a - np.tri(K + 1, K, -1)[..., None] * tails.b
        return self.inverse(eta)[:, None] * score

    def pairs(self, K: int) -> tuple[Array, Array]:
        return np.arange(K), np.arange(K)

    def _stops(self, y: Array, k: Array) -> Computed:
        """Mark the splits k at which class y is the event."""
        return y == k

    def log_probability(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        k, z = np.arange(len(eta))[:, None], np.clip(eta, -1e100, 1e100)
        stops, passes = self._stops(y, k).astype(float), (y > k).astype(float)
        log_p, log_q, a, b = self.link.tails(z)
        log_pi, u = (stops * log_p + passes * log_q).sum(axis=0), stops * a - passes * b
        if information == "observed":
            c = self.link.curvature(z)
            return log_pi, u, stops * a * (a - c) + passes * b * (b + c)
        return log_pi, u, None if information is None else self._reached(eta)[:-1] * a * b

    def working_residuals(self, y: Array, eta: Array) -> Array:
        return self.log_probability(y, eta, None)[1] / self.log_probability(y, eta, "expected")[2]

    def gains(self, K: int) -> Array:
        y, k = np.arange(K + 1)[:, None], np.arange(K)
        return (1.0 * self._stops(y, k) - (y > k))[:, :, None] * np.eye(K)


class Splits(ContinuationRatio):
    """The K binary models P(y ≤ k) = F(η_k), fitted as if they had rows of their own.

    Their joint "likelihood" is no distribution's, and serves only Brant's test.
    """

    kind = "split"

    def __call__(self, pi: Array) -> Array:
        return Cumulative(self.link)(pi)

    def inverse(self, eta: Array) -> Array:
        return Cumulative(self.link).inverse(eta)

    def _stops(self, y: Array, k: Array) -> Array:
        return y <= k

    def _reached(self, eta: Array) -> Array:
        return np.ones((len(eta) + 1, 1))

    def score_covariance(self, eta: Array, k: Array, j: Array) -> Array:
        """Return the covariance of the scores of splits k ≤ j, from F_k(1 − F_j) for the events."""
        tails = self.link.tails(np.clip(eta, -1e100, 1e100))
        return np.where(np.isfinite(eta[k] + eta[j]), tails.b[k] * tails.a[j], 0.0)


_SOFTMAX = Softmax()


class AdjacentCategory(CategoricalLink):
    """The odds of each class against the next: log(π_k / π_{k+1}) = η_k.

    Its partial sums are the baseline-category logits of `Softmax`, with the sign changed.
    """

    name = "adjacent-category logit"
    canonical = True

    def __call__(self, pi: Array) -> Array:
        return np.log(pi[:-1] / pi[1:])

    def inverse(self, eta: Array) -> Array:
        return _SOFTMAX.inverse(-np.cumsum(eta, axis=0))

    def inverse_deriv(self, eta: Array) -> Computed:
        pi, K = self.inverse(eta), len(eta)
        return pi[:, None] * (np.tri(K, K + 1).T[..., None] - np.cumsum(pi, axis=0)[:-1])

    def log_probability(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        logits = -np.cumsum(eta, axis=0)
        log_pi, pi = _SOFTMAX.log_probability(y, logits, None)[0], _SOFTMAX.inverse(logits)
        below, above = np.cumsum(pi, axis=0)[:-1], np.cumsum(pi[::-1], axis=0)[-2::-1]
        u = np.where(y <= np.arange(len(eta))[:, None], above, -below)
        k, j = self.pairs(len(eta))
        return log_pi, u, None if information is None else below[k] * above[j]

    def working_residuals(self, y: Array, eta: Array) -> Array:
        logits = _SOFTMAX.working_residuals(y, -np.cumsum(eta, axis=0))
        return -np.diff(logits, axis=0, prepend=0)

    def gains(self, K: int) -> Array:
        return _SOFTMAX.gains(K) @ -np.tri(K)

    def divergence(self, K: int, sign: Sign) -> Array:
        return _SOFTMAX.divergence(K, lambda c: sign(c @ -np.tri(K)))

    def limit(self, eta: Array, divergence: Array) -> Array:
        return -np.diff(_SOFTMAX.limit(-np.cumsum(eta, axis=0), divergence), axis=0, prepend=0)
