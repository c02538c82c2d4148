"""Keep the means valid where the link does not: constraints cᵀη ≥ bound, met exactly."""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Computed, Matrix, add_diagonal, dense
from glmstats.data.sources import Block
from glmstats.families.base import RowTerms
from glmstats.linalg.cones import shortest
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.solver.objective import Objective

_PER_BLOCK = 64


def _slack(c: Array, eta: Array, bound: float) -> Computed:
    """Return cᵀη − bound, leaving out predictors that take no part and may be infinite."""
    used = np.flatnonzero(c)
    return c[used] @ eta[used] - bound


@dataclass(frozen=True)
class ActiveSet:
    """The constraints Ax ≥ b that have been met so far."""

    A: Array
    b: Array

    def project(self, factor: Factorisation, x: Array, z: Array) -> Computed | None:
        """Return the allowed step nearest to the whitened step ``z``, also whitened."""
        E = factor.whiten(self.A.T).T
        shift, active = shortest(E, self.b - self.A @ x - E @ z)
        if shift is None:
            return None
        z = z + shift
        # The step and its correction may be huge and nearly cancel, so project once more.
        active &= E.any(axis=1)
        size = np.linalg.norm(E[active], axis=1)
        miss = (self.b - self.A @ (x + factor.colour(z)))[active]
        return z + np.linalg.lstsq(E[active] / size[:, None], miss / size, rcond=1e-13)[0]


def extend(
    active_set: ActiveSet | None, f: Objective, x: Array, trial: Array, margin: float | None = None
) -> ActiveSet | None:
    """Add the constraints that ``trial`` violates most, or return None if it violates none.

    Without a ``margin``, only rows that may reach a boundary count, since the others' loss keeps
    them off it. With one, those others must keep that share of the starting point's distance.
    """
    here, there = f.predictor.prepare(f.theta(x)), f.predictor.prepare(f.theta(trial))

    def violated(block: Block) -> list[tuple[Array, Array]]:
        found, eta = [], f.eta(block, there)
        for c, bound, reachable in f.family.boundaries(block.y):
            keep = (margin or 0) * (c @ f.eta0 - bound) * ~np.broadcast_to(reachable, len(block))
            slack = _slack(c, eta, bound)
            rows = np.flatnonzero((slack < 0.99 * keep) & (reachable | (margin is not None)))
            rows = rows[np.unique(slack[rows], return_index=True)[1][:_PER_BLOCK]]
            if len(rows):
                few = block.take(rows)
                A = f.predictor.jacobian(few.X, c)
                A = dense(A if f.basis is None else A @ f.basis)
                now = _slack(c, f.predictor.eta(few, here), bound)
                found.append((A, keep[rows] - now + A @ x))
        return found

    found = f.source.sum(violated)
    if not found:
        return None
    parts = found if active_set is None else [(active_set.A, active_set.b), *found]
    return ActiveSet(np.vstack([A for A, _ in parts]), np.concatenate([b for _, b in parts]))


@dataclass(frozen=True)
class Contact:
    """The rows that lie on a boundary at the maximum.

    Attributes
    ----------
    gram : matrix or None
        The sum of aaᵀ over their constraints' normals a.
    normal : ndarray
        A random combination of those normals: whatever is orthogonal to it is so to them all.
    flat : ndarray, optional
        A direction in which the likelihood is level between boundaries, if there is one.
    """

    rows: float
    gram: Matrix
    normal: Array
    flat: Array | None = None


def _flat_direction(f: Objective, x: Array, gram: Matrix) -> Array | None:
    """Return any direction along the boundaries in which the loss has no curvature."""
    q = f(x, "observed")
    weight = q.mass / f.rows or f.unit**-2
    H = q.information if gram is None else q.information + weight * gram
    size = weight * f.x_scale**2
    if (factor := factorise(add_diagonal(H, 1e-12 * size))) is None:
        return None
    d = np.random.default_rng(0).uniform(1, 2, len(x)) / f.x_scale
    for _ in range(3):  # inverse iteration
        d = 1e-12 * factor.solve(size * d)
    return d if np.abs(d * f.x_scale).max(initial=0) > 1e-3 else None


def contact(f: Objective, x: Array) -> Contact | None:
    """Find the rows on a boundary, and any line of maxima between boundaries."""
    bound = f.predictor.prepare(f.theta(x))

    def touching(block: Block) -> Array:
        eta = f.eta(block, bound)
        return np.array(
            [c[:, None] * (_slack(c, eta, b) == 0) for c, b, _ in f.family.boundaries(block.y)]
        )

    def terms(block: Block) -> tuple[Block, RowTerms]:
        c = touching(block)
        u = (c * np.random.default_rng(0).uniform(1, 2, (len(c), 1, len(block)))).sum(axis=0)
        return block, RowTerms(0.0, u, f.outer(c))

    rows = f.source.sum(lambda block: block.total(touching(block).any(axis=(0, 1))))
    gram, normal = None, np.zeros(len(x))
    if rows:
        _, normal, gram, _ = f.pull(f.accumulate(f.source, terms))
    flat = _flat_direction(f, x, gram) if f.is_plain and f.family.is_linear_at_boundary else None
    return Contact(float(rows), gram, normal, flat) if flat is not None or normal.any() else None
