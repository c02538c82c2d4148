"""Keep the means valid where the link does not: constraints cᵀη ≥ bound, met exactly.

Each row is a constraint, but few ever bind. So a step is projected on the few that are known,
and the rows that it still violates are added until there are none.
"""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Matrix, dense
from glmstats.data.sources import Block
from glmstats.families.base import RowTerms
from glmstats.linalg.cholesky import Cholesky, cholesky
from glmstats.linalg.cones import shortest
from glmstats.solver.objective import Objective, add_diagonal

_PER_BLOCK = 64


def _slack(c: Array, eta: Array, bound: float) -> Array:
    """Return cᵀη − bound, leaving out predictors that take no part and may be infinite."""
    used = np.flatnonzero(c)
    return c[used] @ eta[used] - bound


@dataclass(frozen=True)
class Fence:
    """The constraints Ax ≥ b that have been met so far."""

    A: Array
    b: Array

    def project(self, factor: Cholesky, x: Array, z: Array) -> Array | None:
        """Return the allowed step nearest to the whitened step ``z``, also whitened."""
        E = factor.whiten(self.A.T).T
        shift, active = shortest(E, self.b - self.A @ x - E @ z)
        if shift is None:
            return None
        z = z + shift
        # The step and its correction may be huge and nearly cancel, so land on the walls again.
        active &= E.any(axis=1)
        size = np.linalg.norm(E[active], axis=1)
        miss = (self.b - self.A @ (x + factor.colour(z)))[active]
        return z + np.linalg.lstsq(E[active] / size[:, None], miss / size, rcond=1e-13)[0]


def extend(
    fence: Fence | None, f: Objective, x: Array, trial: Array, margin: float | None = None
) -> Fence | None:
    """Add the constraints that ``trial`` violates most, or return None if it violates none.

    Without a ``margin``, only rows that may reach a wall count, since the others' loss keeps them
    off it. With one, those others must keep that share of the starting point's distance.
    """
    here, there = f.predictor.bind(f.theta(x)), f.predictor.bind(f.theta(trial))

    def violated(block: Block) -> list[tuple[Array, Array]]:
        found, eta = [], f.eta(block, there)
        for c, bound, reachable in f.family.walls(block.y):
            keep = (margin or 0) * (c @ f.eta0 - bound) * ~np.broadcast_to(reachable, len(block))
            slack = _slack(c, eta, bound)
            rows = np.flatnonzero((slack < 0.99 * keep) & (reachable | (margin is not None)))
            rows = rows[np.unique(slack[rows], return_index=True)[1][:_PER_BLOCK]]
            if len(rows):
                few = block.take(rows)
                A = f.predictor.jacobian(few.X, c)
                A = dense(A if f.basis is None else A @ f.basis)
                now = _slack(c, f.predictor.eta(few.X, here, few.offset), bound)
                found.append((A, keep[rows] - now + A @ x))
        return found

    found = f.source.sum(violated)
    if not found:
        return None
    parts = found if fence is None else [(fence.A, fence.b), *found]
    return Fence(np.vstack([A for A, _ in parts]), np.concatenate([b for _, b in parts]))


@dataclass(frozen=True)
class Contact:
    """The rows that lie on a wall at the maximum.

    Attributes
    ----------
    gram : matrix or None
        The sum of aaᵀ over their constraints' normals a.
    normal : ndarray
        A random combination of those normals: whatever is orthogonal to it is so to them all.
    ridge : ndarray, optional
        A direction in which the likelihood is level from wall to wall, if there is one.
    """

    rows: float
    gram: Matrix
    normal: Array
    ridge: Array = None


def _ridge(f: Objective, x: Array, gram: Matrix) -> Array | None:
    """Return a direction along the walls in which the loss has no curvature, if there is one."""
    q = f(x, "observed")
    weight = q.mass / f.rows or f.unit**-2
    H = q.information if gram is None else q.information + weight * gram
    size = weight * f.x_scale**2
    if (factor := cholesky(add_diagonal(H, 1e-12 * size))) is None:
        return None
    d = np.random.default_rng(0).uniform(1, 2, len(x)) / f.x_scale
    for _ in range(3):  # inverse iteration
        d = 1e-12 * factor.solve(size * d)
    return d if np.abs(d * f.x_scale).max(initial=0) > 1e-3 else None


def contact(f: Objective, x: Array) -> Contact | None:
    """Find the rows on a wall, and any ridge of maxima between walls."""
    bound = f.predictor.bind(f.theta(x))

    def touching(block: Block) -> Array:
        eta = f.eta(block, bound)
        return np.array(
            [c[:, None] * (_slack(c, eta, b) == 0) for c, b, _ in f.family.walls(block.y)]
        )

    def terms(block: Block) -> tuple[Block, RowTerms]:
        c = touching(block)
        u = (c * np.random.default_rng(0).uniform(1, 2, (len(c), 1, len(block)))).sum(axis=0)
        return block, RowTerms(0.0, u, f.outer(c))

    rows = f.source.sum(lambda block: block.total(touching(block).any(axis=(0, 1))))
    gram, normal = None, np.zeros(len(x))
    if rows:
        _, normal, gram, _ = f.pull(f.accumulate(f.source, terms))
    ridge = _ridge(f, x, gram) if f.penalty is None and f.family.can_be_level else None
    return Contact(float(rows), gram, normal, ridge) if ridge is not None or normal.any() else None
