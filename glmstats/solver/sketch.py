"""A few weighted rows that stand in for many, so that a search costs little beside the fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import Block, InMemory
from glmstats.solver.objective import Objective


def _size(f: Objective) -> int:
    return max(1000, 10 * f.size)


def is_large(f: Objective) -> bool:
    """Say whether there are so many rows that a sketch should stand in for them."""
    return f.rows > 2 * _size(f)


def _share(values: Array) -> Array:
    size = np.where(np.isfinite(values), np.abs(values), 0.0)
    return size / (size.sum() or 1.0)


def _draw(f: Objective, theta: Array, block: Block) -> list[Block]:
    """Draw rows in proportion to their importance at θ, and weight them by the inverse of that.

    Other maxima come from the rows that fit worst and those that weigh most, which an even sample
    would miss.
    """
    eta, w = (
        f.eta(block, f.predictor.prepare(theta)),
        1.0 if block.weights is None else block.weights,
    )
    family = f.family_at(theta)
    W = family.weight(block.y, eta[: family.K], block.weights)
    misfit = w * family.row_deviance(block.y, eta[: family.K])
    importance = (_share(misfit) + _share(W[0]) + 1 / len(block)) / 3
    chance = np.minimum(_size(f) / f.rows * len(block) * importance, 1.0)
    # Systematic sampling: a row is drawn where the running total passes a whole number.
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.999), prepend=0))
    few = replace(block, var_weights=w / chance, freq_weights=None, variables=None)
    return [few.take(rows)]


def sketch(f: Objective, theta: Array, whole: int) -> Objective:
    """Return an objective in one block whose loss, about θ, is like that of ``whole`` such rows."""
    if whole == f.rows and not is_large(f):
        blocks = f.source.sum(lambda block: [replace(block, variables=None)])
    else:
        blocks = f.source.sum(partial(_draw, replace(f, source=InMemory([])), theta))
        blocks = [replace(b, var_weights=b.var_weights * (whole / f.rows)) for b in blocks]
    block = blocks[0] if len(blocks) == 1 else Block.thinned(blocks, 1)
    return f.on(InMemory([block]), f.n * whole / f.rows, len(block))


def only_block(f: Objective) -> Block:
    """Return the rows of a sketch."""
    return f.source.sum(lambda block: [block])[0]  # type: ignore[no-any-return]
