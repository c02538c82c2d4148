"""Where to begin: a point with valid means and, for many rows, a fit to a few of them."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, add_diagonal
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import RowTerms
from glmstats.linalg.factorisation import factorise
from glmstats.solver import boundaries
from glmstats.solver.curvature import Curvature
from glmstats.solver.newton import newton
from glmstats.solver.objective import Objective
from glmstats.solver.passes import Passes
from glmstats.solver.penalty import Penalty

PILOT_ROWS = 50_000
_PRIOR_ROWS = 4  # with fewer, the rare levels of a factor start far off


class InfeasibleError(InputError):
    """No parameters give every row a valid mean."""


def across_poles(f: Objective, x: Array) -> Array:
    """Return the first step of classical IRLS, from μ = y, if it is better than ``x``.

    A start with one mean for all rows has them all on one side of a pole in the link.
    """
    prepared = f.predictor.prepare(f.theta(x))

    def regression(block: Block) -> tuple[Block, RowTerms]:
        usable = np.isfinite(target := f.family.link(block.y))
        target = np.where(usable, target, f.eta0[0])[None]
        W = f.family.weight(block.y, target, block.weights) * usable
        return block, RowTerms(0.0, W * (target - f.eta(block, prepared)), W)

    q = f.pull(f.accumulate(f.source, regression))
    factor = factorise(add_diagonal(q.information, 1e-12 * q.mass / f.rows * f.x_scale**2))
    other = x if factor is None else x + factor.solve(q.score)
    return other if f(other).loss < f(x).loss else x


def valid_start(f: Objective) -> Array:
    """Return the x whose η is nearest to η₀, among those that keep off the boundaries."""
    x, k, j = np.zeros(f.size), *f.predictor.pairs
    prepared = f.predictor.prepare(f.theta(x))

    def least_squares(block: Block) -> tuple[Block, RowTerms]:
        residual = f.eta0[:, None] - f.predictor.eta(block, prepared)
        return block, RowTerms(0.0, residual, np.outer(k == j, np.ones(len(block))))

    q = f.pull(f.accumulate(f.source, least_squares))
    factor = factorise(add_diagonal(q.information, 1e-10 * f.rows * f.x_scale**2))
    assert factor is not None
    nearest = factor.whiten(q.score)
    for margin in (0.5, 1e-2, 1e-4, 1e-8):
        active_set, z = None, nearest
        for _ in range(200):
            if (
                active_set := boundaries.extend(active_set, f, x, factor.colour(z), margin)
            ) is None:
                if f(factor.colour(z)).loss < np.inf:
                    return factor.colour(z)
                break
            if (projected := active_set.project(factor, x, nearest)) is None:
                break
            z = projected
    raise InfeasibleError(
        f"No coefficients give every row a valid mean for the {f.family.name} family with the "
        f"{f.family.link.name} link. Add an intercept, check the offset, or use another link."
    )


class Pilot(NamedTuple):
    """A rough fit to a fraction of the rows.

    Attributes
    ----------
    ceiling : float
        If the loss of all the rows is above this at ``x``, some that the fraction lacks, such as
        outliers, are far off. Newton's steps would take one unit of η at a time to fetch them.
    """

    x: Array
    curvature: Curvature | None
    ceiling: float


def thinned(f: Objective) -> Objective | None:
    """Return the objective of a fraction of the rows, if they are so many that it will help."""
    k = min(16, f.rows // max(4000, 25 * f.size))
    if k < 4 or f.rows < PILOT_ROWS or f.family.is_quadratic:
        return None
    if f.predictor.layout.size <= 1 and not f.offset_size:  # the start is the answer already
        return None
    if f.source.streams:  # the fraction is held in memory, so it must not grow with the rows
        k = max(k, f.rows // max(500_000, 100 * f.size))
    few = f.on(f.source.thin(k), f.n / k, f.rows // k)
    return replace(few, penalty=f.penalty and f.penalty / k, adjustment=None)


def pilot(f: Objective, x: Array, few: Objective | None) -> Pilot | None:
    """Fit a fraction of the rows roughly. The start may be poor, never the answer."""
    if few is None:
        return None
    k, prepared = round(f.n / few.n), f.predictor.prepare(f.theta(x))

    def weight(block: Block) -> float:
        W = f.family.weight(block.y, f.eta(block, prepared), block.weights)
        return float(W[0].sum())

    # A few rows' worth of prior keeps levels that the fraction misses, or separates, in place.
    prior = Penalty.diagonal(
        _PRIOR_ROWS * few.source.sum(weight) / few.rows * f.scale**2, centre=f.theta(x)
    )
    few, last = replace(few, penalty=prior if few.penalty is None else few.penalty + prior), None
    for last in islice(newton(few, x, 0.0, Passes(few, first="expected")), 12):
        if last.step.decrement < f.size**0.5 or last.stuck:
            break
    if last is None or not (own := last.step.curvature).exact:
        return None
    # Its information stands in well for the whole, except on the rare levels of a factor.
    curvature = Curvature.of(own.factor.times(k), k * own.mass, rate=2 * (f.size / few.rows) ** 0.5)
    is_useful = not (f.predictor.layout.codings or f.source.streams)
    ceiling = k * (last.loss + abs(last.loss))
    return Pilot(last.x + last.step.d, curvature if is_useful else None, ceiling)
