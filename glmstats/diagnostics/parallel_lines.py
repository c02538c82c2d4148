"""Test that an ordinal model's slopes are the same at every cut point."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.data.sources import Block
from glmstats.diagnostics.alternatives import terms_within
from glmstats.errors import InputError, choose, listing
from glmstats.families.base import RowTerms
from glmstats.fitted.driver import estimate
from glmstats.fitted.fit import Fit
from glmstats.inference import warn_inference
from glmstats.inference.frames import ResultFrame
from glmstats.model.parameters import ALL
from glmstats.parallel import numerics
from glmstats.uncertainty import sandwich
from glmstats.uncertainty.coefficients import Coefficients
from glmstats.uncertainty.estimate import Test

OVERALL = "Overall"


def _refit(fit: Fit, **settings: Any) -> Fit:
    """Fit the same rows with other settings of the family, by unconstrained maximum likelihood."""
    spec = replace(fit.spec.with_family(fit.spec.family.evolve(**settings)), constraints=None)
    return estimate(spec, fit.sample, replace(fit.options, start_params=None, firth=False))


def _likelihood_ratios(fit: Fit, terms: list[str]) -> list[Test]:
    if fit.is_robust:
        raise InputError("A sandwich covariance has no likelihood-ratio test. Use test='wald'.")
    own = tuple(fit.spec.reported.equations[0].nonparallel or ())  # type: ignore[arg-type]

    @cache
    def freeing(*freed: str) -> Fit:
        if not freed and not fit.options.firth and fit.spec.constraints is None:
            return fit
        return _refit(fit, nonparallel=(*own, *freed))

    # What a term means without those within it depends on their codings and origins.
    within = {term: [t for t in lower if t in terms] for term, lower in terms_within(fit).items()}
    steps = [(OVERALL, [], terms), *((term, within[term], [term]) for term in terms)]
    tests, crossing = [], []
    for name, before, freed in steps:
        base, wider = freeing(*before), freeing(*before, *freed)
        chi2, df = max(base.deviance - wider.deviance, 0.0), round(wider.rank - base.rank)
        tests.append(Test.of("LR", chi2 / fit.scale if df else np.nan, df))
        crossing += [name] * bool(wider.account["on_boundary"])
    if crossing:
        warn_inference(
            f"With slopes of their own for {listing(crossing)}, the cumulative curves meet "
            "within the data. The statistic is that of the constrained fit, and its chi-square "
            "p-value is only approximate."
        )
    return tests


def _brant_covariance(splits: Fit) -> Coefficients:
    """Return the binary fits' coefficients, with the covariance that their shared rows give."""
    maximum, K, link = splits.solution.maximum, splits.family.K, splits.family.link
    f, (k, j) = maximum.objective, np.triu_indices(K)
    prepared = f.predictor.prepare(maximum.theta)

    def covariance(block: Block) -> tuple[Block, RowTerms]:
        W = link.score_covariance(f.eta(block, prepared), k, j)
        return block, RowTerms(0.0, None, W if block.weights is None else W * block.weights)

    with numerics():
        full = replace(f, predictor=replace(f.predictor, pairs=(k, j)))
        meat, R = full.accumulate(f.source, covariance).information, splits.inverse_root("expected")
        root, _ = sandwich.sandwich_root(R, meat, splits.solution.basis.to_user(R))
    return Coefficients(splits.location, root * splits.scale**0.5, None, np.inf)


def _equal_slopes(wide: Fit, coefficients: Coefficients, names: list[str]) -> Test:
    """Test that some terms' slopes, of which the ``wide`` model has one at each cut, are equal."""
    at = np.concatenate([wide.spec.encoder.terms[name] for name in names])
    table, K = wide.spec.reported, wide.family.K
    slopes = np.setdiff1d(table.of_columns(at), wide.location.aliased).reshape(-1, K).T
    L, rows = np.zeros((slopes[1:].size, len(table))), np.arange(slopes[1:].size)
    L[rows, slopes[1:].ravel()], L[rows, slopes[:-1].ravel()] = 1.0, -1.0
    # Aliasing shifts a slope alike at every cut, so the differences that remain are tested.
    known = replace(coefficients, location=replace(wide.location, null=None))
    return known.linear(L, range(len(L))).wald(np.inf)


def _warn_of_lost(wide: Fit, tests: dict[str, Test]) -> None:
    if lost := [name for name, test in tests.items() if test.df and np.isnan(test.pvalue)]:
        cause = (
            "their covariance is singular"
            if wide.location.cone is None
            else "separation makes some of them infinite"
        )
        warn_inference(
            f"There is no Wald test for {listing(lost)}: with slopes of their own at each "
            f"cut, {cause}. Use test='lr', or merge sparse classes."
        )


def _walds(fit: Fit, terms: list[str]) -> list[Test]:
    # Cumulative curves with free slopes may cross, so Brant fits each split by itself.
    link, within = fit.family.link.separately(), terms_within(fit)
    wide = _refit(fit, link=link, nonparallel=True)
    is_joint = link is fit.family.link or fit.is_robust
    joint = partial(_equal_slopes, wide, wide.coefficients if is_joint else _brant_covariance(wide))

    def alone(term: str) -> Test:
        """Test a term given that those that contain it are parallel, as a type 2 test does."""
        if not (above := [other for other in terms if term in within[other]]):
            return joint([term])
        both, rest = joint([term, *above]), joint(above)
        chi2, df = both.statistic - (rest.statistic if rest.df else 0.0), both.df - rest.df
        return Test.of("Wald", chi2 if df else np.nan, df)

    tests = [joint(terms), *map(alone, terms)]
    _warn_of_lost(wide, dict(zip([OVERALL, *terms], tests, strict=True)))
    return tests


def parallel_lines_test(fit: Fit, test: str = "brant") -> pd.DataFrame:
    """Test that an ordinal model's slopes are the same at every cut point.

    Parameters
    ----------
    test : {"brant", "wald", "lr"}
        "brant", or "wald", fits a binary model at each cut and compares the slopes by a Wald
        test (Brant, 1990). For the adjacent-category and continuation-ratio links it is the
        Wald test in the model with all slopes free. It follows ``cov_type``. "lr" frees each
        term in turn and refits, as ``nominal_test`` does in R's ordinal.

    Returns
    -------
    DataFrame
        With ``df``, ``statistic`` (χ²) and ``pvalue``, for "Overall" and for each term that
        has one slope. A small p-value suggests ``Ordinal(nonparallel=[term])``.
    """
    test = str(test).lower()
    choose("test", test, ("brant", "wald", "lr"))
    family, encoder = fit.spec.family, fit.spec.encoder
    if not fit.spec.reported.equations[0].cuts:
        raise InputError(f"Parallel lines are an assumption of Ordinal, not of {family.name}.")
    shared = fit.spec.reported.column[fit.spec.reported.predictor == ALL]
    terms = [name for name, at in encoder.terms.items() if np.isin(at, shared).any()]
    if family.K < 2 or not terms:
        reason = "two classes have one cut point" if family.K < 2 else "no term has a shared slope"
        raise InputError(f"There are no parallel lines to test: {reason}.")
    tests = (_likelihood_ratios if test == "lr" else _walds)(fit, terms)
    table = {name: [getattr(t, name) for t in tests] for name in ("df", "statistic", "pvalue")}
    return ResultFrame(table, pd.Index([OVERALL, *terms], name="term"))
