"""Transforms that learn from the fitted rows: scales, polynomials, splines and bands.

formulaic does most of the arithmetic. The arguments, and their limits, are checked here first.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.formula.operands import (
    Misuse,
    Operation,
    column,
    items,
    kind,
    numbers,
    one_of,
    operation,
    scalar,
    series,
    switch,
    vector,
    whole,
)

State = dict[str, Any]
_LEARNS: dict[str, Any] = {"learns": True, "reach": "settled"}
_EXTRAPOLATIONS = ("extend", "raise", "clip", "na", "zero")


@operation("scale", **_LEARNS)
def scale(data: Any, center: Any = True, scale: Any = True, ddof: Any = 1, *, _state: State) -> Any:
    """Return (x − mean) / sd. A number given for ``center`` or ``scale`` is used in its place."""
    given = [a if isinstance(a, bool) else numbers(a) for a in (center, scale)]
    x = np.asarray(numbers(data), dtype=float)
    for used in (_state.get("center", given[0]), _state.get("scale", given[1])):
        if np.shape(used) not in ((), (1,), x.shape[1:]):
            raise Misuse("center and scale must each be True, False or one number")
    return TRANSFORMS["scale"](x, *given, scalar(ddof, "ddof"), _state=_state)


@operation("center", **_LEARNS)
def center(data: Any, *, _state: State) -> Any:
    """Return x − mean."""
    return scale(data, scale=False, _state=_state)


@operation("standardize", **_LEARNS)
def standardize(
    x: Any, center: Any = True, rescale: Any = True, ddof: Any = 0, *, _state: State
) -> Any:
    """Return `scale` with the divisor n."""
    return scale(x, center, rescale, ddof, _state=_state)


@operation("poly", **_LEARNS)
def poly(x: Any, degree: Any = 1, raw: Any = False, *, _state: State) -> Any:
    """Return orthonormal polynomials in x or, if ``raw``, its powers."""
    x, degree = column(x), whole(degree, "the degree", 1, limits.POLYNOMIAL_DEGREE)
    if not switch(raw, "raw") and not _state and not _has_distinct(x, degree + 1):
        raise Misuse("the degree must be less than the number of distinct values")
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


def _has_distinct(x: Array, count: int) -> bool:
    return any(len(pd.unique(part)) >= count for part in (x[: 50 * count], x))


def spline_settings(df: Any, knots: Any, lower_bound: Any, upper_bound: Any) -> dict[str, Any]:
    """Check the settings that all splines share."""
    if df is not None and knots is not None:
        raise Misuse("give either df or knots, since each decides the other")
    if knots is not None:
        knots = sorted(vector(knots, "knots").tolist())
        whole(len(knots), "the number of knots", 0, limits.BASIS)
    return {
        "df": None if df is None else whole(df, "df", 1, limits.BASIS),
        "knots": knots,
        "lower_bound": None if lower_bound is None else scalar(lower_bound, "lower_bound"),
        "upper_bound": None if upper_bound is None else scalar(upper_bound, "upper_bound"),
    }


def _bounds(x: Array, given: dict[str, Any], state: State) -> tuple[float, float]:
    """Return a spline's bounds, once they and any knots have been checked."""
    if "lower_bound" in state:
        return state["lower_bound"], state["upper_bound"]
    if not np.isfinite(x).all():
        raise Misuse(f"its input is {x[~np.isfinite(x)][0]} in some rows")
    low = x.min() if given["lower_bound"] is None else given["lower_bound"]
    high = x.max() if given["upper_bound"] is None else given["upper_bound"]
    if not -np.inf < low < high < np.inf:
        raise Misuse(f"a spline needs a range of values, not {low:g} to {high:g}")
    if not all(low <= knot <= high for knot in given["knots"] or ()):
        raise Misuse(f"a knot is not inside the bounds, {low:g} and {high:g}")
    return low, high


def _extrapolation(x: Array, choice: Any, low: float, high: float) -> str:
    if one_of(choice, "extrapolation", *_EXTRAPOLATIONS) == "raise" and any((x < low) | (x > high)):
        raise Misuse(f"some values are beyond its bounds, {low:g} and {high:g}")
    return str(choice)


@operation("ns", **_LEARNS)
def ns(
    x: Any,
    df: Any = None,
    knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    *,
    _state: State,
) -> Any:
    """Return the natural cubic spline basis of R's ``splines::ns``, linear beyond its bounds."""
    from scipy.interpolate import BSpline  # slow to import

    x = column(x)
    if "knots" not in _state:
        if knots is not None and df == len(vector(knots, "knots")) + 1:
            df = None
        given = spline_settings(df, knots, lower_bound, upper_bound)
        (lo, hi), knots = _bounds(x, given, _state), given["knots"]
        if knots is None:
            shares = np.linspace(0, 1, (given["df"] or 1) + 1)[1:-1]
            knots = np.quantile(x[(lo <= x) & (x <= hi)], shares)
        if len(knots) and not lo < min(knots) <= max(knots) < hi:
            raise Misuse("a knot is not inside the bounds; use fewer, or give knots=")
        _state["knots"] = [float(t) for t in (*[lo] * 4, *knots, *[hi] * 4)]
    t = _state["knots"]
    ends, basis = np.array([t[0], t[-1]]), np.eye(len(t) - 4)[:, 1:]
    # Keep the combinations of B-splines that have no curvature at either end.
    natural = np.linalg.qr(BSpline(t, basis, 3)(ends, nu=2).T, mode="complete")[0][:, 2:]
    spline, inside = BSpline(t, basis @ natural, 3), np.clip(x, *ends)
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return FactorValues(values, column_names=tuple(str(j + 1) for j in range(values.shape[1])))


