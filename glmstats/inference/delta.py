"""The delta method for a function that the user writes: var f(θ̂) ≈ GVGᵀ, with G = ∂f/∂θ."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import EPS, Array, row_squares
from glmstats.errors import InputError
from glmstats.inference.estimate import Estimate
from glmstats.inference.estimation import shaped
from glmstats.inference.fit import Fit
from glmstats.inference.wald import explain_gaps

_HALVINGS = 40
_ORDER = 4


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


def delta_method(fit: Fit, function: Callable[[Any], Any], null: Any) -> Estimate:
    """Estimate a function of the coefficients, to be tested against ``null``."""
    if not callable(function):
        raise InputError(
            "delta_method takes a function of the coefficients, such as "
            f"lambda b: b['x'] / b['z'], not {function!r}."
        )
    spec, theta, point = fit.spec, fit.estimate.value, fit.location.point
    with np.errstate(all="ignore"):
        value, names = flatten(function(shaped(spec, theta)))

        def at(j: int, b: float) -> Array:
            try:
                return flatten(function(shaped(spec, np.r_[theta[:j], b, theta[j + 1 :]])))[0]
            except (ArithmeticError, ValueError):  # the step has left the function's domain
                return np.full(len(value), np.nan)

        se = np.nan_to_num(np.sqrt(row_squares(abs(fit.coefficients.root))))
        G = np.zeros((len(value), len(point)))
        for j, b in enumerate(theta):
            if np.isfinite(b):
                # With a power of two as the step, b + h is exact.
                h = 2.0 ** np.floor(np.log2(max(se[j] / 8, abs(b) / 1024) or 1e-3))
                G[:, j] = derivative(lambda t, j=j, b=b: at(j, b + t), value, h)  # type: ignore[misc]
            else:  # it has no slope, and all that matters is whether the value depends on it
                G[:, j] = at(j, point[j] + 1) != value
    null = np.asarray(null, dtype=float)
    if null.size not in (1, len(value)):
        raise InputError(f"null has {null.size} values, but the function has {len(value)}.")
    smooth: Array = np.isfinite(G).all(axis=1)
    estimate = fit.coefficients.smooth(value, np.where(smooth[:, None], G, 0.0), names)
    known = estimate.known & smooth
    return explain_gaps(
        fit, Estimate(value, estimate.root, known, names, estimate.df, null.ravel())
    )
