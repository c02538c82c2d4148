"""The proximal Newton step, which minimises the loss's quadratic plus the exact L1 penalty.

Within one orthant that penalty is linear, so the step is Newton's, projected on the orthant and on
any active constraints. `ActiveSet.project` solves that exactly. Unlike coordinate descent, this
ends in finitely many steps, however correlated the columns are.
"""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Computed, Matrix, add_diagonal
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.solver import boundaries
from glmstats.solver.curvature import Curvature
from glmstats.solver.maximum import StalledError
from glmstats.solver.objective import Quadratic
from glmstats.solver.steps import ConstrainedStep, Step


@dataclass(frozen=True)
class _Lasso:
    """The subproblem at x: minimise ½ dᵀHd − gᵀd + Σ λ|b| over b = x + d, within constraints.

    ``size`` is a positive stand-in for the diagonal of H.
    """

    x: Array
    g: Array
    H: Matrix
    lam: Array
    size: Array
    active_set: boundaries.ActiveSet | None

    def _factor(self, at: Array) -> Factorisation | None:
        """Factor part of H. Damping shortens the steps where it is singular, but keeps the goal."""
        H = self.H if len(at) == len(self.x) else self.H[np.ix_(at, at)]
        factor = factorise(H) if self.active_set is None else None
        if factor is not None and factor.pivot > 1e-13:
            return factor
        return factorise(add_diagonal(H, 1e-9 * self.size[at]))

    def _within(self, at: Array, signs: Array, b: Array, factor: Factorisation) -> Array | None:
        """Return the minimum over the coordinates ``at``, with these signs or zero."""
        force = (self.g - self.H @ (b - self.x) - self.lam * signs)[at]
        b, signs, free = b[at], signs[at], factor.whiten(force)
        held, z = np.zeros(len(at), dtype=bool), free
        while True:
            if held.any() or self.active_set is not None:
                A = (np.flatnonzero(held)[:, None] == np.arange(len(at))) * signs
                bound = np.zeros(len(A))
                if self.active_set is not None:
                    A, bound = (
                        np.vstack([A, self.active_set.A[:, at]]),
                        np.append(bound, self.active_set.b),
                    )
                if (allowed := boundaries.ActiveSet(A, bound).project(factor, b, free)) is None:
                    return None
                z = allowed
            step = factor.colour(z)
            if not (crossed := (signs * (b + step) < 0) & ~held).any():
                break
            held |= crossed
        rounding = (
            1e-9 * np.abs(b) + 1e-12 * np.abs(step / factor.scale).max(initial=0) * factor.scale
        )
        return np.where(held & (signs * (b + step) <= rounding), 0.0, b + step)

    def _force(self, at: Array, signs: Array, b: Array) -> Computed:
        """Return minus the gradient at a minimum over ``at``, with the push of the boundaries."""
        force = self.g - self.H @ (b - self.x)
        if self.active_set is None:
            return force
        from scipy.optimize import nnls

        A, bound = self.active_set.A, self.active_set.b
        A = A[A @ b - bound <= 1e-9 * (np.abs(A) @ (np.abs(b) + np.abs(self.x)) + np.abs(bound))]
        if not len(A):
            return force
        normals = np.vstack([A[:, at], np.diag(signs[at])[b[at] == 0]]) / self.size[at] ** 0.5
        push = nnls(normals.T, (self.lam * signs - force)[at] / self.size[at] ** 0.5)[0]
        return force + push[: len(A)] @ A

    def solve(self) -> tuple[Array, Factorisation] | None:
        """Return b and the last factor used, or None if H is indefinite."""
        b, force, found = self.x, self.g, None
        signs = np.sign(b) * (self.lam > 0)
        for _ in range(100):
            # The zeros that break the optimality conditions worst join the working set.
            excess = (np.abs(force) - self.lam * (1 + 1e-10)) / np.sqrt(self.size)
            wanted = (b == 0) & (self.lam > 0) & (excess > 0) & (signs != np.sign(force))
            if found is not None and not wanted.any():
                break
            ranked = np.flatnonzero(wanted)[np.argsort(-excess[wanted], kind="stable")]
            joining = ranked[: max(20, np.count_nonzero(b) // 2)]
            if (
                self.active_set is None
            ):  # a boundary can hide a zero's share of the force, so it stays
                signs = signs * (b != 0)
            signs[joining] = np.sign(force[joining])
            at = np.flatnonzero((signs != 0) | (self.lam == 0))
            factor = self._factor(at)
            if factor is None or (values := self._within(at, signs, b, factor)) is None:
                return None
            b = np.zeros(len(b))
            b[at] = values
            force, found = self._force(at, signs, b), (b, factor)
        return found


class ProximalStep(ConstrainedStep):
    """The step for an objective with an L1 penalty. It factors only the coordinates in use."""

    steering: Quadratic  # the last that had the information

    def _solve(self, x: Array, q: Quadratic, active: boundaries.ActiveSet | None) -> Step | None:
        f = self.f
        self.steering = self.steering if q.information is None else q
        _, _, H, mass = self.steering
        diagonal = np.abs(H.diagonal())
        size = diagonal + f.x_scale**2 * (mass / f.rows or f.unit**-2)
        if (found := _Lasso(x, q.score, H, f.l1, size, active).solve()) is None:
            return None
        b, curvature = found[0], Curvature(found[1], diagonal, mass, altered=True)
        d, (phi, floor, noise) = b - x, self._rounding(x, q, curvature)
        gain = float(q.score @ d - f.l1 @ (np.abs(b) - np.abs(x)))
        # Where the loss is linear, as it can be near a boundary, the gain measures the step.
        rounding = floor**0.5 * float(np.abs(d) @ diagonal**0.5)
        squared = max(float(d @ (H @ d)), gain - rounding, 0.0)
        return Step(
            d, squared, squared if active else max(gain, squared), phi, floor, noise, curvature
        )

    _projected = _solve

    def step(self, x: Array, q: Quadratic) -> Step:
        # Where the loss is not convex, the expected information steers.
        step = self._solve(x, q, self.active) or self._solve(x, self.f(x, "expected"), self.active)
        if step is None:
            raise StalledError("the information is not finite", [])
        return step
