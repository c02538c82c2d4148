"""The step from a point, given the quadratic there: Newton's, within any constraints."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from glmstats.arrays import EPS, Array, Computed
from glmstats.solver import boundaries
from glmstats.solver.curvature import Curvature, curvature_at
from glmstats.solver.objective import Objective, Quadratic

Evaluate = Callable[[Array], Quadratic]


@dataclass(frozen=True)
class Step:
    """A step d, with what is needed to judge it.

    Attributes
    ----------
    squared : float
        The squared Newton decrement dᵀHd, in units of the loss. ``phi`` is the dispersion.
    slope : float
        The rate at which the loss falls along d.
    floor, noise : float
        The rounding error in ``squared``, and in the loss.
    """

    d: Array
    squared: float
    slope: float
    phi: float
    floor: float
    noise: float
    curvature: Curvature

    @property
    def decrement(self) -> float:
        """The length of the step, in standard errors."""
        return math.sqrt(self.squared / self.phi)

    def excess(self, tol: float) -> float:
        """Return the squared decrement over the goal, which is ``tol`` unless rounding hides it."""
        return self.squared / max(tol**2 * self.phi, self.floor)


@dataclass
class _Anderson:
    """Anderson's acceleration: recent steps stand in for curvature that the information omits."""

    points: deque[Array] = field(default_factory=lambda: deque(maxlen=12))
    steps: deque[Array] = field(default_factory=lambda: deque(maxlen=12))

    def improve(self, x: Array, d: Array, score: Array, scale: Array) -> Computed:
        self.points.append(x)
        self.steps.append(d)
        dx, dr = (np.diff(np.array(a)[-len(x) - 1 :], axis=0) for a in (self.points, self.steps))
        if score @ d < 1 and len(dx):
            gamma = np.linalg.lstsq((dr / scale).T, d / scale, rcond=1e-10)[0]
            better = d - gamma @ (dx + dr)
            if 0.1 < score @ better / (score @ d) < 100:
                return better
        return d


class PlainStep:
    """Newton's step H⁻¹g. It keeps the last curvature, for passes that bring only the score."""

    def __init__(self, f: Objective, curvature: Curvature | None = None) -> None:
        self.f, self.curvature = f, curvature
        self.active: boundaries.ActiveSet | None = None
        self.anderson = None if f.adjustment is None else _Anderson()

    def _updated(self, x: Array, q: Quadratic) -> Curvature:
        if q.information is not None:
            self.curvature = curvature_at(self.f, x, q, self.active)
        assert self.curvature is not None
        return self.curvature

    def _rounding(self, x: Array, q: Quadratic, curvature: Curvature) -> tuple[float, float, float]:
        """Return a `Step`'s φ, floor and noise. Rounding error scales with Σ Wη², term by term."""
        f = self.f
        fixed = 0.0 if f.origin is None else np.abs(f.origin) @ f.scale
        unit = f.unit if f.is_bounded else f.family.link.unit  # boundaries are met to within this
        size = float(
            x**2 @ curvature.diagonal + curvature.mass * (unit + f.offset_size + fixed) ** 2
        )
        phi = min(f.family.dispersion or math.inf, 2 * abs(q.loss) / f.n) or EPS**4
        # The loss is coarser where rows are put exactly on boundaries.
        noise = (64 * EPS if self.active is None else 1e-10) * (abs(q.loss) + size)
        return phi, max((16 * EPS) ** 2 * size, 1e-300), noise

    def step(self, x: Array, q: Quadratic) -> Step:
        """Return the step from ``x``, where the objective is ``q``."""
        curvature = self._updated(x, q)
        z = curvature.factor.whiten(q.score)
        d = curvature.factor.colour(z)
        if self.anderson is not None:
            d = self.anderson.improve(x, d, q.score, curvature.factor.scale)
        return Step(
            d, float(z @ z), float(q.score @ d), *self._rounding(x, q, curvature), curvature
        )

    def attempt(self, x: Array, q: Quadratic, step: Step, at: Evaluate) -> tuple[Step, Quadratic]:
        """Return the step to take, and the objective at its end."""
        return step, at(x + step.d)


class ConstrainedStep(PlainStep):
    """Newton's step, projected on the active set of constraints that keep the means valid.

    Each row is a constraint, but few ever bind. So the set starts empty, and takes in the rows
    that a trial step has violated.
    """

    def _projected(self, x: Array, q: Quadratic, active: boundaries.ActiveSet) -> Step | None:
        curvature = self._updated(x, q)
        factor = curvature.factor
        if (z := active.project(factor, x, factor.whiten(q.score))) is None:
            return None
        d, (phi, floor, noise) = factor.colour(z), self._rounding(x, q, curvature)
        # Towards a boundary the loss may fall with no curvature to show it. The part of the score
        # that is normal to the boundary is borne by the constraint, and adds nothing to the slope.
        squared = max(float(z @ z), float(q.score @ d) - noise)
        return Step(d, squared, float(z @ z), phi, floor, noise, curvature)

    def step(self, x: Array, q: Quadratic) -> Step:
        return (self.active and self._projected(x, q, self.active)) or super().step(x, q)

    def attempt(self, x: Array, q: Quadratic, step: Step, at: Evaluate) -> tuple[Step, Quadratic]:
        trial, f, same = at(x + step.d), self.f, q._replace(information=None)
        for _ in range(50):
            if trial.loss < math.inf or not f.is_bounded:
                break
            wider = boundaries.extend(self.active, f, x, x + step.d)
            if wider is None or (shorter := self._projected(x, same, wider)) is None:
                break
            self.active, step, trial = wider, shorter, at(x + shorter.d)
        return step, trial
