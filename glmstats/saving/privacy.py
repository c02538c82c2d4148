"""Keep the values of single rows out of what leaves the process without them.

Estimates and covariances are sums over all the rows. But the inequalities of a separation, and the
direction of a boundary, are made of the few rows that lie at the edge.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, dense, row_squares, scale_rows
from glmstats.data.sources import Block
from glmstats.errors import InputError, listing
from glmstats.fitted.fitted_model import FittedModel
from glmstats.linalg.cones import counterexample, unit_rows
from glmstats.model.parameters import CONSTANT
from glmstats.parallel import numerics
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Coefficients, Location


def _measured(fit: FittedModel, parameters: Array) -> list[str]:
    """Name the columns of these parameters that hold measurements, and not levels or codes."""
    encoder = fit.spec.encoder
    if fit.rows is None:  # it holds nothing that has not been written out already
        return []
    columns = set(fit.spec.reported.column[parameters].tolist()) - {CONSTANT}
    for side in encoder.sides.values():
        strips = (strip for term in side.strips.values() for strip in term if not strip.numeric)
        columns -= {j for strip in strips for j in strip.position.tolist()}
        columns -= {side.intercept[0]} if side.intercept else set()
    at = sorted(columns)

    def others(block: Block) -> Computed:
        """Count the values that are not codes such as 0 and 1, ±½, or 1 and 2."""
        chunks = (dense(X.matrix()[:, at]) for _, X in block.X.chunks(len(encoder.names)))
        return sum((((2 * x) % 1 != 0) | (np.abs(x) > 2)).sum(axis=0) for x in chunks)

    counts = fit.rows.sample.source.sum(others) if at else []
    return [encoder.names[at[j]] for j in np.flatnonzero(counts)]


def separating_measurements(fit: FittedModel) -> list[str]:
    """Name the columns whose values, in the rows at the edge, a separation is made of."""
    cone = fit.location.cone
    return [] if cone is None else _measured(fit, np.flatnonzero(row_squares(cone.null)))


def refuse_revealing(fit: FittedModel) -> None:
    """Refuse to save a fit that cannot be described without some rows' values."""
    if names := separating_measurements(fit):
        raise InputError(
            f"The outcomes are separated along {listing(names)}, so the file would reveal the "
            "values of the rows that border the gap. Fit with firth=True or a penalty, or put "
            "those columns in bands. To keep the rows on purpose, pickle the results."
        )


def essential(facets: Array) -> Array:
    """Leave out the inequalities that follow from the others: each came from a fitted row."""
    keep = np.ones(len(facets), dtype=bool)
    for i, facet in enumerate(facets):
        keep[i] = False
        keep[i] = not keep.any() or counterexample(facets[keep], facet)[0] is not None
    return facets[keep]


def discreet(fit: FittedModel) -> Coefficients:
    """Return the coefficients, without the rows on a boundary or of leverage 1.

    With the covariance, the direction that is withheld would give those rows back. An arbitrary
    direction among the same parameters withholds their standard errors just as well.
    """
    own = fit.coefficients
    for name in ("withheld", "unseen"):
        direction = getattr(own, name)
        if direction is not None and _measured(fit, np.flatnonzero(moved := direction != 0)):
            arbitrary: dict[str, Any] = {
                name: moved * np.random.default_rng(0).uniform(1, 2, len(moved))
            }
            own = replace(own, root=scale_rows(own.root, 1.0 * ~moved), **arbitrary)
    return own


def _widened(location: Location) -> Location:
    """Return the location with only each coefficient's own limit as its inequalities."""
    cone, values = location.cone, location.values()
    assert cone is not None
    infinite = np.flatnonzero(np.isinf(values))
    facets = unit_rows(dense(cone.null[infinite]) * np.sign(values[infinite])[:, None])
    facets = facets if len(facets) else np.zeros((1, len(cone.inside)))
    return replace(location, cone=Cone(cone.null, facets, cone.inside))


def without_rows(fit: FittedModel) -> FittedModel:
    """Return what a loaded model would be, whatever functions the formula calls."""
    if fit.rows is None:
        return fit
    with numerics():
        location = _widened(fit.location) if separating_measurements(fit) else fit.location
        coefficients = replace(discreet(fit), location=location)
    spec = replace(fit.spec, encoder=fit.spec.encoder.without_rows())
    options = replace(fit.options, cov_kwds=None)
    return replace(
        fit.snapshot(), spec=spec, options=options, location=location, coefficients=coefficients
    )
