"""The model's terms and rows, as the user names them."""

from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array
from glmstats.data.design import Layout
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula.structure import MEAN, Strip
from glmstats.model.terms import Terms
from glmstats.solver.predictor import Predictor


def user_predictor(fit: FittedModel) -> Predictor:
    """Return the map from the user's parameters to η."""
    p = len(fit.spec.encoder.names)
    layout = Layout(np.arange(p), p) if fit.rows is None else fit.rows.sample.layout
    return Predictor(layout, fit.spec.reported, fit.family.pairs)


def slope_terms(fit: FittedModel) -> dict[str, Array]:
    """Return the columns of each term but the intercept."""
    return {
        name: t.columns for name, t in Terms(fit.spec).all.items() if t.factors and not t.equation
    }


def variables(fit: FittedModel) -> dict[str, set[str]]:
    """Return the variables that each term is made of."""
    factors, crossed = fit.spec.encoder.factors, fit.spec.encoder.sides[MEAN].factors
    return {
        term: {v for f in crossed[term] for v in factors[f].expression.columns}
        for term in slope_terms(fit)
    }


def margins(fit: FittedModel, term: str) -> list[str]:
    """Return the terms that an interaction contains."""
    factors = fit.spec.encoder.sides[MEAN].factors
    if len(factors[term]) < 2:
        return []
    return [other for other in factors if set() < set(factors[other]) < set(factors[term])]


class Measurement(NamedTuple):
    """A numeric variable in the model: the sum of some ``columns`` of X, in a term of ``width``."""

    columns: tuple[int, ...]
    width: int = 1


def _is_by_level(strip: Strip) -> bool:
    """Say whether a strip has a slope for each level, as in ``g / x``."""
    coding = strip.coding
    return coding is not None and not strip.binary and bool((coding.sum(axis=1) == 1).all())


def measurements(fit: FittedModel) -> dict[str, Measurement]:
    """Return what the model takes from each single variable as numbers, and not as levels.

    Of a term with several columns, such as a polynomial, that is the first.
    """
    encoder, terms = fit.spec.encoder, slope_terms(fit)
    found, own = {}, set(encoder.sides[MEAN].columns.tolist())
    for strip in (s for s in encoder.structure.strips if s.position[0] in own):
        if len(strip.numeric) == 1 and (not strip.categorical or _is_by_level(strip)):
            factor = encoder.factors[strip.numeric[0][0]]
            if len(set(factor.expression.columns)) == 1 and factor.name not in found:
                width = len(terms.get(factor.name, factor.fields or strip.numeric))
                found[factor.name] = Measurement(tuple(strip.position.tolist()), width)
    return found
