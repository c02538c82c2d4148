"""The covariance of a fit's coefficients, with what it has to withhold and why."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glmstats.arrays import Array, Matrix, row_squares
from glmstats.data.encoders import FormulaEncoder
from glmstats.errors import count, listing
from glmstats.inference import leverage, sandwich
from glmstats.inference.clusters import labelled
from glmstats.inference.coefficients import Location
from glmstats.inference.specification import Specification

if TYPE_CHECKING:
    from glmstats.inference.fit import Fit

_MOST_LOOKED_AT = 128  # coefficients, those of the smallest terms first
_LEAST_COVERAGE = 0.9  # of a 95% interval, below which its clusters are too few


@dataclass(frozen=True)
class Robust:
    """A sandwich.

    Attributes
    ----------
    unseen : ndarray, optional
        A direction among those that one row or one cluster determines.
    caveats : list of str
        Which intervals cover too seldom.
    """

    root: Matrix
    unseen: Array | None
    caveats: list[str]


def parameters_of(spec: Specification, columns: Array) -> Array:
    """Return the parameters that multiply some columns of X."""
    loadings, p = spec.loadings, len(spec.encoder.names)
    at = loadings.entries[: loadings.slopes.shape[1] * p].reshape(loadings.slopes.shape[1], p)
    at = np.unique(at[:, columns])
    return at[at >= 0]


def _slopes(spec: Specification, known: Array, variances: Array) -> list[int]:
    """Return the known parameters that are worth a look, or else a lone intercept.

    The smallest terms come first and, within a term, the least precise, as a rare level is.
    """
    intercept, asked = spec.encoder.intercept, list[int]()
    for at in sorted(spec.encoder.terms.values(), key=len)[:_MOST_LOOKED_AT]:
        if len(spec.encoder.terms) == 1 or not (intercept and at.tolist() == [intercept[0]]):
            own = parameters_of(spec, at)
            own = own[known[own]]
            room = _MOST_LOOKED_AT - len(asked)
            asked += sorted(own[np.argsort(-variances[own])[:room]].tolist())
    return asked


def _few_clusters(names: list[str], effective: Array, sizes: tuple[int, ...]) -> list[str]:
    """Name the coefficients that rest on so few clusters that their intervals cover too seldom."""
    covers = np.array(
        [leverage.coverage(n, G, min(sizes) - 1) for n, G in zip(effective, sizes, strict=True)]
    )
    if not len(few := np.flatnonzero(covers.min(axis=0) < _LEAST_COVERAGE)):
        return []
    way, j = np.unravel_index(np.nanargmin(covers), covers.shape)
    return [
        f"Only a few clusters determine {listing((names[i] for i in few), 5)}: in effect "
        f"{effective[way, j]:.1f} of {count(sizes[way], 'group')} for {names[j]!r}, whose 95% "
        f"interval will cover about {covers[way, j]:.0%} of the time. Average each cluster's "
        "rows into one, and fit those without clusters; or cluster at a finer level, if that is "
        "where the rows depend on one another."
    ]


def _window(fit: "Fit") -> int:
    """Return how many rows after a row are not independent of it, unless rows are repeated."""
    lags = (fit.options.cov_kwds or {}).get("maxlags", 0)
    return 0 if "freq_weights" in fit.spec.beside else int(lags)


def _few_rows(names: list[str], effective: Array, fit: "Fit") -> list[str]:
    """Name the coefficients that rest on so few rows that no sandwich can tell their variance."""
    fewest = 3.5 if fit.cov_type == "HC3" else 5.5  # at which an interval covers 87%
    if not len(few := np.flatnonzero(effective < fewest)):
        return []
    j = np.nanargmin(effective)
    own = "cov_type='nonrobust'" + ", scale='X2'" * fit.spec.uncounted
    pooled = "" if fit.is_sampled else f"; or, if the variance function holds, use {own}"
    units, remedy = "rows", "Merge rare levels, or transform a column with outliers"
    if _window(fit):
        units, remedy = "runs of maxlags + 1 rows", "Use fewer lags"
    return [
        f"Only a few {units} determine {listing((names[i] for i in few), 5)}: in effect "
        f"{effective[j]:.1f} for {names[j]!r}. A robust interval from so few covers too seldom. "
        f"{remedy}{pooled}."
    ]


def robust(fit: "Fit", meat: sandwich.Meat) -> Robust:
    """Return the sandwich with this meat, and find what it cannot see."""
    to_user, R = fit.solution.basis.to_user, fit.inverse_root(fit.information)
    root, is_singular = sandwich.sandwich_root(R, meat.matrix, to_user(R))
    R = R if fit.information == "expected" else fit.inverse_root("expected")
    if not (R.shape[1] and np.isfinite(row_squares(R)).all()):
        return Robust(root, None, [])
    rows, groups = fit.goodness.rows, (fit.options.cov_kwds or {}).get("groups")
    clusters = None if groups is None else labelled(fit.sample, rows.objective.source, groups)
    shares = leverage.Shares(rows, clusters, not (meat.sizes or fit.is_sampled), R, to_user(R))
    unit_variances = row_squares(shares.to_user)
    # At a maximum, the scores along such a direction are all 0, so a meat of full rank has none.
    at_maximum = not fit.options.firth and fit.options.tol <= 1e-7
    is_noise = row_squares(abs(root)).sum() < 1e-8 * fit.scale * unit_variances.sum()
    is_sound = at_maximum and not (is_singular or is_noise) and len(meat.sizes) <= 1
    unseen = None if is_sound else shares.unseen()
    known = np.isfinite(fit.location.values()) & (unit_variances > 0)
    for direction in (unseen, fit.withheld):
        known &= direction is None or direction == 0
    if not (asked := _slopes(fit.spec, known, unit_variances)):
        return Robust(root, unseen, [])
    if lags := _window(fit):
        runs = rows.objective.source.map(partial(leverage.runs, length=lags + 1))
        shares = replace(shares, clusters=runs)
    names, effective = [fit.spec.names[j] for j in asked], shares.effective_clusters(asked)
    if meat.sizes:
        return Robust(root, unseen, _few_clusters(names, effective, meat.sizes))
    return Robust(root, unseen, _few_rows(names, effective[0], fit))


def absorbed(spec: Specification, location: Location) -> dict[str, str]:
    """Return each term with a column that is constant within a later, larger one, and that one.

    It is a level of the factor that is dropped as aliased, but it is the smaller term whose
    coefficient then means nothing: it only stands in for that level.
    """
    encoder, null = spec.encoder, location.null
    if null is None or not isinstance(encoder, FormulaEncoder):
        return {}
    factors, found = encoder.structure.factors, dict[str, str]()
    aliased = np.isin(np.arange(null.shape[0]), location.aliased)
    for name, columns in encoder.terms.items():
        own = parameters_of(spec, columns)
        if aliased[own].any() and any(encoder.factors[f].levels for f in factors[name]):
            directions = np.flatnonzero(row_squares(null[own[aliased[own]]].T))
            moved = (row_squares(null[:, directions]) > 0) & ~aliased
            for other, at in encoder.terms.items():
                is_apart = not set(factors[other]) <= set(factors[name]) and len(at) < len(columns)
                if is_apart and moved[parameters_of(spec, at)].any():
                    found.setdefault(other, name)
    return dict(sorted(found.items(), key=lambda item: len(encoder.terms[item[0]])))
