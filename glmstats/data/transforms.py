"""The functions that a formula can use without importing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS

from glmstats.arrays import Array


@dataclass(frozen=True)
class Levels:
    """Values that are to be read as levels: what `C` returns."""

    values: Any
    contrasts: Any = None
    levels: Sequence[Any] | None = None


def C(data: Any, contrasts: Any = None, *, levels: Sequence[Any] | None = None) -> Levels:
    """Treat ``data`` as a factor, with the given contrasts and order of levels."""
    return Levels(data, contrasts, levels)


def _stateful(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function as formulaic does: it keeps what it learns in its ``_state`` argument."""
    vars(transform)["__is_stateful_transform__"] = True
    return transform


def _with_defaults(name: str, **defaults: Any) -> Any:
    def transform(x: Any, *args: Any, _state: dict[str, Any], **options: Any) -> Any:
        x = np.asarray(x, dtype=float)
        return TRANSFORMS[name](x, *args, _state=_state, **{**defaults, **options})

    return _stateful(transform)


@_stateful
def ns(
    x: Array,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    _state: Any = None,
) -> Any:
    """Return the natural cubic spline basis of R's ``splines::ns``, linear beyond its bounds."""
    from scipy.interpolate import BSpline  # slow to import

    x = np.asarray(x, dtype=float)
    if "knots" not in _state:
        lo = x.min() if lower_bound is None else lower_bound
        hi = x.max() if upper_bound is None else upper_bound
        if knots is None:
            knots = np.quantile(x[(lo <= x) & (x <= hi)], np.linspace(0, 1, (df or 1) + 1)[1:-1])
        if len(knots) and not lo < min(knots) <= max(knots) < hi:
            raise ValueError("a knot is not inside the bounds; use fewer, or give `knots`")
        _state["knots"] = [float(t) for t in (*[lo] * 4, *sorted(knots), *[hi] * 4)]
    t = _state["knots"]
    ends, basis = np.array([t[0], t[-1]]), np.eye(len(t) - 4)[:, 1:]
    # Keep the combinations of B-splines that have no curvature at either end.
    natural = np.linalg.qr(BSpline(t, basis, 3)(ends, nu=2).T, mode="complete")[0][:, 2:]
    spline, inside = BSpline(t, basis @ natural, 3), np.clip(x, *ends)
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return FactorValues(values, column_names=tuple(str(j + 1) for j in range(values.shape[1])))


_SHARED = "np log log10 log2 exp exp2 center scale standardize poly contr I"
_CONTRASTS = "Treatment Poly Sum Helmert Diff"
BUILTIN: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in f"{_SHARED} {_CONTRASTS}".split()},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "abs", "sin", "cos", "tan")},
    "exp10": lambda x: 10.0**x,
    "C": C,
    "factor": C,
    "ns": ns,
    "bs": _with_defaults("bs", extrapolation="extend"),
    **{name: _with_defaults(name, constraints="center") for name in ("cr", "cs", "cc")},
}
# Without an intercept, these bases must span the constant themselves.
UNCENTRED = {name: _with_defaults(name) for name in ("cr", "cs", "cc")}
