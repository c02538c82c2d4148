"""The summary of one fit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

from glmstats.arrays import variances
from glmstats.errors import InputError, count, listing
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.inference import wald
from glmstats.model.elastic_net import ElasticNet
from glmstats.model.specification import Specification
from glmstats.report import numbers
from glmstats.report.document import WIDTH, Document, Table
from glmstats.report.escapes import plain, width
from glmstats.report.sections import TableSection, as_ratios, equation_title, sections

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
    # A dispersion of 1 is no assumption for classes, or where other parameters set the variance.
    if fit.scale != 1 or fit.estimates_scale or not (fit.family.predictor_names or fit.shape):
        facts.append(("Dispersion", scale))
    for name, (value, se) in fit.shape.items():
        is_given = fit.family == fit.spec.family  # fitting fixed nothing that was left open
        error = f" (se {se:.3g})" if se == se else " (fixed)" * is_given
        facts.append((name.replace("_", " ").capitalize(), f"{value:.5g}{error}"))
    if (ratio := fit.dispersion_ratio) is not None:
        facts.append(("Pearson chi2/df", numbers.number(ratio)))
    if not fit.has_likelihood:
        return [*facts, ("AIC", "no likelihood")]
    return [*facts, ("Log-likelihood", numbers.total(fit.llf)), ("AIC", numbers.total(fit.aic))]


def _side_by_side(left: Facts, right: Facts) -> Table:
    rows = [[*a, "", *b] for a, b in zip_longest(left, right, fillvalue=("", ""))]
    return Table(rows, [], "llllr")


def _facts(fit: FittedModel, response: str) -> tuple[Table, list[str]]:
    """Return the facts side by side, and as sentences those too long for that."""
    left, right = _model_facts(fit, response), _fit_facts(fit)
    taken = sum(max(len(f[i]) for f in side) for side, i in ((left, 0), (right, 0), (right, 1)))
    long = [fact for fact in left if width(plain(fact[1])) > WIDTH - 8 - taken]
    left = [fact for fact in left if fact not in long]
    return _side_by_side(left, right), [f"{name}: {value}." for name, value in long]


def _heading(spec: Specification, section: TableSection, exponentiate: bool) -> str:
    if section.level is not None:
        return f"{spec.response} = {section.level}"
    if section.title:
        return section.title + ", on the link scale" * exponentiate
    first, *later = spec.reported.equations
    return equation_title(first) if later else ""


def _renamed(names: list[str], given: Sequence[str] | None) -> list[str]:
    """Give the parameters the user's names; every class of a multinomial shares them."""
    if given is None:
        return names
    if len(given) != len(own := dict.fromkeys(names)):
        raise InputError(f"xname has {len(given)} names, but needs {len(own)}: {listing(own)}.")
    new = dict(zip(own, map(str, given), strict=True))
    return [new[name] for name in names]


def _rows(
    spec: Specification,
    columns: Iterable[list[str]],
    exponentiate: bool = False,
    xname: Sequence[str] | None = None,
) -> list[Sequence[str]]:
    """Return each parameter's name and cells, under the headings."""
    parts = list(sections(spec))
    names = _renamed([name for section in parts for name in section.names], xname)
    rows: list[Sequence[str]] = list(zip(names, *columns, strict=True))
    for section in reversed(parts):
        if heading := _heading(spec, section, exponentiate):
            rows.insert(section.start, [heading])
    return rows


def _coefficients(
    fit: FittedModel, alpha: float, exponentiate: bool, xname: Sequence[str] | None
) -> Table:
    estimate = fit.estimate
    value, limits = estimate.value, estimate.conf_int(alpha)
    if exponentiate:
        value, limits = as_ratios(fit.spec, value), as_ratios(fit.spec, limits)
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
    headers, cells = zip(*columns, strict=True)
    rows = _rows(fit.spec, cells, exponentiate, xname)
    return Table(rows, ["", *headers], "l" + "r" * len(headers))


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
    return notes


def family_name(fit: FittedModel) -> str:
    """Return the family's name in words."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", fit.family.name)


def _document(
    fit: FittedModel, title: str | None, tables: list[Table], notes: list[str]
) -> Document:
    """Put the title and the formulas above some tables, and the fit's warnings below."""
    spec, penalised = fit.spec, "Penalised " * (fit.options.penalty is not None)
    title = title or f"{penalised}{family_name(fit)} regression, {fit.family.link.name} link"
    first = spec.formula or (spec.response if penalised else "")
    texts = [" ".join(text.split()) for text in (first, *map(" ".join, spec.formulas.items()))]
    texts = [text if len(text) <= 6 * WIDTH else f"{text[: 5 * WIDTH]} ..." for text in texts]
    warnings = [f"{type(note).__name__}: {note}" for note in diagnose(fit)]
    return Document(title, "; ".join(texts), tables, notes + warnings)


