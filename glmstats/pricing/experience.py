"""Actual against expected: a model's totals by level, or by band of its own predictions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.learners import together
from glmstats.data.quantiles import order_statistics
from glmstats.data.sources import Block, Source, split
from glmstats.data.table import DataTable
from glmstats.errors import DataError, InputError, count
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula import algebra
from glmstats.formula.expressions import Expression
from glmstats.formula.new_rows import read_new, require_non_negative
from glmstats.formula.response import evaluate, parts_of
from glmstats.formula.scope import Scope
from glmstats.inference.frames import ResultFrame
from glmstats.inference.prediction import Predictions, offsets_for
from glmstats.parallel import numerics
from glmstats.pricing.relativities import exposure_of

MISSING = "(missing)"
_SUMS = ["nobs", "exposure", "actual", "expected"]
Grouping = Callable[[Block], Column | None]
Amounts = tuple[Array, Column | None]  # `_SUMS` by outcome, sum and row; and the rows' groups


def _response_parts(fit: FittedModel, table: DataTable) -> tuple[Expression, ...]:
    """Bind the left side of the formula to new rows, if they can hold all that the model reads."""
    spec = fit.spec
    if spec.formula is None:
        raise InputError("data= needs a model that was fitted with a formula.")
    for role, name in spec.roles.items():
        if name is None:
            raise DataError(
                f"The model's {role} was given as values, so it cannot be read from new data. "
                f"Fit with {role}= as the name of a column."
            )
    # A loaded model's formula is text from a file, which must not be run as Python.
    scope, left = Scope(table, {}, trusted=fit.rows is not None), algebra.sides(spec.formula)[0]
    return tuple(map(scope.bind, parts_of(left, spec.family.takes_pairs)))


def _with_response(block: Block, y: Array, trials: Array | None, w: dict[str, Any]) -> Block:
    """Give new rows their response, and their weights by role, as the fitted rows hold them."""
    for role, values in w.items():
        require_non_negative(values, role)
    if "sample_weights" in w:
        sampling = w.pop("sample_weights")
        w["freq_weights"] = sampling / sampling[sampling > 0].mean()
    if trials is not None:
        y, w["var_weights"] = np.where(trials > 0, y, 0.0), trials * w.get("var_weights", 1.0)
    return replace(block, y=y, **w)


def _exposed(fit: FittedModel, block: Block) -> Array:
    """Return the rows that have some exposure, and refuse events in any others."""
    idle = exposure_of(fit)(block) == 0
    if lost := np.count_nonzero(idle * block.y * block.precisions * block.frequencies):
        raise DataError(
            f"The exposure is zero in {count(int(lost), 'row')} where {fit.spec.response!r} is "
            "not, but events need some exposure. Correct or drop those rows."
        )
    if idle.all():
        raise DataError("Every complete row of the data has weight or exposure zero.")
    return np.flatnonzero(~idle)


def _held_out(fit: FittedModel, table: DataTable) -> tuple[Source[Block], Array]:
    """Encode new rows with their response and weights. Also return where they are in the table."""
    spec, parts = fit.spec, _response_parts(fit, table)
    weights = {role: str(name) for role, name in spec.roles.items() if role.endswith("weights")}
    names = [*(name for part in parts for name in part.columns), *weights.values()]
    new = read_new(spec.encoder, table, offsets_for(spec, None, None))
    at = np.arange(len(table)) if new.complete is None else np.flatnonzero(new.complete)
    frame = Frame({name: table[name].take(at) for name in names}, len(at))
    keep = np.flatnonzero(~np.logical_or.reduce([column.gaps() for column in frame.values()]))
    if not len(keep):
        raise DataError("The data has no complete rows.")
    frame = frame.take(keep)
    y, trials = spec.family.encode(evaluate(spec.response, parts, frame, new=True))
    w = {role: frame[name].numbers(name) for role, name in weights.items()}
    block = _with_response(new.block.take(keep), y, trials, w)
    exposed = _exposed(fit, block)
    return split(block.take(exposed), fit.family.K), at[keep][exposed]


def _grouping(fit: FittedModel, by: Any, table: Any, positions: Array | None) -> Grouping:
    """Return the function that gives a block's values of ``by``."""
    if by is None:
        return lambda block: None
    if isinstance(by, str) and by in fit.spec.encoder.schema:
        return lambda block: None if block.variables is None else block.variables[by]
    if not isinstance(table, DataTable):
        raise InputError(
            "For a Dask frame, by must name a variable of the model. To group by another column, "
            "pass some rows that fit in memory as data=."
        )
    column = table.aligned(by, "by")
    column = column if positions is None else column.take(positions)
    return lambda block: column.take(block.place)