@operation("bs", **_LEARNS)
def bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    include_intercept: Any = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    extrapolation: Any = "extend",
    *,
    _state: State,
) -> Any:
    """Return a B-spline basis."""
    x, given = column(x), spline_settings(df, knots, lower_bound, upper_bound)
    degree = whole(degree, "the degree", 0, limits.SPLINE_DEGREE)
    constant = switch(include_intercept, "include_intercept")
    if given["df"] is not None and given["df"] < degree + constant:
        raise Misuse(f"df must be at least {degree + constant}, for degree {degree}")
    given["extrapolation"] = _extrapolation(x, extrapolation, *_bounds(x, given, _state))
    return TRANSFORMS["bs"](x, degree=degree, include_intercept=constant, _state=_state, **given)


def _cubic(name: str, centred: bool) -> Operation:
    """Make a cubic regression spline. Without an intercept, it must span the constant itself."""

    def spline(
        x: Any,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
        constraints: Any = "center" if centred else None,
        extrapolation: Any = "extend",
        *,
        _state: State,
    ) -> Any:
        x, given = column(x), spline_settings(df, knots, lower_bound, upper_bound)
        if df is None and knots is None:
            raise Misuse("give df or knots")
        if name != "cc" and constraints is None and given["df"] == 1:
            raise Misuse("df must be at least 2")
        given["extrapolation"] = _extrapolation(x, extrapolation, *_bounds(x, given, _state))
        if "constraints" in _state:
            constraints = None
        return TRANSFORMS[name](x, constraints=constraints, _state=_state, **given)

    return Operation(name if centred else f"uncentred {name}", spline, **_LEARNS)


CENTRED = {name: _cubic(name, True) for name in ("cr", "cs", "cc")}
UNCENTRED = {name: _cubic(name, False) for name in CENTRED}


def _edges(x: pd.Series, bins: Any, state: State) -> Any:
    """Return the limits of some bands, which are learned if only their number is given."""
    if not pd.api.types.is_list_like(bins):
        count = whole(bins, "the number of bands", 1, limits.COEFFICIENTS)
        return state.get("edges", count)
    whole(len(bins), "the number of limits", 1, limits.COEFFICIENTS)
    edges = items(bins, "the limits")
    if isinstance(edges[0], pd.Interval):
        return pd.IntervalIndex(edges)
    if kind(x) != "dates":
        vector(edges, "the limits")
    if any(a > b for a, b in pairwise(edges)):
        raise Misuse("the limits of the bands must rise")
    return edges


def _measurement(x: Any) -> pd.Series:
    return series(x if kind(x) == "dates" else numbers(x))


def _band_labels(labels: Any, edges: Any) -> Any:
    if labels is None or labels is False:
        return labels
    labels, bands = items(labels, "labels"), edges if isinstance(edges, int) else len(edges) - 1
    if any(isinstance(label, tuple) for label in labels):
        raise Misuse("labels must be text or numbers")
    if len(labels) > bands:
        raise Misuse(f"there are {len(labels)} labels for {bands} bands")
    return labels


@operation("pandas.cut", exact=True, learns=True)
def pandas_cut(
    x: Any,
    bins: Any,
    right: Any = True,
    labels: Any = None,
    *,
    precision: Any = 3,
    include_lowest: Any = False,
    duplicates: Any = "raise",
    ordered: Any = True,
    _state: State,
) -> Any:
    """Return ``pandas.cut``."""
    x = _measurement(x)
    edges = _edges(x, bins, _state)
    bands, found = pd.cut(
        x,
        edges,
        switch(right, "right"),
        _band_labels(labels, edges),
        retbins=True,
        precision=whole(precision, "precision", -20, 20),
        include_lowest=switch(include_lowest, "include_lowest"),
        duplicates=one_of(duplicates, "duplicates", "raise", "drop"),
        ordered=switch(ordered, "ordered"),
    )
    if isinstance(edges, int):
        _state["edges"] = pd.Index(found).tolist()
    return bands


@operation("pandas.qcut", exact=True, learns=True)
def pandas_qcut(
    x: Any,
    q: Any,
    labels: Any = None,
    *,
    precision: Any = 3,
    duplicates: Any = "raise",
    _state: State,
) -> Any:
    """Return ``pandas.qcut``, at the quantiles of the fitted rows."""
    if "edges" not in _state:
        if not pd.api.types.is_list_like(q):
            q = whole(q, "the number of bands", 1, limits.COEFFICIENTS)
        edges = pd.qcut(_measurement(x), q, False, retbins=True, duplicates="drop")[1]
        if duplicates != "drop" and len(edges) < (q + 1 if isinstance(q, int) else len(q)):
            raise Misuse("some of its quantiles are tied. Pass duplicates='drop' to merge them")
        _state["edges"] = pd.Index(edges).tolist()
    options = {"precision": precision, "include_lowest": True, "duplicates": duplicates}
    return pandas_cut(x, _state["edges"], labels=labels, **options, _state={})


@operation("cut", exact=True, learns=True)
def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    *,
    _state: State,
) -> Any:
    """Return R's ``cut``: bands that are closed on the right, or their numbers from 1."""
    x = _measurement(x)
    if pd.api.types.is_list_like(breaks):
        breaks = sorted(items(breaks, "breaks"))
        if x.dtype == np.float32:  # a value that was typed as a break lies on it
            edges = vector(breaks, "breaks")
            x = x.astype(float).replace(
                dict(zip(edges.astype(np.float32).tolist(), edges, strict=True))
            )
        if include_lowest is True and right is False:
            x = x.mask(x == breaks[-1], breaks[-2])
    bands = pandas_cut(x, breaks, right, labels, include_lowest=include_lowest, _state=_state)
    return bands + 1 if labels is False else bands
