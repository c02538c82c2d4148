"""Minimise a loss plus Σ λⱼ|xⱼ| by proximal Newton steps.

Each step minimises the loss's quadratic plus the exact L1 term. Within one orthant that term is
linear, so the step is Newton's, projected on the orthant and on any walls of the family. That is
the problem that `walls.Fence` solves, exactly, by SciPy's non-negative least squares. Unlike
coordinate descent it ends in finitely many steps, however correlated the columns are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import EPS, Array, Information, Matrix, compact
from glmstats.linalg.cholesky import Cholesky, cholesky
from glmstats.solver import boundaries as walls
from glmstats.solver.conditioning import Basis
from glmstats.solver.maximum import Control, Maximum, StalledError, Visit
from glmstats.solver.newton import Curvature
from glmstats.solver.objective import Objective, Quadratic, add_diagonal
from glmstats.solver.starts import constant_start


def centred(f: Objective, intercept: tuple[int, float]) -> tuple[Objective, Basis]:
    """Centre the numeric columns that are far from zero, which changes only the constants.

    The usual remedies for ill conditioning mix the slopes, which the penalty does not allow.
    """
    layout, grid, L = f.predictor.layout, f.predictor.grid, f.predictor.loadings.slopes
    sums = f.source.sum(lambda b: np.array([b.X.D.sum(axis=1), np.vecdot(b.X.D, b.X.D)]))
    (mean, square), columns = sums / f.rows, layout.position[: layout.n_dense]
    far = (mean**2 > 0.999 * square) & (columns != intercept[0])
    if not far.any():
        return f, Basis()
    lift, scale = sparse.eye_array(f.size, format="lil"), f.scale.copy()
    shift = np.where(far, mean, 0.0)[:, None]
    source = f.source.map(lambda b: replace(b, X=replace(b.X, D=b.X.D - shift, squares=None)))
    spread = np.sqrt(source.sum(lambda b: np.vecdot(b.X.D, b.X.D)) / f.rows)
    for j, m, size in zip(columns[far], mean[far], spread[far], strict=True):
        for i in np.unique(grid[:, j]):
            absorbed = constant_start(replace(f, eta0=m * L @ (grid[:, j] == i)), intercept, 0.0)
            assert absorbed is not None
            lift[np.flatnonzero(absorbed), i], scale[i] = -absorbed[absorbed != 0], size or 1.0
    return replace(f, source=source, scale=scale, peaks=None), Basis(compact(lift))


@dataclass(frozen=True)
class _Lasso:
    """The subproblem at x: minimise ½ dᵀHd − gᵀd + Σ λ|b| over b = x + d, inside a fence.

    ``size`` is a positive stand-in for the diagonal of H.
    """

    x: Array
    g: Array
    H: Matrix
    lam: Array
    size: Array
    fence: walls.Fence | None

    def _factor(self, at: Array) -> Cholesky | None:
        """Factor part of H. Damping shortens the steps where it is singular, but keeps the goal."""
        H = self.H if len(at) == len(self.x) else self.H[np.ix_(at, at)]
        factor = cholesky(H) if self.fence is None else None
        if factor is not None and factor.pivot > 1e-13:
            return factor
        return cholesky(add_diagonal(H, 1e-9 * self.size[at]))

    def _within(self, at: Array, signs: Array, b: Array, factor: Cholesky) -> Array | None:
        """Return the minimum over the coordinates ``at``, with these signs or zero."""
        force = (self.g - self.H @ (b - self.x) - self.lam * signs)[at]
        b, signs, free = b[at], signs[at], factor.whiten(force)
        held, z = np.zeros(len(at), dtype=bool), free
        while True:
            if held.any() or self.fence is not None:
                A = (np.flatnonzero(held)[:, None] == np.arange(len(at))) * signs
                bound = np.zeros(len(A))
                if self.fence is not None:
                    A, bound = np.vstack([A, self.fence.A[:, at]]), np.append(bound, self.fence.b)
                if (z := walls.Fence(A, bound).project(factor, b, free)) is None:
                    return None
            step = factor.colour(z)
            if not (crossed := (signs * (b + step) < 0) & ~held).any():
                break
            held |= crossed
        dust = 1e-9 * np.abs(b) + 1e-12 * np.abs(step / factor.scale).max(initial=0) * factor.scale
        return np.where(held & (signs * (b + step) <= dust), 0.0, b + step)

    def _force(self, at: Array, signs: Array, b: Array) -> Array:
        """Return minus the gradient at a minimum over ``at``, with the push of the walls."""
        force = self.g - self.H @ (b - self.x)
        if self.fence is None:
            return force
        from scipy.optimize import nnls

        A, bound = self.fence.A, self.fence.b
        A = A[A @ b - bound <= 1e-9 * (np.abs(A) @ (np.abs(b) + np.abs(self.x)) + np.abs(bound))]
        if not len(A):
            return force
        normals = np.vstack([A[:, at], np.diag(signs[at])[b[at] == 0]]) / self.size[at] ** 0.5
        push = nnls(normals.T, (self.lam * signs - force)[at] / self.size[at] ** 0.5)[0]
        return force + push[: len(A)] @ A

    def solve(self) -> tuple[Array, Cholesky] | None:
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
            if self.fence is None:  # a wall can hide a zero's share of the force, so it stays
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


def _target(
    f: Objective, lam: Array, x: Array, q: Quadratic, fence: walls.Fence | None
) -> tuple[Array, Cholesky, walls.Fence | None] | None:
    """Solve the subproblem, adding the walls that its answer would cross."""
    typical = f.x_scale**2 * (q.mass / f.rows or f.unit**-2)
    size = np.abs(q.information.diagonal()) + typical
    for _ in range(50):
        if (found := _Lasso(x, q.score, q.information, lam, size, fence).solve()) is None:
            return None
        if not f.is_walled or (wider := walls.extend(fence, f, x, found[0])) is None:
            break
        fence = wider
    return None if found is None else (*found, fence)


def proximal_newton(
    f: Objective, lam: Array, x: Array, q: Quadratic, control: Control
) -> tuple[Maximum, Array]:
    """Minimise f(x) + Σ λ|x| from a valid x; return the minimum and the last step.

    ``q`` is the quadratic at x, with the expected information. It stops, as `newton` does, when
    the step is within ``tol`` standard errors.
    """
    kind: Information = "expected"
    fence, history, previous = None, list[Visit](), np.inf
    while True:
        if (found := _target(f, lam, x, q, fence)) is None and kind == "observed":
            q, kind = f(x, "expected"), "expected"  # the loss is not convex here
            continue
        if found is None:
            raise StalledError("the information is not finite", history)
        b, factor, fence = found
        step, loss = b - x, q.loss + lam @ np.abs(x)
        gain = float(q.score @ step - lam @ (np.abs(b) - np.abs(x)))
        # Where the loss is linear, as it can be beside a wall, the gain measures the step.
        grain = (
            x**2 @ np.abs(q.information.diagonal()) + q.mass * (f.family.unit + f.offset_size) ** 2
        )
        noise = 64 * EPS * (abs(loss) + grain)
        doubt = 16 * EPS * grain**0.5 * (np.abs(step) @ np.abs(q.information.diagonal()) ** 0.5)
        squared = max(float(step @ (q.information @ step)), gain - doubt, 0.0)
        phi = min(f.family.dispersion or np.inf, 2 * abs(loss) / f.n) or EPS**4
        goal = max(control.tol**2 * phi, (16 * EPS) ** 2 * grain)
        history.append(Visit("proximal newton", x, loss, (squared / phi) ** 0.5))
        if control.observe is not None:
            control.observe(history)
        if squared <= goal or previous <= squared < 1e4 * goal:
            contact = walls.contact(f, b) if f.is_walled else None
            return Maximum(f, b, loss, history, Curvature(factor, q.mass), None, contact), step
        if len(history) > control.maxiter:
            raise StalledError("it reached maxiter", history)

        # Close to the minimum the information has stopped changing, and the score is enough.
        close = f.family.is_quadratic or (kind == "observed" and squared < 1e-3 * previous < phi)
        t, trial = 1.0, f(b, None if close else "observed")
        while not trial.loss + lam @ np.abs(b) <= loss - 1e-4 * t * gain + noise:
            t *= 0.4
            if t < 1e-30:
                raise StalledError("no step lowers the penalised deviance", history)
            trial = f(b := x + t * step)
        if t < 1:
            trial = f(b, "observed")
        elif close:
            trial = q._replace(loss=trial.loss, score=trial.score)
        x, q, kind, previous = b, trial, "observed", squared
