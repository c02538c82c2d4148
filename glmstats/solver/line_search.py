"""Shorten a step until it lowers the loss."""

import math
from collections.abc import Callable

import numpy as np

from glmstats.arrays import Array
from glmstats.solver.objective import Objective, Quadratic
from glmstats.solver.steps import Step


def line_search(
    f: Objective,
    x: Array,
    q: Quadratic,
    step: Step,
    trial: Quadratic,
    evaluate: Callable[[Array], Quadratic],
) -> tuple[Array, Quadratic] | None:
    """Return a better point along the step and ``evaluate`` of it, or None if there is none.

    ``trial`` is that of the whole step. Where rounding hides the change in the loss, the slopes at
    the two ends give it.
    """
    d, slope, t = step.d, step.slope, 1.0
    # An adjustment with no loss of its own costs the likelihood about one unit a parameter.
    noise = step.noise if f.adjustment is None or f.adjustment.has_loss else f.size
    for _ in range(120 if slope > 0 else 0):
        change, new_slope = trial.loss - q.loss, slope + float((trial.score - q.score) @ d)
        valid = math.isfinite(change) and math.isfinite(new_slope)
        if valid and abs(change) <= noise:
            change = -0.5 * t * (slope + new_slope)
        if valid and change <= -1e-4 * t * slope:
            return (x + d, trial) if t == 1 else (x + t * d, evaluate(x + t * d))
        # The minimum of the parabola through what is known, within safe limits.
        t *= min(0.5, max(0.1, 0.5 * t * slope / (change + t * slope))) if valid else 0.3
        if not np.any(x + t * d != x):
            break
        trial = f(x + t * d)
    return None
