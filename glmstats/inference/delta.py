"""The delta method for a function that the user writes: var f(θ̂) ≈ GVGᵀ, with G = ∂f/∂θ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import EPS, Array, dense, row_squares
from glmstats.caching import cached_property
from glmstats.errors import InputError
from glmstats.fitted.driver import shaped
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.wald import explain_gaps
from glmstats.solver.separation import Cone
from glmstats.uncertainty.estimate import Estimate

_HALVINGS = 40
_ORDER = 4
_DISTANCES = 2.0 ** np.arange(5, 31)  # how far coefficients are sent in search of a limit
_SETTLED = 1e-10
_TURNS = 20


def flatten(result: Any) -> tuple[Array, list[Any]]:
    """Return the numbers that a user's function gave, and a name for each."""
    if isinstance(result, Mapping):
        result = pd.Series(result)
    try:
        values = np.array(result, dtype=float).ravel(order="F")
    except (TypeError, ValueError):
        values = np.empty(0)
    if result is None or not values.size:
        raise InputError(f"The function must return one or more numbers, not {result!r}.")
    if isinstance(result, pd.DataFrame):
        return values, [(column, row) for column in result.columns for row in result.index]
    if isinstance(result, pd.Series):
        return values, list(result.index)
    return values, ["f"] if np.ndim(result) == 0 else [f"f{i}" for i in range(len(values))]


def derivative(f: Callable[[float], Array], value: Array, h: float) -> Array:
    """Return f′(0) by Richardson's extrapolation of central differences, with steps from h down.

    Each entry takes the extrapolation whose estimated error, rounding included, is least. So a
    first step that crosses a pole, or leaves the function's domain, does no harm.
    """
    best, error, above = np.full(len(value), np.nan), np.full(len(value), np.inf), list[Array]()
    for _ in range(_HALVINGS):
        up, down = f(h), f(-h)
        row, noise = [(up - down) / (2 * h)], EPS * (np.abs(up) + np.abs(down)) / h
        if not above and np.array_equal([up, down], [value, value], equal_nan=True):
            return np.zeros(len(value))
        for k, coarse in enumerate(above[:_ORDER], start=1):
            row.append(row[-1] + (row[-1] - coarse) / (4**k - 1))
            change = np.maximum(np.abs(row[-1] - row[-2]), np.abs(row[-1] - coarse)) + noise
            # Far beyond a pole the differences are small and smooth too, but not relatively so.
            relative = np.where(row[-1] == 0, 0.0, change / np.abs(row[-1]))
            best, error = np.where(relative < error, row[-1], best), np.fmin(relative, error)
        if ((error < 1e-12) | (noise > error * np.abs(best)) | ~np.isfinite(value)).all():
            break
        above, h = row, h / 2
    return best


@dataclass(frozen=True)
class _Function:
    """The user's function, of a plain vector. It gives ``size`` numbers, NaN outside its domain."""

    fit: FittedModel
    function: Callable[[Any], Any]
    size: int

    def __call__(self, theta: Array) -> Array:
        try:
            return flatten(self.function(shaped(self.fit.spec, theta.copy())))[0]
        except (ArithmeticError, ValueError):
            return np.full(self.size, np.nan)

    @cached_property
    def point(self) -> Array:
        """The reported parameters, with finite values for those that separation sends off."""
        point = self.fit.location.point.copy()
        point[self.fit.location.aliased] = np.nan
        return point

    def gradient(self, theta: Array) -> Array:
        """Return ∂f/∂θ."""
        value, point = self(theta), self.fit.location.point
        se = np.nan_to_num(np.sqrt(row_squares(abs(self.fit.coefficients.root))))
        G = np.zeros((self.size, len(point)))

        def at(j: int, b: float) -> Array:
            return self(np.r_[theta[:j], b, theta[j + 1 :]])

        for j, b in enumerate(theta):
            if np.isfinite(b):
                # With a power of two as the step, b + h is exact.
                h = 2.0 ** np.floor(np.log2(max(se[j] / 8, abs(b) / 1024) or 1e-3))
                G[:, j] = derivative(lambda t, j=j, b=b: at(j, b + t), value, h)  # type: ignore[misc]
            else:  # it has no slope, and all that matters is whether the value depends on it
                G[:, j] = at(j, point[j] + 1) != value
        return G

    def limit(self, direction: Array) -> tuple[Array, Array]:
        """Return the limits along a ray from the point, or NaN, and how far out each is reached."""
        limits, reached = np.full((2, self.size), np.nan)
        before = self(self.point + _DISTANCES[0] / 2 * direction)
        for distance in _DISTANCES:
            value, waiting = self(self.point + distance * direction), np.isnan(limits)
            settled = np.abs(value - before) < _SETTLED * np.abs(value)
            vanished = (np.abs(value) <= 1e-12 * np.abs(before)) & np.isfinite(before)
            new = waiting & (settled | vanished)
            limits[new], reached[new], before = (value * settled)[new], distance, value
            if not np.isnan(limits).any():
                break
        return limits, reached


