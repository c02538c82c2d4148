"""Exact quantiles of values that are spread over partitions, from small sketches."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from glmstats.arrays import Array

T = TypeVar("T")
# Yields a function of one partition, is sent its sum over them all, and at last returns a T.
# Written so, any number of them can share each pass.
Learner: TypeAlias = Generator[Callable[..., Any], Any, T]

SKETCH = 512


class _Sketch(NamedTuple):
    """Some of a partition's values in a window, with the weight below each and up to each."""

    values: Array
    below: Array  # and, last, the weight below the window's end
    upto: Array  # after, first, the weight up to the window's start


def _sketch(x: Array, w: Array, low: float, high: float) -> _Sketch:
    inside, before = (low < x) & (x < high), w[x <= low].sum()
    values, which = np.unique(x[inside], return_inverse=True)
    upto = before + np.append(0, np.cumsum(np.bincount(which, w[inside])))
    at = np.arange(len(values))
    if len(values) > SKETCH:
        at = np.unique(np.searchsorted(upto[1:], np.linspace(upto[1], upto[-1], SKETCH)))
    return _Sketch(values[at], np.append(upto[at], upto[-1]), np.append(before, upto[at + 1]))


def _bounds(sketches: list[_Sketch]) -> tuple[Array, Array, Array]:
    """Return the sketched values, and limits on the weight up to each and short of the next."""
    values, which = np.unique(np.concatenate([s.values for s in sketches]), return_inverse=True)

    def running(steps: list[Array]) -> Array:
        rises = np.bincount(which, np.concatenate([np.diff(s) for s in steps]), len(values))
        return sum(s[0] for s in steps) + np.cumsum(rises)

    return values, running([s.upto for s in sketches]), running([s.below for s in sketches])


def quantiles(levels: Array, low: float, high: float) -> Learner[Array]:
    """Find ``numpy.quantile`` of the values from ``low`` to ``high``, with whole weights.

    Each pass narrows the window around each order statistic about 250-fold.
    """

    def sketches(windows: list[tuple[float, float]]) -> Callable[[Array, Array], Any]:
        def sketch(x: Array, w: Array) -> Any:
            w = w * ((low <= x) & (x <= high))
            return tuple([_sketch(x[w > 0], w[w > 0], *window)] for window in windows)

        return sketch

    whole = (-np.inf, np.inf)
    found = {whole: _bounds((yield sketches([whole]))[0])}
    if not len(found[whole][0]):
        raise ValueError("no value lies between the bounds")
    last = found[whole][1][-1] - 1
    place = last * levels
    ranks = np.floor(place), np.minimum(np.floor(place) + 1, last)
    windows, statistic = dict.fromkeys(np.concatenate(ranks).tolist(), whole), {}
    while windows:
        for rank, (start, end) in list(windows.items()):
            values, least, most = found[start, end]
            i, j = np.searchsorted(most, rank, "right"), np.searchsorted(least, rank, "right")
            ends = np.concatenate([[start], values, [end]]).tolist()
            if i == j:
                statistic[rank] = ends[j + 1]
                del windows[rank]
            else:
                windows[rank] = ends[i], ends[j + 1]
        if distinct := list(dict.fromkeys(windows.values())):
            found = dict(zip(distinct, map(_bounds, (yield sketches(distinct))), strict=True))
    below, above = (np.array([statistic[rank] for rank in side.tolist()]) for side in ranks)
    return below + (above - below) * (place - ranks[0])
