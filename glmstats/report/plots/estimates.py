"""Coefficients with their intervals, and profile likelihoods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.errors import InputError, nearest
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.profile import profile
from glmstats.model.terms import Terms
from glmstats.report.plots import canvas
from glmstats.report.plots.canvas import GUIDE, Axes, Figure, literal
from glmstats.uncertainty.distributions import critical

_NAMED = 60  # more lines than this leave no room for every name, or for numbers
_PROFILES = 36


def chosen(fit: FittedModel, terms: Sequence[str] | str | None) -> Array:
    """Return the parameters of some terms or coefficients; by default, all but the constants."""
    spec, table, by_term = fit.spec, fit.spec.reported, Terms(fit.spec)
    if not spec.names:
        raise InputError("The model has no coefficients to draw.")
    if terms is None:
        return np.flatnonzero(table.is_slope | (not table.is_slope.any()))
    known: dict[str, Any] = {
        name: table.of_columns([j]) for j, name in enumerate(spec.encoder.names)
    }
    known |= {name: [j] for j, name in enumerate(spec.names)}
    for name in by_term.all:
        at = by_term.parameters([name])
        known[name] = at[np.argsort(table.column[at], kind="stable")]
    known = {name: at for name, at in known.items() if len(at)}
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms or [""]:
        if term not in known:
            raise InputError(f"{term!r} is not a coefficient or a term. {nearest(term, known)}")
    return np.array(list(dict.fromkeys(int(j) for term in terms for j in known[term])))


def _short(x: float, digits: int) -> str:
    text = f"{x:#.{digits}g}".rstrip(".") if not 10**digits - 1 < abs(x) < 1e6 else f"{x:.0f}"
    return ("0" if x == 0 else text).replace("inf", "∞").replace("-", "−").replace("nan", "?")


def _caption(value: float, low: float, high: float, aliased: bool) -> str:
    if np.isnan(value):
        return "aliased" if aliased else "undetermined"
    if np.isnan([low, high]).all():
        return _short(value, 3)
    for digits in range(3, 8):  # enough to tell the three apart
        texts = [_short(x, digits) for x in (value, low, high)]
        if len(set(texts)) >= len({value, low, high}):
            break
    return "{} ({}, {})".format(*texts)


def forest(
    fit: FittedModel, at: Array, limits: Array, exponentiate: bool, alpha: float, ax: "Axes | None"
) -> Axes:
    """Draw the parameters ``at`` with their limits. What is infinite ends in an arrow."""
    names = [fit.spec.reported.labels[j] for j in at]
    pairs = [name if isinstance(name, tuple) else (None, name) for name in names]
    classes, lines = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    group, line = (
        np.array([classes.index(c) for c, _ in pairs]),
        {n: i for i, n in enumerate(lines)},
    )
    y = np.array([line[n] for _, n in pairs]) + (group - (len(classes) - 1) / 2) * 0.8 / len(
        classes
    )
    table = np.column_stack([fit.estimate.value[at], limits])
    finite = np.append(table[np.isfinite(table)], 0.0).clip(
        *((-60, 60) if exponentiate else (None, np.inf))
    )
    pad = (np.ptp(finite) or 1.0) * (0.12 if np.isinf(table).any() else 0.05)
    left, right = finite.min() - pad, finite.max() + pad
    scale = np.exp if exponentiate else np.asarray
    edges = left + pad / 4, right - pad / 4
    value, low, high = scale(table.clip(*edges)).T

    roomy, handles = len(at) <= _NAMED, []
    height = 1.1 + (0.3 if len(classes) == 1 else 0.2) * min(len(at), _NAMED if roomy else 30)
    ax = canvas.panel(ax, (7.0, max(height, 2.0)))
    ax.axvline(float(exponentiate), **GUIDE)
    for g, colour in enumerate(canvas.colours(len(classes))):
        own = group == g
        ax.hlines(
            y[own],
            low[own],
            high[own],
            color=colour,
            lw=1.5,
            alpha=min(1, 20 / len(at) + 0.1 + roomy),
        )
        inside = own & (edges[0] < table[:, 0]) & (table[:, 0] < edges[1])
        handles += ax.plot(
            value[inside], y[inside], "o", color=colour, markersize=5 if roomy else 2
        )
        for edge, arrow, beyond in zip(
            edges, "<>", (table < edges[0], table > edges[1]), strict=True
        ):
            if len(rows := y[own & beyond.any(axis=1)]):
                ax.plot(scale(np.full(len(rows), edge)), rows, arrow, color=colour)
    ticks = range(0, len(lines), 1 if roomy else -(-len(lines) // 40))
    ax.set_yticks(ticks, [literal(lines[i], 40) for i in ticks])
    if roomy:
        with np.errstate(over="ignore"):
            shown = scale(table)
        for j, row, place in zip(at, shown, y, strict=True):
            text = _caption(row[0], row[1], row[2], j in fit.location.aliased)
            ax.annotate(
                text,
                (1, place),
                (6, 0),
                ("axes fraction", "data"),
                "offset points",
                va="center",
                fontsize="small",
            )
    what = fit.family.ratio_name if exponentiate else "coefficient"
    what = what if what.startswith("exp") else what.capitalize()
    ax.set(xlim=scale([left, right]), ylim=(len(lines) - 0.5, -0.5))
    ax.set_xlabel(f"{what}, with {100 * (1 - alpha):g}% interval")
    if exponentiate:
        canvas.log_axis(ax)
    if classes != [None]:
        against = f"{fit.spec.response}, against {fit.family.describe().get('Reference', '')}"
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": min(len(classes), 4)}
        canvas.legend(ax, handles, classes, against, **place)
    return ax


def profiles(fit: Fit, terms: Any, alpha: float, ax: "Axes | None") -> "Axes | Figure":
    """Draw each parameter's |z|, beside the straight lines that its standard error implies."""
    c, curves = critical(alpha, fit.coefficients.df), profile(fit, terms, alpha / 5, 15)
    names, errors = curves.names, dict(zip(fit.spec.names, fit.estimate.se, strict=True))
    errors = {name: se for name, (_, se) in fit.shape.items()} | errors
    if ax is not None and len(names) != 1:
        raise InputError(f"ax holds one profile, but there are {len(names)}. Name one coefficient.")
    if not 0 < len(names) <= _PROFILES:
        raise InputError(
            f"{len(names):,} profiles do not fit in a figure. Choose 1 to {_PROFILES}."
        )
    canvas.pyplot()
    table, columns = (
        curves.table,
        min(len(names), 2 if len(names) == 4 else 3 if len(names) < 13 else 4),
    )
    panels = [canvas.panel(ax)] if len(names) == 1 else canvas.grid(len(names), columns, (3.2, 2.5))
    for i, (panel, (name, estimate)) in enumerate(
        zip(panels, curves.estimates.items(), strict=True)
    ):
        value, z = (
            table.loc[table["term"] == name, ["value", "z"]].sort_values("value").to_numpy(float).T
        )
        panel.set(xlabel=literal(name, 36), ylabel="" if i % columns else "|z|")
        if not np.isfinite(z).any():
            panel.text(0.5, 0.5, "no profile", ha="center", color="0.4", transform=panel.transAxes)
            panel.set(xticks=[], yticks=[])
            continue
        handles = panel.plot(value, np.abs(z), color="C0")
        top = 1.05 * max(np.abs(z[np.isfinite(z)]).max(), c)
        if np.isfinite(se := errors.get(name, np.nan)):
            V = estimate + se * top * np.array([-1, 0, 1])
            handles += panel.plot(V, [top, 0, top], ":", color="C1")
        panel.axhline(c, **GUIDE)
        panel.set_ylim(0, top)
        panel.locator_params(axis="x", nbins=4 if len(panels) > 1 else 7)
        if i == 0 and len(handles) == 2:
            canvas.legend(panel, handles, ["profile", "Wald"], loc="lower left")
    return panels[0] if len(panels) == 1 else canvas.figure_of(panels[0])
