"""Predictions for every new row, even one that the training rows say nothing about."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, product
from glmstats.data.columns import Column
from glmstats.data.sources import Block, split
from glmstats.data.table import DataTable
from glmstats.errors import DataError, DataWarning, InferenceWarning, count, listing, warn
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula.new_rows import read_new
from glmstats.inference.prediction import Predictions, offsets_for
from glmstats.parallel import numerics
from glmstats.saving import privacy
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Location


def require_complete(columns: Mapping[str, Column]) -> None:
    """Refuse missing values, since scikit-learn expects an answer for every row."""
    for name, column in columns.items():
        if gaps := column.gaps().sum():
            raise DataError(
                f"{name!r} is missing (NaN) in {count(gaps, 'row')}. Impute it first, as "
                "SimpleImputer does, or drop those rows."
            )


def _scoring_location(fit: FittedModel) -> Location:
    """Return where the maximum is, in a form that holds no rows.

    A separation along measurements is bounded by the rows at its edge, so one direction within it
    stands for it. That gives the same limit to every row that the fit determines.
    """
    location = fit.location
    with numerics():
        if location.cone is None or not privacy.separating_measurements(fit):
            return location
    direction = product(location.cone.null, location.cone.inside[:, None])
    return replace(location, cone=Cone(direction, np.ones((1, 1)), np.ones(1)))


@dataclass(frozen=True)
class Scorer:
    """What prediction needs beside the fit. It holds no rows.

    Attributes
    ----------
    levels : dict
        Each factor's levels in the training rows, and the place of the most frequent.
    """

    location: Location
    levels: dict[str, tuple[tuple[Any, ...], int]]

    @staticmethod
    def of(fit: FittedModel, table: DataTable, rows: Array, w: Array) -> "Scorer":
        """Learn from the ``rows`` of a table that were fitted, which have weights ``w``."""
        encoder, levels = fit.spec.encoder, {}
        for name in filter(encoder.levelled.__contains__, encoder.schema):
            column = table[name].take(rows).labels()
            levels[name] = column.levels, int(np.bincount(column.values, w).argmax())
        return Scorer(_scoring_location(fit), levels)

    def _seen(self, column: Column, name: str, unseen: str) -> Any:
        """Return a factor's values, with the most frequent level for any that the fit never saw."""
        levels, common = self.levels[name]
        labels = column.labels()
        codes = labels.with_levels(levels).values
        if (new := codes < 0).any():
            problem = (
                f"{name!r} holds {listing(labels.take(new).labels().levels)} in "
                f"{count(new.sum(), 'row')}, which the training rows do not."
            )
            if unseen == "raise":
                raise DataError(f"{problem} Merge rare levels, or use unseen='most_frequent'.")
            warn(
                DataWarning(
                    f"{problem} They are predicted as the most frequent, {levels[common]!r}."
                )
            )
        return pd.Series(levels).array.take(np.where(new, common, codes))

    def means(self, fit: FittedModel, data: dict[str, Any], unseen: str) -> Array:
        """Return the means, of shape (outcomes, rows), with a number for every row."""
        table, roles = DataTable(data), offsets_for(fit.spec, None, None)
        columns = {
            name: table[name] for name in (*fit.spec.encoder.schema, *roles.values()) if name
        }
        require_complete(columns)
        data |= {name: self._seen(columns[name], name, unseen) for name in self.levels}
        exact = replace(Predictions.of(fit), location=self.location)
        loose = replace(exact, location=Location(fit.location.point, fit.location.aliased))

        def means(block: Block) -> tuple[list[Array], int]:
            mu = exact.table(block, "mean")[0]
            if (unknown := np.isnan(mu).any(axis=0)).any():
                mu[:, unknown] = loose.table(block, "mean")[0][:, unknown]
            return [mu], int(unknown.sum())

        with numerics():
            block = read_new(fit.spec.encoder, DataTable(data), roles).block
            parts, unknown = split(block, fit.family.K).sum(means)
        if unknown:
            warn(
                InferenceWarning(
                    f"The training rows do not determine the prediction for {count(unknown, 'row')}"
                    ", as they hold no such combination of predictors. What they leave "
                    "undetermined is taken as zero."
                )
            )
        return np.concatenate(parts, axis=-1)
