"""Generalised variance inflation factors, after Fox and Monette (1992)."""

import numpy as np
import pandas as pd
from scipy import linalg

from glmstats.arrays import Array, dense
from glmstats.diagnostics.added import nearest_parameters
from glmstats.diagnostics.alternatives import constant_probe, spans_constant
from glmstats.diagnostics.term_columns import margins, slope_terms
from glmstats.errors import NotApplicableError
from glmstats.fitted.fit import Fit
from glmstats.parallel import numerics


def _triangle(root: Array) -> Array:
    """Return the upper triangular U with UᵀU = RRᵀ."""
    return np.asarray(np.linalg.qr(root.T, mode="r"))


def _log_determinant(root: Array) -> float:
    """Return log det(RRᵀ), from R itself, which is better conditioned."""
    return 2 * float(np.log(np.abs(_triangle(root).diagonal())).sum())


def _conditional(root: Array, own: Array, given: Array) -> float:
    """Return log det of a block of RRᵀ, less what another block accounts for."""
    return _log_determinant(root[own | given]) - (
        _log_determinant(root[given]) if given.any() else 0
    )


def _slopes(fit: Fit, columns: Array) -> tuple[Array, Array]:
    """Return the column behind each finite slope, and a root of their model-based covariance."""
    column, known = fit.spec.reported.column, np.isfinite(fit.location.values())
    known &= fit.coefficients.withheld is None or fit.coefficients.withheld == 0
    root = fit.solution.basis.to_user(fit.inverse_root(fit.information))
    at = np.flatnonzero(known & np.isin(column, columns) & (fit.spec.reported.equation == 0))
    root = dense(root[at])
    if fit.spec.encoder.intercept is not None or not spans_constant(fit):
        return column[at], root
    # In 0 + g, the slopes are the differences from one level, as they are in 1 + g.
    kept = np.ones(len(at), dtype=bool)
    for ones in nearest_parameters(fit, constant_probe(fit))[:, at]:
        level = np.argmax(np.abs(ones) * kept / np.where(kept, np.linalg.norm(root, axis=1), 1))
        root, kept[level] = root - np.outer(ones / ones[level], root[level]), False
    return column[at[kept]], root[kept]


def vif(fit: Fit) -> pd.DataFrame:
    """Return each term's generalised variance inflation factor, as R's ``car::vif`` does.

    It is det R₁₁ det R₂₂ / det R, where R holds the model-based correlations of the slopes,
    and 1 marks the term's own. Aliased and infinite coefficients are left out.

    Unlike car's, it does not depend on contrasts or origins where there are interactions: a
    term is judged without those that contain it, and given those that it contains.

    Returns
    -------
    DataFrame
        By term: ``gvif``, ``df``, and ``se_inflation`` = gvif^(1/(2 df)), the factor by
        which the other terms widen its standard errors.
    """
    # For the slopes' covariance V, det V₁₁ · det (V⁻¹)₁₁ is a term's variance over that alone.
    terms = slope_terms(fit)
    if not terms:
        raise NotApplicableError("The model has no terms, so nothing inflates a variance.")
    if fit.solution.objective.basis is not None:
        raise NotApplicableError("Constraints tie the coefficients. Use the fit without them.")
    within = {term: margins(fit, term) for term in terms}
    interactions = [term for term in terms if within[term]]
    log_gvif, df = np.full(len(terms), np.nan), np.zeros(len(terms), dtype=int)
    with numerics():
        column, root = _slopes(fit, np.concatenate(list(terms.values())))
        upper = _triangle(root / np.linalg.norm(root, axis=1, keepdims=True))
        inverse = linalg.solve_triangular(upper, np.eye(len(upper))) if len(root) else upper

        def of(*names: str) -> Array:
            return np.isin(column, [j for name in names for j in terms[name]])

        for i, term in enumerate(terms):
            if (own := of(term)).any():
                above = of(*(other for other in interactions if term in within[other]))
                beside_others = _conditional(upper.T, own, above)
                alone = -_conditional(inverse, own, of(*within[term]))
                log_gvif[i], df[i] = beside_others - alone, own.sum()
        table = {"gvif": np.exp(log_gvif), "df": df, "se_inflation": np.exp(log_gvif / (2 * df))}
    return pd.DataFrame(table, pd.Index(list(terms), name="term"))
