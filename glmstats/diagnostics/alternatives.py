"""What a linear predictor may leave out: another link, a curve, or a slope for each cut point.

Each alternative spans the same space, with the model, however the model is spelt. Whatever is
raised to a power is centred first, or rounding would hide the curve of a column far from zero.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.data.sources import Block
from glmstats.diagnostics.added import Probe, Score, score_tests, single_test
from glmstats.diagnostics.observations import (
    column_sums,
    design_columns,
    require_interior,
    require_residuals,
)
from glmstats.diagnostics.term_columns import margins, measurements, slope_terms, user_predictor
from glmstats.errors import NotApplicableError
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.model.parameters import ALL
from glmstats.parallel import numerics
from glmstats.uncertainty.estimate import Test

WIDEST = 120  # the most columns that one check tries adding


def _centre(fit: Fit, values: Callable[[Block], Array]) -> Computed:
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


def constant_probe(fit: FittedModel) -> Probe:
    """Return the alternative that adds an intercept to each of the first equation's predictors."""
    directions = user_predictor(fit).directions(0)
    return Probe("1", len(directions), lambda block: _along(directions, np.ones((1, len(block)))))


def spans_constant(fit: Fit) -> bool:
    """Say whether the model has an intercept, or columns that add up to one."""
    explicit = fit.spec.encoder.intercept is not None
    return explicit or not score_tests(fit, [constant_probe(fit)], leverage=False)[0].df


def _power(z: Array, centre: Array, degree: int, shifts: bool) -> Computed:
    """Return z to a power, less lower powers. They include the constant only if ``shifts``."""
    return (z - centre * shifts) * (z - centre) ** (degree - 1)


def predictor_without_offset(fit: Fit) -> Callable[[Block], Array]:
    """Return the function for the part of η that was estimated, finite even under separation."""
    predictor, K = fit.goodness.rows.objective.predictor, fit.family.K
    prepared = predictor.prepare(fit.goodness.rows.theta)
    return lambda block: predictor.change(block.X, prepared)[:K]


def squared_predictor(fit: Fit) -> Probe:
    """Return Pregibon's alternative to the link, η + γη², where η leaves out any offset.

    So a count with its exposure has the alternative of the rate. Unordered classes have one γ for
    each choice of the reference class.
    """
    eta, shifts = predictor_without_offset(fit), spans_constant(fit)
    first, centre = fit.spec.reported.equations[0], _centre(fit, eta)[:, None]
    if first.size == 1 or first.cuts:  # cut points share their slopes, and so a centre
        own, middle = np.arange(len(centre))[:, None] < first.size, centre[: first.size].mean()
        return Probe("link", 1, lambda block: own * _power(eta(block), middle, 2, shifts)[None])

    def log_odds(eta: Array) -> Computed:
        each = np.pad(eta, ((1, 0), (0, 0)))
        return each - each[:, None]  # by reference, class and row

    def columns(block: Block) -> Array:
        Z = _power(log_odds(eta(block)), log_odds(centre), 2, shifts)
        return Z[:, 1:] - Z[:, :1]

    return Probe("link", first.size + 1, columns)


def link_test(fit: Fit) -> Test:
    """Test the link, by the score test for γ = 0 in g(μ) = η + γη² (Pregibon, 1980).

    η leaves out any offset, so a count with its exposure has the test of the rate. Three or
    more unordered classes have a γ for each choice of the reference.

    It uses the fit's dispersion, and F if `use_t`. With a sandwich covariance, the variance of
    the score comes from the rows or clusters, and HC2 and HC3 both divide by 1 − h.
    """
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


class _Polynomial(NamedTuple):
    """The columns that supply a variable's powers, by degree, and the test of the next power."""

    powers: list[frozenset[int]]
    next_power: Score

    @property
    def columns(self) -> frozenset[int]:
        return frozenset().union(*self.powers)


