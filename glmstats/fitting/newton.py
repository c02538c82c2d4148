"""The one solver: Newton's method with a line search, which on expected information is IRLS.

It stops on the Newton decrement √(gᵀH⁻¹g / φ), which has no units and bounds the distance to the
maximum, in standard errors, of every coefficient and contrast.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glmstats.arrays import EPS, Array, Information
from glmstats.fitting import walls
from glmstats.fitting.objective import Objective, Quadratic, add_diagonal
from glmstats.linalg.cholesky import Cholesky, cholesky


@dataclass(frozen=True)
class Curvature:
    """A factored information matrix that steers steps.

    Attributes
    ----------
    exact : bool
        False if it had to be damped, as it must where it is singular.
    rate : float
        By how much a step with it is expected to shrink the decrement, once it is out of date.
    """

    factor: Cholesky
    mass: float
    exact: bool = True
    rate: float = 1.0


@dataclass(frozen=True)
class Iterate:
    """A point, and the step that leads on from it.

    Attributes
    ----------
    reported : Cholesky, optional
        The information that the caller asked for, if it was computed here.
    stuck : bool
        Whether the step failed to lower the loss. No iterate follows.
    """

    x: Array
    loss: float
    step: Array
    decrement: float
    converged: bool
    curvature: Curvature
    reported: Cholesky | None
    stuck: bool = False


def _curvature(f: Objective, x: Array, q: Quadratic, kind: Information, fenced: bool) -> Curvature:
    """Factor the information, damping it if need be."""
    factor = cholesky(q.information)
    if factor is not None and factor.pivot > 1e-14 and not fenced:
        return Curvature(factor, q.mass)
    # Beside a wall the loss can be linear in some direction, so a little damping is always due.
    ridge = f.x_scale**2 * (q.mass / f.rows or f.unit**-2)
    ridge = ridge + 1e-4 * np.abs(q.information.diagonal())
    for damping in 10.0 ** np.arange(-9, 30, 3):
        if (damped := cholesky(add_diagonal(q.information, damping * ridge))) is not None:
            return Curvature(damped, q.mass, exact=factor is not None and factor.pivot > 1e-14)
        if kind == "observed" and not f.family.is_canonical:  # the loss is not convex here
            return _curvature(f, x, f(x, "expected"), "expected", fenced)
    # The information has overflowed; a gradient step is all that is left.
    unit = cholesky(np.diag((f.x_scale / f.unit) ** 2 * f.rows))
    assert unit is not None
    return Curvature(unit, 0.0, exact=False)


def _grain(f: Objective, x: Array, curvature: Curvature) -> float:
    """Return Σ Wη², with η at the size of its terms: rounding error scales with this."""
    terms = x / curvature.factor.scale
    fixed = 0.0 if f.origin is None else np.abs(f.origin) @ f.scale
    return float(terms @ terms + curvature.mass * (f.family.unit + f.offset_size + fixed) ** 2)


def _line_search(
    f: Objective,
    x: Array,
    q: Quadratic,
    step: Array,
    trial: Quadratic,
    noise: float,
    kind: Information | None,
) -> tuple[float, Quadratic] | None:
    """Shorten the step until the loss falls or, where rounding hides that, the slope flattens."""
    t, slope = 1.0, float(q.score @ step)
    for _ in range(120):
        change, new_slope = trial.loss - q.loss, float(trial.score @ step)
        valid = math.isfinite(change) and math.isfinite(new_slope)
        if valid and abs(change) <= noise:
            change = -0.5 * t * (slope + new_slope)
        if valid and change <= -1e-4 * t * slope:
            return t, trial if t == 1 or kind is None else f(x + t * step, kind)
        # The minimum of the parabola through what is known, within safe limits.
        t *= min(0.5, max(0.1, 0.5 * t * slope / (change + t * slope))) if valid else 0.3
        if not np.any(x + t * step != x):
            break
        trial = f(x + t * step)
    return None


class _Secants:
    """Anderson's acceleration: recent steps stand in for curvature that the information omits."""

    def __init__(self) -> None:
        self.points: deque[Array] = deque(maxlen=12)
        self.steps: deque[Array] = deque(maxlen=12)

    def improve(self, state: Iterate, score: Array) -> Array:
        self.points.append(state.x)
        self.steps.append(state.step)
        scale = state.curvature.factor.scale
        dx, dr = (
            np.diff(np.array(a)[-len(scale) - 1 :], axis=0) for a in (self.points, self.steps)
        )
        if state.decrement < 1 and len(dx):
            gamma = np.linalg.lstsq((dr / scale).T, state.step / scale, rcond=1e-10)[0]
            step = state.step - gamma @ (dx + dr)
            if 0.1 < score @ step / (score @ state.step) < 100:
                return step
        return state.step


