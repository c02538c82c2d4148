"""What each row contributes at the maximum: its score, its information and its leverage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Information, Matrix, row_squares
from glmstats.data.design import Design
from glmstats.data.sources import Block
from glmstats.fitting.objective import Objective
from glmstats.fitting.predictor import Predictor
from glmstats.lazy import cached_property


def chunks(X: Design, width: int) -> Iterator[tuple[slice, Design]]:
    """Cut rows so that an array with ``width`` values for each stays small."""
    step = max(64, 2**19 // max(width, 1))
    for start in range(0, max(len(X), 1), step):
        rows = slice(start, start + step)
        yield rows, X if step >= len(X) else X.take(rows)


def row_width(root: Matrix) -> int:
    """Return about how many entries a row of X times ``root`` has."""
    return int(root.shape[1] if isinstance(root, np.ndarray) else 4 * root.nnz / root.shape[0])


def predictor_covariance(predictor: Predictor, X: Design, root: Matrix, K: int) -> Array:
    """Return the covariance of each row's first K predictors, (rows, K, K), if θ's is RRᵀ."""
    Q = np.empty((len(X), K, K))
    for rows, part in chunks(X, K * row_width(root)):
        G = [predictor.jacobian(part, c) @ root for c in np.eye(K)]
        for k in range(K):
            Q[rows, k, k] = row_squares(G[k])
            for j in range(k):
                Q[rows, k, j] = Q[rows, j, k] = (G[k] * G[j]).sum(axis=1)
    return Q


@dataclass(frozen=True)
class Contributions:
    """The terms of single observations, at unit dispersion. A row's frequency is not in them.

    Attributes
    ----------
    K : int
        The number of predictors that the mean depends on.
    """

    objective: Objective
    theta: Array
    K: int

    @cached_property
    def _bound(self) -> object:
        return self.objective.predictor.bind(self.theta)

    def eta(self, block: Block) -> Array:
        """Return η, at its limit under separation."""
        return self.objective.eta(block, self._bound)  # type: ignore[arg-type]

    def score(self, block: Block) -> Array:
        """Return ∂ℓ/∂η, of shape (predictors, rows)."""
        return self.objective.family.terms(block.y, self.eta(block), block.var_weights, None).score

    def weight(self, block: Block, kind: Information = "expected") -> Array:
        """Return the information in η, of shape (rows, K, K)."""
        f = self.objective
        entries = f.family.terms(block.y, self.eta(block), block.var_weights, kind).weight
        W = np.zeros((len(block), f.family.K, f.family.K))
        k, j = f.predictor.pairs
        W[:, k, j] = W[:, j, k] = np.transpose(entries)
        return W[:, : self.K, : self.K]

    def covariance(self, block: Block, root: Matrix) -> Array:
        """Return Q, the covariance of η, (rows, K, K). The trace of WQ is the leverage."""
        return predictor_covariance(self.objective.predictor, block.X, root, self.K)
