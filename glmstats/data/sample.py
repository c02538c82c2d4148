"""The rows that a model is fitted to, and the way back from them to the user's table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.design import Layout
from glmstats.data.frame import Frame
from glmstats.data.sources import Block, Source
from glmstats.data.table import Table
from glmstats.errors import DataError


def labelled(values: Array, index: pd.Index | None, columns: Sequence[Any] | None = None) -> Any:
    """Present values, whose last axis is the rows, as a Series or frame, or as a plain array."""
    if columns is None:
        values = values.reshape(-1)
        return values if index is None else pd.Series(values, index, copy=False)
    return values.T if index is None else pd.DataFrame(values.T, index, columns, copy=False)


@dataclass(frozen=True)
class Idle:
    """Complete rows of weight zero. They count nowhere, but keep their place in row-wise output."""

    mask: Array  # among the complete rows
    variables: Frame
    offset: Array | None


@dataclass(frozen=True)
class Sample:
    """Encoded rows.

    Attributes
    ----------
    rows : int
        How many were fitted; ``n`` counts their frequencies.
    scale : ndarray
        The typical size of each column of X.
    missing : float
        How many were dropped as incomplete; ``gaps`` counts them by column.
    index : Index or None
        The labels of the complete rows, or None if the user gave plain arrays.
    positions : ndarray or None
        Where the fitted rows are in ``table``, or None if they are all of it.
    """

    source: Source[Block]
    layout: Layout
    rows: int
    n: float
    scale: Array
    missing: float
    gaps: Mapping[str, int]
    weightless: int
    table: Any
    index: pd.Index | None = None
    positions: Array | None = None
    idle: Idle | None = None

    def per_row(
        self,
        source: Source[Block],
        f: Callable[[Block], Array],
        columns: Sequence[Any] | None = None,
        idle: Callable[[Idle], Array | float] | None = None,
    ) -> Any:
        """Gather ``f`` of each block, whose last axis is the rows, under the user's row labels.

        ``idle`` gives the values for rows of weight zero, which are otherwise NaN.
        """
        values = np.concatenate(source.sum(lambda block: [f(block)]), axis=-1)
        if self.idle is not None:
            kind = float if values.dtype.kind in "biuf" else object
            fitted, values = values, np.empty((*values.shape[:-1], len(self.idle.mask)), kind)
            values[..., ~self.idle.mask] = fitted
            values[..., self.idle.mask] = np.nan if idle is None else idle(self.idle)
        return labelled(values, self.index, columns)

    def with_labels(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Array]]]:
        """Pair each block with its rows' labels in each grouping: a name, a Series or an array."""
        codes = [self._codes(values, role) for values in groups]
        return source.map(lambda block: (block, [c[block.rows] for c in codes]))

    def _codes(self, values: Any, role: str) -> Array:
        table: Table = self.table
        # Labels for just the rows that were kept can mean nothing else.
        if not isinstance(values, str | pd.Series) and np.size(values) == self.rows != len(table):
            column = Table({role: values})[role]
        else:
            column = table.beside(values, role)
            column = column if self.positions is None else column.take(self.positions)
        if (gaps := column.gaps().sum()) > 0:
            name = values if isinstance(values, str) else role
            raise DataError(
                f"{name!r} is missing in {gaps:,} of the rows fitted. Give those rows a label, or "
                "leave them out with subset=."
            )
        return column.values.copy() if column.is_labelled else pd.factorize(column.values)[0]
