"""The summary of a penalised fit."""

import re
from itertools import zip_longest

import numpy as np

from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.model.elastic_net import ElasticNet
from glmstats.report import numbers
from glmstats.report.document import Document, Table


def _penalty(net: ElasticNet) -> list[tuple[str, str]]:
    used = np.unique(net.alpha[net.alpha > 0])
    alpha = f"{used[0]:.4g} to {used[-1]:.4g}" if len(used) > 1 else f"{used.sum():.4g}"
    kind = {0.0: "ridge", 1.0: "lasso"}.get(net.L1_wt, "elastic net")
    return [("Penalty", kind), ("alpha", alpha), ("L1_wt", f"{net.L1_wt:g}")]


def nonzero_slopes(fit: FittedModel) -> int:
    """Count the slopes that are in the model."""
    return int(np.count_nonzero(fit.location.point[fit.spec.reported.is_slope]))


def _facts(fit: FittedModel, net: ElasticNet) -> Table:
    left = [
        *_penalty(net),
        ("Observations", numbers.whole(fit.n)),
        ("Rows dropped", numbers.whole(fit.account["missing"] + fit.account["weightless"])),
    ]
    right = [
        ("Non-zero slopes", numbers.whole(nonzero_slopes(fit))),
        ("Effective parameters", f"{fit.rank:.2f}"),
        ("Deviance", numbers.total(fit.deviance)),
        ("Null deviance", numbers.total(fit.null_deviance)),
        *((f"Family's {name}", f"{value:.5g}") for name, (value, _) in fit.shape.items()),
    ]
    if fit.has_likelihood:
        right.append(("Log-likelihood", numbers.total(fit.llf)))
    rows = [[*a, "", *b] for a, b in zip_longest(left, right, fillvalue=("", ""))]
    return Table(rows, [], "llllr")


def summary(fit: FittedModel, net: ElasticNet, title: str | None) -> Document:
    """Describe the penalty, the fit and the coefficients."""
    spec, family = fit.spec, re.sub("(?<=[a-z])(?=[A-Z])", " ", fit.family.name)
    rows = [
        [name, numbers.number(value) if value else "0", "" if alpha else "unpenalised"]
        for name, value, alpha in zip(spec.names, fit.location.values(), net.alpha, strict=False)
    ]
    notes = [f"{name}: {value}." for name, value in fit.family.describe().items()]
    if net.refit:
        notes.append("Estimates: refitted without the penalty, on the terms that it chose.")
    notes.append("There are no standard errors or p-values, since the penalty invalidates them.")
    return Document(
        title or f"Penalised {family} regression, {fit.family.link.name} link",
        " ".join((spec.formula or spec.response).split()),
        [_facts(fit, net), Table(rows, ["", "coef", ""], "lrl")],
        notes + [f"{type(note).__name__}: {note}" for note in diagnose(fit)],
    )
