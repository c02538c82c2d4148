"""A fit's sandwich covariance, with what it has to withhold and why."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glmstats.arrays import Array, Matrix, row_squares
from glmstats.errors import count, listing
from glmstats.model.specification import Specification
from glmstats.model.terms import Terms
from glmstats.uncertainty import leverage, sandwich
from glmstats.uncertainty.clusters import labelled

if TYPE_CHECKING:
    from glmstats.fitted.fit import Fit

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


def _slopes(spec: Specification, known: Array, variances: Array) -> list[int]:
    """Return the known parameters that are worth a look, or else a lone intercept.

    The smallest terms come first and, within a term, the least precise, as a rare level is.
    """
    terms, asked = Terms(spec), list[int]()
    by_size = sorted(terms.names or terms.all, key=lambda name: len(terms.all[name].columns))
    for term in by_size[:_MOST_LOOKED_AT]:
        own = terms.parameters([term])
        own, room = own[known[own]], _MOST_LOOKED_AT - len(asked)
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
    return 0 if "freq_weights" in fit.spec.roles else int(lags)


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


def sandwiched(fit: "Fit", meat: sandwich.Meat, withheld: Array | None) -> Robust:
    """Return the sandwich with this meat, and find what it cannot see."""
    to_user, R = fit.report, fit.inverse_root(fit.information)
    root, is_singular = sandwich.sandwich_root(R, meat.matrix, T := to_user(R))
    if fit.information != "expected":
        T = to_user(R := fit.inverse_root("expected"))
    if not (R.shape[1] and np.isfinite(row_squares(R)).all()):
        return Robust(root, None, [])
    rows, groups = fit.goodness.rows, fit.options.groups
    clusters = None if groups is None else labelled(fit.sample, rows.objective.source, groups)
    shares = leverage.Shares(rows, clusters, not (meat.sizes or fit.is_sampled), R, T)
    unit_variances = row_squares(T)
    # At a maximum, the scores along such a direction are all 0, so a meat of full rank has none.
    at_maximum = not fit.options.firth and fit.options.tol <= 1e-7
    is_noise = row_squares(abs(root)).sum() < 1e-8 * fit.scale * unit_variances.sum()
    is_sound = at_maximum and not (is_singular or is_noise) and len(meat.sizes) <= 1
    unseen = None if is_sound else shares.unseen()
    known = np.isfinite(fit.location.values()) & (unit_variances > 0)
    for direction in (unseen, withheld):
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
