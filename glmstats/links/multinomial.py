"""Links between the probabilities of K + 1 classes and K linear predictors.

Arrays hold one class or predictor in each row, and one observation in each column.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from glmstats.arrays import Array, Computed, Information
from glmstats.links.link import Value

# Given c, the limit of cᵀη in each row: −1, 0 or 1 for −∞, finite or +∞, and NaN if undetermined.
Sign = Callable[[Array], Array]


def signs_of_each(K: int, sign: Sign) -> Array:
    """Return the limit of each predictor by itself."""
    return np.array([sign(c) for c in np.eye(K)])


def send_to_infinity(eta: Array, divergence: Array) -> Array:
    """Replace η by ±∞ where its fate is ±1, and by NaN where its fate is NaN."""
    return np.where(divergence == 0, eta, divergence * np.inf)


class CategoricalLink(Value, ABC):
    """A link η = g(π) for a response that falls in one of K + 1 classes.

    Attributes
    ----------
    ordered : bool
        Whether the classes are ordered, and so share their slopes and differ by cut points.
    canonical : bool
        Whether observed and expected information are the same.
    increasing : bool
        Whether the probabilities are valid only if η₁ ≤ η₂ ≤ ….
    """

    name: str
    ordered: bool = True
    canonical: bool = False
    increasing: bool = False

    @property
    def log_concave(self) -> bool:
        """Whether each log π is concave in η."""
        return self.canonical

    @abstractmethod
    def __call__(self, pi: Array) -> Array:
        """Return η = g(π)."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """Return the probabilities π, of shape (K + 1, rows)."""

    @abstractmethod
    def inverse_deriv(self, eta: Array) -> Array:
        """Return ∂π/∂η, of shape (K + 1, K, rows)."""

    @abstractmethod
    def pairs(self, K: int) -> tuple[Array, Array]:
        """Return the entries (k, l), k ≤ l, of a row's information that can be non-zero."""

    @abstractmethod
    def log_probability(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        """Return log π_y, its gradient in η, and the information at `pairs` if it is asked for."""

    @abstractmethod
    def working_residuals(self, y: Array, eta: Array) -> Array:
        """Return (∂η/∂π)(y − π), with y as class indicators."""

    @abstractmethod
    def gains(self, K: int) -> Array:
        """Return for each class the contrasts cᵀη whose growth can only make it likelier.

        The shape is (K + 1, contrasts, K); rows of zeros fill the unused places.
        """

    def divergence(self, K: int, sign: Sign) -> Array:
        """Summarise where each row's η goes under separation, for `limit`."""
        return signs_of_each(K, sign)

    def limit(self, eta: Array, divergence: Array) -> Array:
        """Return an η at which the probabilities take their limits."""
        return send_to_infinity(eta, divergence)


class Softmax(CategoricalLink):
    """Baseline-category logits: η_k = log(π_k / π_0), so π_k = exp η_k / Σ_l exp η_l."""

    name = "softmax"
    ordered = False
    canonical = True

    def __call__(self, pi: Array) -> Computed:
        return np.log(pi[1:] / pi[0])

    def _shifted(self, eta: Array) -> Array:
        z = np.zeros((len(eta) + 1, *eta.shape[1:]))
        z[1:] = eta
        z -= z.max(axis=0)
        return z

    def inverse(self, eta: Array) -> Computed:
        e = np.exp(self._shifted(eta))
        return e / e.sum(axis=0)

    def inverse_deriv(self, eta: Array) -> Array:
        pi = self.inverse(eta)
        return pi[:, None] * (np.eye(len(pi))[:, 1:, None] - pi[1:])

    def pairs(self, K: int) -> tuple[Array, Array]:
        k, j = np.nonzero(np.tri(K, dtype=bool).T)
        return k, j

    def log_probability(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        K, m = eta.shape
        own = y * m + np.arange(m)
        z = self._shifted(eta)
        log_pi = z.take(own)
        pi = np.exp(z, out=z)
        total = pi.sum(axis=0)
        log_pi -= np.log(total)
        pi *= 1 / total
        u = -pi
        # 1 − π_y as the sum of the other classes, which is accurate where π_y is near 1.
        u.put(own, 0.0)
        u.put(own, -u.sum(axis=0))
        if information is None:
            return log_pi, u[1:], None
        W, row = np.empty((K * (K + 1) // 2, m)), 0
        for k in range(1, K + 1):
            np.multiply(pi[k:], -pi[k], out=W[row : row + K + 1 - k])
            W[row] += pi[k]
            row += K + 1 - k
        return log_pi, u[1:], W

    def working_residuals(self, y: Array, eta: Array) -> Computed:
        ratio = np.where(y == np.arange(len(eta) + 1)[:, None], 1 / self.inverse(eta), 0.0)
        return ratio[1:] - ratio[0]

    def gains(self, K: int) -> Array:
        e = np.eye(K + 1)[:, 1:]
        return e[:, None] - e

    def divergence(self, K: int, sign: Sign) -> Array:
        e = np.eye(K + 1)[:, 1:]
        signs = {(k, j): sign(e[k] - e[j]) for k in range(K + 1) for j in range(k)}
        lost = np.zeros((K + 1, len(signs[1, 0])), dtype=bool)
        for (k, j), s in signs.items():
            lost[k] |= s < 0
            lost[j] |= s > 0
        unknown = np.any([np.isnan(s) & ~lost[k] & ~lost[j] for (k, j), s in signs.items()], axis=0)
        return np.where(unknown, np.nan, -1.0 * lost)

    def limit(self, eta: Array, divergence: Array) -> Computed:
        # Infinities would lose the odds among the other classes; exp(−800) is already 0.
        z = self._shifted(eta)
        z = np.where(
            divergence == 0, z, np.where(divergence == 0, z, np.inf).min(axis=0) + 800 * divergence
        )
        return z[1:] - z[0]
