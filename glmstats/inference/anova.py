"""Tables with a test of each term."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from glmstats.errors import InputError, choose, nearest
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.refits import Refits
from glmstats.inference.comparisons import Submodel, Tester, whole
from glmstats.inference.frames import ResultFrame
from glmstats.model.hypotheses import hypothesis
from glmstats.model.terms import Terms
from glmstats.progress import Progress
from glmstats.uncertainty.estimate import Test

Pair = tuple[Submodel, Submodel]
_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}
_MEANING = {
    1: "each term after those before it",
    2: "each term after all that do not contain it",
    3: "each term after all others, in sum-to-zero coding",
}


def tabulate(
    tester: Tester, tests: Mapping[Any, Test], title: str, **columns: Iterable[Any]
) -> ResultFrame:
    """Return a row for each test, with any other columns first, and warn of gaps."""
    tester.explain_gaps(dict(tests))
    table = {name: np.array(list(values), dtype=float) for name, values in columns.items()}
    for name, kind in (("df", int), ("statistic", float), ("pvalue", float)):
        table[name] = np.array([getattr(test, name) for test in tests.values()], dtype=kind)
    frame = ResultFrame(table, pd.Index(list(tests), name="term"))
    frame.attrs.update(title=f"{title}\n{tester.title}", test=tester.kind, df_denom=tester.df_denom)
    return frame


def _tests(tester: Tester, pairs: Mapping[str, Pair]) -> dict[str, Test]:
    tests: dict[str, Test] = {}
    with Progress("Testing", "terms", len(pairs)) as progress:
        for term, pair in pairs.items():
            tests[term] = tester(*pair)
            progress.update(len(tests))
    return tests


def _dropper(terms: Terms, refits: Refits) -> Callable[[Iterable[str]], Submodel]:
    """Return a function from terms to the model without them, which fits each model once."""
    made = cache(lambda dropped: Submodel(refits, terms.without(dropped)))
    return lambda dropped: made(frozenset(dropped))


def _measure(model: Submodel, name: str) -> float:
    """Return the deviance or AIC of a submodel."""
    if model.refit.maximum is None:
        return np.inf
    fit = model.refit.as_fit() if model.refit.df else model.refits.fit
    return fit.deviance if name == "deviance" else fit.aic - 2 * model.refit.df


def anova(fit: FittedModel, type: int | str = 2, test: str | None = None) -> pd.DataFrame:
    """Return the analysis of deviance, with a test of each term.

    Parameters
    ----------
    type : {1, 2, 3}, default 2
        Type 1 tests each term after those before it, as R's ``anova`` does. Type 2 tests it
        after all that do not contain it. Type 3 tests it after all the others, in sum-to-zero
        coding whatever the formula's contrasts.
    test : {"lr", "wald", "score", "f"}, optional
        "lr" refers the fall in deviance, ΔD / φ, to χ², and "f" refers ΔD / (φ df) to F. The
        default is "lr", but "f" where φ is estimated and "wald" under a sandwich.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue``. Type 1 also gives the
        ``df_resid`` and ``deviance`` that are left after each term, unless the test is Wald's.

    Notes
    -----
    φ is always the full model's `scale`. The negative binomial's α is estimated afresh in
    each model. A term that aliased columns can stand in for has fewer df, or none.
    """
    choose("type", type, _TYPES)
    kind, tester, terms, refits = _TYPES[type], Tester.of(fit, test), Terms(fit.spec), Refits(fit)
    names, without = terms.names, _dropper(terms, refits)

    def pair(i: int, term: str) -> Pair:
        if kind == 3:
            return Submodel(refits, terms.without_averaged(term)), without([])
        absent = names[i + 1 :] if kind == 1 else terms.relatives(term)
        return without([term, *absent]), without(absent)

    pairs, columns = {term: pair(i, term) for i, term in enumerate(names)}, {}
    tests = _tests(tester, pairs)
    if kind == 1 and tester.refits:
        columns["df_resid"] = [fit.df_resid + big.refit.df for _, big in pairs.values()]
        columns["deviance"] = [_measure(big, "deviance") for _, big in pairs.values()]
    title = f"Analysis of deviance, type {kind}: {_MEANING[kind]}"
    return tabulate(tester, tests, title, **columns)


def baseline(fit: FittedModel) -> str:
    """Return the measures that those of neighbouring models are to be compared with."""
    aic = f", AIC {fit.aic:.7g}" if fit.has_likelihood else ""
    return f"the model has deviance {fit.deviance:.7g}{aic}"


def drop1(fit: FittedModel, scope: Any = None, test: str | None = None) -> pd.DataFrame:
    """Drop each term in turn.

    Parameters
    ----------
    scope : str or list of str, optional
        The terms to drop. By default, those that are not part of an interaction.
    test : {"lr", "wald", "score", "f"}, optional
        As for `anova`.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue`` and, unless the test is
        Wald's, the ``deviance`` and ``aic`` of the model without the term.
    """
    tester, terms = Tester.of(fit, test), Terms(fit.spec)
    free = [term for term in terms.names if not terms.relatives(term)]
    without = _dropper(terms, Refits(fit))
    pairs = {
        t: (without([t]), without([])) for t in (free if scope is None else terms.named(scope))
    }
    tests, measures = _tests(tester, pairs), ("deviance", "aic") if tester.refits else ()
    columns = {name: [_measure(small, name) for small, _ in pairs.values()] for name in measures}
    return tabulate(tester, tests, f"Dropping one term; {baseline(fit)}", **columns)


class TermTests(ResultFrame):
    """Wald tests by term: a frame that also answers to statsmodels' attributes."""

    @property
    def table(self) -> pd.DataFrame:
        """The tests in columns statistic, pvalue, df_constraint and, for F, df_denom."""
        table = self[["statistic", "pvalue", "df"]].rename(columns={"df": "df_constraint"})
        df = self.attrs["df_denom"]
        return table if df == np.inf else table.assign(df_denom=df)

    def summary_frame(self) -> pd.DataFrame:
        """Return `table` with columns such as chi2, P>chi2 and df constraint."""
        table, d = self.table, "chi2" if self.attrs["df_denom"] == np.inf else "F"
        return table.set_axis([d, f"P>{d}", "df constraint", "df denom"][: table.shape[1]], axis=1)


