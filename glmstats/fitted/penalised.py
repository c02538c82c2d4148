"""What a penalty adds to a fit: its effective size, the relaxed refit, and one refusal."""

from dataclasses import replace

import numpy as np

from glmstats.arrays import Matrix, dense, row_squares, selection
from glmstats.errors import InputError, listing
from glmstats.model.specification import Specification
from glmstats.solver.ascent import Ascent
from glmstats.solver.dependence import undetermined
from glmstats.solver.maximum import Control
from glmstats.solver.solution import Solution


def require_determined(spec: Specification, null: Matrix | None, remedy: str) -> None:
    """Refuse unpenalised parameters that are collinear, given the directions that they leave."""
    if null is not None and null.shape[1]:
        names = [spec.names[j] for j in np.flatnonzero(row_squares(null))]
        raise InputError(
            f"Without a penalty, the data cannot tell {listing(names)} apart: their columns "
            f"are collinear, or outnumber the rows. {remedy}"
        )


def relaxed(spec: Specification, solution: Solution, control: Control) -> Solution:
    """Fit again, without the penalty, the parameters that it has not set to zero."""
    f, theta = solution.objective, solution.maximum.theta
    kept = np.flatnonzero((theta != 0) | (f.l1 == 0))
    g = replace(f, penalty=None).restrict(np.zeros(f.size), selection(f.size, kept))
    null = solution.basis.direction(g.direction(undetermined(g)))
    remedy = "Raise alpha or L1_wt, or do without refit."
    require_determined(spec, null, remedy)
    return Solution(g, solution.basis, Ascent(g, control).resume(theta[kept]))


def effective_size(solution: Solution) -> float:
    """Return tr (H + S)⁻¹H = p − tr (H + S)⁻¹S over the p coefficients that are not held at zero.

    H is the information and S the penalty's quadratic form. Infinite coefficients count in full.
    """
    maximum, f = solution.maximum, solution.maximum.objective
    at = np.flatnonzero((maximum.x != 0) | (f.l1 == 0))
    H = dense(maximum.information("expected", stiffness=1e6)[np.ix_(at, at)])
    s = (H.diagonal() + np.finfo(float).tiny) ** -0.5
    values, vectors = np.linalg.eigh(H * s * s[:, None])  # tied columns can make it singular
    kept = values > 1e-13 * values.max(initial=0)
    R = f.direction(selection(f.size, at)) @ (vectors[:, kept] / np.sqrt(values[kept]) * s[:, None])
    shrinkage = 0.0 if f.penalty is None else f.penalty.lam @ row_squares(f.penalty.D @ R)
    return float(kept.sum() - shrinkage + solution.objective.size - f.size - len(f.shapes))
