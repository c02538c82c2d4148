"""Links between the probabilities of K + 1 classes and K linear predictors.

Arrays hold one class or predictor in each row, and one observation in each column.
"""

from abc import abstractmethod

import numpy as np

from glmstats.arrays import Array, Computed, Information
from glmstats.links.link import BaseLink, Sign


class CategoricalLink(BaseLink):
    """A link η = g(π) for a response that falls in one of K + 1 classes.

    The probabilities π have shape (K + 1, rows), and ∂π/∂η has shape (K + 1, K, rows).

    Attributes
    ----------
    ordered : bool
        Whether the classes are ordered, and so share their slopes and differ by cut points.
    canonical : bool
        Whether observed and expected information are the same.
    increasing : bool
        Whether the probabilities are valid only if η₁ ≤ η₂ ≤ ….
    """

    ordered: bool = True
    canonical: bool = False
    increasing: bool = False

    @property
    def log_concave(self) -> bool:
        """Whether each log π is concave in η."""
        return self.canonical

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

    def separately(self) -> "CategoricalLink":
        """Return the link under which each cut can be fitted with slopes of its own, unbounded."""
        return self


class Softmax(CategoricalLink):
    """Baseline-category logits: η_k = log(π_k / π_0), so π_k = exp η_k / Σ_l exp η_l."""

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
