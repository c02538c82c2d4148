"""The summary of one fit."""

import re
from itertools import zip_longest

import numpy as np
from wcwidth import wcswidth

from glmstats.errors import count
from glmstats.inference.diagnoses import diagnose
from glmstats.inference.fit import Fit
from glmstats.report import numbers
from glmstats.report.document import WIDTH, Document, Table

Facts = list[tuple[str, str]]


def _model_facts(fit: Fit) -> Facts:
    account, spec = fit.account, fit.spec
    facts = [("Response", spec.response), *fit.family.describe().items()]
    facts += [
        (role.replace("_", " ").capitalize(), name or "given") for role, name in spec.beside.items()
    ]
    facts.append(("Rows used", numbers.whole(account["rows"])))
    if fit.n != account["rows"]:
        facts.append(("Observations", numbers.whole(fit.n)))
    facts.append(("Rows dropped", numbers.whole(account["missing"] + account["weightless"])))
    facts.append(("Residual df", numbers.whole(fit.df_resid)))
    return [*facts, ("Converged", f"yes, {count(account['iterations'], 'iteration')}")]


def _fit_facts(fit: Fit) -> Facts:
    scale = numbers.number(fit.scale) if fit.estimates_scale else f"{fit.scale:g} (fixed)"
    facts = [
        ("Deviance", numbers.total(fit.deviance)),
        ("Null deviance", numbers.total(fit.null_deviance)),
        ("Dispersion", scale),
    ]
    for name, (value, se) in fit.shape.items():
        error = f" (se {se:.3g})" if se == se else "" if fit.spec.family.n_shape else " (fixed)"
        facts.append((name.replace("_", " ").capitalize(), f"{value:.5g}{error}"))
    if not fit.family.has_likelihood:
        return [*facts, ("AIC", "no likelihood")]
    return [*facts, ("Log-likelihood", numbers.total(fit.llf)), ("AIC", numbers.total(fit.aic))]


def _facts(fit: Fit) -> tuple[Table, list[str]]:
    """Return the facts side by side, and as sentences those too long for that."""
    left, right = _model_facts(fit), _fit_facts(fit)
    room = (
        WIDTH
        - 8
        - sum(max(len(fact[i]) for fact in side) for side, i in ((left, 0), (right, 0), (right, 1)))
    )
    long = [fact for fact in left if not 0 <= wcswidth(fact[1]) <= room]
    left = [fact for fact in left if fact not in long]
    rows = [[*a, "", *b] for a, b in zip_longest(left, right, fillvalue=("", ""))]
    return Table(rows, [], "llllr"), [f"{name}: {value}." for name, value in long]


def _coefficients(fit: Fit, alpha: float, exponentiate: bool) -> Table:
    estimate = fit.estimate
    value, limits = estimate.value, estimate.conf_int(alpha)
    t = "z" if estimate.df == np.inf else "t"
    headers = ["", "coef", "std err", t, f"P>|{t}|", f"[{alpha / 2:.4g}", f"{1 - alpha / 2:.4g}]"]
    columns = [value, estimate.se, estimate.statistic, estimate.pvalue, *limits.T]
    write = [
        numbers.number,
        numbers.number,
        numbers.statistic,
        numbers.pvalue,
        *[numbers.number] * 2,
    ]
    cuts = len(value) - fit.family.K * fit.family.needs_constant
    if exponentiate:
        headers[1] = fit.family.ratio_name
        with np.errstate(over="ignore"):
            for i in (0, 4, 5):
                columns[i] = np.append(np.exp(columns[i][:cuts]), columns[i][cuts:])
        # A ratio's interval is not symmetric, so a standard error beside it would mislead.
        del headers[2], columns[1], write[1]
    rows, level, aliased = list[list[str]](), None, set(fit.location.aliased.tolist())
    for j, (name, *cells) in enumerate(
        zip(estimate.names, *(c.tolist() for c in columns), strict=True)
    ):
        if isinstance(name, tuple):
            if level != (level := name[0]):
                rows += [[f"{fit.spec.response} = {level}"]]
            name = name[1]
        if j == cuts:
            rows.append(["Cut points, on the link scale" if exponentiate else "Cut points"])
        text = [w(cell) if cell == cell else "" for w, cell in zip(write, cells, strict=True)]
        rows.append([name, text[0] or ("aliased" if j in aliased else "NaN"), *text[1:]])
    return Table(rows, headers, "l" + "r" * len(columns))


def _notes(fit: Fit) -> list[str]:
    account, df = fit.account, fit.estimate.df
    notes = [
        f"Standard errors: {fit.covariance_label}"
        + (f"; t on {numbers.whole(df)} df." if df < np.inf else ".")
    ]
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


def summary(fit: Fit, alpha: float, exponentiate: bool, title: str | None) -> Document:
    """Describe the model, its fit and its coefficients."""
    family = re.sub("(?<=[a-z])(?=[A-Z])", " ", fit.family.name)
    title = title or f"{family} regression, {fit.family.link.name} link"
    formula = " ".join((fit.spec.formula or "").split())
    formula = formula if len(formula) <= 6 * WIDTH else f"{formula[: 5 * WIDTH]} ..."
    facts, long = _facts(fit)
    return Document(
        title, formula, [facts, _coefficients(fit, alpha, exponentiate)], long + _notes(fit)
    )
