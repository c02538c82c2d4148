"""Factor the information so that it can steer a step, even where it is singular or indefinite."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, add_diagonal
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.solver.boundaries import ActiveSet
from glmstats.solver.objective import Objective, Quadratic


@dataclass(frozen=True)
class Curvature:
    """A factored information matrix that steers steps.

    Attributes
    ----------
    diagonal : ndarray
        That of the matrix. ``mass`` is the sum of the rows' weights in it.
    exact : bool
        False if it had to be damped, as it must where it is singular.
    altered : bool
        Whether it differs in any other way from the information that the pass computed.
    rate : float
        By how much a step with it is expected to shrink the decrement, if it is from elsewhere.
    """

    factor: Factorisation
    diagonal: Array
    mass: float
    exact: bool = True
    altered: bool = False
    rate: float = 1.0

    @property
    def is_current(self) -> bool:
        """Whether it is this objective's own information, and not a stand-in from another fit."""
        return self.rate == 1

    @staticmethod
    def of(
        factor: Factorisation, mass: float, exact: bool = True, rate: float = 1.0
    ) -> "Curvature":
        """Return the curvature of a matrix that is factored whole."""
        return Curvature(factor, factor.scale**-2, mass, exact, rate=rate)


def _damped(f: Objective, H: Matrix, mass: float, dampings: Array) -> Curvature | None:
    """Add to the diagonal the least of these multiples of a row's share that makes H definite."""
    own, row = np.abs(H.diagonal()), mass / f.rows * f.x_scale**2
    for damping in dampings:
        # At first only enough to outweigh rounding, so that a flat direction is not slowed.
        ridge = 1e-13 * own if damping < 1e-10 else damping * (row + 1e-4 * own)
        if (factor := factorise(add_diagonal(H, ridge))) is not None:
            return Curvature.of(factor, mass, exact=False)
    return None


def _near_boundaries(
    f: Objective, x: Array, H: Matrix, mass: float, active: ActiveSet
) -> tuple[Matrix, Factorisation | None, bool]:
    """Add curvature across the active constraints, which moves no maximum that lies on them."""
    A = active.A if isinstance(H, np.ndarray) else sparse.csr_array(active.A)
    H = H + 1e-9 * mass / f.rows * (A.T @ A)  # the loss may be linear towards a boundary
    if (factor := factorise(H)) is not None:
        return H, factor, True
    on = A[np.flatnonzero(active.A @ x - active.b <= 1e-9 * f.unit)]  # or concave, once on it
    factor = factorise(H + 1e3 * mass / f.rows * (on.T @ on))
    return H, factor if factor and factor.pivot > 1e-12 else None, False


def curvature_at(
    f: Objective, x: Array, q: Quadratic, active: ActiveSet | None, is_expected: bool = False
) -> Curvature:
    """Factor the information in ``q``. Where the loss is not convex, use the expected one."""
    H, mass = q.information, q.mass or f.rows / f.unit**2
    H, factor, exact = (
        (H, factorise(H), True) if active is None else _near_boundaries(f, x, H, mass, active)
    )
    is_level = f.is_bounded and (H.diagonal() < 1e-13 * mass / f.rows * f.x_scale**2).any()
    if factor is not None and (not exact or (factor.pivot > 1e-14 and not is_level)):
        return Curvature(factor, factor.scale**-2, mass, exact, altered=active is not None)
    has_fallback = not (is_expected or f.family.is_canonical)
    dampings = 10.0 ** np.arange(-9 if is_level else -12, -8 if has_fallback else 30, 3)
    if (damped := _damped(f, H, mass, dampings)) is not None:
        return damped
    if has_fallback:
        return replace(curvature_at(f, x, f(x, "expected"), active, True), altered=True)
    # The information has overflowed; a gradient step is all that is left.
    unit = factorise(np.diag((f.x_scale / f.unit) ** 2 * f.rows))
    assert unit is not None
    return Curvature.of(unit, 0.0, exact=False)
