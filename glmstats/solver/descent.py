"""First-order methods on the same objective: gradient descent and SciPy's quasi-Newton methods.

They work in coordinates that the information at the start makes round, which is what
standardising the predictors would do, so their paths do not depend on units.
"""

from collections.abc import Callable

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.linalg.factorisation import factorise
from glmstats.solver.maximum import Control, Visit
from glmstats.solver.objective import Objective

Gradient = Callable[[Array], tuple[float, Array]]
FIRST_ORDER = ("gd", "bfgs", "lbfgs")
Record = Callable[[Array, float, Array], None]
# Differences in the loss are lost to rounding at about this gradient.
_RESOLUTION = 1e-6


def _gradient_descent(f: Gradient, z: Array, maxiter: int, visit: Record) -> Array:
    """Step against the gradient, halving the step until the loss falls enough."""
    (loss, g), t = f(z), 1.0
    for _ in range(maxiter):
        if np.linalg.norm(g) < _RESOLUTION:
            break
        t *= 2
        while not (new := f(z - t * g))[0] <= loss - 0.3 * t * (g @ g):
            t /= 2
            if t < 1e-12:
                return z
        visit(z, loss, g)
        z, (loss, g) = z - t * g, new
    return z


def _quasi_newton(method: str, f: Gradient, z: Array, maxiter: int, visit: Record) -> Array:
    from scipy.optimize import minimize  # slow to import

    path = [z]
    options = {"maxiter": maxiter, "gtol": _RESOLUTION} | ({"ftol": 0} if method != "BFGS" else {})
    minimize(
        f, z, jac=True, method=method, callback=lambda z: path.append(z.copy()), options=options
    )
    for z in path[:-1]:
        visit(z, *f(z))
    return path[-1]


def descend(f: Objective, x: Array, control: Control, history: list[Visit]) -> Array:
    """Run a first-order method from ``x``, and record its path."""
    method, maxiter = control.method, min(control.maxiter, 1000)
    start = f(x, "expected")
    factor = None if start.information is None else factorise(start.information)
    if factor is None or factor.pivot < 1e-12 or not len(x):
        return x
    phi = f.family.dispersion or 2 * start.loss / f.n or 1.0

    def point(z: Array) -> Computed:
        return x + factor.colour(z) * phi**0.5

    def gradient(z: Array) -> tuple[float, Array]:
        q = f(point(z))
        # SciPy's line searches need a finite value to back away from.
        loss = q.loss if q.loss < np.inf else 1e3 * (abs(start.loss) + phi)
        return loss / phi, -factor.whiten(q.score) / phi**0.5

    def record(z: Array, loss: float, g: Array) -> None:
        visit = Visit(method, f.theta(point(z)), loss * phi, float(np.linalg.norm(g)))
        control.record(history, visit)

    z = np.zeros(len(x))
    if method == "gd":
        end = point(_gradient_descent(gradient, z, maxiter, record))
    else:
        name = {"bfgs": "BFGS", "lbfgs": "L-BFGS-B"}[method]
        end = point(_quasi_newton(name, gradient, z, maxiter, record))
    return end if f(end).loss <= start.loss else x
