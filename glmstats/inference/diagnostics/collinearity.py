"""Generalised variance inflation factors, after Fox and Monette (1992)."""

import numpy as np
import pandas as pd
from scipy import linalg

from glmstats.arrays import Array, dense
from glmstats.inference.diagnostics.rows import NotApplicableError
from glmstats.inference.diagnostics.terms import slope_terms, user_predictor
from glmstats.inference.fit import Fit
from glmstats.parallel import numerics


def _triangle(root: Array) -> Array:
    """Return the upper triangular U with UᵀU = RRᵀ."""
    return np.asarray(np.linalg.qr(root.T, mode="r"))


def _log_determinant(root: Array) -> float:
    """Return log det(RRᵀ), from R itself, which is better conditioned."""
    return 2 * float(np.log(np.abs(_triangle(root).diagonal())).sum())


def variance_inflation(fit: Fit) -> pd.DataFrame:
    """Return det V₁₁ · det (V⁻¹)₁₁ for each term, where V is the covariance of the slopes."""
    terms = slope_terms(fit)
    if not terms:
        raise NotApplicableError("The model has no terms, so nothing inflates a variance.")
    if fit.solution.objective.basis is not None:
        raise NotApplicableError("Constraints tie the coefficients. Use the fit without them.")
    column, known = user_predictor(fit).column, np.flatnonzero(fit.estimate.known)
    slopes = known[np.isin(column[known], np.concatenate(list(terms.values())))]
    log_gvif, df = np.full(len(terms), np.nan), np.zeros(len(terms), dtype=int)
    with numerics():
        root = dense(fit.solution.basis.to_user(fit.inverse_root(fit.information))[slopes])
        upper = _triangle(root / np.linalg.norm(root, axis=1, keepdims=True))
        inverse = linalg.solve_triangular(upper, np.eye(len(upper))) if len(slopes) else upper
        for i, at in enumerate(terms.values()):
            own = np.isin(column[slopes], at)
            if own.any():
                df[i] = own.sum()
                log_gvif[i] = _log_determinant(upper.T[own]) + _log_determinant(inverse[own])
        table = {"gvif": np.exp(log_gvif), "df": df, "se_inflation": np.exp(log_gvif / (2 * df))}
    return pd.DataFrame(table, pd.Index(list(terms), name="term"))
