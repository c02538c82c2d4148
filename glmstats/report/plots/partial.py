"""Partial residuals: a variable's part of η, plus the working residuals."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.data.sources import Block
from glmstats.diagnostics.observations import design_columns, gather
from glmstats.diagnostics.term_columns import user_predictor, variables
from glmstats.errors import InputError, count, nearest
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.report.plots import canvas
from glmstats.report.plots.canvas import Axes, Figure, literal


@dataclass(frozen=True)
class _Focus:
    """Some columns of X, and the variable that they are made of; or None for the column itself."""

    name: str
    columns: Array
    variable: str | None = None


def _focus(fit: FittedModel, given: Any) -> _Focus:
    encoder, made_of = fit.spec.encoder, variables(fit)
    names = [encoder.names[j] for j in fit.spec.reported.columns]
    if isinstance(given, Integral):
        if not -len(names) <= int(given) < len(names):
            raise InputError(f"The model has {len(names)} columns, so there is no column {given}.")
        given = names[int(given)]
    own = [encoder.terms[term] for term, used in made_of.items() if used == {given}]
    if own and fit.spec.formula is not None:
        return _Focus(given, np.concatenate(own), given)
    if given in names:
        return _Focus(given, np.array([encoder.names.index(given)]))
    if len(made_of.get(given, ())) == 1:
        return _Focus(min(made_of[given]), encoder.terms[given], min(made_of[given]))
    alone = [min(used) for used in made_of.values() if len(used) == 1]
    raise InputError(
        f"{given!r} is not a column of the model, or a variable with a term of its own. "
        + nearest(given, [*alone, *names])
    )


def _abscissa(fit: Fit, focus: _Focus) -> tuple[Array, tuple[Any, ...] | None]:
    """Return where each row goes on the x axis, and the levels if it is a factor."""
    if (name := focus.variable) is None:
        return gather(fit, lambda block: design_columns(block, focus.columns)[0]), None
    values = gather(fit, lambda block: block.variables[name].values)  # type: ignore[index]
    column = replace(fit.spec.encoder.schema[name], values=values)
    if column.kind in ("real", "integer") and name not in fit.spec.encoder.levelled:
        return column.numbers(name), None
    column = column.labels()
    return column.values.astype(float), column.levels


def _parts(fit: Fit, focus: _Focus) -> tuple[Array, ...]:
    """Return the component, the partial residuals, their precisions and their frequencies.

    Each has the shape (K, rows).
    """
    goodness, family, predictor = fit.goodness, fit.family, user_predictor(fit)
    own = np.isin(fit.spec.reported.column, focus.columns)
    if not np.isfinite(fit.location.values()[own]).any():
        raise InputError(f"{focus.name!r} has no finite coefficient, so no partial residuals.")
    prepared = predictor.prepare(np.where(own, fit.location.point, 0.0))
    sign = predictor.offset_loading[:, None]  # an ordinal η is cut − xβ

    def working(block: Block) -> Array:
        r = np.atleast_2d(family.residuals("working", block.y, goodness.eta(block)))
        f = block.frequencies * np.ones_like(r)
        return np.array([r, _precisions(goodness.rows.weight(block)) * f, f])

    parts = fit.sample.source.sum(lambda block: [predictor.change(block.X, prepared)[: family.K]])
    component, (r, W, f) = sign * np.concatenate(parts, axis=-1), gather(fit, working)
    return component, np.where(W > 0, component + sign * r, np.nan), W, f


def _fitted(ax: Axes, x: Array, y: Array, live: Array, by_level: bool, colour: Any) -> Any:
    """Draw the component through one of the ``live`` rows at each place on the page."""
    steps = x[live] if by_level else np.rint((x[live] - x.min()) * (500 / (np.ptp(x) or 1)))
    member = np.full(int(steps.max(initial=0)) + 1, -1)
    member[steps.astype(np.intp)] = live
    x, y = x[member[member >= 0]], y[member[member >= 0]]
    if by_level:
        return ax.hlines(y, x - 0.35, x + 0.35, color=colour, linewidth=1.2)
    return ax.plot(x, y, color=colour, linewidth=1.2)[0]


def plot_partial_residuals(fit: Fit, focus_exog: str | int, ax: "Axes | None" = None) -> Figure:
    """Draw a variable's part of η plus the working residuals, against that variable.

    Where the means in bins leave the fitted line, they trace the curve that the model lacks.
    For classes there is a line for each logit or cut point.

    Parameters
    ----------
    focus_exog : str or int
        A variable, which stands for all the terms made of it alone, such as a spline; or a
        column of X, by name or place.
    ax : Axes, optional

    Returns
    -------
    Figure
        As in statsmodels.
    """
    family, focus = fit.family, _focus(fit, focus_exog)
    if len(fit.spec.reported.equations) > 1:
        raise InputError(f"The {family.name} family has no partial residuals. Use plot_effects().")
    (component, partial, W, f), (x, levels) = _parts(fit, focus), _abscissa(fit, focus)
    ax, handles, by_level = canvas.panel(ax), [], levels is not None
    ordered = family.classes is not None and family.classes.ordered
    tints = ["C1"] if family.K == 1 else canvas.colours(family.K, ordered)
    is_shared = (component == component[0]).all()
    for k, tint in enumerate(tints):
        live = np.flatnonzero(W[k] > 0)
        line = _fitted(ax, x, component[k], live, by_level, "k" if is_shared else tint)
        means = canvas.binned(x, partial[k], W[k], f[k], by_level)
        handles += ax.plot(*means, "o" if by_level else "o:", color=tint, markersize=4)
    ax.set(xlabel=literal(focus.name), ylabel="Component plus residual")
    if family.K == 1:
        _rows(ax, x, partial[0], by_level)
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2}
        canvas.legend(ax, [line, *handles], ["fitted", "mean in bins"], **place)
    else:
        canvas.legend(ax, handles, family.predictor_names or (), fit.spec.response)
    if levels is not None:
        canvas.name_levels(ax, levels)
    return canvas.figure_of(ax)


def _precisions(W: Array) -> Computed:
    """Return one over the variance of each working residual, (K, rows). W may be singular."""
    diagonal = np.einsum("mkk->mk", W)
    if W.shape[1] == 1:
        return diagonal.T
    ridge = (1e-12 * diagonal + 1e-100)[:, :, None] * np.eye(W.shape[1])
    return (diagonal.T > 0) / np.einsum("mkk->km", np.linalg.inv(W + ridge))


def _rows(ax: Axes, x: Array, y: Array, jitter: bool) -> None:
    """Draw the rows, but not the few whose tiny weight throws them far off the scale."""
    low, high = np.nanquantile(y, [0.05, 0.95])
    low, high = min(low, ax.dataLim.y0), max(high, ax.dataLim.y1)
    near = np.abs(y - (low + high) / 2) <= 1.5 * (high - low)
    if jitter:
        x = x + 0.5 * (np.arange(len(x)) * 0.6180339887 % 1 - 0.5)
    canvas.cloud(ax, x[near], y[near])
    if hidden := int((np.isfinite(y) & ~near).sum()):
        ax.set_ylabel(f"{ax.get_ylabel()}\n({count(hidden, 'row')} off the scale)")
