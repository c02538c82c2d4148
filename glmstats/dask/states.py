"""Learn the state of each built-in transform from sums over partitions.

A learner takes the transform and the arguments that follow x. It yields functions of one
partition's x and frequencies, and returns the state that the whole of x would have given.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.learners import Learner
from glmstats.data.quantiles import SKETCH, order_statistics
from glmstats.formula import transforms
from glmstats.formula.operands import Misuse, Operation, whole
from glmstats.formula.transforms import CENTRED, UNCENTRED, State, spline_settings

DISTINCT = 2**17  # cr and cc place their knots among at most this many distinct values


def _scale(
    _: Operation, /, center: Any = True, scale: Any = True, ddof: float = 1
) -> Learner[State]:
    def moments(x: Array, w: Array) -> list[tuple[float, Array, Array]]:
        mean = w @ x / w.sum()
        return [(w.sum(), mean, w @ (x - mean) ** 2)]

    n, means, squares = map(np.array, zip(*(yield moments), strict=True))
    state: State = {"ddof": ddof}
    for key, given in (("center", center), ("scale", scale)):
        state[key] = None if isinstance(given, bool) else np.array(given)
    if center is True:
        state["center"] = n @ means / n.sum()
    if scale is True:
        about = 0.0 if state["center"] is None else state["center"]
        state["scale"] = np.sqrt((squares.sum(0) + n @ (means - about) ** 2) / (n.sum() - ddof))
    return state


def _standardize(
    f: Operation, /, center: Any = True, rescale: Any = True, ddof: float = 0
) -> Learner[State]:
    return _scale(f, center, rescale, ddof)


def _recurrence(x: Array, w: Array, terms: int) -> tuple[Array, Array]:
    """Return a and b of the orthonormal polynomials, b₊p₊ = (x − a)p − bp₋, while they exist."""
    mean = w @ x / w.sum()
    x, basis, a, b = x - mean, [np.sqrt(w / w.sum())], list[float](), list[float]()
    while True:
        v = x * basis[-1]
        a.append(mean + v @ basis[-1])
        if len(a) == terms:
            return np.array(a), np.array(b)
        for q in basis * 2:  # twice, to remove what rounding left the first time
            v -= (v @ q) * q
        if not (norm := float(np.linalg.norm(v))) > 1e-14 * np.abs(x).max():
            return np.array(a), np.array(b)
        basis.append(v / norm)
        b.append(norm)


def _poly(_: Operation, /, degree: int = 1, raw: bool = False) -> Learner[State]:
    def gauss_rule(x: Array, w: Array) -> tuple[list[Array], list[Array]]:
        """Return degree + 1 weighted points with the moments of x, up to 2 · degree + 1."""
        a, b = _recurrence(x, w, degree + 1)
        nodes, vectors = np.linalg.eigh(np.diag(a - a[0]) + np.diag(b, -1))
        return [a[0] + nodes], [w.sum() * vectors[0] ** 2]

    degree = whole(degree, "the degree", 1, limits.POLYNOMIAL_DEGREE)
    if raw:
        return {}
    x, w = map(np.concatenate, (yield gauss_rule))
    a, b = _recurrence(x, w, degree + 1)
    if len(a) <= degree:
        raise Misuse("the degree must be less than the number of distinct values")
    norms = w.sum() * np.cumprod([1, *b**2])
    return {"alpha": dict(enumerate(a[:degree])), "norms2": dict(enumerate(norms))}


def quantiles(levels: Array, low: float, high: float) -> Learner[Array]:
    """Find ``numpy.quantile`` of the values from ``low`` to ``high``, with whole weights."""
    place = np.empty(len(levels))

    def within(x: Array, w: Array) -> tuple[Array, Array]:
        kept = (low <= x) & (x <= high) & (w > 0)
        return x[kept], w[kept]

    def ranks(n: float) -> Array:
        place[:] = (n - 1) * levels
        return np.append(np.floor(place), np.minimum(np.floor(place) + 1, n - 1))

    below, above = (yield from order_statistics(within, ranks, SKETCH)).reshape(2, len(levels))
    return np.asarray(below + (above - below) * (place % 1))


def _settings(f: Operation, args: tuple[Any, ...], given: dict[str, Any]) -> dict[str, Any]:
    """Return all of a spline's settings by name, however they were passed."""
    call = inspect.signature(f.apply).bind(None, *args, **given, _state=None)
    call.apply_defaults()
    return {name: value for name, value in call.arguments.items() if name not in ("x", "_state")}


def _quantile_spline(f: Operation, /, *args: Any, **given: Any) -> Learner[State]:
    """Learn ``ns`` or ``bs``, whose inner knots are at quantiles unless they are given."""
    options = _settings(f, args, given)
    df, bounds = options["df"], (options["lower_bound"], options["upper_bound"])
    spline_settings(df, None, *bounds)
    ends = yield lambda x, w: [x.min(), x.max()]
    ends, state = np.array([min(ends), max(ends)]), State()
    inner = (df or 0) - options.get("degree", 1) - options.get("include_intercept", 0)
    if options["knots"] is None and inner > 0:
        trimmed = options.get("extrapolation") != "extend"
        low, high = (
            b if trimmed and b is not None else e for b, e in zip(bounds, ends, strict=True)
        )
        knots = yield from quantiles(np.linspace(0, 1, inner + 2)[1:-1], low, high)
        options |= {"df": None, "knots": knots.tolist()}
    f(ends, **options, _state=state)
    return state


@dataclass(frozen=True)
class _Distinct:
    """Distinct values: all, or those with the least hashes, however they are partitioned."""

    values: Array

    @staticmethod
    def of(x: Array) -> "_Distinct":
        x = np.unique(x + 0.0)  # −0 and 0 hash differently
        if len(x) > DISTINCT:
            x = x[np.argpartition(pd.util.hash_array(x), DISTINCT)[:DISTINCT]]
        return _Distinct(x)

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return _Distinct.of(np.concatenate([self.values, other.values]))


def _cubic(f: Operation, /, *args: Any, **given: Any) -> Learner[State]:
    options, state = _settings(f, args, given), State()
    distinct, ends = yield lambda x, w: (_Distinct.of(x), [x.min(), x.max()])
    f(np.append(distinct.values, [min(ends), max(ends)]), **options, _state=state)
    if isinstance(options["constraints"], str):
        free = {**state, "constraints": None}
        if options["extrapolation"] == "zero":  # the constraint is found before zeroing
            options["extrapolation"] = "extend"

        def sums(x: Array, w: Array) -> tuple[Array, float]:
            basis = f(x, **options, _state=free)
            return np.array([[w @ column for column in basis.values()]]), w.sum()

        total, n = yield sums
        state["constraints"] = total / n
    return state


LEARNERS: dict[Operation, Callable[..., Learner[State]]] = {
    transforms.scale: _scale,
    transforms.center: partial(_scale, scale=False),
    transforms.standardize: _standardize,
    transforms.poly: _poly,
    transforms.ns: _quantile_spline,
    transforms.bs: _quantile_spline,
    **dict.fromkeys([*CENTRED.values(), *UNCENTRED.values()], _cubic),
}
