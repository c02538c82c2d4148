"""The one solver: Newton's method with a line search, which on expected information is IRLS.

It stops on the Newton decrement √(gᵀH⁻¹g / φ), which has no units and bounds the distance to the
maximum, in standard errors, of every coefficient and contrast. If rounding error stops all progress
first, a decrement within 100 times the tolerance is accepted.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from glmstats.arrays import Array
from glmstats.solver.curvature import Curvature
from glmstats.solver.line_search import line_search
from glmstats.solver.objective import Objective
from glmstats.solver.passes import CLOSE, Passes
from glmstats.solver.proximal import ProximalStep
from glmstats.solver.steps import ConstrainedStep, PlainStep, Step


@dataclass(frozen=True)
class Iterate:
    """A point, and the step that leads on from it. If that is ``stuck``, no iterate follows."""

    x: Array
    loss: float
    step: Step
    converged: bool
    stuck: bool = False


def _rule(f: Objective, curvature: Curvature | None) -> PlainStep:
    """Choose the kind of step that an objective needs."""
    if f.has_l1:
        return ProximalStep(f)
    return (ConstrainedStep if f.is_bounded else PlainStep)(f, curvature)


def newton(f: Objective, x: Array, tol: float, passes: Passes | None = None) -> Iterator[Iterate]:
    """Yield iterates from ``x`` on, for as long as asked. An invalid start yields none."""
    passes = passes or Passes(f)
    rule, q = _rule(f, passes.inherited), passes.evaluate(x)
    while math.isfinite(q.loss):
        planned = rule.step(x, q)
        converged = passes.is_last(x, planned, tol)
        yield Iterate(x, q.loss, planned, converged)

        passes.plan_next(x, planned, tol, converged)
        step, trial = rule.attempt(x, q, planned, passes.evaluate)
        if step is not planned and step.excess(tol) <= 1:  # x is on a boundary already
            q = passes.repeat(q)
        elif moved := line_search(f, x, q, step, trial, passes.evaluate):
            x, q = moved
        elif not passes.pace.is_fresh:  # the curvature may be out of date
            q = passes.refresh(x)
        else:
            is_close = step.excess(tol) < CLOSE or q.loss == 0  # an exact fit cannot be bettered
            yield Iterate(x, q.loss, replace(step, d=0 * x), is_close, stuck=True)
            return