def _bands(exposure: Array, bins: int) -> Computed:
    """Number sorted groups so that each band holds about the same exposure; ties stay together."""
    middle = (np.cumsum(exposure) - exposure / 2) / exposure.sum()
    return pd.factorize(np.minimum((middle * bins + 1e-9).astype(int), bins - 1))[0]


def _shortened(x: Array) -> Array:
    """Round labels to as few digits, from four on, as keep them apart."""
    tries = (np.array([float(f"{v:.{digits}g}") for v in x]) for digits in range(4, 18))
    return next(short for short in tries if len(set(short)) == len(set(x)))


def _in_bands(sums: pd.DataFrame, bins: int, ranges: bool) -> pd.DataFrame:
    """Merge sorted groups into bands, labelled by their ranges or else by their ranks."""
    bands = _bands(sums["exposure"].to_numpy(), bins)
    merged, ends = sums.groupby(bands).sum(), sums.index.to_series().groupby(bands)
    if ranges:
        exact = np.concatenate([ends.min(), ends.max()])
        low, high = np.split(_shortened(exact) if exact.dtype.kind == "f" else exact, 2)
        return merged.set_axis(pd.IntervalIndex.from_arrays(low, high, "both"))
    return merged.set_axis(merged.index + 1)


def _labelled(sums: pd.DataFrame, like: Column, bins: int | None) -> pd.DataFrame:
    """Label the sums for each value of a column, in bands if it has over ``bins`` values."""
    gap = sums.index < 0 if like.is_labelled else sums.index.isna()
    known = sums[~gap]
    if like.kind == "integer":
        known = known.set_axis(known.index.astype(int))
    if like.is_labelled:
        known = known.set_axis(pd.Index([like.levels[code] for code in known.index]))
    elif bins is not None and len(known) > bins:
        known = _in_bands(known, bins, ranges=True)
    elif like.kind == "boolean":
        known = known.set_axis(known.index.astype(bool))
    if not gap.any():
        return known
    return pd.concat([known.set_axis(known.index.astype(object)), sums[gap].set_axis([MISSING])])


def _amounts(fit: FittedModel, by: Any, data: Any) -> Source[Amounts]:
    """Return the amounts in the fitted rows, or in those of ``data``."""
    family, exposure, is_sampled = fit.family, exposure_of(fit), fit.is_sampled
    if data is None:
        fit = fit.with_rows()
        source, mean = fit.solution.maximum.objective.source, fit.goodness.mean
        table, positions = fit.sample.table, fit.sample.positions
    else:
        table, predictions = DataTable(data), Predictions.of(fit)
        source, positions = _held_out(fit, table)
        mean = lambda block: predictions.table(block, "mean")[0]  # noqa: E731
    grouping = _grouping(fit, by, table, positions)

    def amounts(block: Block) -> Amounts:
        mu, size = mean(block), exposure(block)
        if unknown := (~np.isfinite(mu)).any(axis=0).sum():
            raise DataError(
                f"The fit does not determine the mean in {count(unknown, 'row')}, for which "
                "predict() gives NaN or infinity. Leave them out."
            )
        w = block.precisions * block.frequencies
        f = np.ones(len(block)) if is_sampled else block.frequencies
        rows = [(f, size, w * y, w * m) for y, m in zip(family.observed(block.y), mu, strict=True)]
        return np.array(rows), grouping(block)

    return source.map(amounts)