def newton(
    f: Objective,
    x: Array,
    tol: float,
    *,
    report: Information | None = None,
    curvature: Curvature | None = None,
    first: Information = "observed",
    reuse: bool = True,
) -> Iterator[Iterate]:
    """Yield iterates from ``x`` on, for as long as the caller asks. An invalid start yields none.

    Parameters
    ----------
    report : {"expected", "observed"}, optional
        The information to compute at what is likely to be the last iterate.
    curvature : Curvature, optional
        A factorisation from elsewhere to begin with.
    first : {"expected", "observed"}
        The information for the first step. Later ones use the observed information, since
        scoring converges only linearly off the canonical link.
    reuse : bool
        Whether to keep a factorisation for as long as score-only passes are cheaper.
    """
    kind: Information | None = first if curvature is None else None
    q, fence, canonical = f(x, kind), None, f.family.is_canonical
    previous, stalls, constant = math.inf, 0, f.family.is_quadratic and f.penalty is None
    secants = None if f.penalty is None or f.penalty.has_curvature else _Secants()
    reuse = reuse and secants is None
    while math.isfinite(q.loss):
        reported = None
        if kind is not None and (curvature is None or kind == "observed" or canonical):
            curvature = _curvature(f, x, q, kind, fence is not None)
            if (kind == report or canonical) and curvature.exact and fence is None:
                reported = curvature.factor
        elif kind is not None:
            reported = cholesky(q.information)
        assert curvature is not None
        factor, fresh = curvature.factor, kind == "observed" or (canonical and kind is not None)
        if constant and curvature.rate == 1 and curvature.exact:
            reported = factor
        z = free = factor.whiten(q.score)
        if fence is not None:
            z = fence.project(factor, x, free)
            z = free if z is None else z

        phi = min(f.family.dispersion or math.inf, 2 * abs(q.loss) / f.n) or EPS**4
        grain, squared = _grain(f, x, curvature), float(z @ z)
        goal = max(tol**2 * phi, (16 * EPS) ** 2 * grain)
        rate = math.sqrt(squared / previous) if previous < math.inf else curvature.rate
        stalls = stalls + 1 if fresh and rate > 0.9 and squared < 1e4 * goal else 0
        converged = squared <= goal or stalls > 2
        state = Iterate(
            x, q.loss, factor.colour(z), math.sqrt(squared / phi), converged, curvature, reported
        )
        yield state

        # Choose what the next pass computes, from how fast the decrement is expected to fall.
        ahead = min(rate, 1.0) ** (2 if fresh else 1)
        left = math.log(max(squared, goal) / goal) / 2
        passes = left / -math.log(min(max(ahead * (2 if fresh else 1), 1e-300), 0.999))
        if constant and (curvature.rate == 1 or passes < f.cost):
            kind = None
        elif report and squared * ahead**2 <= goal and not converged:
            kind = report
        else:
            kind = None if reuse and passes < f.cost + 1 and not converged else "observed"

        step = planned = state.step if secants is None or fence else secants.improve(state, q.score)
        trial = f(x + step, kind)
        for _ in range(50 if f.is_walled else 0):
            wider = None if trial.loss < math.inf else walls.extend(fence, f, x, x + step)
            if wider is None or (z := wider.project(factor, x, free)) is None:
                break
            fence, step = wider, factor.colour(z)
            trial = f(x + step, kind)
        has_loss = f.penalty is None or f.penalty.has_loss
        noise = 64 * EPS * (abs(q.loss) + grain) if has_loss else math.inf
        if step is not planned and z is not None and float(z @ z) <= goal:
            previous, kind = math.inf, None  # the wall was all that lay ahead: look again
            continue
        found = _line_search(f, x, q, step, trial, noise, kind)
        if found is not None:
            x, q, previous = x + found[0] * step, found[1], squared or math.inf
        elif not fresh:
            q, kind = f(x, "observed"), "observed"
        else:
            close = squared < 1e4 * goal
            yield Iterate(x, q.loss, 0 * step, state.decrement, close, curvature, reported, True)
            return
