"""Starts that may lead to another maximum, where a shape is fitted with the means.

Spread that the means explain at one shape can be left to the shape at another, so the profile
likelihood may have several peaks. It has one dimension, and can simply be walked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from glmstats.arrays import Array, dense, selection
from glmstats.solver.newton import newton
from glmstats.solver.objective import Objective
from glmstats.solver.sketch import only_block


def free_shape(f: Objective) -> int | None:
    """Return the coordinate that is the one shape parameter, unless a restriction holds it."""
    if len(f.shapes) != 1:
        return None
    if f.basis is None:
        return int(f.shapes[0])
    (row,) = dense(f.basis[f.shapes])
    return int(row.argmax()) if np.count_nonzero(row) == row.sum() == 1 else None


@dataclass(frozen=True)
class ShapeProfile:
    """The profile of a sketch's loss in its coordinate ``j``, as far as it is under a ceiling."""

    f: Objective
    j: int
    ceiling: float

    def _at(self, x: Array, shape: float) -> tuple[Array, float]:
        """Return roughly the best point with this shape, from the means of ``x``, and its loss."""
        f, rest = self.f, np.delete(np.arange(len(x)), self.j)
        means, loss = x[rest], np.inf
        g = f.restrict(np.insert(0 * means, self.j, shape), selection(f.size, rest))
        for state in islice(newton(g, means, 0.5), 12):
            means, loss = state.x + state.step.d, state.loss - state.step.decrement**2 / 2
            if state.converged:
                break
        return np.insert(means, self.j, shape), loss

    def _walk(self, x: Array, shapes: Array) -> Iterator[Array]:
        """Follow the profile away from its peak at ``x``, and yield wherever it is rising again."""
        f, block, peak, last = self.f, only_block(self.f), x[self.j], -np.inf
        for shape in shapes:
            x, loss = self._at(x, shape)
            is_rising = loss < last or f(x).score[self.j] * (shape - peak) > 0
            if is_rising or (shape == 0 and loss < self.ceiling):
                yield x
            # The loss is a deviance, which falls as the shape grows, plus a cost, which rises.
            cost, last = f.family.shape_cost(block.y, block.weights, shape), loss
            if (cost if shape > peak else loss - cost) > self.ceiling:
                return

    def starts(self, x: Array) -> Iterator[Array]:
        """Yield starts towards each peak other than that at ``x``."""
        grid = self.f.family.shape_grid(only_block(self.f).y)
        yield from self._walk(x, grid[grid > 1.5 * x[self.j]])
        yield from self._walk(x, grid[grid < x[self.j] / 1.5][::-1])
