"""Starts that may lead to another maximum, where a shape is fitted with the means.

Spread that the means explain at one shape can be left to the shape at another, so the profile
likelihood may have several peaks. It has one dimension, and can simply be walked.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from glmstats.arrays import Array, selection
from glmstats.solver.newton import newton
from glmstats.solver.objective import Objective
from glmstats.solver.sketch import only_block


def has_free_shape(f: Objective) -> bool:
    """Say whether the last coordinate is a shape parameter, which no restriction holds."""
    if len(f.shapes) != 1 or not f.size:
        return False
    return bool(f.direction(np.eye(1, f.size, f.size - 1)[0])[f.shapes[0]] == 1)


def _at_shape(f: Objective, x: Array, shape: float) -> tuple[Array, float]:
    """Return roughly the best point with this shape, from the means of ``x``, and its loss."""
    g = f.restrict(np.append(0 * x[:-1], shape), selection(f.size, np.arange(f.size - 1)))
    means, loss = x[:-1], np.inf
    for state in islice(newton(g, means, 0.5), 12):
        means, loss = state.x + state.step.d, state.loss - state.step.decrement**2 / 2
        if state.converged:
            break
    return np.append(means, shape), loss


def _walk(f: Objective, x: Array, shapes: Array, ceiling: float) -> Iterator[Array]:
    """Follow the profile away from its peak at ``x``, and yield wherever it is rising again."""
    block, peak, last = only_block(f), x[-1], -np.inf
    for shape in shapes:
        x, loss = _at_shape(f, x, shape)
        if loss < last or f(x).score[-1] * (shape - peak) > 0 or (shape == 0 and loss < ceiling):
            yield x
        # The loss is a deviance, which falls as the shape grows, plus a cost, which rises from 0.
        cost, last = f.family.shape_cost(block.y, block.weights, shape), loss
        if (cost if shape > peak else loss - cost) > ceiling:
            return


def other_shapes(f: Objective, x: Array, ceiling: float) -> Iterator[Array]:
    """Yield starts towards each other peak of a sketch's profile with a loss under ``ceiling``."""
    grid = f.family.shape_grid(only_block(f).y)
    yield from _walk(f, x, grid[grid > 1.5 * x[-1]], ceiling)
    yield from _walk(f, x, grid[grid < x[-1] / 1.5][::-1], ceiling)
