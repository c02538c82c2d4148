"""What each row contributes at the maximum: its score, its information and its leverage."""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Information, Matrix
from glmstats.caching import cached_property
from glmstats.data.sources import Block
from glmstats.solver.objective import Objective
from glmstats.solver.predictor import Prepared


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
    def _prepared(self) -> Prepared:
        return self.objective.predictor.prepare(self.theta)

    def eta(self, block: Block) -> Array:
        """Return η, at its limit under separation."""
        return self.objective.eta(block, self._prepared)

    def score(self, block: Block) -> Array:
        """Return ∂ℓ/∂η, of shape (predictors, rows)."""
        u = self.objective.family.terms(block.y, self.eta(block), block.var_weights, None).score
        assert u is not None
        return u

    def weight(self, block: Block, kind: Information = "expected") -> Array:
        """Return the information in η, of shape (rows, K, K)."""
        f = self.objective
        entries = f.family.weight(block.y, self.eta(block), block.var_weights, kind)
        W = np.zeros((len(block), f.family.K, f.family.K))
        k, j = f.predictor.pairs
        W[:, k, j] = W[:, j, k] = np.transpose(entries)
        return W[:, : self.K, : self.K]

    def covariance(self, block: Block, root: Matrix) -> Array:
        """Return Q, the covariance of η, (rows, K, K). The trace of WQ is the leverage."""
        return self.objective.predictor.covariance(block.X, root, self.K)
