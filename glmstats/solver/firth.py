"""Firth's adjustment to the score, which removes the first-order bias of the estimates."""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import ConvergenceError, InputError
from glmstats.families.base import BaseFamily, RowTerms
from glmstats.linalg.factorisation import factorise
from glmstats.solver.objective import Objective, Quadratic


def _is_inside(f: Objective, theta: Array) -> bool:
    """Say whether all means are off the boundaries, on which the information is infinite.

    A trial step lands on a boundary or beyond it. Only iterates that head there come very close.
    """
    bound = f.predictor.prepare(theta)

    def slack(block: Block) -> list[float]:
        eta = f.eta(block, bound)
        return [(c @ eta - b).min(initial=np.inf) for c, b, _ in f.family.boundaries(block.y)]

    least = min(f.source.sum(slack))
    if 0 < least < 1e-8 * f.unit:
        raise ConvergenceError(
            "Firth's equations have no solution here: they lead to a fitted mean at the end of "
            "its range, where the bias is not defined. "
            f"Use firth=False, or {f.family.boundary_remedy}."
        )
    return bool(least > 0)


def _stiffness(f: Objective, block: Block, eta: Array, u: Array) -> Array:
    """Return weights that steer the steps where the adjustment is like 1/distance to a boundary."""
    boundaries = f.family.boundaries(block.y)
    return f.outer(
        np.array([np.outer(c, np.abs(c @ u / (c @ eta - b)) ** 0.5) for c, b, _ in boundaries])
    )


@dataclass(frozen=True)
class Firth:
    """Mean bias reduction, as in Kosmidis and Firth (2009) and brglm2's ``AS_mean``.

    Under a canonical link the adjustment is the gradient of ½ log det H, Jeffreys's prior.
    Under any other it is the gradient of nothing, and the solver finds a root of the score.
    """

    has_loss: bool

    @staticmethod
    def of(family: BaseFamily) -> "Firth":
        """Return the adjustment for a family, or say why it has none."""
        if family.n_nuisance:
            raise InputError(
                "firth=True is for families without a dispersion or shape to estimate (Binomial, "
                f"Poisson, Multinomial and Ordinal), not {family.name}."
            )
        return Firth(family.is_canonical)

    def __call__(self, f: Objective, theta: Array) -> Quadratic:
        if f.is_bounded and not _is_inside(f, theta):
            return Quadratic(np.inf, np.zeros(len(theta)))
        q = f.likelihood(theta, "expected")
        if q.information is None or (factor := factorise(q.information)) is None:
            return Quadratic(np.inf, q.score)
        bound, root = f.predictor.prepare(theta), factor.root

        def adjustment(block: Block) -> tuple[Block, RowTerms]:
            eta = f.eta(block, bound)
            u = f.family.bias_score(eta, f.predictor.covariance(block.X, root, f.family.K))
            u = u if block.weights is None else u * block.weights
            return block, RowTerms(0.0, u, _stiffness(f, block, eta, u) if f.is_bounded else None)

        extra = f.accumulate(f.source, adjustment)
        H = q.information if extra.information is None else q.information + extra.information
        loss = q.loss - self.has_loss * factor.log_determinant / 2
        return Quadratic(loss, q.score + extra.score, H, q.mass)
