"""Differentiate a formula's transforms, which can be any code, row by row.

No one step suits every row: log x needs steps far below x, and x² needs steps large enough to
show. So each row takes ever smaller steps until its extrapolated differences settle.
"""

from collections.abc import Callable

import numpy as np

from glmstats.arrays import EPS, Array, Computed

_FIRST, _RATIO = 0.0037, 7.3  # not round, so that no step is a multiple of a period
_TOLERANCE = 1e-9
_STEPS = 360  # enough to cross all the orders of magnitude

# Given values of x and the rows that they stand in, the columns of a transform; NaN if undefined.
Transform = Callable[[Array, Array], Array]
Steps = tuple[int, int]  # a difference runs from so many steps below x to so many above
# x is in the piece above the jump, or in that below, or else between them, as 0 is for sign(x).
_AT_A_JUMP: tuple[list[Steps], ...] = ([(0, 1)], [(1, 0)], [(-1, 2), (2, -1)])


def _sides(f: Transform, x: Array, rows: Array, scale: float) -> tuple[Computed, Computed]:
    """Mark the rows where f is defined just below x, and just above."""
    tiny = np.maximum(4 * EPS * np.abs(x), 1e-100 * scale * (x == 0))
    below, above = (np.isfinite(f(x + step, rows)).all(axis=0) for step in (-tiny, tiny))
    return below, above


def differentiate(f: Transform, x: Array, scale: float) -> Array:
    """Return f′(x), of shape (columns, rows), given the typical spread of x.

    Differences are central, or one-sided on the edge of f's domain. At a kink the result is the
    mean of the two slopes. A jump is left out: the slope is that of the piece which x is in.
    Where there is no finite derivative the result is NaN.
    """
    slopes = _settled(f, x, np.arange(len(x)), scale, (1, 1))
    for sides in _AT_A_JUMP:
        if len(rows := np.flatnonzero(np.isnan(slopes).any(axis=0))):
            slopes[:, rows] = np.mean([_settled(f, x[rows], rows, scale, s) for s in sides], axis=0)
    return slopes


def _settled(f: Transform, x: Array, places: Array, scale: float, steps: Steps) -> Array:
    """Return the limit of the difference quotients, or NaN. x stands in the rows ``places``."""
    rows, h = np.arange(len(x)), _FIRST * scale
    down, up = (np.full(len(x), float(step)) for step in steps)

    def difference() -> tuple[Computed, Computed]:
        """Return the difference quotient in the rows that are left, and its rounding error."""
        a, b = x[rows] - h * down[rows], x[rows] + h * up[rows]
        fa, fb = f(a, places[rows]), f(b, places[rows])
        D = (fb - fa) / (b - a)
        size = np.abs(fa).max(axis=0) + np.abs(x[rows]) * np.abs(D).max(axis=0)
        return D, 8 * EPS * size / (b - a)

    before = difference()[0]
    if steps == (1, 1) and len(edge := np.flatnonzero(~np.isfinite(before).all(axis=0))):
        down[edge], up[edge] = _sides(f, x[edge], places[edge], scale)
        before = difference()[0]
    # Where f(x) = 0 and f′(x) = 0, as for x^1.5, relative errors never fall.
    floor = np.where(down == up, 0.0, np.nan_to_num(np.abs(before).max(axis=0)))
    gain = 1 / (_RATIO ** (down + up) - 1)
    result, last, least = np.full(before.shape, np.nan), before, np.full(len(x), np.inf)
    for _ in range(_STEPS):
        h /= _RATIO
        D, noise = difference()
        better = D + (D - before) * gain[rows]
        error, size = np.abs(better - last).max(axis=0), np.abs(better).max(axis=0)
        exact = error <= _TOLERANCE * np.maximum(size, floor[rows])
        # An error that may be rounding speaks for the step before, unless it goes on falling.
        stalled = error > least[rows] / 100
        noisy = ~exact & ~stalled & (error <= noise)
        result[:, rows[exact]], result[:, rows[noisy]] = better[:, exact], last[:, noisy]
        least[rows[noisy]] = error[noisy]
        left = ~(exact | stalled) & (h > np.maximum(100 * EPS * np.abs(x[rows]), 1e-300))
        rows, before, last = rows[left], D[:, left], better[:, left]
        if not len(rows):
            break
    return result
