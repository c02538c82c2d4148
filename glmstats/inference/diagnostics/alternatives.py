"""What a linear predictor may leave out: another link, a curve, or a slope for each cut point.

Each alternative spans the same space, with the model, however the model is spelt. Whatever is
raised to a power is centred first, or rounding would hide the curve of a column far from zero.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.inference.diagnostics.added import Probe, Score, score_tests, single_test
from glmstats.inference.diagnostics.rows import (
    NotApplicableError,
    design_columns,
    require_interior,
    require_residuals,
)
from glmstats.inference.diagnostics.terms import margins, measurements, slope_terms, user_predictor
from glmstats.inference.estimate import Test
from glmstats.inference.fit import Fit
from glmstats.parallel import numerics

WIDEST = 120  # the most columns that one check tries adding


def _centre(fit: Fit, values: Callable[[Block], Array]) -> Array:
    """Return the means of some values along their last axis, weighted by information."""
    rows = fit.goodness.rows

    def sums(block: Block) -> tuple[Array, Array]:
        W = np.einsum("mkk->m", rows.weight(block))
        return block.total(values(block) * W), block.total(W)

    with numerics():
        total, weight = rows.objective.source.sum(sums)
    return total / (weight or 1.0)


def _along(directions: Array, values: Array) -> Array:
    """Return Z for some values, (columns, rows), each added along each direction of η."""
    Z = values[:, None, None] * directions[:, :, None]
    return Z.reshape(-1, *Z.shape[2:])


def _slope_directions(fit: Fit) -> Array:
    return fit.spec.loadings.slopes[: fit.family.K].T


def constant_probe(fit: Fit) -> Probe:
    """Return the alternative that adds an intercept to each linear predictor."""
    directions = _slope_directions(fit)
    return Probe("1", len(directions), lambda block: _along(directions, np.ones((1, len(block)))))


def spans_constant(fit: Fit) -> bool:
    """Say whether the model has an intercept, or columns that add up to one."""
    explicit = fit.spec.encoder.intercept is not None
    return explicit or not score_tests(fit, [constant_probe(fit)], leverage=False)[0].df


def _power(z: Array, centre: Array, degree: int, shifts: bool) -> Array:
    """Return z to a power, less lower powers. They include the constant only if ``shifts``."""
    return (z - centre * shifts) * (z - centre) ** (degree - 1)


def predictor_without_offset(fit: Fit) -> Callable[[Block], Array]:
    """Return the function for the part of η that was estimated, finite even under separation."""
    predictor, K = fit.goodness.rows.objective.predictor, fit.family.K
    bound = predictor.bind(fit.goodness.rows.theta)
    return lambda block: predictor.eta(block.X, bound)[:K]


def squared_predictor(fit: Fit) -> Probe:
    """Return Pregibon's alternative to the link, η + γη², where η leaves out any offset.

    So a count with its exposure has the alternative of the rate. Unordered classes have one γ for
    each choice of the reference class.
    """
    family, eta, shifts = fit.family, predictor_without_offset(fit), spans_constant(fit)
    centre = _centre(fit, eta)[:, None]
    if family.K == 1 or family.link.ordered:  # the cut points share their slopes, and so a centre
        return Probe("link", 1, lambda block: _power(eta(block), centre.mean(), 2, shifts)[None])

    def log_odds(eta: Array) -> Array:
        each = np.pad(eta, ((1, 0), (0, 0)))
        return each - each[:, None]  # by reference, class and row

    def columns(block: Block) -> Array:
        Z = _power(log_odds(eta(block)), log_odds(centre), 2, shifts)
        return Z[:, 1:] - Z[:, :1]

    return Probe("link", family.K + 1, columns)


def link_test(fit: Fit) -> Test:
    """Test the link by the score for η²."""
    require_interior(fit, "The link test")
    require_residuals(fit, "The link test")
    if (test := single_test(fit, "Link", squared_predictor(fit))) is None:
        raise NotApplicableError(
            "This model gives the same fit under any link, since it has a parameter for each "
            "distinct mean or separates every row. There is no link to test."
        )
    return test


def _affordable(widths: dict[str, int]) -> list[str]:
    """Return the terms, in order, whose added columns are together few enough."""
    fitting = {name: width for name, width in widths.items() if width <= WIDEST}
    ends = np.cumsum(list(fitting.values()))
    return [name for name, end in zip(fitting, ends, strict=True) if end <= WIDEST]


def _centred_columns(fit: Fit, columns: Iterable[int]) -> Array:
    """Return the centre of each of some columns of X, in its place among them all."""
    at, centres = np.unique(list(columns)), np.zeros(len(fit.spec.encoder.names))
    centres[at] = _centre(fit, partial(design_columns, columns=at))
    return centres


def curves(fit: Fit) -> list[Score]:
    """Test, for each numeric term, the lowest power of it that the model does not hold.

    That is the square, or the cube if the model has the square, and so on. A column that supplies
    such a power is not tested by itself: its own square would depend on the variable's origin.
    """
    directions, terms = _slope_directions(fit), measurements(fit)
    names = _affordable(dict.fromkeys(terms, len(directions)))
    if not names:
        return []
    first = {name: int(terms[name][0]) for name in names}
    centres, shifts = _centred_columns(fit, first.values()), spans_constant(fit)
    numeric = {j for at in terms.values() for j in at.tolist()}

    def probe(name: str, degree: int) -> Probe:
        at = np.array([first[name]])

        def columns(block: Block) -> Array:
            z = _power(design_columns(block, at), centres[at], degree, shifts)
            return _along(directions, z)

        return Probe(name, len(directions), columns)

    powers, scores, degree = {name: {j} for name, j in first.items()}, [], 2
    while names:
        found, names = score_tests(fit, [probe(n, degree) for n in names], fit.is_robust), []
        for score in found:
            if score.df and len(powers[score.name]) >= len(terms[score.name]):  # not a spline
                scores.append(score)
            elif not score.df and (more := (score.held_by & numeric) - powers[score.name]):
                powers[score.name] |= more
                names.append(score.name)
        degree += 1
    bases = _bases(first, powers)
    return [score for score in scores if score.name in bases]


def _bases(first: dict[str, int], powers: dict[str, set[int]]) -> set[str]:
    """Return the terms that are not a power of another, given the columns of each one's powers."""
    bases, taken = set(), set[int]()
    for name in sorted(first, key=lambda name: -len(powers[name])):
        if first[name] not in taken:
            bases.add(name)
            taken |= powers[name]
    return bases


def unequal_slopes(fit: Fit) -> list[Score]:
    """Test a slope for each cut point, for each term that has one for all.

    An interaction is freed with the terms within it, since what it means alone depends on coding.
    """
    grid, terms, directions = user_predictor(fit).grid, slope_terms(fit), np.eye(fit.family.K)[1:]
    freed = {
        name: np.concatenate([terms[term] for term in (*margins(fit, name), name)])
        for name, at in terms.items()
        if len(directions) and len(at) and (grid[:, at] == grid[0, at]).all()
    }
    names = _affordable({name: len(at) * len(directions) for name, at in freed.items()})
    if not names:
        return []
    centres = _centred_columns(fit, (j for name in names for j in freed[name]))

    def probe(name: str, at: Array) -> Probe:
        def columns(block: Block) -> Array:
            return _along(directions, design_columns(block, at) - centres[at, None])

        return Probe(name, len(at) * len(directions), columns)

    return score_tests(fit, [probe(name, freed[name]) for name in names], fit.is_robust)
