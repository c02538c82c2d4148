"""Exact quantiles of values that are spread over partitions, from small sketches."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Array
from glmstats.data.learners import Learner

SKETCH = 512  # how many values stand for a partition; a block of rows gets a quarter as many

Window = tuple[float, float]
# Given a partition or a block, returns its values and their weights, or None if it has none.
Pick = Callable[..., tuple[Array, Array] | None]


class _Sketch(NamedTuple):
    """Some of a partition's values in a window, with the weight below each and up to each."""

    values: Array
    below: Array  # and, last, the weight below the window's end
    upto: Array  # after, first, the weight up to the window's start


def _sketches(x: Array, w: Array, windows: list[Window], size: int) -> Iterator[_Sketch]:
    first, last = min(low for low, _ in windows), max(high for _, high in windows)
    inside, before = (first < x) & (x < last), np.dot(w, x <= first)
    x, w = x[inside], w[inside]
    if (w == 1).all():  # a plain sort is several times as fast as one that carries the weights
        values, w = np.unique(x, return_counts=True)
    else:
        values, which = np.unique(x, return_inverse=True)
        w = np.bincount(which, w)
    upto = before + np.append(0, np.cumsum(w))
    for low, high in windows:
        a, b = values.searchsorted(low, "right"), values.searchsorted(high)
        at = np.arange(a, b)
        if b - a > size:
            at = a + np.unique(
                upto[a + 1 : b + 1].searchsorted(np.linspace(upto[a + 1], upto[b], size))
            )
        yield _Sketch(values[at], upto[np.append(at, b)], upto[np.append(a, at + 1)])


def _bounds(sketches: list[_Sketch]) -> tuple[Array, Array, Array]:
    """Return the sketched values, and limits on the weight up to each and short of the next."""
    values, which = np.unique(np.concatenate([s.values for s in sketches]), return_inverse=True)

    def running(steps: list[Array]) -> Array:
        rises = np.bincount(which, np.concatenate([np.diff(s) for s in steps]), len(values))
        return sum(s[0] for s in steps) + np.cumsum(rises)

    return values, running([s.upto for s in sketches]), running([s.below for s in sketches])


def order_statistics(
    pick: Pick, ranks: Callable[[float], Array], size: int = SKETCH // 4
) -> Learner[Array]:
    """Find the values at which the running weight passes the ``ranks`` of the total weight.

    Each pass narrows the window around each by about half of ``size``.
    """

    def sketches(windows: list[Window]) -> Callable[..., Any]:
        def sketch(*rows: Any) -> Any:
            own = pick(*rows)
            return own and tuple([one] for one in _sketches(*own, windows, size))

        return sketch

    whole = (-np.inf, np.inf)
    found = {whole: _bounds((yield sketches([whole]))[0])}
    if not len(found[whole][0]):
        raise ValueError("no value lies between the bounds")
    wanted = ranks(found[whole][1][-1]).tolist()
    windows, statistic = dict.fromkeys(wanted, whole), {}
    while windows:
        for rank, (start, end) in list(windows.items()):
            values, least, most = found[start, end]
            i, j = np.searchsorted(most, rank, "right"), np.searchsorted(least, rank, "right")
            ends = np.concatenate([[start], values, [end]])
            if i >= j:
                statistic[rank] = ends[j + 1]
                del windows[rank]
            else:
                windows[rank] = ends[i], ends[j + 1]
        if distinct := list(dict.fromkeys(windows.values())):
            found = dict(zip(distinct, map(_bounds, (yield sketches(distinct))), strict=True))
    return np.array([statistic[rank] for rank in wanted])


def median(pick: Pick) -> Learner[float]:
    """Find the median of values that are repeated as their weights say."""
    middle = yield from order_statistics(pick, lambda n: n / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(middle.mean())