def wald_test_terms(
    fit: FittedModel,
    skip_single: bool = False,
    extra_constraints: Iterable[tuple[str, Any]] | None = None,
    combine_terms: Iterable[str] | None = None,
    scalar: bool = True,
) -> TermTests:
    """Test that each term's coefficients, as they are coded, are all zero.

    Beside an interaction, that is a test at the other factor's reference level. `anova` gives
    tests that do not depend on the coding.

    Parameters
    ----------
    skip_single : bool, default False
        Leave out terms with one coefficient.
    extra_constraints : list of (str, hypothesis), optional
        More rows, each with its name and restrictions as for `t_test`.
    combine_terms : list of str, optional
        For each, a joint test of all the terms whose names contain it.
    scalar : bool
        statsmodels' request for plain numbers, which these always are.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue``. Its ``table`` and
        ``summary_frame()`` have statsmodels' column names.
    """
    tester, terms, refits = Tester.of(fit, "wald"), Terms(fit.spec), Refits(fit)
    every = list(terms.all)
    groups = {term: [term] for term in every if len(terms.parameters([term])) > skip_single}
    for part in [combine_terms] if isinstance(combine_terms, str) else combine_terms or ():
        if not (found := [term for term in every if part in term]):
            raise InputError(f"No term contains {part!r}. {nearest(part, every)}")
        groups[f"{part} (all terms)" if part in groups else part] = found
    models = {name: Submodel(refits, terms.without(group)) for name, group in groups.items()}
    for name, given in extra_constraints or ():
        h = hypothesis(given, fit.spec).independent()
        models[name] = Submodel(refits, h.R, h.q)
    tests = _tests(tester, {name: (model, whole(refits)) for name, model in models.items()})
    plain = tabulate(tester, tests, "Each term's coefficients, as they are coded")
    frame = TermTests(plain)
    frame.attrs = plain.attrs
    return frame
