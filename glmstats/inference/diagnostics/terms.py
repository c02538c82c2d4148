"""The model's terms and rows, as the user names them."""

import numpy as np

from glmstats.arrays import Array
from glmstats.data.design import Layout
from glmstats.data.encoders import FormulaEncoder
from glmstats.fitting.predictor import Predictor
from glmstats.inference.fit import Fit
from glmstats.inference.terms import Terms


def user_predictor(fit: Fit) -> Predictor:
    """Return the map from the user's parameters to η."""
    p = len(fit.spec.encoder.names)
    layout = Layout(np.arange(p), p) if fit.fitted is None else fit.sample.layout
    return Predictor(layout, fit.spec.loadings, fit.spec.family.pairs)


def slope_terms(fit: Fit) -> dict[str, Array]:
    """Return the columns of each term but the intercept."""
    return {name: fit.spec.encoder.terms[name] for name in Terms(fit.spec).names}


def variables(fit: Fit) -> dict[str, set[str]]:
    """Return the variables that each term is made of."""
    encoder = fit.spec.encoder
    if not isinstance(encoder, FormulaEncoder):
        return {name: {name} for name in slope_terms(fit)}
    return {
        term: {
            v
            for f in encoder.structure.factors[term]
            for v in encoder.factors[f].expression.columns
        }
        for term in slope_terms(fit)
    }


def margins(fit: Fit, term: str) -> list[str]:
    """Return the terms that an interaction contains."""
    encoder = fit.spec.encoder
    if not isinstance(encoder, FormulaEncoder) or len(encoder.structure.factors[term]) < 2:
        return []
    factors = encoder.structure.factors
    return [other for other in factors if set() < set(factors[other]) < set(factors[term])]


def measurements(fit: Fit) -> dict[str, Array]:
    """Return the terms that are made of one variable, as numbers and not as levels."""
    made_of, encoder = variables(fit), fit.spec.encoder

    def is_numeric(term: str) -> bool:
        return not isinstance(encoder, FormulaEncoder) or all(
            encoder.factors[f].levels is None for f in encoder.structure.factors[term]
        )

    return {
        term: at
        for term, at in slope_terms(fit).items()
        if len(at) and len(made_of[term]) == 1 and is_numeric(term)
    }
