"""The elastic net, as the user states it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import InputError, count, listing, nearest
from glmstats.model.parameters import CONSTANT
from glmstats.model.specification import Specification
from glmstats.model.terms import Terms


class NoInferenceError(InputError, AttributeError):
    """A penalised fit was asked for something that the penalty invalidates."""

    @staticmethod
    def about(what: str) -> "NoInferenceError":
        return NoInferenceError(
            f"A penalised fit has no {what}. The penalty biases the estimates and may have chosen "
            "the terms, so the usual standard errors, tests and intervals would be wrong. For "
            "inference, use fit(), or fit(firth=True) under separation."
        )


@dataclass(frozen=True)
class ElasticNet:
    """The penalty Σ αⱼ((1 − L1_wt) bⱼ²/2 + L1_wt |bⱼ|), with an α for each reported parameter."""

    alpha: Array
    L1_wt: float
    refit: bool

    @staticmethod
    def of(spec: Specification, alpha: Any, L1_wt: Any, refit: bool) -> "ElasticNet":
        """Read and check the user's arguments."""
        if not (isinstance(L1_wt, Real) and 0 <= float(L1_wt) <= 1):
            raise InputError(f"L1_wt must be between 0 (ridge) and 1 (lasso), not {L1_wt!r}.")
        try:
            values = _per_parameter(spec, alpha)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"alpha must be a number or numbers, not {alpha!r}.") from None
        if (bad := ~((values >= 0) & (values < np.inf))).any():
            raise InputError(f"alpha must be zero or a positive number, not {values[bad][0]:g}.")
        return ElasticNet(values, float(L1_wt), bool(refit))


def _by_name(spec: Specification, alpha: Any) -> Array:
    """Give each named term, column or coefficient its alpha, and the others none."""
    table, terms, columns = spec.reported, Terms(spec), spec.encoder.names
    values = np.zeros(len(table))
    for name, value in alpha.items():
        if name in spec.names:
            values[spec.names.index(name)] = value
        elif name in terms.all:
            values[terms.parameters([name])] = value
        elif name in columns:
            values[table.of_columns([columns.index(name)])] = value
        else:
            known = nearest(name, [*terms.all, *columns, *spec.names])
            raise InputError(f"alpha names {name!r}, not a term or a coefficient. {known}")
    return values


def _per_parameter(spec: Specification, alpha: Any) -> Array:
    table = spec.reported
    if isinstance(alpha, pd.DataFrame):
        alpha = {f"{level}::{term}": a for level in alpha for term, a in alpha[level].items()}
    if isinstance(alpha, Mapping) or (isinstance(alpha, pd.Series) and alpha.index.dtype != int):
        return _by_name(spec, alpha)
    values = np.asarray(alpha, dtype=float)
    if not values.ndim:
        return np.where(table.is_slope | (not 0 <= values < np.inf), values, 0.0)
    if values.size == len(table):
        return values.ravel(order="F")
    if values.shape == table.columns.shape:
        place = np.searchsorted(table.columns, table.column)
        return np.where(table.column == CONSTANT, 0.0, values[place])
    raise InputError(
        f"alpha has {count(values.size, 'value')}, but the model has {len(table)} coefficients: "
        f"{listing(spec.names)}."
    )
