"""The one solver: Newton's method with a line search, which on expected information is IRLS.

It stops on the Newton decrement √(gᵀH⁻¹g / φ), which has no units and bounds the distance to the
maximum, in standard errors, of every coefficient and contrast.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import EPS, Array, Information
from glmstats.linalg.cholesky import Cholesky, cholesky
from glmstats.solver import boundaries as walls
from glmstats.solver.objective import Objective, Quadratic, add_diagonal

MANY_ROWS = 150_000  # from here on, a pass costs enough to be worth saving
_UNSEEN = 1e-8  # a relative change in the weights that standard errors may ignore
_TINY = 1e-300
_TRUSTED = 1.0  # how far one term may move η before an old factorisation says nothing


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


def _curvature(
    f: Objective, x: Array, q: Quadratic, kind: Information, fence: walls.Fence | None
) -> Curvature:
    """Factor the information, damping it if need be."""
    H, mass = q.information, q.mass or f.rows / f.unit**2
    row = mass / f.rows * f.x_scale**2  # what one typical row adds to the diagonal
    if fence is not None:
        # The loss may be linear towards a wall. Curvature added that way moves no maximum.
        A = fence.A if isinstance(H, np.ndarray) else sparse.csr_array(fence.A)
        H = H + 1e-9 * mass / f.rows * (A.T @ A)
    factor = cholesky(H)
    if factor is None and fence is not None:
        # Nor need the loss be convex towards a wall that the point is on.
        on = A[np.flatnonzero(fence.A @ x - fence.b <= 1e-9 * f.unit)]
        if (along := cholesky(H + 1e3 * mass / f.rows * (on.T @ on))) and along.pivot > 1e-12:
            return Curvature(along, mass, exact=False)
    is_level = f.is_walled and (H.diagonal() < 1e-13 * row).any()
    if factor is not None and factor.pivot > 1e-14 and not is_level:
        return Curvature(factor, mass)
    own = np.abs(H.diagonal())
    for damping in 10.0 ** np.arange(-9 if is_level else -12, 30, 3):
        # At first only enough to outweigh rounding, so that a flat direction is not slowed.
        ridge = 1e-13 * own if damping < 1e-10 else damping * (row + 1e-4 * own)
        if (damped := cholesky(add_diagonal(H, ridge))) is not None:
            return Curvature(damped, mass, exact=False)
        if damping > 1e-10 and kind == "observed" and not f.family.is_canonical:  # not convex here
            return _curvature(f, x, f(x, "expected"), "expected", fence)
    # The information has overflowed; a gradient step is all that is left.
    unit = cholesky(np.diag((f.x_scale / f.unit) ** 2 * f.rows))
    assert unit is not None
    return Curvature(unit, 0.0, exact=False)


def _grain(f: Objective, x: Array, curvature: Curvature) -> float:
    """Return Σ Wη², with η at the size of its terms: rounding error scales with this."""
    terms = x / curvature.factor.scale
    fixed = 0.0 if f.origin is None else np.abs(f.origin) @ f.scale
    unit = f.unit if f.is_walled else f.family.unit  # walls are met to within this
    return float(terms @ terms + curvature.mass * (unit + f.offset_size + fixed) ** 2)


def _promise(q: Quadratic, z: Array, factor: Cholesky, noise: float | None) -> float:
    """Return the squared decrement. Up to a wall, a loss may fall with no curvature to show it."""
    fall = 0.0 if noise is None else float(q.score @ factor.colour(z)) - noise
    return max(float(z @ z), fall)


def _is_last(excess: float, shift: float, rate: float) -> bool:
    """Say whether one more step finishes the fit, with no need to look at the rows again.

    It does if the squared decrement is within its goal (``excess`` is their ratio). With many
    rows it does a little sooner: once the step is sure to reach the goal at the present ``rate``,
    and is too short to change any row's weight, and so any standard error.
    """
    return excess <= 1 or (excess <= 1e6 and excess * rate**2 <= 0.1 and shift <= _UNSEEN)


def _can_be_rough(f: Objective, curvature: Curvature, excess: float) -> bool:
    """Say whether the next information will only steer, and single precision will do for that."""
    if excess < 1e14 or f.rows * f.size**2 < 1e7 or f.is_walled or not curvature.exact:
        return False
    factor = curvature.factor
    return bool(np.abs(np.log10(factor.scale)).max() < 10 and factor.inflation < 1e4)


def _line_search(
    f: Objective,
    x: Array,
    q: Quadratic,
    step: Array,
    slope: float,
    trial: Quadratic,
    noise: float,
    kind: Information | None,
) -> tuple[float, Quadratic] | None:
    """Shorten the step until the loss falls or, where rounding hides that, the slope flattens."""
    t = 1.0
    for _ in range(120 if slope > 0 else 0):
        change, new_slope = trial.loss - q.loss, slope + float((trial.score - q.score) @ step)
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
    # Expected information that is the same everywhere may as well steer the first step.
    fixed = report == "expected" and f.family.has_fixed_weights and f.penalty is None
    curvature, first, lasting = (None, "expected", None) if fixed else (curvature, first, None)
    kind: Information | None = first if curvature is None else None
    q, fence, canonical = f(x, kind), None, f.family.is_canonical
    previous, stalls, constant = math.inf, 0, f.family.is_quadratic and f.penalty is None
    secants = None if f.penalty is None or f.penalty.has_curvature else _Secants()
    reuse, anchor, was_fresh, rough = reuse and secants is None, x, False, False
    hurry = secants is None and f.rows >= MANY_ROWS
    while math.isfinite(q.loss):
        reported = None
        if kind is not None and (curvature is None or kind == "observed" or canonical):
            curvature, anchor = _curvature(f, x, q, kind, fence), x
            if (kind == report or canonical) and curvature.exact and fence is None and not rough:
                reported = curvature.factor
        elif kind is not None:
            reported = cholesky(q.information)
        assert curvature is not None
        factor, fresh = curvature.factor, kind == "observed" or (canonical and kind is not None)
        if constant and curvature.rate == 1 and curvature.exact:
            reported = factor
        if fixed:
            reported = lasting = lasting or reported
        free = factor.whiten(q.score)
        allowed = None if fence is None else fence.project(factor, x, free)
        z = free if allowed is None else allowed

        phi = min(f.family.dispersion or math.inf, 2 * abs(q.loss) / f.n) or EPS**4
        grain = _grain(f, x, curvature)
        # Rounding in the loss is coarser where rows are put exactly on walls.
        noise = (1e-10 if fence else 64 * EPS) * (abs(q.loss) + grain)
        squared = _promise(q, z, factor, noise if fence else None)
        goal = max(tol**2 * phi, (16 * EPS) ** 2 * grain, _TINY)
        rate = math.sqrt(squared / previous) if previous < math.inf else curvature.rate
        stalls = stalls + 1 if fresh and rate > 0.9 and squared < 1e4 * goal else 0
        # A fresh factorisation squares the rate. Kept for a second step, it about doubles it.
        ahead = min(rate**2 if fresh else 2 * rate if was_fresh else rate, 1.0)
        step, was_fresh = factor.colour(z), fresh
        near = hurry and squared <= 1e14 * goal
        shift = math.inf if not near else 0.0 if lasting else f.shift(step)
        if reported is not None and _UNSEEN < shift < 30 * _UNSEEN and squared > goal:
            shift = f.shift(step, exact=True)  # cheaper than computing the information again
        converged = _is_last(squared / goal, shift, ahead) or stalls > 2
        state = Iterate(x, q.loss, step, math.sqrt(squared / phi), converged, curvature, reported)
        yield state

        # Choose what the next pass computes, from how fast the decrement is expected to fall.
        left = math.log(max(squared, goal) / goal) / 2
        passes = left / -math.log(min(max(ahead * (2 if fresh else 1), 1e-300), 0.999))
        if constant and (curvature.rate == 1 or passes < f.cost):
            kind = None
        elif np.abs((x + state.step - anchor) * f.x_scale).max(initial=0) > _TRUSTED * f.unit:
            kind = "observed"  # some rows' weights may be nothing like they were
        elif report and not converged and _is_last(squared / goal * ahead**2, shift * ahead, ahead):
            kind = None if lasting else report
        else:
            kind = None if reuse and passes < f.cost + 1 and not converged else "observed"

        step = planned = state.step if secants is None or fence else secants.improve(state, q.score)
        rough = (
            kind == "observed"
            and secants is None
            and not constant
            and _can_be_rough(f, curvature, squared / goal)
        )
        trial = (replace(f, rough=True) if rough else f)(x + step, kind)
        for _ in range(50 if f.is_walled else 0):
            wider = None if trial.loss < math.inf else walls.extend(fence, f, x, x + step)
            if wider is None or (allowed := wider.project(factor, x, free)) is None:
                break
            fence, z, step = wider, allowed, factor.colour(allowed)
            trial = f(x + step, kind)
        if step is not planned and _promise(q, z, factor, noise) <= goal:
            previous, kind = math.inf, None  # the wall was all that lay ahead: look again
            continue
        # Walls bear the part of the score that is normal to them.
        slope = float(q.score @ step if fence is None else z @ z)
        has_loss = f.penalty is None or f.penalty.has_loss
        # An adjustment with no loss of its own costs the likelihood about one unit a parameter.
        found = _line_search(f, x, q, step, slope, trial, noise if has_loss else f.size, kind)
        if found is not None:
            x, q, previous = x + found[0] * step, found[1], squared or math.inf
        elif not fresh:
            q, kind = f(x, "observed"), "observed"
        else:
            close = squared < 1e4 * goal
            yield Iterate(x, q.loss, 0 * step, state.decrement, close, curvature, reported, True)
            return