def _rays(cone: Cone) -> Iterator[Array]:
    """Yield a direction in which the likelihood rises for ever, and then some near the edges."""
    yield cone.null @ cone.inside
    if (k := len(cone.inside)) == 1:
        return
    turns = np.eye(k) if k <= _TURNS else np.random.default_rng(0).normal(size=(_TURNS, k))
    slack = cone.facets @ cone.inside
    for turn in np.vstack([turns, -turns]) * np.abs(cone.inside).max():
        crowding = (-(cone.facets @ turn) / slack).max(initial=0.2)
        yield cone.null @ (cone.inside + 0.8 / crowding * turn)


def _in_the_limit(f: _Function, cone: Cone, at_infinity: Array) -> tuple[Array, Array]:
    """Return a function's limit as the coefficients run off, and its gradient there.

    The limit must be the same however they run off. The gradient is NaN unless it too settles,
    and so the function is in the end one of the combinations that the other rows determine.
    """
    first, *others = (ray / np.abs(ray).max() for ray in _rays(cone))
    value, reached = f.limit(first)
    for ray in others:
        value[~np.isclose(f.limit(ray)[0], value, rtol=100 * _SETTLED, atol=0)] = np.nan
    root, N = f.fit.coefficients.root, dense(cone.null)
    G, N = np.full((f.size, len(N)), np.nan), N / np.abs(N).max(axis=0)
    for distance in np.unique(reached[np.isfinite(value)]):
        near, far = (f.gradient(f.point + t * first) for t in (distance, 2 * distance))
        se, drift = (np.sqrt(row_squares(abs(A @ root))) for A in (near, far - near))
        level = np.abs(near @ N) <= 1e-6 * (np.abs(near) @ np.abs(N) + se[:, None])
        own = (reached == distance) & (drift < 1e-6 * se) & level.all(axis=1)
        G[own] = near[own]
    # For a limit that is infinite, or as slow as that of 1 / β, take the function's own value.
    start, end = (np.abs(f(f.point + t * first) - at_infinity) for t in _DISTANCES[[0, -1]])
    is_own = np.isnan(reached) & (np.isinf(at_infinity) | (end < 1e-3 * start))
    return np.where(is_own, at_infinity, value), G


def delta_method(fit: FittedModel, f: Callable[[Any], Any], null: Any = 0.0) -> Estimate:
    """Estimate a function of the coefficients, with covariance GVGᵀ where G = ∂f/∂θ.

    Parameters
    ----------
    f : callable
        It gets the coefficients in the shape of `params`, and returns a number, or several
        as a list, an array, a dict or a Series. G is found by extrapolated differences.
    null : float or array-like, default 0
        The values to test against.

    Returns
    -------
    Estimate
        With ``value``, ``se``, ``pvalue``, ``conf_int()``, ``tidy()``, and ``wald()`` for the
        joint test.
    """
    if not callable(f):
        raise InputError(
            "delta_method takes a function of the coefficients, such as "
            f"lambda b: b['x'] / b['z'], not {f!r}."
        )
    theta, location = fit.estimate.value, fit.location
    with np.errstate(all="ignore"):
        value, names = flatten(f(shaped(fit.spec, theta)))
        function = _Function(fit, f, len(value))
        if location.cone is None:
            G = function.gradient(theta)
        else:
            value, G = _in_the_limit(function, location.cone, value)
    null = np.asarray(null, dtype=float)
    if null.size not in (1, len(value)):
        raise InputError(f"null has {null.size} values, but the function has {len(value)}.")
    smooth = np.asarray(np.isfinite(G).all(axis=1))
    coefficients = replace(fit.coefficients, location=replace(location, cone=None))
    estimate = coefficients.smooth(value, np.where(smooth[:, None], G, 0.0), names)
    return explain_gaps(fit, replace(estimate, known=estimate.known & smooth, null=null.ravel()))
