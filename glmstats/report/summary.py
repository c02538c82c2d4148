"""The summary of one fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, variances
from glmstats.errors import InputError, count, listing
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.inference import wald
from glmstats.model.parameters import CUT
from glmstats.report import numbers
from glmstats.report.document import WIDTH, Document, Table
from glmstats.report.escapes import plain, width

Facts = list[tuple[str, str]]


def _model_facts(fit: FittedModel, response: str) -> Facts:
    account, spec = fit.account, fit.spec
    facts = [("Response", response), *fit.family.describe().items()]
    facts += [
        (role.replace("_", " ").capitalize(), name or "given") for role, name in spec.roles.items()
    ]
    facts.append(("Rows used", numbers.whole(account["rows"])))
    if fit.n != account["rows"]:
        facts.append(("Observations", numbers.whole(fit.n)))
    facts.append(("Rows dropped", numbers.whole(account["missing"] + account["weightless"])))
    facts.append(("Residual df", numbers.whole(fit.df_resid)))
    return [*facts, ("Converged", f"yes, {count(account['iterations'], 'iteration')}")]


def _covariance_notes(fit: FittedModel) -> list[str]:
    """Say how the errors were found, and which are withheld or not to be trusted."""
    notes, names, own = [f"Standard errors: {errors_label(fit)}."], fit.spec.names, fit.coefficients
    if fit.spec.uncounted and fit.options.cov_type is None and fit.cov_type == "HC0":
        notes.append(
            "They are robust because the response, times any weights, is not made of whole counts, "
            "so the family's variance has no basis."
        )
    finite = np.isfinite(fit.estimate.value)
    unseen = finite & (own.unseen is not None and own.unseen != 0)
    negative = finite & ~unseen & np.iscomplexobj(own.root) & np.isnan(variances(own.root))
    for marked, reason in ((unseen, wald.UNSEEN), (negative, wald.NEGATIVE)):
        if marked.any():
            withheld = listing((names[j] for j in np.flatnonzero(marked)), 5)
            notes.append(f"The error is withheld for {withheld}: {reason}.")
    if fit.ignores_overdispersion and (ratio := fit.dispersion_ratio):
        notes.append(
            f"Pearson's chi2/df is clearly above 1, so the response looks overdispersed, and the "
            f"errors too small by a factor of about {ratio**0.5:.2g}. Use cov_type='HC3', a quasi "
            "family or, for counts, NegativeBinomial(); check() says more."
        )
    return notes + [f"InferenceWarning: {caveat}" for caveat in fit.caveats]


def _fit_facts(fit: FittedModel) -> Facts:
    scale = numbers.number(fit.scale) if fit.estimates_scale else f"{fit.scale:g} (fixed)"
    facts = [
        ("Deviance", numbers.total(fit.deviance)),
        ("Null deviance", numbers.total(fit.null_deviance)),
    ]
    # A dispersion of 1 is no assumption for classes, or where a shape sets the variance.
    if fit.scale != 1 or fit.estimates_scale or not (fit.family.outcomes or fit.shape):
        facts.append(("Dispersion", scale))
    for name, (value, se) in fit.shape.items():
        error = f" (se {se:.3g})" if se == se else "" if fit.spec.family.n_shape else " (fixed)"
        facts.append((name.replace("_", " ").capitalize(), f"{value:.5g}{error}"))
    if (ratio := fit.dispersion_ratio) is not None:
        facts.append(("Pearson chi2/df", numbers.number(ratio)))
    if not fit.has_likelihood:
        return [*facts, ("AIC", "no likelihood")]
    return [*facts, ("Log-likelihood", numbers.total(fit.llf)), ("AIC", numbers.total(fit.aic))]


def _facts(fit: FittedModel, response: str) -> tuple[Table, list[str]]:
    """Return the facts side by side, and as sentences those too long for that."""
    left, right = _model_facts(fit, response), _fit_facts(fit)
    room = (
        WIDTH
        - 8
        - sum(max(len(fact[i]) for fact in side) for side, i in ((left, 0), (right, 0), (right, 1)))
    )
    long = [fact for fact in left if width(plain(fact[1])) > room]
    left = [fact for fact in left if fact not in long]
    rows = [[*a, "", *b] for a, b in zip_longest(left, right, fillvalue=("", ""))]
    return Table(rows, [], "llllr"), [f"{name}: {value}." for name, value in long]


def first_cut(fit: FittedModel) -> int:
    """Return where the cut points start among the parameters; past the end if there are none."""
    return len(fit.spec.reported) - int(np.count_nonzero(fit.spec.reported.role == CUT))


def as_ratios(fit: FittedModel, values: Array) -> Array:
    """Exponentiate a value for each parameter, except the cut points, which are not ratios."""
    cuts = first_cut(fit)
    with np.errstate(over="ignore"):
        return np.concatenate([np.exp(values[:cuts]), values[cuts:]])


def _coefficients(
    fit: FittedModel, alpha: float, exponentiate: bool, names: Sequence[Any]
) -> Table:
    estimate = fit.estimate
    value, limits = estimate.value, estimate.conf_int(alpha)
    if exponentiate:
        value, limits = as_ratios(fit, value), as_ratios(fit, limits)
    values = numbers.many_numbers(value)
    for j in np.flatnonzero(np.isnan(value)).tolist():
        values[j] = "aliased" if j in fit.location.aliased else "NaN"
    t = "z" if estimate.df == np.inf else "t"
    columns = [
        (fit.family.ratio_name if exponentiate else "coef", values),
        # A ratio's interval is not symmetric, so a standard error beside it would mislead.
        *([] if exponentiate else [("std err", numbers.many_numbers(estimate.se))]),
        (t, numbers.many_statistics(estimate.statistic)),
        (f"P>|{t}|", numbers.many_pvalues(estimate.pvalue)),
        (f"[{alpha / 2:.4g}", numbers.many_numbers(limits[:, 0])),
        (f"{1 - alpha / 2:.4g}]", numbers.many_numbers(limits[:, 1])),
    ]
    headings = {}
    if len(names) and isinstance(names[0], tuple):
        starts = range(0, len(names), len(names) // fit.family.K)
        headings = {j: f"{fit.spec.response} = {names[j][0]}" for j in starts}
        names = [term for _, term in names]
    if first_cut(fit) < len(names):
        headings[first_cut(fit)] = "Cut points" + ", on the link scale" * exponentiate
    rows: list[Sequence[str]] = list(zip(names, *(cells for _, cells in columns), strict=True))
    for j, heading in reversed(headings.items()):
        rows.insert(j, [heading])
    return Table(rows, ["", *(header for header, _ in columns)], "l" + "r" * len(columns))


def errors_label(fit: FittedModel) -> str:
    """Say how the standard errors were found, and the degrees of freedom of any t."""
    df = fit.estimate.df
    return fit.covariance_label + (f"; t on {numbers.whole(df)} df" if df < np.inf else "")


def constraints_label(fit: FittedModel) -> str:
    """State the restrictions that the fit is subject to, if any."""
    given = fit.spec.constraints
    return "" if given is None else ", ".join(map(str, given.labels))


def _notes(fit: FittedModel) -> list[str]:
    account, notes = fit.account, _covariance_notes(fit)
    if fit.spec.constraints is not None:
        notes.append(f"Constraints: {constraints_label(fit)}.")
    if fit.options.firth:
        notes.append("Estimates: bias-reduced (Firth).")
    if account["missing"]:
        worst = sorted(account["gaps"].items(), key=lambda item: -item[1])
        where = ", ".join(f"{name} ({n:,})" for name, n in worst[:5]) + ", ..." * (len(worst) > 5)
        notes.append(f"Dropped {count(account['missing'], 'row')} with missing values: {where}.")
    if account["weightless"]:
        notes.append(f"Dropped {count(account['weightless'], 'row')} of zero weight or exposure.")
    if fit.estimates_scale and not fit.df_resid > 0:
        notes.append(
            "There are no residual degrees of freedom, so the dispersion cannot be estimated, and "
            "there are no standard errors."
        )
    return notes + [f"{type(note).__name__}: {note}" for note in diagnose(fit)]


def family_name(fit: FittedModel) -> str:
    """Return the family's name in words."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", fit.family.name)


