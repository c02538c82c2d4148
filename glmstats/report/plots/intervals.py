"""Coefficients with their intervals, and profile likelihoods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import InputError, choose, nearest
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.profile import profile
from glmstats.model.elastic_net import NoInferenceError
from glmstats.model.terms import Terms
from glmstats.report.plots import canvas
from glmstats.report.plots.canvas import GUIDE, Axes, Figure, literal
from glmstats.report.sections import sections
from glmstats.uncertainty.distributions import critical

_NAMED = 60  # more lines than this leave no room for every name, or for numbers
_PROFILES = 36


def _chosen(fit: FittedModel, terms: Sequence[str] | str | None) -> Array:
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


def _extent(table: Array, exponentiate: bool) -> tuple[Array, Array]:
    """Return the ends of the axis, on the link scale, and within them the places of arrows."""
    most = 60 if exponentiate else np.inf
    finite = np.append(table[np.isfinite(table)], 0.0).clip(-most, most)
    pad = (np.ptp(finite) or 1.0) * (0.12 if np.isinf(table).any() else 0.05) * np.array([-1, 1])
    ends = np.array([finite.min(), finite.max()]) + pad
    return ends, ends - pad / 4


def _intervals(ax: Axes, y: Array, table: Array, edges: Array, colour: Any, total: int) -> Any:
    """Draw some of the ``total`` estimates with their limits, and arrows beyond the edges."""
    roomy, (value, low, high) = total <= _NAMED, table.clip(*edges).T
    ax.hlines(y, low, high, color=colour, lw=1.5, alpha=1 if roomy else 20 / total + 0.1)
    inside = (edges[0] < value) & (value < edges[1])
    (handle,) = ax.plot(value[inside], y[inside], "o", color=colour, markersize=5 if roomy else 2)
    for edge, arrow, beyond in zip(edges, "<>", (table < edges[0], table > edges[1]), strict=True):
        if len(rows := y[beyond.any(axis=1)]):
            ax.plot(np.full(len(rows), edge), rows, arrow, color=colour)
    return handle


def _forest(
    fit: FittedModel, at: Array, table: Array, edges: Array, null: float, ax: "Axes | None"
) -> Axes:
    """Draw a line for each name, on which the classes lie side by side."""
    labels = [(s.level or "", name) for s in sections(fit.spec) for name in s.names]
    (group, classes), (line, names) = map(pd.factorize, np.array(labels, dtype=object)[at].T)
    y = line + (group - (len(classes) - 1) / 2) * 0.8 / len(classes)
    roomy = len(at) <= _NAMED
    height = 1.1 + (0.3 if len(classes) == 1 else 0.2) * (len(at) if roomy else 30)
    ax = canvas.panel(ax, (7.0, max(height, 2.0)))
    ax.axvline(null, **GUIDE)
    handles = [
        _intervals(ax, y[group == g], table[group == g], edges, colour, len(at))
        for g, colour in enumerate(canvas.colours(len(classes)))
    ]
    ticks = range(0, len(names), 1 if roomy else -(-len(names) // 40))
    ax.set_yticks(ticks, [literal(names[i], 40) for i in ticks])
    ax.set_ylim(len(names) - 0.5, -0.5)
    for j, (value, low, high), place in zip(at, table, y, strict=True) if roomy else ():
        text = _caption(value, low, high, j in fit.location.aliased)
        coordinates = ("axes fraction", "data"), "offset points"
        ax.annotate(text, (1, place), (6, 0), *coordinates, va="center", fontsize="small")
    if any(classes):
        against = f"{fit.spec.response}, against {fit.family.describe().get('Reference', '')}"
        where = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": min(len(classes), 4)}
        canvas.legend(ax, handles, classes, against, **where)
    return ax


def _limits(fit: FittedModel, at: Array, alpha: float, method: str) -> Array:
    choose("method", method, ("wald", "profile"))
    if method == "wald":
        return fit.estimate.conf_int(alpha)[at]
    if fit.options.penalty is not None:
        raise NoInferenceError.about("profile intervals")
    return np.array(profile(fit.with_rows(), [fit.spec.names[j] for j in at]).conf_int(alpha))


def plot_coefficients(
    fit: FittedModel,
    terms: Any = None,
    *,
    exponentiate: bool = False,
    alpha: float = 0.05,
    method: str = "wald",
    ax: "Axes | None" = None,
) -> Axes:
    """Draw a forest plot. What is infinite ends in an arrow, and what is aliased says so.

    Parameters
    ----------
    terms : str or list of str, optional
        Terms or coefficients, in order. By default, all but intercepts and cut points.
    exponentiate : bool, default False
        Show odds or rate ratios, on a logarithmic axis. Only a family's first equation has them.
    alpha : float, default 0.05
        One minus the intervals' coverage.
    method : {"wald", "profile"}
        As for `conf_int`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    at = _chosen(fit, terms)
    if exponentiate and (is_later := fit.spec.reported.equation[at] > 0).any():
        if terms is not None or is_later.all():
            name = fit.spec.names[at[is_later][0]]
            raise InputError(f"{name!r} is not in the first equation. Use exponentiate=False.")
        at = at[~is_later]
    table = np.column_stack([fit.estimate.value[at], _limits(fit, at, alpha, method)])
    with np.errstate(over="ignore"):
        shown = (np.exp(x) if exponentiate else x for x in (table, *_extent(table, exponentiate)))
        table, ends, edges = shown
    ax = _forest(fit, at, table, edges, float(exponentiate), ax)
    what = fit.family.ratio_name if exponentiate else "coefficient"
    how = "penalised" if fit.options.penalty else f"with {100 * (1 - alpha):g}% interval"
    ax.set(xlim=ends, xlabel=f"{what if what.startswith('exp') else what.capitalize()}, {how}")
    if exponentiate:
        canvas.log_axis(ax)
    return ax


