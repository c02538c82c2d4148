"""Add terms to a model, on the rows that it was fitted to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.design import widen
from glmstats.data.frame import require_finite
from glmstats.data.table import DataTable
from glmstats.errors import DataError, InputError, count, listing
from glmstats.fitted.driver import estimate
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula import algebra
from glmstats.formula.structure import MEAN
from glmstats.inference.anova import baseline, tabulate
from glmstats.inference.comparisons import Tester, restriction_test
from glmstats.inference.frames import ResultFrame
from glmstats.inference.nesting import compare
from glmstats.model.parameters import Parameters
from glmstats.model.sample import Sample
from glmstats.model.specification import Specification
from glmstats.uncertainty.estimate import Test

# Encodes a formula, given the data, the family and the keywords of `glm`.
Builder = Callable[..., tuple[Specification, Sample]]


def _candidates(fit: FittedModel, scope: Any) -> dict[str, str]:
    """Return the name and the code of each term that is new, and has no new term within it."""
    factors, crossed = fit.spec.encoder.factors, fit.spec.encoder.sides[MEAN].factors
    present = {frozenset(factors[f].name for f in term) for term in crossed.values()}
    text = scope if isinstance(scope, str) else " + ".join(scope)
    terms = algebra.parse(algebra.sides(f"y ~ {text.removeprefix('~')}")[1]).terms
    new = {frozenset(c.name for c in term): term for term in terms if term}
    new = {key: term for key, term in new.items() if key not in present}
    if not new:
        raise InputError(f"The model already has every term of {text!r}.")
    return {
        ":".join(c.name for c in term): ":".join(c.source for c in term)
        for key, term in new.items()
        if not isinstance(scope, str) or not any(other < key for other in new)
    }


def _keywords(fit: Fit) -> dict[str, Any]:
    """Return the keywords of `glm` that select the same rows, weights and offsets again."""
    sample, size = fit.sample, len(fit.sample.table)
    at = slice(None) if sample.positions is None else sample.positions

    def spread(values: Array, rest: Any) -> Array:
        column = np.full(size, rest)
        column[at] = values
        return column

    def values(role: str) -> Array:
        return np.concatenate(sample.source.sum(lambda b: [b.variables.role(role)]))  # type: ignore[union-attr]

    keywords = {role: name or spread(values(role), 1.0) for role, name in fit.spec.roles.items()}
    return {**keywords, "subset": spread(np.array(True), False)}


def add1(fit: Fit, scope: Any, test: str | None, build: Builder) -> ResultFrame:
    """Return the effect of adding each term alone."""
    spec, table = fit.spec, fit.sample.table
    if spec.formula is None or spec.constraints is not None or not isinstance(table, DataTable):
        raise InputError(
            "add1 extends a formula that was fitted, without constraints, to data in memory. Fit "
            "the larger model, and compare the two with glmstats.anova."
        )
    tester, keywords = Tester.of(fit, test), _keywords(fit)
    start = pd.Series(fit.estimate.value, spec.names)
    tests, deviance, aic = {}, [], []
    for name, code in _candidates(fit, scope).items():
        wider, sample = build(
            f"{spec.formula} + {code}", table, spec.family, **keywords, **spec.formulas
        )
        if sample.missing:
            raise DataError(
                f"{listing(sample.gaps)} is missing in {count(sample.missing, 'row')} of those "
                f"fitted, so the model with {name!r} would have different rows. Fit the model to "
                "the rows that are complete in every variable."
            )
        options = replace(fit.options, start_params=start.reindex(wider.names), disp=False)
        big = estimate(wider, sample, options)
        subject = f"The model and the one with {name!r}"
        tests[name] = compare(Tester.of(big, test), fit, big, subject)
        deviance.append(big.deviance)
        aic.append(big.aic)
    frame = tabulate(tester, tests, "", deviance=deviance, aic=aic)
    # Each row has its own dispersion or sandwich, from its own model.
    del frame.attrs["df_denom"]
    return frame.titled(f"Adding one term; {baseline(fit)}\n{tester.name} tests")  # type: ignore[no-any-return]


def _columns(sample: Sample, extra: Any) -> Array:
    """Read columns that are given for the data's rows, or for just those fitted, as rows."""
    if isinstance(extra, pd.DataFrame):
        parts = [column for _, column in extra.items()]
    else:
        parts = list(np.asarray(extra).T) if np.ndim(extra) == 2 else [extra]
    columns = [sample.table.fitted(part, "exog_extra").numbers("exog_extra") for part in parts]
    for column in columns:
        require_finite(column, "exog_extra")
    return np.array(columns)


def _score_of_columns(fit: Fit, extra: Any) -> Test:
    """Return the score test that some more columns have no effect, at the fit's own dispersion."""
    spec, sample, tester = fit.spec, fit.sample, Tester.of(fit, "score")
    if spec.constraints is not None or not isinstance(sample.table, DataTable):
        raise InputError(
            "exog_extra extends a model that was fitted, without constraints, to data in memory. "
            "Fit the larger model, and compare the two with glmstats.anova."
        )
    Z = _columns(sample, extra)
    layout, names = widen(sample.layout, len(Z)), [f"extra{j}" for j in range(len(Z))]
    wider = replace(
        sample,
        source=sample.source.map(lambda b: replace(b, X=b.X.with_columns(Z[:, b.rows], layout))),
        layout=layout,
        peaks=None,
        scale=np.append(sample.scale, np.sqrt(np.mean(Z**2, axis=1))),
    )
    mean, added = spec.encoder.sides[MEAN], np.arange(sample.layout.size, layout.size)
    sides = {**spec.encoder.sides, MEAN: replace(mean, columns=np.append(mean.columns, added))}
    table = Parameters.of(spec.family.equations, sides, [*spec.encoder.names, *names])
    options = replace(fit.options, start_params=None, disp=False)
    big = estimate(replace(spec, parameters=table), wider, options)
    test = compare(tester, fit, big, "The model and the one with exog_extra")
    tester.explain_gaps({"exog_extra": test})
    return test


def score_test(fit: FittedModel, r_matrix: Any = None, *, exog_extra: Any = None) -> Test:
    """Test linear restrictions by Rao's score, UᵀI⁻¹U / φ.

    The score U and the expected information I are the full model's, at the restricted maximum.

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        As for `t_test`.
    exog_extra : array-like, optional
        Instead, numeric columns that the model lacks, to test that they have no effect; φ is
        then this model's. `add1` does the same for terms.

    Returns
    -------
    Test
        It also unpacks as ``statistic, pvalue, df``.
    """
    if (r_matrix is None) == (exog_extra is None):
        raise InputError("score_test takes either restrictions or exog_extra=.")
    if exog_extra is not None:
        return _score_of_columns(fit.with_rows(), exog_extra)
    return restriction_test(fit, r_matrix, "score")