def _polynomials(fit: Fit) -> dict[str, _Polynomial]:
    """Try each measurement's square, then its cube if the model holds the square, and so on."""
    directions, found = user_predictor(fit).directions(0), measurements(fit)
    names = _affordable(dict.fromkeys(found, len(directions)))
    if not names:
        return {}
    means = _centre(fit, partial(column_sums, groups=[found[name].columns for name in names]))
    centres, shifts = dict(zip(names, means, strict=True)), spans_constant(fit)
    numeric = {j for name in found for j in fit.spec.encoder.terms.get(name, ())}

    def probe(name: str, degree: int) -> Probe:
        groups, centre = [found[name].columns], centres[name]

        def columns(block: Block) -> Array:
            return _along(directions, _power(column_sums(block, groups), centre, degree, shifts))

        return Probe(name, len(directions), columns)

    powers, last = {name: [frozenset(found[name].columns)] for name in names}, {}
    while names:
        probes, names = [probe(name, len(powers[name]) + 1) for name in names], []
        for score in score_tests(fit, probes, fit.is_robust):
            last[score.name] = score
            if more := (score.held_by & numeric).difference(*powers[score.name]):
                powers[score.name].append(more)
                names.append(score.name)
    # The first column of a spline is not the variable, and the model has none of its powers.
    whole = (name for name in powers if len(powers[name]) >= found[name].width)
    return _without_powers({name: _Polynomial(powers[name], last[name]) for name in whole})


def _without_powers(polynomials: dict[str, _Polynomial]) -> dict[str, _Polynomial]:
    """Leave out what is a power of another: its own square depends on the variable's origin."""
    kept: dict[str, _Polynomial] = {}
    for name in sorted(polynomials, key=lambda name: -len(polynomials[name].powers)):
        if not any(polynomials[name].powers[0] <= other.columns for other in kept.values()):
            kept[name] = polynomials[name]
    return kept


def curves(fit: Fit) -> list[Score]:
    """Test, for each numeric variable, the lowest power of it that the model does not hold."""
    return [polynomial.next_power for polynomial in _polynomials(fit).values()]


def terms_within(fit: Fit) -> dict[str, list[str]]:
    """Return, for each term, those without which its meaning depends on codings and origins.

    They are the margins of an interaction, and the lower powers of a power.
    """
    terms = slope_terms(fit)
    within = {term: margins(fit, term) for term in terms}
    owner = {j: term for term, at in terms.items() for j in at.tolist()}
    for polynomial in _polynomials(fit).values():
        ladder = list(dict.fromkeys(owner[j] for at in polynomial.powers for j in sorted(at)))
        for degree, term in enumerate(ladder):
            within[term] += ladder[:degree]
    return within


def unequal_slopes(fit: Fit) -> list[Score]:
    """Test a slope for each cut point, for each term that has one for all.

    A term is freed together with the `terms_within` it.
    """
    table, terms, directions = fit.spec.reported, slope_terms(fit), np.eye(fit.family.K)[1:]
    common = table.column[(table.predictor == ALL) & (table.equations[0].size > 1)]
    shared = [name for name, at in terms.items() if len(at) and np.isin(at, common).all()]
    if not (shared and len(directions)):
        return []
    within = terms_within(fit)
    freed = {name: np.concatenate([terms[t] for t in (*within[name], name)]) for name in shared}
    names = _affordable({name: len(at) * len(directions) for name, at in freed.items()})
    if not names:
        return []
    used = np.unique(np.concatenate([freed[name] for name in names]))
    centres = np.zeros(len(fit.spec.encoder.names))
    centres[used] = _centre(fit, partial(design_columns, columns=used))

    def probe(name: str, at: Array) -> Probe:
        def columns(block: Block) -> Array:
            return _along(directions, design_columns(block, at) - centres[at, None])

        return Probe(name, len(at) * len(directions), columns)

    return score_tests(fit, [probe(name, freed[name]) for name in names], fit.is_robust)