def _profile(ax: Axes, curve: pd.DataFrame, estimate: float, se: float, c: float) -> list[Any]:
    """Draw a parameter's |z|, beside the straight lines that its standard error implies."""
    value, z = curve[["value", "z"]].sort_values("value").to_numpy(float).T
    if not np.isfinite(z).any():
        ax.text(0.5, 0.5, "no profile", ha="center", color="0.4", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return []
    handles = ax.plot(value, np.abs(z), color="C0")
    top = 1.05 * max(np.abs(z[np.isfinite(z)]).max(), c)
    if np.isfinite(se):
        handles += ax.plot(estimate + se * top * np.array([-1, 0, 1]), [top, 0, top], ":C1")
    ax.axhline(c, **GUIDE)
    ax.set_ylim(0, top)
    return handles


def plot_profile(
    fit: Fit, terms: Any = None, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes | Figure":
    """Draw the `profile` likelihoods as |z|, which is a V where Wald intervals are accurate.

    Parameters
    ----------
    terms : str or list of str, optional
        As for `profile`.
    alpha : float, default 0.05
        The curves cross the dashed line at the limits of coverage 1 − alpha.
    ax : Axes, optional
        For a single coefficient.

    Returns
    -------
    Axes or Figure
        The axes of one coefficient, or the figure of several.
    """
    c, curves = critical(alpha, fit.coefficients.df), profile(fit, terms, alpha / 5, 15)
    n, errors = len(curves.names), dict(zip(fit.spec.names, fit.estimate.se, strict=True))
    errors = {name: se for name, (_, se) in fit.shape.items()} | errors
    if ax is not None and n != 1:
        raise InputError(f"ax holds one profile, but there are {n}. Name one coefficient.")
    if not 0 < n <= _PROFILES:
        raise InputError(f"{n:,} profiles do not fit in a figure. Choose 1 to {_PROFILES}.")
    canvas.pyplot()
    table, columns = curves.table, canvas.columns_for(n)
    panels = [canvas.panel(ax)] if n == 1 else canvas.grid(n, columns, (3.2, 2.5))
    for i, (name, estimate) in enumerate(curves.estimates.items()):
        panels[i].set(xlabel=literal(name, 36), ylabel="" if i % columns else "|z|")
        panels[i].locator_params(axis="x", nbins=4 if n > 1 else 7)
        curve, se = table[table["term"] == name], errors.get(name, np.nan)
        if len(handles := _profile(panels[i], curve, estimate, se, c)) == 2 and i == 0:
            canvas.legend(panels[i], handles, ["profile", "Wald"], loc="lower left")
    return panels[0] if n == 1 else canvas.figure_of(panels[0])