def _renamed(names: Sequence[Any], given: Sequence[str] | None) -> Sequence[Any]:
    """Give the parameters the user's names; every class of a multinomial shares them."""
    if given is None:
        return names
    paired = len(names) > 0 and isinstance(names[0], tuple)
    own = list(dict.fromkeys(term for _, term in names)) if paired else names
    if len(given) != len(own):
        raise InputError(f"xname has {len(given)} names, but needs {len(own)}: {listing(own)}.")
    new = dict(zip(own, map(str, given), strict=True))
    return [(name[0], new[name[1]]) if paired else new[name] for name in names]


def summary(
    fit: FittedModel,
    alpha: float,
    exponentiate: bool,
    title: str | None,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
) -> Document:
    """Describe the model, its fit and its coefficients."""
    title = title or f"{family_name(fit)} regression, {fit.family.link.name} link"
    formula = " ".join((fit.spec.formula or "").split())
    formula = formula if len(formula) <= 6 * WIDTH else f"{formula[: 5 * WIDTH]} ..."
    facts, long = _facts(fit, yname or fit.spec.response)
    table = _coefficients(fit, alpha, exponentiate, _renamed(fit.estimate.names, xname))
    return Document(title, formula, [facts, table], long + _notes(fit))


@dataclass(frozen=True, repr=False)
class FrameSummary:
    """A summary whose tables are frames, as those of statsmodels' ``summary2`` are.

    Attributes
    ----------
    tables : list of DataFrame
        The facts, as text, and the coefficients, as numbers.
    """

    document: Document
    tables: list[pd.DataFrame]

    @staticmethod
    def of(fit: FittedModel, document: Document, alpha: float) -> "FrameSummary":
        facts, table = document.tables
        index = pd.Index([row[0] for row in table.rows if len(row) > 1])
        if fit.spec.index.nlevels == 2:
            levels = fit.spec.index.get_level_values(0)
            index = pd.MultiIndex.from_arrays([levels, index], names=fit.spec.index.names)
        columns = ["Coef.", "Std.Err.", *table.headers[3:]]
        values = pd.DataFrame(fit.estimate.tidy(alpha).to_numpy(), index, columns)
        return FrameSummary(document, [pd.DataFrame([r[:2] + r[3:] for r in facts.data]), values])

    as_text = property(lambda self: self.document.as_text)
    as_markdown = property(lambda self: self.document.as_markdown)
    as_html = property(lambda self: self.document.as_html)
    as_latex = property(lambda self: self.document.as_latex)

    def __repr__(self) -> str:
        return self.document.as_text()

    def _repr_html_(self) -> str:
        return self.document.as_html()
