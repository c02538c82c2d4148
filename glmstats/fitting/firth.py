"""Firth's adjustment to the score, which removes the first-order bias of the estimates."""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Information
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily, RowTerms
from glmstats.fitting.objective import Objective, Quadratic
from glmstats.linalg.cholesky import cholesky


@dataclass(frozen=True)
class Firth:
    """Mean bias reduction, as in Kosmidis and Firth (2009) and brglm2's ``AS_mean``.

    Under a canonical link the adjustment is the gradient of ½ log det H, Jeffreys's prior.
    Under any other it is the gradient of nothing, and the solver finds a root of the score.
    """

    has_loss: bool
    has_curvature: bool = False

    @staticmethod
    def of(family: BaseFamily) -> "Firth":
        """Return the adjustment for a family, or say why it has none."""
        if family.dispersion is None or family.n_shape:
            raise InputError(
                "firth=True is for families without a dispersion or shape to estimate (Binomial, "
                f"Poisson, Multinomial and Ordinal), not {family.name}."
            )
        return Firth(family.is_canonical)

    def __call__(self, f: Objective, theta: Array, information: Information | None) -> Quadratic:
        q = f.likelihood(theta, "expected")
        if q.information is None or (factor := cholesky(q.information)) is None:
            return Quadratic(np.inf, q.score)
        bound, root = f.predictor.bind(theta), factor.root

        def adjustment(block: Block) -> tuple[Block, RowTerms]:
            Q = f.predictor.covariance(block.X, root, f.family.K)
            u = f.family.bias_score(f.eta(block, bound), Q)
            return block, RowTerms(0.0, u if block.weights is None else u * block.weights, None)

        score = q.score + f.accumulate(f.source, adjustment).score
        return q._replace(loss=q.loss - self.has_loss * factor.log_determinant / 2, score=score)