def _totals(rows: Source[Amounts], edges: list[Array]) -> tuple[Column, list[pd.DataFrame]]:
    """Add up each outcome's amounts by group, or else between ``edges``; give the groups' kind."""

    def sums(item: Amounts) -> tuple[Any, ...]:
        (table, column), parts = item, []
        for k, own in enumerate(table):
            key = _between(edges[k], _rate(own)) if column is None else column.values
            parts.append([pd.DataFrame(own.T, columns=_SUMS).groupby(key, dropna=False).sum()])
        return [column and column.take(slice(0))], *parts

    columns, *totals = rows.sum(sums)
    return columns[0], [pd.concat(parts).groupby(level=0, dropna=False).sum() for parts in totals]


def actual_vs_expected(
    fit: FittedModel, by: Any = None, bins: int = 10, data: Any = None
) -> pd.DataFrame:
    """Total the response, Σ w y, and the fitted means, Σ w μ, in groups of rows.

    Parameters
    ----------
    by : str or array-like, optional
        A column to group by, in the model or not. By default, the groups are bands of the
        predicted rate, from lowest to highest.
    bins : int, default 10
        The most bands, for predictions and for a numeric column with more values than this.
        They hold about equal exposure, and equal values are never split.
    data : frame, optional
        Other rows than those fitted, such as a hold-out set. Incomplete ones are left out.

    Returns
    -------
    DataFrame
        With ``nobs``, ``exposure`` (as for `relativities`), ``actual``, ``expected``, their
        ``ratio``, and each per unit of exposure as ``actual_rate`` and ``expected_rate``.
        For classes there is one such table for each, under an outer index.
    """
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"bins must be a whole number, such as 10 for deciles, not {bins!r}.")
    outcomes = fit.family.outcomes or (None,)
    with numerics():
        rows = _amounts(fit, by, data)
        like, totals = _totals(rows, _edges(rows, len(outcomes), bins) if by is None else [])
    if by is None:
        tables = [_in_bands(total, bins, ranges=False).rename_axis("band") for total in totals]
    else:
        name = by if isinstance(by, str) else getattr(by, "name", None)
        most = None if isinstance(by, str) and by in fit.spec.encoder.levelled else bins
        tables = [_labelled(total, like, most).rename_axis(name) for total in totals]
    result = pd.concat(tables, keys=outcomes, names=["class"]) if len(tables) > 1 else tables[0]
    return ResultFrame(result).assign(
        ratio=result["actual"] / result["expected"],
        actual_rate=result["actual"] / result["exposure"],
        expected_rate=result["expected"] / result["exposure"],
    )


def _rate(amounts: Array) -> Computed:
    """Return the expected rate to 36 bits, so that rates which differ only by rounding are tied."""
    mantissa, exponent = np.frexp(amounts[3] / amounts[1])
    return np.ldexp(np.round(mantissa * 2.0**36), exponent - 36)


def _edges(rows: Source[Amounts], outcomes: int, bins: int) -> list[Array]:
    """Return, for each outcome, the rates at which the exposure passes into another band."""

    def rates(k: int, item: Amounts) -> tuple[Array, Array]:
        return _rate(item[0][k]), item[0][k, 1]

    def ranks(total: float) -> Array:
        return total * np.arange(1, bins) / bins

    learners = [order_statistics(partial(rates, k), ranks) for k in range(outcomes)]
    return [np.unique(found) for found in together(learners, rows)]


def _between(edges: Array, rate: Array) -> Array:
    """Number each edge, and each stretch between two, which lies wholly in one band."""
    return np.searchsorted(edges, rate) + np.searchsorted(edges, rate, "right")
