"""What a penalty adds to a fit: its effective size, the relaxed refit, and one refusal."""

from dataclasses import replace

import numpy as np

from glmstats.arrays import Matrix, dense, product, row_squares, selection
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
    f, theta, lift = solution.objective, solution.maximum.theta, solution.basis.lift
    assert f.penalty is not None
    kept = np.flatnonzero((theta != 0) | (f.penalty.l1 == 0))
    g = replace(f, penalty=None).restrict(np.zeros(f.size), selection(f.size, kept))

    def refuse_collinear() -> None:
        null = g.direction(undetermined(g))
        null = null if lift is None else product(lift, null)
        require_determined(spec, null, "Raise alpha or L1_wt, or do without refit.")

    maximum = Ascent(g, control, on_singular=refuse_collinear).run(theta[kept])
    return Solution(g, solution.basis, maximum)


def effective_size(solution: Solution) -> float:
    """Return tr (H + S)⁻¹H over the coefficients that are not held at zero.

    H is the information and S the penalty's quadratic form. Infinite coefficients count in full.
    """
    maximum, f = solution.maximum, solution.objective
    theta, penalty = maximum.theta, f.penalty
    is_used = row_squares(f.basis) > 0 if penalty is None else (theta != 0) | (penalty.l1 == 0)
    at = np.setdiff1d(np.flatnonzero(is_used), f.shapes)
    H = dense(maximum.objective.likelihood(theta, "expected").information[np.ix_(at, at)])
    S = 0 * H if penalty is None else dense(penalty.S[np.ix_(at, at)])
    s = (H.diagonal() + S.diagonal() + np.finfo(float).tiny) ** -0.5
    values, vectors = np.linalg.eigh((H + S) * s * s[:, None])  # tied columns can make it singular
    kept = values > 1e-13 * values.max(initial=0)
    R = vectors[:, kept] / np.sqrt(values[kept]) * s[:, None]
    return float(kept.sum() - np.vdot(R, S @ R) + f.size - len(maximum.x))