def summary(
    fit: FittedModel,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
    *,
    exponentiate: bool = False,
) -> Document:
    """Describe the model, the rows used, the fit and the coefficients.

    Parameters
    ----------
    yname : str, optional
        A name for the response.
    xname : sequence of str, optional
        A name for each row of `params`.
    title : str, optional
    alpha : float, default 0.05
        One minus the intervals' coverage.
    exponentiate : bool, default False
        Show exp(coef): odds ratios under the logit link, and rate ratios under the log.

    Returns
    -------
    Document
        It prints itself, and has ``as_text``, ``as_markdown``, ``as_html``, ``as_latex``,
        ``as_csv`` and ``tables``.
    """
    facts, long = _facts(fit, yname or fit.spec.response)
    table = _coefficients(fit, alpha, exponentiate, xname)
    return _document(fit, title, [facts, table], long + _notes(fit))


def penalty_facts(net: ElasticNet) -> Facts:
    """State the kind of penalty, its strength and its mix."""
    used = np.unique(net.alpha[net.alpha > 0])
    alpha = f"{used[0]:.4g} to {used[-1]:.4g}" if len(used) > 1 else f"{used.sum():.4g}"
    kind = {0.0: "ridge", 1.0: "lasso"}.get(net.L1_wt, "elastic net")
    return [("Penalty", kind), ("alpha", alpha), ("L1_wt", f"{net.L1_wt:g}")]


def nonzero_slopes(fit: FittedModel) -> int:
    """Count the slopes that are in the model."""
    return int(np.count_nonzero(fit.location.values()[fit.spec.reported.is_slope]))


def penalised_summary(fit: FittedModel, title: str | None) -> Document:
    """Describe the penalty, the fit and the coefficients."""
    net, dropped = fit.options.penalty, fit.account["missing"] + fit.account["weightless"]
    assert net is not None
    left = [("Observations", numbers.whole(fit.n)), ("Rows dropped", numbers.whole(dropped))]
    right = [
        ("Non-zero slopes", numbers.whole(nonzero_slopes(fit))),
        ("Effective parameters", f"{fit.rank:.2f}"),
        ("Deviance", numbers.total(fit.deviance)),
        ("Null deviance", numbers.total(fit.null_deviance)),
        *((f"Family's {name}", f"{value:.5g}") for name, (value, _) in fit.shape.items()),
    ]
    if fit.has_likelihood:
        right.append(("Log-likelihood", numbers.total(fit.llf)))
    values = [numbers.number(value) if value else "0" for value in fit.location.values()]
    rows = _rows(fit.spec, [values, ["" if alpha else "unpenalised" for alpha in net.alpha]])
    notes = [f"{name}: {value}." for name, value in fit.family.describe().items()]
    if net.refit:
        notes.append("Estimates: refitted without the penalty, on the terms that it chose.")
    notes.append("There are no standard errors or p-values, since the penalty invalidates them.")
    tables = [_side_by_side(penalty_facts(net) + left, right), Table(rows, ["", "coef", ""], "lrl")]
    return _document(fit, title, tables, notes)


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

    as_text = property(lambda self: self.document.as_text)
    as_markdown = property(lambda self: self.document.as_markdown)
    as_html = property(lambda self: self.document.as_html)
    as_latex = property(lambda self: self.document.as_latex)

    def __repr__(self) -> str:
        return self.document.as_text()

    def _repr_html_(self) -> str:
        return self.document.as_html()


def summary2(
    fit: FittedModel,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> FrameSummary:
    """Return `summary` with frames as its ``tables``, under statsmodels' column names."""
    document = summary(fit, yname, xname, title, alpha)
    facts, table = document.tables
    index = pd.Index([row[0] for row in table.rows if len(row) > 1])
    if fit.spec.index.nlevels == 2:
        levels = fit.spec.index.get_level_values(0)
        index = pd.MultiIndex.from_arrays([levels, index], names=fit.spec.index.names)
    columns = ["Coef.", "Std.Err.", *table.headers[3:]]
    values = pd.DataFrame(fit.estimate.tidy(alpha).to_numpy(), index, columns)
    return FrameSummary(document, [pd.DataFrame([r[:2] + r[3:] for r in facts.data]), values])
