"""The outer loop: search over what the solver holds fixed, with one warm-started fit per value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from glmstats.arrays import Array
from glmstats.solver.solution import Solution

Held = TypeVar("Held")


@dataclass
class OuterLoop(Generic[Held]):
    """A criterion to maximise, as a function of something that each inner fit holds fixed.

    ``fit`` takes the held value and a start, which is where the last fit ended.
    """

    fit: Callable[[Held, Array | None], Solution]
    criterion: Callable[[Solution], float]
    start: Array | None = None
    visited: dict[Held, float] = field(default_factory=dict)

    def __call__(self, held: Held) -> float:
        if held not in self.visited:
            solution = self.fit(held, self.start)
            if solution.maximum.separation is None:
                self.start = solution.theta
            self.visited[held] = self.criterion(solution)
        return self.visited[held]


def peak(profile: Callable[[float], float], low: float, high: float) -> tuple[float, float]:
    """Return where a profile log-likelihood is highest, and the standard error there or NaN."""
    from scipy.optimize import minimize_scalar  # slow to import

    def loss(p: float) -> float:
        return -profile(p)

    p = float(minimize_scalar(loss, bounds=(low, high), options={"xatol": 2e-4}).x)
    end = low if p - low < high - p else high
    if abs(p - end) < 1e-3 and loss(end) <= min(loss(p), loss(end + np.sign(p - end) * 1e-5)):
        return end, np.nan
    # The profile is flat at its top, so differences place it better than a search can.
    h = 2e-3 * (abs(p - end) + 0.01 * (high - low))
    for _ in range(2):
        below, here, above = loss(p - h), loss(p), loss(p + h)
        curvature = (below - 2 * here + above) / h**2
        if not curvature > 0:
            return p, np.nan
        p = float(
            np.clip(p + np.clip((below - above) / (2 * h * curvature), -1e-3, 1e-3), low, high)
        )
    return p, curvature**-0.5
